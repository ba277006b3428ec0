//! One round of a goal: the stages that the core asks for, and the result of each.

use std::time::Duration;

use crate::{AgentId, GoalId, JudgeVerdict, Problem, Tampering, TestResults, units};

/// Counts the rounds of one goal. A result counts only while the goal still waits for that very round.
pub type RoundNumber = u64;

/// Everything that is needed to run one round.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub goal: GoalId,
    pub round: RoundNumber,
    pub agent: AgentId,
    /// Absent only where there are no checks.
    pub folder: Option<String>,
    /// Run in order until one fails, and all of that `repeats` times.
    pub checks: Vec<String>,
    pub repeats: u32,
    pub timeout: Duration,
    pub sandbox: CheckSandbox,
    /// The whole goal, to be written to a file because a continuation cannot hold it.
    pub document: Option<String>,
}

/// What confines a check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckSandbox {
    None,
    Workspace,
    /// The agent's own sandbox, in its host's words.
    Host(String),
}

/// One piece of work in a round. The judge is not among them: the engine asks it afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Writes [`Plan::document`] to a file.
    Document,
    /// Finds what the agent has changed.
    Files,
    /// Looks for changes to tests, runner configuration and the checks' scripts.
    Tampering,
    /// Compares the protected files with their hashes.
    Protected,
    Checks,
}

impl Plan {
    /// The stages to run, in order.
    pub fn stages(&self) -> Vec<Stage> {
        let mut stages = Vec::new();
        if self.document.is_some() {
            stages.push(Stage::Document);
        }
        if self.folder.is_some() {
            // These come before the checks, because a changed script could put itself back.
            stages.extend([Stage::Files, Stage::Tampering, Stage::Protected]);
        }
        if !self.checks.is_empty() {
            // A check may itself change a protected file.
            stages.extend([Stage::Checks, Stage::Protected]);
        }
        stages
    }
}

/// What one stage found.
#[derive(Clone, Debug)]
pub enum StageResult {
    Document {
        path: String,
    },
    /// `None` if the folder could not be read in time.
    Files(Option<Files>),
    Tampering(Vec<Tampering>),
    /// The protected files that differ or are missing.
    Protected(Vec<String>),
    Checks {
        /// The first check that did not pass, or else the last one.
        last: CheckRun,
        /// Test runners that a passing check started, and that ran no test.
        idle_runners: Vec<String>,
    },
    /// `None` if the judge gave no usable answer.
    Judge(Option<JudgeVerdict>),
}

/// The results of a round's stages, in the order in which they ran.
#[derive(Clone, Debug, Default)]
pub struct Round {
    pub stages: Vec<StageResult>,
}

/// A round that has been decided, for the store.
#[derive(Clone, Debug)]
pub struct FinishedRound {
    pub goal: GoalId,
    pub number: RoundNumber,
    pub round: Round,
}

/// Why a round could not run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoundError {
    pub fault: RoundFault,
    /// The system's or the host's own words.
    pub detail: String,
}

/// The kinds of [`RoundError`]. Each prints as the reason of the goal that it breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RoundFault {
    #[error("its check cannot start: its folder is not known")]
    FolderUnknown,
    #[error("its check cannot start: its folder is gone")]
    FolderGone,
    #[error("its check cannot start: the program that it names is not on its PATH")]
    ProgramMissing,
    #[error("its check cannot start: its sandbox cannot be enforced")]
    SandboxUnavailable,
    #[error("its check cannot run in the agent's sandbox")]
    HostSandboxUnavailable,
    #[error("its check cannot start: lookout could not start a process for it")]
    NoProcess,
    #[error("its check cannot start: lookout cannot write its own files")]
    OwnFiles,
    #[error("its check cannot start: what lookout stored for it cannot be read")]
    UnreadableRecord,
}

impl RoundFault {
    pub fn because(self, detail: impl ToString) -> RoundError {
        RoundError { fault: self, detail: detail.to_string() }
    }
}

/// One run of one of a goal's checks.
#[derive(Clone, Debug)]
pub struct CheckRun {
    pub index: usize,
    /// 0 for the first time through the list.
    pub repeat: u32,
    pub summary: CheckSummary,
    pub output: Output,
}

/// How a check ended, and where its output is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckSummary {
    pub end: CheckEnd,
    pub took: Duration,
    pub log: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckEnd {
    Exited(i32),
    Signalled(i32),
    TimedOut,
}

impl CheckRun {
    pub fn passed(&self) -> bool {
        self.summary.end == CheckEnd::Exited(0)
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

/// The part of a check's output that the rules and the continuation need.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    pub lines: u64,
    pub tail: Vec<String>,
    /// The first lines that tell of a failure, each with its number from 0.
    pub failures: Vec<(u64, String)>,
    /// Equal for outputs that differ only in what is volatile, or in the order of their lines.
    pub fingerprint: u64,
    /// `None` if no test runner was recognised.
    pub tests: Option<TestResults>,
    /// The first errors of compilers, type checkers and linters.
    pub diagnostics: Vec<Problem>,
}

/// The folder as the agent left it, without ignored files and without what checks wrote.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Files {
    /// Equal for equal contents.
    pub state: u64,
    /// `None` if there is no earlier look at the folder to compare with.
    pub changes: Option<Changes>,
}

/// What the agent has done to the files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// How many changed since the last round.
    pub changed: u64,
    /// Some of those that are new or changed since the goal was set.
    pub names: Vec<String>,
    /// How many were deleted since the goal was set.
    pub deleted: u64,
}

/// The first of a round's results that fits a pattern.
macro_rules! find_stage {
    ($round:expr, $pattern:pat => $found:expr) => {
        $round.stages.iter().find_map(|stage| if let $pattern = stage { Some($found) } else { None })
    };
}

impl Round {
    pub(crate) fn document(&self) -> Option<&str> {
        find_stage!(self, StageResult::Document { path } => path.as_str())
    }

    pub(crate) fn files(&self) -> Option<&Files> {
        find_stage!(self, StageResult::Files(Some(files)) => files)
    }

    pub(crate) fn changes(&self) -> Option<&Changes> {
        self.files()?.changes.as_ref()
    }

    pub(crate) fn tampering(&self) -> &[Tampering] {
        find_stage!(self, StageResult::Tampering(files) => files.as_slice()).unwrap_or_default()
    }

    pub(crate) fn check(&self) -> Option<&CheckRun> {
        find_stage!(self, StageResult::Checks { last, .. } => last)
    }

    pub(crate) fn idle_runners(&self) -> &[String] {
        find_stage!(self, StageResult::Checks { idle_runners, .. } => idle_runners.as_slice()).unwrap_or_default()
    }

    /// Protected files that differed or were missing, before or after the checks.
    pub(crate) fn violated(&self) -> Vec<&str> {
        let mut files = Vec::new();
        for stage in &self.stages {
            if let StageResult::Protected(violated) = stage {
                files.extend(violated.iter().map(String::as_str));
            }
        }
        files.sort_unstable();
        files.dedup();
        files
    }

    /// Whether no stage found anything wrong. A round without checks can pass.
    pub(crate) fn passed(&self) -> bool {
        self.violated().is_empty() && self.check().is_none_or(CheckRun::passed)
    }

    /// Whether a check said "not yet". One that passed once and says so when confirmed has simply failed.
    pub(crate) fn is_pending(&self, pending_exit: u8) -> bool {
        let says_so =
            |check: &CheckRun| check.repeat == 0 && check.summary.end == CheckEnd::Exited(pending_exit.into());
        self.check().is_some_and(says_so)
    }
}
