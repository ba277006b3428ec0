//! Adds up the summaries and failing tests of one output, or of several checks.

use std::collections::HashSet;

use lookout_core::{Problem, TestCounts, TestResults};

use crate::message::Message;

/// Tests that fail beyond these are counted but not named, and the results are then incomplete.
pub(crate) const MAX_FAILING: usize = 1000;

/// What the runners have reported so far.
#[derive(Default)]
pub(crate) struct Tally {
    /// `None` until the first summary.
    counts: Option<TestCounts>,
    runners: Vec<Runner>,
    failing: Vec<Problem>,
    names: HashSet<String>,
    /// How many of the counted failures are accounted for. A test that failed in two runs is named only once.
    explained: u64,
    failed_outside_tests: u64,
    incomplete: bool,
    last_summary_failed: bool,
}

struct Runner {
    name: String,
    /// One empty section beside a full one, as with cargo's doc-tests, is a run with tests.
    ran_a_test: bool,
}

impl Tally {
    pub(crate) fn summary(&mut self, runner: &str, counts: TestCounts) {
        self.add_runner(runner, counts.passed != Some(0) || counts.failed > 0);
        self.add_counts(counts);
        self.last_summary_failed = counts.failed > 0;
    }

    /// Names one of the failures that a summary counts.
    pub(crate) fn failure(&mut self, name: &str, message: Message) {
        self.explain(1);
        if self.failing.len() < MAX_FAILING {
            self.add_problem(message.into_problem(name));
        } else {
            self.incomplete = true;
        }
    }

    /// Accounts for counted failures that need no name, such as that of a test whose subtest failed.
    pub(crate) fn explain(&mut self, failures: u64) {
        self.explained = self.explained.saturating_add(failures);
    }

    /// So many of the counted failures may be no tests of their own, and need not become passes once they are mended.
    pub(crate) fn outside_tests(&mut self, failures: u64) {
        self.failed_outside_tests = self.failed_outside_tests.saturating_add(failures);
    }

    /// Some tests were not run, or not read.
    pub(crate) fn mark_incomplete(&mut self) {
        self.incomplete = true;
    }

    /// A runner that gives a summary for each package has ended by saying that one of them failed.
    pub(crate) fn mark_run_failed(&mut self) {
        self.last_summary_failed = true;
    }

    /// Adds results that came later.
    pub(crate) fn append(&mut self, later: TestResults) {
        for runner in &later.runners {
            self.add_runner(runner, !later.idle_runners.contains(runner));
        }
        self.add_counts(later.counts);
        self.explain(later.counts.failed);
        self.outside_tests(later.failed_outside_tests);
        for problem in later.failing {
            self.add_problem(problem);
        }
        self.incomplete |= !later.complete;
        self.last_summary_failed = later.last_summary_failed;
    }

    /// `None` if there was no summary.
    pub(crate) fn finish(self) -> Option<TestResults> {
        let counts = self.counts?;
        let idle = self.runners.iter().filter(|runner| !runner.ran_a_test);
        Some(TestResults {
            idle_runners: idle.map(|runner| runner.name.clone()).collect(),
            runners: self.runners.into_iter().map(|runner| runner.name).collect(),
            counts,
            failed_outside_tests: self.failed_outside_tests,
            failing: self.failing,
            complete: !self.incomplete && self.explained >= counts.failed,
            last_summary_failed: self.last_summary_failed,
        })
    }

    fn add_runner(&mut self, name: &str, ran_a_test: bool) {
        match self.runners.iter_mut().find(|runner| runner.name == name) {
            Some(runner) => runner.ran_a_test |= ran_a_test,
            None => self.runners.push(Runner { name: name.into(), ran_a_test }),
        }
    }

    fn add_counts(&mut self, more: TestCounts) {
        let sum = self.counts.get_or_insert(TestCounts { passed: Some(0), failed: 0, skipped: 0 });
        sum.passed = match (sum.passed, more.passed) {
            (Some(earlier), Some(later)) => Some(earlier.saturating_add(later)),
            _ => None,
        };
        sum.failed = sum.failed.saturating_add(more.failed);
        sum.skipped = sum.skipped.saturating_add(more.skipped);
    }

    fn add_problem(&mut self, problem: Problem) {
        if self.names.contains(&problem.name) {
            return;
        }
        if self.failing.len() < MAX_FAILING {
            self.names.insert(problem.name.clone());
            self.failing.push(problem);
        } else {
            self.incomplete = true;
        }
    }
}

/// The results of two checks together, as if one had printed both. The last summary is that of `later`, if it has one.
pub fn add_results(earlier: Option<TestResults>, later: Option<TestResults>) -> Option<TestResults> {
    let mut tally = Tally::default();
    for results in [earlier, later].into_iter().flatten() {
        tally.append(results);
    }
    tally.finish()
}
