//! Waits that cost no model turn.

use jiff::{SignedDuration, Timestamp};
use lookout_tests::{Failure, Host, Jsonl, Text, World, wait_until};

type W = World<Jsonl>;

#[test]
fn a_pending_check_that_turns_green_is_met_with_no_turn() {
    let w = W::start();
    w.gate.exits(&[75, 75, 75, 0]);
    let goal = w.set_and_reach_check(&["--poll", "50ms", "--stuck-after", "1"]);
    w.lookout.ends(&goal, "met").with("turns", 1);
    assert_eq!(w.gate.runs(), 4);
    w.assert_nothing_sent();
}

#[test]
fn a_pending_check_that_turns_red_gives_one_turn_with_the_log() {
    let w = W::start();
    w.gate.exits(&[8, 8, 1]);
    w.set_and_reach_check(&["--pending-exit", "8", "--poll", "50ms"]);
    w.turn().has("output of run 3");
    assert_eq!(w.host.messages(&w.agent, "continue").len(), 1);
}

#[test]
fn a_check_that_stays_pending_is_limited_after_max_wait() {
    let w = W::start();
    let goal = w.set(&["--check", "exit 75", "--poll", "50ms", "--max-wait", "500ms"]);
    w.lookout.ends(&goal, "limited").with("turns", 0).because("not yet");
    w.assert_nothing_sent();
}

#[test]
fn waiting_is_not_working_time() {
    let w = W::start();
    w.gate.exits(&[75, 1]);
    w.set(&["--check", &w.gate.check, "--poll", "3s", "--max-time", "2500ms"]);
    w.turn().has("output of run 2");
}

#[test]
fn a_pending_wait_says_until_when_and_survives_a_restart() {
    let w = W::start();
    w.gate.exit(1, 75);
    let goal = w.set_and_reach_check(&["--poll", "1h"]);
    let before = w.lookout.reaches(&goal, "waiting").because("not yet");
    w.lookout.kill();
    w.lookout.start();
    w.assert_nothing_sent();
    w.lookout.show(&goal).with("status", "waiting").with("waiting_until", before.text("waiting_until"));
    w.lookout.run(&["show", &goal]).ok().stdout.has("waiting").has("not yet");
    assert_eq!(w.gate.runs(), 1);
}

#[test]
fn a_usage_limit_gives_one_turn_after_its_reset_and_none_if_paused() {
    let w = W::start();
    let paused = w.another_agent("paused");
    let resets = Timestamp::now() + SignedDuration::from_secs(2);
    for agent in [&paused, &w.agent] {
        w.host.prompt(agent, "get to work");
        w.set_on(agent, &["--check", "false"]);
        w.host.fail(agent, Failure::UsageLimit { resets });
        if agent.id == paused.id {
            w.lookout.run(&["pause", &paused.id]).ok();
        }
    }
    w.lookout.kill();
    w.lookout.start();

    wait_until("a continuation", || w.host.has_work(&w.agent));
    assert!(Timestamp::now() + SignedDuration::from_millis(10) >= resets, "it came before the reset");
    w.barrier();
    assert_eq!(w.host.messages(&w.agent, "continue").len(), 1);
    assert!(!w.host.has_work(&paused));
}

#[test]
fn a_lead_whose_task_still_runs_waits_and_is_then_checked_again() {
    let w = W::start();
    w.gate.exits(&[1, 0]);
    let task = w.host.create_task(&w.agent, "helper");
    w.host.prompt(&task, "help");
    let goal = w.set_and_reach_check(&[]);
    w.lookout.reaches(&goal, "waiting").because("tasks");
    w.lookout.restart();
    w.assert_nothing_sent();

    w.host.reply(&task, "Helped.");
    w.lookout.ends(&goal, "met").with("turns", 1);
}

#[test]
fn an_agent_that_waits_for_its_own_job_gets_no_turn_until_the_result_changes() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "cat progress; test -f model", "--poll", "50ms"]);
    w.lookout.run(&["--as", &w.agent.id, "report", "waiting", "the training job"]).ok().stdout.has("End your turn");
    w.reply("It runs.");
    w.lookout.reaches(&goal, "waiting").because("a job of its own").with("note", "the training job");
    w.assert_nothing_sent();
    lookout_tests::write(w.agent.folder.join("progress"), "out of memory");
    w.turn();
    w.reply("GOAL WAITING: a smaller job");
    lookout_tests::write(w.agent.folder.join("model"), "");
    w.lookout.ends(&goal, "met").with("turns", 2);
}
