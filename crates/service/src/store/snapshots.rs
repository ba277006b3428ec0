//! Which snapshots each goal has, and which states its restores replaced. A snapshot that is listed nowhere is collected.

use lookout_core::{Goal, GoalId, SnapshotId};
use rusqlite::{Connection, params};

use super::{Store, StoreError, read::text};

/// A step of a restore, which is saved before the next begins.
pub(crate) enum RestoreMark {
    /// The files are about to change, and this is their present state.
    Begun(GoalId, SnapshotId),
    Finished(GoalId),
}

impl RestoreMark {
    pub(super) fn save(&self, transaction: &Connection) -> rusqlite::Result<usize> {
        match self {
            Self::Begun(goal, replaced) => {
                transaction.execute("INSERT INTO restores VALUES (NULL, ?, ?, 0)", params![goal.0, replaced])
            }
            Self::Finished(goal) => transaction.execute(
                "UPDATE restores SET finished = 1 WHERE sequence = (SELECT max(sequence) FROM restores WHERE goal = ?)",
                [goal.0],
            ),
        }
    }
}

/// One restore of a goal's folder.
pub(crate) struct PastRestore {
    pub replaced: SnapshotId,
    pub finished: bool,
}

impl Store {
    /// Newest first.
    pub(crate) fn restores(&self, goal: GoalId) -> Result<Vec<PastRestore>, StoreError> {
        let sql = "SELECT replaced, finished FROM restores WHERE goal = ? ORDER BY sequence DESC";
        self.rows(sql, [goal.0], |row| Ok(PastRestore { replaced: text(row, 0)?, finished: row.get(1)? }))
    }

    pub(crate) fn wanted_snapshots(&self) -> Result<Vec<SnapshotId>, StoreError> {
        self.rows("SELECT id FROM snapshots UNION SELECT replaced FROM restores", [], |row| text(row, 0))
    }

    /// Oldest first.
    pub(crate) fn goals_with_snapshots(&self) -> Result<Vec<GoalId>, StoreError> {
        let sql = "SELECT goal FROM snapshots UNION SELECT goal FROM restores ORDER BY goal";
        self.goal_ids(sql, [])
    }

    /// The goal's snapshots other than those of its start, its best and last turns and its present files. Oldest first.
    pub(crate) fn spare_snapshots(&self, goal: &Goal) -> Result<Vec<SnapshotId>, StoreError> {
        let measures = &goal.measures;
        let best = measures.best.as_ref().and_then(|best| best.measure.snapshot.clone());
        let base = goal.rules.row.as_ref().and_then(|row| row.base.clone());
        let base = if goal.status().is_open() { base } else { None };
        let needed = [&measures.start.snapshot, &best, &measures.last.measure.snapshot, &measures.files, &base];
        let mut all =
            self.rows("SELECT id FROM snapshots WHERE goal = ? ORDER BY sequence", [goal.id.0], |row| text(row, 0))?;
        all.retain(|id| !needed.iter().any(|needed| needed.as_ref() == Some(id)));
        Ok(all)
    }

    pub(crate) fn forget_snapshots(&self, goal: GoalId, ids: &[SnapshotId]) -> Result<(), StoreError> {
        self.attempt(|connection| {
            let transaction = connection.unchecked_transaction()?;
            for id in ids {
                transaction.execute("DELETE FROM snapshots WHERE goal = ? AND id = ?", params![goal.0, id])?;
            }
            Ok(transaction.commit()?)
        })
    }

    pub(crate) fn forget_all_snapshots(&self, goal: GoalId) -> Result<(), StoreError> {
        self.attempt(|connection| {
            let transaction = connection.unchecked_transaction()?;
            transaction.execute("DELETE FROM snapshots WHERE goal = ?", [goal.0])?;
            transaction.execute("DELETE FROM restores WHERE goal = ?", [goal.0])?;
            Ok(transaction.commit()?)
        })
    }
}
