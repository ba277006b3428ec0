//! Remembers each file of a workspace from round to round, to tell the agent's changes from the check's.
//!
//! The index is a cache in the goal's folder. Losing it loses the history of changes, and never decides a verdict.

use std::{
    collections::HashSet,
    fs,
    io::{self, Write},
    ops::Range,
    path::Path,
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::SystemTime,
};

use crate::{
    content::{self, Deadline, Signature, combine},
    walk::{Found, Listing},
};

const FILE_NAME: &str = "files.index";
const HEADER: &[u8] = b"lookout index 2\n";
const WORDS_PER_ENTRY: usize = 6;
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
    /// The content when last seen, whoever wrote it.
    on_disk: u64,
    /// The content that the agent last gave it.
    credited: u64,
    /// The content when the goal was set.
    original: u64,
    /// Such a file never counts: the agent rewrites it whenever it runs the check itself.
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

    pub fn without(&self, keys: &HashSet<u64>) -> Self {
        Self {
            entries: self.entries.iter().filter(|it| !keys.contains(&it.key)).copied().collect(),
            unabsorbed: 0..0,
            unsaved: true,
        }
    }

    /// Takes every difference from the last listing as the agent's work.
    pub fn credit_to_agent(&mut self, listing: &Listing, hashing: Deadline) -> Changes {
        let mut files = Changes::default();
        let mut names = Vec::new();
        let check_ran = std::mem::take(&mut self.unabsorbed);
        self.unsaved |= !check_ran.is_empty();
        self.update(listing, |entry, file, is_new| {
            entry.made_by_check |= is_new && file.is_some_and(|file| check_ran.contains(&file.created_at));
            if entry.made_by_check {
                // Whichever walk follows a check forgets the files that are gone.
                return file.is_some() || check_ran.is_empty();
            }
            let by_agent = file.is_none_or(|file| !check_ran.contains(&file.changed_at));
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

    /// Takes every difference from the last listing as the check's doing.
    pub fn absorb(&mut self, listing: &Listing, hashing: Deadline) {
        self.update(listing, |entry, file, is_new| {
            entry.made_by_check |= is_new;
            if entry.made_by_check {
                return file.is_some();
            }
            entry.look(&listing.root, file, hashing);
            true
        });
    }

    /// Leaves it to the next round to take what was written between `since` and now as the check's doing.
    ///
    /// A file that the check deleted has no time stamp, and so counts as the agent's change, once.
    pub fn absorb_later(&mut self, since: SystemTime) {
        self.unabsorbed = content::nanos(since)..content::nanos(SystemTime::now());
        self.unsaved = true;
        // Time stamps lag the clock, and the agent's next write must not get one from before now.
        thread::sleep(content::CLOCK_TICK);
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
        let ([since, until], words) = body.as_chunks::<8>().0.split_first_chunk()?;
        let unabsorbed = u64::from_le_bytes(*since)..u64::from_le_bytes(*until);
        let entries = words.as_chunks::<WORDS_PER_ENTRY>().0.iter().map(|words| {
            let [key, signature, on_disk, credited, original, made_by_check] = words.map(u64::from_le_bytes);
            Entry { key, signature, on_disk, credited, original, made_by_check: made_by_check != 0 }
        });
        (blake3::hash(body) == *checksum).then(|| Self { entries: entries.collect(), unabsorbed, unsaved: false })
    }

    pub fn save(&self, goal_dir: &Path) -> io::Result<()> {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        if !self.unsaved {
            return Ok(());
        }
        let mut body = Vec::with_capacity((self.entries.len() + 1) * WORDS_PER_ENTRY * 8);
        body.extend_from_slice([self.unabsorbed.start, self.unabsorbed.end].map(u64::to_le_bytes).as_flattened());
        for &Entry { key, signature, on_disk, credited, original, made_by_check } in &self.entries {
            let words: [u64; WORDS_PER_ENTRY] = [key, signature, on_disk, credited, original, made_by_check.into()];
            body.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
        }
        // A cancelled round may still be writing its own draft.
        let draft = goal_dir.join(format!("{FILE_NAME}.{}", DRAFTS.fetch_add(1, Ordering::Relaxed)));
        let write = || {
            let mut file = crate::private::create_file(&draft)?;
            [HEADER, &body, blake3::hash(&body).as_bytes()].iter().try_for_each(|part| file.write_all(part))?;
            // Renaming over a file makes ext4 flush the new one first, which a cache has no need of.
            let _ = fs::remove_file(goal_dir.join(FILE_NAME));
            fs::rename(&draft, goal_dir.join(FILE_NAME))
        };
        write().inspect_err(|_| drop(fs::remove_file(&draft)))
    }
}

impl Entry {
    /// Brings `on_disk` up to date, and says whether it changed.
    fn look(&mut self, root: &Path, file: Option<&Found>, hashing: Deadline) -> bool {
        let before = self.on_disk;
        match file {
            None => (self.signature, self.on_disk) = (Signature::UNKNOWN, ABSENT),
            Some(file) if file.signature.value == self.signature => {}
            Some(file) => {
                let hash =
                    if hashing.passed() { None } else { content::hash(&root.join(&file.path), MAX_HASHED_BYTES) };
                (self.signature, self.on_disk) = match hash {
                    // `chmod +x` may be all that a check was waiting for.
                    Some(hash) => (
                        file.signature.to_remember(),
                        combine(content::short_hash(hash.as_bytes()), file.executable.into()) | 1,
                    ),
                    None => (file.signature.value, file.signature.value),
                };
            }
        }
        self.on_disk != before
    }
}
