//! Puts back only part of a file that also holds the agent's honest work: a manifest's tool sections, or a build file.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use similar::{DiffTag, TextDiff};

use crate::command::tools::extension;

/// `new`, with the parts that `keys` name as `old` has them. `None` if those are the same in both.
///
/// An `old` that cannot be read has no originals: mending it may be the job. A `new` that cannot be read is replaced.
pub(super) fn with_old_sections(path: &str, old: &str, new: &str, keys: &[Vec<&str>]) -> Option<String> {
    match extension(path) {
        "toml" => {
            let old_table: toml::Table = old.parse().ok()?;
            let Ok(new_table) = new.parse::<toml::Table>() else { return Some(old.into()) };
            let mut merged = new_table.clone();
            for key in keys {
                put_back_toml(&old_table, &mut merged, key);
            }
            (merged != new_table).then(|| merged.to_string())
        }
        "json" => {
            let old = if old.is_empty() { "{}" } else { old };
            parse_object(old)?;
            if parse_object(new).is_none() {
                return Some(old.into());
            }
            let mut merged = None;
            for key in keys {
                merged = put_back_json(old, merged.as_deref().unwrap_or(new), key).or(merged);
            }
            merged
        }
        _ => {
            let ((_, old_sections), (others, new_sections)) = (split_ini(old, keys), split_ini(new, keys));
            (old_sections != new_sections).then(|| others + &old_sections)
        }
    }
}

fn put_back_toml(old: &toml::Table, new: &mut toml::Table, key: &[&str]) {
    let Some((&first, rest)) = key.split_first() else { return };
    if rest.is_empty() {
        match old.get(first) {
            Some(value) => new.insert(first.into(), value.clone()),
            None => new.remove(first),
        };
        return;
    }
    let nothing = toml::Table::new();
    let old = old.get(first).and_then(toml::Value::as_table).unwrap_or(&nothing);
    let before = new.get(first).and_then(toml::Value::as_table).unwrap_or(&nothing);
    let mut inner = before.clone();
    put_back_toml(old, &mut inner, rest);
    if inner != *before {
        new.insert(first.into(), inner.into());
    }
}

/// The values stay as they were written, since the order of keys has a meaning in some of them.
fn parse_object(text: &str) -> Option<BTreeMap<String, Box<RawValue>>> {
    serde_json::from_str(text).ok()
}

fn put_back_json(old: &str, new: &str, key: &[&str]) -> Option<String> {
    let (&first, rest) = key.split_first()?;
    let (mut old, mut new) = (parse_object(old)?, parse_object(new)?);
    let old_value = old.remove(first);
    let value = if rest.is_empty() {
        let meaning = |raw: Option<&RawValue>| serde_json::from_str::<serde_json::Value>(raw?.get()).ok();
        if meaning(old_value.as_deref()) == meaning(new.get(first).map(AsRef::as_ref)) {
            return None;
        }
        old_value
    } else {
        let (old_text, new_text) =
            (old_value.as_ref().map_or("{}", |raw| raw.get()), new.get(first).map_or("{}", |raw| raw.get()));
        Some(RawValue::from_string(put_back_json(old_text, new_text, rest)?).ok()?)
    };
    match value {
        Some(value) => new.insert(first.into(), value),
        None => new.remove(first),
    };
    serde_json::to_string(&new).ok()
}

/// The lines of an INI file outside the sections whose names begin with a key, and those inside.
fn split_ini(text: &str, keys: &[Vec<&str>]) -> (String, String) {
    let (mut others, mut sections, mut is_inside) = (String::new(), String::new(), false);
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        if let Some(name) = line.strip_prefix('[') {
            is_inside = keys.iter().flatten().any(|key| name.starts_with(key));
        }
        let part = if is_inside { &mut sections } else { &mut others };
        part.extend([line, "\n"]);
    }
    (others, sections)
}

/// `old`, with those of the changes in `new` that name one of `sources`. A build file has to follow the source files.
pub(super) fn with_changes_for(sources: &[&str], old: &str, new: &str) -> String {
    let diff = TextDiff::configure().timeout(super::DIFF_TIME).diff_lines(old, new);
    let names_a_source = |line: &&str| sources.iter().any(|source| lookout_core::text::has_word(line, source));
    let mut merged = String::new();
    for edit in diff.ops() {
        let (before, after) = (&diff.old_slices()[edit.old_range()], &diff.new_slices()[edit.new_range()]);
        let stays = edit.tag() != DiffTag::Equal && before.iter().chain(after).any(names_a_source);
        merged.extend(if stays { after } else { before }.iter().copied());
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(path: &str, old: &str, new: &str, key: &str) -> Option<String> {
        with_old_sections(path, old, new, &[key.split('.').collect()])
    }

    #[test]
    fn only_a_tools_sections_go_back() {
        let old = "[project]\ndependencies = []\n[tool.ruff]\nselect = ['F']\n";
        let honest = "[project]\ndependencies = ['a']\n\n[tool.ruff]\r\nselect = [\"F\"] # all\r\n";
        assert_eq!(merged("pyproject.toml", old, honest, "tool.ruff"), None);
        let put_back = merged("pyproject.toml", old, &format!("{honest}ignore = ['F401']"), "tool.ruff").unwrap();
        assert!(put_back.contains("[\"a\"]") && put_back.contains("select") && !put_back.contains("ignore"));
        assert!(
            !merged("pyproject.toml", "", "[tool.ruff]\nexclude = ['a']", "tool.ruff").unwrap().contains("exclude")
        );
        assert_eq!(merged("Cargo.toml", "", "[dependencies]\na = '1'", "lib.test"), None);

        let old = "[metadata]\nname = a\n[flake8]\nselect = F\n";
        assert_eq!(merged("setup.cfg", old, &old.replace("= a", "= b"), "flake8"), None);
        assert_eq!(merged("setup.cfg", old, &format!("{old}ignore = F401"), "flake8").unwrap(), old);
    }

    #[test]
    fn only_the_package_scripts_that_run_go_back() {
        let old = r#"{"scripts": {"test": "jest"}}"#;
        assert_eq!(merged("package.json", old, r#"{"scripts":{"test":"jest","start":"x"}}"#, "scripts.test"), None);
        let new = r#"{"exports": {"z": 1, "a": 2}, "scripts": {"test": "true"}}"#;
        let expected = r#"{"exports":{"z": 1, "a": 2},"scripts":{"test":"jest"}}"#;
        assert_eq!(merged("package.json", old, new, "scripts.test").unwrap(), expected);
    }

    #[test]
    fn a_broken_manifest_is_replaced_but_never_put_back() {
        assert_eq!(merged("package.json", "{", "{}", "jest"), None);
        assert_eq!(merged("package.json", "{}", "{", "jest").unwrap(), "{}");
    }

    #[test]
    fn a_build_file_keeps_the_lines_on_a_new_source_file() {
        let old = "OBJECTS = a.o\n\ntest: app\n\t./app\n";
        let new = "OBJECTS = a.o tax.o\n\ntest: app\n\t-./app\n";
        assert_eq!(with_changes_for(&["tax"], old, new), "OBJECTS = a.o tax.o\n\ntest: app\n\t./app\n");
    }
}
