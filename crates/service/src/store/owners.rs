//! Finds the agents that have had goals, deleted ones too. Each query uses an index and has a limit.

use std::path::Path;

use lookout_core::{AgentId, GoalId};
use rusqlite::{Params, params};

use super::{
    Store, StoreError,
    idle_agents::{MAX_MATCHES, past},
    read::text,
};

/// An agent's newest goal, with what the agent could be named by then.
pub(crate) struct Owner {
    pub goal: GoalId,
    pub name: Option<String>,
    pub lead: Option<AgentId>,
    pub folder: Option<String>,
}

impl Store {
    pub(super) fn agent_ids(&self, sql: &str, values: impl Params) -> Result<Vec<AgentId>, StoreError> {
        Ok(self.rows(sql, values, |row| text(row, 0))?.iter().filter_map(|id| AgentId::parse(id)).collect())
    }

    pub(crate) fn owner(&self, agent: &AgentId) -> Result<Option<Owner>, StoreError> {
        let sql = "SELECT id, name, lead, folder FROM goals WHERE agent = ? ORDER BY id DESC LIMIT 1";
        let owners = self.rows(sql, [agent.as_str()], |row| {
            let lead = AgentId::parse(&text(row, 2)?);
            Ok(Owner { goal: GoalId(row.get(0)?), name: row.get(1)?, lead, folder: row.get(3)? })
        });
        Ok(owners?.pop())
    }

    pub(crate) fn latest_owners(&self) -> Result<Vec<AgentId>, StoreError> {
        self.agent_ids("SELECT agent FROM goals ORDER BY id DESC LIMIT ?", [MAX_MATCHES])
    }

    /// Of goals that have ended.
    pub(crate) fn owners_named(&self, name: &str) -> Result<Vec<AgentId>, StoreError> {
        let sql = "SELECT agent FROM goals WHERE NOT open AND name = ? ORDER BY id DESC LIMIT ?";
        self.agent_ids(sql, params![name, MAX_MATCHES])
    }

    /// Of goals that have ended.
    pub(crate) fn owners_in(&self, folder: &Path) -> Result<Vec<AgentId>, StoreError> {
        let sql = "SELECT agent FROM goals WHERE NOT open AND folder = ? ORDER BY id DESC LIMIT ?";
        self.agent_ids(sql, params![folder.to_str(), MAX_MATCHES])
    }

    /// `start` begins with the host's name.
    pub(crate) fn owners_starting(&self, start: &str) -> Result<Vec<AgentId>, StoreError> {
        let sql = "SELECT DISTINCT agent FROM goals WHERE agent >= ? AND agent < ? ORDER BY agent LIMIT ?";
        self.agent_ids(sql, params![start, past(start), MAX_MATCHES])
    }

    /// The hosts that have had goals, whether or not they are still configured.
    pub(crate) fn hosts_with_goals(&self) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT agent FROM goals WHERE agent > ? ORDER BY agent LIMIT 1";
        let (mut hosts, mut after) = (Vec::new(), String::new());
        while let Some(agent) = self.agent_ids(sql, [&after])?.pop() {
            // `;` follows `:`, so this passes all of the host's agents.
            after = format!("{};", agent.host());
            hosts.push(agent.host().to_owned());
        }
        Ok(hosts)
    }
}
