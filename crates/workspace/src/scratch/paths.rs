//! Points paths that lead to the real folder into its copy.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use super::Edit;

/// How far back an option such as `-I` or `-isystem` is looked for before a path.
const MAX_OPTION_BYTES: usize = 16;

/// A folder and its copy.
#[derive(Debug)]
pub(super) struct Moved {
    /// With no links in its path.
    pub(super) real: PathBuf,
    pub(super) copy: PathBuf,
    /// The real folder's path, and the one that it was named by.
    spellings: Vec<Vec<u8>>,
}

impl Moved {
    pub(super) fn new(as_named: &Path, real: &Path, copy: &Path) -> Self {
        let as_named: PathBuf = as_named.components().collect();
        let paths = [real, &as_named].into_iter().filter(|path| path.is_absolute());
        let spellings = paths.map(|path| path.as_os_str().as_bytes().to_vec()).collect();
        Self { real: real.into(), copy: copy.into(), spellings }
    }

    pub(super) fn bytes(&self, text: &[u8]) -> Vec<u8> {
        replace_paths(text, &self.spellings, self.copy.as_os_str().as_bytes())
    }

    pub(super) fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into()
    }

    /// Also knows the shell's ways to spell a path: `my\ app`, `~/app` and `$HOME/app`.
    pub(super) fn script(&self, script: &str) -> String {
        let home = std::env::home_dir();
        let mut spellings = Vec::new();
        for path in self.spellings.iter().map(|path| String::from_utf8_lossy(path)) {
            if let Some(home) = &home
                && let Ok(within) = Path::new(&*path).strip_prefix(home)
            {
                spellings.extend(["~", "$HOME", "${HOME}"].map(|home| format!("{home}/{}", within.display())));
            }
            spellings.push(path.into());
        }
        let both_ways = spellings.into_iter().flat_map(|path| [path.replace(' ', "\\ "), path]);
        let spellings: Vec<_> = both_ways.map(String::into_bytes).collect();
        String::from_utf8_lossy(&replace_paths(script.as_bytes(), &spellings, self.copy.as_os_str().as_bytes())).into()
    }

    /// Where the copy of the link at `path`, which is relative to the root, must point.
    pub(super) fn link(&self, path: &Path, target: &Path) -> PathBuf {
        let from_root = path.parent().unwrap_or(path).join(target);
        if stays_inside(&from_root) {
            return target.into();
        }
        // A relative link that leaves the folder would lead nowhere from the copy, so it becomes absolute.
        let full = self.real.join(from_root);
        // The last part is resolved only if need be: Python finds its virtual environment by the name of its link.
        let named = match (full.parent(), full.file_name()) {
            (Some(folder), Some(name)) => resolved(folder).join(name),
            _ => full.clone(),
        };
        for destination in [named, resolved(&full)] {
            if let Ok(within) = destination.strip_prefix(&self.real) {
                return self.copy.join(within);
            }
        }
        full
    }

    pub(super) fn edit(&self, edit: &Edit) -> Edit {
        let mut edit = edit.clone();
        match &mut edit {
            Edit::Link { path, target } => *target = self.link(path, target),
            Edit::Write { contents, is_executable: true, .. } if contents.starts_with(b"#!") => {
                *contents = self.bytes(contents);
            }
            Edit::Write { .. } | Edit::Remove { .. } => {}
        }
        edit
    }
}

/// The path without links, as far as it exists.
pub(super) fn resolved(path: &Path) -> PathBuf {
    for existing in path.ancestors() {
        if let (Ok(mut real), Ok(rest)) = (existing.canonicalize(), path.strip_prefix(existing)) {
            real.extend(rest);
            return real;
        }
    }
    path.into()
}

/// Whether the path is relative, and never climbs above its start.
pub(super) fn stays_inside(path: &Path) -> bool {
    let mut depth = 0_usize;
    for part in path.components() {
        match part {
            Component::Normal(_) => depth += 1,
            Component::CurDir => {}
            Component::ParentDir if depth > 0 => depth -= 1,
            _ => return false,
        }
    }
    true
}

/// Replaces `/a/b` in `/a/b/c` and `-I/a/b`, but not in `/a/bc` or `/x/a/b`.
fn replace_paths(text: &[u8], spellings: &[Vec<u8>], replacement: &[u8]) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(text.len());
    let mut at = 0;
    while let Some(&byte) = text.get(at) {
        let (before, rest) = text.split_at(at);
        let is_here = |path: &&Vec<u8>| rest.starts_with(path) && !rest.get(path.len()).is_some_and(is_part_of_name);
        match spellings.iter().find(is_here) {
            Some(path) if can_precede_path(before) => {
                replaced.extend_from_slice(replacement);
                at += path.len();
            }
            _ => {
                replaced.push(byte);
                at += 1;
            }
        }
    }
    replaced
}

fn can_precede_path(before: &[u8]) -> bool {
    let length = before.iter().rev().take(MAX_OPTION_BYTES).take_while(|byte| is_part_of_name(byte)).count();
    let (earlier, word) = before.split_at(before.len() - length);
    if word.is_empty() {
        // After `${PREFIX}` or `~`, a path goes on that began earlier.
        return !matches!(earlier.last(), Some(b'}' | b')' | b'~'));
    }
    word.starts_with(b"-") && !earlier.ends_with(b"/")
}

fn is_part_of_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"._-+@".contains(byte)
}
