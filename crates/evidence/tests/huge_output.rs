//! Digests outputs that are too large to be read line by line.

use lookout_core::Output;
use lookout_evidence::OutputDigest;

fn digest(text: &str, chunk_bytes: usize) -> Output {
    let mut digest = OutputDigest::default();
    text.as_bytes().chunks(chunk_bytes).for_each(|chunk| digest.push_bytes(chunk));
    digest.finish()
}

fn noise(lines: usize) -> String {
    "just a line\n".repeat(lines)
}

#[test]
fn failures_and_summaries_in_the_middle_are_found_wherever_a_read_ends() {
    let runs = [
        include_str!("runners/cargo/several-colour.txt"),
        include_str!("runners/ctest/several-colour.txt"),
        include_str!("runners/jest/several-colour.txt"),
        include_str!("runners/minitest/several-colour.txt"),
        include_str!("runners/mocha/several-colour.txt"),
        include_str!("runners/nextest/several-colour.txt"),
        include_str!("runners/node/several-colour.txt"),
        include_str!("runners/pytest/several-colour.txt"),
        include_str!("runners/rspec/several-colour.txt"),
        include_str!("runners/unittest/several.txt"),
        include_str!("runners/vitest/several-colour.txt"),
        include_str!("runners/go/several.txt"),
    ];
    let whole = digest(&runs.join(&noise(20)), 4096).tests.unwrap();
    let text = format!("{}{}{}last\n", noise(20_000), runs.join(&noise(20_000)), noise(20_000));
    let output = digest(&text, 1 << 16);
    let found = output.tests.as_ref().unwrap();
    assert_eq!((&found.runners, found.counts.failed), (&whole.runners, whole.counts.failed));
    assert!(whole.complete && !found.complete);
    assert_eq!((output.lines, output.tail.last().unwrap().as_str()), (text.lines().count() as u64, "last"));
    let (number, _) = output.failures.iter().find(|(_, line)| line == "  left: 1207").unwrap();
    assert_eq!(text.lines().nth(*number as usize), Some("  left: 1207"));
    for chunk_bytes in [1009, usize::MAX] {
        assert_eq!(digest(&text, chunk_bytes), output);
    }
}

#[test]
fn noise_that_looks_like_failures_does_not_hide_one_of_another_kind() {
    let noise = "ERROR: retry\n".repeat(110_000);
    let output = digest(&format!("{noise}thread 'tax' panicked at src/tax.rs:9:5:\n{noise}"), 1 << 16);
    assert!(output.failures.iter().any(|(_, line)| line.contains("src/tax.rs:9:5")));
}

#[test]
fn tests_that_are_counted_line_by_line_are_not_undercounted() {
    let tests = "=== RUN   TestA\n--- PASS: TestA (0.00s)\n".repeat(110_000);
    let found = digest(&format!("{tests}PASS\nok  \tshop\t0.1s\n"), 1 << 16).tests.unwrap();
    assert_eq!((found.counts.passed, found.complete, found.idle_runners.len()), (None, false, 0));
}

#[test]
fn output_without_line_feeds_keeps_its_end() {
    for filler in ["é".repeat(5 << 20), "10%\r".repeat(300_000)] {
        let output = digest(&format!("{filler} the end"), 1 << 16);
        assert!(output.tail.concat().ends_with("the end"));
    }
}
