//! Reads `cargo test`, which prints one summary for each test program.
//!
//! A test is named by its package, target and path, as far as cargo's advice on rerunning it gives them. That advice is
//! the only place where a quiet run names the target.

use super::{Reader, count, counts, failures::Failures, number};
use crate::{message::Message, pattern::Pattern, tally::Tally};

const NAME: &str = "cargo test";
/// How many test programs that were started by tests are followed at once.
const MAX_NESTED_RUNS: usize = 16;

static START: Pattern = Pattern::new(r"^running (\d+) tests?$");
static SUMMARY: Pattern = Pattern::new(r"^test result: \w+\. \d+ passed; \d+ failed");
static CAPTURED: Pattern = Pattern::new(r"^---- (.+) stdout ----$");
static PANIC: Pattern = Pattern::new(r"^\s*thread '(.*?)' (?:\(\d+\) )?panicked at ");
static AFTER_PANIC: Pattern =
    Pattern::new(r"^\s*(note: run with `RUST_BACKTRACE|stack backtrace:$)|^(test .+ \.\.\. |FAILED$)");
static NEXT_TARGET: Pattern = Pattern::new(r"^ +(Running \S.* \(\S+\)|Doc-tests \S+)$");
static TARGET_FAILED: Pattern = Pattern::new(r"^error: (test|doctest) failed, to rerun pass [`'](.*)[`']$");
static ALL_TARGETS_RAN: Pattern = Pattern::new(r"^error: \d+ targets? failed:$");
/// A doc-test's line changes with every edit above it.
static DOC_TEST: Pattern = Pattern::new(r"^(.+?) ?\(line \d+\)");

#[derive(Default)]
pub(super) struct Cargo {
    program: Program,
    /// The failures of the last program, which wait for the line that names its target.
    unplaced: Failures,
    /// A target has failed, and cargo has not said that it went on to run all the others.
    stopped: bool,
}

/// What has been read of the test program that is running.
#[derive(Default)]
struct Program {
    /// How many tests it announced, followed by the same for programs that its tests started.
    announced: Vec<u64>,
    messages: Failures,
    /// The names in the last list of failures.
    listed: Failures,
    part: Part,
    /// All its tests have ended and it is showing what they printed, so only its summary can end it.
    shows_captured: bool,
}

#[derive(Default, PartialEq)]
enum Part {
    #[default]
    Progress,
    Successes,
    Captured,
    List,
}

impl Reader for Cargo {
    fn read(&mut self, line: &str, tally: &mut Tally) {
        if let Some([tests]) = START.groups(line) {
            self.unplaced.report(tally);
            if self.program.announced.is_empty() {
                self.program = Program::default();
            }
            if self.program.announced.len() < MAX_NESTED_RUNS {
                self.program.announced.push(number(tests));
            }
        } else if SUMMARY.matches(line) {
            self.read_summary(line, tally);
        } else if self.is_running() && self.program.shows_captured {
            self.program.read(line);
        } else if line.starts_with("error: ") {
            self.read_error(line, tally);
        } else if NEXT_TARGET.matches(line) {
            self.program = Program::default();
        } else if line.starts_with("    Finished ") {
            // Another cargo command has begun, so nothing more will be said of the last.
            self.finish(tally);
        } else {
            self.program.read(line);
        }
    }

    fn key_words(&self) -> &'static [&'static str] {
        &["running ", "passed; "]
    }

    fn is_running(&self) -> bool {
        !self.program.announced.is_empty()
    }

    fn note_gap(&mut self) {
        self.program.messages.end();
        self.program.announced.truncate(1);
    }

    fn finish(&mut self, tally: &mut Tally) {
        self.unplaced.report(tally);
        if std::mem::take(&mut self.stopped) {
            tally.mark_incomplete();
        }
    }
}

impl Cargo {
    fn read_summary(&mut self, line: &str, tally: &mut Tally) {
        let total = count(line, &["passed", "failed", "ignored", "measured"]);
        let announced = &mut self.program.announced;
        match announced.iter().rposition(|&tests| tests == total) {
            Some(0) => {}
            Some(nested) => return announced.truncate(nested),
            // A test printed this line. After the list of failures, none can.
            None if !announced.is_empty() && self.program.part == Part::Captured => return,
            None => {}
        }
        self.unplaced.report(tally);
        let failed = count(line, &["failed"]);
        tally.summary(NAME, counts(count(line, &["passed", "measured"]), failed, count(line, &["ignored"])));
        let mut program = std::mem::take(&mut self.program);
        if failed == 0 {
            return;
        }
        for listed in program.listed.take_all() {
            let message = program.messages.remove(&listed.name).unwrap_or_default();
            let name = DOC_TEST.groups(&listed.name).map_or(listed.name.as_str(), |[item]| item);
            self.unplaced.add(name, message);
        }
    }

    fn read_error(&mut self, line: &str, tally: &mut Tally) {
        if let Some([kind, target]) = TARGET_FAILED.groups(line) {
            if self.is_running() {
                tally.summary(NAME, counts(0, 1, 0));
                let message = Message::of("The test program ended before it had reported its results.");
                tally.failure(&format!("cargo test {target}"), message);
                tally.mark_incomplete();
            }
            self.program = Program::default();
            let words = target.split(' ').filter(|word| !word.starts_with('-'));
            let prefix: String = words.flat_map(|word| [word, "::"]).collect();
            for failure in self.unplaced.take_all() {
                tally.failure(&format!("{prefix}{}", failure.name), failure.message);
            }
            // Doc-tests run last, so only those of other packages can be left.
            self.stopped = kind == "test" || !prefix.is_empty();
        } else if ALL_TARGETS_RAN.matches(line) {
            self.stopped = false;
            tally.mark_run_failed();
        } else if line.starts_with("error: could not compile ") {
            tally.mark_incomplete();
        } else {
            self.program.read(line);
        }
    }
}

impl Program {
    fn read(&mut self, line: &str) {
        if line == "failures:" || line == "successes:" {
            self.part = if line == "failures:" { Part::List } else { Part::Successes };
            self.listed = Failures::default();
            self.messages.end();
        } else if self.part == Part::Successes {
            // What passing tests printed is of no use.
        } else if let Some([name]) = CAPTURED.groups(line) {
            self.part = Part::Captured;
            self.shows_captured |= self.announced.len() == 1;
            self.messages.resume(name);
        } else if self.part == Part::List {
            if let Some(name) = line.strip_prefix("    ") {
                self.listed.add(name, Message::default());
            }
        } else {
            // Output that is not captured has only the thread's name to say whose panic it is.
            if self.part == Part::Progress
                && let Some([thread]) = PANIC.groups(line)
            {
                self.messages.resume(thread);
            }
            if let Some(message) = self.messages.message() {
                push_test_output(message, line);
            }
        }
    }
}

/// Adds a line that a Rust test printed. A panic replaces what was printed before it, and its backtrace is left out.
pub(super) fn push_test_output(message: &mut Message, line: &str) {
    if AFTER_PANIC.matches(line) {
        message.close();
    } else {
        message.push_output(line, PANIC.matches(line));
    }
}
