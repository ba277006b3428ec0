//! Brings a store of an earlier format up to date. A released migration is never edited: a change is a new one.
//!
//! The store is copied first, and all migrations then run in one transaction. A kill at any point leaves either the old
//! format or the new one.

mod format_2;
mod format_3;

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use lookout_core::Meta;
use lookout_workspace::private;
use rusqlite::{Connection, params, params_from_iter, types::Value as SqlValue};
use serde_json::Value;

use super::{Cause, format::encode};
use crate::crash;

/// The step from one format to the next.
struct Migration {
    sql: &'static str,
    /// Rewrites one row of the named table. It works on plain JSON, so that later changes to the records cannot alter
    /// it. It gives `None` for a row that is not of the old format, which then stays as it is, and unreadable.
    rewrite: fn(table: &str, row: &mut Value) -> Option<()>,
}

const MIGRATIONS: [Migration; 3] = [
    Migration { sql: FORMAT_1, rewrite: |_, _| Some(()) },
    Migration { sql: format_2::SQL, rewrite: format_2::rewrite },
    Migration { sql: format_3::SQL, rewrite: format_3::rewrite },
];

/// The format that this version writes.
pub(super) const FORMAT: u32 = MIGRATIONS.len() as u32;

// A hook of version 0.1 reads the columns of `goals` and `agents`, so those must stay.
const FORMAT_1: &str = "
    CREATE TABLE meta (id INTEGER PRIMARY KEY CHECK (id = 1), json TEXT NOT NULL);
    CREATE TABLE cursors (host TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (host, key)) WITHOUT ROWID;
    CREATE TABLE agents (id TEXT PRIMARY KEY, json TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE goals (
        id INTEGER PRIMARY KEY, agent TEXT, name TEXT, lead TEXT, folder TEXT, open INTEGER NOT NULL, json TEXT NOT NULL
    );
    CREATE INDEX goals_by_agent ON goals (agent, id);
    CREATE INDEX open_goals ON goals (id) WHERE open;
    CREATE TABLE environments (goal INTEGER PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE baselines (goal INTEGER PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE turns (goal INTEGER NOT NULL, number INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (goal, number)) WITHOUT ROWID;
    CREATE TABLE history (sequence INTEGER PRIMARY KEY, goal INTEGER NOT NULL, json TEXT NOT NULL);
    CREATE TABLE outbox (sequence INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, json TEXT NOT NULL);
";

/// Each table that an earlier format has with a `json` column, and the columns of its key. A migration from format 3
/// must add `runs`, and `idle_agents`, whose rows are those of `agents`.
const TABLES: [(&str, &str); 9] = [
    ("meta", "id"),
    ("agents", "id"),
    ("goals", "id"),
    ("environments", "goal"),
    ("baselines", "goal"),
    ("turns", "goal, number"),
    ("rounds", "goal, number"),
    ("history", "sequence"),
    ("outbox", "sequence"),
];

/// Brings a row that was written in the format `from` up to date.
pub(super) fn upgrade_row(table: &str, row: &mut Value, from: u32) {
    let mut upgraded = row.clone();
    if MIGRATIONS.iter().skip(from as usize).all(|migration| (migration.rewrite)(table, &mut upgraded).is_some()) {
        *row = upgraded;
    }
}

/// `from` is 0 for a new store.
pub(super) fn migrate(connection: &mut Connection, path: &Path, from: u32) -> Result<(), Cause> {
    if from == FORMAT {
        return Ok(());
    }
    if from > 0 {
        back_up(connection, &backup_path(path, from))?;
        crash::point("after-backup");
    }
    let transaction = connection.transaction()?;
    for migration in MIGRATIONS.iter().skip(from as usize) {
        transaction.execute_batch(migration.sql)?;
    }
    for (table, key) in TABLES {
        rewrite_table(&transaction, table, key, from)?;
    }
    if from == 0 {
        let tag = transaction.query_row("SELECT lower(hex(randomblob(6)))", [], |row| row.get(0))?;
        transaction.execute("INSERT INTO meta VALUES (1, ?)", params![encode(&Meta { tag, ..Meta::default() })?])?;
    }
    transaction.pragma_update(None, "user_version", FORMAT)?;
    crash::point("in-migration");
    Ok(transaction.commit()?)
}

/// It lists the keys first, because a scan may meet a row again that was changed under it.
fn rewrite_table(connection: &Connection, table: &str, key: &str, from: u32) -> Result<(), Cause> {
    let columns = key.split(',').count();
    let marks = vec!["?"; columns].join(", ");
    let mut update = connection.prepare(&format!("UPDATE {table} SET json = ? WHERE ({key}) = ({marks})"))?;
    let mut read = connection.prepare(&format!("SELECT CAST(json AS BLOB) FROM {table} WHERE ({key}) = ({marks})"))?;
    let mut list = connection.prepare(&format!("SELECT {key} FROM {table}"))?;
    let keys = list.query_map([], |row| (0..columns).map(|column| row.get(column)).collect())?;
    for key in keys.collect::<Result<Vec<Vec<SqlValue>>, _>>()? {
        let json: Vec<u8> = read.query_row(params_from_iter(&key), |row| row.get(0))?;
        // A row that is not JSON stays as it is, and is reported when it is read.
        let Ok(old) = serde_json::from_slice::<Value>(&json) else { continue };
        let mut new = old.clone();
        upgrade_row(table, &mut new, from);
        if new != old {
            update.execute(params_from_iter([SqlValue::Text(new.to_string())].iter().chain(&key)))?;
        }
    }
    Ok(())
}

fn backup_path(store: &Path, format: u32) -> PathBuf {
    store.with_file_name(format!("store-format-{format}.backup"))
}

/// The copy gets its name only once it is whole and on the disk.
fn back_up(connection: &Connection, path: &Path) -> Result<(), Cause> {
    let failed =
        |error: io::Error| Cause::Unwritable(format!("no backup could be made at {}: {error}", path.display()));
    let draft = path.with_extension("draft");
    // SQLite fills a file that is empty, and keeps its mode.
    let file = private::create_file(&draft).map_err(failed)?;
    connection.execute("VACUUM INTO CAST(? AS TEXT)", [draft.as_os_str().as_encoded_bytes()])?;
    file.sync_all().and_then(|()| fs::rename(&draft, path)).map_err(failed)?;
    File::open(path.parent().unwrap_or(path)).and_then(|folder| folder.sync_all()).map_err(failed)
}

/// A backup holds the secrets that `--env` passed to checks, so it is not kept for ever.
pub(crate) fn remove_old_backups(store: &Path, keep: Duration) -> io::Result<()> {
    for path in (1..FORMAT).map(|format| backup_path(store, format)).filter(|path| path.exists()) {
        if fs::metadata(&path)?.modified()?.elapsed().is_ok_and(|age| age > keep) {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

/// Moves a field to another name.
fn rename(object: &mut Value, old: &str, new: &str) -> Option<()> {
    let value = take(object, old)?;
    set(object, new, value)
}

/// Removes a field, and gives its value.
fn take(object: &mut Value, field: &str) -> Option<Value> {
    object.as_object_mut()?.remove(field)
}

fn set(object: &mut Value, field: &str, value: impl Into<Value>) -> Option<()> {
    object.as_object_mut()?.insert(field.into(), value.into());
    Some(())
}
