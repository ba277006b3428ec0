//! Compressed objects, each under the BLAKE3 hash of its bytes, in one SQLite file.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use blake3::Hash;
use lookout_check::Shortage;
use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior, params};

use super::Error;
use crate::shortage;

/// Of the file, and of the objects in it.
const FORMAT: u32 = 1;
/// SQLite reports a lack of descriptors as a file that it cannot open.
const PASSING_ERRORS: [ErrorCode; 5] = [
    ErrorCode::DiskFull,
    ErrorCode::SystemIoFailure,
    ErrorCode::OutOfMemory,
    ErrorCode::DatabaseBusy,
    ErrorCode::CannotOpen,
];
const COMPRESSION_LEVEL: i32 = 1;
/// Far more than any object that is stored. Damaged data could otherwise unpack to any size.
const MAX_OBJECT_BYTES: u64 = 256 << 20;
/// How long to wait for another process that has the file open, such as `lookout diff`.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// For each connection. Neither the cache nor the write-ahead log stays large. None of these writes to the file, so a
/// reader such as `lookout diff` never gets in the service's way.
const SETTINGS: &str = "PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON; PRAGMA cache_size = -1024;
    PRAGMA journal_size_limit = 1048576;";
/// For a new file, which keeps them. Space is given back after a collection.
const FILE_SETTINGS: &str = "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;";

pub(super) struct Objects {
    path: PathBuf,
    connection: Mutex<Option<Connection>>,
}

/// Objects that are ready to be stored together.
#[derive(Default)]
pub(super) struct Batch {
    objects: Vec<(Hash, Vec<u8>)>,
    pub bytes: usize,
    compressor: Option<zstd::bulk::Compressor<'static>>,
}

impl Batch {
    fn push(&mut self, hash: Hash, bytes: &[u8]) -> io::Result<()> {
        let compressor = match &mut self.compressor {
            Some(compressor) => compressor,
            none => none.insert(zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?),
        };
        self.objects.push((hash, compressor.compress(bytes)?));
        self.bytes += bytes.len();
        Ok(())
    }
}

impl Objects {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, connection: Mutex::default() }
    }

    pub(super) fn damaged(&self, detail: impl ToString) -> Error {
        Error::Damaged { path: self.path.clone(), detail: detail.to_string() }
    }

    fn explain(&self, error: &rusqlite::Error) -> Error {
        match error.sqlite_error_code() {
            None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) => {
                self.damaged(error)
            }
            Some(code) => {
                let error = Error::Unwritable { path: self.path.clone(), detail: error.to_string() };
                if PASSING_ERRORS.contains(&code) {
                    shortage::note(Shortage::DiskSpace, &error);
                }
                error
            }
        }
    }

    fn connect(&self) -> Result<Connection, Error> {
        if !self.path.exists() {
            // SQLite gives its other files the mode of this one.
            File::options()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(&self.path)
                .map_err(Error::unwritable(&self.path))?;
        }
        let open = || {
            let connection = Connection::open(&self.path)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            let format: u32 = connection.query_row("PRAGMA user_version", [], |row| row.get(0))?;
            if format > FORMAT {
                return Ok(None);
            }
            connection.execute_batch(SETTINGS)?;
            if format == 0 {
                connection.execute_batch(&format!(
                    "{FILE_SETTINGS}
                    CREATE TABLE IF NOT EXISTS objects (hash BLOB NOT NULL UNIQUE, data BLOB NOT NULL);
                    PRAGMA user_version = {FORMAT};"
                ))?;
            }
            Ok(Some(connection))
        };
        open().map_err(|error| self.explain(&error))?.ok_or_else(|| Error::Newer(self.path.clone()))
    }

    /// After an error the file is opened afresh, since a person may have mended or replaced it.
    fn with_connection<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T, Error> {
        let mut slot = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        let mut connection = match slot.take() {
            Some(connection) => connection,
            None => self.connect()?,
        };
        let result = work(&mut connection).map_err(|error| self.explain(&error))?;
        *slot = Some(connection);
        Ok(result)
    }

    pub(super) fn has(&self, hash: &Hash) -> Result<bool, Error> {
        let sql = "SELECT 1 FROM objects WHERE hash = ?";
        self.with_connection(|connection| connection.prepare_cached(sql)?.exists([hash.as_bytes()]))
    }

    /// The object's bytes, which are checked against its hash.
    pub(super) fn get(&self, hash: &Hash) -> Result<Option<Vec<u8>>, Error> {
        let packed: Option<Vec<u8>> = self.with_connection(|connection| {
            let mut query = connection.prepare_cached("SELECT data FROM objects WHERE hash = ?")?;
            query.query_row([hash.as_bytes()], |row| row.get(0)).optional()
        })?;
        let Some(packed) = packed else { return Ok(None) };
        let mut bytes = Vec::new();
        zstd::Decoder::with_buffer(packed.as_slice())
            .and_then(|decoder| decoder.take(MAX_OBJECT_BYTES).read_to_end(&mut bytes))
            .map_err(|error| self.damaged(error))?;
        if blake3::hash(&bytes) == *hash {
            Ok(Some(bytes))
        } else {
            Err(self.damaged("an object does not match its hash"))
        }
    }

    /// Adds an object to a batch, and gives its hash.
    pub(super) fn add(&self, batch: &mut Batch, bytes: &[u8]) -> Result<Hash, Error> {
        let hash = blake3::hash(bytes);
        batch.push(hash, bytes).map_err(Error::unwritable(&self.path))?;
        Ok(hash)
    }

    /// Stores and empties a batch. A power cut may still lose it, until [`Objects::put_durably`] follows.
    pub(super) fn put(&self, batch: &mut Batch) -> Result<(), Error> {
        self.with_connection(|connection| insert(connection, batch))
    }

    /// The same, and waits until the batch and all earlier ones are on the disk.
    pub(super) fn put_durably(&self, batch: &mut Batch) -> Result<(), Error> {
        self.with_connection(|connection| {
            connection.pragma_update(None, "synchronous", "FULL")?;
            insert(connection, batch)?;
            connection.pragma_update(None, "synchronous", "NORMAL")
        })
    }

    /// Deletes all other objects in one transaction, and gives their space back.
    pub(super) fn retain(&self, wanted: &HashSet<Hash>) -> Result<(), Error> {
        self.with_connection(|connection| {
            // A transaction that begins by reading fails at once, with no wait, if another process then writes.
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let mut unwanted: Vec<i64> = Vec::new();
            for row in transaction
                .prepare("SELECT rowid, hash FROM objects")?
                .query_map([], |row| Ok((row.get(0)?, Hash::from_bytes(row.get(1)?))))?
            {
                let (id, hash) = row?;
                if !wanted.contains(&hash) {
                    unwanted.push(id);
                }
            }
            for id in unwanted {
                transaction.prepare_cached("DELETE FROM objects WHERE rowid = ?")?.execute([id])?;
            }
            transaction.commit()?;
            // This statement frees one page for each row that is taken from it.
            connection.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
            connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        })
    }

    pub(super) fn size(&self) -> u64 {
        let mut log = self.path.clone().into_os_string();
        log.push("-wal");
        [fs::metadata(&self.path), fs::metadata(log)].into_iter().flatten().map(|stat| stat.len()).sum()
    }
}

fn insert(connection: &mut Connection, batch: &mut Batch) -> rusqlite::Result<()> {
    let transaction = connection.transaction()?;
    for (hash, data) in batch.objects.drain(..) {
        transaction
            .prepare_cached("INSERT OR IGNORE INTO objects VALUES (?, ?)")?
            .execute(params![hash.as_bytes(), data])?;
    }
    batch.bytes = 0;
    transaction.commit()
}
