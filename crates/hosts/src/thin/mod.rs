//! Thin clients, for agents that have no daemon to attach to. They translate, and hold no goal rule.

pub mod acp;
pub mod hooks;
mod link;
pub mod pi;
pub mod setup;
mod transcript;

use std::io::{BufRead, Read};

use lookout_core::{AgentId, AgentSandbox, Capabilities, Event, Failure, Outcome, Profile};
use lookout_protocol::request::ClientEvent;

/// The longest line of a protocol that a client relays. Prompts carry images.
const MAX_LINE_BYTES: u64 = 256 * 1024 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Acp,
    Pi,
    Gemini,
    Claude,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Acp, Self::Pi, Self::Gemini, Self::Claude];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// The host's name in its agents' ids.
    pub fn name(self) -> &'static str {
        match self {
            Self::Acp => "acp",
            Self::Pi => "pi",
            Self::Gemini => "gemini",
            Self::Claude => "claude",
        }
    }

    /// It stays connected while its agent runs. A hook does not.
    pub fn attends(self) -> bool {
        matches!(self, Self::Acp | Self::Pi)
    }

    pub fn capabilities(self) -> Capabilities {
        Capabilities { tokens: true, cost: self.attends(), interrupts: self.attends(), ..Capabilities::default() }
    }

    fn agent(self, session: &str) -> AgentId {
        AgentId::new(self.name(), session)
    }

    /// Only pi is known to run commands unasked. Elsewhere a check that an agent wrote waits for a person.
    fn introduce(self, folder: Option<String>) -> Vec<ClientEvent> {
        let rights = Event::Rights { sandbox: AgentSandbox::None, asks_first: self != Self::Pi };
        vec![Event::Seen(Box::new(Profile { folder, ..Profile::default() })).into(), rights.into()]
    }
}

fn turn_started(message: Option<String>) -> ClientEvent {
    ClientEvent::TurnStarted { message }
}

fn tool_called(tool: &str) -> ClientEvent {
    ClientEvent::ToolCalled { tool: tool.into() }
}

fn turn_ended(outcome: Outcome, reply: Option<String>) -> ClientEvent {
    ClientEvent::TurnEnded { outcome, reply: reply.as_deref().map(crate::hook::bounded_reply) }
}

/// These agents pass on a provider's error only as words.
fn failed(message: &str) -> Outcome {
    let words = message.to_lowercase().replace(['_', '-', ' '], "");
    let has_status = |status: &str| message.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word == status);
    let says = |signs: &[&str]| signs.iter().any(|sign| words.contains(sign));
    let failure = if has_status("429") || says(&["usagelimit", "ratelimit", "quota"]) {
        Failure::UsageLimit { retry_at: None }
    } else if has_status("401") || says(&["unauthorized", "authentication", "invalidapikey", "billingerror"]) {
        Failure::Permanent
    } else {
        Failure::Transient
    };
    Outcome::Failed { failure, message: lookout_core::text::clip(message, 2000).into() }
}

/// The lines of a stream, with their endings, up to its end or a line that is too long.
fn lines(mut reader: impl BufRead) -> impl Iterator<Item = Vec<u8>> {
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let read = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).ok()?;
        (1..MAX_LINE_BYTES).contains(&(read as u64)).then_some(line)
    })
}
