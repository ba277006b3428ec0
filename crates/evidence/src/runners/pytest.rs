//! Reads pytest. A test is named by its node id, from the short summary, and its message comes from its traceback.

use lookout_core::TestCounts;

use super::{Reader, count, counts, failures::Failures};
use crate::{pattern::Pattern, tally::Tally};

const NAME: &str = "pytest";

static SUMMARY: Pattern = Pattern::new(
    r"(?x) ^(?:=+\ )?
    ( (?: no\ tests\ ran | \S+\ tests?\ collected(?:\ \(.*\))?
        | \d+\ (?:passed|failed|skipped|deselected|xfailed|xpassed|warnings?|errors?) )
      (?:,\ \d+\ [a-z\ ]+)* )
    \ in\ \d+\.\d+(?:s|\ seconds) (?:\ \([\d:]+\))? (?:\ =+)?$",
);
static HEADING: Pattern = Pattern::new(r"^===+ (.+) =+$");
static TITLE: Pattern = Pattern::new(r"^_+ (?:ERROR (?:at \w+ of|collecting) )?(.*[^_ ].*?) _+$");
static CAPTURED: Pattern = Pattern::new(r"^-+ Captured .* -+$");
static STOPPED: Pattern = Pattern::new(r"^!+ .*(stopping after|Interrupt|Exit).* !+$");
static PLACE: Pattern = Pattern::new(r"^([^\s/][^\s:]*\.py:\d+):( |$)");
static LISTED: Pattern = Pattern::new(r"^(?:FAILED|ERROR) (\S.*)");

#[derive(Default)]
pub(super) struct Pytest {
    part: Part,
    /// The width of the opening line, if there was one. The summary is as wide, and what a test prints seldom is.
    width: usize,
    /// By their titles, which lack the file.
    tracebacks: Failures,
    traceback_count: u64,
    listed: Failures,
    /// The lines are what a test printed.
    in_captured: bool,
    /// How many sessions have begun in what a test printed, and not ended.
    nested_sessions: u64,
    /// The last summary that was taken for a test's own output. It counts if no other follows.
    doubted: Option<TestCounts>,
    stopped: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Part {
    #[default]
    Outside,
    Tracebacks,
    ShortSummary,
    Other,
}

impl Reader for Pytest {
    fn read(&mut self, line: &str, tally: &mut Tally) {
        if let Some([summary]) = SUMMARY.groups(line) {
            self.read_summary(summary, line.len(), tally);
        } else if let Some([heading]) = HEADING.groups(line) {
            self.read_heading(heading, line.len(), tally);
        } else if self.part == Part::Outside || self.nested_sessions > 0 {
            // This is another program's line.
        } else if CAPTURED.matches(line) {
            self.in_captured = true;
            self.tracebacks.end();
        } else if STOPPED.matches(line) {
            self.stopped = true;
        } else if self.part == Part::Tracebacks {
            self.read_traceback(line);
        } else if self.part == Part::ShortSummary
            && let Some([entry]) = LISTED.groups(line)
        {
            self.read_listed(entry);
        }
    }

    fn key_words(&self) -> &'static [&'static str] {
        &["session starts", "summary info", "passed", "failed"]
    }

    fn is_running(&self) -> bool {
        self.part != Part::Outside
    }

    fn note_gap(&mut self) {
        self.in_captured = false;
        self.nested_sessions = 0;
        self.tracebacks.end();
    }

    fn finish(&mut self, tally: &mut Tally) {
        if let Some(counts) = self.doubted {
            self.report(counts, tally);
        }
    }
}

impl Pytest {
    fn read_heading(&mut self, heading: &str, width: usize, tally: &mut Tally) {
        if heading == "test session starts" {
            if self.in_captured {
                self.nested_sessions += 1;
                return;
            }
            if self.is_running() {
                tally.mark_incomplete();
            }
            *self = Self { part: Part::Other, width, ..Self::default() };
        } else if self.nested_sessions == 0 {
            self.part = match heading {
                "FAILURES" | "ERRORS" => Part::Tracebacks,
                "short test summary info" => Part::ShortSummary,
                "PASSES" | "XPASSES" | "XFAILURES" | "warnings summary" if self.is_running() => Part::Other,
                // Tests and plugins print headings too.
                _ => return,
            };
            self.in_captured = false;
            self.tracebacks.end();
        }
    }

    fn read_traceback(&mut self, line: &str) {
        if let Some([title]) = TITLE.groups(line) {
            self.in_captured = false;
            self.traceback_count += 1;
            self.tracebacks.begin(title);
            self.stopped |= line.contains(" ERROR collecting ");
        } else if let Some(message) = self.tracebacks.message() {
            if let Some(text) = line.strip_prefix("E ") {
                message.push(text);
            } else if let Some([place]) = PLACE.groups(line) {
                message.set_place(place);
            }
        }
    }

    fn read_listed(&mut self, entry: &str) {
        let (id, reason) = split_entry(entry);
        let title = match id.split_once("::") {
            Some((_, path)) => replace_before_parameters(path, "::", "."),
            None => id.into(),
        };
        // An id without a test is a file that could not be collected.
        self.stopped |= !id.contains("::");
        let mut message = self.tracebacks.remove(&title).unwrap_or_default();
        if message.is_empty() {
            message.push(reason);
        }
        self.listed.add(id, message);
    }

    fn read_summary(&mut self, summary: &str, width: usize, tally: &mut Tally) {
        let found = counts(
            count(summary, &["passed", "xpassed"]),
            count(summary, &["failed", "error", "errors"]),
            count(summary, &["skipped", "xfailed"]),
        );
        // Any tool may say `2 errors in 0.31s`, so that alone does not show that pytest ran.
        let is_vague = !summary.contains(',') && count(summary, &["error", "errors", "warning", "warnings"]) > 0;
        if self.nested_sessions > 0 {
            self.nested_sessions -= 1;
            self.doubted = Some(found);
        } else if width < self.width || (self.in_captured && found.failed != self.traceback_count) {
            self.doubted = Some(found);
        } else if self.is_running() || !is_vague {
            // A test whose teardown fails counts twice, and so does one with failing subtests.
            let doubtful =
                if summary.contains("subtest") { found.failed } else { count(summary, &["error", "errors"]) };
            tally.outside_tests(doubtful);
            self.report(found, tally);
        }
    }

    fn report(&mut self, found: TestCounts, tally: &mut Tally) {
        let mut run = std::mem::take(self);
        tally.summary(NAME, found);
        run.listed.report(tally);
        // The short summary can be turned off. A traceback starts in the test's file, so the id can be rebuilt.
        for failure in run.tracebacks.take_all() {
            let name = match failure.message.place().and_then(|place| place.split_once(':')) {
                Some((file, _)) if !failure.name.ends_with(".py") => {
                    format!("{file}::{}", replace_before_parameters(&failure.name, ".", "::"))
                }
                _ => failure.name,
            };
            tally.failure(&name, failure.message);
        }
        if run.stopped {
            tally.mark_incomplete();
        }
    }
}

/// Splits `id - reason`. The parameters of an id, in brackets, may hold the same separator.
fn split_entry(entry: &str) -> (&str, &str) {
    for (at, separator) in entry.match_indices(" - ") {
        let id = &entry[..at];
        if id.ends_with(']') || !id.rsplit("::").next().unwrap_or(id).contains('[') {
            return (id, &entry[at + separator.len()..]);
        }
    }
    (entry, "")
}

fn replace_before_parameters(name: &str, from: &str, to: &str) -> String {
    let (path, parameters) = name.split_at(name.find('[').unwrap_or(name.len()));
    path.replace(from, to) + parameters
}
