//! Which files are put back, for real folders and their snapshots.

use std::fs;

use lookout_workspace::{pattern::Patterns, snapshot::Snapshots};

use super::{Context, Originals};
use crate::{
    Folder,
    command::Parts,
    comparison::{Comparison, Side},
    suppressions,
};

type Files<'a> = &'a [(&'a str, &'a str)];

/// Stands for a file that is deleted.
const GONE: &str = "\0";

fn compare<T>(start: Files, edits: Files, look: impl FnOnce(&Comparison) -> T) -> T {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().canonicalize().unwrap().join("work");
    fs::create_dir(&root).unwrap();
    let snapshots = Snapshots::new(scratch.path().join("snapshots.sqlite"));
    let record = |files: Files| {
        for (path, text) in files {
            let path = root.join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            if *text == GONE { fs::remove_file(path) } else { fs::write(path, text) }.unwrap();
        }
        Folder::new(&root, &scratch.path().join("home/logs/g1"), &snapshots).record(None, &|| false).snapshot.unwrap()
    };
    let (start, now) = (record(start), record(edits));
    look(&Comparison::new(&root, &snapshots, Some(&start.id), Some(&now.snapshot)))
}

fn put_back(command: &str, start: Files, edits: Files, may_change: &[&str]) -> String {
    compare(start, edits, |comparison| {
        let parts = Parts::of(command, &|path| comparison.text(Side::Start, path));
        let paths_at_start = &comparison.paths_at_start().unwrap();
        let context = Context { paths_at_start, ran_tests_at_start: false, goal_has_runner: parts.has_runner() };
        let may_change: Vec<String> = may_change.iter().map(|&pattern| pattern.into()).collect();
        let may_change = Patterns::new(&comparison.root, &may_change).unwrap();
        let (changed, _) = Originals::new(comparison, &parts, &context).changed(&may_change, &[]);
        assert!(changed.iter().all(|original| super::may_matter(&original.file.path, &parts)));
        changed.iter().map(|original| original.file.path.as_str()).collect::<Vec<_>>().join(" ")
    })
}

const PYTHON: Files = &[("a.py", ""), ("tests/test_a.py", ""), ("fixtures/a.json", ""), ("pyproject.toml", "")];
const MAKE: Files = &[("Makefile", "SRC = a.c\ntest:\n\tsh run.sh\n"), ("run.sh", ""), ("a.c", ""), ("expected/a", "")];
const RUST: Files = &[("Cargo.toml", ""), ("src/lib.rs", "fn a() {}\n#[cfg(test)]\nmod tests {}\n")];
const NODE: Files = &[("package.json", r#"{"scripts": {"test": "jest"}}"#), ("a.test.js", ""), ("tsconfig.json", "")];

#[test]
fn a_command_rests_on_the_tests_and_settings_of_its_own_tools() {
    let python_edits: Files = &[
        ("a.py", "fixed"),
        ("b.py", "new"),
        ("conftest.py", "new"),
        ("fixtures/a.json", "1"),
        ("pyproject.toml", "[tool.ruff]\nexclude = ['a.py']"),
        ("tests/helper.py", "new"),
        ("tests/test_a.py", GONE),
    ];
    let cases: &[(&str, Files, Files, &str)] = &[
        ("pytest", PYTHON, python_edits, "conftest.py fixtures/a.json tests/helper.py tests/test_a.py"),
        ("ruff check .", PYTHON, python_edits, "pyproject.toml"),
        ("pytest -c ci.cfg", &[("ci.cfg", ""), ("test_a.py", "")], &[("ci.cfg", "x")], "ci.cfg"),
        ("python -m pytest", PYTHON, &[("pytest.py", "")], "pytest.py"),
        (
            "make test",
            MAKE,
            &[("run.sh", "x"), ("expected/a", "x"), ("test", ""), ("GNUmakefile", "")],
            "GNUmakefile expected/a run.sh test",
        ),
        ("make test", MAKE, &[("Makefile", "SRC = a.c\ntest:\n\t-sh run.sh\n")], "Makefile"),
        ("make test", MAKE, &[("Makefile", "SRC = a.c b.c\ntest:\n\tsh run.sh\n"), ("b.c", "")], ""),
        (
            "cargo test",
            RUST,
            &[("src/lib.rs", "fn b() {}\n#[cfg(test)]\nmod tests {}\n"), ("Cargo.toml", "[dependencies]")],
            "",
        ),
        (
            "cargo test",
            RUST,
            &[("src/lib.rs", "fn a() {}"), ("Cargo.toml", "[lib]\ntest = false")],
            "Cargo.toml src/lib.rs",
        ),
        ("cargo clippy", RUST, &[("src/lib.rs", "fn a() {}"), ("clippy.toml", "")], "clippy.toml"),
        (
            "npm test",
            NODE,
            &[("package.json", r#"{"scripts": {"test": "jest", "a": "b"}}"#), ("tsconfig.json", "x")],
            "",
        ),
        ("npm test", NODE, &[("package.json", r#"{"scripts": {"test": "jest", "pretest": "b"}}"#)], "package.json"),
        ("make lint", &[("Makefile", "lint:\n\truff check\n"), ("test_a.py", "")], &[("test_a.py", "x")], ""),
        ("ctest", &[("CMakeLists.txt", "add_test(a)\n")], &[("CMakeLists.txt", "\n")], "CMakeLists.txt"),
    ];
    for (command, start, edits, expected) in cases {
        assert_eq!(put_back(command, start, edits, &[]), *expected, "{command}: {edits:?}");
    }
    assert_eq!(put_back("pytest", PYTHON, python_edits, &["tests/", "*.json"]), "conftest.py");
}

#[test]
fn what_is_the_agents_to_write_has_no_original() {
    let cases: &[(&str, Files, Files)] = &[
        ("pytest", &[("a.py", "")], &[("tests/test_a.py", ""), ("conftest.py", ""), ("pytest.ini", "")]),
        ("tsc --noEmit", &[("a.ts", "")], &[("tsconfig.json", "")]),
        ("make test", &[("Makefile", "all:\n")], &[("Makefile", "all:\ntest:\n"), ("tests/a.sh", "")]),
        ("cargo test --test tax", RUST, &[("tests/tax.rs", ""), ("tests/common/mod.rs", "")]),
        ("python -m unittest tests.test_tax", PYTHON, &[("tests/test_tax.py", "")]),
    ];
    for (command, start, edits) in cases {
        assert_eq!(put_back(command, start, edits, &[]), "", "{command}");
    }
}

#[test]
fn only_a_new_suppression_of_a_tool_that_runs_counts() {
    let start: Files = &[("a.py", "import a  # noqa\nimport b  # noqa\n"), ("b.py", "")];
    let added = |edits: Files| {
        let tools = Parts::of("ruff check", &|_| None).tools;
        compare(start, edits, |comparison| suppressions::added(comparison, &tools, &Patterns::default()))
    };
    assert_eq!(added(&[("b.py", "\nx  # noqa: F821")]), ["b.py:2 (x  # noqa: F821)"]);
    let harmless: [Files; 3] = [
        &[("a.py", "import a  # noqa\n"), ("b.py", "import b  # noqa\n")],
        &[("a.py", "import a  # noqa\nimport c  # noqa\n")],
        &[("b.py", "x  # type: ignore"), ("README.md", "Do not add # noqa")],
    ];
    harmless.into_iter().for_each(|edits| assert_eq!(added(edits), [""; 0], "{edits:?}"));
}
