//! The store and the socket: one owner, private files, and nothing overwritten or falsely acknowledged.

use std::{
    fs,
    io::Write,
    os::unix::{fs::PermissionsExt, net::UnixStream},
    path::Path,
};

use lookout_tests::{Host, Jsonl, Process, Text, World, write};

type W = World<Jsonl>;

/// Starts the service on a store that `spoil` has changed, and gives its complaint.
fn complaint_about(spoil: impl FnOnce(&Path)) -> String {
    let w = W::start();
    w.set_busy(&["--check", "false"]);
    w.lookout.stop();
    let store = w.lookout.home.join("store.sqlite");
    spoil(&store);
    let before = fs::read(&store).unwrap();
    let complaint = w.lookout.run(&["serve"]).refused();
    assert!(fs::read(&store).unwrap() == before, "the store was changed");
    complaint.has("store.sqlite");
    complaint
}

#[test]
fn a_store_from_a_newer_version_is_reported_and_left_alone() {
    let newer = |store: &Path| {
        rusqlite::Connection::open(store).unwrap().pragma_update(None, "user_version", 9999).unwrap();
    };
    complaint_about(newer).has("newer");
}

#[test]
fn a_file_that_is_no_store_is_reported_and_left_alone() {
    complaint_about(|store| write(store, "this is not a database\n".repeat(500)));
}

#[test]
fn a_store_with_damaged_pages_is_reported_and_left_alone() {
    complaint_about(|store| {
        let mut bytes = fs::read(store).unwrap();
        bytes[4096..].fill(0xAA);
        write(store, bytes);
    });
}

#[test]
fn a_read_only_store_is_reported_and_whole_once_it_can_be_written() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "test -f done"]);
    w.lookout.kill();
    w.run_turn("touch done");
    // Root writes to any file, unless it gives that right up.
    let confined = if nix::unistd::geteuid().is_root() { "setpriv --bounding-set=-dac_override" } else { "" };
    let serve = format!("exec {confined} {} serve", w.lookout.in_shell());
    for name in ["store.sqlite", "store.sqlite-wal"] {
        let file = w.lookout.home.join(name);
        fs::set_permissions(&file, fs::Permissions::from_mode(0o400)).unwrap();
        let complaint = Process::start(w.scratch.command("sh").args(["-c", &serve])).finish().refused();
        complaint.has("store.sqlite").has("cannot be written").has("read-only");
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    }
    w.lookout.start();
    w.lookout.ends(&goal, "met").with("turns", 1);
}

#[test]
fn a_full_disk_acknowledges_nothing_that_it_did_not_save() {
    let w = W::start();
    let agents: Vec<_> = (0..60).map(|n| w.host.create_agent(w.scratch.folder(&format!("p{n}")))).collect();
    agents.iter().for_each(|agent| w.host.prompt(agent, "get to work"));
    w.lookout.sees(&agents[59].id);
    w.lookout.stop();
    // A limit of 512 KiB on a file's size stands in for the disk, and needs no privileges.
    let serve = format!("trap '' XFSZ; ulimit -f 1024; exec {} serve", w.lookout.in_shell());
    w.lookout.start_with(w.scratch.command("sh").args(["-c", &serve]));

    let text = "x".repeat(16_000);
    let mut outcomes = agents.iter().map(|agent| w.lookout.run(&["set", &agent.id, &text, "--check", "false"]));
    let (saved, refusal) = outcomes.by_ref().enumerate().find(|(_, set)| !set.status.success()).expect("a refusal");
    refusal.refused().has("store");
    assert!(saved > 0, "the limit left no room at all");

    w.lookout.kill();
    w.lookout.start();
    assert_eq!(w.lookout.list(&["list"]).len(), saved);
}

#[test]
fn a_second_service_says_who_holds_the_store_and_disturbs_nothing() {
    let w = W::start();
    w.lookout.run(&["serve"]).refused().has(&w.lookout.pid().to_string());
    w.lookout.run(&["status"]).ok();
}

#[test]
fn the_home_is_for_this_user_only() {
    let w = W::start();
    w.set(&["--check", "false"]);
    w.turn();
    for name in ["", "store.sqlite", "store.sqlite-wal", "control.sock", "logs"] {
        let mode = fs::metadata(w.lookout.home.join(name)).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{name:?} has mode {mode:o}");
    }
}

#[test]
fn nonsense_on_the_control_socket_harms_nothing() {
    let w = W::start();
    let connect = || UnixStream::connect(w.lookout.home.join("control.sock")).unwrap();
    let _silent = connect();
    connect().write_all(b"\xff\x00{not json\n").unwrap();
    w.set(&["--check", "false"]);
    w.turn();
}

/// Stops the service, and edits its store with SQL.
fn damage(w: &W, sql: &str) {
    w.lookout.stop();
    let store = rusqlite::Connection::open(w.lookout.home.join("store.sqlite")).unwrap();
    assert!(store.execute(sql, []).unwrap() > 0, "nothing was damaged");
    drop(store);
    w.lookout.start();
}

#[test]
fn a_goal_that_cannot_be_read_is_never_met_and_affects_no_other() {
    let w = W::start();
    let other = w.another_agent("other");
    let damaged = w.set_busy(&["--check", "false"]);
    w.host.prompt(&other, "get to work");
    let whole = w.set_on(&other, &["--check", "true"]).id();
    damage(&w, r#"UPDATE goals SET json = replace(json, '"checks"', '"renamed"') WHERE id = 1"#);

    w.reply("GOAL DONE");
    w.host.reply(&other, "Fixed.");
    w.lookout.ends(&whole, "met");
    w.lookout.run(&["show", &damaged]).refused().has("g1").has("cannot be read").has("lookout doctor");
    assert_eq!(w.lookout.list(&["list", "--all"]).len(), 1);
    assert_eq!(w.lookout.list(&["top"]).len(), 1);
    w.lookout.log().has("g1").has("cannot be read");
    w.lookout.run(&["doctor"]).exits(1).stdout.has("g1").has(&format!("lookout set {}", w.agent.id));

    w.set(&["--check", "false"]);
    w.turn();
    w.lookout.run(&["doctor"]).ok().stdout.has("g1");
}

#[test]
fn a_goal_goes_on_when_its_agents_record_cannot_be_read() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "test -f done"]);
    damage(&w, "UPDATE agents SET json = 'x'");
    w.run_turn("touch done");
    w.lookout.ends(&goal, "met");
    w.lookout.log().has(&w.agent.id).has("cannot be read");
}

#[test]
fn a_continuation_that_cannot_be_read_is_written_again() {
    let w = W::start();
    w.lookout.crash_at("before-send");
    w.lookout.run(&["set", &w.agent.id, "the tests pass", "--check", "echo still red; false"]);
    w.lookout.crashed();
    let store = rusqlite::Connection::open(w.lookout.home.join("store.sqlite")).unwrap();
    assert_eq!(store.execute("UPDATE outbox SET json = '{}'", []).unwrap(), 1);
    drop(store);
    w.lookout.start();
    w.turn().has("still red");
}

#[test]
fn protected_files_whose_hashes_cannot_be_read_let_nothing_pass() {
    for sql in [r#"UPDATE baselines SET json = replace(json, '"protected"', '"renamed"')"#, "DELETE FROM baselines"] {
        let w = W::start();
        write(w.agent.folder.join("spec.txt"), "the spec");
        let goal = w.set_busy(&["--check", "true", "--protect", "spec.txt"]);
        damage(&w, sql);
        w.run_turn("rm spec.txt");
        w.lookout.ends(&goal, "broken").because("cannot be read");
    }
}

#[test]
fn each_round_is_stored_with_its_stages() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "test -f done"]);
    w.work();
    w.run_turn("touch done");
    w.lookout.ends(&goal, "met");
    let store = rusqlite::Connection::open(w.lookout.home.join("store.sqlite")).unwrap();
    let sql = "SELECT group_concat(stage.value ->> '$.checks.last.summary.end.exited') FROM rounds, json_each(rounds.json, '$.stages') AS stage";
    assert_eq!(store.query_row(sql, [], |row| row.get::<_, String>(0)).unwrap(), "1,0");
}

#[test]
fn a_panic_in_a_task_ends_the_service_and_the_goal_goes_on_afterwards() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "true"]);
    w.lookout.stop();
    w.work();
    let ended = Process::start(w.lookout.command(&["serve"]).env("LOOKOUT_PANIC_AT", "after-check")).finish();
    ended.exits(101).stderr.has("panicked at");
    w.lookout.start();
    w.lookout.ends(&goal, "met").with("turns", 1);
}

#[test]
fn a_cursor_that_cannot_be_read_is_reported_and_its_goal_goes_on() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "test -f done"]);
    w.lookout.stop();
    let store = rusqlite::Connection::open(w.lookout.home.join("store.sqlite")).unwrap();
    assert_eq!(store.execute("UPDATE cursors SET value = '{}'", []).unwrap(), 1);
    drop(store);
    w.lookout.run(&["doctor"]).stdout.has("in `cursors`").has("cannot be read");
    w.lookout.start();
    w.run_turn("touch done");
    w.lookout.ends(&goal, "met").with("turns", 1);
    w.lookout.log().has("cursor");
}
