//! Reads jest. A test is named by its file, its groups and its title.

use super::{Reader, count, counts, failures::Failures, javascript::push_error_line, number};
use crate::{message::indent, pattern::Pattern, tally::Tally};

const NAME: &str = "jest";

static FILE: Pattern = Pattern::new(r"^ ?(PASS|FAIL) +(?:\./)?(\S.*?)(?: \(\d.*\))?$");
static TITLE: Pattern = Pattern::new(r"^  ● (\S.*)");
static FILES_RUN: Pattern = Pattern::new(r"^Test Suites: .*?(\d+) of (\d+) total$");
static SUMMARY: Pattern = Pattern::new(r"^Tests: +(\d+ \w+, )*\d+ total$");

#[derive(Default)]
pub(super) struct Jest {
    /// The file whose report is being read, if it failed.
    file: Option<String>,
    /// A test with several errors has its title above each.
    last_name: String,
    failures: Failures,
    /// jest's count of tests leaves these out.
    files_not_run: u64,
    stopped: bool,
}

impl Reader for Jest {
    fn read(&mut self, line: &str, tally: &mut Tally) {
        if let Some([verdict, file]) = FILE.groups(line) {
            self.file = (verdict == "FAIL").then(|| file.into());
            self.failures.end();
        } else if line == "Summary of all failing tests" {
            // Every failure is about to be printed again.
            *self = Self::default();
        } else if line.starts_with("Test Suites: ") {
            self.file = None;
            self.failures.end();
            if let Some([ran, all]) = FILES_RUN.groups(line) {
                self.stopped = number(ran) + count(line, &["skipped"]) < number(all);
            }
        } else if SUMMARY.matches(line) {
            let failed = count(line, &["failed"]) + self.files_not_run;
            tally.summary(NAME, counts(count(line, &["passed"]), failed, count(line, &["skipped", "todo"])));
            tally.outside_tests(self.files_not_run);
            self.failures.report(tally);
            if self.stopped || self.files_not_run > 0 {
                tally.mark_incomplete();
            }
            *self = Self::default();
        } else if line.starts_with("No tests found, exiting") || line.starts_with("No tests found related to") {
            tally.summary(NAME, counts(0, 0, 0));
        } else if self.file.is_some() {
            self.read_report(line);
        }
    }

    fn key_words(&self) -> &'static [&'static str] {
        &["Suites: "]
    }
}

impl Jest {
    fn read_report(&mut self, line: &str) {
        if let (Some([title]), Some(file)) = (TITLE.groups(line), &self.file) {
            let did_not_run = title == "Test suite failed to run";
            let name = if did_not_run { file.clone() } else { format!("{file} › {title}") };
            if title == "Console" || name == self.last_name {
                return self.failures.end();
            }
            self.files_not_run += u64::from(did_not_run);
            self.failures.begin(&name);
            self.last_name = name;
        } else if indent(line) == 0 && !line.is_empty() {
            self.failures.end();
        } else if let Some(message) = self.failures.message() {
            push_error_line(message, line);
        }
    }
}
