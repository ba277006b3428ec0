//! The stop hook on top-level threads.

use lookout_tests::{Agent, Host, MultiAgent, Process, Text};
use serde_json::json;

use super::{W, set_up};

/// Starts `codex exec`, which is not on the shared daemon, and waits for its first model call.
fn exec(w: &W) -> (Process, Agent) {
    let folder = w.scratch.folder("batch");
    let process = Process::start(w.host.command(&["exec", "--skip-git-repo-check", "fix it"]).current_dir(&folder));
    (process, w.host.new_caller(&[], folder, "the first model call of `codex exec`"))
}

#[test]
fn codex_exec_is_held_until_a_persons_check_passes() {
    let w = set_up(MultiAgent::V1);
    let (mut process, agent) = exec(&w);
    w.lookout.sees(&agent.id);
    let goal = w.set_on(&agent, &["--check", "echo not done; test -f done"]).id();
    w.host.stop(&agent, "PREMATURE");
    w.host.turn(&agent).has("not done");
    w.host.shell(&agent, "touch done");
    w.host.stop(&agent, "FINAL");
    process.finish().ok().stdout.has("FINAL");
    w.lookout.ends(&goal, "met").with("turns", 2);
}

#[test]
fn codex_exec_can_set_its_own_goal_with_no_daemon_running() {
    let w = set_up(MultiAgent::V1);
    w.host.kill();
    let (mut process, agent) = exec(&w);
    let set = json!({"action": "set", "done_when": "it works", "check": "false", "max_turns": 2});
    w.host.call_lookout(&agent, "goal", set).has("g1");
    w.host.stop(&agent, "PREMATURE");
    w.host.turn(&agent).has("it works");
    w.host.stop(&agent, "FINAL");
    process.finish().ok();
    w.lookout.ends("g1", "limited").with("turns", 2);
}

#[test]
fn codex_exec_without_a_goal_is_not_held_with_or_without_the_service() {
    let w = set_up(MultiAgent::V1);
    for stop_service in [false, true] {
        if stop_service {
            w.lookout.stop();
        }
        let (mut process, agent) = exec(&w);
        w.host.stop(&agent, "FINAL");
        process.finish().ok().stdout.has("FINAL");
    }
}

#[test]
fn a_thread_on_the_daemon_is_followed_and_not_held_even_with_the_hooks_installed() {
    let w = set_up(MultiAgent::V1);
    // This returns only once the turn's end is in the log, while the check is still open.
    let goal = w.set_and_reach_check(&[]);
    w.gate.exits(&[1, 0]);
    w.work().has("output of run 1");
    w.lookout.ends(&goal, "met").with("turns", 2);
    assert_eq!(w.gate.runs(), 2);
}

#[test]
fn the_hook_never_blocks_on_input_that_it_does_not_understand() {
    let w = W::start();
    let unknown = json!({"hook_event_name": "SubagentStop", "agent_id": "nobody", "session_id": "x", "turn_id": "1"});
    for input in ["", "{not json", "[]", r#"{"hook_event_name":"Sneeze"}"#, &unknown.to_string()] {
        let outcome = Process::with_input(&mut w.lookout.command(&["hook"]), input).finish();
        outcome.ok().stdout.lacks("block");
    }
}

#[test]
fn the_hook_never_exits_2_which_codex_takes_for_a_continuation() {
    let w = W::start();
    w.lookout.stop();
    w.lookout.configure("[broken");
    let stop = json!({"hook_event_name": "Stop", "session_id": w.agent.local(), "turn_id": "1"}).to_string();
    let commands: [&[&str]; 2] = [&["hook"], &["hook", "--flag-of-another-version"]];
    for command in commands {
        let outcome = Process::with_input(&mut w.lookout.command(command), &stop).finish();
        assert_ne!(outcome.status.code(), Some(2), "{outcome:?}");
        outcome.stdout.lacks("block");
    }
}
