//! Boils a check's output down, line by line and in bounded memory, to what the rules need of it.

use std::{
    collections::{HashSet, VecDeque},
    sync::LazyLock,
};

use lookout_core::{Output, text};
use regex::bytes::{Regex, RegexBuilder};

use crate::tally::Tally;

const TAIL_LINES: usize = 60;
const MAX_LINE_BYTES: usize = 1000;
const MAX_FAILURE_LINES: usize = 30;
/// The lines after a failure's first, blank ones aside, usually hold its place and its values.
const CONTEXT_LINES: usize = 4;

/// How compilers and test runners announce a failure.
static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) ^error(\[\w+\])?: | :\ (fatal\ )?error\b | \bpanicked\ at\b | ^panic: | \bFAIL(ED|URE)?\b | ^E\ {3}
        | ^Traceback\ \( | \b[A-Z]\w*(Error|Exception): | ^ERROR: | ^not\ ok\b | [Aa]ssertion.*\ failed | ^\s*(●|✕|×)\s",
    )
});
/// Words that noise has too. They are shown only where there is nothing better.
static SUSPICIOUS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\b(error|fail|failed|failure|fatal|exception)\b"));
/// What differs between two runs that found the same: times, durations, temporary paths, addresses and process ids.
static VOLATILE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) \d{4}-\d\d-\d\d([T\ ]\d\d:\d\d(:\d\d)?([.,]\d+)?)? | (\ \()?\b\d?\d:\d\d:\d\d([.,]\d+)?\)?
        | \b1\d{9}(\d{3}){0,3}(\.\d+)?\b | \bduration_ms:?\ [\d.]+
        | \s*\(?\b(\d+(\.\d+)?\ ?(ns|us|µs|ms|s|secs?|seconds?|m|mins?|minutes?|h))+\b\)?
        | (/tmp|/var/tmp|/var/folders)/\S+ | \S*/\.?tmp\.?\w{6,}\S* | \b0x([0-9a-f]{6,}\b|[0-9a-f]*\.\.\.)
        | '\ \(\d+\) | \b(pid|PID)[\ =:]+\d+ | \b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b
        # Go's cache, the order in which nextest's tests ended, and the padding around pytest's duration.
        | \s*\(cached\) | \]\ \(\ *\d+/\d+\) | ={3,}
        # The timings of jest and vitest, and what cargo happened to rebuild or wait for.
        | ^Time:\ +\d.* | ^\ +Duration\ +\d.* | ^\ +(Compiling|Checking)\ \S+\ v\d.* | ^\ +Blocking\ waiting\ .*",
    )
});

pub(crate) fn pattern(source: &str) -> Regex {
    RegexBuilder::new(source).unicode(false).build().expect("a literal pattern compiles")
}

/// Reads the output of one run of a check.
#[derive(Default)]
pub struct OutputDigest {
    lines: u64,
    tail: VecDeque<String>,
    failures: Excerpt,
    suspicious: Excerpt,
    fingerprint: u64,
    tally: Tally,
}

#[derive(Default)]
struct Excerpt {
    lines: Vec<(u64, String)>,
    shapes: HashSet<u64>,
    context_left: usize,
}

impl Excerpt {
    fn offer(&mut self, number: u64, line: &str, marker: &Regex) {
        if self.lines.len() >= MAX_FAILURE_LINES || line.trim().is_empty() {
            return;
        }
        // Noise that repeats one alarming line with a new number must not crowd out the real failure.
        let shape = || text::fingerprint(&line.replace(|c: char| c.is_ascii_digit(), ""));
        if marker.is_match(line.as_bytes()) && self.shapes.insert(shape()) {
            self.context_left = CONTEXT_LINES + 1;
        }
        if self.context_left > 0 {
            self.context_left -= 1;
            let at = marker.find(line.as_bytes()).map_or(0, |found| found.start());
            let from = if line.len() > MAX_LINE_BYTES { at.saturating_sub(MAX_LINE_BYTES / 4) } else { 0 };
            self.lines.push((number, text::clip(&line[line.floor_char_boundary(from)..], MAX_LINE_BYTES).into()));
        }
    }
}

impl OutputDigest {
    /// Takes one line, without its colour codes and its ending.
    pub fn push(&mut self, line: &str) {
        self.failures.offer(self.lines, line, &FAILURE);
        if self.failures.lines.is_empty() {
            self.suspicious.offer(self.lines, line, &SUSPICIOUS);
        }
        self.tally.push(line);
        let steady = VOLATILE.replace_all(line.as_bytes(), b"".as_slice());
        if !steady.is_empty() {
            // A sum, because parallel tests report in any order.
            self.fingerprint = self.fingerprint.wrapping_add(lookout_workspace::content::short_hash(&steady));
        }
        if self.tail.len() == TAIL_LINES {
            self.tail.pop_front();
        }
        self.tail.push_back(text::clip_middle(line, MAX_LINE_BYTES).replace('\n', " "));
        self.lines += 1;
    }

    /// The output, and the test runners in it that ran no test.
    pub fn finish(self) -> (Output, Vec<String>) {
        let failures = if self.failures.lines.is_empty() { self.suspicious.lines } else { self.failures.lines };
        let output = Output {
            lines: self.lines,
            tail: self.tail.into(),
            failures,
            fingerprint: self.fingerprint,
            tests: None,
            diagnostics: Vec::new(),
        };
        (output, self.tally.idle_runners())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(text: &str) -> Output {
        let mut digest = OutputDigest::default();
        text.lines().for_each(|line| digest.push(line));
        digest.finish().0
    }

    #[test]
    fn times_durations_and_temporary_paths_are_not_progress() {
        for (first, second) in [
            ("2026-12-25T20:00:01.123Z failed", "2026-12-26T08:10:02.9Z failed"),
            ("Fri Dec 25 19:21:15 UTC 2026", "Fri Dec 25 19:21:17 UTC 2026"),
            ("at 1798226472123456789", "at 1798226473000000001"),
            (
                "2026-12-25T20:01:11Z FAILED tax in 0.13s (/tmp/pytest-1/x)",
                "2026-12-25T20:02:11Z FAILED tax in 0.23s (/tmp/pytest-2/x)",
            ),
            ("finished in 0.31s", "finished in 1m 12s"),
            ("FAIL [   0.004s] a", "FAIL [  10.120s] a"),
            ("wrote /tmp/.tmpAbC123/out", "wrote /tmp/.tmpZzZ999/out"),
            ("thread 'a' (1234) panicked", "thread 'a' (99) panicked"),
            ("FAIL [ 0.1s] (1/2) a\nPASS [ 0.2s] (2/2) b", "PASS [ 0.1s] (1/2) b\nFAIL [ 0.2s] (2/2) a"),
            ("===== 1 failed in 59.90s =====", "=== 1 failed in 61.02s (0:01:01) ==="),
            ("FAILED a - <Cart object at 0x7f52...", "FAILED a - <Cart object at 0x7fe0..."),
            ("  ✓ adds\nTime:  0.4 s", "  ✓ adds (1 ms)\nTime:  0.3 s, estimated 1 s"),
            ("a ok\nb FAILED", "b FAILED\na ok"),
        ] {
            assert_eq!(digest(first).fingerprint, digest(second).fingerprint, "{first}");
        }
    }

    #[test]
    fn counts_and_places_are_progress() {
        for (first, second) in [
            ("5 failed", "4 failed"),
            ("src/a.rs:10:12", "src/a.rs:11:12"),
            ("a 1\nb 2", "a 2\nb 1"),
            ("3 steps left", "2 steps left"),
        ] {
            assert_ne!(digest(first).fingerprint, digest(second).fingerprint, "{first}");
        }
    }

    #[test]
    fn the_real_failure_is_found_among_alarming_noise() {
        let noise: String = (0..5000).map(|n| format!("ERROR: retry {n}\ntest handles_error_{n} ... ok\n")).collect();
        let output = digest(&format!("{noise}thread 'tax' panicked at src/tax.rs:9:5:\n  left: 3\n{noise}"));
        let lines: Vec<&str> = output.failures.iter().map(|(_, line)| line.as_str()).collect();
        assert!(lines.contains(&"thread 'tax' panicked at src/tax.rs:9:5:") && lines.contains(&"  left: 3"));
        assert_eq!(output.tail.len(), TAIL_LINES);
    }

    #[test]
    fn no_output_causes_a_panic_or_an_unbounded_digest() {
        let samples = [
            include_str!("../tests/runners/cargo/fail.txt"),
            include_str!("../tests/runners/go/none-filtered.txt"),
            include_str!("../tests/runners/jest/fail.txt"),
            include_str!("../tests/runners/nextest/none.txt"),
            include_str!("../tests/runners/pytest/none-skipped.txt"),
            include_str!("../tests/runners/unittest/pass-some-skipped.txt"),
            include_str!("../tests/runners/vitest/none-skipped.txt"),
        ];
        lookout_fuzz::text(&samples, |text| {
            let output = digest(text);
            assert!(output.tail.len() <= TAIL_LINES && output.failures.len() <= MAX_FAILURE_LINES);
            let mut kept = output.tail.iter().chain(output.failures.iter().map(|(_, line)| line));
            assert!(kept.all(|line| line.len() < 2 * MAX_LINE_BYTES));
            output.lines > 0
        });
    }
}
