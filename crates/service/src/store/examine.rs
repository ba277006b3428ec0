//! Reads every record of a store for `lookout doctor`, and lists those that cannot be read.

use std::{collections::BTreeMap, fmt};

use lookout_core::{Agent, Goal, HistoryEntry, Message, Round, TurnRow, environment::Environment, text};
use lookout_evidence::Baseline;
use lookout_hosts::{HostConfig, registry};

use super::{Cause, ClientCursor, Store, StoreError, check_health, format::Stored};

/// No more than this many are listed, of each kind.
const MAX_LISTED: usize = 20;
const MAX_DETAIL_BYTES: usize = 300;

/// A record that the service leaves out.
pub struct Unreadable {
    record: String,
    /// Set for an open goal whose agent has not been given another since.
    pub agent_without_goal: Option<String>,
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the record {} cannot be read, and is left out", text::one_line(&self.record, MAX_DETAIL_BYTES))
    }
}

impl Store {
    /// Fails if the service could not open the store at all.
    pub fn examine(&self, hosts: &BTreeMap<String, HostConfig>) -> Result<Vec<Unreadable>, StoreError> {
        self.attempt(|connection| check_health(connection, self.format))?;
        if self.format == 0 {
            return Ok(Vec::new());
        }
        self.meta()?;
        let mut found = self.unreadable::<Goal>(
            "SELECT 'g' || id, json, iif(open AND id = (SELECT max(id) FROM goals AS other WHERE other.agent = goals.agent), agent, NULL)
            FROM goals ORDER BY open DESC, id",
        )?;
        found.extend(self.unreadable::<Agent>("SELECT id, json, NULL FROM agents")?);
        found.extend(self.unreadable::<Environment>("SELECT 'g' || goal, json, NULL FROM environments")?);
        found.extend(self.unreadable::<Baseline>("SELECT 'g' || goal, json, NULL FROM baselines")?);
        found.extend(self.unreadable::<TurnRow>("SELECT 'g' || goal || '/' || number, json, NULL FROM turns")?);
        found.extend(self.unreadable::<HistoryEntry>("SELECT sequence, json, NULL FROM history")?);
        found.extend(self.unreadable::<Message>("SELECT id, json, NULL FROM outbox")?);
        if self.format > 1 {
            found.extend(self.unreadable::<Round>("SELECT 'g' || goal || '/' || number, json, NULL FROM rounds")?);
        }
        if self.format > 2 {
            found.extend(self.unreadable::<Agent>("SELECT id, json, NULL FROM idle_agents")?);
            found.extend(self.unreadable::<lookout_protocol::run::RunState>("SELECT key, json, NULL FROM runs")?);
        }
        for (name, host) in hosts {
            let cursors = self.cursors(name)?.into_iter();
            let damaged = cursors.filter_map(|(key, value)| {
                let why = host.check_cursor(&key, &value).err()?;
                Some(Unreadable { record: format!("{name}:{key} in `cursors` ({why})"), agent_without_goal: None })
            });
            found.extend(damaged.take(MAX_LISTED));
        }
        for kind in registry::thin_kinds().filter(|kind| !hosts.contains_key(kind.name())) {
            let sql = format!("SELECT host || ':' || key, value, NULL FROM cursors WHERE host = '{}'", kind.name());
            found.extend(self.unreadable::<ClientCursor>(&sql)?);
        }
        Ok(found)
    }

    /// The query's third column is [`Unreadable::agent_without_goal`].
    fn unreadable<T: Stored>(&self, sql: &str) -> Result<Vec<Unreadable>, StoreError> {
        let rows = self.rows(sql, [], |row| match self.decode::<T>(row) {
            Ok(_) => Ok(None),
            Err(Cause::Record(record)) => Ok(Some(Unreadable { record, agent_without_goal: row.get(2)? })),
            Err(cause) => Err(cause),
        });
        Ok(rows?.into_iter().flatten().take(MAX_LISTED).collect())
    }
}
