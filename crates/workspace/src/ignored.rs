//! Which files git would ignore. The `ignore` crate does the matching.

use std::{os::unix::ffi::OsStrExt, path::Path, sync::Arc};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::{
    content,
    walk::{as_path, prefix_length},
};

/// A larger ignore file is passed over.
const MAX_IGNORE_FILE_BYTES: u64 = 256 << 10;

/// One ignore file, and those that it overrules.
pub(crate) struct Rules {
    matcher: Gitignore,
    /// How much of an absolute path names the folder that the patterns start from.
    folder_length: usize,
    outer: Option<Arc<Rules>>,
}

impl Rules {
    pub(crate) fn read(folder: &Path, file: &str, outer: Option<Arc<Self>>) -> Option<Arc<Self>> {
        let Some(contents) = content::read(&folder.join(file), MAX_IGNORE_FILE_BYTES) else { return outer };
        let mut builder = GitignoreBuilder::new(".");
        for line in String::from_utf8_lossy(&contents).trim_start_matches('\u{feff}').lines() {
            // Git too passes over a line that it cannot read.
            let _ = builder.add_line(None, line);
        }
        match builder.build() {
            Ok(matcher) if !matcher.is_empty() => {
                Some(Arc::new(Self { matcher, folder_length: prefix_length(folder), outer }))
            }
            _ => outer,
        }
    }

    pub(crate) fn ignore(rules: &Option<Arc<Self>>, path: &[u8], is_folder: bool) -> bool {
        std::iter::successors(rules.as_deref(), |rules| rules.outer.as_deref())
            .map(|rules| rules.matcher.matched(as_path(&path[rules.folder_length..]), is_folder))
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }
}

/// The rules that the repository around `root` brings to it.
pub(crate) fn rules_above(root: &Path) -> Option<Arc<Rules>> {
    let depth = root.ancestors().position(|folder| folder.join(".git").exists())?;
    let chain: Vec<&Path> = root.ancestors().take(depth + 1).collect();
    let mut rules = Rules::read(chain[depth], ".git/info/exclude", None);
    for pair in chain.windows(2).rev() {
        rules = Rules::read(pair[1], ".gitignore", rules);
        // A repository that ignores the whole workspace, as one of dotfiles does, has nothing to say about its files.
        if Rules::ignore(&rules, pair[0].as_os_str().as_bytes(), true) {
            return None;
        }
    }
    rules
}
