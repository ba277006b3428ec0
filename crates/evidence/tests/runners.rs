//! Digests the recorded output of real test runners, in `runners/`.
//!
//! The recordings are of cargo 1.95, nextest 0.9.132, pytest 9.2, Python 3.11, go 1.26, jest 30.5 and vitest 5.1, with
//! colour codes removed and paths replaced. `fail-again` and `fail-rebuilt` are later runs of the failure in `fail`.
//! In `fail-other` the same test fails with another value.

use std::{fs, path::Path};

use lookout_core::Output;
use lookout_evidence::OutputDigest;

/// A folder of recordings, the runner's name in warnings, and the words that tell what went wrong.
const RUNNERS: [(&str, &str, &str); 7] = [
    ("cargo", "cargo test", "left: 3"),
    ("nextest", "nextest", "left: 3"),
    ("pytest", "pytest", "assert 3 == 4"),
    ("unittest", "unittest", "AssertionError: 3 != 4"),
    ("go", "go test", "got 3, want 4"),
    ("jest", "jest", "Received: 3"),
    ("vitest", "vitest", "expected 3 to be 4"),
];

struct Recording {
    name: String,
    output: Output,
    idle_runners: Vec<String>,
}

/// The recordings whose names start with `prefix`, of which there is at least one.
fn recordings(folder: &str, prefix: &str) -> Vec<Recording> {
    let mut found = Vec::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/runners").join(folder)).unwrap() {
        let entry = entry.unwrap();
        let name = entry.file_name().into_string().unwrap();
        if name.starts_with(prefix) {
            let mut digest = OutputDigest::default();
            fs::read_to_string(entry.path()).unwrap().lines().for_each(|line| digest.push(line));
            let (output, idle_runners) = digest.finish();
            found.push(Recording { name: format!("{folder}/{name}"), output, idle_runners });
        }
    }
    assert!(!found.is_empty(), "{folder}/{prefix}");
    found
}

#[test]
fn a_run_with_tests_is_no_warning_even_beside_an_empty_section() {
    for (folder, ..) in RUNNERS {
        for run in recordings(folder, "pass").into_iter().chain(recordings(folder, "fail")) {
            assert!(run.idle_runners.is_empty(), "{}: {:?}", run.name, run.idle_runners);
        }
    }
}

#[test]
fn a_run_without_tests_names_its_runner() {
    for (folder, runner, _) in RUNNERS {
        for run in recordings(folder, "none") {
            assert_eq!(run.idle_runners, [runner], "{}", run.name);
        }
    }
}

#[test]
fn the_failure_lines_hold_what_went_wrong() {
    for (folder, _, words) in RUNNERS {
        let failures = &recordings(folder, "fail.")[0].output.failures;
        assert!(failures.iter().any(|(_, line)| line.contains(words)), "{folder}: {failures:#?}");
    }
}

#[test]
fn only_the_same_failure_has_the_same_fingerprint() {
    for (folder, ..) in RUNNERS {
        let first = recordings(folder, "fail.")[0].output.fingerprint;
        for run in recordings(folder, "fail-") {
            assert_eq!(run.output.fingerprint == first, !run.name.contains("other"), "{}", run.name);
        }
    }
}
