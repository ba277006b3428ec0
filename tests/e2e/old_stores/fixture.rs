//! Puts a store of a full fixture into a scratch home, and compares what a service shows with what its release showed.
//!
//! Only the copy that no service has opened yet is read or changed with SQL, so these tests hold for any later format.

use std::{
    fs,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use lookout_tests::{Agent, Goal, Lookout, Scratch, Text, quoted, read, replace_in_store, wait_until, write};
use rusqlite::{Connection, params};
use serde_json::Value;

use super::{KEEP_ALL, assert_holds};

/// Each has a fixture, `store-RELEASE-full`.
pub(crate) const RELEASES: [&str; 2] = ["0.1", "0.2"];

/// The calendar repeats after 400 years, so a time that is moved by them differs only in its year.
const YEARS_AHEAD: u64 = 400;
const MILLIS_AHEAD: i64 = 146_097 * 24 * 60 * 60 * 1000;

/// What a goal that goes on by itself may have changed by the time that a test looks.
const CHANGING_FIELDS: [&str; 11] = [
    "status",
    "reason",
    "updated_at",
    "needs_person",
    "waiting_until",
    "last_check",
    "last_error",
    "turns",
    "tokens",
    "cached_tokens",
    "cost_usd",
];

/// Where the stored deadlines are moved to, so that no test depends on today's date.
#[derive(Clone, Copy)]
pub(crate) enum Deadlines {
    Ahead,
    Passed,
}

pub(crate) struct Restored {
    pub lookout: Lookout,
    pub scratch: Scratch,
    pub release: &'static str,
    name: &'static str,
    /// The goals and the history, as that release showed them.
    shown: Value,
}

pub(crate) fn fixture_file(release: &str, store: &str, file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/store-{release}-full")).join(store).join(file)
}

/// The JSON that a query gives, on a store of the fixture itself.
pub(crate) fn stored(release: &str, store: &str, sql: &str) -> Vec<Value> {
    let copy = tempfile::NamedTempFile::new().unwrap();
    fs::copy(fixture_file(release, store, "store.sqlite"), &copy).unwrap();
    let store = Connection::open(&copy).unwrap();
    let mut query = store.prepare(sql).unwrap();
    let rows = query.query_map([], |row| row.get::<_, String>(0)).unwrap();
    rows.map(|json| serde_json::from_str(&json.unwrap()).unwrap()).collect()
}

impl Restored {
    /// Restores the store and its workspaces, and starts nothing.
    pub(crate) fn new(
        release: &'static str,
        name: &'static str,
        scratch: &Scratch,
        config: &str,
        deadlines: Deadlines,
    ) -> Self {
        let lookout = Lookout::new(scratch, &format!("{config}{KEEP_ALL}"));
        fs::copy(fixture_file(release, name, "store.sqlite"), lookout.home.join("store.sqlite")).unwrap();
        if release != "0.1" {
            fs::copy(fixture_file(release, name, "snapshots.sqlite"), lookout.home.join("snapshots.sqlite")).unwrap();
        }
        let store = Connection::open(lookout.home.join("store.sqlite")).unwrap();
        replace_in_store(&store, "/scratch/", scratch.path("").to_str().unwrap());
        move_times(&store, deadlines);

        let mut restored = Self { lookout, scratch: scratch.clone(), release, name, shown: Value::Null };
        restored.shown = restored.json("shown.json");
        for folder in restored.goals().iter().filter_map(|goal| goal["folder"].as_str()) {
            fs::create_dir_all(folder).unwrap();
        }
        for (path, text) in restored.shown["files"].as_object().unwrap() {
            write(path, text.as_str().unwrap());
        }
        restored
    }

    /// A file of the fixture, with this test's paths in it.
    pub(crate) fn text(&self, file: &str) -> String {
        self.with_own_paths(&fs::read_to_string(fixture_file(self.release, self.name, file)).unwrap())
    }

    pub(crate) fn with_own_paths(&self, text: &str) -> String {
        text.replace("/scratch/", self.scratch.path("").to_str().unwrap())
    }

    pub(crate) fn json(&self, file: &str) -> Value {
        serde_json::from_str(&self.text(file)).unwrap()
    }

    fn goals(&self) -> &[Value] {
        self.shown["goals"].as_array().unwrap()
    }

    /// Each goal's text is the name of its case.
    fn goal_then(&self, case: &str) -> &Value {
        self.goals().iter().find(|goal| goal["done_when"] == case).unwrap_or_else(|| panic!("no goal is {case}"))
    }

    pub(crate) fn id(&self, case: &str) -> &str {
        self.goal_then(case)["id"].as_str().unwrap()
    }

    pub(crate) fn agent(&self, case: &str) -> Agent {
        let goal = self.goal_then(case);
        Agent { id: goal["agent"].as_str().unwrap().into(), folder: goal["folder"].as_str().unwrap_or_default().into() }
    }

    #[track_caller]
    pub(crate) fn show(&self, case: &str) -> Goal {
        self.lookout.show(self.id(case))
    }

    #[track_caller]
    pub(crate) fn ends(&self, case: &str, status: &str) -> Goal {
        self.lookout.ends(self.id(case), status)
    }

    /// Makes the goal's check pass from now on, and lets one that is running end.
    pub(crate) fn finish_work(&self, case: &str) {
        let folder = self.agent(case).folder;
        write(folder.join("done"), "");
        if folder.join("hold").exists() {
            fs::remove_file(folder.join("hold")).unwrap();
        }
    }

    #[track_caller]
    pub(crate) fn until_all_is_sent(&self) {
        wait_until("the outbox to be empty", || self.lookout.json(&["status"])["outbox"] == 0);
    }

    /// Every goal, turn and line of history is as its release showed it. It needs [`Deadlines::Ahead`].
    ///
    /// The goals in `going_on` need no input to change, so of them only the terms and the past are compared.
    #[track_caller]
    pub(crate) fn assert_whole(&self, going_on: &[&str]) {
        assert_eq!(self.lookout.list(&["list", "--all"]).len(), self.goals().len());
        for mut then in self.goals().iter().cloned() {
            let case = then["done_when"].as_str().unwrap().to_owned();
            let mut now = self.show(&case).0;
            if then["status"] == "active" {
                remove(&mut then, &["working_ms"]);
                remove(&mut then["budget_used"], &["working_ms"]);
            }
            if going_on.contains(&case.as_str()) {
                remove(&mut then, &CHANGING_FIELDS);
                remove(&mut then, &["working_ms", "budget_used"]);
                // A goal's first round measures its start. One that was measured already must stay the same.
                if then["start_check"].is_null() {
                    remove(&mut then, &["start_check"]);
                }
                let turns = then["turn_log"].as_array_mut().unwrap();
                now["turn_log"].as_array_mut().unwrap().truncate(turns.len());
                if let Some(checked_again) = turns.last_mut() {
                    remove(checked_again, &["check", "files_changed"]);
                }
            } else if let Some(until) = then["waiting_until"].as_str().map(String::from) {
                let year: u64 = until[..4].parse().unwrap();
                for field in ["waiting_until", "reason"] {
                    let text = then[field].as_str().unwrap();
                    then[field] = text.replace(&format!("{year}-"), &format!("{}-", year + YEARS_AHEAD)).into();
                }
            }
            assert_holds(&now, &then, &case);
        }
        let mut history = self.lookout.history();
        history.truncate(self.shown["events"].as_array().unwrap().len());
        assert_holds(&history.into(), &self.shown["events"], "history");
        self.assert_no_trouble();
    }

    #[track_caller]
    pub(crate) fn assert_no_trouble(&self) {
        self.lookout.log().lacks("WARN").lacks("ERROR");
    }

    /// What the notify command of [`notify_config`] has been given.
    pub(crate) fn notices(&self) -> Vec<Value> {
        read(self.scratch.path("notices")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

pub(crate) fn notify_config(scratch: &Scratch) -> String {
    format!("[notify]\ncommand = {:?}\n", format!("cat >>{}", quoted(scratch.path("notices"))))
}

fn remove(object: &mut Value, fields: &[&str]) {
    object.as_object_mut().unwrap().retain(|field, _| !fields.contains(&field.as_str()));
}

fn move_times(store: &Connection, deadlines: Deadlines) {
    let sql = "SELECT goals.id, fullkey, atom FROM goals, json_tree(goals.json)
        WHERE key IN ('until', 'next', 'wait_ends') AND type = 'integer'";
    let mut query = store.prepare(sql).unwrap();
    let found = query.query_map([], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?))).unwrap();
    for (goal, path, at) in found.collect::<Result<Vec<(i64, String, i64)>, _>>().unwrap() {
        let moved = match deadlines {
            Deadlines::Ahead => at + MILLIS_AHEAD,
            Deadlines::Passed => 1,
        };
        store.execute("UPDATE goals SET json = json_set(json, ?, ?) WHERE id = ?", params![path, moved, goal]).unwrap();
    }
    // A model call from before a cursor's `since` is not charged, and this clock may be behind the fixture's.
    let sql = "UPDATE cursors SET value = json_set(value, '$.since', ?1) WHERE value ->> '$.since' > ?1";
    store.execute(sql, [Timestamp::now().as_millisecond()]).unwrap();
}
