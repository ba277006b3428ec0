//! Where a goal stands: the phase that the rules work with, and the coarser status that people see.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Best, RoundNumber, Time};

/// A goal's status, as commands print it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Active,
    Waiting,
    Paused,
    Met,
    Blocked,
    Stuck,
    Limited,
    Broken,
    Cleared,
}

impl Status {
    pub const ALL: [Self; 9] = [
        Self::Active,
        Self::Waiting,
        Self::Paused,
        Self::Met,
        Self::Blocked,
        Self::Stuck,
        Self::Limited,
        Self::Broken,
        Self::Cleared,
    ];

    pub fn is_open(self) -> bool {
        matches!(self, Self::Active | Self::Waiting | Self::Paused)
    }

    /// Ended so that it can never run again.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Met | Self::Cleared)
    }

    /// Ended short of its goal, so that a person has to decide what follows.
    pub fn has_failed(self) -> bool {
        !self.is_open() && !self.is_final()
    }
}

impl std::str::FromStr for Status {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|status| status.to_string().eq_ignore_ascii_case(text.trim()));
        found.ok_or_else(|| format!("give one of {}", Self::ALL.map(|status| status.to_string()).join(", ")))
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Whose word ended a goal as `met` or `blocked`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decider {
    Check,
    Judge,
    Report,
    /// A person accepted a pass that was refuted.
    Person,
    /// Nobody answered an approval under `lookout run`.
    Lookout,
}

/// What a goal is doing, or waiting for.
#[derive(Clone, Debug)]
pub enum Phase {
    /// The goal is for a task that its lead is about to create.
    Upcoming {
        until: Time,
    },
    Working,
    /// A budget ran out in mid-turn, and the turn has until then to stop.
    Stopping {
        until: Time,
    },
    /// A round starts as soon as the host's log has been read to its end.
    Due,
    Checking {
        round: RoundNumber,
        /// The goal has checks, which must wait until a turn has shown where and how to run them.
        puts_off_checks: bool,
    },
    Judging {
        round: RoundNumber,
    },
    /// lookout is putting the best turn's files back, as `--keep` asks.
    Restoring {
        round: RoundNumber,
        best: Best,
        then: AfterRestore,
    },
    /// A continuation with this id is on its way to the agent.
    Sent {
        message: String,
        state: SendState,
    },
    Waiting(Wait),
    Paused {
        reason: String,
        by: PausedBy,
    },
    Ended {
        ending: Ending,
        reason: String,
        at: Time,
    },
}

/// What was decided before a restore began. It is stored, because a crash may leave files that no round should judge.
#[derive(Clone, Debug)]
pub enum AfterRestore {
    End { ending: Ending, reason: String },
    Continue { text: String },
}

/// How far a continuation has come.
#[derive(Clone, Debug)]
pub enum SendState {
    /// It is in the outbox, and the host has not answered yet.
    Queued,
    /// The host cannot take it now. If that is still so at `until`, a person is notified.
    Retrying { why: String, until: Time },
    /// The host has refused it for five minutes. A person has been notified, and retries go on.
    Stalled(String),
    /// The host has it, and should start a turn by then.
    Taken { until: Time },
    /// The host took it, and started no turn.
    Ignored,
}

/// What a waiting goal waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The check said "not yet", and runs again at `next`.
    Pending {
        next: Time,
    },
    /// The agent's own tasks are still running.
    Tasks,
    UsageLimit {
        until: Time,
    },
    /// A turn failed, and is tried again then.
    Retry {
        until: Time,
    },
    /// The model's provider is out, and the turn is tried again then.
    Outage {
        until: Time,
    },
    /// The same for the judge.
    JudgeOutage {
        until: Time,
    },
    /// This machine lacks something that a round needs, which is tried again then.
    Shortage {
        until: Time,
    },
    /// The agent waits for a job of its own. The check runs again at `next`.
    OwnJob {
        next: Time,
    },
    Approval,
    /// lookout cannot wake the agent.
    NextTurn,
}

/// Something that keeps a goal from going on, whatever its phase. The goal is `waiting` meanwhile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delay {
    pub cause: DelayCause,
    pub since: Time,
    pub person_was_told: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DelayCause {
    /// With the host's own words, if it has any.
    HostAway(Option<String>),
    /// Its round waits for those of other goals.
    Queued,
}

/// Who paused a goal. An agent may resume only what an agent paused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PausedBy {
    Agent,
    Person,
    /// lookout paused it, because a person has to look.
    Lookout,
    /// The `lookout run` that started its agent has stopped.
    Run,
}

/// How a goal ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Met(Decider),
    Blocked(Decider),
    Stuck,
    Limited,
    Broken,
    Cleared,
}

impl Ending {
    pub(crate) fn status(self) -> Status {
        match self {
            Self::Met(_) => Status::Met,
            Self::Blocked(_) => Status::Blocked,
            Self::Stuck => Status::Stuck,
            Self::Limited => Status::Limited,
            Self::Broken => Status::Broken,
            Self::Cleared => Status::Cleared,
        }
    }
}
