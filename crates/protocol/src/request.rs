//! What goes over the control socket: one request as a line of JSON, then one answer, or for a watch many.
//!
//! It is no public interface, but after an upgrade the two ends can be of different versions. A service reads the
//! requests of every earlier version, and refuses those of a later one. Answers only ever gain fields.

use std::{path::PathBuf, time::Duration};

use lookout_core::{
    Event, GoalId, Message, Options, Outcome, ReportKind, Spend, Status, Stop, TurnId, environment::Environment,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::json;

use crate::{
    Error, Result,
    listing::Window,
    run::RunCommand,
    turn::{RestorePoint, Span},
    view::GoalView,
};

/// Goes up whenever a command gains an option or changes its meaning.
const VERSION: u32 = 6;

/// One command, and who gives it.
#[derive(Debug, Deserialize)]
pub struct Request {
    pub identity: Identity,
    #[serde(alias = "versioned_command")]
    pub command: Command,
}

impl Request {
    /// The line to send, without its ending.
    pub(crate) fn encode(&self) -> serde_json::Result<String> {
        let version = self.command.version();
        // A service of version 1 reads no version, and skips the options that it does not know. It refuses a request
        // that has no `command`, and says to restart the service.
        let key = if version == 1 { "command" } else { "versioned_command" };
        let (identity, command) = (serde_json::to_value(&self.identity)?, serde_json::to_value(&self.command)?);
        Ok(json!({"version": version, "identity": identity, key: command}).to_string())
    }

    pub fn decode(line: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            version: Option<u32>,
        }

        let unreadable = |error| {
            Error::Failed(format!(
                "the service cannot read this request ({error}); if lookout was upgraded, restart the service"
            ))
        };
        let header: Header = serde_json::from_slice(line).map_err(unreadable)?;
        if header.version.is_some_and(|version| version > VERSION) {
            return Err(Error::Failed(
                "the running service is older than this command; restart the service, which loses nothing".into(),
            ));
        }
        serde_json::from_slice(line).map_err(unreadable)
    }
}

/// Who a client says it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Identity {
    /// `None` is a person.
    pub claim: Option<Claim>,
    pub folder: Option<PathBuf>,
}

/// The agent that a client says it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claim {
    /// `HOST:ID`.
    Id(String),
    /// A host's own id for the agent, and the variable that this kind of host gives it in.
    Variable { name: String, value: String },
}

/// What a client can ask of the service.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Command {
    Status,
    /// Answered with a [`crate::diagnosis::Diagnosis`].
    Diagnose,
    /// Those that are in use or were active lately.
    Agents,
    /// The others, answered with a [`crate::listing::AgentPage`].
    IdleAgents {
        before: Option<(i64, String)>,
    },
    /// The agent that `.` means to a person.
    AgentHere,
    Set {
        whom: SetTarget,
        options: Box<Options>,
        environment: Environment,
    },
    /// All goals in one answer, as a client of version 0.1 takes them. A long listing uses pages instead.
    List {
        all: bool,
    },
    /// Answered with a [`crate::listing::Page`].
    Page {
        statuses: Vec<Status>,
        after: GoalId,
    },
    /// The newest of the calling agent's own goals and its tasks', oldest first.
    OwnGoals {
        most: u32,
    },
    /// The goals that fell short lately and that nobody has dealt with, the latest first.
    Failed,
    Overview(Window),
    Show {
        goal: String,
    },
    /// The first rows of the overview, each with all its turns.
    Board,
    /// The goals that are open or have changed within this time, each with its turns.
    Recent {
        since: Duration,
    },
    /// Answered with the ids of two snapshots, which the client then compares.
    Diff {
        goal: String,
        span: Span,
    },
    Restore {
        goal: String,
        to: RestorePoint,
        dry_run: bool,
    },
    /// A page of the history. With `wait`, an empty one comes only after a while.
    Events {
        after: i64,
        wait: bool,
    },
    /// Answered now, and at each change until the goal has ended.
    Watch {
        goal: String,
        /// Later answers leave out the turns that cannot have changed. See [`GoalView::add_earlier_turns`].
        #[serde(default)]
        only_new_turns: bool,
    },
    Edit {
        goal: String,
        options: Box<Options>,
        environment: Option<Environment>,
    },
    Pause {
        goal: String,
    },
    Resume {
        goal: String,
        reset_budget: bool,
        /// A person's own, which a goal that is broken gets in the place of the one that it has.
        environment: Option<Environment>,
        /// Any goal gets it.
        #[serde(default)]
        refresh_env: bool,
    },
    Clear {
        goal: String,
    },
    Accept {
        goal: String,
    },
    Report {
        kind: ReportKind,
        note: String,
    },
    /// Answered once. A service that stops when it is idle runs for as long as this connection is open.
    Stay,
    Run(RunCommand),
    /// A thin client tells what its agent, the caller, has done. Answered with a [`AgentStatus`].
    Tell(ClientUpdate),
    /// A thin client stays connected for as long as it runs, and is sent a null whenever its agent's goal changes.
    /// Meanwhile `alias` is another id for that agent.
    Attend {
        alias: Option<String>,
    },
    /// The caller is about to stop. Answered with the text to go on with, or null, however long that takes.
    Stop {
        #[serde(with = "StopOnWire")]
        stop: Stop,
        log: Option<PathBuf>,
    },
}

impl Command {
    /// The oldest version of the service that carries it out in full.
    fn version(&self) -> u32 {
        match self {
            // These must never change. A hook that is held through an upgrade sends them to a service of either
            // version, and a person must be able to find and stop an old one.
            Self::Stop { .. }
            | Self::Tell(_)
            | Self::Attend { .. }
            | Self::Status
            | Self::Pause { .. }
            | Self::Clear { .. } => 1,
            _ => VERSION,
        }
    }
}

/// A [`Stop`] as version 1 has it, where a turn that is not known is an empty string.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Stop")]
struct StopOnWire {
    id: String,
    #[serde(serialize_with = "write_turn", deserialize_with = "read_turn")]
    turn: Option<TurnId>,
    reply: Option<String>,
}

fn write_turn<S: Serializer>(turn: &Option<TurnId>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(turn.as_deref().unwrap_or_default())
}

fn read_turn<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<TurnId>, D::Error> {
    Ok(Some(TurnId::deserialize(deserializer)?).filter(|turn| !turn.is_empty()))
}

/// Who a new goal is for, as the caller names them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SetTarget {
    Agent(String),
    Upcoming(Option<String>),
}

/// What a thin client's agent has done since the last update.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ClientUpdate {
    /// The same in every retry, so that it counts once.
    pub id: String,
    /// What the agent has used in its whole life. The first such figure is only the starting point.
    pub totals: Option<Spend>,
    pub events: Vec<ClientEvent>,
    pub takes_input: Option<bool>,
    /// From a host that runs no hook when a person interrupts a turn. The service looks for that here.
    pub transcript: Option<TranscriptEnd>,
    pub clearing: Option<Clearing>,
    /// The client can show the person something now, and so asks for [`AgentStatus::is_unannounced`].
    #[serde(default)]
    pub can_announce: bool,
}

/// How far a session's transcript had been written when a hook ran.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TranscriptEnd {
    pub path: PathBuf,
    pub offset: u64,
}

/// The two halves of a `/clear`, which puts a new session in the place of an old one. Neither is told of the other.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Clearing {
    OldSession,
    NewSession,
}

/// An event as a thin client knows it. It has no ids for turns, so it means the running turn, or else a new one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Event", into = "Event")]
pub enum ClientEvent {
    TurnStarted {
        message: Option<String>,
    },
    ToolCalled {
        tool: String,
    },
    Usage(Spend),
    TurnEnded {
        outcome: Outcome,
        reply: Option<String>,
    },
    /// An event that names no turn.
    Other(Event),
}

impl ClientEvent {
    pub fn in_turn(self, turn: TurnId) -> Event {
        match self {
            Self::TurnStarted { message } => Event::TurnStarted { turn, message, folder: None },
            Self::ToolCalled { tool } => Event::ToolCalled { turn, tool: tool.into() },
            Self::Usage(spend) => Event::Usage { turn, spend },
            Self::TurnEnded { outcome, reply } => Event::TurnEnded { turn, outcome, reply },
            Self::Other(event) => event,
        }
    }
}

/// Version 1 sends a whole event, and ignores its turn.
impl From<ClientEvent> for Event {
    fn from(event: ClientEvent) -> Self {
        event.in_turn(TurnId::default())
    }
}

impl From<Event> for ClientEvent {
    fn from(event: Event) -> Self {
        match event {
            Event::TurnStarted { message, .. } => Self::TurnStarted { message },
            Event::ToolCalled { tool, .. } => Self::ToolCalled { tool: tool.into() },
            Event::Usage { spend, .. } => Self::Usage(spend),
            Event::TurnEnded { outcome, reply, .. } => Self::TurnEnded { outcome, reply },
            event => Self::Other(event),
        }
    }
}

/// The answer to a [`ClientUpdate`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AgentStatus {
    /// The agent's newest goal.
    pub goal: Option<GoalView>,
    /// A continuation stays here until a turn is told to have started from it.
    pub messages: Vec<Message>,
    /// Where the service takes the agent to work.
    pub folder: Option<String>,
    /// A budget is spent, so the agent may call no further tool.
    #[serde(default)]
    pub must_stop: bool,
    /// The goal has paused or ended, and this is the first client that could show that.
    #[serde(default)]
    pub is_unannounced: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(command: Command) -> serde_json::Value {
        serde_json::from_str(&Request { identity: Identity::default(), command }.encode().unwrap()).unwrap()
    }

    fn set() -> Command {
        Command::Set {
            whom: SetTarget::Agent(".".into()),
            options: Box::default(),
            environment: Environment::default(),
        }
    }

    #[test]
    fn a_service_of_version_1_finds_no_command_in_a_request_that_has_options() {
        assert!(sent(set()).get("command").is_none());
        assert!(sent(Command::Pause { goal: "g1".into() }).get("command").is_some());
        assert!(Request::decode(sent(set()).to_string().as_bytes()).is_ok());
    }

    #[test]
    fn a_later_version_or_an_unknown_option_is_refused_with_the_fix() {
        let (mut later, mut unknown) = (sent(set()), sent(set()));
        later["version"] = (VERSION + 1).into();
        unknown["versioned_command"]["set"]["options"]["from_the_future"] = true.into();
        for request in [later, unknown] {
            let refusal = Request::decode(request.to_string().as_bytes()).unwrap_err().to_string();
            assert!(refusal.contains("restart the service"), "{refusal}");
        }
    }
}
