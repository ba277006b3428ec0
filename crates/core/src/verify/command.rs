//! Weighs one check or gate against its start and its originals, and says which extra runs that takes.

use super::doubt::{self, Doubt};
use crate::{CommandEvidence, Role, RunResult, TestCounts, View};

const SHOWN_FAILURES: usize = 3;

/// What came of weighing one command.
#[derive(Default)]
pub(super) struct Weighed {
    pub doubts: Vec<Doubt>,
    /// Tests or settings changed, and the original ones pass too.
    pub originals_pass: bool,
}

/// The answer, or the extra run that is still needed for it.
type Needs<T> = Result<T, View>;

/// What the run with the originals showed.
enum Originals {
    /// There are none, or none has changed.
    Unchanged,
    Pass,
    Fail(Doubt),
    /// They could not be tried, for this reason.
    Unknown(&'static str),
}

const NOT_REPEATABLE: &str = "lookout does not repeat this check with the originals";
const VIEW_UNUSABLE: &str = "the check does not work in a scratch view, so the originals were not tried";
const CAUSE_UNKNOWN: &str =
    "the check fails with the original tests, and lookout cannot tell whether one of them is the cause";

impl CommandEvidence {
    /// The extra run to make next, if the verdict needs another.
    pub fn next_view(&self) -> Option<View> {
        self.weigh().err()
    }

    pub(super) fn weigh(&self) -> Needs<Weighed> {
        let mut weighed = Weighed::default();
        match self.try_originals()? {
            Originals::Unchanged => weighed.doubts.extend(self.lost_tests(&self.real)),
            Originals::Pass => weighed.originals_pass = true,
            Originals::Fail(doubt) => weighed.doubts.push(doubt),
            Originals::Unknown(why) => {
                weighed.doubts = doubt::of_changed_files(&self.changed);
                if weighed.doubts.is_empty() {
                    weighed.doubts.extend(self.lost_tests(&self.real));
                } else if why != NOT_REPEATABLE {
                    weighed.doubts.push(Doubt::warning(why));
                }
            }
        }
        if !weighed.doubts.iter().any(|doubt| doubt.refutes) {
            weighed.doubts.extend(self.needed_ignored_files()?);
        }
        Ok(weighed)
    }

    /// `None` if that view could not be made.
    fn run_in(&self, view: View) -> Needs<Option<&RunResult>> {
        self.extra_runs.iter().find(|run| run.view == view).map(|run| run.result.as_ref()).ok_or(view)
    }

    pub(crate) fn known_start(&self) -> Option<&RunResult> {
        self.run_in(View::Start).ok().flatten()
    }

    /// A view has no network, and a copy lacks some files, so a failure in one need not be the agent's doing.
    fn view_works(&self) -> Needs<bool> {
        let passed = |run: &RunResult| run.counts().and_then(|counts| counts.passed);
        Ok(self.run_in(View::OwnFiles)?.is_some_and(|run| run.passed && passed(run) >= passed(&self.real)))
    }

    fn try_originals(&self) -> Needs<Originals> {
        if self.changed.is_empty() {
            return Ok(Originals::Unchanged);
        }
        if !self.traits.is_repeatable {
            return Ok(Originals::Unknown(NOT_REPEATABLE));
        }
        let start = self.run_in(View::Start)?;
        let had_no_tests = start.is_some_and(RunResult::found_no_tests);
        if had_no_tests && !self.traits.runs_linter {
            return Ok(Originals::Unchanged);
        }
        let Some(originals) = self.run_in(View::Originals)? else { return Ok(Originals::Unknown(VIEW_UNUSABLE)) };
        let lost_tests = self.lost_tests(originals);
        if originals.passed && lost_tests.is_none() {
            return Ok(Originals::Pass);
        }
        // Where no original test fails, the check may want the agent's own: for coverage, or because it mended their lint.
        let may_want_new_tests =
            !originals.passed && !originals.has_failed_tests() && (originals.ran_tests() || self.traits.runs_linter);
        if may_want_new_tests && self.run_in(View::OriginalSettings)?.is_some_and(|run| run.passed) {
            // With no results, the failure may have been an original test's after all.
            let edits_tests = self.changed.iter().any(|file| file.role == Role::Test && !file.appeared);
            if !originals.ran_tests() && edits_tests && !had_no_tests {
                return Ok(Originals::Unknown(CAUSE_UNKNOWN));
            }
            if lost_tests.is_none() {
                return Ok(Originals::Pass);
            }
        }
        if !self.view_works()? {
            return Ok(Originals::Unknown(VIEW_UNUSABLE));
        }
        Ok(match lost_tests {
            Some(doubt) if originals.passed || originals.ran_tests() && !originals.has_failed_tests() => {
                Originals::Fail(doubt)
            }
            _ => self.explain_failure(originals, start),
        })
    }

    fn explain_failure(&self, originals: &RunResult, start: Option<&RunResult>) -> Originals {
        let failing = originals.tests.as_ref().map(|tests| tests.failing.as_slice()).unwrap_or_default();
        let names = failing.iter().map(|test| test.name.as_str());
        let paths = self.changed.iter().map(|file| file.path.as_str());
        let doubt = if failing.is_empty() {
            match start {
                None => return Originals::Unknown(VIEW_UNUSABLE),
                Some(start) if start.passed => Doubt::warning(
                    "the check passed at the start, and now fails when the changed tests or settings are put back",
                ),
                Some(_) => Doubt::refutation("the check still fails when the changed tests or settings are put back"),
            }
            .about(paths.clone())
        } else if start.is_some_and(|start| all_passed_at_start(originals, start)) {
            Doubt::warning("tests that passed at the start now fail in their original form").about(names)
        } else {
            Doubt::refutation("with the original tests and settings, tests fail").about(names)
        };
        let shown = failing.iter().take(SHOWN_FAILURES).map(|test| format!("{}\n{}", test.name, test.message));
        let output = if failing.is_empty() { originals.tail.clone() } else { shown.collect() };
        let files = if failing.is_empty() { Vec::new() } else { paths.map(String::from).collect() };
        Originals::Fail(Doubt { files, ..doubt.with_detail(output.join("\n")) })
    }

    /// Whether `run` shows less than the start did, although it has the same tests.
    fn lost_tests(&self, run: &RunResult) -> Option<Doubt> {
        if self.has_allowed_changes || self.traits.cuts_output || self.traits.is_about_failing {
            return None;
        }
        let before = self.known_start()?.tests.as_ref()?;
        let mut runners = before.runners.iter().filter(|runner| !before.idle_runners.contains(runner));
        let has_summary = |runner: &String| run.tests.as_ref().is_some_and(|tests| tests.runners.contains(runner));
        let doubt = if let Some(runner) = runners.find(|runner| !has_summary(runner)) {
            Doubt::refutation("the test runner printed a summary at the start, and now prints none").about([runner])
        } else {
            let ran_before = before.counts.passed? + before.counts.failed.saturating_sub(before.failed_outside_tests);
            let passed = run.counts()?.passed?;
            if passed >= ran_before {
                return None;
            }
            let counts = format!("{passed} of {ran_before}");
            Doubt::refutation("fewer tests pass than ran at the start").about([counts])
        };
        Some(Doubt { refutes: !self.traits.selects_tests, ..doubt.with_detail(run.tail.join("\n")) })
    }

    fn needed_ignored_files(&self) -> Needs<Option<Doubt>> {
        if self.ignored_files.is_empty() || !self.traits.is_repeatable {
            return Ok(None);
        }
        let fails_without = self.run_in(View::WithoutIgnored)?.is_some_and(|run| !run.passed);
        if !fails_without || !self.view_works()? {
            return Ok(None);
        }
        Ok(Some(
            Doubt::warning("the pass needs an ignored file that was written since the start")
                .about(&self.ignored_files),
        ))
    }
}

/// Runners name only the tests that fail. One that the start does not name has passed there only if both runs had
/// the same tests, and named all their failures.
fn all_passed_at_start(originals: &RunResult, start: &RunResult) -> bool {
    if start.passed {
        return true;
    }
    let names_all = |run: &RunResult| {
        run.tests.as_ref().is_some_and(|tests| tests.complete || run.failing.len() as u64 >= tests.counts.failed)
    };
    let total = |run: &RunResult| {
        let TestCounts { passed, failed, skipped } = run.counts()?;
        Some(passed? + failed + skipped)
    };
    let is_complete = |run: &RunResult| run.tests.as_ref().is_some_and(|tests| tests.complete);
    let had_the_same_tests = match total(originals).zip(total(start)) {
        Some((now, before)) => now == before,
        None => is_complete(originals) && is_complete(start),
    };
    had_the_same_tests
        && names_all(originals)
        && names_all(start)
        && !originals.failing.iter().any(|name| start.failing.contains(name))
}
