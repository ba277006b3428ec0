//! Logs that are missing, compressed, or in Codex's older form.

use std::fs;

use lookout_tests::{Host, MultiAgent, TOKENS_PER_CALL, Text, wait_until};
use serde_json::{Value, json};

use super::{W, set_up, under_both_versions};

under_both_versions! {
    a_thread_with_legacy_history_pays_for_its_tasks,
}

#[test]
fn a_log_that_is_missing_for_a_while_clears_no_goal() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "test -f work.txt"]);
    let (log, aside) = (w.host.logs(&w.agent).remove(0), w.scratch.path("aside"));
    fs::rename(&log, &aside).unwrap();
    w.lookout.reaches(&goal, "waiting").because("log cannot be read");
    w.barrier();
    fs::rename(&aside, &log).unwrap();
    w.lookout.reaches(&goal, "active");
    w.work();
    w.lookout.ends(&goal, "met").with("turns", 1);
}

#[test]
fn a_thread_that_was_deleted_while_lookout_was_down_loses_its_goal() {
    let w = W::start();
    let goal = w.set(&["--check", "exit 75", "--poll", "1h"]);
    w.lookout.stop();
    w.host.delete(&w.agent);
    w.lookout.start();
    w.lookout.ends(&goal, "cleared");
}

#[test]
fn a_compressed_log_gives_the_threads_sandbox_and_is_read_on_once_it_is_unpacked() {
    let w = W::start();
    let agent = w.host.create_thread(w.scratch.folder("confined"), json!({"sandbox": "workspace-write"}));
    w.host.kill();
    w.host.launch();
    // Codex compresses only logs that have long been left alone.
    let log = w.host.logs(&agent).remove(0);
    fs::File::open(&log).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    w.host.request("rollout/compress", Value::Null);
    wait_until("the log to be compressed", || !log.exists());

    let goal = w.set_on(&agent, &["--check", "echo checked first; test -f done"]).id();
    w.host.turn(&agent).has("exited 1");
    w.host.shell(&agent, "touch ../outside; touch done");
    w.host.reply(&agent, "Done.");
    w.lookout.ends(&goal, "met").with("turns", 1).with("tokens", 2 * TOKENS_PER_CALL);
    assert!(!w.scratch.path("outside").exists(), "the resume widened the sandbox");
}

#[test]
fn a_thread_with_legacy_history_that_only_talks_is_stuck() {
    let w = W::start();
    let agent = w.host.create_thread(w.scratch.folder("legacy"), json!({"historyMode": "legacy"}));
    let goal = w.set_on(&agent, &["--check", "false"]).id();
    w.host.reply(&agent, "I will think about it.");
    w.host.reply(&agent, "I am still thinking.");
    w.lookout.ends(&goal, "stuck").because("no tool");
}

fn a_thread_with_legacy_history_pays_for_its_tasks(version: MultiAgent) {
    let w = set_up(version);
    let lead = w.host.create_thread(w.scratch.folder("legacy"), json!({"historyMode": "legacy"}));
    let goal = w.set_on(&lead, &["--check", "false"]).id();
    let task = w.host.spawn(&lead, "fix");
    w.host.spend(&task, 1000);
    w.lookout.until(&goal, "charged", |goal| goal["tokens"] == 2 * TOKENS_PER_CALL + 1000);
}
