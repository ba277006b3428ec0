//! Has the built `lookout` write the fixture of `tests/e2e/old_stores.rs` into a new folder:
//!
//!     cargo build && cargo run -p lookout-tests --example write_store tests/fixtures/store-VERSION

use std::{fs, path::PathBuf};

use lookout_tests::{Host, Jsonl, World, wait_until, write};
use rusqlite::Connection;
use serde_json::json;

fn main() {
    let fixture = PathBuf::from(std::env::args_os().nth(1).expect("the folder to make"));
    fs::create_dir(&fixture).unwrap();
    let w = World::<Jsonl>::start();
    let task = |name: &str, options: &[&str]| {
        let task = w.host.create_task(&w.agent, name);
        write(task.folder.join("spec.txt"), "the spec\n");
        w.host.prompt(&task, "get to work");
        let goal = w.set_on(&task, &[options, &["--as", &w.agent.id]].concat()).id();
        (task, goal)
    };
    let (open, _) = task("open", &["--check", "echo not done; test -f done", "--protect", "spec.txt"]);
    let (_, paused) = task("paused", &["--check", "false", "--max-tokens", "200k"]);
    let (waiter, waiting) = task("waiting", &["--check", "exit 75", "--poll", "36500d", "--max-wait", "36500d"]);
    let (finisher, met) = task("met", &["--check", "true"]);
    let (quitter, blocked) = task("blocked", &["--check", "false"]);
    task("busy", &["--check", "false"]);

    // The cursor holds a hash of its log, so the log that is kept must name no folder.
    fs::rename(&w.host.events, w.host.events.with_extension("jsonl.1")).unwrap();
    w.lookout.run(&["pause", &paused]).ok();
    w.host.reply(&waiter, "Pushed.");
    w.lookout.reaches(&waiting, "waiting");
    w.host.reply(&quitter, "GOAL BLOCKED: no key");
    w.lookout.ends(&blocked, "blocked");
    w.host.shell(&open, &format!("{} report progress 'found the cause'", w.lookout.in_shell()));
    w.host.reply(&open, "Begun.");
    w.host.turn(&open);
    wait_until("the outbox to be empty", || w.lookout.json(&["status"])["outbox"] == 0);

    // Nothing can be delivered from here on.
    fs::remove_file(&w.host.inbox).unwrap();
    fs::create_dir(&w.host.inbox).unwrap();
    w.host.reply(&finisher, "Fixed.");
    w.lookout.ends(&met, "met");
    w.host.shell(&open, "touch half");
    w.host.reply(&open, "Half done.");
    wait_until("two undelivered messages", || w.lookout.json(&["status"])["outbox"] == 2);
    let goals: Vec<_> = (1..=6).map(|number| w.lookout.show(&format!("g{number}")).0).collect();
    w.lookout.stop();

    let real = [(w.scratch.path(""), "/scratch/"), (w.lookout.home.parent().unwrap().into(), "/run")];
    let store = Connection::open(w.lookout.home.join("store.sqlite")).unwrap();
    let mut shown = format!("{:#}\n", json!(goals));
    for (path, neutral) in real {
        lookout_tests::replace_in_store(&store, path.to_str().unwrap(), neutral);
        shown = shown.replace(path.to_str().unwrap(), neutral);
    }
    store.execute("VACUUM INTO ?", [fixture.join("store.sqlite").to_str()]).unwrap();
    fs::copy(&w.host.events, fixture.join("events.jsonl")).unwrap();
    write(fixture.join("goals.json"), shown);
}
