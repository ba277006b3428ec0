//! The SQLite store. A step, and the cursors that it was read up to, are saved in one transaction or not at all.

mod read;
mod schema;

use std::{
    fs::OpenOptions,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use lookout_core::{GoalId, Meta, Step, environment::Environment};
use lookout_evidence::Baseline;
use lookout_protocol::{Error, Home};
use rusqlite::{Connection, ErrorCode, OpenFlags, params};
use serde::Serialize;

use self::schema::MIGRATIONS;

/// How long to wait for someone who is looking at the store with `sqlite3`.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
const CACHED_STATEMENTS: usize = 32;

#[derive(Debug, thiserror::Error)]
#[error("the store {} {cause}", path.display())]
pub struct StoreError {
    path: PathBuf,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("has format {0}, from a newer version of lookout; upgrade lookout, or give another --home")]
    Newer(u32),
    #[error("is damaged ({0}), and is left as it is; restore a copy, or move it away to start afresh")]
    Damaged(String),
    #[error("cannot be written ({0}); free some space if the disk is full, or make it writable if it is read-only")]
    Unwritable(String),
}

impl From<rusqlite::Error> for Cause {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) => {
                Self::Damaged(error.to_string())
            }
            Some(_) => Self::Unwritable(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for Cause {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.to_string())
    }
}

/// What is saved with a step, although the core knows nothing of it.
#[derive(Default)]
pub(crate) struct Extras {
    pub cursors: Vec<(Arc<str>, String, Option<String>)>,
    pub environment: Option<(GoalId, Environment)>,
    pub baseline: Option<(GoalId, Baseline)>,
}

pub struct Store {
    path: PathBuf,
    connection: Connection,
}

pub fn stop_matters(home: &Home, agent: &str, lead: Option<&str>, stop: &str) -> bool {
    let store = Store::open_to_read(&home.store());
    store.is_some_and(|store| store.expects_stop(agent, lead, stop).unwrap_or(false))
}

fn json(value: &impl Serialize) -> Result<String, Cause> {
    Ok(serde_json::to_string(value)?)
}

impl Store {
    /// Opens or creates the store. One that is damaged, or of a newer format, is not written to.
    pub(crate) fn open(path: &Path) -> Result<Self, StoreError> {
        let open = || {
            // SQLite gives its other files the mode of this one.
            let created = OpenOptions::new().append(true).create(true).mode(0o600).open(path);
            created.map_err(|error| Cause::Unwritable(error.to_string()))?;
            let mut connection = Connection::open(path)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
            let version = Self::vet(&connection)?;
            connection.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;",
            )?;
            // SQLite quietly opens a write-ahead log that it may not write, and never tries it again.
            connection.execute_batch("BEGIN IMMEDIATE; COMMIT;")?;
            Self::migrate(&mut connection, version)?;
            Ok(connection)
        };
        open()
            .map(|connection| Self { path: path.into(), connection })
            .map_err(|cause| StoreError { path: path.into(), cause })
    }

    /// For a hook that finds no service.
    pub fn open_to_read(path: &Path) -> Option<Self> {
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).ok()?;
        connection.busy_timeout(BUSY_TIMEOUT).ok()?;
        Some(Self { path: path.into(), connection })
    }

    /// Whether the service could open it.
    pub fn examine(&self) -> Result<(), StoreError> {
        self.attempt(Self::vet).map(drop)
    }

    fn vet(connection: &Connection) -> Result<usize, Cause> {
        let version: u32 = connection.query_row("PRAGMA user_version", [], |row| row.get(0))?;
        if version as usize > MIGRATIONS.len() {
            return Err(Cause::Newer(version));
        }
        let health: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        let tables: u32 = connection.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
        match health.as_str() {
            "ok" if version == 0 && tables > 0 => Err(Cause::Damaged("it is another program's database".into())),
            "ok" => Ok(version as usize),
            _ => Err(Cause::Damaged(health.replace('\n', " "))),
        }
    }

    fn migrate(connection: &mut Connection, version: usize) -> Result<(), Cause> {
        if version == MIGRATIONS.len() {
            return Ok(());
        }
        let transaction = connection.transaction()?;
        for migration in &MIGRATIONS[version..] {
            transaction.execute_batch(migration)?;
        }
        let tag = transaction.query_row("SELECT lower(hex(randomblob(6)))", [], |row| row.get(0))?;
        transaction.execute("INSERT OR IGNORE INTO meta VALUES (1, ?)", [json(&Meta { tag, ..Meta::default() })?])?;
        transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
        Ok(transaction.commit()?)
    }

    fn attempt<T>(&self, work: impl FnOnce(&Connection) -> Result<T, Cause>) -> Result<T, StoreError> {
        work(&self.connection).map_err(|cause| StoreError { path: self.path.clone(), cause })
    }

    pub(crate) fn save(&self, step: &Step, extras: &Extras) -> Result<(), StoreError> {
        self.attempt(|connection| {
            let transaction = connection.unchecked_transaction()?;
            let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(values);
            run("UPDATE meta SET json = ?", params![json(&step.meta)?])?;
            for (host, key, value) in &extras.cursors {
                match value {
                    Some(value) => run("INSERT OR REPLACE INTO cursors VALUES (?, ?, ?)", params![host, key, value])?,
                    None => run("DELETE FROM cursors WHERE host = ? AND key = ?", params![host, key])?,
                };
            }
            if let Some((goal, environment)) = &extras.environment {
                run("INSERT OR REPLACE INTO environments VALUES (?, ?)", params![goal.0, json(environment)?])?;
            }
            if let Some((goal, baseline)) = &extras.baseline {
                run("INSERT OR REPLACE INTO baselines VALUES (?, ?)", params![goal.0, json(baseline)?])?;
            }
            for (id, agent) in &step.agents {
                match agent {
                    Some(agent) => {
                        run("INSERT OR REPLACE INTO agents VALUES (?, ?)", params![id.as_str(), json(agent)?])?
                    }
                    None => run("DELETE FROM agents WHERE id = ?", params![id.as_str()])?,
                };
            }
            let mut erased_secrets = false;
            for goal in &step.goals {
                let [agent, lead] = [&goal.agent, &goal.lead].map(|id| id.as_ref().map(lookout_core::AgentId::as_str));
                let values =
                    params![goal.id.0, agent, goal.name, lead, goal.folder, goal.status().is_open(), json(goal)?];
                run("INSERT OR REPLACE INTO goals VALUES (?, ?, ?, ?, ?, ?, ?)", values)?;
                if goal.status().is_final() {
                    run("DELETE FROM baselines WHERE goal = ?", params![goal.id.0])?;
                    erased_secrets |= run("DELETE FROM environments WHERE goal = ?", params![goal.id.0])? > 0;
                }
            }
            for (goal, row) in &step.rows {
                run("INSERT OR REPLACE INTO turns VALUES (?, ?, ?)", params![goal.0, row.number, json(row)?])?;
            }
            for happening in &step.history {
                run("INSERT INTO history (goal, json) VALUES (?, ?)", params![happening.goal.0, json(happening)?])?;
            }
            for message in &step.posted {
                run("INSERT INTO outbox (id, json) VALUES (?, ?)", params![message.id, json(message)?])?;
            }
            for id in &step.dropped {
                run("DELETE FROM outbox WHERE id = ?", params![id])?;
            }
            transaction.commit()?;
            if erased_secrets {
                // The write-ahead log still has the erased pages. The step is saved whether or not this works.
                let _ = connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
            }
            Ok(())
        })
    }
}
