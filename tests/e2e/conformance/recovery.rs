//! lookout is killed at each point of a round: one continuation, usage counted once, one outcome.

use lookout_tests::{Host, TOKENS_PER_CALL, Text, World};

/// The first turn fails its check and the second passes, whatever happens between them.
fn survives_a_crash_at<H: Host>(point: &str) {
    let w = World::<H>::start();
    let goal = w.set_busy(&["--check", "echo not done; test -f done"]);
    w.lookout.crash_at(point);
    w.work();
    w.lookout.crashed();
    w.lookout.start();

    w.turn().has("not done");
    // A second copy would be sent by now, and would wait behind this turn.
    w.barrier();
    w.run_turn("touch done");
    w.lookout.ends(&goal, "met").with("turns", 2).with("tokens", 4 * TOKENS_PER_CALL);
    w.assert_nothing_sent();
}

pub(super) fn a_crash_after_the_check_gives_one_continuation<H: Host>() {
    survives_a_crash_at::<H>("after-check");
}

pub(super) fn a_crash_before_the_send_gives_one_continuation<H: Host>() {
    survives_a_crash_at::<H>("before-send");
}

pub(super) fn a_crash_after_the_send_gives_one_continuation<H: Host>() {
    survives_a_crash_at::<H>("after-send");
}

pub(super) fn a_continuation_that_ran_to_its_end_during_the_crash_is_not_sent_again<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set_busy(&["--check", "test -f done"]);
    w.lookout.crash_at("after-send");
    w.work();
    w.lookout.crashed();
    w.run_turn("touch done");
    w.lookout.start();
    w.lookout.ends(&goal, "met").with("turns", 2);
    w.assert_nothing_sent();
}

pub(super) fn a_check_dies_with_a_killed_service_and_runs_again<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set_and_reach_check(&[]);
    let mut waiting = w.lookout.spawn(&["wait", &goal]);
    w.barrier();
    w.lookout.kill();
    w.gate.stopped(1);

    w.gate.exit(2, 0);
    w.lookout.start();
    waiting.finish().ok();
    w.lookout.show(&goal).with("turns", 1).with("tokens", 2 * TOKENS_PER_CALL);
    w.assert_nothing_sent();
}

pub(super) fn a_check_cut_short_by_a_clean_stop_is_no_failure<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set_and_reach_check(&["--max-turns", "1"]);
    w.lookout.stop();
    w.gate.stopped(1);
    w.gate.exit(2, 0);
    w.lookout.start();
    w.lookout.ends(&goal, "met");
}

pub(super) fn of_several_turns_that_ended_while_down_only_the_last_is_checked<H: Host>() {
    let w = World::<H>::start();
    w.gate.exits(&[1, 1, 1]);
    let goal = w.set_busy(&["--check", &w.gate.check]);
    w.lookout.kill();
    w.work();
    for prompt in ["one more thing", "and another"] {
        w.host.prompt(&w.agent, prompt);
        w.work();
    }
    w.lookout.start();
    w.turn().has("output of run 1");
    w.lookout.show(&goal).with("turns", 3).with("tokens", 6 * TOKENS_PER_CALL);
    assert_eq!(w.gate.runs(), 1);
}

pub(super) fn restarts_count_nothing_twice<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set(&["--check", "test -f done"]);
    w.work();
    w.host.shell(&w.agent, "touch done");
    for _ in 0..2 {
        w.lookout.show(&goal).with("turns", 1).with("tokens", 3 * TOKENS_PER_CALL);
        w.lookout.kill();
        w.lookout.start();
    }
    w.reply("Done.");
    w.lookout.ends(&goal, "met").with("turns", 2).with("tokens", 4 * TOKENS_PER_CALL);
    w.assert_nothing_sent();
}

pub(super) fn an_agent_deleted_while_down_has_its_goal_cleared<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set_and_reach_check(&[]);
    w.lookout.stop();
    w.host.delete(&w.agent);
    w.lookout.start();
    w.lookout.ends(&goal, "cleared");
}
