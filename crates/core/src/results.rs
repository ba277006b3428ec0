//! What a check's output showed: how many tests passed, which ones failed, and what a compiler or linter found.

use serde::{Deserialize, Serialize};

use crate::{CheckRun, text};

/// Of a run's output, this many of the last lines can be shown where no test is named.
const TAIL_LINES: usize = 12;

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
    /// So many of the counted failures may be no tests of their own, but a hook or a file that did not load.
    pub failed_outside_tests: u64,
    /// In the order of the output, and each name once.
    pub failing: Vec<Problem>,
    /// Every failing test is in `failing`, and the output does not say that the run stopped early.
    pub complete: bool,
    /// The last summary reports failures. An earlier one may have been of a run that the check then repeated.
    pub last_summary_failed: bool,
    /// The runners that ran no test, or skipped them all.
    pub idle_runners: Vec<String>,
}

/// What one run of one command showed, in a form that can be compared with another run of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunResult {
    /// The fingerprint of the command's text.
    pub command: u64,
    pub passed: bool,
    pub hid_verdict: bool,
    pub tests: Option<TestResults>,
    /// The fingerprints of the failing tests' names. The store keeps these, and not the names.
    pub failing: Vec<u64>,
    pub tail: Vec<String>,
}

impl RunResult {
    pub fn new(command: &str, run: &CheckRun) -> Self {
        let (tests, tail) = (&run.output.tests, &run.output.tail);
        Self {
            command: text::fingerprint(command),
            passed: run.passed(),
            hid_verdict: run.hid_verdict,
            tests: tests.clone(),
            failing: tests.iter().flat_map(|tests| &tests.failing).map(|test| text::fingerprint(&test.name)).collect(),
            tail: tail[tail.len().saturating_sub(TAIL_LINES)..].into(),
        }
    }

    pub fn is_of(&self, command: &str) -> bool {
        self.command == text::fingerprint(command)
    }

    /// The part that is kept for later rounds.
    pub(crate) fn without_text(&self) -> Self {
        let tests = self.tests.clone().map(|tests| TestResults { failing: Vec::new(), ..tests });
        Self { tests, tail: Vec::new(), ..self.clone() }
    }

    pub(crate) fn counts(&self) -> Option<TestCounts> {
        self.tests.as_ref().map(|tests| tests.counts)
    }

    pub(crate) fn has_failed_tests(&self) -> bool {
        self.counts().is_some_and(|counts| counts.failed > 0)
    }

    pub fn ran_tests(&self) -> bool {
        self.tests.as_ref().is_some_and(|tests| tests.idle_runners.len() < tests.runners.len())
    }

    /// A test runner said that it found nothing to run.
    pub(crate) fn found_no_tests(&self) -> bool {
        self.tests.is_some() && !self.ran_tests()
    }
}
