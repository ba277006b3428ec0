//! Finds the agents that the engine has put away. Each query uses an index and has a limit.

use std::path::Path;

use lookout_core::{Agent, AgentId};
use rusqlite::params;

use super::{Store, StoreError, read::text};

/// Of the agents that share a name, a folder or the start of an id, so many are looked at.
pub(super) const MAX_MATCHES: u32 = 100;

/// The first text that is greater than all that start with `start`.
pub(super) fn past(start: &str) -> String {
    format!("{start}{}", char::MAX)
}

impl Store {
    pub(crate) fn idle_agent(&self, id: &AgentId) -> Result<Option<Agent>, StoreError> {
        Ok(self.readable("SELECT id, json FROM idle_agents WHERE id = ?", [id.as_str()])?.pop())
    }

    /// The lead's own tasks are among them, however many others have the name.
    pub(crate) fn idle_agents_named(
        &self,
        name: &str,
        lead: Option<&AgentId>,
    ) -> Result<Vec<(AgentId, Agent)>, StoreError> {
        let sql = "SELECT id, json FROM idle_agents WHERE name = ? ORDER BY rowid DESC LIMIT ?";
        let mut found = self.agents(sql, params![name, MAX_MATCHES])?;
        let sql = "SELECT id, json FROM idle_agents WHERE lead = ? AND name = ? ORDER BY rowid DESC LIMIT ?";
        found.extend(self.agents(sql, params![lead.map(AgentId::as_str), name, MAX_MATCHES])?);
        Ok(found)
    }

    /// `start` begins with the host's name.
    pub(crate) fn idle_agents_starting(&self, start: &str) -> Result<Vec<(AgentId, Agent)>, StoreError> {
        let sql = "SELECT id, json FROM idle_agents WHERE id >= ? AND id < ? ORDER BY id LIMIT ?";
        self.agents(sql, params![start, past(start), MAX_MATCHES])
    }

    pub(crate) fn idle_agents_in(&self, folder: &Path) -> Result<Vec<(AgentId, Agent)>, StoreError> {
        let sql = "SELECT id, json FROM idle_agents WHERE folder = ? ORDER BY activity DESC LIMIT ?";
        self.agents(sql, params![folder.to_str(), MAX_MATCHES])
    }

    pub(crate) fn some_idle_tasks(&self, lead: &AgentId) -> Result<Vec<AgentId>, StoreError> {
        self.agent_ids("SELECT id FROM idle_agents WHERE lead = ? LIMIT ?", params![lead.as_str(), MAX_MATCHES])
    }

    /// The activity and id of those that come after `before`, when the latest are first.
    pub(crate) fn idle_agents_before(
        &self,
        before: &(i64, String),
        most: u32,
    ) -> Result<Vec<(i64, String)>, StoreError> {
        let sql = "SELECT activity, id FROM idle_agents WHERE (activity, id) < (?, ?)
            ORDER BY activity DESC, id DESC LIMIT ?";
        self.rows(sql, params![before.0, before.1, most], |row| Ok((row.get(0)?, text(row, 1)?)))
    }

    /// Whether the agent has a goal that fell short, and so could resume.
    pub(crate) fn has_resumable_goal(&self, agent: &AgentId) -> Result<bool, StoreError> {
        let sql = "SELECT id FROM goals INDEXED BY goals_by_agent
            WHERE agent = ? AND ending NOT IN ('met', 'cleared') LIMIT 1";
        Ok(!self.goal_ids(sql, [agent.as_str()])?.is_empty())
    }
}
