//! What waits in the outbox. A message keeps its id and its text until it is delivered or withdrawn.

use serde::{Deserialize, Serialize};

use crate::{AgentId, GoalId, Status};

/// How every prompt of lookout's begins, by which a client can tell it from a person's.
pub const MESSAGE_MARK: &str = "[lookout] ";

/// Something to deliver to an agent, or to the person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// Unique across stores, and made of letters, digits and hyphens.
    pub id: String,
    pub agent: AgentId,
    /// Absent in an update on a task that has no goal.
    pub goal: Option<GoalId>,
    pub body: Body,
}

impl Message {
    pub const ID_PREFIX: &str = "lookout-";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Continue {
        text: String,
    },
    Interrupt {
        turn: String,
    },
    /// Take back this message, if it has not started a turn.
    Withdraw {
        message: String,
    },
    News(News),
    /// For the person, not for a host.
    Notice(Notice),
}

/// What a lead is told of one of its tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct News {
    /// Absent if the task never came to exist.
    pub about: Option<AgentId>,
    /// The goal's ending, or how a turn without a goal ended.
    pub status: String,
    pub line: String,
    pub reply: Option<String>,
    /// The task's turn that was being held, and that ends as this news is made.
    pub released_turn: Option<String>,
}

/// What the `[notify]` command is told of a goal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub kind: NoticeKind,
    pub name: Option<String>,
    pub status: Status,
    pub reason: String,
    pub done_when: String,
    pub warnings: Vec<String>,
    pub text: String,
    /// The agent's own words.
    pub note: Option<String>,
    pub folder: Option<String>,
}

/// A notification's `event`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoticeKind {
    Ended,
    /// Nothing will happen until a person acts.
    NeedsPerson,
    /// The goal goes on, but a person may want to look.
    Attention,
}

/// What became of an attempt to deliver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delivery {
    Taken,
    /// Not yet, for this reason. The attempts go on.
    Deferred(String),
    /// Never, for this reason.
    Refused(String),
}
