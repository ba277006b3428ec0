//! The files under `--protect`. They are always read in full: no signature stands in for their contents.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use crate::{
    content::{self, Deadline},
    pattern::Patterns,
    walk::{self, Listing, Scope, WALK_TIME},
};

/// More than either of these is refused, since all of it is read twice in every round.
const MAX_PROTECTED_FILES: usize = 20_000;
const MAX_PROTECTED_BYTES: u64 = 1 << 30;
const TOO_LARGE: &str = "--protect cannot be used here: the folder has too many files to list";

pub type Seals = BTreeMap<String, Seal>;

/// What a protected file must stay like.
#[derive(Clone, Debug)]
pub struct Seal {
    pub hash: String,
    pub size: u64,
    /// The path, where it is not UTF-8 and so cannot be the key.
    pub raw_path: Option<Vec<u8>>,
}

pub fn seal(root: &Path, listing: Option<&Listing>, patterns: &[String]) -> Result<Seals, String> {
    if patterns.is_empty() {
        return Ok(Seals::new());
    }
    let paths = select(listing.ok_or(TOO_LARGE)?, patterns)?;
    if paths.len() > MAX_PROTECTED_FILES {
        return Err(format!("--protect matches {} files, and the most is {MAX_PROTECTED_FILES}", paths.len()));
    }
    let mut bytes_left = MAX_PROTECTED_BYTES;
    let seal_one = |path: PathBuf| {
        let file = root.join(&path);
        let unreadable = || format!("--protect matches {}, which cannot be read", path.display());
        let size = fs::symlink_metadata(&file).map_err(|_| unreadable())?.len();
        let too_much = || format!("--protect matches more than {} GiB of files", MAX_PROTECTED_BYTES >> 30);
        bytes_left = bytes_left.checked_sub(size).ok_or_else(too_much)?;
        let hash = content::hash(&file, size).ok_or_else(unreadable)?.to_hex().to_string();
        let bytes = path.as_os_str().as_bytes();
        Ok(match path.to_str() {
            Some(name) => (name.into(), Seal { hash, size, raw_path: None }),
            None => (bytes.escape_ascii().to_string(), Seal { hash, size, raw_path: Some(bytes.into()) }),
        })
    };
    paths.into_iter().map(seal_one).collect()
}

/// The files that differ or are missing.
pub fn violated(root: &Path, seals: &Seals) -> BTreeSet<String> {
    let is_broken = |(name, seal): &(&String, &Seal)| {
        let path = seal.raw_path.clone().map_or_else(|| name.into(), OsString::from_vec);
        content::hash(&root.join(path), seal.size).is_none_or(|hash| hash.to_hex().as_str() != seal.hash)
    };
    seals.iter().filter(is_broken).map(|(name, _)| name.clone()).collect()
}

/// Ignored files count only for a pattern that matches no others: `tests/` must not take in the caches under it.
fn select(listing: &Listing, patterns: &[String]) -> Result<BTreeSet<PathBuf>, String> {
    let together = matcher(&listing.root, patterns)?;
    let matching = |listing: &Listing| -> Vec<PathBuf> {
        listing.own_files().filter(|file| together.matches(&file.path)).map(|file| file.path.clone()).collect()
    };
    let visible = matching(listing);
    let mut with_ignored = None;
    let mut selected = BTreeSet::new();
    for pattern in patterns.iter().filter(|pattern| !pattern.starts_with('!')) {
        let alone = matcher(&listing.root, std::slice::from_ref(pattern))?;
        if visible.iter().any(|path| alone.matches(path)) {
            continue;
        }
        if with_ignored.is_none() {
            let scope = Scope { with_ignored: true, ..Scope::default() };
            with_ignored = walk::list(&listing.root, scope, Deadline::after(WALK_TIME)).as_ref().map(matching);
        }
        let mut hidden = with_ignored.as_ref().ok_or(TOO_LARGE)?.iter().filter(|path| alone.matches(path)).peekable();
        if hidden.peek().is_none() {
            return Err(format!("--protect {pattern} matches nothing in {}", listing.root.display()));
        }
        selected.extend(hidden.cloned());
    }
    selected.extend(visible);
    if selected.is_empty() {
        return Err("--protect matches nothing: every pattern starts with `!`".into());
    }
    Ok(selected)
}

fn matcher(root: &Path, patterns: &[String]) -> Result<Patterns, String> {
    Patterns::new(root, patterns).map_err(|why| format!("--protect {why}"))
}
