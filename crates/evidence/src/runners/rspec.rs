//! Reads RSpec. An example is named by its file and its full description.

use super::{Reader, count, counts, failures::Failures};
use crate::{message::indent, pattern::Pattern, tally::Tally};

const NAME: &str = "RSpec";

static TITLE: Pattern = Pattern::new(r"^  \d+\) (.+)");
static ERROR_OUTSIDE: Pattern = Pattern::new(
    r"^(?:An error occurred while loading|While loading) (?:\./)?(\S+?)\.?(?: |$)|^An error occurred in (.+)\.$",
);
static FRAME: Pattern = Pattern::new(r"^\s*# (?:\./)?(\S+?:\d+)(?::in |$)");
static SUMMARY: Pattern =
    Pattern::new(r"^\d+ examples?, \d+ failures?(, \d+ pending)?(, \d+ errors? occurred outside of examples)?$");
static RERUN: Pattern = Pattern::new(r"^rspec '?(?:\./)?(\S+?)(?::\d+|\[[\d:,]+\]'?) # (.*)");

#[derive(Default)]
pub(super) struct Rspec {
    /// Pending examples are numbered in the same way, under another heading.
    in_failures: bool,
    failures: Failures,
    /// The failures that a summary has counted. They wait for the list after it, which gives their files.
    counted: Failures,
    after_summary: bool,
}

impl Reader for Rspec {
    fn read(&mut self, line: &str, tally: &mut Tally) {
        if self.after_summary {
            if let Some([file, description]) = RERUN.groups(line) {
                let message = self.counted.remove(description).unwrap_or_default();
                return tally.failure(&format!("{file}: {description}"), message);
            } else if !line.is_empty() && line != "Failed examples:" {
                self.finish(tally);
            }
        }
        if SUMMARY.matches(line) {
            let (failed, errors) = (count(line, &["failure", "failures"]), count(line, &["error", "errors"]));
            let pending = count(line, &["pending"]);
            let passed = count(line, &["example", "examples"]).saturating_sub(failed + pending);
            tally.summary(NAME, counts(passed, failed + errors, pending));
            tally.outside_tests(errors);
            if errors > 0 {
                tally.mark_incomplete();
            }
            *self = Self { counted: std::mem::take(&mut self.failures), after_summary: true, ..Self::default() };
        } else if line == "Failures:" || line.starts_with("Finished in ") {
            self.in_failures = line == "Failures:";
            self.failures.end();
        } else if let Some([file, hook]) = ERROR_OUTSIDE.groups(line) {
            self.failures.begin(if file.is_empty() { hook } else { file });
        } else if self.in_failures
            && let Some([description]) = TITLE.groups(line)
        {
            self.failures.begin(description);
        } else if let Some(message) = self.failures.message() {
            if let Some([place]) = FRAME.groups(line) {
                message.close();
                if !place.contains("/gems/") {
                    message.set_place(place);
                }
            } else if line.trim_start().starts_with("rspec ./") {
                // RSpec guesses which other file was meant, which says nothing about the error.
            } else if indent(line) > 0 || !self.in_failures {
                message.push(line);
            }
        }
    }

    fn key_words(&self) -> &'static [&'static str] {
        &["examples, ", "example, "]
    }

    fn finish(&mut self, tally: &mut Tally) {
        self.after_summary = false;
        self.counted.report(tally);
    }
}
