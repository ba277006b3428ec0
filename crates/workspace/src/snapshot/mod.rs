//! Snapshots: what a folder's files were at one moment, in a private store that is addressed by content.
//!
//! A snapshot is a root object that names *parts*. A part lists about a hundred files, each with the hash of its
//! contents. Two snapshots share every part in which no file changed.
//!
//! An object is stored only after all that it names, and collection is one transaction. So whatever kills the process,
//! an object that is in the store is whole.

mod collect;
mod objects;
pub mod patch;
mod record;
mod restore;
mod tree;

use std::{
    collections::{BTreeMap, HashSet},
    io,
    path::{Path, PathBuf},
    sync::{Mutex, RwLock, Weak},
};

use self::objects::Objects;
pub use self::{
    collect::Collection,
    record::Recorded,
    restore::{LeftAlone, Restore},
    tree::{Entry, Snapshot},
};
use crate::shortage;

/// Why a snapshot could not be recorded, read or restored.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its snapshot is no longer kept; `[logs] keep` and `max_size` in the config say how long snapshots stay")]
    NotKept,
    #[error(
        "the snapshots in {} are damaged ({detail}); if that goes on, stop the service and move that file away",
        path.display()
    )]
    Damaged { path: PathBuf, detail: String },
    #[error("the snapshots in {} are from a newer version of lookout; upgrade lookout", .0.display())]
    Newer(PathBuf),
    #[error("{} cannot be written ({detail}); free some space if the disk is full", path.display())]
    Unwritable { path: PathBuf, detail: String },
    #[error("recording the folder took too long")]
    TooSlow,
    #[error(transparent)]
    Shortage(shortage::Noted),
}

impl Error {
    fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| {
            shortage::note_error(&error);
            Self::Unwritable { path: path.into(), detail: error.to_string() }
        }
    }
}

/// The store of all snapshots. Threads share it, and it opens its file when it is first used.
pub struct Snapshots {
    objects: Objects,
    /// Recording holds this for reading, and collection for writing.
    collection: RwLock<()>,
    /// The ids of the snapshots whose [`Recorded`] may still exist.
    in_use: Mutex<Vec<Weak<str>>>,
}

/// One path that differs between two snapshots. `None` means that there is no file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

impl Change {
    /// Whether the contents on both sides are in the store.
    pub fn is_recorded(&self) -> bool {
        self.old.iter().chain(&self.new).all(|entry| entry.is_recorded)
    }
}

impl Snapshots {
    pub fn new(path: PathBuf) -> Self {
        Self { objects: Objects::new(path), collection: RwLock::default(), in_use: Mutex::default() }
    }

    pub fn open(&self, id: &str) -> Result<Snapshot, Error> {
        let hash = id.parse().map_err(|_| Error::NotKept)?;
        let root = self.objects.get(&hash)?.ok_or(Error::NotKept)?;
        Snapshot::decode(&root).ok_or_else(|| self.objects.damaged("a snapshot cannot be read"))
    }

    /// The bytes of a recorded file, or where a link points.
    pub fn contents(&self, entry: &Entry) -> Result<Vec<u8>, Error> {
        self.objects.get(&entry.hash)?.ok_or_else(|| self.objects.damaged("a file's contents are missing"))
    }

    pub fn files(&self, snapshot: &Snapshot) -> Result<BTreeMap<PathBuf, Entry>, Error> {
        self.files_in(snapshot.parts.iter())
    }

    /// What differs between two snapshots, in the order of the paths. Only the parts that differ are read.
    pub fn compare(&self, old: &Snapshot, new: &Snapshot) -> Result<Vec<Change>, Error> {
        let [old_parts, new_parts] = [old, new].map(|snapshot| HashSet::<_>::from_iter(&snapshot.parts));
        let mut old_files = self.files_in(old_parts.difference(&new_parts).copied())?;
        let mut changes = Vec::new();
        for (path, entry) in self.files_in(new_parts.difference(&old_parts).copied())? {
            let old = old_files.remove(&path);
            if old != Some(entry) {
                changes.push(Change { path, old, new: Some(entry) });
            }
        }
        changes.extend(old_files.into_iter().map(|(path, entry)| Change { path, old: Some(entry), new: None }));
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }

    fn files_in<'a>(&self, parts: impl Iterator<Item = &'a blake3::Hash>) -> Result<BTreeMap<PathBuf, Entry>, Error> {
        let mut files = BTreeMap::new();
        for part in parts {
            let listed = self.objects.get(part)?.and_then(|bytes| tree::decode_part(&bytes));
            files.extend(listed.ok_or_else(|| self.objects.damaged("a list of files is missing"))?);
        }
        Ok(files)
    }
}
