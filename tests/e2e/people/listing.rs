//! What needs a person is plain to see, and several goals can be controlled at once.

use lookout_tests::{Process, Screen, Text, wait_until};
use serde_json::Value;

use super::W;

fn ids(goals: &Value) -> Vec<&str> {
    goals.as_array().unwrap().iter().map(|goal| goal["id"].as_str().unwrap()).collect()
}

fn block(w: &W) {
    let goal = w.set_busy(&[]);
    w.reply("GOAL BLOCKED: I have no login");
    w.lookout.ends(&goal, "blocked");
}

#[test]
fn list_shows_a_failed_goal_until_it_is_cleared_or_its_agent_has_another() {
    let w = W::start();
    let page = || w.lookout.run(&["list"]).ok().stdout;
    block(&w);
    page().has("No open goals").has("need you").has("g1").has("blocked");
    assert!(w.lookout.list(&["list"]).is_empty());
    block(&w);
    page().has("g2").lacks("g1");
    w.lookout.run(&["clear", "g2"]).ok();
    page().lacks("need you");
}

#[test]
fn list_picks_by_status_and_by_folder() {
    let w = W::start();
    block(&w);
    w.set_on(&w.another_agent("other"), &[]);
    assert_eq!(ids(&w.lookout.json(&["list", "--status", "Blocked"])), ["g1"]);
    assert_eq!(ids(&w.lookout.json(&["list", "--status", "blocked,active,waiting"])), ["g1", "g2"]);
    w.lookout.run(&["list", "--status", "stuck"]).ok().stdout.has("No goal is stuck");
    w.lookout.run(&["list", "--status", "red"]).exits(2).stderr.has("blocked");
    let here = |folder: &str| {
        let mut list = w.lookout.command(&["list", "--all", "--here", "--json"]);
        Process::start(list.current_dir(w.scratch.folder(folder))).finish().ok().json()
    };
    assert_eq!(ids(&here("project/src")), ["g1"]);
    assert_eq!(ids(&here("")), ["g1", "g2"]);
    assert!(ids(&here("projects")).is_empty());
}

#[test]
fn list_fits_the_terminal() {
    let w = W::start();
    w.lookout.run(&["set", &w.agent.id, &"a long goal ".repeat(30)]).ok();
    let screen = Screen::of_shell(&w.scratch, &format!("NO_COLOR=1 {} list; echo listed", w.lookout.in_shell()), 70);
    let shown = screen.settles_on("listed");
    shown.has("a long goal").has("…");
    assert!(shown.lines().all(|line| line.trim_end().chars().count() <= 70), "{shown}");
}

#[test]
fn several_goals_are_changed_although_one_is_refused_and_pause_all_leaves_ended_ones() {
    let w = W::start();
    block(&w);
    for folder in ["b", "c"] {
        w.set_on(&w.another_agent(folder), &[]);
    }
    let statuses = || w.lookout.list(&["list", "--all"]).iter().map(|goal| goal["status"].clone()).collect::<Vec<_>>();
    for _ in 0..2 {
        assert_eq!(ids(&w.lookout.json(&["pause", "--all"])), ["g2", "g3"]);
        assert_eq!(statuses(), ["blocked", "paused", "paused"]);
    }
    assert_eq!(ids(&w.lookout.json(&["resume", "g2", "g3"])), ["g2", "g3"]);
    let cleared = w.lookout.run(&["clear", "g2", "g9", "g3", "--json"]).exits(1);
    assert_eq!(ids(&cleared.json()), ["g2", "g3"]);
    cleared.stderr.has("g9");
    assert_eq!(statuses(), ["blocked", "cleared", "cleared"]);
}

#[test]
fn wait_prints_turns_into_a_log_and_the_services_lines_name_their_goal() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "false", "--stuck-after", "0", "--max-turns", "1000"]);
    let waiting = w.lookout.spawn(&["wait", &goal]);
    // It tells only of the turns that end after it has begun to wait.
    wait_until("two lines", || {
        w.work();
        waiting.stderr().matches("check: exit 1").count() >= 2
    });
    waiting.stderr().lacks("\x1b").lacks("\r");
    wait_until("the log", || w.lookout.log().contains("g1 set: "));
}

#[test]
fn an_answer_that_cannot_be_written_is_a_failure() {
    let w = W::start();
    w.set(&[]);
    for command in ["list", "list --json", "show g1 --json", "summary", "events", "agents"] {
        let script = format!("{} {command} >/dev/full", w.lookout.in_shell());
        Process::start(w.scratch.command("sh").args(["-c", &script])).finish().refused().has("standard output");
    }
}
