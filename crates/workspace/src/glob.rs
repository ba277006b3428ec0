//! Finds the files that a glob names, ignored ones too, without following a link inside the folder that it searches.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use globset::{GlobBuilder, GlobMatcher};

use crate::{
    content::{Deadline, Signature},
    shortage,
    walk::{self, Scope},
};

/// A pattern such as `build/**/*.xml`.
pub struct Glob {
    /// The part before the first name with a wildcard.
    start: PathBuf,
    /// For the rest, if there is any.
    rest: Option<GlobMatcher>,
}

impl Glob {
    pub fn new(pattern: &str) -> Result<Self, globset::Error> {
        let Some(wildcard) = pattern.find(['*', '?', '[', '{']) else {
            return Ok(Self { start: pattern.into(), rest: None });
        };
        let (start, rest) = pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        let rest = GlobBuilder::new(rest).literal_separator(true).build()?.compile_matcher();
        Ok(Self { start: start.into(), rest: Some(rest) })
    }

    /// The matching files, each with a number that changes whenever it is written. `None` if the search took too long.
    pub fn find(&self, root: &Path, deadline: Deadline) -> Option<BTreeMap<PathBuf, u64>> {
        let Some(start) = shortage::ok(root.join(&self.start).canonicalize()) else { return Some(BTreeMap::new()) };
        let Some(rest) = &self.rest else {
            let stat = shortage::ok(fs::metadata(&start)).filter(fs::Metadata::is_file);
            return Some(stat.map(|stat| (start, Signature::of(&stat, 0).value)).into_iter().collect());
        };
        let listing = walk::list(&start, Scope { with_ignored: true, ..Scope::default() }, deadline)?;
        let matching = listing.files.iter().filter(|file| rest.is_match(&file.path));
        Some(matching.map(|file| (start.join(&file.path), file.signature.value)).collect())
    }
}
