//! Waiting with no model turns: for a pending check, for tasks, and across restarts and jumps of the clock.

use crate::world::*;

#[test]
fn a_pending_check_runs_again_every_poll() {
    let mut w = World::new();
    let g = w.checking("solo", Options { pending_exit: Some(8), poll: Some(MINUTE), ..checked() });
    w.exits(g, 8);
    assert_eq!(w.goal(g).waiting_until(), Some(START + 2 * HOUR));
    w.wait(MINUTE - MILLISECOND);
    assert!(w.rounds.is_empty());
    w.wait(MILLISECOND);
    w.expect(g, Waiting, "running again");
    w.exits(g, 75);
    assert!(w.continuation().contains("exited 75"));
}

#[test]
fn a_pending_wait_keeps_its_limit_across_restarts() {
    let mut w = World::new();
    let g = w.checking("solo", checked());
    w.exits(g, 75);
    w.crash_for(HOUR);
    w.reading(Reading::Current);
    w.crash_for(HOUR);
    w.reading(Reading::Current);
    w.expect(g, Waiting, "2026-12-25T22:00:00Z");
    w.exits(g, 75);
    w.expect(g, Limited, "\"not yet\" after 2h");
}

#[test]
fn a_poll_that_has_to_be_repeated_is_still_waiting() {
    let mut w = World::new();
    let g = w.checking("solo", checked());
    w.exits(g, 75);
    w.wait(30 * SECOND);
    w.reading(Reading::Behind);
    w.exits(g, 75);
    w.expect(g, Waiting, "not yet");
}

#[test]
fn each_turn_and_each_resume_gets_a_wait_of_its_own() {
    let mut w = World::new();
    let g = w.checking("solo", checked());
    w.exits(g, 75);
    w.wait(HOUR);
    w.exits(g, 1);
    w.work("solo");
    w.exits(g, 75);
    assert_eq!(w.goal(g).waiting_until(), Some(START + 3 * HOUR));
    w.wait(2 * HOUR);
    w.exits(g, 75);
    w.resume(&Person, g).unwrap();
    w.exits(g, 75);
    assert_eq!(w.goal(g).waiting_until(), Some(START + 5 * HOUR));
}

fn lead_waiting_for_its_task(w: &mut World) -> GoalId {
    let g = w.checking("lead", checked());
    w.exits(g, 1);
    w.expect(g, Waiting, "its tasks are still running");
    g
}

#[test]
fn a_lead_waits_until_all_its_tasks_stop_and_is_then_checked_again() {
    let mut w = World::new();
    w.create("other", Some("lead"));
    w.prompt("task");
    w.prompt("other");
    let g = lead_waiting_for_its_task(&mut w);
    w.restart();
    w.finish("task");
    assert!(w.rounds.is_empty());
    w.log("other", Event::Deleted);
    w.exits(g, 0);
    w.expect(g, Met, "");
    assert!(w.continuations().is_empty());
}

#[test]
fn a_task_between_two_turns_of_its_goal_is_still_running() {
    let mut w = World::new();
    let task = w.working("task", checked());
    let g = lead_waiting_for_its_task(&mut w);
    w.finish("task");
    w.exits(task, 1);
    w.work("task");
    w.expect(g, Waiting, "tasks");
    w.exits(task, 0);
    w.expect(g, Active, "check is running");
}

#[test]
fn a_task_whose_check_cannot_even_be_planned_ends_its_leads_wait() {
    let mut w = World::new();
    let task = w.working("task", checked());
    w.log("task", Event::Rights { sandbox: AgentSandbox::Unknown, asks_first: false });
    let g = lead_waiting_for_its_task(&mut w);
    w.finish("task");
    w.expect(task, Broken, "cannot start");
    w.expect(g, Active, "check is running");
}

#[test]
fn the_wait_for_tasks_ends_after_max_wait() {
    let mut w = World::new();
    w.prompt("task");
    let g = lead_waiting_for_its_task(&mut w);
    w.wait(2 * HOUR);
    w.exits(g, 1);
    assert_eq!(w.continuations().len(), 1);
}

#[test]
fn the_wait_for_tasks_ends_after_max_wait_under_a_judge_too() {
    let mut w = World::new();
    w.prompt("task");
    let g = w.checking("lead", Options { judge: Some(true), ..checked() });
    for _ in 0..2 {
        w.exits(g, 0);
        w.judge_says(g, Ok(r#"{"verdict":"continue"}"#));
        w.wait(2 * HOUR);
    }
    assert_eq!(w.continuations().len(), 1);
}

#[test]
fn a_deadline_that_passed_in_downtime_waits_for_the_log() {
    let mut w = World::new();
    let g = w.checking("solo", checked());
    w.exits(g, 1);
    w.crash_for(HOUR);
    w.wait(SECOND);
    w.take_up("solo");
    w.reading(Reading::Current);
    w.expect(g, Active, "working");
    assert!(w.notices().is_empty());
}

#[test]
fn a_clock_that_is_set_back_lengthens_no_wait() {
    let mut w = World::new();
    let g = w.checking("solo", checked());
    w.exits(g, 75);
    w.service.now = w.service.now - 5 * HOUR;
    w.step(|_| ());
    w.wait(30 * SECOND);
    assert_eq!((w.rounds.len(), w.goal(g).waiting_until()), (1, Some(START - 3 * HOUR)));
}

#[test]
fn a_sleep_past_the_end_of_a_wait_gives_one_last_check() {
    for (code, status) in [(0, Met), (75, Limited)] {
        let mut w = World::new();
        let g = w.checking("solo", checked());
        w.exits(g, 75);
        w.service.now = w.service.now + 12 * HOUR;
        w.step(|_| ());
        assert_eq!(w.rounds.len(), 1);
        w.exits(g, code);
        assert_eq!((w.goal(g).status(), w.continuations().len()), (status, 0));
    }
}
