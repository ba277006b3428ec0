//! One check per agent: a verdict counts only for the goal and the turn that it was started for.

use lookout_tests::{Host, Text, World};

/// The check's first run is stopped, and a pass that it would have given changes nothing.
fn assert_first_run_is_void<H: Host>(w: &World<H>, goal: &str, status: &str) {
    w.gate.stopped(1);
    w.gate.exit(1, 0);
    w.assert_nothing_sent();
    w.lookout.show(goal).with("status", status);
}

pub(super) fn clearing_stops_the_running_check<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set_and_reach_check(&[]);
    w.lookout.goal(&["clear", &goal]).with("status", "cleared");
    assert_first_run_is_void(&w, &goal, "cleared");
}

pub(super) fn pausing_stops_the_running_check_and_resume_checks_first<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set_and_reach_check(&[]);
    w.lookout.goal(&["pause", &goal]).with("status", "paused");
    assert_first_run_is_void(&w, &goal, "paused");

    w.gate.exit(2, 0);
    w.lookout.run(&["resume", &goal]).ok();
    w.lookout.ends(&goal, "met").with("turns", 1);
    w.assert_nothing_sent();
}

pub(super) fn replacing_stops_the_running_check<H: Host>() {
    let w = World::<H>::start();
    let old = w.set_and_reach_check(&[]);
    let new = w.set(&["--check", "echo the new check; false"]);
    w.gate.stopped(1);
    w.turn().has("the new check").lacks("output of run 1");
    w.lookout.ends(&old, "cleared");
    w.lookout.show(&new).with("status", "active").with("turns", 0);
}

pub(super) fn editing_stops_the_running_check_and_runs_the_new_one<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set_and_reach_check(&[]);
    w.lookout.run(&["edit", &goal, "the linter passes", "--check", "echo the new check; false"]).ok();
    w.gate.stopped(1);
    w.turn().has("the linter passes").has("the new check").lacks("output of run 1");
    w.lookout.show(&goal).with("status", "active").with("turns", 1);
}

pub(super) fn deleting_the_agent_stops_the_running_check<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set_and_reach_check(&[]);
    w.host.delete(&w.agent);
    w.lookout.ends(&goal, "cleared").because("deleted");
    w.gate.stopped(1);
}

pub(super) fn a_persons_turn_stops_the_running_check_and_its_end_is_checked<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set_and_reach_check(&[]);
    w.host.prompt(&w.agent, "rename the module too");
    w.gate.stopped(1);
    w.lookout.show(&goal).with("status", "active");

    w.gate.exit(2, 0);
    w.work().has("rename the module too");
    w.lookout.ends(&goal, "met").with("turns", 2);
    w.assert_nothing_sent();
}

pub(super) fn a_pass_that_comes_while_the_check_is_being_stopped_changes_nothing<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set_busy(&["--check", &format!("trap 'exit 0' TERM; {} & wait", w.gate.check)]);
    w.work();
    w.gate.started(1);
    w.lookout.run(&["pause", &goal]).ok();
    assert_first_run_is_void(&w, &goal, "paused");
}

pub(super) fn pause_lets_the_turn_finish_and_nothing_follows_even_after_a_restart<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set_busy(&["--check", &w.gate.check]);
    w.lookout.run(&["pause", &goal]).ok();
    w.work();
    w.assert_nothing_sent();
    w.lookout.restart();
    w.assert_nothing_sent();
    w.lookout.show(&goal).with("status", "paused").with("turns", 0).with("tokens", 0);
    assert_eq!(w.gate.runs(), 0);
}

pub(super) fn clear_lets_the_turn_finish_and_nothing_follows<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set_busy(&["--check", &w.gate.check]);
    w.lookout.run(&["clear", &goal]).ok();
    w.work();
    w.assert_nothing_sent();
    assert_eq!(w.gate.runs(), 0);
}
