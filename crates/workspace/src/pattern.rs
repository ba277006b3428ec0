//! The gitignore patterns that a user gives to name files of a folder.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

pub struct Patterns(Gitignore);

impl Default for Patterns {
    fn default() -> Self {
        Self(Gitignore::empty())
    }
}

impl Patterns {
    /// An error begins with the pattern, so that the caller can put its option's name in front.
    pub fn new(root: &Path, patterns: &[String]) -> Result<Self, String> {
        let mut builder = GitignoreBuilder::new(".");
        for pattern in patterns {
            // A shell completes paths in these two forms, which git's syntax lacks.
            let from_root =
                pattern.strip_prefix('.').into_iter().chain(root.to_str().and_then(|it| pattern.strip_prefix(it)));
            let line = from_root.into_iter().find(|rest| rest.starts_with('/')).unwrap_or(pattern);
            builder.add_line(None, line).map_err(|error| format!("{pattern} is malformed: {error}"))?;
        }
        builder.build().map(Self).map_err(|error| format!("{} is malformed: {error}", patterns.join(" ")))
    }

    /// `path` is that of a file, from the root.
    pub fn matches(&self, path: &Path) -> bool {
        self.0.matched_path_or_any_parents(path, false).is_ignore()
    }
}
