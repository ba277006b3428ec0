//! Turns that fail or are stopped.

use jiff::{SignedDuration, Timestamp};
use lookout_tests::{Failure, Host, Text, World};

pub(super) fn a_persons_interrupt_pauses_the_goal_until_resume<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set(&["--check", "test -f work.txt"]);
    w.host.interrupt(&w.agent);
    w.lookout.reaches(&goal, "paused").with("turns", 0).because(&format!("lookout resume {goal}"));
    w.assert_nothing_sent();

    w.lookout.run(&["resume", &goal]).ok();
    w.work().has("the tests pass");
    w.lookout.ends(&goal, "met").with("turns", 1);
}

pub(super) fn failed_turns_are_retried_and_are_no_step_towards_stuck<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set(&["--check", "test -f work.txt", "--stuck-after", "1", "--max-turns", "1"]);
    w.host.fail(&w.agent, Failure::Overloaded);
    w.turn();
    let second_failure = Timestamp::now();
    w.host.fail(&w.agent, Failure::Overloaded);
    w.turn().has("the tests pass");
    assert!(Timestamp::now().duration_since(second_failure) >= SignedDuration::from_millis(1900), "no backoff");
    w.work();
    w.lookout.ends(&goal, "met").with("turns", 1);
}

pub(super) fn a_revoked_login_breaks_the_goal_at_once<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set(&["--check", "false"]);
    w.host.fail(&w.agent, Failure::RevokedLogin);
    w.lookout.ends(&goal, "broken").with("turns", 0);
    w.assert_nothing_sent();
}

pub(super) fn a_usage_limit_waits_for_its_reset_time_across_a_restart<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set(&["--check", "false"]);
    let resets = Timestamp::now() + SignedDuration::from_hours(2);
    w.host.fail(&w.agent, Failure::UsageLimit { resets });
    let waiting = w.lookout.reaches(&goal, "waiting").because("usage limit");
    let until: Timestamp = waiting.text("waiting_until").parse().unwrap();
    assert!(until.duration_since(resets).abs() <= SignedDuration::from_mins(2), "{until} is not near {resets}");

    w.lookout.kill();
    w.lookout.start();
    w.assert_nothing_sent();
    w.lookout.show(&goal).with("status", "waiting").with("waiting_until", waiting.text("waiting_until"));
}

pub(super) fn a_usage_limit_that_has_reset_carries_on_by_itself<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set(&["--check", "test -f work.txt"]);
    // In the past, because some hosts give the time only to the minute.
    w.host.fail(&w.agent, Failure::UsageLimit { resets: Timestamp::now() - SignedDuration::from_mins(1) });
    w.work().has("the tests pass");
    w.lookout.ends(&goal, "met").with("turns", 1);
}

pub(super) fn a_check_that_cannot_start_spends_no_turn<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set(&["--check", "no-such-runner --all"]);
    w.lookout.ends(&goal, "broken").with("turns", 0);
    w.assert_nothing_sent();
}
