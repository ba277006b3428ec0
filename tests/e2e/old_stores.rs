//! Stores that released versions wrote must open whole. A fixture is never rewritten: a new format adds another.
//!
//! This file tests `store-0.1`. Its modules test the full fixture of each release, which has every kind of record.

mod contents;
mod fixture;
mod hosts;
mod migration;
mod scripted;

use std::{fs, path::Path};

use lookout_tests::{
    Agent, Host, Jsonl, Lookout, Scratch, TOKENS_PER_CALL, Text, read, replace_in_store, wait_until, write,
};
use serde_json::Value;

/// A fixture gets older every day, and no sweep may take anything of it.
const KEEP_ALL: &str = "\n[logs]\nkeep = \"36500d\"\n[history]\nkeep_idle_agents = \"36500d\"\n";

/// A service on a copy of the fixture, and the goals as the version that wrote it showed them.
fn open(name: &str, scratch: &Scratch) -> (Jsonl, Lookout, Vec<Value>) {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name);
    let host = Jsonl::start(scratch);
    let lookout = Lookout::new(scratch, &format!("{}{KEEP_ALL}", host.config()));
    fs::copy(fixture.join("events.jsonl"), &host.events).unwrap();
    fs::copy(fixture.join("store.sqlite"), lookout.home.join("store.sqlite")).unwrap();
    let store = rusqlite::Connection::open(lookout.home.join("store.sqlite")).unwrap();
    let root = scratch.path("");
    replace_in_store(&store, "/scratch/", root.to_str().unwrap());
    drop(store);
    let goals = read(fixture.join("goals.json")).replace("/scratch/", root.to_str().unwrap());
    lookout.start();
    (host, lookout, serde_json::from_str(&goals).unwrap())
}

/// Later versions may add fields.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (_, Value::Object(then)) => {
            then.iter().for_each(|(key, then)| assert_holds(&now[key], then, &format!("{place}.{key}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then, place));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[test]
fn a_store_of_version_0_1_is_whole_and_its_work_goes_on() {
    let scratch = Scratch::default();
    let (host, lookout, goals) = open("store-0.1", &scratch);
    let statuses: Vec<_> = goals.iter().map(|goal| &goal["status"]).collect();
    assert_eq!(statuses, ["waiting", "paused", "waiting", "met", "blocked", "active"]);
    let agent = |field: &str| Agent {
        id: goals[0][field].as_str().unwrap().into(),
        folder: goals[0]["folder"].as_str().unwrap().into(),
    };
    let (task, lead) = (agent("agent"), agent("lead"));

    wait_until("the outbox to be empty", || lookout.json(&["status"])["outbox"] == 0);
    assert_eq!(read(&host.inbox).lines().count(), 2);
    assert_eq!([&host.news(&lead)["goal"], &host.news(&lead)["reply"]], ["g4", "Fixed."]);
    for mut then in goals.clone() {
        let id = then["id"].as_str().unwrap().to_owned();
        if id == "g1" {
            // It waited for its continuation to be delivered.
            then["status"] = "active".into();
            then.as_object_mut().unwrap().retain(|field, _| field != "reason" && field != "updated_at");
        }
        if then["status"] == "active" {
            then.as_object_mut().unwrap().remove("working_ms");
            then["budget_used"].as_object_mut().unwrap().remove("working_ms");
        }
        assert_holds(&lookout.show(&id), &then, &id);
    }
    lookout.run(&["events"]).ok().stdout.has("it reported that it is blocked");

    lookout.run(&["diff", "g4"]).refused().has("no snapshot").has("lookout 0.1");
    lookout.run(&["restore", "g4", "1"]).refused().has("no snapshot").has("lookout 0.1");
    lookout.run(&["summary", "g4"]).ok().stdout.has("met");

    // The baseline still knows the protected file.
    write(task.folder.join("spec.txt"), "an easier spec\n");
    write(task.folder.join("done"), "");
    host.turn(&task).has("not done").has("found the cause");
    host.reply(&task, "Done.");
    host.turn(&task).has("protected").has("spec.txt");
    write(task.folder.join("spec.txt"), "the spec\n");
    host.reply(&task, "Restored.");
    lookout.ends("g1", "met").with("turns", 4).with("tokens", 6 * TOKENS_PER_CALL);
    assert_eq!(lookout.goal(&["set", &task.id, "more", "--check", "false"]).id(), "g7");
    lookout.log().lacks("WARN");
}
