//! `set` takes the agent that a person means, and says what it did.

use std::path::Path;

use lookout_tests::{Outcome, Process, Screen, Text, quoted, write};
use serde_json::json;

use super::W;

fn set_dot(w: &W, folder: &Path) -> Outcome {
    Process::start(w.lookout.command(&["set", ".", "it works", "--json"]).current_dir(folder)).finish().ok()
}

#[test]
fn a_dot_takes_the_lead_and_leaves_its_working_task_alone() {
    let w = W::start();
    w.host.log(&json!({"event": "agent_created", "agent": "task", "lead": w.agent.local(), "cwd": w.agent.folder}));
    w.host.log(&json!({"event": "turn_started", "agent": "task", "turn": 1}));
    let set = set_dot(&w, &w.agent.folder);
    assert_eq!((&set.json()["agent"], &*set.stderr), (&json!(w.agent.id), ""));
}

#[test]
fn a_script_gets_a_notice_of_an_agent_in_another_folder_and_goes_on() {
    let w = W::start();
    let set = set_dot(&w, &w.scratch.folder("project/docs"));
    assert_eq!(set.json()["agent"], w.agent.id);
    set.stderr.has("notice").has(w.agent.folder.to_str().unwrap());
}

#[test]
fn a_person_is_asked_about_an_agent_in_another_folder() {
    let w = W::start();
    let set = format!("{} set . 'it works'", w.lookout.in_shell());
    let folder = quoted(w.scratch.folder("project/docs"));
    let screen = Screen::of_shell(&w.scratch, &format!("cd {folder}; {set}; echo first: $?; {set}"), 200);
    screen.settles_on("[y/N]");
    screen.tmux(&["send-keys", "Enter"]);
    screen.settles_on("first: 1").has("no goal was set");
    assert!(w.lookout.list(&["list"]).is_empty());
    screen.tmux(&["send-keys", "y", "Enter"]);
    screen.settles_on("g1 is set");
}

#[test]
fn set_prints_the_folder_the_sandbox_and_the_goal_that_it_replaces() {
    let w = W::start();
    w.set_busy(&["--check", "false"]);
    let page = w.lookout.run(&["set", &w.agent.id, "something else", "--check", "false"]).ok().stdout;
    page.has(w.agent.folder.to_str().unwrap()).has("Sandbox   none").has("g1, which is now cleared: the tests pass");
    let third = w.lookout.goal(&["set", &w.agent.id, "a third"]);
    assert_eq!(third["replaced"], json!({"id": "g2", "done_when": "something else"}));
    w.lookout.run(&["set", &w.agent.id, "a third"]).ok().stdout.lacks("Replaces");
}

#[test]
fn bash_completes_commands_options_and_goal_ids() {
    let w = W::start();
    w.set_busy(&["--check", "false"]);
    let script = w.lookout.run(&["completions", "bash"]).ok().stdout;
    let (folder, home) = (quoted(w.lookout.program.parent().unwrap()), quoted(&w.lookout.home));
    write(w.scratch.path("bashrc"), format!("export PATH={folder}:$PATH LOOKOUT_HOME={home}\nPS1='ready> '\n{script}"));
    let screen = Screen::of_shell(&w.scratch, &format!("bash --rcfile {}", quoted(w.scratch.path("bashrc"))), 80);
    screen.settles_on("ready>");
    for (typed, completed) in [("lookout resu", "lookout resume"), ("g", "resume g1"), ("--ref", "g1 --refresh-env")] {
        screen.tmux(&["send-keys", "--", typed, "Tab"]);
        screen.settles_on(completed);
    }
}

#[test]
fn a_bare_number_is_not_taken_for_the_start_of_an_agents_id() {
    let w = W::start();
    w.set(&[]);
    w.host.log(&serde_json::json!({"event": "agent_created", "agent": "1abc"}));
    w.lookout.run(&["set", "team:1abc", "other work"]).ok();
    w.lookout.run(&["clear", "1"]).refused().has("did you mean `g1`?");
    w.lookout.show("1a").with("id", "g2").with("ended_at", serde_json::Value::Null);
}
