//! The hashes of a goal's protected files.
//!
//! Version 0.1 took no snapshots, and kept the hashes of tests and settings here too. Its open goals still use those.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    time::{Duration, SystemTime},
};

use lookout_core::{Role, Tampering};
use lookout_workspace::{
    content::{self, Deadline, Signature},
    pattern::Patterns,
    protect::Seals,
    walk::Listing,
};

use crate::watched;

const MAX_WATCHED_FILES: usize = 20_000;
/// A larger file is not watched.
const MAX_WATCHED_BYTES: u64 = 4 << 20;
/// For reading the watched files. A file with a new signature that is not read in this time counts as changed.
const WATCH_TIME: Duration = Duration::from_secs(2);
const HASH_DIGITS: usize = 32;

/// The files that a pass rests on. Its fields are public so that the store can save it.
#[derive(Clone, Debug, Default)]
pub struct Baseline {
    pub protected: Seals,
    /// Empty unless version 0.1 set the goal.
    pub watched: BTreeMap<String, Watched>,
    /// Every configuration file is among `watched`, so any other is new.
    pub knows_all_configs: bool,
}

/// One test, script or configuration file.
#[derive(Clone, Debug)]
pub struct Watched {
    pub role: Role,
    /// Of the part that bears on testing, if the file has one.
    pub hash: Option<String>,
    /// Spares reading the file while it stays the same.
    pub signature: u64,
}

impl Baseline {
    pub(crate) fn watches_files(&self) -> bool {
        self.knows_all_configs || !self.watched.is_empty()
    }

    /// The baseline after an `edit` of `--protect`. `fresh` is how the files that `patterns` match are now.
    ///
    /// A file that was protected and still is keeps its first hash, so that no edit excuses a change to it.
    #[must_use]
    pub fn protecting(self, fresh: Self, patterns: &Patterns) -> Self {
        let mut protected = fresh.protected;
        protected.extend(self.protected.into_iter().filter(|(path, _)| patterns.matches(Path::new(path))));
        Self { protected, ..self }
    }

    pub(crate) fn tampering(&self, root: &Path, listing: Option<&Listing>) -> Vec<Tampering> {
        let deadline = Deadline::after(WATCH_TIME);
        let differs = |path: &str, file: &Watched| {
            let listed = listing.and_then(|listing| listing.find(path)).map(|found| found.signature);
            listed.or_else(|| signature(root, path)).is_none_or(|now| now.value != file.signature)
                && (deadline.passed() || relevant_hash(root, path, file.role) != file.hash)
        };
        let changed = self.watched.iter().filter(|(path, file)| differs(path, file));
        let changed = changed.map(|(path, file)| Tampering { path: path.clone(), role: file.role, appeared: false });

        let role = Role::RunnerConfig;
        let is_new = |path: &&String| {
            !self.watched.contains_key(*path)
                && watched::role(path) == Some(role)
                && (deadline.passed() || relevant_hash(root, path, role).is_some())
        };
        let configs = listing.filter(|_| self.knows_all_configs).into_iter().flat_map(|listing| &listing.picked);
        let appeared = configs.filter(is_new).map(|path| Tampering { path: path.clone(), role, appeared: true });
        changed.chain(appeared.take(MAX_WATCHED_FILES)).collect()
    }
}

fn signature(root: &Path, path: &str) -> Option<Signature> {
    let now = content::nanos(SystemTime::now());
    fs::symlink_metadata(root.join(path)).ok().map(|stat| Signature::of(&stat, now))
}

fn relevant_hash(root: &Path, path: &str, role: Role) -> Option<String> {
    let file = root.join(path);
    let hash = match content::read(&file, MAX_WATCHED_BYTES) {
        Some(contents) if role == Role::Script => blake3::hash(&contents),
        Some(contents) => blake3::hash(&watched::relevant_part(path, &contents)?),
        // Padding must not hide a new configuration file.
        None if role.matters_when_new() && fs::symlink_metadata(&file).is_ok_and(|stat| stat.is_file()) => {
            return Some("unread".into());
        }
        None => content::hash(&file, MAX_WATCHED_BYTES)?,
    };
    Some(hash.to_hex()[..HASH_DIGITS].into())
}
