//! Reads ctest. Each test is one program, and its message is the telling part of what that program printed.

use super::{Reader, counts, failures::Failures, number};
use crate::{excerpt::announces_failure, pattern::Pattern, tally::Tally};

const NAME: &str = "ctest";

static RESULT: Pattern = Pattern::new(r"^ *(?:(\d+)/(\d+) )?Test +#(\d+): .+? \.{2,} *(.*?) +[\d.]+ sec$");
static NEXT_TEST: Pattern = Pattern::new(r"^ +Start +\d+: |^test \d+$");
static VERBOSE: Pattern = Pattern::new(r"^(\d+): (.*)");
static SETTING: Pattern =
    Pattern::new(r"^(Test command|Working Directory|Test timeout computed to be|Environment \w+):");
static SUMMARY: Pattern = Pattern::new(r"^\d+% tests passed(?:, (\d+) tests? failed)? out of (\d+)$");
static LISTED: Pattern = Pattern::new(r"^\t *(\d+) - (.+) \(([^()]+)\)(?: +\S.*)?$");
/// How GoogleTest and Catch2 begin a failed assertion.
static ASSERTION: Pattern = Pattern::new(r":\d+: (Failure|FAILED:)$");

#[derive(Default)]
pub(super) struct Ctest {
    has_started: bool,
    /// What the tests printed, by their numbers. That of a test which passes is dropped.
    outputs: Failures,
    /// The lines are the output of the test that has just failed.
    after_failure: bool,
    /// ctest counts a skipped test as passed, and a disabled one not at all.
    skipped: u64,
    disabled: u64,
    tests_left: bool,
    /// How many failures the summary counted that the list after it has not yet named.
    unnamed: u64,
    in_list: bool,
}

impl Reader for Ctest {
    fn read(&mut self, line: &str, tally: &mut Tally) {
        if line.starts_with("Test project /") {
            *self = Self { has_started: true, ..Self::default() };
        } else if let Some([failed, all]) = SUMMARY.groups(line) {
            let passed = number(all).saturating_sub(number(failed) + self.skipped);
            tally.summary(NAME, counts(passed, number(failed), self.skipped + self.disabled));
            if self.tests_left {
                tally.mark_incomplete();
            }
            *self = Self { outputs: std::mem::take(&mut self.outputs), unnamed: number(failed), ..Self::default() };
        } else if line == "No tests were found!!!" || (self.has_started && line.starts_with("Total Tests: ")) {
            tally.summary(NAME, counts(0, 0, 0));
            *self = Self::default();
        } else if self.unnamed > 0 {
            self.read_list(line, tally);
        } else if let Some([done, all, test, status]) = RESULT.groups(line) {
            if !all.is_empty() {
                self.tests_left = number(done) < number(all);
            }
            self.read_result(test, status);
        } else if self.has_started {
            self.read_output(line);
        }
    }

    fn key_words(&self) -> &'static [&'static str] {
        &["project /", "% tests"]
    }

    fn is_running(&self) -> bool {
        self.has_started
    }
}

impl Ctest {
    fn read_result(&mut self, test: &str, status: &str) {
        let (is_skipped, is_disabled) = (status.ends_with("Skipped"), status.ends_with("(Disabled)"));
        self.skipped += u64::from(is_skipped);
        self.disabled += u64::from(is_disabled);
        self.after_failure = !(status == "Passed" || is_skipped || is_disabled);
        if self.after_failure {
            self.outputs.resume(test);
        } else {
            self.outputs.remove(test);
        }
    }

    fn read_output(&mut self, line: &str) {
        if NEXT_TEST.matches(line) {
            self.after_failure = false;
        } else if self.after_failure {
            self.push_output(line);
        } else if let Some([test, printed]) = VERBOSE.groups(line)
            && !SETTING.matches(printed)
        {
            self.outputs.resume(test);
            self.push_output(printed);
        }
    }

    fn push_output(&mut self, line: &str) {
        if let Some(message) = self.outputs.message() {
            message.push_output(line, ASSERTION.matches(line) || announces_failure(line));
        }
    }

    fn read_list(&mut self, line: &str, tally: &mut Tally) {
        if line == "The following tests FAILED:" {
            self.in_list = true;
        } else if self.in_list
            && let Some([test, name, status]) = LISTED.groups(line)
        {
            let mut message = self.outputs.remove(test).unwrap_or_default();
            if status != "Failed" {
                message.push(status);
            }
            tally.failure(name, message);
            self.unnamed -= 1;
        }
    }
}
