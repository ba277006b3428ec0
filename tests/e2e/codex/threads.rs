//! What a person can do to a thread while it has a goal.

use lookout_tests::{Agent, Host, MultiAgent, Reply, Text, eventually, read};
use serde_json::json;

use super::{W, set_up};
use crate::news::record_notifications;

fn start_native_goal(w: &W) {
    w.host.request("thread/goal/set", json!({"threadId": w.agent.local(), "objective": "tidy up"}));
}

#[test]
fn a_continuation_is_marked_as_lookouts() {
    let w = W::start();
    w.set(&["--check", "false"]);
    w.work();
    let records = w.host.records(&w.agent);
    let mut ids = records.iter().filter_map(|record| record["payload"]["item"]["client_id"].as_str());
    assert!(ids.any(|id| id.starts_with("lookout-")));
}

#[test]
fn a_thread_that_has_had_no_turn_gets_its_first_from_the_goal() {
    let w = W::start();
    let agent = w.host.create_unused_thread(w.scratch.folder("fresh"), json!({}));
    w.lookout.sees(&agent.id);
    let goal = w.set_on(&agent, &["--check", "test -f done"]).id();
    w.host.turn(&agent).has("the tests pass");
    w.host.shell(&agent, "touch done");
    w.host.reply(&agent, "Done.");
    w.lookout.ends(&goal, "met").with("turns", 1);
}

#[test]
fn set_is_refused_while_codexs_own_goal_is_active() {
    let w = W::start();
    start_native_goal(&w);
    w.turn();
    w.lookout.run(&["set", &w.agent.id, "it works", "--check", "true"]).refused().has("goal");
    w.host.on_thread("thread/goal/clear", &w.agent);
    w.reply("Tidied.");
    w.set(&["--check", "false"]);
}

#[test]
fn a_native_goal_that_was_set_while_lookout_was_down_is_noticed() {
    let w = W::start();
    w.lookout.stop();
    start_native_goal(&w);
    w.turn();
    w.lookout.start();
    w.lookout.sees(&w.agent.id);
    w.lookout.run(&["set", &w.agent.id, "it works", "--check", "true"]).refused().has("goal");
}

#[test]
fn a_native_goal_that_starts_later_pauses_lookouts() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "false"]);
    start_native_goal(&w);
    w.lookout.reaches(&goal, "paused");
    w.lookout.run(&["resume", &goal]).refused();
}

#[test]
fn an_archived_thread_gets_no_turn_and_can_carry_on_once_it_is_back() {
    let w = W::start();
    let goal = w.set(&["--check", "test -f done"]);
    w.work();
    w.turn();
    w.host.on_thread("thread/archive", &w.agent);
    w.lookout.reaches(&goal, "paused");
    w.barrier();
    assert!(!w.host.model.is_called_by(&w.agent));

    w.host.on_thread("thread/unarchive", &w.agent);
    eventually("resume to be accepted", || w.lookout.run(&["resume", &goal]).status.success().then_some(()));
    w.run_turn("touch done");
    w.lookout.ends(&goal, "met").with("turns", 2);
}

#[test]
fn turns_after_a_revert_are_seen_and_counted_once() {
    let w = W::start();
    let goal = w.set_and_reach_check(&[]);
    w.host.until_idle(&w.agent);
    w.host.request("thread/revert", json!({"threadId": w.agent.local(), "beforeTurnId": w.host.last_turn(&w.agent)}));
    w.host.prompt(&w.agent, "try another way");
    w.gate.stopped(1);
    w.gate.exits(&[1, 1, 0]);
    w.work();
    w.turn().has("output of run 2");
    w.lookout.restart();
    w.work();
    w.lookout.ends(&goal, "met").with("turns", 3);
}

#[test]
fn a_fork_has_no_goal_and_its_turns_start_no_check() {
    let w = W::start();
    w.gate.exit(1, 1);
    let goal = w.set(&["--check", &w.gate.check]);
    w.work();
    w.gate.started(2);
    let fork = w.host.on_thread("thread/fork", &w.agent);
    let fork = Agent { id: format!("codex:{}", fork["thread"]["id"].as_str().unwrap()), ..w.agent.clone() };
    w.host.prompt(&fork, "explain the failure");
    w.host.model.request(&fork).heard().has("the tests pass");
    w.host.reply(&fork, "It is a typo.");

    w.barrier();
    assert!(w.lookout.sees(&fork.id)["goal"].is_null());
    assert!(!w.host.has_work(&fork));
    w.lookout.show(&goal).with("turns", 1);
    assert_eq!(w.gate.runs(), 2);
}

#[test]
fn an_approval_prompt_is_waited_for_with_one_notification_and_never_answered() {
    let w = W::start();
    let notifications = record_notifications(&w);
    let settings = json!({"sandbox": "workspace-write", "approvalPolicy": "on-request"});
    let agent = w.host.create_thread(w.scratch.folder("asks"), settings);
    let goal = w.set_on(&agent, &["--check", "test -f ../approved"]).id();
    w.host.model.answer(&agent, &Reply::escalated("touch ../approved"));
    let question = w.host.receive("item/commandExecution/requestApproval");
    w.lookout.reaches(&goal, "waiting").because("approval");
    eventually("a notification", || read(&notifications).contains('\n').then_some(()));
    // A notification that a stop cuts short is given again, like any effect.
    w.barrier();

    w.lookout.restart();
    w.barrier();
    w.lookout.show(&goal).with("status", "waiting").because("approval");
    assert!(!w.host.model.is_called_by(&agent), "the question was answered");
    assert_eq!(w.host.on_thread("thread/queue/list", &agent)["data"], json!([]));
    assert_eq!(read(&notifications).lines().count(), 1);

    w.host.send(&json!({"id": question["id"], "result": {"decision": "accept"}}));
    w.host.reply(&agent, "Done.");
    w.lookout.ends(&goal, "met").with("turns", 1);
}

#[test]
fn in_code_mode_a_command_counts_as_a_tool_and_lookouts_own_tools_do_not() {
    let w = set_up(MultiAgent::V2);
    let goal = w.set(&["--check", "false"]);
    let command = r#"text(await tools.exec_command({cmd: "echo step >>work.txt", login: false}))"#.to_string();
    let note = |note| format!(r#"text(await tools.mcp__lookout__goal_report({{status: "progress", note: "{note}"}}))"#);
    for cell in [command.clone(), command, note("thinking"), note("pondering")] {
        w.host.call(&w.agent, &Reply::code(&cell));
        w.reply("Still going.");
    }
    let stuck = w.lookout.ends(&goal, "stuck").with("turns", 4).because("no tool");
    stuck["notes"].to_string().has("pondering");
}

#[test]
fn a_cost_budget_is_refused_because_codex_reports_no_cost() {
    let w = W::start();
    w.lookout.run(&["set", &w.agent.id, "it works", "--max-cost", "5"]).refused().has("cost");
}

#[test]
fn plan_mode_pauses_a_goal_and_refuses_a_new_one_until_it_is_left() {
    let w = W::start();
    let switch_to = |mode| {
        let mode = json!({"mode": mode, "settings": {"model": "gpt-5.5"}});
        w.host.request("thread/settings/update", json!({"threadId": w.agent.local(), "collaborationMode": mode}));
    };
    let goal = w.set(&["--check", "exit 75", "--poll", "1h"]);
    switch_to("plan");
    w.lookout.reaches(&goal, "paused").because("Plan mode");
    w.lookout.run(&["set", &w.agent.id, "it works", "--check", "true"]).refused().has("Plan mode");
    switch_to("default");
    eventually("resume to be accepted", || w.lookout.run(&["resume", &goal]).status.success().then_some(()));
}
