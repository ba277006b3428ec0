//! Outputs that hold more than one run, one after the other or one inside the other.

use lookout_evidence::add_results;

use crate::{SUITES, Suite, counts, digest, recording, results};

#[test]
fn any_two_runs_in_one_output_add_up_as_two_checks_do() {
    let mut names = vec!["node/several-spec".to_owned(), "pytest/no-short-summary".to_owned()];
    for Suite { folder, .. } in SUITES {
        names.extend([format!("{folder}/several"), format!("{folder}/pass")]);
    }
    for first in &names {
        for second in &names {
            let together = digest(&(recording(first) + &recording(second))).tests;
            assert_eq!(together, add_results(Some(results(first)), Some(results(second))), "{first}, {second}");
        }
    }
}

#[test]
fn a_sum_keeps_what_each_part_showed() {
    let sum = |first, second| add_results(Some(results(first)), Some(results(second))).unwrap();
    let repeated = sum("pytest/several", "pytest/several-again");
    assert_eq!((repeated.counts, repeated.failing.len(), repeated.complete), (counts([4, 6, 4]), 3, true));
    let mixed = sum("jest/stopped", "mocha/none");
    assert_eq!((mixed.runners, mixed.idle_runners), (vec!["jest".into(), "mocha".into()], vec!["mocha".into()]));
    assert!(!mixed.complete && !mixed.last_summary_failed);
    assert!(sum("jest/none", "jest/pass").idle_runners.is_empty());
    assert_eq!(sum("go/pass", "jest/pass").counts.passed, None);
    assert_eq!(add_results(Some(results("go/fail")), None), Some(results("go/fail")));
    assert_eq!(add_results(None, None), None);
}

#[test]
fn a_run_that_a_test_printed_does_not_count() {
    for (outer, before) in [
        ("cargo/several", "logged noise\n"),
        ("nextest/several", "    logged noise\n"),
        ("pytest/several", "Ran 3 tests in 0.001s\n"),
        ("go/several-verbose", "--- PASS: TestAdds"),
        ("vitest/several", "logged noise\n"),
        ("minitest/several", "Finished in"),
        ("ctest/several", "    Start 3"),
    ] {
        for inner in ["cargo/fail", "pytest/fail", "unittest/fail", "jest/fail", "rspec/several", "mocha/several"] {
            let text = recording(outer).replacen(before, &(recording(inner) + before), 1);
            assert_ne!(text, recording(outer));
            let (found, alone) = (digest(&text).tests.unwrap(), results(outer));
            assert_eq!((found.runners, found.counts), (alone.runners, alone.counts), "{inner} in {outer}");
            assert_eq!(found.failing.len(), alone.failing.len(), "{inner} in {outer}");
        }
    }
}

#[test]
fn a_runner_that_was_killed_does_not_hide_the_next() {
    let killed: String = recording("pytest/several").split_inclusive('\n').take(8).collect();
    assert_eq!(digest(&killed).tests, None);
    let found = digest(&(killed + &recording("jest/several"))).tests.unwrap();
    assert_eq!((found.counts, found.failing.len(), found.complete), (counts([2, 2, 2]), 2, false));
}
