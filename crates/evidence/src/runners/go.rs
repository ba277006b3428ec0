//! Reads `go test`, which prints one closing line for each package. A test is named by its package and its own name.
//!
//! Only a verbose run names the tests that pass or are skipped. A test that fails only because its subtest does is not
//! counted again.

use lookout_core::TestCounts;

use super::{Reader, failures::Failures};
use crate::{
    message::{Message, indent},
    pattern::Pattern,
    tally::Tally,
};

const NAME: &str = "go test";

static PACKAGE: Pattern =
    Pattern::new(r"^(ok|FAIL|\?) *\t(\S+)\s+(\d+\.\d+s.*|\(cached\).*|\[(?:no test files|\w+ failed)\])$");
static SWITCH: Pattern = Pattern::new(r"^=== (?:RUN|CONT|NAME|PAUSE) +(\S+)$");
static RESULT: Pattern = Pattern::new(r"^ *--- (PASS|FAIL|SKIP): (\S+) \(\d+\.\d+s\)$");
static LOG_ENTRY: Pattern = Pattern::new(r"^ +\S+\.go:\d+: ");

#[derive(Default)]
pub(super) struct Go {
    package: Package,
    /// The last line closed a package.
    after_package: bool,
    any_package_failed: bool,
    /// Passing tests are counted line by line, so their number is unknown once lines were left out.
    has_gap: bool,
}

/// What has been read since the last package was closed.
#[derive(Default)]
struct Package {
    is_verbose: bool,
    passed: u64,
    skipped: u64,
    /// How many tests failed, those with a failing subtest included.
    failed: u64,
    /// A verbose run prints a test's messages before it says whether the test failed.
    logs: Failures,
    /// The test whose lines these are, until its first line is added to `logs`.
    speaker: Option<String>,
    failures: Failures,
    panic: Option<Message>,
    /// Run without a package's name, go warns of an empty run on one line and gives a plain `ok` on a later one.
    warned_of_no_tests: bool,
}

impl Reader for Go {
    fn read(&mut self, line: &str, tally: &mut Tally) {
        let after_package = std::mem::take(&mut self.after_package);
        if let Some([verdict, name, rest]) = PACKAGE.groups(line) {
            let mut package = std::mem::take(&mut self.package);
            package.is_verbose &= !self.has_gap;
            package.report(verdict == "FAIL", name, rest, tally);
            self.after_package = true;
            self.any_package_failed |= verdict == "FAIL";
        } else if line == "FAIL" && after_package {
            if std::mem::take(&mut self.any_package_failed) {
                tally.mark_run_failed();
            }
        } else {
            self.package.read(line);
        }
    }

    fn key_words(&self) -> &'static [&'static str] {
        &["ok  \t", "FAIL\t"]
    }

    fn is_running(&self) -> bool {
        self.package.is_verbose || self.package.failed > 0
    }

    fn note_gap(&mut self) {
        self.has_gap = true;
    }
}

impl Package {
    fn read(&mut self, line: &str) {
        if let Some([test]) = SWITCH.groups(line) {
            self.is_verbose = true;
            self.speaker = Some(test.into());
            self.failures.end();
        } else if let Some([result, test]) = RESULT.groups(line) {
            self.read_result(result, test);
        } else if line == "testing: warning: no tests to run" {
            self.warned_of_no_tests = true;
        } else if line.starts_with("panic: ") || line.starts_with("fatal error: ") {
            self.panic.get_or_insert_with(|| Message::of(line));
            if let Some(message) = self.failures.message() {
                message.push(line);
            }
            self.failures.end();
        } else if indent(line) > 0 {
            if let Some(test) = self.speaker.take() {
                self.logs.resume(&test);
            }
            if let Some(message) = self.failures.message().or(self.logs.message()) {
                // Logs and errors look alike, and a test that logs much tends to fail last.
                if message.is_full() && LOG_ENTRY.matches(line) {
                    *message = Message::default();
                }
                message.push(line);
            }
        }
    }

    fn read_result(&mut self, result: &str, test: &str) {
        self.speaker = None;
        self.failures.end();
        let log = self.logs.remove(test);
        match result {
            "PASS" => self.passed += 1,
            "SKIP" => self.skipped += 1,
            _ => {
                self.failed += 1;
                self.failures.begin(test);
                if let (Some(message), Some(log)) = (self.failures.message(), log) {
                    *message = log;
                }
            }
        }
    }

    fn report(mut self, has_failed: bool, package: &str, rest: &str, tally: &mut Tally) {
        let ran_nothing = self.warned_of_no_tests || rest.starts_with('[') || rest.ends_with("[no tests to run]");
        let passed = (self.is_verbose || ran_nothing).then_some(self.passed);
        if !has_failed {
            return tally.summary(NAME, TestCounts { passed, failed: 0, skipped: self.skipped });
        }
        if self.panic.is_some() || self.failed == 0 {
            tally.mark_incomplete();
        }
        if self.failed == 0 {
            // The package did not build, timed out, or exited by itself.
            tally.failure(package, self.panic.unwrap_or_else(|| Message::of(if ran_nothing { rest } else { "" })));
            tally.outside_tests(1);
            self.failed = 1;
        }
        let mut failures = self.failures.take_all().into_iter().peekable();
        while let Some(failure) = failures.next() {
            let subtests = format!("{}/", failure.name);
            if failure.message.is_empty() && failures.peek().is_some_and(|next| next.name.starts_with(&subtests)) {
                self.failed -= 1;
            } else {
                tally.failure(&format!("{package}.{}", failure.name), failure.message);
            }
        }
        tally.summary(NAME, TestCounts { passed, failed: self.failed, skipped: self.skipped });
    }
}
