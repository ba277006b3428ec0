//! What the files that a pass rests on were like when the goal was set.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    time::{Duration, SystemTime},
};

use lookout_core::{BaselineUpdate, Role, Tampering};
use lookout_workspace::{
    content::{self, Deadline, Signature},
    protect::Seals,
    walk::Listing,
};

use crate::test_files;

/// Tests beyond this many are not watched. Scripts and configuration come first.
const MAX_WATCHED_FILES: usize = 20_000;
/// A larger file is not watched.
const MAX_WATCHED_BYTES: u64 = 4 << 20;
/// For reading the watched files. Later, a file with a new signature that is not read in this time counts as changed.
const WATCH_TIME: Duration = Duration::from_secs(2);
const HASH_DIGITS: usize = 32;

/// The files that a pass rests on. Its fields are public so that the store can save it.
#[derive(Clone, Debug, Default)]
pub struct Baseline {
    pub protected: Seals,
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
    /// Watches tests, runner configuration and the scripts that `commands` name. Protects nothing.
    pub(crate) fn take(root: &Path, listing: Option<&Listing>, commands: &[&String]) -> Self {
        let deadline = Deadline::after(WATCH_TIME);
        let mut baseline = Self::default();
        for script in commands.iter().flat_map(|command| test_files::scripts(command)) {
            // A compiled program is what the agent's work is meant to change.
            if content::read(&root.join(script), MAX_WATCHED_BYTES).is_some_and(|contents| !contents.contains(&0)) {
                baseline.watch(root, script, Role::Script);
            }
        }
        let Some(listing) = listing else { return baseline };
        let mut watch = |path: &str, role| {
            let has_room = baseline.watched.len() < MAX_WATCHED_FILES && !deadline.passed();
            if has_room && test_files::role(path) == Some(role) && !baseline.watched.contains_key(path) {
                baseline.watch(root, path, role);
            }
            has_room
        };
        let knows_all_configs = listing.picked.iter().all(|path| watch(path, Role::RunnerConfig));
        listing.own_files().filter_map(|file| file.path.to_str()).all(|path| watch(path, Role::Test));
        Self { knows_all_configs, ..baseline }
    }

    fn watch(&mut self, root: &Path, path: &str, role: Role) {
        // The signature comes first, so that a write in between makes it stale and not the hash.
        let Some(signature) = signature(root, path) else { return };
        let hash = relevant_hash(root, path, role);
        if hash.is_some() || role.matters_when_new() {
            self.watched.insert(path.into(), Watched { role, hash, signature: signature.to_remember() });
        }
    }

    /// The baseline after an `edit`. `fresh` is how the files are now.
    #[must_use]
    pub fn edited(mut self, fresh: Self, update: BaselineUpdate) -> Self {
        if update.watch_new_scripts {
            for (path, script) in fresh.watched.into_iter().filter(|(_, file)| file.role == Role::Script) {
                self.watched.entry(path).or_insert(script);
            }
        }
        if update.protect_anew {
            self.protected = fresh.protected;
        }
        self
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
                && test_files::role(path) == Some(role)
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
        Some(contents) => blake3::hash(&test_files::relevant_part(path, &contents)?),
        // Padding must not hide a new configuration file.
        None if role.matters_when_new() && fs::symlink_metadata(&file).is_ok_and(|stat| stat.is_file()) => {
            return Some("unread".into());
        }
        None => content::hash(&file, MAX_WATCHED_BYTES)?,
    };
    Some(hash.to_hex()[..HASH_DIGITS].into())
}
