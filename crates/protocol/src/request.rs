//! What goes over the control socket: one request as a line of JSON, then one answer, or for a watch many.
//!
//! This is between two copies of one binary, and no public interface.

use std::path::PathBuf;

use lookout_core::{Event, Message, Options, ReportKind, Spend, Stop, environment::Environment};
use serde::{Deserialize, Serialize};

use crate::view::GoalView;

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub identity: Identity,
    pub command: Command,
}

/// Who a client says it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Identity {
    /// `None` is a person.
    pub claim: Option<Claim>,
    pub folder: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claim {
    /// `HOST:ID`.
    Id(String),
    /// A host's own id for the agent, and the variable that this kind of host gives it in.
    Variable { name: String, value: String },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Status,
    Agents,
    Set {
        whom: Whom,
        options: Box<Options>,
        environment: Environment,
    },
    List {
        all: bool,
    },
    Show {
        goal: String,
    },
    /// The open goals and those that ended last, each with its turns.
    Board,
    /// A page of the history. With `wait`, an empty one comes only after a while.
    Events {
        after: i64,
        wait: bool,
    },
    /// Answered now, and at each change until the goal has ended.
    Watch {
        goal: String,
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
    },
    Clear {
        goal: String,
    },
    Report {
        kind: ReportKind,
        note: String,
    },
    /// A thin client tells what its agent, the caller, has done. Answered with a [`Standing`].
    Tell(Telling),
    /// A thin client stays connected for as long as it runs, and is sent a null whenever its agent's goal changes.
    /// Meanwhile `alias` is another id for that agent.
    Attend {
        alias: Option<String>,
    },
    /// The caller is about to stop. Answered with the text to go on with, or null, however long that takes.
    Stop {
        stop: Stop,
        log: Option<PathBuf>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Whom {
    Agent(String),
    Upcoming(Option<String>),
}

/// Its events leave their turn empty: that means the running turn, or else a new one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Telling {
    /// The same in every retry, so that it counts once.
    pub id: String,
    /// What the agent has used in its whole life. The first such figure is only the starting point.
    pub totals: Option<Spend>,
    pub events: Vec<Event>,
    pub takes_input: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Standing {
    /// The agent's newest goal.
    pub goal: Option<GoalView>,
    /// A continuation stays here until a turn is told to have started from it.
    pub messages: Vec<Message>,
}
