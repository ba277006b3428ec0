//! Digests the recorded output of real test runners, in the folders beside this file.
//!
//! The recordings are of cargo 1.95, nextest 0.9.132 and 0.9.143, pytest 9.2, Python 3.11, go 1.19 and 1.26, jest 29.7
//! and 30.5, vitest 4.1 and 5.1, mocha 10.8, Node 20.20, RSpec 3.12, Minitest 5.17 and ctest 4.5, with paths replaced.
//!
//! Those that start with `several` are one suite with several failures, run in different ways. `several-again` differs
//! from `several` only by chance: in its seed, order, ports and timings. In the same way, `fail-again` and
//! `fail-rebuilt` are later runs of `fail`. In `fail-other` the same test fails with another value.

mod sums;

use std::{collections::BTreeMap, fs, path::Path};

use lookout_core::{Output, TestCounts, TestResults};
use lookout_evidence::OutputDigest;

/// A failing test's name, and a telling part of its message.
type Failing = &'static [(&'static str, &'static str)];

/// What the `several` recordings in a folder show.
struct Suite {
    folder: &'static str,
    runner: &'static str,
    /// Passed, failed and skipped.
    counts: [u64; 3],
    failing: Failing,
}

const SUITES: [Suite; 12] = [
    Suite {
        folder: "cargo",
        runner: "cargo test",
        counts: [2, 4, 1],
        failing: &[
            ("tests::refund", "src/lib.rs:8:53:\nassertion `left == right` failed\n  left: 1207\n right: 1206"),
            ("tests::server", "cannot reach"),
            ("api::rejects", "did not panic"),
            ("src/lib.rs - one", "left: 1"),
        ],
    },
    Suite {
        folder: "nextest",
        runner: "nextest",
        counts: [2, 3, 1],
        failing: &[
            ("shop tests::refund", "left: 1207\n right: 1206"),
            ("shop tests::server", "cannot reach"),
            ("shop::api rejects", "did not panic"),
        ],
    },
    Suite {
        folder: "pytest",
        runner: "pytest",
        counts: [2, 3, 2],
        failing: &[
            ("test_shop.py::test_refund", "assert 1207 == 1206\nat test_shop.py:6"),
            ("test_shop.py::TestServer::test_reaches[a - b.c]", "ConnectionError: cannot reach"),
            ("test_shop.py::test_saves", "no database"),
        ],
    },
    Suite {
        folder: "unittest",
        runner: "unittest",
        counts: [1, 2, 2],
        failing: &[
            ("test_shop.Shop.test_refund", "1207 != 1206\nat /home/dev/shop/test_shop.py:6"),
            ("test_shop.Shop.test_server", "cannot reach"),
        ],
    },
    Suite {
        folder: "go",
        runner: "go test",
        counts: [3, 3, 1],
        failing: &[
            ("shop/cart.TestRefund", "a_test.go:4: got 1207, want 1206"),
            ("shop/cart.TestServer", "EOF"),
            ("shop/tax.TestRefund/half_cent", "got 3,\n    want 4"),
        ],
    },
    Suite {
        folder: "jest",
        runner: "jest",
        counts: [2, 2, 2],
        failing: &[
            ("cart.test.js › cart › refund rounds down", "Expected: 1206\nReceived: 1207\nat cart.test.js:4"),
            ("server.test.js › reaches the server", "cannot reach"),
        ],
    },
    Suite {
        folder: "vitest",
        runner: "vitest",
        counts: [2, 2, 2],
        failing: &[
            ("cart.test.js > cart > refund rounds down", "- 1206\n+ 1207\nat cart.test.js:4"),
            ("server.test.js > reaches the server", "cannot reach"),
        ],
    },
    Suite {
        folder: "mocha",
        runner: "mocha",
        counts: [2, 2, 2],
        failing: &[("cart refund rounds down", "1207 !== 1206"), ("reaches the server", "at server.test.js:3")],
    },
    Suite {
        folder: "node",
        runner: "node --test",
        counts: [2, 2, 2],
        failing: &[
            ("cart.test.js > cart > refund rounds down", "1207 !== 1206\nat /home/dev/shop/cart.test.js:4"),
            ("server.test.js > reaches the server", "cannot reach"),
        ],
    },
    Suite {
        folder: "rspec",
        runner: "RSpec",
        counts: [1, 2, 2],
        failing: &[
            ("spec/cart_spec.rb: Cart refund rounds down", "got: 1207"),
            ("spec/cart_spec.rb: Cart reaches the server", "at spec/cart_spec.rb:4"),
        ],
    },
    Suite {
        folder: "minitest",
        runner: "Minitest",
        counts: [1, 2, 1],
        failing: &[
            ("ShopTest#test_refund", "Expected: 1206\n  Actual: 1207\nat shop_test.rb:4"),
            ("ShopTest#test_server", "IOError: cannot reach"),
        ],
    },
    Suite {
        folder: "ctest",
        runner: "ctest",
        counts: [1, 2, 2],
        failing: &[("refund", "got 1207, want 1206"), ("reaches the server", "SEGFAULT")],
    },
];

fn recording(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/runners/{name}.txt"))).unwrap()
}

/// The names of the recordings in a folder that start with `prefix`, of which there is at least one.
fn recordings(folder: &str, prefix: &str) -> Vec<String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/runners").join(folder)).unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        if file.starts_with(prefix) {
            found.push(format!("{folder}/{}", file.trim_end_matches(".txt")));
        }
    }
    assert!(!found.is_empty(), "{folder}/{prefix}");
    found.sort();
    found
}

fn digest(text: &str) -> Output {
    let mut digest = OutputDigest::default();
    digest.push_bytes(text.as_bytes());
    digest.finish()
}

fn results(name: &str) -> TestResults {
    digest(&recording(name)).tests.unwrap_or_else(|| panic!("{name} was not recognised"))
}

fn counts([passed, failed, skipped]: [u64; 3]) -> TestCounts {
    TestCounts { passed: Some(passed), failed, skipped }
}

fn fingerprints(name: &str) -> BTreeMap<String, u64> {
    results(name).failing.into_iter().map(|problem| (problem.name, problem.fingerprint)).collect()
}

#[track_caller]
fn assert_failing(name: &str, results: &TestResults, expected: Failing) {
    assert_eq!(results.failing.len(), expected.len(), "{name}: {:#?}", results.failing);
    for (test, words) in expected {
        let found = results.failing.iter().find(|problem| problem.name == *test);
        let message = &found.unwrap_or_else(|| panic!("{name} lacks {test}: {:#?}", results.failing)).message;
        assert!(message.contains(words), "{name}, {test}: {message}");
        for unwanted in ["logged noise", "BACKTRACE", "node:internal", "test result:", "\x1b"] {
            assert!(!message.contains(unwanted), "{name}, {test}: {message}");
        }
    }
}

#[test]
fn a_suite_gives_the_same_results_whether_quiet_verbose_or_coloured() {
    for suite in SUITES {
        for name in recordings(suite.folder, "several") {
            let found = results(&name);
            let mut expected = counts(suite.counts);
            if suite.folder == "go" && !name.ends_with("verbose") {
                expected = TestCounts { passed: None, skipped: 0, ..expected };
            }
            assert_eq!(
                (found.runners.as_slice(), found.counts),
                ([suite.runner.to_owned()].as_slice(), expected),
                "{name}"
            );
            assert!(found.complete && found.last_summary_failed && found.idle_runners.is_empty(), "{name}: {found:#?}");
            assert_failing(&name, &found, suite.failing);
            assert_eq!(digest(&recording(&name)).diagnostics, [], "{name}");
        }
    }
}

#[test]
fn another_seed_port_or_timing_changes_no_fingerprint() {
    for Suite { folder, .. } in SUITES {
        let (first, second) = (format!("{folder}/several"), format!("{folder}/several-again"));
        assert_ne!(recording(&first), recording(&second));
        assert_eq!(fingerprints(&first), fingerprints(&second), "{folder}");
    }
}

#[test]
fn only_the_same_failure_has_the_same_fingerprint() {
    for folder in ["cargo", "nextest", "pytest", "unittest", "go", "jest", "vitest"] {
        let first = format!("{folder}/fail");
        for name in recordings(folder, "fail-") {
            let is_same = !name.contains("other");
            assert_eq!(fingerprints(&name) == fingerprints(&first), is_same, "{name}");
            assert_eq!(
                digest(&recording(&name)).fingerprint == digest(&recording(&first)).fingerprint,
                is_same,
                "{name}"
            );
        }
    }
}

#[test]
fn the_failure_lines_hold_what_went_wrong() {
    for (folder, words) in [
        ("cargo", "left: 3"),
        ("nextest", "left: 3"),
        ("pytest", "assert 3 == 4"),
        ("unittest", "AssertionError: 3 != 4"),
        ("go", "got 3, want 4"),
        ("jest", "Received: 3"),
        ("vitest", "expected 3 to be 4"),
    ] {
        let failures = digest(&recording(&format!("{folder}/fail"))).failures;
        assert!(failures.iter().any(|(_, line)| line.contains(words)), "{folder}: {failures:#?}");
    }
}

#[test]
fn a_passing_run_is_not_idle_even_beside_an_empty_section() {
    for Suite { folder, .. } in SUITES {
        for name in recordings(folder, "pass") {
            let found = results(&name);
            let passed = match folder {
                "go" if name != "go/pass-verbose" => None,
                "go" | "mocha" | "node" | "rspec" | "minitest" | "ctest" => Some(1),
                _ => Some(2),
            };
            assert_eq!((found.counts.passed, found.counts.failed), (passed, 0), "{name}");
            assert!(found.complete && !found.last_summary_failed && found.idle_runners.is_empty(), "{name}: {found:?}");
        }
    }
}

#[test]
fn a_run_that_has_no_tests_or_skips_them_all_names_its_runner() {
    for Suite { folder, runner, .. } in SUITES {
        for name in recordings(folder, "none") {
            let found = results(&name);
            assert_eq!(found.idle_runners, [runner], "{name}");
            assert_eq!((found.counts.passed, found.counts.failed), (Some(0), 0), "{name}");
        }
        assert!(results(&format!("{folder}/none-skipped")).counts.skipped > 0, "{folder}");
    }
}

#[test]
fn a_run_that_stopped_early_or_did_not_load_is_incomplete() {
    for (name, expected, failing) in [
        ("cargo/stopped", [1, 2, 1], "tests::refund"),
        ("cargo/crashed", [0, 1, 0], "cargo test --test dies"),
        ("nextest/stopped", [1, 1, 1], "shop tests::refund"),
        ("pytest/stopped", [0, 1, 0], "test_shop.py::TestServer::test_reaches[a - b.c]"),
        ("pytest/broken", [0, 1, 0], "test_broken.py"),
        ("unittest/broken", [0, 1, 0], "test_shop"),
        ("go/crashed-verbose", [1, 1, 0], "shop/util.TestDies"),
        ("jest/stopped", [1, 1, 2], "cart.test.js › cart › refund rounds down"),
        ("jest/broken", [1, 2, 2], "server.test.js"),
        ("vitest/stopped", [1, 1, 2], "cart.test.js > cart > refund rounds down"),
        ("vitest/broken", [1, 2, 2], "server.test.js"),
        ("mocha/hook", [0, 1, 0], "db \"before all\" hook for \"saves\""),
        ("node/broken", [0, 1, 0], "server.test.js"),
        ("node/broken-spec", [0, 1, 0], "server.test.js"),
        ("rspec/broken", [0, 1, 0], "spec/broken_spec.rb"),
        ("ctest/stopped", [1, 1, 0], "refund"),
    ] {
        let found = results(name);
        assert_eq!((found.counts, found.complete), (counts(expected), false), "{name}");
        let problem = found.failing.iter().find(|problem| problem.name == failing).expect(name);
        assert!(!name.contains("broken") || problem.message.contains("missing"), "{name}: {problem:?}");
    }
    for (name, failing) in
        [("go/broken", &[("shop/tax", "build failed")]), ("go/crashed", &[("shop/util.TestDies", "nil map")])]
    {
        assert!(!results(name).complete, "{name}");
        assert_failing(name, &results(name), failing);
    }
    assert!(!results("vitest/unhandled").complete);
    for name in ["cargo/broken", "nextest/broken", "mocha/broken", "minitest/broken"] {
        assert_eq!(digest(&recording(name)).tests, None, "{name}");
    }
}

#[test]
fn less_common_reports_are_read_too() {
    const PYTEST: Failing = &[
        ("test_shop.py::test_refund", "assert 1207 == 1206"),
        ("test_shop.py::TestServer::test_reaches[a - b.c]", "ConnectionError"),
        ("test_shop.py::test_saves", "no database"),
    ];
    let table: [(&str, [u64; 3], Failing); 17] = [
        ("cargo/nocapture", [1, 2, 1], &[("tests::refund", "left: 1207"), ("tests::server", "")]),
        ("cargo/backtrace", [0, 1, 0], &[("tests::refund", "right: 1206")]),
        (
            "nextest/retried",
            [3, 4, 1],
            &[
                ("shop tests::refund", "left: 1207"),
                ("shop tests::server", "cannot reach"),
                ("shop::api dies", "SIGABRT"),
                ("shop::api rejects", "did not panic"),
            ],
        ),
        ("pytest/native", [2, 3, 2], PYTEST),
        ("pytest/no-traceback", [2, 3, 2], PYTEST),
        ("pytest/no-short-summary", [2, 3, 2], PYTEST),
        ("pytest/uncaptured", [0, 1, 0], &[("test_shop.py::test_refund", "assert 1207 == 1206")]),
        ("unittest/subtests", [1, 1, 0], &[("sub.Shop.test_each", "0 != 9")]),
        ("unittest/stopped", [1, 1, 2], &[("test_shop.Shop.test_refund", "1207 != 1206")]),
        (
            "jest/repeated",
            [2, 2, 2],
            &[
                ("cart.test.js › cart › refund rounds down", "1207"),
                ("server.test.js › reaches the server", "cannot reach"),
            ],
        ),
        (
            "vitest/grouped",
            [0, 2, 0],
            &[("server.test.js > same 1", "no database"), ("server.test.js > same 2", "no database")],
        ),
        ("mocha/stopped", [1, 1, 0], &[("reaches the server", "cannot reach")]),
        ("node/subtests", [1, 2, 0], &[("one.js > outer > inner # 1", "no database")]),
        ("node/subtests-spec", [1, 2, 0], &[("one.js > outer > inner # 1", "no database")]),
        ("rspec/stopped", [1, 1, 0], &[("spec/cart_spec.rb: Cart refund rounds down", "got: 1207")]),
        ("ctest/no-output", [1, 2, 2], &[("refund", ""), ("reaches the server", "SEGFAULT")]),
        ("ctest/broken", [0, 1, 0], &[("unbuilt", "Not Run")]),
    ];
    for (name, expected, failing) in table {
        let found = results(name);
        // Without `--no-fail-fast`, cargo runs no further target.
        assert_eq!((found.counts, found.complete), (counts(expected), !name.starts_with("cargo")), "{name}");
        assert_failing(name, &found, failing);
    }
}

#[test]
fn a_summary_without_its_failures_is_incomplete() {
    for (name, lines) in [("cargo/fail", 3), ("pytest/several", 1), ("jest/several", 5), ("minitest/several", 3)] {
        let text = recording(name);
        let tail: Vec<&str> = text.lines().skip(text.lines().count() - lines).collect();
        let found = digest(&tail.join("\n")).tests.expect(name);
        assert_eq!((found.counts, found.complete), (results(name).counts, false), "{name}");
    }
}

#[test]
fn failures_beyond_the_bound_are_counted_but_not_named() {
    let tests: String = (0..1500).map(|n| format!("--- FAIL: Test{n} (0.00s)\n    a_test.go:3: no\n")).collect();
    let found = digest(&format!("{tests}FAIL\nFAIL\tshop\t0.1s\n")).tests.unwrap();
    assert_eq!((found.counts.failed, found.failing.len(), found.complete), (1500, 1000, false));
}

#[test]
fn prose_and_logs_are_not_a_runner() {
    for text in [
        "ok so 3 tests passed in the end\nFAIL: could not connect\nFAILED to start\nOK",
        "Ran 3 migrations in 0.5s\n\nOK",
        "Ran 3 tests in 0.5s",
        "checked 12 files in 0.31s\n12 files in 0.31s\n2 errors in 0.31s",
        "ok  server 0.5s\nFAIL server 0.5s\n--- FAIL: no such thing",
        "Tests: see the manual\n  5 passing cars (3s)\n      Tests  are slow",
        "Failures:\n\n  1) the first\n3 examples, 2 of them long",
        "running 3 tests\nerror: no network",
        "TAP version 13\nok 1 - a\n# tests 1\n# pass 1",
        "=== FAILURES ===\n100% tests passed, they said",
    ] {
        assert_eq!(digest(text).tests, None, "{text}");
    }
}

#[test]
fn no_output_causes_a_panic_or_an_unbounded_problem() {
    let mut names = vec!["node/several-spec".to_owned(), "go/several-verbose".to_owned()];
    for Suite { folder, .. } in SUITES {
        names.push(format!("{folder}/several"));
    }
    let samples: Vec<String> = names.iter().map(|name| recording(name)).collect();
    lookout_fuzz::text(&samples.iter().map(String::as_str).collect::<Vec<_>>(), |text| {
        let Some(found) = digest(text).tests else { return false };
        for problem in &found.failing {
            assert!(problem.name.len() <= 400 && problem.message.len() <= 600 && problem.message.lines().count() <= 8);
        }
        true
    });
}
