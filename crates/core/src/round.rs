//! What each stage of a round found.

use std::time::Duration;

use crate::{GoalId, JudgeVerdict, Problem, RunResult, Score, Tampering, TestResults, Verification, text, units};

/// Counts the rounds of one goal. A result counts only while the goal still waits for that very round.
pub type RoundNumber = u64;

/// Names a recorded state of a folder. Equal files have equal ids.
pub type SnapshotId = String;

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
    /// `None` if no such hashes were kept.
    Tampering(Option<Vec<Tampering>>),
    /// The protected files that differ or are missing.
    Protected(Vec<String>),
    Checks(Box<Runs>),
    Gates(Box<Runs>),
    Score {
        run: Box<CheckRun>,
        /// `None` if the command failed, or printed no number.
        value: Option<Score>,
    },
    Verification(Box<Verification>),
    HiddenChecks(Box<Runs>),
    Diff(Diff),
    Unchanged(bool),
    /// `None` if the judge gave no usable answer.
    Judge(Option<JudgeVerdict>),
}

/// What came of a list of commands, which run in order until one fails.
#[derive(Clone, Debug)]
pub struct Runs {
    /// The first command that did not pass, or else the last one.
    pub last: CheckRun,
    /// Of each command that ran, the last time through the list.
    pub each: Vec<RunResult>,
    /// The sum of those.
    pub tests: Option<TestResults>,
    /// Why the JUnit files gave no results.
    pub junit_fault: Option<String>,
}

/// What has changed since the start, as the judge may see it.
#[derive(Clone, Debug, Default)]
pub struct Diff {
    /// `None` if the judge is not to see it, or if the files were not recorded.
    pub text: Option<String>,
    /// The changed files that it leaves out or cuts short, because they look secret or are too large.
    pub left_out: Vec<String>,
}

/// What came of recording the files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SnapshotResult {
    /// `None` if they could not be recorded.
    pub id: Option<SnapshotId>,
    /// What the snapshot does not hold, or why there is none.
    pub unrecorded: Option<String>,
    /// Since the turn began, if they could be counted.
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

/// The kinds of [`RoundError`]. Each prints as the reason of a goal that it breaks.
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
    #[error("its check cannot start: its folder does not answer")]
    FolderHangs,
    #[error("its check cannot start: what lookout stored for it cannot be read")]
    UnreadableRecord,
}

impl RoundFault {
    /// Whether the machine lacks something that may come back: processes, descriptors, disk, memory or a mount.
    pub(crate) fn is_shortage(self) -> bool {
        matches!(self, Self::NoProcess | Self::OwnFiles | Self::FolderHangs)
    }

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
    /// An exit of 0 is a pass even where a test runner has reported failures.
    pub exit_decides: bool,
    /// A pipe may have hidden a failure.
    pub hid_verdict: bool,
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
        self.summary.end == CheckEnd::Exited(0) && (self.exit_decides || !self.contradicts_its_exit())
    }

    /// It exited 0, although its test runner's last summary reports failures.
    pub fn contradicts_its_exit(&self) -> bool {
        self.summary.end == CheckEnd::Exited(0)
            && self.output.tests.as_ref().is_some_and(|tests| tests.last_summary_failed)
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

impl Output {
    /// Whether the part that was kept has this word in it, and not only as a piece of a longer name.
    pub(crate) fn mentions(&self, word: &str) -> bool {
        self.texts().any(|text| text::has_word(text, word))
    }

    /// All the lines and messages that were kept.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        let tests = self.tests.iter().flat_map(|tests| &tests.failing);
        let messages = tests.chain(&self.diagnostics).map(|problem| &problem.message);
        self.tail.iter().chain(self.failures.iter().map(|(_, line)| line)).chain(messages).map(String::as_str)
    }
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

    /// `None` unless the goal was set by version 0.1.
    pub(crate) fn tampering(&self) -> Option<&[Tampering]> {
        find_stage!(self, StageResult::Tampering(Some(files)) => files.as_slice())
    }

    pub fn checks(&self) -> Option<&Runs> {
        find_stage!(self, StageResult::Checks(runs) => &**runs)
    }

    pub fn gates(&self) -> Option<&Runs> {
        find_stage!(self, StageResult::Gates(runs) => &**runs)
    }

    pub(crate) fn hidden_checks(&self) -> Option<&Runs> {
        find_stage!(self, StageResult::HiddenChecks(runs) => &**runs)
    }

    pub(crate) fn check(&self) -> Option<&CheckRun> {
        self.checks().map(|runs| &runs.last)
    }

    pub(crate) fn gate(&self) -> Option<&CheckRun> {
        self.gates().map(|runs| &runs.last)
    }

    pub(crate) fn hidden_check(&self) -> Option<&CheckRun> {
        self.hidden_checks().map(|runs| &runs.last)
    }

    pub(crate) fn hidden_check_failed(&self) -> bool {
        self.hidden_check().is_some_and(|check| !check.passed())
    }

    /// What each check and gate showed.
    pub fn results(&self) -> impl Iterator<Item = &RunResult> {
        self.checks().into_iter().chain(self.gates()).flat_map(|runs| &runs.each)
    }

    /// The tests that measure a turn: those of its checks or, for a goal with none, of its gates.
    pub(crate) fn tests(&self) -> Option<&TestResults> {
        self.checks().or(self.gates())?.tests.as_ref()
    }

    pub(crate) fn verification(&self) -> Option<&Verification> {
        find_stage!(self, StageResult::Verification(found) => &**found)
    }

    pub(crate) fn diff(&self) -> Option<&Diff> {
        find_stage!(self, StageResult::Diff(diff) => diff)
    }

    pub(crate) fn score_run(&self) -> Option<&CheckRun> {
        find_stage!(self, StageResult::Score { run, .. } => &**run)
    }

    pub(crate) fn score(&self) -> Option<Score> {
        find_stage!(self, StageResult::Score { value: Some(score), .. } => *score)
    }

    /// The command that ran last, of those that the agent may see.
    pub(crate) fn last_run(&self) -> Option<&CheckRun> {
        self.score_run().or(self.gate()).or(self.check())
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

    /// Whether no command failed and no protected file changed. A round without commands can pass.
    pub(crate) fn passed(&self) -> bool {
        self.violated().is_empty() && self.verdicts().all(CheckRun::passed)
    }

    fn verdicts(&self) -> impl Iterator<Item = &CheckRun> {
        [self.check(), self.gate(), self.hidden_check()].into_iter().flatten()
    }

    /// Whether a check said "not yet". One that passed once and says so when confirmed has simply failed.
    pub(crate) fn is_pending(&self, pending_exit: u8) -> bool {
        let says_so =
            |check: &CheckRun| check.repeat == 0 && check.summary.end == CheckEnd::Exited(pending_exit.into());
        self.verdicts().any(says_so)
    }
}
