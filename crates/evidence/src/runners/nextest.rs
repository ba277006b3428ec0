//! Reads `cargo nextest run`. A test is named by its binary and its path, as nextest prints them.

use super::{Reader, cargo::push_test_output, count, counts, failures::Failures, number};
use crate::{message::Message, pattern::Pattern, tally::Tally};

const NAME: &str = "nextest";

static START: Pattern = Pattern::new(r"^ +Starting \d+ tests? across \d+ binar");
static SUMMARY: Pattern = Pattern::new(r"^ *Summary \[.*\] (\d+)(/\d+)? tests? run(.*)");
static STATUS: Pattern =
    Pattern::new(r"^ *(?:TRY \d+ )?([A-Z][A-Z0-9 /+-]*?) \[[ >\d.s]*\] (?:\(.*?\) +)?(\S+ +\S.*)$");
/// A failure's status may be the name of any signal, so it is the others that are listed.
static STILL_RUNNING: Pattern = Pattern::new(r"^(START|SLOW|RETRY|DELAY|TERMINATING|TRMNTG|SETUP)\b");
static NOT_FAILED: Pattern = Pattern::new(r"PASS$|^(SKIP|LEAK)$|^FLAKY\b");
static END_OF_OUTPUT: Pattern = Pattern::new(r"^(?:─)+$|^ +Cancell?ing due to ");
/// The headings of a test's output, and what the test harness prints around it.
static FRAME: Pattern = Pattern::new(
    r"(?x) ^\s*( (stdout|stderr|output)\ ─ | (---|────)\ .*STD(OUT|ERR): | running\ 1\ test$ | test\ .+\ \.\.\.
    | failures:$ | ----\ .+\ stdout\ ----$ | test\ result:\  )",
);

#[derive(Default)]
pub(super) struct Nextest {
    part: Part,
    failures: Failures,
    /// The test whose output is being read, which the harness lists by its path alone.
    path: String,
}

#[derive(Default, PartialEq)]
enum Part {
    #[default]
    Outside,
    Tests,
    /// Failures are listed again after the summary, and with some settings their output is shown only there.
    AfterSummary,
}

impl Reader for Nextest {
    fn read(&mut self, line: &str, tally: &mut Tally) {
        if START.matches(line) {
            self.finish(tally);
            self.part = Part::Tests;
        } else if let Some([ran, planned, rest]) = SUMMARY.groups(line) {
            let passed = count(rest, &["passed"]);
            let failed = number(ran).saturating_sub(passed);
            tally.summary(NAME, counts(passed, failed, count(rest, &["skipped"])));
            if !planned.is_empty() {
                tally.mark_incomplete();
            }
            self.failures.end();
            self.part = Part::AfterSummary;
            if failed == 0 {
                *self = Self::default();
            }
        } else if self.part == Part::Outside {
            // This is another program's line.
        } else if line == "error: test run failed" {
            self.finish(tally);
        } else if let Some([status, name]) = STATUS.groups(line) {
            self.read_status(status, name);
        } else if END_OF_OUTPUT.matches(line) || (self.part == Part::AfterSummary && line.starts_with("warning: ")) {
            self.failures.end();
        } else if let Some(message) = self.failures.message()
            && !FRAME.matches(line)
            && line.trim() != self.path
        {
            push_test_output(message, line);
        }
    }

    fn key_words(&self) -> &'static [&'static str] {
        &["across ", "run: "]
    }

    fn is_running(&self) -> bool {
        self.part != Part::Outside
    }

    fn finish(&mut self, tally: &mut Tally) {
        if self.part == Part::AfterSummary {
            self.failures.report(tally);
        }
        *self = Self::default();
    }
}

impl Nextest {
    fn read_status(&mut self, status: &str, name: &str) {
        if STILL_RUNNING.matches(status) {
            self.failures.end();
        } else if NOT_FAILED.matches(status) {
            // An earlier try may have failed.
            self.failures.remove(name);
        } else {
            self.failures.resume(name);
            self.path = name.rsplit(' ').next().unwrap_or(name).into();
            if self.part == Part::Tests
                && let Some(message) = self.failures.message()
            {
                // Only the last try counts. A timeout or a signal may leave nothing but the status to show.
                *message = if status == "FAIL" { Message::default() } else { Message::of(status) };
            }
        }
    }
}
