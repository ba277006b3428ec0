//! Forgets snapshots, and has the files that only they held collected.

use lookout_check::on_thread;
use lookout_hosts::now;
use lookout_protocol::{Error, Result};
use tokio::task::yield_now;

use crate::{Store, crash, state::Service};

impl Service {
    /// Those of the goals that ended long ago. New snapshots leave garbage too, so `has_grown` asks for a collection.
    pub(super) async fn forget_old_snapshots(&self, has_grown: bool) -> Result<()> {
        let mut has_garbage = has_grown;
        for id in self.store.goals_with_snapshots()? {
            if self.store.ended_goal_changed_at(id)?.is_some_and(|at| now().since(at) > self.config().keep_logs_for) {
                self.store.forget_all_snapshots(id)?;
                has_garbage = true;
            }
            yield_now().await;
        }
        if has_garbage { self.collect().await } else { Ok(()) }
    }

    /// Forgets spare snapshots until the rest fit in `room` bytes, those of ended goals first.
    pub(super) async fn forget_spare_snapshots(&self, room: u64) -> Result<()> {
        if self.snapshots.size() <= room {
            return Ok(());
        }
        let mut goals = self.store.goals_with_snapshots()?;
        goals.sort_by_key(|id| self.engine(|engine| engine.open_goal(*id).is_some()));
        // Snapshots share their contents, so only a collection can tell what one freed. Each pass doubles the step.
        let (mut step, mut forgotten) = (1, 0);
        for id in goals {
            while self.snapshots.size() > room {
                // A goal that cannot be read keeps all that it has.
                let Some(goal) = self.store.readable_goal(id)? else { break };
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

    pub(super) async fn collect(&self) -> Result<()> {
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
