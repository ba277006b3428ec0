//! Removes logs and snapshots once they are too old or too large, and scratch folders that a crash left.
//! Goals and their history stay.

use std::{fs, io, path::Path, rc::Rc, time::Duration};

use lookout_check::{PrivateFolder, on_thread};
use lookout_core::{Goal, GoalId, Time};
use lookout_hosts::now;
use lookout_protocol::{Error, Result};
use tokio::task::yield_now;

use crate::{Store, crash, state::Service};

const SWEEP_EVERY: Duration = Duration::from_secs(600);
/// After a sweep that failed. The pause doubles up to [`SWEEP_EVERY`].
const SWEEP_AGAIN_AFTER: Duration = Duration::from_secs(1);

pub(crate) async fn enforce(service: Rc<Service>) {
    let mut size_after_collection = 0;
    let mut pause_after_failure = SWEEP_AGAIN_AFTER;
    loop {
        let (store, keep) = (service.home.store(), service.config().keep_logs_for);
        if let Err(error) = on_thread(move || crate::store::remove_old_backups(&store, keep)).await.flatten() {
            tracing::warn!("cannot remove an old backup of the store: {error}");
        }
        let logs = service.home.logs();
        if let Err(error) = on_thread(move || remove_left_scratch(&logs)).await.flatten() {
            tracing::warn!("cannot look for scratch folders that a crash left: {error}");
        }
        let log_bytes = service.prune_logs().await;
        let room = service.config().keep_log_bytes.saturating_sub(log_bytes);
        match service.prune_snapshots(room, service.snapshots.size() != size_after_collection).await {
            Ok(()) => {
                size_after_collection = service.snapshots.size();
                pause_after_failure = SWEEP_AGAIN_AFTER;
                tokio::time::sleep(SWEEP_EVERY).await;
            }
            Err(error) => {
                tracing::warn!("{error}");
                tokio::time::sleep(pause_after_failure).await;
                pause_after_failure = (pause_after_failure * 2).min(SWEEP_EVERY);
            }
        }
    }
}

impl Service {
    /// Returns the size of the logs that stay.
    async fn prune_logs(&self) -> u64 {
        let logs = self.home.logs();
        let mut ended: Vec<(Time, GoalId, u64)> = Vec::new();
        let mut total = 0_u64;
        for (id, bytes) in on_thread(move || sizes(&logs)).await.unwrap_or_default() {
            total = total.saturating_add(bytes);
            if self.engine(|engine| engine.open_goal(id).is_none()) {
                ended.extend(
                    self.store.goal(id).ok().flatten().and_then(|goal| goal.ended_at()).map(|at| (at, id, bytes)),
                );
                yield_now().await;
            }
        }
        ended.sort_unstable_by(|a, b| b.cmp(a));
        let (config, mut kept_bytes) = (self.config(), 0_u64);
        for (at, id, bytes) in ended {
            kept_bytes = kept_bytes.saturating_add(bytes);
            let is_surplus = kept_bytes > config.keep_log_bytes || now().since(at) > config.keep_logs_for;
            // It may have been resumed since the list was made.
            if is_surplus && self.engine(|engine| engine.open_goal(id).is_none()) {
                let (folder, hidden_log) = (self.home.goal_folder(id), self.home.hidden_log(id));
                let remove = move || {
                    if hidden_log.exists() {
                        fs::remove_file(hidden_log)?;
                    }
                    fs::remove_dir_all(folder)
                };
                match on_thread(remove).await.flatten() {
                    Err(error) => tracing::warn!(goal = %id, "{id}: cannot remove its old logs: {error}"),
                    Ok(()) => total = total.saturating_sub(bytes),
                }
            }
        }
        total
    }

    /// Forgets the snapshots of goals that ended long ago, and then spare ones until the rest fit in `room` bytes.
    async fn prune_snapshots(&self, room: u64, has_grown: bool) -> Result<()> {
        let mut has_garbage = has_grown;
        let (mut ended, mut open) = (Vec::new(), Vec::new());
        for id in self.store.goals_with_snapshots()? {
            yield_now().await;
            // A goal that cannot be read keeps all that it has.
            let Ok(Some(goal)) = self.store.goal(id) else { continue };
            if self.has_expired(&goal) {
                self.store.forget_all_snapshots(id)?;
                has_garbage = true;
            } else if goal.status().is_open() {
                open.push(id);
            } else {
                ended.push(id);
            }
        }
        if has_garbage {
            self.collect().await?;
        }
        // Snapshots share their contents, so only a collection can tell what one freed. Each pass doubles the step.
        let (mut step, mut forgotten) = (1, 0);
        for id in ended.into_iter().chain(open) {
            while self.snapshots.size() > room {
                let Ok(Some(goal)) = self.store.goal(id) else { break };
                let mut spare = self.store.spare_snapshots(&goal)?;
                spare.truncate(step - forgotten);
                self.store.forget_snapshots(id, &spare)?;
                forgotten += spare.len();
                if forgotten < step {
                    break;
                }
                self.collect().await?;
                (step, forgotten) = (step * 2, 0);
            }
            yield_now().await;
        }
        if forgotten > 0 { self.collect().await } else { Ok(()) }
    }

    /// A restore after the ending counts as a change, so that it can be undone for just as long.
    fn has_expired(&self, goal: &Goal) -> bool {
        !goal.status().is_open() && now().since(goal.updated_at) > self.config().keep_logs_for
    }

    async fn collect(&self) -> Result<()> {
        let (snapshots, store) = (self.snapshots.clone(), self.home.store());
        let collect = move || {
            let busy = || Error::Failed("old snapshots stay for now, because new ones were being taken".into());
            let collection = snapshots.begin_collection().ok_or_else(busy)?;
            let wanted = Store::open_to_read(&store)?.wanted_snapshots()?;
            crash::point("in-collection");
            collection.keep_only(&wanted).map_err(Error::cannot("remove old snapshots"))
        };
        on_thread(collect).await.map_err(Error::cannot("remove old snapshots"))?
    }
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

fn sizes(logs: &Path) -> Vec<(GoalId, u64)> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let size = |folder: &Path| entries(folder).filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
    entries(logs)
        .filter_map(|folder| Some((folder.file_name().to_str()?.parse().ok()?, size(&folder.path()))))
        .collect()
}
