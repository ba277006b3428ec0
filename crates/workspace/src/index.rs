//! Remembers each file of a workspace from round to round, to tell the agent's changes from the check's.
//!
//! The index is a cache in the goal's folder. Losing it loses the history of changes, and never decides a verdict.

use std::{
    fs,
    io::{self, Write},
    ops::Range,
    path::Path,
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::{Duration, SystemTime},
};

use crate::{
    content::{self, Deadline, Signature, combine},
    walk::{Found, Listing},
};

const FILE_NAME: &str = "files.index";
const HEADER: &[u8] = b"lookout index 3\n";
const WORDS_PER_ENTRY: usize = 6;
const ENTRY_BYTES: usize = WORDS_PER_ENTRY * 8 + blake3::OUT_LEN;
/// A larger index counts as damaged.
const MAX_INDEX_BYTES: u64 = 256 << 20;
/// A larger file is known by its signature alone, so writing it again counts as a change.
const MAX_HASHED_BYTES: u64 = 16 << 20;
const MAX_NAMES: usize = 50;
/// The content of a file that does not exist.
const ABSENT: u64 = 0;

/// What the agent has done to a folder, without ignored files and without what checks wrote.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// Equal for equal contents.
    pub state: u64,
    /// How many files changed since the last look.
    pub changed: u64,
    /// Some of those that are new or changed since the first look.
    pub names: Vec<String>,
    /// How many were deleted since the first look.
    pub deleted: u64,
}

/// What is known of each file of one goal's folder.
pub struct Index {
    /// In the order of their keys.
    entries: Vec<Entry>,
    /// When a check ran whose writes have not been absorbed yet.
    unabsorbed: Range<u64>,
    unsaved: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Entry {
    key: u64,
    signature: u64,
    /// Of the file with that signature, so that a snapshot need not read it again.
    hash: [u8; blake3::OUT_LEN],
    /// The content when last seen, whoever wrote it.
    on_disk: u64,
    /// The content that the agent last gave it.
    credited: u64,
    /// The content when the goal was set.
    original: u64,
    /// A check made the file, and each check since has written it. Such a file does not count, because the agent
    /// rewrites it whenever it runs the check itself.
    made_by_check: bool,
}

impl Index {
    pub fn first(listing: &Listing, hashing: Deadline) -> Self {
        let entry = |file: &Found| {
            let mut entry = Entry { key: file.key, ..Entry::default() };
            entry.look(&listing.root, Some(file), hashing);
            Entry { credited: entry.on_disk, original: entry.on_disk, ..entry }
        };
        Self { entries: listing.files.iter().map(entry).collect(), unabsorbed: 0..0, unsaved: true }
    }

    pub fn file_count(&self) -> usize {
        self.entries.len()
    }

    /// Gives the listing the hashes of the files that have not changed.
    pub fn supply_hashes(&self, listing: &mut Listing) {
        let mut entries = self.entries.iter().peekable();
        for file in &mut listing.files {
            while entries.next_if(|entry| entry.key < file.key).is_some() {}
            if let Some(entry) = entries.next_if(|entry| entry.key == file.key)
                && entry.signature == file.signature.value
            {
                file.hash = Some(entry.hash.into());
            }
        }
    }

    /// Takes every difference from the last listing as the agent's work.
    pub fn credit_to_agent(&mut self, listing: &Listing, hashing: Deadline) -> Changes {
        let mut files = Changes::default();
        let mut names = Vec::new();
        let check_ran = std::mem::take(&mut self.unabsorbed);
        self.unsaved |= !check_ran.is_empty();
        self.update(listing, |entry, file, is_new| {
            entry.made_by_check |= is_new && file.is_some_and(|file| check_ran.contains(&file.times.created_at));
            if entry.made_by_check {
                entry.look(&listing.root, file, hashing);
                // Whichever walk follows a check forgets the files that are gone.
                return file.is_some() || check_ran.is_empty();
            }
            let by_agent = file.is_none_or(|file| !check_ran.contains(&file.times.changed_at));
            if entry.look(&listing.root, file, hashing) && by_agent && entry.credited != entry.on_disk {
                entry.credited = entry.on_disk;
                files.changed += 1;
            }
            if entry.credited != ABSENT {
                files.state = files.state.wrapping_add(combine(entry.key, entry.credited));
            }
            match (entry.credited, entry.original) {
                (now, then) if now == then => {}
                (ABSENT, _) => files.deleted += 1,
                _ => names.extend(file.map(|file| file.path.as_os_str())),
            }
            [entry.on_disk, entry.credited, entry.original] != [ABSENT; 3]
        });
        names.sort_unstable();
        files.names = names.iter().take(MAX_NAMES).map(|name| name.to_string_lossy().into()).collect();
        files
    }

    /// Takes every difference between the listings from before and after a check as the check's doing.
    pub fn absorb(&mut self, before: &Listing, after: &Listing, hashing: Deadline) {
        self.update(after, |entry, file, is_new| {
            let was_written = entry.look(&after.root, file, hashing)
                || file.map(|file| file.signature.value) != before.with_key(entry.key).map(|file| file.signature.value);
            if entry.made_by_check && file.is_none() {
                return false;
            }
            entry.made_by_check = is_new || (entry.made_by_check && was_written);
            true
        });
    }

    /// Leaves it to the next round to take what was written between `since` and now as the check's doing.
    ///
    /// A file that the check deleted has no time stamp, and so counts as the agent's change, once.
    pub fn absorb_later(&mut self, before: &Listing, since: SystemTime) {
        for entry in self.entries.iter_mut().filter(|entry| entry.made_by_check) {
            if let Some(file) = before.with_key(entry.key)
                && let Ok(stat) = fs::symlink_metadata(before.root.join(&file.path))
            {
                entry.made_by_check = Signature::of(&stat, 0).value != file.signature.value;
            }
        }
        self.unabsorbed = content::nanos(since)..content::nanos(SystemTime::now());
        self.unsaved = true;
    }

    /// Visits each path that the index or the listing has, with whether it is new, and keeps those that `visit` wants.
    fn update<'a>(&mut self, listing: &'a Listing, mut visit: impl FnMut(&mut Entry, Option<&'a Found>, bool) -> bool) {
        let mut entries = Vec::with_capacity(listing.files.len());
        let (mut known, mut found) = (self.entries.iter().peekable(), listing.files.iter().peekable());
        while let Some(key) = known.peek().map(|it| it.key).into_iter().chain(found.peek().map(|it| it.key)).min() {
            let before = known.next_if(|entry| entry.key == key).copied();
            let mut entry = before.unwrap_or(Entry { key, ..Entry::default() });
            let after = visit(&mut entry, found.next_if(|file| file.key == key), before.is_none()).then_some(entry);
            self.unsaved |= after != before;
            entries.extend(after);
        }
        self.entries = entries;
    }

    /// `None` if there is none, or if it is damaged.
    pub fn load(goal_dir: &Path) -> Option<Self> {
        let bytes = content::read(&goal_dir.join(FILE_NAME), MAX_INDEX_BYTES)?;
        let (body, checksum) = bytes.strip_prefix(HEADER)?.split_last_chunk::<{ blake3::OUT_LEN }>()?;
        let (since, rest) = body.split_first_chunk()?;
        let (until, rest) = rest.split_first_chunk()?;
        let unabsorbed = u64::from_le_bytes(*since)..u64::from_le_bytes(*until);
        let entries = rest.as_chunks().0.iter().filter_map(Entry::from_bytes);
        (blake3::hash(body) == *checksum).then(|| Self { entries: entries.collect(), unabsorbed, unsaved: false })
    }

    pub fn save(&self, goal_dir: &Path) -> io::Result<()> {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        if !self.unsaved {
            return Ok(());
        }
        let mut body = Vec::with_capacity((self.entries.len() + 1) * ENTRY_BYTES);
        body.extend_from_slice([self.unabsorbed.start, self.unabsorbed.end].map(u64::to_le_bytes).as_flattened());
        self.entries.iter().for_each(|entry| entry.write(&mut body));
        // A cancelled round may still be writing its own draft.
        let draft = goal_dir.join(format!("{FILE_NAME}.{}", DRAFTS.fetch_add(1, Ordering::Relaxed)));
        let write = || {
            let mut file = crate::private::create_file(&draft)?;
            [HEADER, &body, blake3::hash(&body).as_bytes()].iter().try_for_each(|part| file.write_all(part))?;
            // Renaming over a file makes ext4 flush the new one first, which a cache has no need of.
            let _ = fs::remove_file(goal_dir.join(FILE_NAME));
            fs::rename(&draft, goal_dir.join(FILE_NAME))
        };
        write().inspect_err(|_| drop(fs::remove_file(&draft)))?;
        self.wait_for_time_stamps();
        Ok(())
    }

    /// Time stamps lag the clock, and the agent's next write must not get one from the time of the check.
    fn wait_for_time_stamps(&self) {
        let since_check = content::nanos(SystemTime::now()).saturating_sub(self.unabsorbed.end);
        thread::sleep(content::CLOCK_TICK.saturating_sub(Duration::from_nanos(since_check)));
    }
}

impl Entry {
    /// Brings `on_disk` up to date, and says whether it changed.
    fn look(&mut self, root: &Path, file: Option<&Found>, hashing: Deadline) -> bool {
        let before = self.on_disk;
        match file {
            None => (self.signature, self.on_disk) = (Signature::UNKNOWN, ABSENT),
            Some(file) if file.signature.value == self.signature => {
                // A snapshot may have read a file that was known by its signature alone. That is no change.
                self.hash = file.hash.map_or(self.hash, Into::into);
            }
            Some(file) => {
                let hash = file.hash.unwrap_or_else(|| file.read_hash(root, MAX_HASHED_BYTES, hashing));
                // `chmod +x` may be all that a check was waiting for.
                let kind = u64::from(file.mode & 0o100) + u64::from(file.is_link);
                self.signature = file.signature.to_remember();
                self.hash = hash.into();
                self.on_disk = combine(content::short_hash(&self.hash), kind) | 1;
            }
        }
        self.on_disk != before
    }

    fn write(&self, bytes: &mut Vec<u8>) {
        let words: [u64; WORDS_PER_ENTRY] =
            [self.key, self.signature, self.on_disk, self.credited, self.original, self.made_by_check.into()];
        bytes.extend_from_slice(&self.hash);
        bytes.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
    }

    fn from_bytes(bytes: &[u8; ENTRY_BYTES]) -> Option<Self> {
        let (&hash, words) = bytes.split_first_chunk()?;
        let [key, signature, on_disk, credited, original, made_by_check] =
            words.as_chunks().0.first_chunk()?.map(u64::from_le_bytes);
        Some(Self { key, signature, hash, on_disk, credited, original, made_by_check: made_by_check != 0 })
    }
}
