//! Digests the recorded output of real compilers and linters, in `diagnostics/`.
//!
//! The recordings are of rustc and clippy 1.95, gcc 12, go 1.19, tsc 5.9, mypy 2.5, ruff 0.17 and eslint 8.57.

use std::{fs, path::Path};

use lookout_core::Problem;
use lookout_evidence::OutputDigest;

fn recording(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/diagnostics/{name}.txt"))).unwrap()
}

fn diagnostics(text: &str) -> Vec<Problem> {
    let mut digest = OutputDigest::default();
    digest.push_bytes(text.as_bytes());
    digest.finish().diagnostics
}

#[test]
fn each_error_has_its_place_and_its_text_and_a_warning_counts_only_alone() {
    const GCC: &[(&str, &str)] = &[("cart.c:3", "return missing;"), ("cart.c:5", "fatal error: gone.h")];
    const RUFF: &[(&str, &str)] = &[("cart.py:1", "F401"), ("cart.py:4", "F821 Undefined name `missing`")];
    const TSC: &[(&str, &str)] = &[("cart.ts:1", "error TS2322"), ("cart.ts:2", "Types of parameters")];
    let table: [(&str, &[(&str, &str)]); 14] = [
        ("../runners/cargo/broken", &[("src/lib.rs:12", "expected `u32`, found `&str`"), ("src/lib.rs:13", "E0425")]),
        ("clippy", &[("src/lib.rs:1", "unneeded `return`"), ("src/lib.rs:1", "writing `&Vec`")]),
        ("gcc", GCC),
        ("gcc-colour", GCC),
        ("gcc-warning", &[("cart.c:2", "warning: unused variable")]),
        ("go-build", &[("cart.go:4", "undefined: missing")]),
        ("go-vet", &[("cart.go:3", "wrong type")]),
        ("go-vet-broken", &[("cart.go:4", "undeclared name")]),
        ("tsc", TSC),
        ("tsc-pretty", TSC),
        ("mypy", &[("cart.py:3", "[return-value]"), ("cart.py:4", "[name-defined]")]),
        ("ruff", RUFF),
        ("ruff-concise", RUFF),
        ("eslint", &[("/home/dev/shop/cart.js:2", "'missing' is not defined no-undef")]),
    ];
    for (name, expected) in table {
        let found = diagnostics(&recording(name));
        assert_eq!(found.len(), expected.len(), "{name}: {found:#?}");
        for (problem, (place, words)) in found.iter().zip(expected) {
            assert!(problem.name == *place && problem.message.contains(words), "{name}: {problem:#?}");
        }
        assert_eq!(diagnostics(&recording(name).repeat(2)), found, "{name} twice");
    }
}

#[test]
fn stack_frames_logs_and_what_a_test_prints_are_not_diagnostics() {
    for text in [
        "    a_test.go:8: error: no database\n    at run (cart.js:3:4)\ntest_shop.py:6: AssertionError",
        "main.go:12: error connecting\n2026-12-26T10:20:30: error: late\n10.0.0.1:80: error: refused",
        "note: defined here\n  --> src/lib.rs:3:4",
        "running 1 test\ncart.c:3:1: error: as expected\ntest result: ok. 1 passed; 0 failed",
    ] {
        assert_eq!(diagnostics(text), [], "{text}");
    }
}

#[test]
fn the_first_fifty_errors_are_kept_however_many_warnings_came_before() {
    let lines = |level: &str| (1..100).map(|n| format!("a.c:{n}: {level}: no\n")).collect::<String>();
    let found = diagnostics(&(lines("warning") + &lines("error")));
    assert_eq!((found.len(), found[49].name.as_str(), found[49].message.as_str()), (50, "a.c:50", "error: no"));
}

#[test]
fn no_output_causes_a_panic_or_an_unbounded_diagnostic() {
    let samples = ["clippy", "gcc-colour", "go-vet", "tsc", "ruff", "eslint"].map(recording);
    lookout_fuzz::text(&samples.each_ref().map(String::as_str), |text| {
        let found = diagnostics(text);
        assert!(found.len() <= 50 && found.iter().all(|problem| problem.message.len() <= 600));
        !found.is_empty()
    });
}
