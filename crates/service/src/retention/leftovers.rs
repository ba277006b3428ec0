//! Removes the scratch folders that a crash left, and the lock files of agents that have no goal.

use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use lookout_check::{PrivateFolder, on_thread};
use lookout_protocol::{Error, Result};
use tokio::task::yield_now;

use super::logs::unless_missing;
use crate::{rounds::AGENT_LOCK_DIGITS, state::Service};

const LOCKS_AT_ONCE: usize = 500;

impl Service {
    pub(super) async fn remove_leftovers(&self) -> Result<()> {
        let logs = self.home.logs();
        let swept = on_thread(move || remove_left_scratch(&logs)).await.flatten();
        swept.map_err(Error::cannot("look for scratch folders that a crash left"))?;
        self.remove_unused_locks().await.map_err(Error::cannot("remove the locks of agents with no goal"))
    }

    async fn remove_unused_locks(&self) -> io::Result<()> {
        let folder = self.home.lock("");
        for locks in on_thread(move || agent_locks(&folder)).await??.chunks(LOCKS_AT_ONCE) {
            // No goal can be set between this and the removal, so no new check can have opened one of the files.
            let in_use: HashSet<PathBuf> = self.engine(|engine| {
                engine.open_goals().filter_map(|goal| goal.agent.as_ref()).map(|agent| self.lock_of(agent)).collect()
            });
            for lock in locks.iter().filter(|lock| !in_use.contains(*lock)) {
                unless_missing(remove_unless_held(lock))?;
            }
            yield_now().await;
        }
        Ok(())
    }
}

/// The check of a goal that has just ended may still be stopping.
fn remove_unless_held(lock: &Path) -> io::Result<()> {
    let file = File::open(lock)?;
    if file.try_lock().is_ok() { fs::remove_file(lock) } else { Ok(()) }
}

fn agent_locks(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut locks = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        if name.len() == AGENT_LOCK_DIGITS && name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit) {
            locks.push(entry.path());
        }
    }
    Ok(locks)
}

/// Overlays lie in the goals' own folders, and all others in the system's temporary folder.
fn remove_left_scratch(logs: &Path) -> io::Result<()> {
    for entry in fs::read_dir(logs)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            PrivateFolder::sweep(&entry.path())?;
        }
    }
    PrivateFolder::sweep(&std::env::temp_dir())
}
