//! Takes a snapshot. It reads only the files whose hashes the listing lacks, or whose contents the store does.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, PoisonError},
    time::Duration,
};

use blake3::Hash;

use super::{Entry, Error, Snapshot, Snapshots, objects::Batch, tree};
use crate::{
    content::{self, Deadline},
    parallel, shortage,
    walk::{Found, Listing},
};

/// A larger file is known by its hash only.
pub(super) const MAX_FILE_BYTES: u64 = 10 << 20;
/// With more contents than this, all files are known by their hashes only.
const MAX_TOTAL_BYTES: u64 = 1 << 30;
/// A file that is not recorded is known by its signature, and not its hash, if it is larger or the time is up.
const MAX_HASHED_BYTES: u64 = 256 << 20;
const HASH_TIME: Duration = Duration::from_secs(2);
/// On average. A part ends with a file whose key is a multiple of this, so that a new file moves no other part's end.
const FILES_PER_PART: u64 = 128;
/// Contents are stored once this many bytes of them are in memory.
const MAX_BATCH_BYTES: usize = 8 << 20;
const NAMED_FILES: usize = 3;

/// A snapshot that has just been stored. No collection removes it for as long as this value exists.
pub struct Recorded {
    pub id: Arc<str>,
    pub snapshot: Snapshot,
}

/// The recording of one snapshot.
struct Recorder<'a> {
    snapshots: &'a Snapshots,
    root: &'a Path,
    keeps_contents: bool,
    deadline: Deadline<'a>,
    hashing: Deadline<'a>,
}

/// A stored part, and those of its files whose contents were left out.
type Part = (Hash, Vec<PathBuf>);

impl Snapshots {
    /// Records the listing's own files, and leaves their hashes in it.
    pub fn record(&self, listing: &mut Listing, deadline: Deadline) -> Result<Recorded, Error> {
        let _no_collection = self.collection.read().unwrap_or_else(PoisonError::into_inner);
        let only_hashes = why_only_hashes(listing);
        let recorder = Recorder {
            snapshots: self,
            root: &listing.root,
            keeps_contents: only_hashes.is_none(),
            deadline,
            hashing: deadline.at_most(HASH_TIME),
        };
        let mut files: Vec<&mut Found> = listing.files.iter_mut().filter(|file| !file.in_ignored_repository).collect();
        let groups = files.split_inclusive_mut(|file| file.key.is_multiple_of(FILES_PER_PART)).collect();
        let parts: Result<Vec<Part>, Error> = parallel::map(groups, |files| recorder.part(files));
        if let Some(noted) = shortage::peek() {
            return Err(Error::Shortage(noted));
        }
        let mut parts = parts?;
        if !listing.unreadable.is_empty() {
            parts.push(recorder.unreadable_part(&listing.unreadable)?);
        }
        let (parts, left_out): (Vec<Hash>, Vec<Vec<PathBuf>>) = parts.into_iter().unzip();

        let unrecorded = only_hashes.map(String::from).or_else(|| name_left_out(left_out.concat()));
        let snapshot = Snapshot { folder: listing.root.clone(), head: listing.head.clone(), unrecorded, parts };
        let root = snapshot.encode();
        let hash = blake3::hash(&root);
        if !self.objects.has(&hash)? {
            let mut batch = Batch::default();
            self.objects.add(&mut batch, &root)?;
            self.objects.put_durably(&mut batch)?;
        }
        let id: Arc<str> = hash.to_string().into();
        let mut in_use = self.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.retain(|id| id.strong_count() > 0);
        in_use.push(Arc::downgrade(&id));
        Ok(Recorded { id, snapshot })
    }
}

fn why_only_hashes(listing: &Listing) -> Option<&'static str> {
    let total: u64 = listing.own_files().map(|file| file.size).filter(|&size| size <= MAX_FILE_BYTES).sum();
    if std::env::home_dir().and_then(|home| home.canonicalize().ok()).is_some_and(|home| home == listing.root) {
        Some("the contents of no file are recorded, because this is the home folder")
    } else if total > MAX_TOTAL_BYTES {
        Some("the contents of no file are recorded, because the folder holds over 1 GiB that is not ignored")
    } else {
        None
    }
}

fn name_left_out(mut files: Vec<PathBuf>) -> Option<String> {
    if files.is_empty() {
        return None;
    }
    files.sort();
    let names: Vec<String> = files.iter().take(NAMED_FILES).map(|path| path.display().to_string()).collect();
    let more = match files.len() - names.len() {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    Some(format!(
        "the contents of files that are over 10 MiB or unreadable are not recorded: {}{more}",
        names.join(", ")
    ))
}

impl Recorder<'_> {
    fn part(&self, files: &mut [&mut Found]) -> Result<Part, Error> {
        let objects = &self.snapshots.objects;
        // A part that is in the store has its files' contents there too, so they need not be looked up one by one.
        let known = files.iter().map(|file| Some(entry(file, file.hash?, self.is_to_be_recorded(file))));
        if let Some(entries) = known.collect::<Option<Vec<Entry>>>() {
            let hash = blake3::hash(&encode(files, &entries));
            if objects.has(&hash)? {
                return Ok((hash, left_out(files, &entries)));
            }
        }

        let mut batch = Batch::default();
        let mut entries = Vec::new();
        for file in files.iter_mut() {
            if self.deadline.passed() {
                return Err(Error::TooSlow);
            }
            let entry = self.file(file, &mut batch)?;
            file.hash = Some(entry.hash);
            entries.push(entry);
            if batch.bytes > MAX_BATCH_BYTES {
                objects.put(&mut batch)?;
            }
        }
        let hash = objects.add(&mut batch, &encode(files, &entries))?;
        objects.put(&mut batch)?;
        Ok((hash, left_out(files, &entries)))
    }

    /// Each path is stored as a file whose contents are not recorded, so that no restore takes it for an empty folder.
    fn unreadable_part(&self, paths: &[PathBuf]) -> Result<Part, Error> {
        let unknown = Entry { hash: Hash::from_bytes([0; 32]), mode: 0, is_link: false, is_recorded: false };
        let mut part = Vec::new();
        for path in paths {
            tree::encode_entry(&mut part, path, unknown);
        }
        let mut batch = Batch::default();
        let hash = self.snapshots.objects.add(&mut batch, &part)?;
        self.snapshots.objects.put(&mut batch)?;
        Ok((hash, paths.into()))
    }

    fn is_to_be_recorded(&self, file: &Found) -> bool {
        self.keeps_contents && file.size <= MAX_FILE_BYTES
    }

    fn file(&self, file: &Found, batch: &mut Batch) -> Result<Entry, Error> {
        let objects = &self.snapshots.objects;
        if !self.is_to_be_recorded(file) {
            let hash = file.hash.unwrap_or_else(|| file.read_hash(self.root, MAX_HASHED_BYTES, self.hashing));
            return Ok(entry(file, hash, false));
        }
        if let Some(hash) = file.hash
            && objects.has(&hash)?
        {
            return Ok(entry(file, hash, true));
        }
        let path = self.root.join(&file.path);
        let contents = if file.is_link { content::link_target(&path) } else { content::read(&path, MAX_FILE_BYTES) };
        Ok(match contents {
            Some(contents) => entry(file, objects.add(batch, &contents)?, true),
            None => entry(file, file.hash_of_signature(), false),
        })
    }
}

fn entry(file: &Found, hash: Hash, is_recorded: bool) -> Entry {
    Entry { hash, mode: if file.is_link { 0 } else { file.mode }, is_link: file.is_link, is_recorded }
}

fn encode(files: &[&mut Found], entries: &[Entry]) -> Vec<u8> {
    let mut part = Vec::new();
    for (file, &entry) in files.iter().zip(entries) {
        tree::encode_entry(&mut part, &file.path, entry);
    }
    part
}

fn left_out(files: &[&mut Found], entries: &[Entry]) -> Vec<PathBuf> {
    files.iter().zip(entries).filter(|(_, entry)| !entry.is_recorded).map(|(file, _)| file.path.clone()).collect()
}
