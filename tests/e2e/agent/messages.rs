//! Continuations and news, as the daemon gets them.

use lookout_tests::{Agent, Host, Text, wait_until};
use serde_json::Value;

use super::{W, in_both_shapes};

in_both_shapes! {
    a_continuation_is_queued_as_lookouts_and_for_one_bot_id,
    a_resend_that_is_a_duplicate_counts_as_delivered,
    a_resend_that_conflicts_counts_as_delivered,
    news_is_steered_into_a_busy_leads_turn_and_is_no_turn_of_its_own,
    a_continuation_that_still_waits_is_withdrawn_by_a_pause,
    a_person_who_withdraws_a_prompt_interrupts_nothing,
}

fn outbox_empties<const EARLIER: bool>(w: &W<EARLIER>) {
    wait_until("the outbox to empty", || w.lookout.json(&["status"])["outbox"] == 0);
}

/// The world's agent is the lead.
fn task_meets_its_goal<const EARLIER: bool>(w: &W<EARLIER>) -> Agent {
    let task = w.host.create_task(&w.agent, "shop.fix");
    w.host.prompt(&task, "get to work");
    let goal = w.set_on(&task, &["--check", "true", "--as", &w.agent.id]).id();
    w.host.reply(&task, "Fixed.");
    w.lookout.ends(&goal, "met");
    task
}

fn a_continuation_is_queued_as_lookouts_and_for_one_bot_id<const EARLIER: bool>() {
    let w = W::<EARLIER>::start();
    let bot = w.host.create(&"n".repeat(128), None, w.scratch.folder("long"));
    w.set_on(&bot, &["--check", "false"]);
    let submit = w.host.submit(&bot, 1);
    assert_eq!(submit["bot_id"].to_string(), bot.local());
    assert_eq!([&submit["delivery"], &submit["origin"], &submit["status"]], ["queue", "lookout", "running"]);
}

/// Has news stored but not answered, and gives the reply to its resend. The lead is busy, so no turn proves delivery.
fn resend<const EARLIER: bool>(meanwhile: impl FnOnce(&W<EARLIER>)) -> Value {
    let w = W::<EARLIER>::start();
    w.host.prompt(&w.agent, "lead the work");
    w.host.hang_up_on_submits(true);
    task_meets_its_goal(&w);
    let first = w.host.submit(&w.agent, 1);
    w.lookout.kill();
    w.host.listen();
    w.host.hang_up_on_submits(false);
    meanwhile(&w);
    let sent = w.host.submits(&w.agent).len();
    w.lookout.start();
    let again = w.host.submit(&w.agent, sent + 1);
    assert_eq!(again["request_id"], first["request_id"]);
    outbox_empties(&w);
    w.lookout.log().lacks("cannot be delivered");
    again["reply"].clone()
}

fn a_resend_that_is_a_duplicate_counts_as_delivered<const EARLIER: bool>() {
    assert_eq!(resend::<EARLIER>(|_| {})["result"]["duplicate"], true);
}

fn a_resend_that_conflicts_counts_as_delivered<const EARLIER: bool>() {
    assert_eq!(resend::<EARLIER>(|w| w.host.reword_prompts(&w.agent))["error"], "idempotency_conflict");
}

fn news_is_steered_into_a_busy_leads_turn_and_is_no_turn_of_its_own<const EARLIER: bool>() {
    let w = W::<EARLIER>::start();
    let goal = w.set_busy(&["--check", "true"]);
    task_meets_its_goal(&w);
    let news = w.host.submit(&w.agent, 1);
    assert_eq!([&news["delivery"], &news["origin"]], ["steer", "lookout"]);
    news["prompt"].as_str().unwrap().has("- shop.fix: turn 2 completed, and met its goal").has("> Fixed.");

    w.work();
    assert_eq!(w.host.submit(&w.agent, 1)["status"], "taken");
    let met = w.lookout.ends(&goal, "met");
    assert_eq!(met["turn_log"].as_array().unwrap().len(), 1);
    w.assert_nothing_sent();
}

#[test]
fn news_wakes_a_lead_that_was_forwarded_the_reply_already() {
    let w: W = W::start();
    let task = w.host.create_task(&w.agent, "shop.fix");
    w.host.prompt(&task, "get to work");
    w.set_on(&task, &["--check", &w.gate.check]);
    w.host.reply(&task, "Fixed.");
    w.host.prompt(&w.agent, "shop.fix says: Fixed.");
    w.reply("Good.");
    w.gate.exit(1, 0);
    w.turn().has("met its goal");
}

#[test]
fn a_lead_sets_a_goal_on_the_task_that_it_is_about_to_create() {
    let w: W = W::start();
    w.host.prompt(&w.agent, "lead the work");
    let set = ["set", "shop.fix", "the tests pass", "--upcoming", "--check", "test -f done", "--as", &w.agent.id];
    let goal = w.lookout.goal(&set).id();
    let task = w.host.create_task(&w.agent, "shop.fix");
    w.host.prompt(&task, "get to work");
    w.host.reply(&task, "Probably fixed.");
    w.host.turn(&task).has("test -f done");
    w.lookout.show(&goal).with("agent", task.id);
}

fn a_continuation_that_still_waits_is_withdrawn_by_a_pause<const EARLIER: bool>() {
    let w = W::<EARLIER>::start();
    w.host.set_paused(true);
    let goal = w.set(&["--check", "false"]);
    w.host.submit(&w.agent, 1);
    outbox_empties(&w);
    w.lookout.restart();
    w.lookout.run(&["pause", &goal]).ok();
    wait_until("the withdrawal", || w.host.submit(&w.agent, 1)["status"] == "withdrawn");
    w.host.set_paused(false);
    w.assert_nothing_sent();
}

#[test]
fn a_withdrawal_that_comes_as_the_turn_starts_is_not_taken_for_a_persons_interrupt() {
    let w: W = W::start();
    w.host.set_paused(true);
    w.set(&["--check", "false"]);
    w.host.submit(&w.agent, 1);
    w.host.resume_before_interrupt();
    let goal = w.set(&["--check", &w.gate.check]);
    w.host.interrupted(&w.agent);
    assert_ne!(w.lookout.show(&goal)["status"], "paused");
}

fn a_person_who_withdraws_a_prompt_interrupts_nothing<const EARLIER: bool>() {
    let w = W::<EARLIER>::start();
    let goal = w.set_and_reach_check(&[]);
    w.host.set_paused(true);
    w.host.queue_and_withdraw(&w.agent);
    w.lookout.show(&goal).with("status", "active");
    w.gate.exit(1, 0);
    w.lookout.ends(&goal, "met").with("turns", 1);
}

#[test]
fn a_passing_refusal_is_tried_again_and_a_lasting_one_breaks_the_goal() {
    let w: W = W::start();
    w.host.refuse_next_submit("storage_error");
    let goal = w.set(&["--check", "false"]);
    w.turn();
    assert_eq!(w.host.submit(&w.agent, 1)["request_id"], w.host.submit(&w.agent, 2)["request_id"]);
    w.host.refuse_next_submit("budget_exhausted");
    w.work();
    w.lookout.ends(&goal, "broken").to_string().has("budget_exhausted");
}
