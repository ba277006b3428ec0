//! Queries. What a client is shown comes from here, and so has always been saved.

use lookout_core::{AgentId, Goal, GoalId, Happening, Snapshot, TurnRow, environment::Environment};
use lookout_evidence::Baseline;
use lookout_hosts::Cursors;
use rusqlite::{Params, Row, params};
use serde::de::DeserializeOwned;

use super::{Cause, Store, StoreError};

/// An agent's newest goal, with what the agent can be named by.
pub(crate) struct Owner {
    pub goal: GoalId,
    pub agent: AgentId,
    pub name: Option<String>,
    pub lead: Option<AgentId>,
    pub folder: Option<String>,
}

fn parsed<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T, Cause> {
    Ok(serde_json::from_str(&row.get::<_, String>(column)?)?)
}

fn agent_id(row: &Row<'_>, column: usize) -> Result<AgentId, Cause> {
    AgentId::parse(&row.get::<_, String>(column)?).ok_or_else(|| Cause::Damaged("an agent has no id".into()))
}

impl Store {
    fn rows<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T, Cause>,
    ) -> Result<Vec<T>, StoreError> {
        self.attempt(|connection| connection.prepare_cached(sql)?.query_and_then(values, read)?.collect())
    }

    fn values<T: DeserializeOwned>(&self, sql: &str, values: impl Params) -> Result<Vec<T>, StoreError> {
        self.rows(sql, values, |row| parsed(row, 0))
    }

    pub(crate) fn snapshot(&self) -> Result<Snapshot, StoreError> {
        let meta = self.values("SELECT json FROM meta", [])?.pop();
        Ok(Snapshot {
            meta: self.attempt(|_| meta.ok_or_else(|| Cause::Damaged("its counters are missing".into())))?,
            agents: self.rows("SELECT id, json FROM agents", [], |row| Ok((agent_id(row, 0)?, parsed(row, 1)?)))?,
            goals: self.goals(false)?,
            outbox: self.values("SELECT json FROM outbox ORDER BY sequence", [])?,
        })
    }

    pub(crate) fn cursors(&self, host: &str) -> Result<Cursors, StoreError> {
        let pairs =
            self.rows("SELECT key, value FROM cursors WHERE host = ?", [host], |row| Ok((row.get(0)?, row.get(1)?)));
        Ok(pairs?.into_iter().collect())
    }

    pub(crate) fn goal(&self, id: GoalId) -> Result<Option<Goal>, StoreError> {
        Ok(self.values("SELECT json FROM goals WHERE id = ?", [id.0])?.pop())
    }

    pub(crate) fn newest_goal(&self, agent: &AgentId) -> Result<Option<Goal>, StoreError> {
        let sql = "SELECT json FROM goals WHERE agent = ? ORDER BY open DESC, id DESC LIMIT 1";
        Ok(self.values(sql, [agent.as_str()])?.pop())
    }

    pub(crate) fn cursor<T: DeserializeOwned>(&self, host: &str, key: &str) -> Result<Option<T>, StoreError> {
        Ok(self.values("SELECT value FROM cursors WHERE host = ? AND key = ?", [host, key])?.pop())
    }

    pub(crate) fn goals(&self, ended_too: bool) -> Result<Vec<Goal>, StoreError> {
        let sql = if ended_too {
            "SELECT json FROM goals ORDER BY id"
        } else {
            "SELECT json FROM goals WHERE open ORDER BY id"
        };
        self.values(sql, [])
    }

    pub(crate) fn count_ended_goals(&self) -> Result<u32, StoreError> {
        Ok(self.rows("SELECT count(*) FROM goals WHERE NOT open", [], |row| Ok(row.get(0)?))?.pop().unwrap_or(0))
    }

    /// Open goals first, and of each kind the newest first.
    pub(crate) fn foremost_goals(&self, most: u32) -> Result<Vec<GoalId>, StoreError> {
        self.rows("SELECT id FROM goals ORDER BY open DESC, id DESC LIMIT ?", [most], |row| Ok(GoalId(row.get(0)?)))
    }

    pub(crate) fn history(&self, after: i64, most: u32) -> Result<Vec<(i64, Happening)>, StoreError> {
        let sql = "SELECT sequence, json FROM history WHERE sequence > ? ORDER BY sequence LIMIT ?";
        self.rows(sql, params![after, most], |row| Ok((row.get(0)?, parsed(row, 1)?)))
    }

    pub(crate) fn owners(&self) -> Result<Vec<Owner>, StoreError> {
        let sql = "SELECT max(id), agent, name, lead, folder FROM goals WHERE agent IS NOT NULL GROUP BY agent";
        self.rows(sql, [], |row| {
            let lead = row.get::<_, Option<String>>(3)?.and_then(|lead| AgentId::parse(&lead));
            Ok(Owner {
                goal: GoalId(row.get(0)?),
                agent: agent_id(row, 1)?,
                name: row.get(2)?,
                lead,
                folder: row.get(4)?,
            })
        })
    }

    pub(crate) fn turns(&self, goal: GoalId) -> Result<Vec<TurnRow>, StoreError> {
        self.values("SELECT json FROM turns WHERE goal = ? ORDER BY number", [goal.0])
    }

    pub(crate) fn environment(&self, goal: GoalId) -> Result<Option<Environment>, StoreError> {
        Ok(self.values("SELECT json FROM environments WHERE goal = ?", [goal.0])?.pop())
    }

    pub(crate) fn baseline(&self, goal: GoalId) -> Result<Option<Baseline>, StoreError> {
        Ok(self.values("SELECT json FROM baselines WHERE goal = ?", [goal.0])?.pop())
    }

    /// Whether a hook should wait for the service: its agent has an open goal, may be the task that one waits for, or
    /// has been given a text for this very stop. `agent` and `lead` are the host's own ids.
    pub(crate) fn expects_stop(&self, agent: &str, lead: Option<&str>, stop: &str) -> Result<bool, StoreError> {
        let sql = "
            SELECT 1 FROM goals WHERE open AND (substr(agent, instr(agent, ':') + 1) = ?1
                OR (agent IS NULL AND substr(lead, instr(lead, ':') + 1) = ?2))
            UNION ALL SELECT 1 FROM agents WHERE substr(id, instr(id, ':') + 1) = ?1
                AND json ->> '$.answered.stop' = ?3 AND json ->> '$.answered.text' IS NOT NULL
            LIMIT 1";
        Ok(!self.rows(sql, params![agent, lead, stop], |_| Ok(()))?.is_empty())
    }
}
