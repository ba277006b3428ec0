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
        Arc, Condvar, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::SystemTime,
};

use lookout_core::trust;

use super::{
    content::{self, Deadline, Signature},
    ignored::{Rules, rules_above},
};

/// A workspace with more files and folders than this is not listed.
const MAX_ENTRIES: usize = 1_000_000;
/// Threads cost more than they save in a workspace smaller than this.
const ENTRIES_BEFORE_THREADS: usize = 1000;
const MAX_THREADS: usize = 8;
const ENTRIES_PER_LOOK_AT_CLOCK: usize = 256;
const NEVER_LISTED: [&str; 2] = [".git", "__pycache__"];
const CACHE_MARK: &str = "CACHEDIR.TAG";

#[derive(Clone, Copy, Default)]
pub(super) struct Scope<'a> {
    /// Folders to leave out, by their canonical paths.
    pub(super) skip: &'a [PathBuf],
    /// Lists ignored files and cache folders too.
    pub(super) with_ignored: bool,
}

pub(super) struct Listing {
    pub(super) root: PathBuf,
    /// Regular files and links, in the order of their keys.
    pub(super) files: Vec<Found>,
    /// Files that may configure a test runner. A runner reads them even if they are ignored, so those are here too.
    pub(super) configs: Vec<String>,
}

pub(super) struct Found {
    /// From the root.
    pub(super) path: PathBuf,
    pub(super) key: u64,
    pub(super) signature: Signature,
    pub(super) executable: bool,
    pub(super) changed_at: u64,
    /// The same as `changed_at` where the file system does not record it.
    pub(super) created_at: u64,
}

impl Listing {
    pub(super) fn find(&self, path: &str) -> Option<&Found> {
        let at = self.files.binary_search_by_key(&content::key(path.as_bytes()), |file| file.key).ok()?;
        Some(&self.files[at])
    }

    /// The files that [`Scope::skip`] would have left out.
    pub(super) fn keys_under(&self, folders: &[PathBuf]) -> HashSet<u64> {
        let inside = folders.iter().filter(|&folder| *folder != self.root);
        let inside = inside.filter_map(|folder| folder.strip_prefix(&self.root).ok());
        let under = inside.flat_map(|folder| self.files.iter().filter(move |file| file.path.starts_with(folder)));
        under.map(|file| file.key).collect()
    }
}

/// `None` if `root`, a canonical path, cannot be read, or if the deadline or [`MAX_ENTRIES`] is passed.
pub(super) fn list(root: &Path, scope: Scope, deadline: Deadline) -> Option<Listing> {
    fs::read_dir(root).ok()?;
    let rules = if scope.with_ignored { None } else { rules_above(root) };
    let walk = Walk {
        root_length: prefix_length(root),
        scope,
        deadline,
        now: content::nanos(SystemTime::now()),
        entries: AtomicUsize::new(0),
        queue: Mutex::new(Queue { folders: vec![Folder { path: root.into(), rules }], busy: 0, given_up: false }),
        queue_changed: Condvar::new(),
    };
    let mut parts = vec![walk.work(ENTRIES_BEFORE_THREADS)?];
    if walk.entries.load(Ordering::Relaxed) >= ENTRIES_BEFORE_THREADS {
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        thread::scope(|scope| {
            let start = |_| thread::Builder::new().spawn_scoped(scope, || walk.work(usize::MAX)).ok();
            let helpers: Vec<_> = (1..threads).filter_map(start).collect();
            parts.push(walk.work(usize::MAX)?);
            for helper in helpers {
                parts.push(helper.join().ok()??);
            }
            Some(())
        })?;
    }
    let mut listing = Listing { root: root.into(), files: Vec::new(), configs: Vec::new() };
    listing.files.reserve(parts.iter().map(|part| part.files.len()).sum());
    for part in parts {
        listing.files.extend(part.files);
        listing.configs.extend(part.configs);
    }
    // Each part is sorted, so this only merges.
    listing.files.sort_by_key(|file| file.key);
    listing.files.dedup_by_key(|file| file.key);
    listing.configs.sort();
    Some(listing)
}

struct Walk<'a> {
    root_length: usize,
    scope: Scope<'a>,
    deadline: Deadline<'a>,
    now: u64,
    entries: AtomicUsize,
    queue: Mutex<Queue>,
    queue_changed: Condvar,
}

struct Queue {
    folders: Vec<Folder>,
    /// Threads that are reading a folder, and so may find more.
    busy: usize,
    given_up: bool,
}

struct Folder {
    path: PathBuf,
    rules: Option<Arc<Rules>>,
}

#[derive(Default)]
struct Part {
    files: Vec<Found>,
    configs: Vec<String>,
}

impl Walk<'_> {
    /// Reads folders until none is left, or until the walk has seen `enough` entries.
    fn work(&self, enough: usize) -> Option<Part> {
        let lock = || self.queue.lock().unwrap_or_else(PoisonError::into_inner);
        let mut part = Part::default();
        while self.entries.load(Ordering::Relaxed) < enough {
            let more_may_come = |queue: &mut Queue| queue.folders.is_empty() && queue.busy > 0 && !queue.given_up;
            let mut queue = self.queue_changed.wait_while(lock(), more_may_come).ok()?;
            if queue.given_up {
                return None;
            }
            let Some(folder) = queue.folders.pop() else { break };
            queue.busy += 1;
            drop(queue);
            let inner = self.read(folder, &mut part);
            let mut queue = lock();
            queue.busy -= 1;
            queue.given_up |= inner.is_none();
            self.queue_changed.notify_all();
            queue.folders.extend(inner?);
        }
        part.files.sort_unstable_by_key(|file| file.key);
        Some(part)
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
                let config = str::from_utf8(relative).ok().filter(|path| trust::may_configure_runner(path));
                part.configs.extend(config.map(String::from));
                if !ignored && let Ok(stat) = entry.metadata() {
                    part.files.push(Found {
                        path: as_path(relative).into(),
                        key: content::key(relative),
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
pub(super) fn prefix_length(folder: &Path) -> usize {
    let bytes = folder.as_os_str().as_bytes();
    bytes.len() + usize::from(!bytes.ends_with(b"/"))
}

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
