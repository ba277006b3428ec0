//! Sub-agents, which the plugin holds.

use lookout_tests::{Agent, Failure, Host, TOKENS_PER_CALL, Text, wait_until};
use serde_json::json;

use super::{W, set_up};

const FOREGROUND: bool = false;
const BACKGROUND: bool = true;

/// The lead gives the gate's check to its upcoming task, starts it, and waits for it. Gives the task and its goal.
#[track_caller]
fn delegate(background: bool) -> (W, Agent, String) {
    let w = set_up(json!({}));
    w.host.prompt(&w.agent, "delegate the work");
    let goal =
        json!({"action": "set", "upcoming": true, "task": "fix", "done_when": "it works", "check": w.gate.check});
    w.host.call(&w.agent, "goal", goal).has("The goal is set");
    let task = w.host.spawn(&w.agent, "fix", background);
    if background {
        w.reply("I will wait for it.");
    }
    let goal = w.lookout.list(&["list"]).remove(0)["id"].as_str().unwrap().into();
    (w, task, goal)
}

/// The task works, and gives an answer that may be held.
#[track_caller]
fn answer(w: &W, task: &Agent, text: &str) {
    w.host.shell(task, "echo step >>work.txt");
    w.host.model.say(task, text);
}

/// The lead's next model call has the answer and the news, and no other call follows.
#[track_caller]
fn lead_hears(w: &W, answer: &str, news: &str) {
    w.host.model.news(&w.agent).has_once(answer).has_once(news).lacks("PREMATURE");
    w.reply("Thank you.");
    w.assert_nothing_sent();
}

fn is_held_until_its_check_passes(background: bool) {
    let (w, task, goal) = delegate(background);
    w.gate.exits(&[1, 1, 0]);
    for run in 1..=2 {
        answer(&w, &task, "PREMATURE");
        w.host.turn(&task).has("it works").has(&format!("output of run {run}"));
        assert!(!w.host.model.is_called_by(&w.agent));
    }
    answer(&w, &task, "FINAL");
    lead_hears(&w, "FINAL", "- fix: turn 3 completed, asked by goal, and met its goal");
    w.lookout.ends(&goal, "met").with("turns", 3).with("tokens", 6 * TOKENS_PER_CALL).with("lead", w.agent.id.clone());
    assert_eq!(w.host.endings(&task), ["succeeded"]);
}

#[test]
fn a_foreground_task_is_held_and_its_lead_gets_answer_and_news_in_one_call() {
    is_held_until_its_check_passes(FOREGROUND);
}

#[test]
fn a_background_task_is_held_and_its_lead_gets_answer_and_news_in_one_call() {
    is_held_until_its_check_passes(BACKGROUND);
}

#[test]
fn a_task_cannot_clear_its_goal_but_can_give_up_in_its_last_line() {
    let (w, task, goal) = delegate(FOREGROUND);
    w.host.call(&task, "goal", json!({"action": "clear"})).has("Refused");
    w.host.model.say(&task, "GOAL BLOCKED: no database");
    lead_hears(&w, "no database", "stopped short of its goal");
    w.lookout.ends(&goal, "blocked").with("note", "no database");
}

#[test]
fn a_hold_survives_a_killed_lookout() {
    let (w, task, goal) = delegate(FOREGROUND);
    answer(&w, &task, "PREMATURE");
    w.gate.started(1);
    w.lookout.kill();
    w.gate.stopped(1);
    w.gate.exits(&[1, 1, 0]);
    w.lookout.start();
    w.host.turn(&task).has("output of run 2");
    answer(&w, &task, "FINAL");
    lead_hears(&w, "FINAL", "met its goal");
    w.lookout.ends(&goal, "met").with("turns", 2).with("tokens", 4 * TOKENS_PER_CALL);
}

#[test]
fn news_that_was_sent_just_before_a_crash_comes_once() {
    let (w, task, _) = delegate(BACKGROUND);
    w.lookout.crash_at("after-send");
    w.gate.exit(1, 0);
    answer(&w, &task, "FINAL");
    w.lookout.crashed();
    w.lookout.start();
    lead_hears(&w, "FINAL", "met its goal");
}

#[test]
fn a_background_task_that_a_killed_server_resumes_is_held_again() {
    let (w, task, goal) = delegate(BACKGROUND);
    answer(&w, &task, "PREMATURE");
    w.gate.started(1);
    w.host.kill();
    w.host.launch();
    w.host.turn(&task);
    w.gate.stopped(1);
    w.gate.exit(2, 0);
    answer(&w, &task, "FINAL");
    lead_hears(&w, "FINAL", "met its goal");
    w.lookout.ends(&goal, "met");
}

#[test]
fn a_foreground_task_that_died_with_the_server_gets_another_turn() {
    let (w, task, goal) = delegate(FOREGROUND);
    w.host.shell(&task, "true");
    w.host.kill();
    w.gate.exits(&[1, 0]);
    w.host.launch();
    w.reply("My task was lost.");
    w.host.turn(&task).has("it works");
    answer(&w, &task, "FINAL");
    lead_hears(&w, "FINAL", "met its goal");
    w.lookout.ends(&goal, "met").with("turns", 1);
}

#[test]
fn news_of_a_turn_that_lookout_started_wakes_the_lead_and_quotes_the_answer() {
    let (w, task, _) = delegate(BACKGROUND);
    w.host.fail(&task, Failure::Overloaded);
    w.reply("It failed.");
    w.gate.exits(&[1, 0]);
    answer(&w, &task, "FINAL");
    lead_hears(&w, "> FINAL", "met its goal");
}

#[test]
fn an_interrupt_during_a_hold_pauses_the_goal_and_leaves_nothing_parked() {
    let (w, task, goal) = delegate(FOREGROUND);
    answer(&w, &task, "PREMATURE");
    w.gate.started(1);
    w.host.post(&w.agent, "interrupt", json!({}));
    w.lookout.reaches(&goal, "paused").because("interrupted");
    w.gate.stopped(1);

    // What the plugin sends if the interrupt comes just after lookout's answer.
    w.host.post(&task, "synthetic", json!({"id": "msg_held-by-lookout-1", "text": "go on", "resume": false}));
    wait_until("the parked answer to be taken back", || !w.host.has_work(&task));
    w.assert_nothing_sent();
}

#[test]
fn deleting_the_lead_clears_the_goal_of_its_held_task() {
    let (w, task, goal) = delegate(BACKGROUND);
    answer(&w, &task, "PREMATURE");
    w.gate.started(1);
    w.host.delete(&w.agent);
    w.lookout.ends(&goal, "cleared").because("deleted");
    w.gate.stopped(1);
}

#[test]
fn a_leads_budget_includes_its_tasks() {
    let w = set_up(json!({}));
    let goal = w.set_busy(&["--check", "true"]);
    let task = w.host.spawn(&w.agent, "help", FOREGROUND);
    answer(&w, &task, "Helped.");
    w.reply("Done.");
    w.lookout.ends(&goal, "met").with("turns", 1).with("tokens", 4 * TOKENS_PER_CALL).with("cost_usd", 0.28);
}

#[test]
fn a_spent_budget_interrupts_a_background_task() {
    let w = set_up(json!({}));
    let goal = w.set_busy(&["--check", "false", "--max-tokens", "20k"]);
    let task = w.host.spawn(&w.agent, "help", BACKGROUND);
    w.host.spend(&task, 30_000);
    w.host.interrupted(&task);
    w.lookout.ends(&goal, "limited");
}
