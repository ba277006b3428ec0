//! A goal as it is stored: what it asks for, where it stands, and what it has used.

use std::{collections::VecDeque, fmt};

use serde::{Deserialize, Serialize};

use crate::{
    AgentId, CheckSummary, Evidence, GoalId, Millis, Run, Spec, Usage, progress::Progress, report::ReportKind,
};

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
    pub fn is_open(self) -> bool {
        matches!(self, Self::Active | Self::Waiting | Self::Paused)
    }

    /// Ended so that it can never run again.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Met | Self::Cleared)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decider {
    Check,
    Judge,
    Report,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Goal {
    pub id: GoalId,
    /// `None` until an upcoming task exists.
    pub agent: Option<AgentId>,
    pub name: Option<String>,
    pub lead: Option<AgentId>,
    pub folder: Option<String>,
    pub spec: Spec,
    /// `None` is a person.
    pub set_by: Option<AgentId>,
    /// The names of the variables kept from its check.
    pub withheld: Vec<String>,
    pub created_at: Millis,
    pub updated_at: Millis,
    pub warnings: Vec<String>,
    /// The agent's latest words on the goal, or the judge's.
    pub note: Option<String>,
    pub notes: VecDeque<Note>,
    pub last_check: Option<CheckSummary>,
    /// What the host said of the last failed turn.
    pub last_error: Option<String>,
    pub(crate) phase: Phase,
    pub(crate) ledger: Ledger,
    pub(crate) memory: Memory,
}

/// The counts that budgets are measured against.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ledger {
    pub total: Usage,
    /// The totals when the budget was last granted.
    pub granted_at: Usage,
    /// The work clock's reading when the goal became active.
    pub working_since: Option<Millis>,
    /// The totals when the last turn ended.
    pub at_last_turn: Usage,
}

/// What the rules carry from one turn to the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Memory {
    /// Numbers its runs, so that none is taken for another.
    pub sequence: u64,
    pub opening: Opening,
    /// Its latest continuation. Some hosts log a turn's start before the message that started it.
    pub last_sent: Option<String>,
    /// A `done` or `blocked` that takes effect at the next stop.
    pub report: Option<ReportKind>,
    pub last_turn: Option<LastTurn>,
    pub row: Option<TurnRow>,
    pub progress: Progress,
    pub errors_in_a_row: u32,
    pub usage_limits_in_a_row: u32,
    pub judge_faults_in_a_row: u32,
    /// When the present wait for a pending check, or for tasks, runs out.
    pub wait_ends: Option<Millis>,
    /// The check that is due or running only repeats one that said "not yet".
    pub polling: bool,
    /// A person has agreed that a check which an agent wrote may run.
    pub approved: bool,
}

/// How far a goal that was set on an idle agent has come with its first check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Opening {
    Unchecked,
    PassedAlready,
    #[default]
    Over,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LastTurn {
    pub id: String,
    pub ending: String,
    pub asked: bool,
    pub reply: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    /// For a task that its lead is about to create.
    Upcoming {
        until: Millis,
    },
    Working,
    /// A budget ran out in mid-turn, and the turn has until then to stop.
    Stopping {
        until: Millis,
    },
    /// A round of checks starts as soon as the host's log has been read to its end.
    Due,
    Checking {
        run: Run,
        /// The goal has checks, which must wait until a turn has shown where and how to run them.
        #[serde(default)]
        puts_off_checks: bool,
    },
    Judging {
        run: Run,
        evidence: Box<Evidence>,
    },
    Sent {
        message: String,
        state: Sending,
    },
    Waiting(Wait),
    /// `for_person`: lookout paused it, and a person has to look.
    Paused {
        reason: String,
        for_person: bool,
        by_person: bool,
    },
    Ended {
        status: Status,
        reason: String,
        decided_by: Option<Decider>,
        at: Millis,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sending {
    Untaken,
    /// The host cannot take it now. That may mend itself by then.
    Retrying {
        why: String,
        until: Millis,
    },
    /// It has not, so a person is told. The attempts go on.
    Deferred(String),
    /// The host has it, and should start a turn by then.
    Taken {
        until: Millis,
    },
    Ignored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Wait {
    Pending {
        next: Millis,
    },
    Tasks,
    UsageLimit {
        until: Millis,
    },
    Retry {
        until: Millis,
    },
    Approval,
    /// lookout cannot wake the agent.
    NextTurn,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub turn: u64,
    pub text: String,
}

/// One turn of a goal's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnRow {
    /// Counts failed and interrupted turns too.
    pub number: u32,
    pub turn: String,
    pub ending: String,
    pub asked: bool,
    pub ended_at: Millis,
    pub tokens: u64,
    pub cost: Option<u64>,
    pub check: Option<CheckSummary>,
    pub files_changed: Option<u64>,
}

/// One line of the history of all goals.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Happening {
    pub at: Millis,
    pub goal: GoalId,
    pub agent: Option<AgentId>,
    pub name: Option<String>,
    pub event: String,
    pub status: Status,
    pub reason: String,
}

impl Goal {
    pub fn status(&self) -> Status {
        match &self.phase {
            Phase::Due | Phase::Checking { .. } if self.memory.polling => Status::Waiting,
            Phase::Sent { state: Sending::Retrying { .. } | Sending::Deferred(_) | Sending::Ignored, .. }
            | Phase::Upcoming { .. }
            | Phase::Waiting(_) => Status::Waiting,
            Phase::Paused { .. } => Status::Paused,
            Phase::Ended { status, .. } => *status,
            _ => Status::Active,
        }
    }

    pub fn decided_by(&self) -> Option<Decider> {
        if let Phase::Ended { decided_by, .. } = self.phase { decided_by } else { None }
    }

    pub fn ended_at(&self) -> Option<Millis> {
        if let Phase::Ended { at, .. } = self.phase { Some(at) } else { None }
    }

    /// When its wait ends by itself, if it does.
    pub fn waiting_until(&self) -> Option<Millis> {
        match self.phase {
            Phase::Upcoming { until } | Phase::Waiting(Wait::UsageLimit { until } | Wait::Retry { until }) => {
                Some(until)
            }
            _ => self.memory.wait_ends.filter(|_| self.status() == Status::Waiting),
        }
    }

    /// Nothing will happen until a person acts.
    pub fn needs_person(&self) -> bool {
        match self.phase {
            Phase::Waiting(Wait::NextTurn) => self.lead.is_none(),
            Phase::Paused { for_person, .. } => for_person,
            Phase::Waiting(Wait::Approval) | Phase::Sent { state: Sending::Deferred(_) | Sending::Ignored, .. } => true,
            _ => false,
        }
    }

    /// All that it has used, when the work clock reads `clock`.
    pub fn usage(&self, clock: Millis) -> Usage {
        let running = self.ledger.working_since.map_or(0, |since| clock.saturating_sub(since));
        Usage { time: self.ledger.total.time.saturating_add(running), ..self.ledger.total }
    }

    /// What it has used of the budget that was last granted.
    pub fn usage_of_budget(&self, clock: Millis) -> Usage {
        self.usage(clock).since(self.ledger.granted_at)
    }

    /// The host that its agent lives on, or will.
    pub fn host(&self) -> &str {
        self.agent.as_ref().or(self.lead.as_ref()).map_or("", AgentId::host)
    }

    pub(crate) fn is_paused(&self) -> bool {
        matches!(self.phase, Phase::Paused { .. })
    }

    pub(crate) fn next_number(&mut self) -> u64 {
        self.memory.sequence += 1;
        self.memory.sequence
    }

    pub(crate) fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}
