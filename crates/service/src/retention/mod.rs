//! A sweep removes what is too old or too large, and what a crash left. One runs at start-up, every ten minutes, and
//! whenever logs and snapshots have outgrown their limit.

mod history;
mod leftovers;
mod logs;
mod snapshots;

use std::{cell::Cell, rc::Rc, time::Duration};

use lookout_check::on_thread;
use lookout_hosts::now;
use lookout_protocol::{Error, Result};
use tokio::{sync::Notify, time::timeout};

use crate::{state::Service, store::remove_old_backups};

const SWEEP_EVERY: Duration = Duration::from_secs(600);
/// After a sweep that failed. The pause doubles up to [`SWEEP_EVERY`].
const SWEEP_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// Logs and snapshots may exceed `max_size` by a tenth of it, or by this much, before that calls for a sweep.
const MIN_EXCESS_BYTES: u64 = 1 << 20;

/// What logs and snapshots take on the disk, without a look at every file.
#[derive(Default)]
pub(crate) struct DiskUse {
    logs_after_sweep: Cell<u64>,
    snapshots_after_sweep: Cell<u64>,
    logs_since_sweep: Cell<u64>,
    is_too_large: Notify,
}

pub(crate) async fn enforce(service: Rc<Service>) {
    let mut pause_after_failure = SWEEP_AGAIN_AFTER;
    loop {
        let errors = service.sweep().await;
        errors.iter().for_each(|error| tracing::warn!("{error}"));
        let pause = if errors.is_empty() { SWEEP_EVERY } else { pause_after_failure };
        pause_after_failure = if errors.is_empty() { SWEEP_AGAIN_AFTER } else { (pause * 2).min(SWEEP_EVERY) };
        // Either is a reason for the next sweep.
        let _ = timeout(pause, service.disk_use.is_too_large.notified()).await;
    }
}

impl Service {
    /// Each part runs, whatever has become of the others.
    async fn sweep(self: &Rc<Self>) -> Vec<Error> {
        let results = [
            self.erase_old_secrets().await,
            self.delete_old_goals().await,
            self.forget_idle_agents().await,
            self.remove_leftovers().await,
            self.prune_files().await,
        ];
        results.into_iter().filter_map(Result::err).collect()
    }

    async fn erase_old_secrets(&self) -> Result<()> {
        let (store, keep) = (self.home.store(), self.config().keep_logs_for);
        self.store.erase_environments(now() - keep)?;
        let removed = on_thread(move || remove_old_backups(&store, keep)).await.flatten();
        removed.map_err(Error::cannot("remove an old backup of the store"))
    }

    /// A snapshot may be the only copy of someone's work, so logs give way first, down to a tenth of `max_size`.
    async fn prune_files(&self) -> Result<()> {
        let (usage, max) = (&self.disk_use, self.config().keep_log_bytes);
        let collected = self.forget_old_snapshots(self.snapshots.size() != usage.snapshots_after_sweep.get()).await;
        usage.logs_since_sweep.set(0);
        let log_bytes = self.prune_logs(max.saturating_sub(self.snapshots.size()).max(max / 10)).await?;
        usage.logs_after_sweep.set(log_bytes);
        collected?;
        self.forget_spare_snapshots(max.saturating_sub(log_bytes.min(max / 10))).await?;
        usage.snapshots_after_sweep.set(self.snapshots.size());
        Ok(())
    }

    /// Call this after each round, with the size of its log.
    pub(crate) fn note_growth(&self, log_bytes: u64) {
        let (usage, max) = (&self.disk_use, self.config().keep_log_bytes);
        usage.logs_since_sweep.set(usage.logs_since_sweep.get() + log_bytes);
        let size = usage.logs_after_sweep.get() + usage.logs_since_sweep.get() + self.snapshots.size();
        // What the last sweep had to leave, another would leave too.
        let allowed = max.max(usage.logs_after_sweep.get() + usage.snapshots_after_sweep.get());
        if size.saturating_sub(allowed) > MIN_EXCESS_BYTES.max(max / 10) {
            usage.is_too_large.notify_one();
        }
    }
}
