//! Reads Minitest, also as Rails prints it. A test is named by its class and its method.

use super::{Reader, count, counts, failures::Failures};
use crate::{pattern::Pattern, tally::Tally};

const NAME: &str = "Minitest";

static HEADING: Pattern = Pattern::new(r"^(?: *\d+\) )?(Failure|Error|Skipped):$");
static TITLE: Pattern = Pattern::new(r"^(\S.*?#.+?)(?: \[(\S+:\d+)\])?:$");
static FRAME: Pattern = Pattern::new(r"^\s+(\S+:\d+):in ");
/// Rails prints each failure as it happens, and ends it with the command that runs the test again.
static RERUN: Pattern = Pattern::new(r"^(bin/)?rails test \S+:\d+$");
static SUMMARY: Pattern = Pattern::new(r"^\d+ (runs|tests), \d+ assertions, \d+ failures, \d+ errors, \d+ skips$");

#[derive(Default)]
pub(super) struct Minitest {
    has_started: bool,
    /// The last line announced a failure, so this one names it.
    after_heading: bool,
    failures: Failures,
    stopped: bool,
}

impl Reader for Minitest {
    fn read(&mut self, line: &str, tally: &mut Tally) {
        let after_heading = std::mem::take(&mut self.after_heading);
        if line == "# Running:" {
            *self = Self { has_started: true, ..Self::default() };
        } else if SUMMARY.matches(line) {
            let (failed, skipped) = (count(line, &["failures", "errors"]), count(line, &["skips"]));
            let passed = count(line, &["runs", "tests"]).saturating_sub(failed + skipped);
            tally.summary(NAME, counts(passed, failed, skipped));
            self.failures.report(tally);
            if self.stopped {
                tally.mark_incomplete();
            }
            *self = Self::default();
        } else if line.starts_with("Interrupted. Exiting") {
            self.stopped = true;
        } else if let Some([kind]) = HEADING.groups(line) {
            self.after_heading = kind != "Skipped";
            self.failures.end();
        } else if after_heading && let Some([name, place]) = TITLE.groups(line) {
            self.failures.begin(name);
            if let Some(message) = self.failures.message()
                && !place.is_empty()
            {
                message.set_place(place);
            }
        } else if let Some(message) = self.failures.message() {
            if let Some([place]) = FRAME.groups(line) {
                message.close();
                if !place.contains("/gems/") {
                    message.set_place(place);
                }
            } else if RERUN.matches(line) {
                message.close();
            } else {
                message.push(line);
            }
        }
    }

    fn key_words(&self) -> &'static [&'static str] {
        &["# Running:", "assertions, "]
    }

    fn is_running(&self) -> bool {
        self.has_started
    }
}
