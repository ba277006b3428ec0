//! One round of checks: what the core asks for, and the evidence that comes back.

use serde::{Deserialize, Serialize};

use crate::{AgentId, GoalId, Millis, Output, trust::Tampering, units};

/// Names one round of a goal. A result counts only while the goal still waits for that very round.
pub type Run = u64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub goal: GoalId,
    pub run: Run,
    pub agent: AgentId,
    /// Absent only where there are no checks.
    pub folder: Option<String>,
    /// Run in order until one fails, and all of that `repeats` times.
    pub checks: Vec<String>,
    pub repeats: u32,
    pub timeout: Millis,
    pub jail: Jail,
    /// The whole goal, to be written to a file because a continuation cannot hold it.
    pub document: Option<String>,
}

/// What confines a check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Jail {
    None,
    Workspace,
    /// The agent's own sandbox, in its host's words.
    Host(String),
}

/// The evidence, or why the checks could not be run at all.
pub type RoundResult = Result<Evidence, String>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// The first check that did not pass, or else the last one.
    pub check: Option<CheckRun>,
    /// Test runners that a passing check started, and that ran no test.
    pub idle_runners: Vec<String>,
    /// Absent if the workspace could not be read in time.
    pub files: Option<Files>,
    /// Protected files that differed or were missing, before or after the checks.
    pub violated: Vec<String>,
    pub tampering: Vec<Tampering>,
    /// Where the plan's document was written.
    pub document: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckRun {
    pub index: usize,
    /// 0 for the first time through the list.
    pub repeat: u32,
    pub summary: CheckSummary,
    pub output: Output,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckSummary {
    pub end: CheckEnd,
    pub took: Millis,
    pub log: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckEnd {
    Exited(i32),
    Signalled(i32),
    TimedOut,
}

impl CheckEnd {
    pub fn passed(self) -> bool {
        self == Self::Exited(0)
    }
}

impl CheckSummary {
    /// `exited 1 after 2.5s`.
    pub fn describe(&self) -> String {
        let took = units::duration(self.took);
        match self.end {
            CheckEnd::Exited(code) => format!("exited {code} after {took}"),
            CheckEnd::Signalled(signal) => format!("was killed by signal {signal} after {took}"),
            CheckEnd::TimedOut => format!("timed out after {took}"),
        }
    }
}

/// The workspace as the agent left it, without ignored files and without what checks wrote.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Files {
    /// Equal for equal contents.
    pub state: u64,
    /// How many changed since the last round.
    pub changed: u64,
    /// Some of those that are new or changed since the goal was set.
    pub names: Vec<String>,
    /// How many were deleted since the goal was set.
    pub deleted: u64,
}

impl Evidence {
    pub(crate) fn passed(&self) -> bool {
        self.violated.is_empty() && self.check.as_ref().is_none_or(|check| check.summary.end.passed())
    }

    /// A check that passed once and says "not yet" when confirmed has simply failed.
    pub(crate) fn pending(&self, pending_exit: u8) -> bool {
        let says_so =
            |check: &CheckRun| check.repeat == 0 && check.summary.end == CheckEnd::Exited(pending_exit.into());
        self.check.as_ref().is_some_and(says_so)
    }
}
