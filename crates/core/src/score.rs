//! A number that a goal tries to improve, and the rule for which of two turns is the better.

use std::{cmp::Ordering, fmt};

use serde::{Deserialize, Serialize};

use crate::{SnapshotId, TestCounts};

/// A finite number.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Score(f64);

// It is never NaN.
impl Eq for Score {}

impl TryFrom<f64> for Score {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        if number.is_finite() { Ok(Self(number)) } else { Err("a score must be a finite number") }
    }
}

impl From<Score> for f64 {
    fn from(score: Score) -> Self {
        score.0
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Written out in full, a very large or small number would take hundreds of digits.
        let is_ordinary = self.0 == 0.0 || (1e-6..1e16).contains(&self.0.abs());
        if is_ordinary { write!(f, "{}", self.0) } else { write!(f, "{:e}", self.0) }
    }
}

/// The command that prints a goal's score, and which way is better.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scoring {
    pub command: String,
    pub aim: Aim,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aim {
    Minimize,
    Maximize,
}

impl Aim {
    pub(crate) fn prefers(self, score: Score, other: Score) -> bool {
        match self {
            Self::Minimize => score < other,
            Self::Maximize => score > other,
        }
    }

    /// `lower` or `higher`.
    pub fn better_word(self) -> &'static str {
        match self {
            Self::Minimize => "lower",
            Self::Maximize => "higher",
        }
    }
}

/// The state of the work at one moment: its files, and how good they were.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Measure {
    pub snapshot: Option<SnapshotId>,
    pub tests: Option<TestCounts>,
    /// Only measured once the checks have passed.
    pub score: Option<Score>,
}

impl Measure {
    /// Whether it says anything of how good the files were.
    pub(crate) fn has_results(&self) -> bool {
        self.tests.is_some() || self.score.is_some()
    }

    /// Strictly better: by score, or where neither has one, by the tests.
    pub(crate) fn is_better_than(&self, other: &Self, aim: Option<Aim>) -> bool {
        match (self.score, other.score, aim) {
            (Some(own), Some(other), Some(aim)) => aim.prefers(own, other),
            (Some(_), None, _) => true,
            (None, Some(_), _) => false,
            _ => compare_tests(self.tests, other.tests) == Ordering::Greater,
        }
    }

    /// `score 41.5`, `4 failing` or `20 passing`.
    pub(crate) fn describe(&self) -> Option<String> {
        match (self.score, self.tests) {
            (Some(score), _) => Some(format!("score {score}")),
            (None, Some(TestCounts { passed: Some(passed), failed: 0, .. })) => Some(format!("{passed} passing")),
            (None, Some(TestCounts { passed: Some(passed), failed, .. })) => {
                Some(format!("{failed} failing, {passed} passing"))
            }
            (None, Some(tests)) => Some(format!("{} failing", tests.failed)),
            (None, None) => None,
        }
    }
}

/// More passing tests are better. Fewer failures are not: tests that no longer run do not fail.
fn compare_tests(own: Option<TestCounts>, other: Option<TestCounts>) -> Ordering {
    match (own, other) {
        (Some(own), Some(other)) => match (own.passed, other.passed) {
            (Some(own), Some(other)) => own.cmp(&other),
            _ => other.failed.cmp(&own.failed),
        },
        // Code that does not build has no results, and is no worse than code of which no test passes.
        _ => {
            let has_passes = |tests: Option<TestCounts>| tests.is_some_and(|tests| tests.passed != Some(0));
            has_passes(own).cmp(&has_passes(other))
        }
    }
}
