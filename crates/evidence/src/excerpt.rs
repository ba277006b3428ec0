//! Boils a check's output down, in bounded memory and time, to what the rules need of it.

use std::collections::{HashSet, VecDeque};

use lookout_core::{Output, text};
use lookout_workspace::content::short_hash;

use crate::{
    diagnostics::Diagnostics,
    pattern::Pattern,
    runners::{self, Runners},
    skim::{Sink, Skimmer},
    volatile,
};

const TAIL_LINES: usize = 60;
const MAX_LINE_BYTES: usize = 1000;
const MAX_FAILURE_LINES: usize = 30;
/// The lines after a failure's first, blank ones aside, usually hold its place and its values.
const CONTEXT_LINES: usize = 4;

/// How compilers and test runners announce a failure.
static FAILURE: Pattern = Pattern::new(
    r"(?x) ^error(\[\w+\])?: | :\ (fatal\ )?error\b | \bpanicked\ at\b | ^panic: | \bFAIL(ED|URE)?\b | ^E\ {3}
    | ^Traceback\ \( | \b[A-Z]\w*(Error|Exception): | ^ERROR: | ^not\ ok\b | [Aa]ssertion.*\ failed | ^\s*(●|✕|×)\s",
);
/// The words by which such lines are found in the middle of a huge output. Each has at least four bytes.
const FAILURE_WORDS: [&str; 10] =
    ["error", "Error", "ERROR", "Exception", "panic", "FAIL", "Traceback", "not ok", "● ", "E   "];
/// Words that noise has too. They are shown only where there is nothing better.
static SUSPICIOUS: Pattern = Pattern::new(r"(?i)\b(error|fail|failed|failure|fatal|exception)\b");

pub(crate) fn announces_failure(line: &str) -> bool {
    FAILURE.matches(line)
}

/// Reads the output of one run of a check.
///
/// Of a huge output, only the start, the end and the passages around failures and summaries are read. Its test results
/// are then incomplete, and of the other lines only their number counts towards its fingerprint.
pub struct OutputDigest {
    skimmer: Skimmer,
    findings: Findings,
}

impl Default for OutputDigest {
    fn default() -> Self {
        let words = FAILURE_WORDS.into_iter().chain(runners::key_words());
        Self { skimmer: Skimmer::new(words), findings: Findings::default() }
    }
}

impl OutputDigest {
    /// Takes output as it was read, with its colour codes. A chunk may end anywhere.
    pub fn push_bytes(&mut self, chunk: &[u8]) {
        self.skimmer.push(chunk, &mut self.findings);
    }

    pub fn finish(self) -> Output {
        let Self { skimmer, mut findings } = self;
        skimmer.finish(&mut findings);
        let excerpt = if findings.failures.lines.is_empty() { findings.suspicious } else { findings.failures };
        Output {
            lines: findings.lines,
            tail: findings.tail.into(),
            failures: excerpt.lines,
            fingerprint: findings.fingerprint,
            tests: findings.runners.finish(),
            diagnostics: findings.diagnostics.finish(),
        }
    }
}

/// What the lines that were read have shown.
#[derive(Default)]
struct Findings {
    lines: u64,
    tail: VecDeque<String>,
    failures: Excerpt,
    suspicious: Excerpt,
    fingerprint: u64,
    runners: Runners,
    diagnostics: Diagnostics,
}

impl Sink for Findings {
    fn line(&mut self, line: &str) {
        self.failures.offer(self.lines, line, &FAILURE);
        if self.failures.lines.is_empty() {
            self.suspicious.offer(self.lines, line, &SUSPICIOUS);
        }
        self.runners.push(line);
        // What a test prints may look like a compiler's error, but it is not one.
        if self.runners.is_in_a_run() {
            self.diagnostics.end();
        } else {
            self.diagnostics.push(line);
        }
        let steady = volatile::remove(line);
        if !steady.is_empty() {
            // A sum, because parallel tests report in any order.
            self.fingerprint = self.fingerprint.wrapping_add(short_hash(&steady));
        }
        if self.tail.len() == TAIL_LINES {
            self.tail.pop_front();
        }
        self.tail.push_back(text::clip_middle(line, MAX_LINE_BYTES).replace('\n', " "));
        self.lines += 1;
    }

    fn gap(&mut self, lines: u64) {
        self.lines += lines;
        self.fingerprint = self.fingerprint.wrapping_add(lines);
        self.tail.clear();
        self.failures.context_left = 0;
        self.suspicious.context_left = 0;
        self.runners.note_gap();
        self.diagnostics.end();
    }
}

#[derive(Default)]
struct Excerpt {
    lines: Vec<(u64, String)>,
    shapes: HashSet<u64>,
    context_left: usize,
}

impl Excerpt {
    fn offer(&mut self, number: u64, line: &str, marker: &Pattern) {
        if self.lines.len() >= MAX_FAILURE_LINES || line.trim().is_empty() {
            return;
        }
        // Noise that repeats one alarming line with a new number must not crowd out the real failure.
        let shape = || text::fingerprint(&line.replace(|c: char| c.is_ascii_digit(), ""));
        if marker.matches(line) && self.shapes.insert(shape()) {
            self.context_left = CONTEXT_LINES + 1;
        }
        if self.context_left > 0 {
            self.context_left -= 1;
            let at = marker.find(line).unwrap_or(0);
            let from = if line.len() > MAX_LINE_BYTES { at.saturating_sub(MAX_LINE_BYTES / 4) } else { 0 };
            self.lines.push((number, text::clip(&line[line.floor_char_boundary(from)..], MAX_LINE_BYTES).into()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(text: &str) -> Output {
        let mut digest = OutputDigest::default();
        digest.push_bytes(text.as_bytes());
        digest.finish()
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
            ("dial 127.0.0.1:40071, localhost:33333", "dial 127.0.0.1:39671, localhost:51234"),
            ("Run options: --seed 50102", "Run options: --seed 7"),
            ("Finished in 0.004s, 898.23 runs/s.", "Finished in 0.002s, 1702.5 runs/s."),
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
            ("dial localhost:8080", "dial localhost:8081"),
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
