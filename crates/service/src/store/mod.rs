//! The SQLite store. A step, and the cursors that it was read up to, are saved in one transaction or not at all.

mod convert;
mod ended;
mod examine;
mod format;
mod hook;
mod idle_agents;
mod migrations;
mod owners;
mod prune;
mod read;
mod records;
mod save;
mod snapshots;

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
    fs::OpenOptions,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use lookout_core::Spend;
use lookout_protocol::Error;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use self::migrations::FORMAT;

pub use self::{examine::Unreadable, hook::stop_matters};
pub(crate) use self::{migrations::remove_old_backups, owners::Owner, save::Extras, snapshots::RestoreMark};

/// How long to wait for someone who is looking at the store with `sqlite3`.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
/// The same once the service runs, when every command waits too. A save that fails is tried again.
const BUSY_TIMEOUT_IN_STEP: Duration = Duration::from_millis(200);
const CACHED_STATEMENTS: usize = 96;
/// Checking reads the whole file. A larger store is checked only before a migration, and by `lookout doctor`.
const MAX_BYTES_CHECKED_AT_START: u64 = 16 << 20;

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

/// Returns how many rows it changed.
fn run(connection: &Connection, sql: &str, values: impl rusqlite::Params) -> rusqlite::Result<usize> {
    connection.prepare_cached(sql)?.execute(values)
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
            // Closing a descriptor drops all of this process's locks on the file, so it is closed before SQLite has any.
            let stat =
                created.and_then(|file| file.metadata()).map_err(|error| Cause::Unwritable(error.to_string()))?;
            let mut connection = Connection::open(path)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
            let format = read_format(&connection)?;
            if format < FORMAT || stat.len() <= MAX_BYTES_CHECKED_AT_START {
                check_health(&connection, format)?;
            }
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

    /// Makes all changes or none. `change` says whether it has erased an environment.
    fn transact(&self, change: impl FnOnce(&Connection) -> Result<bool, Cause>) -> Result<(), StoreError> {
        self.attempt(|connection| {
            let transaction = connection.unchecked_transaction()?;
            let erased_secrets = change(&transaction)?;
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
