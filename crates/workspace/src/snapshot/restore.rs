//! Puts a folder back as a snapshot has it. This is the only code that changes a user's files.
//!
//! It changes only files whose present contents are in the store. Every new content is first written beside its place,
//! so damage or a full disk is found while nothing has changed. After that, each file is removed or renamed into place
//! in one step. A crash therefore leaves each file as it was or as it should be, and a second restore finishes the job.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ffi::{OsStr, OsString},
    fs::{self, File, Permissions},
    io::{self, Write},
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, fs::PermissionsExt},
    },
    path::{Path, PathBuf},
};

use nix::{
    errno::Errno,
    fcntl::{OFlag, openat, renameat},
    sys::stat::{Mode, mkdirat},
    unistd::{AccessFlags, UnlinkatFlags, access, symlinkat, unlinkat},
};

use super::{Change, Entry, Error, Snapshot, Snapshots};
use crate::{
    content,
    git::Repository,
    ignored::{self, Rules},
    shortage,
    walk::{DRAFT_PREFIX, Listing, as_path},
};

/// A folder with more entries than this is never replaced by a file.
const MAX_ENTRIES_IN_THE_WAY: usize = 100_000;

/// Why a restore does not touch a file that differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LeftAlone {
    #[error("its contents were not recorded")]
    NotRecorded,
    #[error("it is ignored, now or then")]
    Ignored,
    #[error("something that must not be touched is in its way")]
    Blocked,
    #[error("it changed during the restore")]
    ChangedMeanwhile,
}

/// What a restore will do.
pub struct Restore<'a> {
    snapshots: &'a Snapshots,
    root: PathBuf,
    old_drafts: Vec<PathBuf>,
    /// From the present state to the chosen one.
    pub changes: Vec<Change>,
    pub left_alone: Vec<(PathBuf, LeftAlone)>,
    /// The new contents that have been written, by the path that each is for.
    drafts: HashMap<PathBuf, PathBuf>,
}

impl Snapshots {
    /// `present` is the snapshot that was just taken of `listing`.
    pub fn plan_restore(&self, listing: &Listing, present: &Snapshot, chosen: &Snapshot) -> Result<Restore<'_>, Error> {
        let root = &listing.root;
        let mut ignored_now = IgnoreFiles::of(self, root, present)?;
        let mut ignored_then = IgnoreFiles::of(self, root, chosen)?;
        let differences = self.compare(present, chosen)?;
        // Such a path may be a folder that could not be read. A file inside it is then unknown, and not absent.
        let unrecorded: HashSet<PathBuf> =
            differences.iter().filter(|change| !change.is_recorded()).map(|change| change.path.clone()).collect();
        let (mut changes, mut left_alone) = (Vec::new(), Vec::new());
        for change in differences {
            let is_ignored = match (change.old, change.new) {
                (Some(_), None) => ignored_then.matches(&change.path),
                // A file that the chosen state has although a pattern matched it then is one that git tracked.
                (None, Some(_)) => ignored_now.matches(&change.path) && !ignored_then.matches(&change.path),
                _ => false,
            };
            if change.path.ancestors().any(|path| unrecorded.contains(path)) {
                left_alone.push((change.path, LeftAlone::NotRecorded));
            } else if is_ignored {
                left_alone.push((change.path, LeftAlone::Ignored));
            } else {
                changes.push(change);
            }
        }

        let removed = changes.iter().filter(|change| change.new.is_none()).map(|change| root.join(&change.path));
        let removed: HashSet<PathBuf> = removed.chain(listing.drafts.iter().cloned()).collect();
        let (changes, blocked): (Vec<Change>, Vec<Change>) =
            changes.into_iter().partition(|change| change.old.is_some() || has_room(root, &change.path, &removed));
        left_alone.extend(blocked.into_iter().map(|change| (change.path, LeftAlone::Blocked)));
        let old_drafts = listing.drafts.clone();
        Ok(Restore { snapshots: self, root: root.clone(), old_drafts, changes, left_alone, drafts: HashMap::new() })
    }
}

/// The ignore rules of one snapshot: its own `.gitignore` files, under the rules that come from outside the folder.
struct IgnoreFiles<'a> {
    root: &'a Path,
    patterns: BTreeMap<PathBuf, Vec<u8>>,
    /// For each folder that has been asked about. `None` if it is ignored as a whole.
    rules: HashMap<PathBuf, Option<Rules>>,
}

impl<'a> IgnoreFiles<'a> {
    fn of(snapshots: &Snapshots, root: &'a Path, snapshot: &Snapshot) -> Result<Self, Error> {
        let mut patterns = BTreeMap::new();
        for (path, entry) in snapshots.files(snapshot)? {
            if path.ends_with(".gitignore") && entry.is_recorded && !entry.is_link {
                patterns.insert(root.join(path), snapshots.contents(&entry)?);
            }
        }
        Ok(Self { root, patterns, rules: HashMap::new() })
    }

    fn matches(&mut self, file: &Path) -> bool {
        let path = self.root.join(file);
        let folders: Vec<&Path> = path.ancestors().skip(1).take_while(|folder| folder.starts_with(self.root)).collect();
        let mut rules = Some(Rules::default());
        for folder in folders.into_iter().rev() {
            if !self.rules.contains_key(folder) {
                let inner = rules.and_then(|outer| self.rules_in(folder, outer));
                self.rules.insert(folder.into(), inner);
            }
            rules = self.rules[folder].clone();
        }
        rules.is_none_or(|rules| rules.ignore(path.as_os_str().as_bytes(), false))
    }

    fn rules_in(&self, folder: &Path, outer: Rules) -> Option<Rules> {
        let rules = if folder == self.root {
            ignored::around(folder).1
        } else if outer.ignore(folder.as_os_str().as_bytes(), true) {
            return None;
        } else {
            Repository::at(folder).map_or(outer, |repository| Rules::of_repository(&repository))
        };
        Some(match self.patterns.get(&folder.join(".gitignore")) {
            Some(patterns) => rules.with_patterns(folder, patterns),
            None => rules,
        })
    }
}

/// Whether a new file can go at `path` once the `removed` files have gone.
fn has_room(root: &Path, path: &Path, removed: &HashSet<PathBuf>) -> bool {
    let mut place = root.to_owned();
    for name in path {
        place.push(name);
        match fs::symlink_metadata(&place).inspect_err(shortage::note_error) {
            Ok(stat) if stat.is_dir() => {}
            Ok(_) => return removed.contains(&place),
            Err(error) => return error.kind() == io::ErrorKind::NotFound,
        }
    }
    folders_in_the_way(&place, removed).is_some()
}

/// A folder and those in it, outermost first, if they hold no files but the `removed` ones.
fn folders_in_the_way(top: &Path, removed: &HashSet<PathBuf>) -> Option<Vec<PathBuf>> {
    let mut folders = vec![top.to_owned()];
    let mut done = 0;
    while let Some(folder) = folders.get(done) {
        for entry in shortage::ok(fs::read_dir(folder))? {
            let entry = shortage::ok(entry)?;
            if entry.file_type().ok()?.is_dir() && entry.file_name() != ".git" && folders.len() < MAX_ENTRIES_IN_THE_WAY
            {
                folders.push(entry.path());
            } else if !removed.contains(&entry.path()) {
                return None;
            }
        }
        done += 1;
    }
    Some(folders)
}

impl Restore<'_> {
    /// Makes sure that the restore can be done and undone, and changes none of the user's files.
    pub fn prepare(&mut self) -> Result<(), Error> {
        for draft in std::mem::take(&mut self.old_drafts) {
            let inside = draft.strip_prefix(&self.root).unwrap_or(&draft);
            self.remove(inside, UnlinkatFlags::NoRemoveDir).map_err(Error::unwritable(&draft))?;
        }
        for (number, change) in self.changes.clone().into_iter().enumerate() {
            if let Some(old) = &change.old {
                self.snapshots.contents(old)?;
            }
            let folder = self.deepest_folder_above(&change.path);
            let place = self.root.join(&folder);
            access(&place, AccessFlags::W_OK).map_err(io::Error::from).map_err(Error::unwritable(&place))?;
            if let Some(new) = change.new {
                let (draft, contents) =
                    (folder.join(format!("{DRAFT_PREFIX}{number}")), self.snapshots.contents(&new)?);
                self.drafts.insert(change.path.clone(), draft.clone());
                self.write(&draft, new, &contents).map_err(Error::unwritable(&self.root.join(&change.path)))?;
            }
        }
        Ok(())
    }

    /// Changes the files, after [`Restore::prepare`]. Removals come first, to make room.
    pub fn apply(&mut self) -> Result<(), Error> {
        let (removals, writes): (Vec<Change>, Vec<Change>) =
            self.changes.iter().cloned().partition(|change| change.new.is_none());
        for change in removals.iter().chain(&writes) {
            let done = if !self.is_as_recorded(change) {
                self.changes.retain(|other| other.path != change.path);
                self.left_alone.push((change.path.clone(), LeftAlone::ChangedMeanwhile));
                Ok(())
            } else if change.new.is_none() {
                self.remove(&change.path, UnlinkatFlags::NoRemoveDir)
            } else {
                self.move_into_place(&change.path)
            };
            done.map_err(Error::unwritable(&self.root.join(&change.path)))?;
        }
        for change in &removals {
            // This stops at the first folder that still holds something.
            let mut folders = change.path.ancestors().skip(1).take_while(|folder| *folder != Path::new(""));
            folders.all(|folder| self.remove(folder, UnlinkatFlags::RemoveDir).is_ok());
        }
        Ok(())
    }

    /// A person or a program may have written the file since the present state was recorded.
    fn is_as_recorded(&self, change: &Change) -> bool {
        let path = self.root.join(&change.path);
        match change.old {
            None => has_room(&self.root, &change.path, &HashSet::new()),
            Some(old) if old.is_link => {
                content::link_target(&path).is_some_and(|target| blake3::hash(&target) == old.hash)
            }
            Some(old) => content::hash_file(&path, super::record::MAX_FILE_BYTES) == Some(old.hash),
        }
    }

    /// The innermost folder on the way to `path` that exists already.
    fn deepest_folder_above(&self, path: &Path) -> PathBuf {
        let mut folder = PathBuf::new();
        for name in path.parent().into_iter().flatten() {
            if !fs::symlink_metadata(self.root.join(&folder).join(name)).is_ok_and(|stat| stat.is_dir()) {
                break;
            }
            folder.push(name);
        }
        folder
    }

    fn write(&self, path: &Path, entry: Entry, contents: &[u8]) -> io::Result<()> {
        let (folder, name) = self.open_parent(path, false)?;
        if entry.is_link {
            return Ok(symlinkat(as_path(contents), &folder, name.as_os_str())?);
        }
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let mut file = File::from(openat(&folder, name.as_os_str(), flags, Mode::S_IRUSR | Mode::S_IWUSR)?);
        file.write_all(contents)?;
        file.set_permissions(Permissions::from_mode(entry.mode.into()))
    }

    fn move_into_place(&mut self, path: &Path) -> io::Result<()> {
        let draft = self.drafts.get(path).ok_or_else(|| io::Error::other("the restore was not prepared"))?;
        let (from, draft_name) = self.open_parent(draft, false)?;
        let (to, name) = self.open_parent(path, true)?;
        if fs::symlink_metadata(self.root.join(path)).is_ok_and(|stat| stat.is_dir()) {
            for folder in folders_in_the_way(&self.root.join(path), &HashSet::new()).unwrap_or_default().iter().rev() {
                self.remove(folder.strip_prefix(&self.root).unwrap_or(folder), UnlinkatFlags::RemoveDir)?;
            }
        }
        renameat(&from, draft_name.as_os_str(), &to, name.as_os_str())?;
        self.drafts.remove(path);
        Ok(())
    }

    fn remove(&self, path: &Path, kind: UnlinkatFlags) -> io::Result<()> {
        let (folder, name) = self.open_parent(path, false)?;
        Ok(unlinkat(&folder, name.as_os_str(), kind)?)
    }

    /// Opens the folder that holds `path` one name at a time, so that no symbolic link can lead out of the workspace.
    fn open_parent(&self, path: &Path, create: bool) -> io::Result<(OwnedFd, OsString)> {
        let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let mut folder = nix::fcntl::open(&self.root, flags, Mode::empty())?;
        for name in path.parent().into_iter().flatten() {
            if create {
                match mkdirat(&folder, name, Mode::from_bits_truncate(0o777)) {
                    Ok(()) | Err(Errno::EEXIST) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            folder = openat(&folder, name, flags, Mode::empty())?;
        }
        Ok((folder, path.file_name().map(OsStr::to_owned).unwrap_or_default()))
    }
}

impl Drop for Restore<'_> {
    fn drop(&mut self) {
        for draft in self.drafts.values() {
            // A draft that stays is never listed, and the next restore removes it.
            let _ = self.remove(draft, UnlinkatFlags::NoRemoveDir);
        }
    }
}
