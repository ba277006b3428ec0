//! One round of a goal: the stages that the core asks for, and the result of each.

use std::time::Duration;

use crate::{AgentId, GoalId, JudgeVerdict, Problem, Score, Tampering, TestResults, units};

/// Counts the rounds of one goal. A result counts only while the goal still waits for that very round.
pub type RoundNumber = u64;

/// Names a recorded state of a folder. Equal files have equal ids.
pub type SnapshotId = String;

/// Everything that is needed to run one round.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub goal: GoalId,
    pub round: RoundNumber,
    pub agent: AgentId,
    pub purpose: Purpose,
    /// Absent only where there are no commands to run.
    pub folder: Option<String>,
    /// The folder that the agent's sandbox was made for.
    pub agent_folder: Option<String>,
    /// An agent chose `folder`, so the round must prove that the sandbox may write there.
    pub prove_access: bool,
    /// The files before the turn, from which changed lines are counted.
    pub base: Option<SnapshotId>,
    /// Run in order until one fails, and all of that `repeats` times.
    pub checks: Vec<String>,
    pub repeats: u32,
    pub junit: Option<String>,
    /// The command that prints the score.
    pub score: Option<String>,
    pub timeout: Duration,
    pub sandbox: CheckSandbox,
    /// The whole goal, to be written to a file because a continuation cannot hold it.
    pub document: Option<String>,
}

/// What a round is run for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To decide what follows a stop.
    Verdict,
    /// To measure the start of a goal whose agent is at work already.
    Start,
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
    /// Proves that the sandbox may write in the folder.
    Access,
    /// Records the files.
    Snapshot,
    /// Finds what the agent has changed.
    Files,
    /// Looks for changes to tests, runner configuration and the checks' scripts.
    Tampering,
    /// Compares the protected files with their hashes.
    Protected,
    Checks,
    Score,
    /// Makes sure that the files are still those of [`Plan::base`].
    Unchanged,
}

impl Plan {
    /// The stages in order. [`Round::needs`] says which of them are skipped.
    pub fn stages(&self) -> Vec<Stage> {
        let mut stages = Vec::new();
        let is_verdict = self.purpose == Purpose::Verdict;
        if self.document.is_some() {
            stages.push(Stage::Document);
        }
        if self.prove_access {
            stages.push(Stage::Access);
        }
        if self.folder.is_some() && is_verdict {
            // These come before the checks, because a changed script could put itself back.
            stages.extend([Stage::Snapshot, Stage::Files, Stage::Tampering, Stage::Protected]);
        }
        if !self.checks.is_empty() {
            stages.push(Stage::Checks);
        }
        if self.score.is_some() {
            stages.push(Stage::Score);
        }
        if !is_verdict {
            stages.push(Stage::Unchanged);
        } else if !self.checks.is_empty() || self.score.is_some() {
            // A check may itself change a protected file.
            stages.push(Stage::Protected);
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
    Access,
    Snapshot(SnapshotResult),
    /// `None` if the folder could not be read in time.
    Files(Option<Files>),
    Tampering(Vec<Tampering>),
    /// The protected files that differ or are missing.
    Protected(Vec<String>),
    Checks {
        /// The first check that did not pass, or else the last one.
        last: Box<CheckRun>,
        /// Of all the checks that ran, the last time through the list.
        tests: Option<TestResults>,
        /// Why the JUnit files gave no results.
        junit_fault: Option<String>,
    },
    Score {
        run: Box<CheckRun>,
        /// `None` if the command failed, or printed no number.
        value: Option<Score>,
    },
    Unchanged(bool),
    /// `None` if the judge gave no usable answer.
    Judge(Option<JudgeVerdict>),
}

/// What came of recording the files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SnapshotResult {
    /// `None` if they could not be recorded.
    pub id: Option<SnapshotId>,
    /// What the snapshot does not hold, or why there is none.
    pub unrecorded: Option<String>,
    /// Since [`Plan::base`], if they could be counted.
    pub lines: Option<LineCounts>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LineCounts {
    pub added: u64,
    pub removed: u64,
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
    #[error("its check cannot start: its folder is not one that the agent may write")]
    FolderForbidden,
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
    /// Whether a stage is worth running, after the stages that have run.
    pub fn needs(&self, stage: Stage) -> bool {
        match stage {
            Stage::Score => self.passed(),
            _ => true,
        }
    }

    pub(crate) fn snapshot(&self) -> Option<&SnapshotResult> {
        find_stage!(self, StageResult::Snapshot(snapshot) => snapshot)
    }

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
        find_stage!(self, StageResult::Checks { last, .. } => &**last)
    }

    pub(crate) fn tests(&self) -> Option<&TestResults> {
        find_stage!(self, StageResult::Checks { tests: Some(tests), .. } => tests)
    }

    pub(crate) fn junit_fault(&self) -> Option<&str> {
        find_stage!(self, StageResult::Checks { junit_fault: Some(fault), .. } => fault.as_str())
    }

    pub(crate) fn score_run(&self) -> Option<&CheckRun> {
        find_stage!(self, StageResult::Score { run, .. } => &**run)
    }

    pub(crate) fn score(&self) -> Option<Score> {
        find_stage!(self, StageResult::Score { value: Some(score), .. } => *score)
    }

    /// The command that ran last.
    pub(crate) fn last_run(&self) -> Option<&CheckRun> {
        self.score_run().or(self.check())
    }

    pub(crate) fn files_stayed_the_same(&self) -> bool {
        find_stage!(self, StageResult::Unchanged(unchanged) => *unchanged).unwrap_or(false)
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
