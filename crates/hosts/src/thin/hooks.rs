//! The hooks of Gemini CLI and Claude Code. They make a session known, tell of its turns, and hold its stops.

use std::path::PathBuf;

use lookout_core::Outcome;
use lookout_protocol::{
    Client, Error, Home, Result, client,
    request::{AgentStatus, Claim, ClientUpdate, Command},
};
use serde::Deserialize;
use serde_json::Value;

use super::{Kind, transcript};
use crate::{Offline, hook};

/// Gemini CLI's terminal runs the stop hook after an API error too, with this for the answer.
const NO_RESPONSE: &str = "[no response text]";

/// The events that `setup` subscribes to. The last is the stop.
pub(super) fn events(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Gemini => &["SessionStart", "SessionEnd", "BeforeAgent", "BeforeTool", "AfterAgent"],
        Kind::Claude => &["SessionStart", "SessionEnd", "UserPromptSubmit", "PreToolUse", "StopFailure", "Stop"],
        Kind::Acp | Kind::Pi => &[],
    }
}

#[derive(Deserialize)]
struct Input {
    hook_event_name: String,
    session_id: String,
    cwd: Option<String>,
    transcript_path: Option<PathBuf>,
    tool_name: Option<String>,
    last_assistant_message: Option<String>,
    prompt_response: Option<String>,
    #[serde(default)]
    background_tasks: Value,
    #[serde(default)]
    error: Value,
}

/// The agent that a command comes from, if its shell is one of these hosts' and that host has been set up.
/// Gemini CLI's shell is not told its session, so it is an agent that lookout does not know.
pub fn caller(home: &Home) -> Option<Claim> {
    let claude = std::env::var("CLAUDE_CODE_SESSION_ID").ok().filter(|id| !id.is_empty()).map(|id| (Kind::Claude, id));
    let gemini = std::env::var_os("GEMINI_CLI").map(|_| (Kind::Gemini, "shell".to_owned()));
    let (kind, session) =
        claude.into_iter().chain(gemini).find(|(kind, _)| home.recorded_environment(kind.name()).exists())?;
    Some(Claim::Id(kind.agent(&session).to_string()))
}

/// Returns the text that a stopping agent goes on with, if any.
pub fn handle(home: Home, offline: Offline, kind: Kind, input: &[u8]) -> Result<Option<String>> {
    let input: Input = serde_json::from_slice(input).map_err(Error::cannot("read the hook's input"))?;
    let client = Client::new(home, Some(Claim::Id(kind.agent(&input.session_id).to_string())));
    let reply = input.last_assistant_message.as_deref().or(input.prompt_response.as_deref());
    let mut events = kind.introduce(input.cwd.clone());
    let totals = || Some(input.transcript_path.as_deref().map(transcript::totals).unwrap_or_default());
    let mut is_stop = false;
    let (event, totals) = match input.hook_event_name.as_str() {
        "SessionStart" => (None, totals()),
        "SessionEnd" => (Some(lookout_core::Event::Idle.into()), None),
        "BeforeAgent" | "UserPromptSubmit" => (Some(super::turn_started(None)), totals()),
        "BeforeTool" | "PreToolUse" => (Some(super::tool_called(input.tool_name.as_deref().unwrap_or_default())), None),
        "StopFailure" => {
            (Some(super::turn_ended(super::failed(input.error.as_str().unwrap_or_default()), None)), totals())
        }
        "AfterAgent" if reply.is_some_and(|reply| reply.trim_end().ends_with(NO_RESPONSE)) => {
            let failure = Outcome::Failed {
                failure: lookout_core::Failure::Transient,
                message: "the model gave no answer".into(),
            };
            (Some(super::turn_ended(failure, None)), totals())
        }
        "AfterAgent" | "Stop" => {
            // A session with work in the background is woken by it, and stops again afterwards.
            is_stop = input.background_tasks.as_array().is_none_or(Vec::is_empty);
            (None, totals())
        }
        _ => return Ok(None),
    };
    events.extend(event);
    let tell = |events| {
        client.ask::<AgentStatus>(Command::Tell(ClientUpdate {
            id: client::unique_id(),
            totals,
            events,
            takes_input: None,
        }))
    };
    let has_goal = match tell(events) {
        Ok(standing) => standing.goal.is_some_and(|goal| goal.status.is_open()),
        // With the service away, the hold looks in the store.
        Err(Error::Unavailable(_)) => true,
        Err(error) => return Err(error),
    };
    match (is_stop, has_goal) {
        (false, _) => Ok(None),
        (true, false) => tell(vec![super::turn_ended(Outcome::Completed, reply.map(Into::into))]).map(|_| None),
        (true, true) => hook::hold(&client, offline, &input.session_id, &hook::new_stop(None, reply), None, || None),
    }
}
