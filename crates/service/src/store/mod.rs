//! The SQLite store. A step, and the cursors that it was read up to, are saved in one transaction or not at all.

mod convert;
mod ended;
mod examine;
mod format;
mod hook;
mod migrations;
mod read;
mod records;
mod snapshots;

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
    fs::OpenOptions,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use lookout_core::{AgentId, FinishedRound, GoalId, SnapshotId, Spend, Step, environment::Environment};
use lookout_evidence::Baseline;
use lookout_protocol::{Error, run::RunState};
use rusqlite::{Connection, ErrorCode, OpenFlags, params};

use self::{format::encode, migrations::FORMAT};

pub use self::{examine::Unreadable, hook::stop_matters};
pub(crate) use self::{migrations::remove_old_backups, snapshots::RestoreMark};

/// How long to wait for someone who is looking at the store with `sqlite3`.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
/// The same once the service runs, when every command waits too. A save that fails is tried again.
const BUSY_TIMEOUT_IN_STEP: Duration = Duration::from_millis(200);
const CACHED_STATEMENTS: usize = 64;
/// A goal's older rounds are deleted, as their logs are.
const KEPT_ROUNDS: u64 = 100;
/// Not `INSERT OR REPLACE`, which would pass by the triggers that count the endings.
const SAVE_GOAL: &str = "INSERT INTO goals VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT (id) DO UPDATE
    SET agent = ?2, name = ?3, lead = ?4, folder = ?5, open = ?6, json = ?7, ending = ?8, updated_at = ?9";

/// What is wrong with the store, and what to do about it.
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
    #[error("has a record that cannot be read: {0}; `lookout doctor` lists all such records")]
    Record(String),
}

impl StoreError {
    /// Whether the file's permissions or the disk are at fault, and not what the store holds.
    pub fn is_about_access(&self) -> bool {
        matches!(self.cause, Cause::Unwritable(_))
    }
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
    pub client_cursor: Option<(AgentId, ClientCursor)>,
    pub environment: Option<(GoalId, Environment)>,
    pub baseline: Option<(GoalId, Baseline)>,
    pub snapshot: Option<(GoalId, SnapshotId)>,
    pub restore: Option<RestoreMark>,
    /// The state of the run with this key. `None` forgets the run.
    pub run: Option<(String, Option<RunState>)>,
}

/// How far a thin client has been heard: the last update that counted, and its agent's totals then.
#[derive(Default)]
pub(crate) struct ClientCursor {
    pub id: String,
    pub totals: Option<Spend>,
}

/// An open store. Only the service writes to it.
pub struct Store {
    path: PathBuf,
    connection: Connection,
    format: u32,
    /// The unreadable records and lasting errors that have been logged, so that each is logged once.
    logged: RefCell<HashSet<String>>,
    /// The write-ahead log may still have the pages of an erased environment.
    has_secrets_in_log: Cell<bool>,
}

fn read_format(connection: &Connection) -> Result<u32, Cause> {
    let format: u32 = connection.query_row("PRAGMA user_version", [], |row| row.get(0))?;
    if format > FORMAT { Err(Cause::Newer(format)) } else { Ok(format) }
}

fn check_health(connection: &Connection, format: u32) -> Result<(), Cause> {
    let health: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    let tables: u32 = connection.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get(0))?;
    match health.as_str() {
        "ok" if format == 0 && tables > 0 => Err(Cause::Damaged("it is another program's database".into())),
        "ok" => Ok(()),
        _ => Err(Cause::Damaged(health.replace('\n', " "))),
    }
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
            let format = read_format(&connection)?;
            check_health(&connection, format)?;
            connection.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;",
            )?;
            // SQLite quietly opens a write-ahead log that it may not write, and never tries it again.
            connection.execute_batch("BEGIN IMMEDIATE; COMMIT;")?;
            migrations::migrate(&mut connection, path, format)?;
            connection.busy_timeout(BUSY_TIMEOUT_IN_STEP)?;
            // An earlier run may have ended before it could empty the log.
            let has_secrets_in_log = Cell::new(true);
            Ok(Self { path: path.into(), connection, format: FORMAT, logged: RefCell::default(), has_secrets_in_log })
        };
        open().map_err(|cause| StoreError { path: path.into(), cause })
    }

    /// For a hook or `doctor`. The store keeps the format that it has.
    pub fn open_to_read(path: &Path) -> Result<Self, StoreError> {
        let open = || {
            let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            // One transaction for all reads, so that a migration cannot change the format between them.
            connection.execute_batch("BEGIN")?;
            let format = read_format(&connection)?;
            Ok(Self {
                path: path.into(),
                connection,
                format,
                logged: RefCell::default(),
                has_secrets_in_log: Cell::new(false),
            })
        };
        open().map_err(|cause| StoreError { path: path.into(), cause })
    }

    fn attempt<T>(&self, work: impl FnOnce(&Connection) -> Result<T, Cause>) -> Result<T, StoreError> {
        work(&self.connection).map_err(|cause| StoreError { path: self.path.clone(), cause })
    }

    pub(crate) fn save(&self, step: &Step, extras: &Extras) -> Result<(), StoreError> {
        self.attempt(|connection| {
            let transaction = connection.unchecked_transaction()?;
            let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(values);
            run("UPDATE meta SET json = ?", params![encode(&step.meta)?])?;
            for (host, key, value) in &extras.cursors {
                match value {
                    Some(value) => run("INSERT OR REPLACE INTO cursors VALUES (?, ?, ?)", params![host, key, value])?,
                    None => run("DELETE FROM cursors WHERE host = ? AND key = ?", params![host, key])?,
                };
            }
            if let Some((agent, cursor)) = &extras.client_cursor {
                run(
                    "INSERT OR REPLACE INTO cursors VALUES (?, ?, ?)",
                    params![agent.host(), agent.local(), encode(cursor)?],
                )?;
            }
            if let Some((goal, environment)) = &extras.environment {
                run("INSERT OR REPLACE INTO environments VALUES (?, ?)", params![goal.0, encode(environment)?])?;
            }
            if let Some((goal, baseline)) = &extras.baseline {
                run("INSERT OR REPLACE INTO baselines VALUES (?, ?)", params![goal.0, encode(baseline)?])?;
            }
            if let Some((goal, id)) = &extras.snapshot {
                run("INSERT OR IGNORE INTO snapshots VALUES (NULL, ?, ?)", params![goal.0, id])?;
            }
            if let Some(mark) = &extras.restore {
                mark.save(&transaction)?;
            }
            if let Some((key, state)) = &extras.run {
                match state {
                    Some(state) => run("INSERT OR REPLACE INTO runs VALUES (?, ?)", params![key, encode(state)?])?,
                    None => run("DELETE FROM runs WHERE key = ?", params![key])?,
                };
            }
            for (id, agent) in &step.agents {
                match agent {
                    Some(agent) => {
                        run("INSERT OR REPLACE INTO agents VALUES (?, ?)", params![id.as_str(), encode(agent)?])?
                    }
                    None => run("DELETE FROM agents WHERE id = ?", params![id.as_str()])?,
                };
            }
            let mut erased_secrets = false;
            for goal in &step.goals {
                let [agent, lead] = [&goal.agent, &goal.lead].map(|id| id.as_ref().map(lookout_core::AgentId::as_str));
                let is_open = goal.status().is_open();
                let ending = if is_open { None } else { Some(goal.status().to_string()) };
                let updated_at = goal.updated_at.as_millis().cast_signed();
                let json = encode(goal)?;
                run(
                    SAVE_GOAL,
                    params![goal.id.0, agent, goal.name, lead, goal.folder, is_open, json, ending, updated_at],
                )?;
                if goal.status().is_final() {
                    run("DELETE FROM baselines WHERE goal = ?", params![goal.id.0])?;
                    erased_secrets |= run("DELETE FROM environments WHERE goal = ?", params![goal.id.0])? > 0;
                }
            }
            for (goal, row) in &step.rows {
                run("INSERT OR REPLACE INTO turns VALUES (?, ?, ?)", params![goal.0, row.number, encode(row)?])?;
            }
            for FinishedRound { goal, number, round } in &step.rounds {
                let [number, too_old] = [*number, number.saturating_sub(KEPT_ROUNDS)].map(u64::cast_signed);
                run("INSERT OR REPLACE INTO rounds VALUES (?, ?, ?)", params![goal.0, number, encode(round)?])?;
                run("DELETE FROM rounds WHERE goal = ? AND number <= ?", params![goal.0, too_old])?;
            }
            for entry in &step.history {
                run("INSERT INTO history (goal, json) VALUES (?, ?)", params![entry.goal.0, encode(entry)?])?;
            }
            for message in &step.posted {
                run("INSERT INTO outbox (id, json) VALUES (?, ?)", params![message.id, encode(message)?])?;
            }
            for id in &step.dropped {
                run("DELETE FROM outbox WHERE id = ?", params![id])?;
            }
            transaction.commit()?;
            if erased_secrets {
                self.has_secrets_in_log.set(true);
                self.erase_secrets_from_log();
            }
            Ok(())
        })
    }

    /// Empties the write-ahead log if it has secrets. It waits for no reader, so call it again and again.
    pub(crate) fn erase_secrets_from_log(&self) {
        if !self.has_secrets_in_log.get() {
            return;
        }
        let is_in_use = self.attempt(|connection| {
            connection.busy_timeout(Duration::ZERO)?;
            let is_in_use = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
            connection.busy_timeout(BUSY_TIMEOUT_IN_STEP)?;
            Ok(is_in_use?)
        });
        match is_in_use {
            Ok(is_in_use) => self.has_secrets_in_log.set(is_in_use),
            Err(error) if self.logged.borrow_mut().insert(error.to_string()) => {
                tracing::warn!("{error}; erased secrets stay in its write-ahead log until then");
            }
            Err(_) => {}
        }
    }
}
