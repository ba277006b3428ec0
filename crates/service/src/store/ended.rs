//! Finds goals that have ended. Each query uses an index and has a limit, so none costs more as the history grows.

use lookout_core::{AgentId, GoalId, Status, Time};
use rusqlite::{Params, params};

use super::{Store, StoreError, read::text};

impl Store {
    pub(super) fn goal_ids(&self, sql: &str, values: impl Params) -> Result<Vec<GoalId>, StoreError> {
        self.rows(sql, values, |row| Ok(GoalId(row.get(0)?)))
    }

    /// How many goals have each ending.
    pub(crate) fn count_endings(&self) -> Result<Vec<(Status, u32)>, StoreError> {
        let rows = self.rows("SELECT ending, goals FROM endings", [], |row| Ok((text(row, 0)?, row.get(1)?)))?;
        Ok(rows.into_iter().filter_map(|(ending, goals)| Some((ending.parse().ok()?, goals))).collect())
    }

    /// Oldest first.
    pub(crate) fn ended_as(&self, ending: Status, after: GoalId, most: u32) -> Result<Vec<GoalId>, StoreError> {
        let sql = "SELECT id FROM goals WHERE NOT open AND ending = ? AND id > ? ORDER BY id LIMIT ?";
        self.goal_ids(sql, params![ending.to_string(), after.0, most])
    }

    /// The agent's own and its tasks', oldest first.
    pub(crate) fn ended_of(&self, agent: &AgentId, after: GoalId, most: u32) -> Result<Vec<GoalId>, StoreError> {
        let sql = "SELECT id FROM goals WHERE NOT open AND agent = ?1 AND id > ?2
            UNION SELECT id FROM goals WHERE NOT open AND lead = ?1 AND id > ?2 ORDER BY id LIMIT ?3";
        self.goal_ids(sql, params![agent.as_str(), after.0, most])
    }

    /// The agent's own and its tasks', newest first.
    pub(crate) fn newest_ended_of(&self, agent: &AgentId, most: u32) -> Result<Vec<GoalId>, StoreError> {
        let sql = "SELECT id FROM goals WHERE NOT open AND agent = ?1
            UNION SELECT id FROM goals WHERE NOT open AND lead = ?1 ORDER BY id DESC LIMIT ?2";
        self.goal_ids(sql, params![agent.as_str(), most])
    }

    /// Those that have changed since then, the latest first.
    pub(crate) fn ended_since(&self, since: Time, most: u32) -> Result<Vec<GoalId>, StoreError> {
        let sql = "SELECT id FROM goals WHERE NOT open AND updated_at >= ? ORDER BY updated_at DESC, id DESC LIMIT ?";
        self.goal_ids(sql, params![since.as_millis().cast_signed(), most])
    }

    /// Those that fell short since then, the latest first. One whose agent has had another goal since is dealt with.
    pub(crate) fn failed_since(&self, since: Time, most: u32) -> Result<Vec<GoalId>, StoreError> {
        let sql = "SELECT id FROM goals WHERE ending IN ('blocked', 'stuck', 'limited', 'broken') AND updated_at >= ?
            AND NOT EXISTS (SELECT 1 FROM goals AS newer WHERE newer.agent = goals.agent AND newer.id > goals.id)
            ORDER BY updated_at DESC, id DESC LIMIT ?";
        self.goal_ids(sql, params![since.as_millis().cast_signed(), most])
    }
}
