//! Deletes what is kept of ended goals for only so long. SQLite overwrites the freed space, and uses it again.

use lookout_core::{GoalId, Time};
use lookout_protocol::run::RunState;
use rusqlite::params;

use super::{Store, StoreError, run};

/// Each table that has a goal's records, in a column named `goal`.
const TABLES_BY_GOAL: [&str; 6] = ["turns", "rounds", "history", "baselines", "snapshots", "restores"];

impl Store {
    /// When a goal last changed, if it has ended. A restore is a change, so that it can be undone for just as long.
    pub(crate) fn ended_goal_changed_at(&self, goal: GoalId) -> Result<Option<Time>, StoreError> {
        let sql = "SELECT updated_at FROM goals WHERE id = ? AND NOT open";
        Ok(self.rows(sql, [goal.0], |row| Ok(Time::from_millis(row.get::<_, i64>(0)?.cast_unsigned())))?.pop())
    }

    /// The ended goals that have not changed since then, oldest first.
    pub(crate) fn ended_before(&self, before: Time, skip: usize, most: u32) -> Result<Vec<GoalId>, StoreError> {
        let sql = "SELECT id FROM goals WHERE NOT open AND updated_at < ? ORDER BY updated_at LIMIT ? OFFSET ?";
        self.goal_ids(sql, params![before.as_millis().cast_signed(), most, skip.cast_signed()])
    }

    pub(crate) fn runs(&self) -> Result<Vec<RunState>, StoreError> {
        self.readable("SELECT key, json FROM runs", [])
    }

    /// Of the ended goals that have not changed since then, and of those whose agent lookout 0.1 saw deleted.
    pub(crate) fn erase_environments(&self, before: Time) -> Result<(), StoreError> {
        let sql = "DELETE FROM environments WHERE EXISTS (
            SELECT 1 FROM goals WHERE goals.id = environments.goal AND NOT open AND (
                updated_at < ?
                OR NOT EXISTS (SELECT 1 FROM agents WHERE agents.id = goals.agent)
                    AND NOT EXISTS (SELECT 1 FROM idle_agents WHERE idle_agents.id = goals.agent)
            )
        )";
        self.transact(|store| Ok(run(store, sql, [before.as_millis().cast_signed()])? > 0))
    }

    pub(crate) fn delete_rounds(&self, goal: GoalId) -> Result<(), StoreError> {
        self.attempt(|store| Ok(run(store, "DELETE FROM rounds WHERE goal = ?", [goal.0]).map(drop)?))
    }

    /// A goal that has been resumed meanwhile stays.
    pub(crate) fn delete_ended_goals(&self, goals: &[GoalId]) -> Result<(), StoreError> {
        self.transact(|store| {
            let mut erased = 0;
            for goal in goals {
                if run(store, "DELETE FROM goals WHERE id = ? AND NOT open", [goal.0])? == 0 {
                    continue;
                }
                for table in TABLES_BY_GOAL {
                    run(store, &format!("DELETE FROM {table} WHERE goal = ?"), [goal.0])?;
                }
                erased += run(store, "DELETE FROM environments WHERE goal = ?", [goal.0])?;
            }
            Ok(erased > 0)
        })
    }
}
