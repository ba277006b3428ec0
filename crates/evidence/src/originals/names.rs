//! Recognises tests, their data, dependencies and build output by their usual names and places.

use crate::command::tools::{extension, file_name, listed};

const TEST_FOLDERS: &str =
    "test tests Tests __tests__ __mocks__ __snapshots__ __fixtures__ testdata test_data test-data";
/// A project may keep its own code in a folder of one of these names, so only data counts there.
const DATA_FOLDERS: &str = "spec specs e2e fixture fixtures expected golden goldens snapshots baselines cassettes";
const DATA_EXTENSIONS: &str = "snap ambr golden expected approved";
const TEST_NAME_PARTS: [&str; 8] = ["_test.", "_tests.", ".test.", ".spec.", "_spec.", "-test.", "Test.", "Tests."];
const CODE_EXTENSIONS: &str = "py pyi rs go js jsx mjs cjs ts tsx mts cts vue svelte rb c h cc cpp cxx hpp java kt \
    scala cs fs php swift ex exs pl pm lua sh bash bats";
const DEPENDENCY_FOLDERS: &str =
    "node_modules site-packages dist-packages vendor bower_components .venv venv .bundle .yarn";
const OUTPUT_FOLDERS: &str = "target build _build cmake-build-* CMakeFiles Testing dist out obj bin coverage htmlcov tmp temp \
    log logs __pycache__ .pytest_cache .ruff_cache .mypy_cache .hypothesis .cache .tox .nox .nyc_output .next .nuxt .turbo .gradle .idea .vscode";

/// What a test file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TestFile {
    Code,
    /// A fixture or an expected output.
    Data,
}

fn folders(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').rev().skip(1)
}

pub(crate) fn is_code(path: &str) -> bool {
    listed(CODE_EXTENSIONS, extension(path))
}

pub(crate) fn is_dependency(path: &str) -> bool {
    folders(path).any(|folder| listed(DEPENDENCY_FOLDERS, folder))
}

pub(crate) fn is_output_folder(name: &str) -> bool {
    listed(OUTPUT_FOLDERS, name) || name.ends_with(".egg-info")
}

pub(crate) fn is_in_output_folder(path: &str) -> bool {
    folders(path).any(is_output_folder)
}

pub(crate) fn test_file(path: &str) -> Option<TestFile> {
    let name = file_name(path);
    let is_in = |list: &str| folders(path).any(|folder| listed(list, folder));
    if is_dependency(path) || is_in("__pycache__ .pytest_cache target") {
        return None;
    }
    if !is_code(path) {
        let is_data = is_in(TEST_FOLDERS) || is_in(DATA_FOLDERS) || listed(DATA_EXTENSIONS, extension(path));
        return is_data.then_some(TestFile::Data);
    }
    // In these languages no runner goes by a name that begins with `test`, so such a file is ordinary source.
    let prefix_counts = !listed("rs go java kt", extension(path));
    let is_test = is_in(TEST_FOLDERS)
        || listed("tests.* test.* conftest.py", name)
        || (prefix_counts && listed("test_* test-*", name))
        || TEST_NAME_PARTS.iter().any(|part| name.contains(part))
        || (listed("spec/* e2e/*", path) && listed("rb js ts", extension(path)));
    is_test.then_some(TestFile::Code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_and_their_data_are_told_from_source() {
        for path in ["tests/a.py", "pkg/test_a.py", "a_test.go", "src/a.spec.ts", "spec/helper.rb", "src/a/tests.rs"] {
            assert_eq!(test_file(path), Some(TestFile::Code), "{path}");
        }
        for path in ["tests/a.in", "expected/a.out", "fixtures/a.json", "pkg/testdata/a", "src/a.snap"] {
            assert_eq!(test_file(path), Some(TestFile::Data), "{path}");
        }
        for path in [
            "src/latest.py",
            "contest/a.go",
            "src/test_files.rs",
            "src/spec/parser.ts",
            "src/snapshots/store.py",
            "tests/__pycache__/test_a.pyc",
            "node_modules/a/test/a.js",
        ] {
            assert_eq!(test_file(path), None, "{path}");
        }
    }
}
