//! Reads JUnit reports. Those in `junit/` were written by pytest 9.2, nextest 0.9.143, ctest 4.5 and Node 20.20.

use std::{
    fs::{self, File},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use lookout_core::{TestCounts, TestResults};
use lookout_evidence::junit::{self, JunitError};
use nix::{sys::stat::Mode, unistd::mkfifo};

fn recorded(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/junit/{name}.xml"))
}

fn read(xml: impl AsRef<[u8]>) -> Result<TestResults, JunitError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("report.xml");
    fs::write(&path, xml).unwrap();
    junit::read(&[path]).map(Option::unwrap)
}

fn counts([passed, failed, skipped]: [u64; 3]) -> TestCounts {
    TestCounts { passed: Some(passed), failed, skipped }
}

#[test]
fn real_reports_give_their_counts_and_failures() {
    for (name, expected, failing) in [
        (
            "pytest",
            [2, 3, 2],
            vec![
                ("test_shop.TestServer::test_reaches[a - b.c]", "cannot reach"),
                ("test_shop::test_refund", "assert 1207 == 1206"),
                ("test_shop::test_saves", "no database"),
            ],
        ),
        (
            "nextest",
            [3, 4, 0],
            vec![
                ("shop::tests::refund", "left: 1207\n right: 1206"),
                ("shop::tests::server", "Error: \"cannot reach"),
                ("shop::api::dies", "SIGABRT"),
                ("shop::api::rejects", "did not panic"),
            ],
        ),
        ("ctest", [1, 2, 2], vec![("refund", "got 1207, want 1206"), ("reaches the server", "SEGFAULT")]),
        (
            "node",
            [2, 2, 2],
            vec![
                ("test::refund rounds down", "1207 !== 1206\nat /home/dev/shop/cart.test.js:4"),
                ("test::reaches the server", "cannot reach"),
            ],
        ),
    ] {
        let found = junit::read(&[recorded(name)]).unwrap().unwrap();
        assert_eq!((found.counts, found.failing.len()), (counts(expected), failing.len()), "{name}");
        assert!(found.complete && found.last_summary_failed && found.runners == ["JUnit"], "{name}");
        for (problem, (test, words)) in found.failing.iter().zip(failing) {
            assert!(problem.name == test && problem.message.contains(words), "{name}: {problem:#?}");
        }
        let from_windows = format!("\u{feff}{}", fs::read_to_string(recorded(name)).unwrap().replace('\n', "\r\n"));
        assert_eq!(read(from_windows).unwrap(), found, "{name}");
    }
}

#[test]
fn several_files_are_one_run() {
    let found = junit::read(&[recorded("pytest"), recorded("ctest")]).unwrap().unwrap();
    assert_eq!((found.counts, found.failing.len()), (counts([3, 5, 4]), 5));
    assert_eq!(junit::read(&[]).unwrap(), None);
}

#[test]
fn nested_suites_are_read_and_their_claimed_totals_are_not() {
    let case = "<testcase name='a &lt; b'><error><![CDATA[1 < 2]]>&#33;</error></testcase>";
    let found =
        read(format!("<testsuite tests='9'><testsuite><testsuite>{case}</testsuite></testsuite></testsuite>")).unwrap();
    assert_eq!(found.counts, counts([0, 1, 0]));
    assert_eq!((found.failing[0].name.as_str(), found.failing[0].message.as_str()), ("a < b", "1 < 2!"));
    assert_eq!(read("<testsuites tests='9'/>").unwrap().idle_runners, ["JUnit"]);
    assert!(
        !read("<testsuite><testcase><error message='collection failure'/></testcase></testsuite>").unwrap().complete
    );
}

#[test]
fn entities_are_not_expanded_and_long_texts_are_cut() {
    let (entities, long) = ("<!DOCTYPE a [<!ENTITY a 'boom'><!ENTITY b '&a;&a;&a;'>]>", "é".repeat(100_000));
    let case = format!("<testcase name='{long}'><failure message='&b;'>&b;\n{long}</failure></testcase>");
    let problem = read(format!("{entities}<testsuite>{case}</testsuite>")).unwrap().failing.remove(0);
    assert!(problem.message.starts_with("&b;\né") && problem.message.len() <= 600 && problem.name.len() <= 400);
}

#[test]
fn a_bad_report_is_an_error_that_names_the_file() {
    for (xml, words) in [
        (String::new(), "does not start with"),
        ("<html/>".into(), "does not start with"),
        ("<testsuite><testcase name='a'/>".into(), "ends before"),
        ("<testsuite><testcase></testsuite>".into(), "not well-formed"),
        ("<testsuite><testcase name=a/></testsuite>".into(), "not well-formed"),
        ("<testsuite>".repeat(1000), "nested more than 100"),
        (format!("<testsuite>{}</testsuite>", "x".repeat(17 << 20)), "larger than 16 MiB"),
    ] {
        let error = read(xml).unwrap_err().to_string();
        assert!(error.contains(words) && error.contains("report.xml"), "{error}");
    }
}

#[test]
fn only_a_regular_file_of_a_bounded_size_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    mkfifo(&path("fifo"), Mode::S_IRWXU).unwrap();
    symlink(recorded("pytest"), path("link")).unwrap();
    File::create(path("huge")).unwrap().set_len(1 << 32).unwrap();
    for (name, words) in [("fifo", "not a regular"), ("link", "not a regular"), ("huge", "64 MiB"), ("gone", "No such")]
    {
        let error = junit::read(&[path(name)]).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn no_report_causes_a_panic() {
    let samples = [include_str!("junit/pytest.xml"), include_str!("junit/ctest.xml"), include_str!("junit/node.xml")];
    lookout_fuzz::bytes(&samples, |xml| read(xml).is_ok());
}
