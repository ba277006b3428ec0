//! The stages that look at the folder: its snapshot, and what the agent and the checks changed in it.

use std::time::Duration;

use lookout_core::{Changes, Files, LineCounts, StageResult};
use lookout_workspace::{
    Index,
    snapshot::{Change, Error, Snapshot},
};

use super::{Halt, Runner};
use crate::folder::HASH_TIME;

/// In a larger workspace, what a check wrote is told by its time stamps in the next round. That halves the cost.
const MAX_FILES_WALKED_TWICE: usize = 10_000;
/// A turn whose lines take longer to count has no counts.
const COUNT_TIME: Duration = Duration::from_secs(1);

impl Runner<'_> {
    /// A snapshot that cannot be taken fails no round, and the result says why there is none.
    pub(super) fn take_snapshot(&mut self) -> Result<StageResult, Halt> {
        let index = Index::load(&self.setting.goal_dir);
        let look = self.folder()?.record(index.as_ref(), self.is_cancelled);
        let mut result = look.result();
        if let Ok(recorded) = &look.snapshot {
            result.lines = self.count_lines(&recorded.snapshot).unwrap_or_else(|error| {
                tracing::warn!(goal = %self.plan.goal, "{}: the lines of its turn cannot be counted: {error}", self.plan.goal);
                None
            });
        }
        (self.index, self.listing, self.snapshot) = (index, look.listing, look.snapshot.ok());
        Ok(StageResult::Snapshot(result))
    }

    /// What differs from the plan's base, if it has one.
    fn changes_since_base(&self, now: &Snapshot) -> Result<Option<Vec<Change>>, Error> {
        let Some(base) = &self.plan.base else { return Ok(None) };
        let snapshots = &self.setting.snapshots;
        snapshots.compare(&snapshots.open(base)?, now).map(Some)
    }

    fn count_lines(&self, now: &Snapshot) -> Result<Option<LineCounts>, Error> {
        let Some(changes) = self.changes_since_base(now)? else { return Ok(None) };
        let deadline = self.deadline(COUNT_TIME);
        let mut counts = LineCounts::default();
        for change in &changes {
            if deadline.passed() {
                return Ok(None);
            }
            if let Some(diff) = self.setting.snapshots.diff(change)? {
                let (added, removed) = diff.line_counts();
                counts.added += added;
                counts.removed += removed;
            }
        }
        let is_all_unrecorded = !changes.is_empty() && !changes.iter().any(Change::is_recorded);
        Ok(if is_all_unrecorded { None } else { Some(counts) })
    }

    pub(super) fn look_at_files(&mut self) -> StageResult {
        let stored = self.index.take();
        let Some(listing) = &self.listing else { return StageResult::Files(None) };
        let has_earlier_look = stored.is_some();
        let mut index = stored.unwrap_or_else(|| Index::first(listing, self.deadline(HASH_TIME)));
        let found = index.credit_to_agent(listing, self.deadline(HASH_TIME));
        self.index = Some(index);
        let changes = Changes { changed: found.changed, names: found.names, deleted: found.deleted };
        StageResult::Files(Some(Files { state: found.state, changes: has_earlier_look.then_some(changes) }))
    }

    /// Whether the base's files are all as they were. New ones are let pass, since checks make those.
    pub(super) fn compare_with_base(&self) -> Result<StageResult, Halt> {
        let look = self.folder()?.record(Index::load(&self.setting.goal_dir).as_ref(), self.is_cancelled);
        let changes =
            look.snapshot.and_then(|now| self.changes_since_base(&now.snapshot).map_err(|error| error.to_string()));
        let changes = changes.unwrap_or_else(|why| {
            tracing::warn!(goal = %self.plan.goal, "{}: its start stays unmeasured: {why}", self.plan.goal);
            None
        });
        Ok(StageResult::Unchanged(changes.is_some_and(|changes| changes.iter().all(|change| change.old.is_none()))))
    }

    /// Takes what the round's commands wrote out of the agent's account, and saves the index for the next round.
    pub(super) fn save_index(&mut self) {
        let (Some(mut index), Some(before), Some(folder)) = (self.index.take(), &self.listing, &self.folder) else {
            return;
        };
        if self.has_run_commands {
            let after =
                if index.file_count() <= MAX_FILES_WALKED_TWICE { folder.list(self.is_cancelled) } else { None };
            match after {
                Some(after) => index.absorb(before, &after, self.deadline(HASH_TIME)),
                None => index.absorb_later(before, self.began),
            }
        }
        if !self.cancel.is_cancelled() {
            folder.save_index(&index);
        }
    }
}
