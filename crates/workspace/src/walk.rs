//! Lists a workspace's files with their signatures, as git would see them but without running it.
//!
//! The `ignore` crate's walker would open a `.gitignore` that is a FIFO, and wait for ever.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, SystemTime},
};

use rayon::prelude::*;

use crate::{
    content::{self, Deadline, Signature},
    ignored::{Rules, rules_above},
};

/// A folder that takes longer to list gives no evidence on its files.
pub const WALK_TIME: Duration = Duration::from_secs(5);
/// A workspace with more files and folders than this is not listed.
const MAX_ENTRIES: usize = 1_000_000;
const ENTRIES_PER_LOOK_AT_CLOCK: usize = 256;
const NEVER_LISTED: [&str; 2] = [".git", "__pycache__"];
const CACHE_MARK: &str = "CACHEDIR.TAG";

#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    /// Folders to leave out, by their canonical paths.
    pub skip: &'a [PathBuf],
    /// Lists ignored files and cache folders too.
    pub with_ignored: bool,
    /// Picks the paths for [`Listing::picked`].
    pub pick: Option<fn(&str) -> bool>,
}

pub struct Listing {
    pub root: PathBuf,
    /// Regular files and links, in the order of their keys.
    pub files: Vec<Found>,
    /// The files that [`Scope::pick`] chose, ignored ones too.
    pub picked: Vec<String>,
}

pub struct Found {
    /// From the root.
    pub path: PathBuf,
    pub key: u64,
    pub signature: Signature,
    pub executable: bool,
    pub changed_at: u64,
    /// The same as `changed_at` where the file system does not record it.
    pub created_at: u64,
}

impl Listing {
    pub fn find(&self, path: &str) -> Option<&Found> {
        let at = self.files.binary_search_by_key(&content::short_hash(path.as_bytes()), |file| file.key).ok()?;
        Some(&self.files[at])
    }

    /// The files that [`Scope::skip`] would have left out.
    pub fn keys_under(&self, folders: &[PathBuf]) -> HashSet<u64> {
        let inside = folders.iter().filter(|&folder| *folder != self.root);
        let inside = inside.filter_map(|folder| folder.strip_prefix(&self.root).ok());
        let under = inside.flat_map(|folder| self.files.iter().filter(move |file| file.path.starts_with(folder)));
        under.map(|file| file.key).collect()
    }
}

/// `None` if `root`, a canonical path, cannot be read, or if the deadline or [`MAX_ENTRIES`] is passed.
pub fn list(root: &Path, scope: Scope, deadline: Deadline) -> Option<Listing> {
    fs::read_dir(root).ok()?;
    let rules = if scope.with_ignored { None } else { rules_above(root) };
    let walk = Walk {
        root_length: prefix_length(root),
        scope,
        deadline,
        now: content::nanos(SystemTime::now()),
        entries: AtomicUsize::new(0),
    };
    let mut part = walk.read_tree(Folder { path: root.into(), rules })?;
    part.files.sort_unstable_by_key(|file| file.key);
    part.files.dedup_by_key(|file| file.key);
    part.picked.sort();
    Some(Listing { root: root.into(), files: part.files, picked: part.picked })
}

struct Walk<'a> {
    root_length: usize,
    scope: Scope<'a>,
    deadline: Deadline<'a>,
    now: u64,
    entries: AtomicUsize,
}

struct Folder {
    path: PathBuf,
    rules: Option<Arc<Rules>>,
}

/// What was found in some of the folders.
#[derive(Default)]
struct Part {
    files: Vec<Found>,
    picked: Vec<String>,
}

impl Walk<'_> {
    /// Reads one level at a time, so that no depth of folders can exhaust the stack.
    fn read_tree(&self, root: Folder) -> Option<Part> {
        let mut whole = Part::default();
        let mut level = vec![root];
        while !level.is_empty() {
            let read_one = |folder| {
                let mut part = Part::default();
                let inner = self.read(folder, &mut part)?;
                Some((part, inner))
            };
            let parts: Vec<(Part, Vec<Folder>)> = level.into_par_iter().map(read_one).collect::<Option<_>>()?;
            level = Vec::new();
            for (part, inner) in parts {
                whole.files.extend(part.files);
                whole.picked.extend(part.picked);
                level.extend(inner);
            }
        }
        Some(whole)
    }

    /// Adds a folder's files to `part`, and returns its folders. One that cannot be read is empty.
    fn read(&self, Folder { path: folder, mut rules }: Folder, part: &mut Part) -> Option<Vec<Folder>> {
        let mut entries = Vec::new();
        let mut has_ignore_file = false;
        for entry in fs::read_dir(&folder).into_iter().flatten().map_while(Result::ok) {
            let name = entry.file_name();
            if name == CACHE_MARK && !self.scope.with_ignored && prefix_length(&folder) > self.root_length {
                return Some(Vec::new());
            }
            has_ignore_file |= name == ".gitignore";
            self.keep_going(entries.len())?;
            entries.push((name, entry));
        }
        self.entries.fetch_add(entries.len(), Ordering::Relaxed);
        if has_ignore_file && !self.scope.with_ignored {
            rules = Rules::read(&folder, ".gitignore", rules);
        }

        let mut inner = Vec::new();
        let mut bytes = folder.as_os_str().as_bytes().to_vec();
        bytes.resize(prefix_length(&folder), b'/');
        let folder_length = bytes.len();
        for (done, (name, entry)) in entries.iter().enumerate() {
            self.keep_going(done)?;
            let Ok(kind) = entry.file_type() else { continue };
            if NEVER_LISTED.iter().any(|never| name == never) {
                continue;
            }
            bytes.truncate(folder_length);
            bytes.extend_from_slice(name.as_bytes());
            let ignored = Rules::ignore(&rules, &bytes, kind.is_dir());
            if kind.is_dir() {
                if !ignored && !self.scope.skip.iter().any(|skipped| skipped.as_os_str().as_bytes() == bytes) {
                    inner.push(Folder { path: as_path(&bytes).into(), rules: rules.clone() });
                }
            } else if kind.is_file() || kind.is_symlink() {
                let relative = &bytes[self.root_length..];
                if let (Ok(path), Some(pick)) = (str::from_utf8(relative), self.scope.pick)
                    && pick(path)
                {
                    part.picked.push(path.into());
                }
                if !ignored && let Ok(stat) = entry.metadata() {
                    part.files.push(Found {
                        path: as_path(relative).into(),
                        key: content::short_hash(relative),
                        signature: Signature::of(&stat, self.now),
                        executable: stat.permissions().mode() & 0o100 != 0,
                        changed_at: content::changed_at(&stat),
                        created_at: stat.created().map_or(content::changed_at(&stat), content::nanos),
                    });
                }
            }
        }
        Some(inner)
    }

    fn keep_going(&self, in_this_folder: usize) -> Option<()> {
        let over = || self.deadline.passed() || self.entries.load(Ordering::Relaxed).max(in_this_folder) > MAX_ENTRIES;
        (!in_this_folder.is_multiple_of(ENTRIES_PER_LOOK_AT_CLOCK) || !over()).then_some(())
    }
}

/// The length of a folder's path with one slash at its end.
pub fn prefix_length(folder: &Path) -> usize {
    let bytes = folder.as_os_str().as_bytes();
    bytes.len() + usize::from(!bytes.ends_with(b"/"))
}

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
