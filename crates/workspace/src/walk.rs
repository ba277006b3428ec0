//! Lists a workspace's files with their signatures, as `git status` would see them but without running git.
//!
//! The `ignore` crate's walker would open a `.gitignore` that is a FIFO, and wait for ever.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, Metadata},
    io,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, SystemTime},
};

use crate::{
    content::{self, Deadline, Signature},
    git::Repository,
    ignored::{self, Rules},
    parallel, shortage,
};

/// A folder that takes longer to list gives no evidence on its files.
pub const WALK_TIME: Duration = Duration::from_secs(5);
/// For the repositories inside ignored folders. They are left out if they take longer.
const IGNORED_REPOSITORIES_TIME: Duration = Duration::from_secs(1);
/// How far inside an ignored folder a repository is looked for.
const IGNORED_REPOSITORY_DEPTH: usize = 2;
/// No more of a folder's entries are read in that search. A folder of worktrees has few, and one of build output many.
const MAX_ENTRIES_SEARCHED: usize = 256;
/// A workspace with more files and folders than this is not listed.
const MAX_ENTRIES: usize = 1_000_000;
const ENTRIES_PER_LOOK_AT_CLOCK: usize = 256;
const PYTHON_CACHE: &str = "__pycache__";
const CACHE_MARK: &str = "CACHEDIR.TAG";
/// How the names of lookout's own short-lived files in a workspace begin. They are never listed.
pub const DRAFT_PREFIX: &str = ".lookout-draft-";

/// What a walk takes in.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    /// Folders to leave out, by their canonical paths.
    pub skip: &'a [PathBuf],
    /// Lists ignored files and cache folders too.
    pub with_ignored: bool,
    /// Leaves out the linked worktrees inside the folder.
    pub without_worktrees: bool,
    /// Picks the paths for [`Listing::picked`].
    pub pick: Option<fn(&str) -> bool>,
}

/// The result of one walk.
pub struct Listing {
    pub root: PathBuf,
    /// Regular files and links, in the order of their keys.
    pub files: Vec<Found>,
    /// The files that [`Scope::pick`] chose, ignored ones too.
    pub picked: Vec<String>,
    /// The ignored files and folders that the walk met. It did not go into those folders.
    pub ignored: Vec<PathBuf>,
    /// The files and folders that could not be read, in order. Nothing is known of what is in them.
    pub(crate) unreadable: Vec<PathBuf>,
    /// The commit that is checked out.
    pub(crate) head: Option<String>,
    /// Files of lookout's own that a crash left behind.
    pub(crate) drafts: Vec<PathBuf>,
}

/// One file or link.
pub struct Found {
    /// From the root.
    pub path: PathBuf,
    pub(crate) key: u64,
    pub signature: Signature,
    pub(crate) size: u64,
    /// The permission bits.
    pub(crate) mode: u16,
    pub(crate) is_link: bool,
    pub times: Times,
    /// It is in a repository inside an ignored folder. It counts as progress, but may be another agent's.
    pub(crate) in_ignored_repository: bool,
    /// Of its contents, once an index or a snapshot has supplied that.
    pub(crate) hash: Option<blake3::Hash>,
}

/// When a file was made and changed, in nanoseconds since the Unix epoch.
#[derive(Clone, Copy)]
pub struct Times {
    /// The same as `changed_at` where the file system does not record it.
    pub created_at: u64,
    /// Of its contents. A program can set this.
    pub modified_at: u64,
    /// Of its contents or its attributes.
    pub changed_at: u64,
}

impl Times {
    pub fn of(stat: &Metadata) -> Self {
        let changed_at = content::changed_at(stat);
        let nanos = |time: io::Result<SystemTime>| time.map_or(changed_at, content::nanos);
        Self { created_at: nanos(stat.created()), modified_at: nanos(stat.modified()), changed_at }
    }
}

impl Listing {
    pub fn find(&self, path: &str) -> Option<&Found> {
        self.with_key(content::short_hash(path.as_bytes())).filter(|file| file.path == Path::new(path))
    }

    pub(crate) fn with_key(&self, key: u64) -> Option<&Found> {
        self.files.get(self.files.binary_search_by_key(&key, |file| file.key).ok()?)
    }

    /// The files that are the workspace's own.
    pub fn own_files(&self) -> impl Iterator<Item = &Found> {
        self.files.iter().filter(|file| !file.in_ignored_repository)
    }
}

impl Found {
    fn new(relative: &[u8], stat: &Metadata, now: u64) -> Self {
        Self {
            path: as_path(relative).into(),
            key: content::short_hash(relative),
            signature: Signature::of(stat, now),
            size: stat.len(),
            mode: (stat.permissions().mode() & 0o777) as u16,
            is_link: stat.is_symlink(),
            times: Times::of(stat),
            in_ignored_repository: false,
            hash: None,
        }
    }

    /// The hash of its contents. Where those are over `limit` bytes, or cannot be read in time, it is a hash of the
    /// signature, so that writing the file again counts as a change.
    pub(crate) fn read_hash(&self, root: &Path, limit: u64, deadline: Deadline) -> blake3::Hash {
        let hash = if deadline.passed() {
            None
        } else if self.is_link {
            content::link_target(&root.join(&self.path)).map(|target| blake3::hash(&target))
        } else {
            content::hash_file(&root.join(&self.path), limit)
        };
        hash.unwrap_or_else(|| self.hash_of_signature())
    }

    pub(crate) fn hash_of_signature(&self) -> blake3::Hash {
        blake3::derive_key("lookout file signature", &self.signature.value.to_le_bytes()).into()
    }
}

/// `None` if `root`, a canonical path, cannot be read, if the deadline or [`MAX_ENTRIES`] is passed, or if a
/// [`shortage`] may have hidden files.
pub fn list(root: &Path, scope: Scope, deadline: Deadline) -> Option<Listing> {
    let (repository, rules) = if scope.with_ignored { Default::default() } else { ignored::around(root) };
    let head = repository.as_ref().and_then(Repository::head);
    let top = Folder { path: root.into(), rules, repository: repository.map(Arc::new), is_ignored: false };
    let mut whole = Walk::new(root, scope, deadline).read_tree(vec![top])?;

    let others = whole.ignored_repositories.into_iter().map(Folder::outside_any_repository).collect();
    if let Some(others) = Walk::new(root, scope, deadline.at_most(IGNORED_REPOSITORIES_TIME)).read_tree(others) {
        whole.files.extend(others.files.into_iter().map(|file| Found { in_ignored_repository: true, ..file }));
    }
    if shortage::peek().is_some() {
        return None;
    }
    whole.unreadable.sort();
    // This sorts the keys alone, and then moves each of the much larger records once.
    whole.files.sort_by_cached_key(|file| file.key);
    whole.picked.sort();
    Some(Listing {
        root: root.into(),
        files: whole.files,
        picked: whole.picked,
        ignored: whole.ignored,
        unreadable: whole.unreadable,
        head,
        drafts: whole.drafts,
    })
}

struct Walk<'a> {
    root_length: usize,
    scope: Scope<'a>,
    deadline: Deadline<'a>,
    now: u64,
    entries: AtomicUsize,
}

/// A folder that has yet to be read.
struct Folder {
    path: PathBuf,
    rules: Rules,
    repository: Option<Arc<Repository>>,
    /// Only the files in it that git tracks are listed.
    is_ignored: bool,
}

impl Folder {
    fn outside_any_repository(path: PathBuf) -> Self {
        Self { path, rules: Rules::default(), repository: None, is_ignored: false }
    }
}

/// What was found in some of the folders.
#[derive(Default)]
struct Part {
    files: Vec<Found>,
    picked: Vec<String>,
    ignored: Vec<PathBuf>,
    unreadable: Vec<PathBuf>,
    drafts: Vec<PathBuf>,
    ignored_repositories: Vec<PathBuf>,
    folders: Vec<Folder>,
}

impl<'a> Walk<'a> {
    fn new(root: &Path, scope: Scope<'a>, deadline: Deadline<'a>) -> Self {
        let now = content::nanos(SystemTime::now());
        Self { root_length: prefix_length(root), scope, deadline, now, entries: AtomicUsize::new(0) }
    }

    /// Reads one level at a time, so that no depth of folders can exhaust the stack.
    fn read_tree(&self, folders: Vec<Folder>) -> Option<Part> {
        let mut whole = Part { folders, ..Part::default() };
        while !whole.folders.is_empty() {
            let level = std::mem::take(&mut whole.folders);
            let parts: Option<Vec<Part>> = parallel::map(level, |folder| self.read(folder));
            for part in parts? {
                whole.files.extend(part.files);
                whole.picked.extend(part.picked);
                whole.ignored.extend(part.ignored);
                whole.unreadable.extend(part.unreadable);
                whole.drafts.extend(part.drafts);
                whole.ignored_repositories.extend(part.ignored_repositories);
                whole.folders.extend(part.folders);
            }
        }
        Some(whole)
    }

    /// What is directly in a folder. `None` ends the walk.
    fn read(&self, mut folder: Folder) -> Option<Part> {
        let mut part = Part::default();
        let is_root = prefix_length(&folder.path) == self.root_length;
        let entries = match self.entries_of(&folder.path).inspect_err(shortage::note_error) {
            Ok(entries) => entries?,
            Err(_) if is_root => return None,
            Err(error) => {
                self.add_unreadable(folder.path.as_os_str().as_bytes(), &error, &mut part);
                return Some(part);
            }
        };

        let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        if !is_root
            && has(".git")
            && let Some(repository) = Repository::at(&folder.path)
        {
            if self.scope.without_worktrees && repository.is_linked_worktree() {
                return Some(part);
            }
            folder.rules = Rules::of_repository(&repository);
            folder.repository = Some(Arc::new(repository));
            folder.is_ignored = false;
        }
        folder.is_ignored |= !is_root && has(CACHE_MARK);
        if has(".gitignore") && !self.scope.with_ignored {
            folder.rules = folder.rules.with_gitignore_of(&folder.path);
        }

        let mut path = folder.path.as_os_str().as_bytes().to_vec();
        path.resize(prefix_length(&folder.path), b'/');
        let folder_length = path.len();
        for (done, (name, entry)) in entries.iter().enumerate() {
            self.keep_going(done)?;
            path.truncate(folder_length);
            path.extend_from_slice(name.as_bytes());
            match entry.file_type().inspect_err(shortage::note_error) {
                _ if name == ".git" => {}
                Ok(kind) if kind.is_dir() => self.add_folder(&folder, &path, name == PYTHON_CACHE, &mut part),
                _ if name.as_bytes().starts_with(DRAFT_PREFIX.as_bytes()) => part.drafts.push(as_path(&path).into()),
                Ok(kind) if kind.is_file() || kind.is_symlink() => self.add_file(&folder, &path, entry, &mut part),
                Ok(_) => {}
                Err(error) => self.add_unreadable(&path, &error, &mut part),
            }
        }
        Some(part)
    }

    /// `None` if the walk has passed one of its bounds.
    fn entries_of(&self, folder: &Path) -> io::Result<Option<Vec<(OsString, fs::DirEntry)>>> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(folder)? {
            if self.keep_going(entries.len()).is_none() {
                return Ok(None);
            }
            let entry = entry?;
            entries.push((entry.file_name(), entry));
        }
        self.entries.fetch_add(entries.len(), Ordering::Relaxed);
        Ok(Some(entries))
    }

    /// What was removed during the walk is known to be gone, so it does not count.
    fn add_unreadable(&self, path: &[u8], error: &io::Error, part: &mut Part) {
        if error.kind() != io::ErrorKind::NotFound {
            part.unreadable.push(as_path(&path[self.root_length..]).into());
        }
    }

    fn is_ignored(&self, parent: &Folder, path: &[u8], is_folder: bool) -> bool {
        !self.scope.with_ignored && (parent.is_ignored || parent.rules.ignore(path, is_folder))
    }

    fn is_skipped(&self, folder: &Path) -> bool {
        self.scope.skip.iter().any(|skipped| skipped.as_os_str() == folder.as_os_str())
    }

    fn add_folder(&self, parent: &Folder, path: &[u8], is_cache: bool, part: &mut Part) {
        if self.is_skipped(as_path(path)) {
            return;
        }
        let is_ignored = is_cache || self.is_ignored(parent, path, true);
        if !is_ignored || is_tracked(parent, path) {
            let (rules, repository) = (parent.rules.clone(), parent.repository.clone());
            part.folders.push(Folder { path: as_path(path).into(), rules, repository, is_ignored });
            return;
        }
        part.ignored.push(as_path(&path[self.root_length..]).into());
        if !is_cache && !parent.is_ignored {
            self.find_repositories(as_path(path), IGNORED_REPOSITORY_DEPTH, &mut part.ignored_repositories);
        }
    }

    fn add_file(&self, parent: &Folder, path: &[u8], entry: &fs::DirEntry, part: &mut Part) {
        let relative = &path[self.root_length..];
        let is_listed = !self.is_ignored(parent, path, false) || is_tracked(parent, path);
        if let (Ok(text), Some(pick)) = (str::from_utf8(relative), self.scope.pick)
            && (is_listed || !parent.is_ignored)
            && pick(text)
        {
            part.picked.push(text.into());
        }
        if !is_listed {
            part.ignored.push(as_path(relative).into());
            return;
        }
        match entry.metadata().inspect_err(shortage::note_error) {
            Ok(stat) => part.files.push(Found::new(relative, &stat, self.now)),
            Err(error) => self.add_unreadable(path, &error, part),
        }
    }

    fn find_repositories(&self, folder: &Path, depth: usize, found: &mut Vec<PathBuf>) {
        if self.is_skipped(folder) || self.deadline.passed() {
            return;
        }
        if folder.join(".git").exists() {
            found.push(folder.into());
        } else if depth > 0 && !folder.join(CACHE_MARK).exists() {
            for entry in content::entries(folder).take(MAX_ENTRIES_SEARCHED) {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    self.find_repositories(&entry.path(), depth - 1, found);
                }
            }
        }
    }

    fn keep_going(&self, in_this_folder: usize) -> Option<()> {
        let over = || self.deadline.passed() || self.entries.load(Ordering::Relaxed).max(in_this_folder) > MAX_ENTRIES;
        (!in_this_folder.is_multiple_of(ENTRIES_PER_LOOK_AT_CLOCK) || !over()).then_some(())
    }
}

fn is_tracked(parent: &Folder, path: &[u8]) -> bool {
    parent.repository.as_ref().is_some_and(|repository| repository.tracks(path))
}

/// The length of a folder's path with one slash at its end.
pub(crate) fn prefix_length(folder: &Path) -> usize {
    let bytes = folder.as_os_str().as_bytes();
    bytes.len() + usize::from(!bytes.ends_with(b"/"))
}

pub(crate) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
