//! Keeps cargo from building a view's files into a target folder that outlives the view.
//!
//! Cargo takes a build for fresh if it is newer than the sources. After a build of the view's files in a shared folder,
//! the agent's next `cargo test` would run those instead of its own.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use super::{Edit, paths};
use crate::content;

/// Inside the view, because every sandbox lets a check write there, and under a name that tools know to skip.
const PRIVATE_TARGET: &str = "target/lookout-scratch";
/// Each setting in cargo's config files, with the variables that overrule it. The first variable overrules the others.
const SETTINGS: [(&str, &[&str]); 2] =
    [("target-dir", &["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"]), ("build-dir", &["CARGO_BUILD_BUILD_DIR"])];
const IN_SCRIPTS: [&str; 5] =
    ["CARGO_TARGET_DIR=", "CARGO_BUILD_TARGET_DIR=", "CARGO_BUILD_BUILD_DIR=", "--target-dir=", "--target-dir "];
const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// The variables that point cargo into the view at `folder`, where it would otherwise build outside.
pub(super) fn private_variables(root: &Path, folder: &Path, env: &BTreeMap<String, String>) -> Vec<(String, String)> {
    let config = read_config(root, env);
    let mut variables = Vec::new();
    for (setting, names) in SETTINGS {
        let is_shared = match names.iter().find_map(|name| env.get(*name)) {
            Some(value) => !lies_in(root, value),
            None => config.contains(setting) || (setting == "target-dir" && is_in_larger_workspace(root)),
        };
        if is_shared {
            variables.push((names[0].into(), folder.join(PRIVATE_TARGET).to_string_lossy().into()));
        }
    }
    variables
}

/// Replaces each target folder that the script names outside the root.
pub(super) fn with_private_target(script: &str, root: &Path, folder: &Path) -> String {
    let private = format!("'{}'", folder.join(PRIVATE_TARGET).to_string_lossy().replace('\'', r"'\''"));
    let mut script = script.to_string();
    for marker in IN_SCRIPTS {
        let mut pieces = script.split(marker);
        let mut changed = pieces.next().unwrap_or_default().to_string();
        for piece in pieces {
            let (word, rest) = piece.split_at(word_length(piece));
            let value = word.replace(['"', '\''], "");
            let is_shared = value.starts_with(['~', '$', '`']) || !lies_in(root, &value);
            changed.extend([marker, if is_shared { &private } else { word }, rest]);
        }
        script = changed;
    }
    script
}

/// The edit that removes `target`, if that is a link out of the root.
pub(super) fn unlink_shared_target(root: &Path) -> Option<Edit> {
    let is_link = fs::symlink_metadata(root.join("target")).is_ok_and(|stat| stat.is_symlink());
    (is_link && !lies_in(root, "target")).then(|| Edit::Remove { path: "target".into() })
}

fn lies_in(root: &Path, path: &str) -> bool {
    paths::resolved(&root.join(path)).strip_prefix(root).is_ok_and(paths::stays_inside)
}

/// The lines of every config file that cargo would read, without comments.
fn read_config(root: &Path, env: &BTreeMap<String, String>) -> String {
    let mut folders: Vec<PathBuf> = root.ancestors().map(|folder| folder.join(".cargo")).collect();
    folders.extend(env.get("CARGO_HOME").map(PathBuf::from));
    folders.extend(env.get("HOME").map(|home| Path::new(home).join(".cargo")));
    let files = folders.iter().flat_map(|folder| [folder.join("config.toml"), folder.join("config")]);
    // A person's config is often a link into a repository of such files.
    let text: String = files.map(|file| read_text(&paths::resolved(&file)) + "\n").collect();
    text.lines().filter(|line| !line.trim_start().starts_with('#')).collect()
}

/// A member of a workspace is built in the workspace's target folder.
fn is_in_larger_workspace(root: &Path) -> bool {
    let is_workspace = |folder: &Path| read_text(&folder.join("Cargo.toml")).contains("[workspace");
    !is_workspace(root) && root.ancestors().skip(1).any(is_workspace)
}

fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&content::read(path, MAX_CONFIG_BYTES).unwrap_or_default()).into()
}

/// The length of the shell word that begins `text`.
fn word_length(text: &str) -> usize {
    let mut closing = None;
    let mut previous = ' ';
    for (at, c) in text.char_indices() {
        match closing {
            _ if previous == '\\' => {}
            Some(end) if c == end => closing = None,
            Some(_) => {}
            None if "\"'`".contains(c) => closing = Some(c),
            None if c == '(' => closing = Some(')'),
            None if c.is_whitespace() || ";&|)<>".contains(c) => return at,
            None => {}
        }
        previous = c;
    }
    // The quote closes one that opened before the word, as in `sh -c 'cargo test --target-dir /x'`.
    closing.and_then(|end| text.find(end)).unwrap_or(text.len())
}
