//! Sub-agents are held until their check passes. The assertions are on what the models were really sent.

use lookout_tests::{Agent, Failure, Host, MultiAgent, Reply, TOKENS_PER_CALL, Text};
use serde_json::json;

use super::{W, delegate, leads::hear_everything, team, under_both_versions};

under_both_versions! {
    three_tasks_give_their_lead_three_lines_and_no_premature_answer,
    a_task_that_finishes_before_its_leads_next_tool_call_is_still_checked,
    a_lead_can_set_a_goal_on_a_task_that_is_running,
    neither_the_task_nor_a_stranger_can_clear_or_replace_its_goal,
    a_task_stays_held_through_a_pause_and_resume_checks_first,
    clearing_the_goal_releases_the_task,
    a_hold_survives_a_killed_service_and_counts_once,
    a_crash_after_a_held_check_gives_one_continuation,
    a_task_whose_turn_fails_keeps_its_goal,
    a_task_inherits_no_goal_from_its_lead_but_spends_its_budget,
    a_spent_budget_interrupts_the_lead_and_its_tasks,
    a_task_without_a_goal_is_not_held_when_the_service_is_down,
}

/// A task that has stopped once, and is held while the gate's first run is open.
fn held(version: MultiAgent) -> (W, Agent, String) {
    let w = team(version);
    let (task, goal) = delegate(&w, &w.agent, "fix", json!({"check": w.gate.check}));
    w.host.stop(&task, "PREMATURE");
    w.gate.started(1);
    (w, task, goal)
}

fn three_tasks_give_their_lead_three_lines_and_no_premature_answer(version: MultiAgent) {
    let w = team(version);
    let (met, met_goal) = delegate(&w, &w.agent, "fix", json!({"check": "test -f fixed"}));
    let (blocked, blocked_goal) = delegate(&w, &w.agent, "deploy", json!({"check": "false"}));
    let (limited, limited_goal) = delegate(&w, &w.agent, "tax", json!({"check": "false", "max_turns": 2}));
    for task in [&met, &blocked, &limited] {
        w.host.stop(task, "PREMATURE");
        w.host.turn(task).has("works");
    }
    w.host.shell(&met, "touch fixed");
    w.host.reply(&met, "FINAL fix");
    w.host.call_lookout(&blocked, "goal_report", json!({"status": "blocked", "note": "no access"}));
    w.host.reply(&blocked, "FINAL deploy");
    w.host.shell(&limited, "touch tried");
    w.host.reply(&limited, "FINAL tax");
    w.lookout.ends(&met_goal, "met").with("turns", 2).with("tokens", 3 * TOKENS_PER_CALL);
    w.lookout.ends(&blocked_goal, "blocked").with("note", "no access");
    w.lookout.ends(&limited_goal, "limited").with("turns", 2);

    let heard = hear_everything(&w, &w.agent, 3);
    heard.has_once("and met its goal").has_once("it reported that it is blocked").has_once("2 turns is spent");
    heard.has("FINAL fix").has("FINAL deploy").has("FINAL tax").lacks("PREMATURE");
}

fn a_task_that_finishes_before_its_leads_next_tool_call_is_still_checked(version: MultiAgent) {
    let w = team(version);
    let (task, goal) = delegate(&w, &w.agent, "fix", json!({"check": "echo two failures; false"}));
    w.host.stop(&task, "PREMATURE");
    w.host.turn(&task).has("fix works").has("two failures");
    w.lookout.show(&goal).with("agent", task.id.as_str()).with("lead", w.agent.id.as_str()).with("turns", 1);
    w.host.model.answer(&w.agent, &Reply::shell("true"));
    w.host.model.request(&w.agent).heard().lacks("PREMATURE");
}

fn a_lead_can_set_a_goal_on_a_task_that_is_running(version: MultiAgent) {
    let w = team(version);
    let task = w.host.spawn(&w.agent, "fix");
    // Whichever of the two `spawn_agent` gave the lead.
    let name = if version == MultiAgent::V1 { task.local() } else { "/root/fix" };
    let set = json!({"action": "set", "task": name, "done_when": "fix works", "check": "test -f fixed"});
    w.host.call_lookout(&w.agent, "goal", set).has("g1");
    w.host.stop(&task, "PREMATURE");
    w.host.turn(&task).has("fix works");
    w.host.shell(&task, "touch fixed");
    w.host.reply(&task, "Fixed.");
    w.lookout.ends("g1", "met").with("turns", 2);
}

fn neither_the_task_nor_a_stranger_can_clear_or_replace_its_goal(version: MultiAgent) {
    let w = team(version);
    let (task, goal) = delegate(&w, &w.agent, "fix", json!({"check": "echo the real check; false"}));
    let easier = json!({"action": "set", "done_when": "nothing", "check": "true"});
    let stranger = w.another_agent("elsewhere");
    w.host.prompt(&stranger, "meddle");
    for mut arguments in [json!({"action": "clear"}), json!({"action": "pause"}), easier] {
        w.host.call_lookout(&task, "goal", arguments.clone()).has("someone else");
        arguments["task"] = task.local().into();
        w.host.call_lookout(&stranger, "goal", arguments).has("tasks that it created");
    }
    w.host.shell(&task, &format!("{} clear {goal}; echo status=$?", w.lookout.in_shell())).has("status=1");
    w.host.stop(&task, "I made it easier.");
    w.host.turn(&task).has("the real check");
}

fn a_task_stays_held_through_a_pause_and_resume_checks_first(version: MultiAgent) {
    let (w, task, goal) = held(version);
    let endings = w.host.endings(&task);
    w.lookout.run(&["pause", &goal]).ok();
    w.gate.stopped(1);
    w.barrier();
    assert_eq!((w.host.endings(&task), w.host.model.is_called_by(&task)), (endings, false));

    w.gate.exits(&[0, 1, 0]);
    w.lookout.run(&["resume", &goal]).ok();
    w.host.turn(&task).has("output of run 2");
    w.host.reply(&task, "Fixed.");
    w.lookout.ends(&goal, "met").with("turns", 2);
}

fn clearing_the_goal_releases_the_task(version: MultiAgent) {
    let (w, task, _) = held(version);
    let clear = json!({"action": "clear", "task": task.local()});
    w.host.ending_turn(&task, || drop(w.host.call_lookout(&w.agent, "goal", clear)));
    w.gate.stopped(1);
    w.lookout.ends(&task.id, "cleared");
}

fn a_hold_survives_a_killed_service_and_counts_once(version: MultiAgent) {
    let (w, task, goal) = held(version);
    w.lookout.kill();
    w.gate.stopped(1);
    w.gate.exits(&[0, 1, 0]);
    w.lookout.start();
    w.host.turn(&task).has("output of run 2");
    w.lookout.show(&goal).with("turns", 1);
    w.host.reply(&task, "FINAL");
    w.lookout.ends(&goal, "met").with("turns", 2).with("tokens", 2 * TOKENS_PER_CALL);
    hear_everything(&w, &w.agent, 1).has_once("and met its goal").lacks("PREMATURE");
    assert_eq!(w.gate.runs(), 3);
}

fn a_crash_after_a_held_check_gives_one_continuation(version: MultiAgent) {
    let w = team(version);
    let (task, goal) = delegate(&w, &w.agent, "fix", json!({"check": "test -f fixed"}));
    w.lookout.crash_at("after-check");
    w.host.stop(&task, "PREMATURE");
    w.lookout.crashed();
    w.lookout.start();
    w.host.shell(&task, "touch fixed");
    w.host.model.request(&task).heard().has_once("Your goal is not met yet");
    w.host.reply(&task, "Fixed.");
    w.lookout.ends(&goal, "met").with("turns", 2);
}

fn a_task_whose_turn_fails_keeps_its_goal(version: MultiAgent) {
    let w = team(version);
    let (task, goal) = delegate(&w, &w.agent, "fix", json!({"check": "test -f fixed"}));
    w.host.fail(&task, Failure::Overloaded);
    if version == MultiAgent::V1 {
        w.host.turn(&task).has("fix works");
    } else {
        // It takes no input from lookout, so only its lead can start its next turn.
        w.lookout.until(&goal, "waiting for its lead", |goal| goal.text("reason").contains("its lead can"));
        w.host.follow_up(&w.agent, &task, "try again");
    }
    w.host.shell(&task, "touch fixed");
    w.host.reply(&task, "Fixed.");
    w.lookout.ends(&goal, "met").with("turns", 1);
}

fn a_task_inherits_no_goal_from_its_lead_but_spends_its_budget(version: MultiAgent) {
    let w = team(version);
    let goal = w.set(&["--check", &w.gate.check]);
    let helper = w.host.spawn(&w.agent, "helper");
    w.host.reply(&helper, "Helped.");
    w.barrier();
    w.lookout.show(&goal).with("turns", 0).with("tokens", 2 * TOKENS_PER_CALL);
    assert_eq!((w.gate.runs(), w.host.model.is_called_by(&helper)), (0, false));
}

fn a_task_without_a_goal_is_not_held_when_the_service_is_down(version: MultiAgent) {
    let w = team(version);
    let helper = w.host.spawn(&w.agent, "helper");
    w.lookout.kill();
    w.host.reply(&helper, "Helped.");
    assert!(!w.host.model.is_called_by(&helper));
}

fn a_spent_budget_interrupts_the_lead_and_its_tasks(version: MultiAgent) {
    let w = team(version);
    let goal = w.set(&["--check", "false", "--max-tokens", "20k"]);
    let task = w.host.spawn(&w.agent, "fix");
    w.host.wait_for(&w.agent, &task);
    w.host.spend(&task, 30_000);
    w.host.interrupted(&task);
    w.lookout.ends(&goal, "limited");
    w.host.until_idle(&w.agent);
}
