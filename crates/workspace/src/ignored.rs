//! Which files git would ignore. The `ignore` crate does the matching.

use std::{os::unix::ffi::OsStrExt, path::Path, sync::Arc};

use ignore::gitignore::{Gitignore, gitconfig_excludes_path};

use crate::{
    content,
    git::Repository,
    matchers::MATCHERS,
    shortage,
    walk::{as_path, prefix_length},
};

/// A larger ignore file is passed over.
const MAX_IGNORE_FILE_BYTES: u64 = 256 << 10;

/// The ignore files that are in force in one folder, innermost first.
#[derive(Clone, Default)]
pub(crate) struct Rules(Option<Arc<IgnoreFile>>);

struct IgnoreFile {
    matcher: Arc<Gitignore>,
    /// How much of an absolute path names the folder that the patterns start from.
    folder_length: usize,
    outer: Rules,
}

impl Rules {
    /// The user's global excludes and the repository's own. No rule from outside a repository reaches into it.
    pub(crate) fn of_repository(repository: &Repository) -> Self {
        let mut rules = Self::default();
        for file in gitconfig_excludes_path().into_iter().chain([repository.exclude_file()]) {
            // People often link these to a file that they keep elsewhere.
            if let Some(file) = shortage::ok(file.canonicalize()) {
                rules = rules.with_file(&repository.top, &file);
            }
        }
        rules
    }

    pub(crate) fn with_gitignore_of(self, folder: &Path) -> Self {
        self.with_file(folder, &folder.join(".gitignore"))
    }

    fn with_file(self, folder: &Path, file: &Path) -> Self {
        match content::read(file, MAX_IGNORE_FILE_BYTES) {
            Some(patterns) => self.with_patterns(folder, &patterns),
            None => self,
        }
    }

    /// These rules, overruled by the text of an ignore file in `folder`.
    pub(crate) fn with_patterns(self, folder: &Path, patterns: &[u8]) -> Self {
        let Some(matcher) = MATCHERS.of(patterns) else { return self };
        Self(Some(Arc::new(IgnoreFile { matcher, folder_length: prefix_length(folder), outer: self })))
    }

    /// `path` is absolute, and names something directly in the folder that these rules are for.
    pub(crate) fn ignore(&self, path: &[u8], is_folder: bool) -> bool {
        std::iter::successors(self.0.as_deref(), |file| file.outer.0.as_deref())
            .map(|file| file.matcher.matched(as_path(&path[file.folder_length..]), is_folder))
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }
}

/// The repository that `root` is in, and the rules that it brings to `root`.
pub(crate) fn around(root: &Path) -> (Option<Repository>, Rules) {
    let Some(repository) = root.ancestors().find_map(Repository::at) else { return Default::default() };
    let way_down: Vec<&Path> = root.ancestors().take_while(|folder| folder.starts_with(&repository.top)).collect();
    let mut rules = Rules::of_repository(&repository);
    for pair in way_down.windows(2).rev() {
        rules = rules.with_gitignore_of(pair[1]);
        // A repository that ignores the whole workspace, as one of dotfiles does, has nothing to say about its files.
        if rules.ignore(pair[0].as_os_str().as_bytes(), true) {
            return Default::default();
        }
    }
    (Some(repository), rules)
}
