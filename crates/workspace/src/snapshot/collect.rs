//! Removes the objects that no wanted snapshot needs.

use std::{
    collections::HashSet,
    sync::{PoisonError, RwLockWriteGuard, TryLockError, Weak},
    thread,
    time::{Duration, Instant},
};

use blake3::Hash;

use super::{Error, Snapshots, tree};

/// How long a collection waits for a moment at which no snapshot is being taken.
const QUIET_WITHIN: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(5);

/// A collection that has begun. No snapshot can be taken until it has finished or is dropped.
pub struct Collection<'a> {
    snapshots: &'a Snapshots,
    in_use: Vec<String>,
    _no_recording: RwLockWriteGuard<'a, ()>,
}

impl Snapshots {
    /// How many bytes the store takes on the disk.
    pub fn size(&self) -> u64 {
        self.objects.size()
    }

    /// `None` if snapshots were being taken all the time. Read the list of wanted snapshots only after this call: each
    /// new snapshot is then either on that list, or was still in use here.
    pub fn begin_collection(&self) -> Option<Collection<'_>> {
        let began = Instant::now();
        // Waiting in the lock's own queue would hold up every goal behind one slow folder.
        let _no_recording = loop {
            match self.collection.try_write() {
                Ok(guard) => break guard,
                Err(TryLockError::Poisoned(poisoned)) => break poisoned.into_inner(),
                Err(TryLockError::WouldBlock) if began.elapsed() > QUIET_WITHIN => return None,
                Err(TryLockError::WouldBlock) => thread::sleep(LOOK_EVERY),
            }
        };
        let in_use = self.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        let in_use = in_use.iter().filter_map(Weak::upgrade).map(|id| id.to_string()).collect();
        Some(Collection { snapshots: self, in_use, _no_recording })
    }
}

impl Collection<'_> {
    pub fn keep_only(self, wanted: &[String]) -> Result<(), Error> {
        let mut needed = HashSet::new();
        let mut read_parts = HashSet::new();
        for id in wanted.iter().chain(&self.in_use) {
            let snapshot = match self.snapshots.open(id) {
                Ok(snapshot) => snapshot,
                // It is of no use any more. Without its damaged objects, the same files can be recorded again.
                Err(Error::NotKept | Error::Damaged { .. }) => continue,
                Err(error) => return Err(error),
            };
            let mut is_whole = true;
            for part in &snapshot.parts {
                if !read_parts.contains(part) && self.mark_files(part, &mut needed)? {
                    read_parts.insert(*part);
                }
                is_whole &= read_parts.contains(part);
            }
            if is_whole {
                needed.extend(id.parse::<Hash>());
            }
        }
        needed.extend(read_parts);
        self.snapshots.objects.retain(&needed)
    }

    /// Says whether the part could be read.
    fn mark_files(&self, part: &Hash, needed: &mut HashSet<Hash>) -> Result<bool, Error> {
        let bytes = match self.snapshots.objects.get(part) {
            Err(Error::Damaged { .. }) => None,
            other => other?,
        };
        let Some(files) = bytes.and_then(|bytes| tree::decode_part(&bytes)) else { return Ok(false) };
        needed.extend(files.iter().filter(|(_, entry)| entry.is_recorded).map(|(_, entry)| entry.hash));
        Ok(true)
    }
}
