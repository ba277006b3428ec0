//! Removes the logs of goals that ended long ago, and then others until the rest fit.

use std::{fs, io, path::Path, time::SystemTime};

use lookout_check::on_thread;
use lookout_core::{GoalId, Time};
use lookout_hosts::now;
use lookout_protocol::{Error, Home, Result};
use tokio::task::yield_now;

use crate::state::Service;

impl Service {
    /// Returns the size of the logs that stay. Those of ended goals go first, the oldest first.
    pub(super) async fn prune_logs(&self, room: u64) -> Result<u64> {
        let home = self.home.clone();
        let sizes = on_thread(move || sizes(&home)).await.map_err(Error::cannot("measure the logs"))?;
        let mut total: u64 = sizes.iter().map(|(_, bytes)| bytes).sum();
        let mut ended: Vec<(Time, GoalId, u64)> = Vec::new();
        let mut open = Vec::new();
        for (id, bytes) in sizes {
            match self.store.ended_goal_changed_at(id)? {
                Some(at) => ended.push((at, id, bytes)),
                None => open.push(id),
            }
            yield_now().await;
        }
        ended.sort_unstable();
        for (at, id, bytes) in ended {
            if total <= room && now().since(at) <= self.config().keep_logs_for {
                break;
            }
            // It may have been resumed since the list was made.
            if self.engine(|engine| engine.open_goal(id).is_none()) {
                match self.remove_logs(id).await {
                    Ok(()) => total -= bytes,
                    Err(error) => tracing::warn!(goal = %id, "{error}"),
                }
            }
        }
        if total > room {
            let home = self.home.clone();
            let freed = on_thread(move || remove_earlier_logs(&home, &open, total - room)).await.flatten();
            total = total.saturating_sub(freed.map_err(Error::cannot("remove an open goal's earlier logs"))?);
        }
        Ok(total)
    }

    pub(super) async fn remove_logs(&self, id: GoalId) -> Result<()> {
        self.store.delete_rounds(id)?;
        let (folder, hidden_log) = (self.home.goal_folder(id), self.home.hidden_log(id));
        let remove = move || {
            unless_missing(fs::remove_file(hidden_log))?;
            unless_missing(fs::remove_dir_all(folder))
        };
        on_thread(remove).await.flatten().map_err(Error::cannot(format_args!("remove the logs of {id}")))
    }
}

pub(super) fn unless_missing(removed: io::Result<()>) -> io::Result<()> {
    match removed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// Removes the oldest logs until `excess` bytes are freed, and returns how many are. Each goal keeps its latest log,
/// which its agent has been told of.
fn remove_earlier_logs(home: &Home, goals: &[GoalId], excess: u64) -> io::Result<u64> {
    let mut logs = Vec::new();
    for path in goals.iter().flat_map(|goal| lookout_evidence::earlier_logs(&home.goal_folder(*goal))) {
        // A round may have removed it meanwhile.
        if let Ok(stat) = fs::metadata(&path) {
            logs.push((stat.modified().unwrap_or(SystemTime::UNIX_EPOCH), path, stat.len()));
        }
    }
    logs.sort_unstable();
    let mut freed = 0;
    for (_, path, bytes) in logs {
        if freed >= excess {
            break;
        }
        unless_missing(fs::remove_file(path))?;
        freed += bytes;
    }
    Ok(freed)
}

/// A file that cannot be read counts as empty, since it could not be removed either.
fn sizes(home: &Home) -> Vec<(GoalId, u64)> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let size = |goal: GoalId| {
        let files = entries(&home.goal_folder(goal)).chain([home.hidden_log(goal)]);
        files.filter_map(|file| file.symlink_metadata().ok()).map(|stat| stat.len()).sum()
    };
    let goals = entries(&home.logs()).filter_map(|folder| folder.file_name()?.to_str()?.parse().ok());
    goals.map(|goal| (goal, size(goal))).collect()
}
