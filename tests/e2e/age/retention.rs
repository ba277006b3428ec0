//! Secrets, logs, locks and history are kept for as long as the config says, and no longer.

use std::fs;

use lookout_tests::{Host, Process, Text, wait_until};

use super::{W, contents, rows};

const SECRET: &str = "a-secret-of-forty-characters-0123456789a";

fn is_stored(w: &W) -> bool {
    contents(&w.lookout.home).windows(SECRET.len()).any(|bytes| bytes == SECRET.as_bytes())
}

/// Sets g1, whose check passes once there is a file that holds `$TOKEN`, and has it end as `blocked`.
fn block_with_secret(w: &W) {
    w.host.prompt(&w.agent, "get to work");
    let set = ["set", &w.agent.id, "x", "--check", "grep -qx \"$TOKEN\" done", "--env", "TOKEN"];
    Process::start(w.lookout.command(&set).env("TOKEN", SECRET)).finish().ok();
    w.reply("GOAL BLOCKED: no key");
    w.lookout.ends("g1", "blocked");
    assert!(is_stored(w));
}

#[test]
fn a_secret_is_erased_once_its_agent_is_deleted() {
    let w = W::start();
    block_with_secret(&w);
    w.host.delete(&w.agent);
    wait_until("the secret to be erased", || !is_stored(&w));
    w.lookout.show("g1").with("status", "blocked");
}

#[test]
fn a_secret_is_erased_with_the_logs_and_a_person_can_give_it_again() {
    let w = W::start();
    block_with_secret(&w);
    w.lookout.configure("[logs]\nkeep = \"1ms\"");
    w.lookout.restart();
    wait_until("the secret to be erased", || !is_stored(&w));
    w.lookout.run(&["resume", "g1", "--as", &w.agent.id]).refused().has("no longer stored").has("a person");
    w.lookout.run(&["resume", "g1"]).refused().has("export TOKEN");
    Process::start(w.lookout.command(&["resume", "g1", "--refresh-env"]).env("TOKEN", "another")).finish().ok();
    w.run_turn("echo another >done");
    w.lookout.ends("g1", "met");
}

#[test]
fn an_open_goal_keeps_its_environment_however_old_it_is() {
    let w = W::configured("[logs]\nkeep = \"1ms\"");
    let cleared = w.set_on(&w.another_agent("other"), &["--check", "false"]).id();
    w.host.prompt(&w.agent, "get to work");
    let mut set = w.lookout.command(&["set", &w.agent.id, "x", "--check", "test -n \"$TOKEN\"", "--env", "TOKEN"]);
    Process::start(set.env("TOKEN", SECRET)).finish().ok();
    w.lookout.run(&["clear", &cleared]).ok();
    w.lookout.restart();
    wait_until("a sweep", || !w.lookout.home.join("logs").join(&cleared).exists());
    w.reply("Done.");
    w.lookout.ends("g2", "met");
}

#[test]
fn an_open_goals_logs_keep_near_max_size_with_no_restart_and_its_latest_stays() {
    const LOG_BYTES: usize = 600_000;
    let w = W::configured("[logs]\nmax_size = \"2MB\"");
    let goal =
        w.set_busy(&["--check", &format!("yes | head -c {LOG_BYTES}; echo the end; false"), "--stuck-after", "0"]);
    (0..12).for_each(|_| drop(w.work()));
    w.turn();
    // A sweep begins once the limit is exceeded by 1 MiB.
    wait_until("earlier logs to go", || contents(&w.lookout.home.join("logs")).len() < 6 * LOG_BYTES);
    w.lookout.run(&["logs", &goal]).ok().stdout.has("the end");
    w.lookout.run(&["logs", &goal, "--turn", "1"]).refused().has("no longer kept");
    w.lookout.run(&["diff", &goal, "--turn", "1"]).ok().stdout.has("+step");
}

#[test]
fn history_is_kept_for_ever_unless_the_config_says_otherwise() {
    let w = W::configured("[logs]\nkeep = \"1ms\"");
    let open = w.set_on(&w.another_agent("other"), &["--check", "false"]).id();
    w.lookout.run(&["pause", &open]).ok();
    let ended = w.set_busy(&["--check", "true"]);
    w.work();
    w.lookout.ends(&ended, "met");
    let last_event = w.lookout.history().pop().unwrap()["sequence"].as_u64();
    w.lookout.restart();
    wait_until("a sweep", || !w.lookout.home.join("logs").join(&ended).exists());
    w.lookout.show(&ended).with("turns", 1);

    w.lookout.configure("[history]\nkeep = \"1ms\"");
    w.lookout.restart();
    wait_until("the goal to be deleted", || w.lookout.list(&["list", "--all"]).len() == 1);
    for table in ["turns", "rounds", "history", "environments", "baselines", "snapshots"] {
        assert_eq!(rows(&w.lookout, &format!("{table} WHERE goal = 2")), 0, "{table}");
    }
    assert_eq!(w.lookout.json(&["status"])["goals"]["ended"], 0);
    w.lookout.show(&open).with("status", "paused");
    // No number is used twice.
    assert_eq!(w.set_busy(&[]), "g3");
    assert!(w.lookout.history().pop().unwrap()["sequence"].as_u64() > last_event);
}

#[test]
fn the_lock_of_an_agent_with_no_goal_is_removed() {
    let w = W::start();
    for agent in [&w.agent, &w.another_agent("other")] {
        w.set_on(agent, &["--check", "false"]);
        w.host.turn(agent);
    }
    let locks = || {
        let names = fs::read_dir(w.lookout.home.join("locks")).unwrap().map(|entry| entry.unwrap().file_name());
        names.filter(|name| name.len() == 32).count()
    };
    assert_eq!(locks(), 2);
    w.lookout.run(&["clear", "g1"]).ok();
    w.lookout.restart();
    wait_until("one lock to go", || locks() == 1);
}

#[test]
fn wait_prints_every_turn_although_each_is_sent_once() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "test -f done"]);
    w.work();
    w.turn();
    let mut waiting = w.lookout.spawn(&["wait", &goal, "--json"]);
    (0..3).for_each(|_| drop(w.work()));
    w.run_turn("touch done");
    let waited = waiting.finish().ok().json();
    assert_eq!(waited["turn_log"].as_array().unwrap().len(), 5);
    assert_eq!(waited["turn_log"], w.lookout.show(&goal)["turn_log"]);
}
