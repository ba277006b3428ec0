//! What lookout keeps, and what a command reads, follows the open goals and not the age of the store.

mod agents;
mod retention;

use std::{fs, path::Path};

use lookout_tests::{Jsonl, Lookout, World};
use rusqlite::{Connection, OpenFlags};

type W = World<Jsonl>;

/// How many rows a table has, or a table with a condition.
fn rows(lookout: &Lookout, table: &str) -> u32 {
    let store = Connection::open_with_flags(lookout.home.join("store.sqlite"), OpenFlags::SQLITE_OPEN_READ_ONLY);
    store.unwrap().query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
}

/// The contents of all files below a folder. The service may remove some meanwhile.
fn contents(folder: &Path) -> Vec<u8> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { contents(&path) } else { fs::read(path).unwrap_or_default() }).collect()
}
