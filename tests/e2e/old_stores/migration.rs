//! A migration is backed up, survives `kill -9`, and repairs nothing by guessing.

use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::ExitStatusExt},
    path::Path,
};

use lookout_tests::{Host, Jsonl, Process, Scratch, Text, wait_until, write};
use rusqlite::Connection;

use super::fixture::{Deadlines, Restored};

fn ended_goals() -> Restored {
    let scratch = Scratch::default();
    let host = Jsonl::start(&scratch);
    let old = Restored::new("0.1", "ended", &scratch, &host.config(), Deadlines::Ahead);
    write(&host.events, old.text("events.jsonl"));
    old
}

fn format_of(store: &Path) -> u32 {
    Connection::open(store).unwrap().query_row("PRAGMA user_version", [], |row| row.get(0)).unwrap()
}

fn goal_rows(store: &Path) -> String {
    Connection::open(store).unwrap().query_row("SELECT group_concat(json) FROM goals", [], |row| row.get(0)).unwrap()
}

#[test]
fn a_killed_migration_leaves_the_old_store_and_the_next_start_finishes_it() {
    let old = ended_goals();
    let (store, backup) = (old.lookout.home.join("store.sqlite"), old.lookout.home.join("store-format-1.backup"));
    let before = goal_rows(&store);
    for point in ["after-backup", "in-migration"] {
        let killed = Process::start(old.lookout.command(&["serve"]).env("LOOKOUT_CRASH_AT", point)).finish();
        assert_eq!(killed.status.signal(), Some(9), "{point}");
        assert_eq!((format_of(&store), goal_rows(&store)), (1, before.clone()), "{point}");
    }
    old.lookout.start();
    old.assert_whole(&[]);
    assert!(format_of(&store) > 1);
    assert_eq!((format_of(&backup), goal_rows(&backup)), (1, before));
    assert_eq!(fs::metadata(&backup).unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn a_backup_is_removed_with_the_old_logs() {
    let old = ended_goals();
    let config = old.lookout.home.join("config.toml");
    fs::write(&config, fs::read_to_string(&config).unwrap().replacen("keep = \"36500d\"", "keep = \"0s\"", 1)).unwrap();
    old.lookout.start();
    wait_until("the backup to be removed", || !old.lookout.home.join("store-format-1.backup").exists());
}

#[test]
fn a_damaged_row_of_an_old_store_stays_unreadable_and_affects_no_other() {
    let old = ended_goals();
    let store = Connection::open(old.lookout.home.join("store.sqlite")).unwrap();
    let goals: u32 = store.query_row("SELECT count(*) FROM goals", [], |row| row.get(0)).unwrap();
    store.execute("UPDATE goals SET json = json_remove(json, '$.spec.checks') WHERE id = 1", []).unwrap();
    store.execute("UPDATE goals SET json = json_remove(json, '$.set_by') WHERE id = 2", []).unwrap();
    store.execute("UPDATE goals SET json = 'not JSON' WHERE id = 3", []).unwrap();
    drop(store);
    old.lookout.start();
    assert_eq!(old.lookout.list(&["list", "--all"]).len(), goals as usize - 3);
    old.lookout.run(&["doctor"]).stdout.has("g1 in").has("g2 in").has("g3 in");
}
