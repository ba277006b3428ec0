//! Reads Python's unittest. A test is named by its dotted path, and counts once however many of its subtests fail.

use super::{Reader, counts, failures::Failures, number};
use crate::{message::Message, pattern::Pattern, tally::Tally};

const NAME: &str = "unittest";
/// The class that stands in for a module which could not be imported.
const FAILED_IMPORT: &str = "unittest.loader._FailedTest";

static TITLE: Pattern = Pattern::new(r"^(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\S+) \(([^\s()]+)\)");
static RAN: Pattern = Pattern::new(r"^Ran (\d+) tests? in \d+\.\d+s$");
static VERDICT: Pattern = Pattern::new(r"^(?:OK|FAILED|NO TESTS RAN)(?: \((.*)\))?$");
static FRAME: Pattern = Pattern::new(r#"^  File "(.+)", line (\d+)"#);
static LIBRARY: Pattern = Pattern::new(r"/lib/python[\d.]*/|^<");

#[derive(Default)]
pub(super) struct Unittest {
    failures: Failures,
    last_name: String,
    after_double_rule: bool,
    /// The lines are a traceback's frames, which come before its message.
    in_frames: bool,
    /// Failures that are further subtests of a test that had failed already.
    repeats: u64,
    /// Failures in setting up or tearing down a class or module, which are not among the tests that ran.
    fixtures: u64,
    stopped: bool,
    ran: Option<u64>,
}

impl Reader for Unittest {
    fn read(&mut self, line: &str, tally: &mut Tally) {
        let after_double_rule = std::mem::replace(&mut self.after_double_rule, line.starts_with("=========="));
        if after_double_rule && let Some([method, path]) = TITLE.groups(line) {
            self.read_title(method, path);
        } else if let Some([ran]) = RAN.groups(line) {
            self.ran = Some(number(ran));
            self.failures.end();
        } else if let Some(ran) = self.ran {
            if let Some([details]) = VERDICT.groups(line) {
                std::mem::take(self).report(ran, details, tally);
            }
        } else if let Some(message) = self.failures.message() {
            if line.starts_with("Traceback (") {
                // What came before is the test's description, or an exception that led to this one.
                *message = Message::default();
                self.in_frames = true;
            } else if let Some([file, number]) = FRAME.groups(line) {
                if !LIBRARY.matches(file) {
                    message.set_place(&format!("{file}:{number}"));
                }
            } else if line == "Stdout:" || line == "Stderr:" {
                message.close();
            } else if !(self.after_double_rule
                || line.starts_with("----------")
                || self.in_frames && line.starts_with(' '))
            {
                self.in_frames = false;
                message.push(line);
            }
        }
    }

    fn key_words(&self) -> &'static [&'static str] {
        &["Ran "]
    }

    fn is_running(&self) -> bool {
        !self.last_name.is_empty()
    }
}

impl Unittest {
    fn read_title(&mut self, method: &str, path: &str) {
        // Since Python 3.11 the path ends with the method.
        let class = path.strip_suffix(&format!(".{method}")).unwrap_or(path);
        let name = if class == FAILED_IMPORT { method.into() } else { format!("{class}.{method}") };
        let is_fixture = matches!(method, "setUpClass" | "setUpModule" | "tearDownClass" | "tearDownModule");
        self.stopped |= class == FAILED_IMPORT || (is_fixture && method.starts_with("setUp"));
        self.in_frames = false;
        self.ran = None;
        if name == self.last_name {
            self.repeats += 1;
            self.failures.end();
        } else {
            self.fixtures += u64::from(is_fixture);
            self.failures.begin(&name);
            self.last_name = name;
        }
    }

    fn report(mut self, ran: u64, details: &str, tally: &mut Tally) {
        let (mut failed, mut skipped) = (0, 0);
        for (kind, value) in details.split(", ").filter_map(|detail| detail.split_once('=')) {
            match kind {
                // unittest fails a run for an unexpected success.
                "failures" | "errors" | "unexpected successes" => failed += number(value),
                "skipped" | "expected failures" => skipped += number(value),
                _ => {}
            }
        }
        let failed = failed.saturating_sub(self.repeats);
        let passed = (ran + self.fixtures).saturating_sub(failed + skipped);
        tally.summary(NAME, counts(passed, failed, skipped));
        tally.outside_tests((passed + failed + skipped).saturating_sub(ran));
        self.failures.report(tally);
        if self.stopped {
            tally.mark_incomplete();
        }
    }
}
