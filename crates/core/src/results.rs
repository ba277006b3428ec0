//! What a check's output showed: how many tests passed, which ones failed, and what a compiler or linter found.

use serde::{Deserialize, Serialize};

/// How many tests passed, failed and were skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestCounts {
    /// `None` where a runner names only the tests that fail, as some do unless they are verbose.
    pub passed: Option<u64>,
    /// Tests that could not be run because of an error count as failed.
    pub failed: u64,
    pub skipped: u64,
}

/// A failing test, or one diagnostic of a compiler or linter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The test's name, or the diagnostic's file and line. It is the same in every run.
    pub name: String,
    /// What went wrong, in a few lines. It is empty if the output does not say.
    pub message: String,
    /// Of the name and the message, without what is volatile in them.
    pub fingerprint: u64,
}

/// What the test runners in one output reported, added up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TestResults {
    /// The names of the runners, for people.
    pub runners: Vec<String>,
    pub counts: TestCounts,
    /// In the order of the output, and each name once.
    pub failing: Vec<Problem>,
    /// Every failing test is in `failing`, and the output does not say that the run stopped early.
    pub complete: bool,
    /// The last summary reports failures. An earlier one may have been of a run that the check then repeated.
    pub last_summary_failed: bool,
    /// The runners that ran no test, or skipped them all.
    pub idle_runners: Vec<String>,
}
