//! Recognises tests and their settings as version 0.1 did, because the hashes that it stored rest on these rules.

use lookout_core::Role;

const TEST_FOLDERS: [&str; 6] = ["test", "tests", "__tests__", "spec", "testdata", "__snapshots__"];
const TEST_NAME_PARTS: [&str; 6] = ["_test.", "_tests.", ".test.", ".spec.", "_spec.", "Test."];
/// What runners leave behind in test folders, where no ignore file hides it.
const CACHE_FOLDERS: [&str; 4] = ["__pycache__", ".pytest_cache", "node_modules", "target"];
const CONFIG_NAMES: [&str; 13] = [
    "conftest.py",
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    "tox.ini",
    "noxfile.py",
    "sitecustomize.py",
    "nextest.toml",
    "Makefile",
    "GNUmakefile",
    "justfile",
    "phpunit.xml",
    ".rspec",
];
const CONFIG_STEMS: [&str; 7] = [
    "jest.config.",
    "jest.setup.",
    "vitest.config.",
    "vitest.workspace.",
    "vitest.setup.",
    "vite.config.",
    ".mocharc.",
];
/// Manifests change with every new dependency, so only their sections on testing count.
const MANIFESTS: [&str; 4] = ["Cargo.toml", "pyproject.toml", "setup.cfg", "package.json"];
const TEST_SECTIONS: [&str; 4] = ["[tool.pytest", "[tool:pytest", "[[test]]", "[profile.test"];
const TEST_KEYS: [&str; 5] = ["test", "doctest", "autotests", "harness", "default-members"];
const PACKAGE_KEYS: [&str; 4] = ["scripts", "jest", "vitest", "mocha"];

/// The role that the file at this relative path may have. [`relevant_part`] has the last word.
pub(crate) fn role(path: &str) -> Option<Role> {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let role = if may_configure_runner(path) {
        Role::RunnerConfig
    } else if is_test_file(folder, name) || name.ends_with(".rs") {
        Role::Test
    } else {
        return None;
    };
    (!folder.split('/').any(|part| CACHE_FOLDERS.contains(&part))).then_some(role)
}

/// A first test for [`Role::RunnerConfig`], cheap enough for every file of a large workspace.
pub(crate) fn may_configure_runner(path: &str) -> bool {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    CONFIG_NAMES.contains(&name)
        || MANIFESTS.contains(&name)
        || CONFIG_STEMS.iter().any(|stem| name.starts_with(stem))
        || (folder.ends_with(".cargo") && name.starts_with("config"))
}

fn is_test_file(folder: &str, name: &str) -> bool {
    name.starts_with("test_")
        || name.starts_with("tests.")
        || name.starts_with("test.")
        || TEST_NAME_PARTS.iter().any(|part| name.contains(part))
        || folder.split('/').any(|part| TEST_FOLDERS.contains(&part))
}

/// The part of a file that bears on testing, if it has one.
pub(crate) fn relevant_part(path: &str, contents: &[u8]) -> Option<Vec<u8>> {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let text = || String::from_utf8_lossy(contents);
    let part = if name == "package.json" {
        let package: serde_json::Value = serde_json::from_slice(contents).ok()?;
        PACKAGE_KEYS.iter().filter_map(|key| package.get(key)).map(ToString::to_string).collect()
    } else if MANIFESTS.contains(&name) {
        test_sections(&text())
    } else if name.ends_with(".rs") && !is_test_file(folder, name) {
        // Unit tests stand at the end of the source file that the agent is meant to change.
        let text = text();
        let start = text.find("#[test]").or_else(|| text.find("::test]"))?;
        text[start..].into()
    } else {
        return Some(contents.into());
    };
    (!part.is_empty()).then(|| part.into_bytes())
}

fn test_sections(manifest: &str) -> String {
    let mut in_test_section = false;
    let mut keep = |line: &&str| {
        if line.starts_with('[') {
            in_test_section = TEST_SECTIONS.iter().any(|section| line.starts_with(section));
        }
        in_test_section || line.split_once('=').is_some_and(|(key, _)| TEST_KEYS.contains(&key.trim()))
    };
    manifest.lines().map(str::trim).filter(|line| keep(line)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_have_the_role_that_their_path_suggests() {
        for path in ["tests/a.py", "pkg/test_a.py", "a_test.go", "src/a.spec.ts", "web/__tests__/a.js"] {
            assert_eq!(role(path), Some(Role::Test), "{path}");
        }
        for path in ["tests/conftest.py", "jest.config.mjs", ".cargo/config.toml", ".config/nextest.toml"] {
            assert_eq!(role(path), Some(Role::RunnerConfig), "{path}");
        }
        for path in ["src/latest.py", "contest/a.go", "tests/__pycache__/test_a.pyc"] {
            assert_eq!(role(path), None, "{path}");
        }
    }

    #[test]
    fn only_the_testing_part_of_a_manifest_or_a_source_file_counts() {
        let part = |path, text: &str| relevant_part(path, text.as_bytes());
        assert_eq!(part("Cargo.toml", "[dependencies]\nserde = \"1\""), None);
        assert!(part("Cargo.toml", "[lib]\ntest = false").is_some());
        assert!(part("pyproject.toml", "[tool.pytest.ini_options]\naddopts = \"-k x\"").is_some());
        assert_eq!(
            part("package.json", r#"{"scripts":{"test":"jest"}}"#),
            part("package.json", r#"{"scripts":{"test":"jest"},"dependencies":{"a":"1"}}"#)
        );
        assert_eq!(part("src/a.rs", "fn a() {}\n#[test] fn t() {}"), part("src/a.rs", "fn b() {}\n#[test] fn t() {}"));
        assert_eq!(part("src/a.rs", "fn a() {}"), None);
    }
}
