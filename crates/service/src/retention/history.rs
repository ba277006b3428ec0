//! Deletes the goals that ended longer ago than `[history] keep`, with all that is stored of them.

use std::collections::BTreeSet;

use lookout_core::GoalId;
use lookout_hosts::now;
use lookout_protocol::{Result, run::Stage};

use crate::state::Service;

/// Commands wait while a transaction runs, so each deletes only so many.
const GOALS_PER_TRANSACTION: u32 = 100;

impl Service {
    pub(super) async fn delete_old_goals(&self) -> Result<()> {
        let Some(keep) = self.config().keep_history_for else { return Ok(()) };
        let (before, spared) = (now() - keep, self.goals_of_runs()?);
        let (mut skipped, mut has_deleted) = (0, false);
        loop {
            let page = self.store.ended_before(before, skipped, GOALS_PER_TRANSACTION)?;
            if page.is_empty() {
                break;
            }
            let mut old = Vec::new();
            for id in page {
                if spared.contains(&id) || !self.remove_files_of(id).await {
                    skipped += 1;
                } else {
                    old.push(id);
                }
            }
            self.store.delete_ended_goals(&old)?;
            has_deleted |= !old.is_empty();
        }
        if has_deleted { self.collect().await } else { Ok(()) }
    }

    /// The files go first, since after a crash nothing would say that they had been an ended goal's.
    async fn remove_files_of(&self, id: GoalId) -> bool {
        // It may have been resumed since it was listed.
        if self.engine(|engine| engine.open_goal(id).is_some()) {
            return false;
        }
        self.remove_logs(id).await.inspect_err(|error| tracing::warn!(goal = %id, "{error}")).is_ok()
    }

    /// A run that is under way, or that can carry on, reads its earlier goals for what they spent.
    fn goals_of_runs(&self) -> Result<BTreeSet<GoalId>> {
        let mut goals = BTreeSet::new();
        for run in self.store.runs()? {
            goals.extend(run.abandoned);
            for item in run.items {
                match item.stage {
                    Stage::Met(goal) | Stage::Unmet(goal) => goals.extend([goal]),
                    Stage::Started(agent) => goals.extend(self.store.owner(&agent)?.map(|owner| owner.goal)),
                    Stage::Ticked | Stage::ToDo => {}
                }
            }
        }
        Ok(goals)
    }
}
