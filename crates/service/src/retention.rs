//! Removes the check logs of ended goals once they are too old or too many. Goals and their history stay.

use std::{fs, path::Path, rc::Rc, time::Duration};

use lookout_core::{GoalId, Time};
use lookout_hosts::now;
use tokio::task::spawn_blocking;

use crate::state::Service;

const SWEEP_EVERY: Duration = Duration::from_secs(600);

pub(crate) async fn enforce(service: Rc<Service>) {
    loop {
        let (store, keep) = (service.home.store(), service.config().keep_logs_for);
        if let Ok(Err(error)) = spawn_blocking(move || crate::store::remove_old_backups(&store, keep)).await {
            tracing::warn!("cannot remove an old backup of the store: {error}");
        }
        let logs = service.home.logs();
        let mut ended: Vec<(Time, GoalId, u64)> = Vec::new();
        for (id, bytes) in spawn_blocking(move || sizes(&logs)).await.unwrap_or_default() {
            if service.engine(|engine| engine.open_goal(id).is_none()) {
                ended.extend(
                    service.store.goal(id).ok().flatten().and_then(|goal| goal.ended_at()).map(|at| (at, id, bytes)),
                );
                tokio::task::yield_now().await;
            }
        }
        ended.sort_unstable_by(|a, b| b.cmp(a));
        let (config, mut kept_bytes) = (service.config(), 0_u64);
        for (at, id, bytes) in ended {
            kept_bytes = kept_bytes.saturating_add(bytes);
            let is_surplus = kept_bytes > config.keep_log_bytes || now().since(at) > config.keep_logs_for;
            // It may have been resumed since the list was made.
            if is_surplus && service.engine(|engine| engine.open_goal(id).is_none()) {
                let folder = service.home.goal_folder(id);
                if let Ok(Err(error)) = spawn_blocking(move || fs::remove_dir_all(folder)).await {
                    tracing::warn!(goal = %id, "cannot remove its old logs: {error}");
                }
            }
        }
        tokio::time::sleep(SWEEP_EVERY).await;
    }
}

fn sizes(logs: &Path) -> Vec<(GoalId, u64)> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let size = |folder: &Path| entries(folder).filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
    entries(logs)
        .filter_map(|folder| Some((folder.file_name().to_str()?.parse().ok()?, size(&folder.path()))))
        .collect()
}
