//! Work that waits for a slot is shown so, costs no working time, and holds up no other kind of work.

use lookout_tests::{Gate, Host, quoted, read, wait_until};

use super::W;

const ONE_SLOT: &str = "[check]\nmax_parallel = 1\n";

#[test]
fn a_queued_check_is_waiting_with_its_clock_stopped() {
    let w = W::configured(ONE_SLOT);
    w.set_and_reach_check(&[]);
    let (second, gate) = (w.another_agent("second"), Gate::new(&w.scratch, "second-gate"));
    let goal = w.set_on(&second, &["--check", &gate.check]).id();
    let worked = w.lookout.reaches(&goal, "waiting").because("queued")["working_ms"].clone();
    w.lookout.run(&["wait", &goal, "--timeout", "200ms"]).exits(124);
    w.lookout.show(&goal).with("working_ms", worked);
    w.gate.exit(1, 0);
    gate.started(1);
    w.lookout.show(&goal).with("status", "active");
}

#[test]
fn a_goal_with_no_command_does_not_wait_for_the_checks_of_others() {
    let w = W::configured(ONE_SLOT);
    w.set_and_reach_check(&[]);
    let second = w.another_agent("second");
    w.host.prompt(&second, "get to work");
    let goal = w.set_on(&second, &[]).id();
    w.host.reply(&second, "GOAL DONE");
    w.lookout.ends(&goal, "met");
}

#[test]
fn a_slow_judge_holds_up_no_check() {
    let w = W::configured(ONE_SLOT);
    w.lookout.configure(&format!("[judge]\ncommand = {:?}", w.gate.check));
    w.lookout.restart();
    w.set_busy(&["--check", "true", "--judge"]);
    w.run_turn("touch done");
    w.gate.started(1);
    w.barrier();
}

#[test]
fn only_four_notify_commands_run_at_once() {
    let w = W::start();
    let (begun, free) = (w.scratch.path("begun"), w.scratch.path("free"));
    let command = format!("echo >>{}; until test -e {}; do sleep 0.1; done", quoted(&begun), quoted(&free));
    w.lookout.configure(&format!("[notify]\ncommand = {command:?}"));
    w.lookout.restart();
    for number in 0..6 {
        let agent = w.another_agent(&format!("agent-{number}"));
        w.host.prompt(&agent, "get to work");
        let goal = w.set_on(&agent, &[]).id();
        w.host.reply(&agent, "GOAL DONE");
        w.lookout.ends(&goal, "met");
    }
    wait_until("four commands", || read(&begun).lines().count() >= 4);
    w.barrier();
    assert_eq!(read(&begun).lines().count(), 4);
    lookout_tests::write(free, "");
    wait_until("the other two", || read(&begun).lines().count() == 6);
}
