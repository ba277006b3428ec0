//! One turn: the prompt goes to the command's standard input, and its standard output is the reply.

use std::{collections::VecDeque, path::Path};

use lookout_check::{Cancel, Ending, Kept};
use lookout_core::{AgentId, text};
use lookout_protocol::client::{self, AGENT_VARIABLE};

/// How much of the end of the output is kept.
const MAX_OUTPUT_BYTES: usize = 256 * 1024;
const REPEATED_REPLIES: usize = 5;
const MAX_REPEATED_REPLY_BYTES: usize = 600;
/// The shell's exit codes for a program that cannot be run, and for one that is not found.
const CANNOT_RUN: [i32; 2] = [126, 127];

/// How a turn ended.
pub(super) enum Ended {
    Replied(String),
    Interrupted,
    Failed(String),
    CannotRun(String),
}

/// The agent's latest replies in brief, oldest first. It remembers nothing itself.
#[derive(Default)]
pub(super) struct Replies(VecDeque<String>);

impl Replies {
    pub(super) fn add(&mut self, reply: &str) {
        if reply.trim().is_empty() {
            return;
        }
        if self.0.len() == REPEATED_REPLIES {
            self.0.pop_front();
        }
        self.0.push_back(text::clip_middle(reply.trim(), MAX_REPEATED_REPLY_BYTES).into());
    }

    pub(super) fn prompt(&self, continuation: &str) -> String {
        if self.0.is_empty() {
            return continuation.into();
        }
        let replies: String = self.0.iter().map(|reply| text::fenced(reply)).collect();
        format!("{continuation}\nYour earlier replies, oldest first and shortened:\n{replies}")
    }
}

/// `on_output` gets the output as it comes.
pub(super) fn run(
    command: &str,
    folder: &Path,
    agent: &AgentId,
    prompt: String,
    cancel: &Cancel,
    mut on_output: impl FnMut(&[u8]),
) -> Ended {
    let mut env = client::whole_environment();
    env.insert(AGENT_VARIABLE.into(), agent.to_string());
    env.insert("PWD".into(), folder.to_string_lossy().into());
    let shell = Kept::shell(command, folder.into(), env);
    let mut output = VecDeque::new();
    let stopped =
        Kept { stdin: Some(prompt.into()), tag: Some(agent.to_string()), ..shell }.run(cancel, &mut |bytes| {
            on_output(bytes);
            output.extend(bytes);
            output.drain(..output.len().saturating_sub(MAX_OUTPUT_BYTES));
        });
    let stopped = match stopped {
        Ok(stopped) => stopped,
        Err(error) => return Ended::Failed(format!("the agent's command could not start: {error}")),
    };
    let reply = plain_text(output.make_contiguous());
    // Some agents print their error as their reply.
    let last_line = reply.lines().last().map(|line| format!(" (its output ends: {line})")).unwrap_or_default();
    let complaint = format!("the agent's command {}{last_line}", stopped.description);
    match stopped.ending {
        Ending::Exited(0) => Ended::Replied(reply),
        Ending::Cancelled => Ended::Interrupted,
        Ending::Exited(code) if CANNOT_RUN.contains(&code) => Ended::CannotRun(complaint),
        _ => Ended::Failed(complaint),
    }
}

/// Without colours, and without the blank lines at its end.
pub(super) fn plain_text(output: &[u8]) -> String {
    String::from_utf8_lossy(&anstream::adapter::strip_bytes(output).into_vec()).trim_end().into()
}
