//! Queries. What a client is shown comes from here, and so has always been saved.
//!
//! A record that cannot be read affects only itself: a listing logs it and goes on, and a query for that very record
//! fails.

use lookout_core::{Agent, AgentId, Goal, GoalId, HistoryEntry, Meta, StoredState, TurnRow, environment::Environment};
use lookout_evidence::Baseline;
use lookout_hosts::Cursors;
use rusqlite::{Params, Row, params, types::ValueRef};

use super::{
    Cause, ClientCursor, Store, StoreError,
    format::{self, Stored},
};

/// A column as text, whatever damage has made of it.
pub(super) fn text(row: &Row<'_>, column: usize) -> Result<String, Cause> {
    Ok(match row.get_ref(column)? {
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(_) | ValueRef::Null => String::new(),
    })
}

impl Store {
    pub(super) fn rows<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T, Cause>,
    ) -> Result<Vec<T>, StoreError> {
        self.attempt(|connection| connection.prepare_cached(sql)?.query_and_then(values, read)?.collect())
    }

    /// Reads a row whose first column names it for a person, and whose second is its JSON.
    pub(super) fn decode<T: Stored>(&self, row: &Row<'_>) -> Result<T, Cause> {
        let json = row.get_ref(1)?.as_bytes().unwrap_or_default();
        match format::decode(json, self.format) {
            Ok(value) => Ok(value),
            Err(error) => Err(Cause::Record(format!("{} in `{}` ({error})", text(row, 0)?, T::TABLE))),
        }
    }

    fn one<T: Stored>(&self, sql: &str, values: impl Params) -> Result<Option<T>, StoreError> {
        Ok(self.rows(sql, values, |row| self.decode(row))?.pop())
    }

    /// The rows that can be read, each with its first column.
    fn readable_by_key<T: Stored>(&self, sql: &str, values: impl Params) -> Result<Vec<(String, T)>, StoreError> {
        let rows = self.rows(sql, values, |row| match self.decode(row) {
            Ok(value) => Ok(Some((text(row, 0)?, value))),
            Err(Cause::Record(record)) => {
                if self.logged.borrow_mut().insert(record.clone()) {
                    tracing::error!(
                        "the store's record {record:?} cannot be read, and is left out; see `lookout doctor`"
                    );
                }
                Ok(None)
            }
            Err(cause) => Err(cause),
        });
        Ok(rows?.into_iter().flatten().collect())
    }

    pub(super) fn readable<T: Stored>(&self, sql: &str, values: impl Params) -> Result<Vec<T>, StoreError> {
        Ok(self.readable_by_key(sql, values)?.into_iter().map(|(_, value)| value).collect())
    }

    pub(super) fn agents(&self, sql: &str, values: impl Params) -> Result<Vec<(AgentId, Agent)>, StoreError> {
        let agents = self.readable_by_key(sql, values)?.into_iter();
        Ok(agents.filter_map(|(id, agent)| Some((AgentId::parse(&id)?, agent))).collect())
    }

    pub(crate) fn meta(&self) -> Result<Meta, StoreError> {
        let meta = self.one("SELECT id, json FROM meta", [])?;
        self.attempt(|_| meta.ok_or_else(|| Cause::Damaged("its counters are missing".into())))
    }

    /// A random value for [`Meta::tag`].
    pub(crate) fn new_tag(&self) -> Result<String, StoreError> {
        self.attempt(|connection| Ok(connection.query_row("SELECT lower(hex(randomblob(6)))", [], |row| row.get(0))?))
    }

    pub(crate) fn state(&self) -> Result<StoredState, StoreError> {
        Ok(StoredState {
            meta: self.meta()?,
            agents: self.agents("SELECT id, json FROM agents", [])?,
            goals: self.readable("SELECT 'g' || id, json FROM goals WHERE open ORDER BY id", [])?,
            outbox: self.readable("SELECT id, json FROM outbox ORDER BY sequence", [])?,
        })
    }

    pub(crate) fn cursors(&self, host: &str) -> Result<Cursors, StoreError> {
        let pairs = self
            .rows("SELECT key, value FROM cursors WHERE host = ?", [host], |row| Ok((text(row, 0)?, text(row, 1)?)));
        Ok(pairs?.into_iter().collect())
    }

    /// Without a cursor that can be read, the client's next totals are a new starting point.
    pub(crate) fn client_cursor(&self, agent: &AgentId) -> Result<Option<ClientCursor>, StoreError> {
        let sql = "SELECT host || ':' || key, value FROM cursors WHERE host = ? AND key = ?";
        Ok(self.readable(sql, [agent.host(), agent.local()])?.pop())
    }

    pub(crate) fn run(&self, key: &str) -> Result<Option<lookout_protocol::run::RunState>, StoreError> {
        self.one("SELECT key, json FROM runs WHERE key = ?", [key])
    }

    pub(crate) fn goal(&self, id: GoalId) -> Result<Option<Goal>, StoreError> {
        self.one("SELECT 'g' || id, json FROM goals WHERE id = ?", [id.0])
    }

    /// The goal that the agent was given last.
    pub(crate) fn newest_goal(&self, agent: &AgentId) -> Result<Option<Goal>, StoreError> {
        let sql = "SELECT 'g' || id, json FROM goals WHERE agent = ? ORDER BY id DESC LIMIT 1";
        Ok(self.readable(sql, [agent.as_str()])?.pop())
    }

    /// For a listing, which leaves out a goal that cannot be read.
    pub(crate) fn readable_goal(&self, id: GoalId) -> Result<Option<Goal>, StoreError> {
        Ok(self.readable("SELECT 'g' || id, json FROM goals WHERE id = ?", [id.0])?.pop())
    }

    pub(crate) fn history(&self, after: i64, most: u32) -> Result<Vec<(i64, HistoryEntry)>, StoreError> {
        let sql = "SELECT sequence, json FROM history WHERE sequence > ? ORDER BY sequence LIMIT ?";
        let entries = self.readable_by_key(sql, params![after, most])?.into_iter();
        Ok(entries.filter_map(|(sequence, entry)| Some((sequence.parse().ok()?, entry))).collect())
    }

    pub(crate) fn turns(&self, goal: GoalId) -> Result<Vec<TurnRow>, StoreError> {
        self.turns_from(goal, 0)
    }

    pub(crate) fn turns_from(&self, goal: GoalId, first: u32) -> Result<Vec<TurnRow>, StoreError> {
        let sql = "SELECT 'g' || goal || '/' || number, json FROM turns WHERE goal = ? AND number >= ? ORDER BY number";
        self.readable(sql, [goal.0, first])
    }

    pub(crate) fn environment(&self, goal: GoalId) -> Result<Option<Environment>, StoreError> {
        self.one("SELECT 'g' || goal, json FROM environments WHERE goal = ?", [goal.0])
    }

    /// Also true of one that cannot be read.
    pub(crate) fn has_environment(&self, goal: GoalId) -> Result<bool, StoreError> {
        Ok(!self.goal_ids("SELECT goal FROM environments WHERE goal = ?", [goal.0])?.is_empty())
    }

    pub(crate) fn baseline(&self, goal: GoalId) -> Result<Option<Baseline>, StoreError> {
        self.one("SELECT 'g' || goal, json FROM baselines WHERE goal = ?", [goal.0])
    }
}
