//! Reads the summaries of known test runners, to notice a pass that ran no test.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::bytes::Regex;

use crate::excerpt::pattern;

/// A runner, a line of its, and whether that line shows that a test ran. The first match counts.
const SUMMARIES: [(&str, &str, bool); 14] = [
    ("cargo test", r"^test result: \w+\. 0 passed; 0 failed", false),
    ("cargo test", r"^test result: \w+\. \d+ passed", true),
    ("nextest", r"^\s*Summary \[.*\] 0 tests run", false),
    ("nextest", r"^\s*Summary \[.*\] \d+(/\d+)? tests? run", true),
    ("pytest", r"^(=+ )?(\d+ \w+, )*\d+ (passed|failed|xfailed|xpassed)\b.* in \d", true),
    ("pytest", r"^(=+ )?(no tests ran|\S+ tests? collected.*|(\d+ (deselected|skipped|warnings?)(, )?)+) in \d", false),
    (GO, r"^(ok|\?)\s+\S+\s.*\[no test(s to run| files)\]", false),
    (GO, r"^ok\s+\S+\s+(\d+\.\d+s|\(cached\))", true),
    ("jest", r"^Tests:\s.*\d+ (passed|failed)", true),
    ("jest", r"^No tests found", false),
    ("jest", r"^Tests:\s.*\d+ total", false),
    ("vitest", r"^\s+Tests\s\s.*\d+ (passed|failed)", true),
    ("vitest", r"^No test files found", false),
    ("vitest", r"^\s+Tests\s\s+(no tests|\d+ (skipped|todo))", false),
];
const GO: &str = "go test";
const UNITTEST: &str = "unittest";

/// Nearly every line fails this one test, and so never meets the patterns above.
static MAY_BE_SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(test result|ok\s|\?\s|testing: |No test|Ran \d|OK \(|\s*Tests\b|\s*Summary |(=+ )?(no tests|[\d/]+ \w+).* in \d)",
    )
});
static PATTERNS: LazyLock<Vec<Regex>> =
    LazyLock::new(|| SUMMARIES.iter().map(|(_, source, _)| pattern(source)).collect());

#[derive(Default)]
pub(crate) struct Tally {
    /// One empty section beside a full one, as with cargo's doc-tests, is a run with tests.
    ran: BTreeMap<&'static str, bool>,
    /// unittest counts skipped tests as run, and says on a later line how many it skipped.
    unittest_ran: Option<u64>,
    /// Run without a package's name, go warns of an empty run on one line and gives a plain `ok` on a later one.
    go_warned: bool,
}

impl Tally {
    pub(crate) fn push(&mut self, line: &str) {
        if !MAY_BE_SUMMARY.is_match(line.as_bytes()) {
            return;
        }
        let number = |prefix: &str, end: &str| line.strip_prefix(prefix)?.split_once(end)?.0.parse::<u64>().ok();
        if let Some(ran) = number("Ran ", " test") {
            self.unittest_ran = Some(self.unittest_ran.unwrap_or(0).saturating_add(ran));
        } else if let Some(skipped) = number("OK (skipped=", ")") {
            self.unittest_ran = self.unittest_ran.map(|ran| ran.saturating_sub(skipped));
        } else if line == "testing: warning: no tests to run" {
            self.go_warned = true;
        } else if let Some(index) = PATTERNS.iter().position(|pattern| pattern.is_match(line.as_bytes())) {
            let (runner, _, ran) = SUMMARIES[index];
            let warned = runner == GO && std::mem::take(&mut self.go_warned);
            *self.ran.entry(runner).or_default() |= ran && !warned;
        }
    }

    pub(crate) fn idle_runners(mut self) -> Vec<String> {
        self.ran.extend(self.unittest_ran.map(|ran| (UNITTEST, ran > 0)));
        self.ran.into_iter().filter(|(_, ran)| !ran).map(|(runner, _)| runner.into()).collect()
    }
}
