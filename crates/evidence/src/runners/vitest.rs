//! Reads vitest. A test is named by its file, its groups and its title.

use super::{Reader, count, counts, failures::Failures, javascript::push_error_line, number};
use crate::{
    message::{Message, clean_name},
    pattern::Pattern,
    tally::{MAX_FAILING, Tally},
};

const NAME: &str = "vitest";

static START: Pattern = Pattern::new(r"^ RUN +v\d+\.\d+");
static RULE: Pattern = Pattern::new(r"^(?:⎯)+(?: (Failed \w+) (\d+) )?");
static TITLE: Pattern = Pattern::new(r"^ FAIL +(\S.*?)(?: \[ .* \])?$");
static FILES: Pattern = Pattern::new(r"^ +Test Files  .*\((\d+)\)$");
static SUMMARY: Pattern = Pattern::new(r"^ +Tests  (?:no tests|\d+ [a-z].* \((\d+)\))$");
static UNHANDLED: Pattern = Pattern::new(r"^Vitest caught \d+ unhandled error");

#[derive(Default)]
pub(super) struct Vitest {
    has_started: bool,
    /// The lines are in the list of failed suites or tests.
    in_failures: bool,
    /// Tests that failed in the same way are listed together, above one message.
    names: Vec<String>,
    message: Message,
    failures: Failures,
    /// Files that did not load and groups whose hook failed, which vitest's count of tests leaves out.
    failed_suites: u64,
    stopped: bool,
}

impl Reader for Vitest {
    fn read(&mut self, line: &str, tally: &mut Tally) {
        if START.matches(line) {
            *self = Self { has_started: true, ..Self::default() };
        } else if let Some([heading, how_many]) = RULE.groups(line) {
            self.end_message();
            self.in_failures |= !heading.is_empty();
            if heading == "Failed Suites" {
                self.failed_suites = number(how_many);
            }
        } else if let Some([all]) = FILES.groups(line) {
            self.stopped |= count(line, &["passed", "failed", "skipped", "todo"]) < number(all);
        } else if let Some([all]) = SUMMARY.groups(line) {
            self.end_message();
            let (passed, failed) = (count(line, &["passed"]), count(line, &["failed"]));
            let skipped = count(line, &["skipped", "todo", "expected"]);
            tally.summary(NAME, counts(passed, failed + self.failed_suites, skipped));
            tally.outside_tests(self.failed_suites);
            self.failures.report(tally);
            if self.stopped || self.failed_suites > 0 || passed + failed + skipped < number(all) {
                tally.mark_incomplete();
            }
            *self = Self::default();
        } else if line.starts_with("No test files found, exiting") {
            tally.summary(NAME, counts(0, 0, 0));
            *self = Self::default();
        } else if self.has_started && UNHANDLED.matches(line) {
            // Such an error fails the run, and no test is blamed for it.
            self.stopped = true;
        } else if self.in_failures {
            self.read_failure(line);
        }
    }

    fn key_words(&self) -> &'static [&'static str] {
        &["RUN ", "Files "]
    }

    fn is_running(&self) -> bool {
        self.has_started
    }
}

impl Vitest {
    fn read_failure(&mut self, line: &str) {
        if let Some([name]) = TITLE.groups(line) {
            if self.names.len() < MAX_FAILING {
                self.names.push(clean_name(name));
            }
        } else if !self.names.is_empty() {
            push_error_line(&mut self.message, line);
        }
    }

    fn end_message(&mut self) {
        let message = std::mem::take(&mut self.message);
        for name in self.names.drain(..) {
            // A test with several errors has its title above each, and the first is kept.
            self.failures.resume(&name);
            if let Some(first) = self.failures.message()
                && first.is_empty()
            {
                *first = message.clone();
            }
        }
    }
}
