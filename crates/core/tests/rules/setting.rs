//! Setting, replacing, editing, pausing and resuming.

use crate::world::*;

#[test]
fn on_a_busy_agent_the_goal_counts_from_the_turn_that_ends_next() {
    let mut w = World::new();
    w.prompt("solo");
    w.spend("solo", 500);
    let g = w.set("solo", checked());
    assert_eq!(w.rounds_started, 0);
    w.spend("solo", 70);
    w.finish("solo");
    w.exits(g, 0);
    w.expect(g, Met, "its check exits 0");
    assert_eq!((w.usage(g).turns, w.usage(g).tokens.0), (1, 70));
    assert!(w.continuations().is_empty() && w.goal(g).warnings.is_empty());
}

#[test]
fn on_an_idle_agent_the_first_turn_starts_with_the_checks_result() {
    let mut w = World::new();
    let g = w.set("solo", checked());
    assert!(w.continuations().is_empty());
    w.exits(g, 1);
    assert!(w.continuation().contains("test tax ... FAILED"));
    assert_eq!(w.usage(g).turns, 0);
}

#[test]
fn a_check_that_passed_already_still_gets_a_turn_and_a_warning() {
    let mut w = World::new();
    let g = w.set("solo", checked());
    w.exits(g, 0);
    assert!(w.continuation().contains("It passed before you began"));
    w.take_up("solo");
    w.end("solo", failure(Failure::FailedWork));
    w.wait(SECOND);
    w.exits(g, 0);
    w.expect(g, Active, "next turn");
    w.work("solo");
    w.exits(g, 0);
    w.expect(g, Met, "");
    assert!(w.goal(g).warnings[0].contains("cannot tell whether the work was done"));
}

#[test]
fn a_finished_task_that_cannot_be_woken_is_judged_on_what_it_left() {
    let mut w = World::new();
    w.log("task", Event::TakesInput(false));
    let g = w.set("task", checked());
    w.exits(g, 0);
    w.expect(g, Met, "");
    assert_eq!(w.goal(g).warnings.len(), 1);
}

#[test]
fn no_check_runs_before_the_agents_sandbox_is_known() {
    let mut w = World::on(Capabilities { sandboxes: true, ..CAN_DO_ALL });
    let g = w.set("solo", checked());
    assert!(w.rounds[&g].spec.checks.is_empty());
    w.expect(g, Active, "its check waits for the end of a first turn");
    w.round_ends(g, only_files(1, 0));
    assert!(w.continuation().contains("make test"));
    w.work("solo");
    w.expect(g, Broken, "has not said in which folder and sandbox");
}

#[test]
fn the_same_goal_again_changes_nothing() {
    let mut w = World::new();
    let g = w.checking("solo", checked());
    let again = Options { text: Some("\u{feff}the tests pass\r\n".into()), ..checked() };
    assert_eq!(w.try_set(&Person, Target::Agent(id("solo")), &again), Ok(Set { goal: g, duplicate: true }));
    assert_eq!((w.rounds_started, w.rounds.len(), w.usage(g).turns), (1, 1, 1));
}

#[test]
fn a_different_goal_replaces_the_open_one_with_no_news() {
    let mut w = World::new();
    let old = w.working("task", checked());
    let new = w.set("task", Options { max_turns: Some(3), ..checked() });
    w.expect(old, Cleared, "g2 replaced it");
    w.expect(new, Active, "working");
    assert!(w.sent.is_empty());
}

#[test]
fn a_goal_is_bound_to_an_id_and_not_to_a_name_or_folder() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    let twin = Profile { name: Some("solo".into()), folder: Some("/shop".into()), ..Profile::default() };
    w.log("twin", Event::Seen(Box::new(twin)));
    w.prompt("twin");
    w.finish("twin");
    assert_eq!((w.rounds_started, w.usage(g).turns), (0, 0));
}

#[test]
fn a_refused_goal_leaves_the_open_one_alone() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    for options in [
        Options { text: Some(" ".into()), ..checked() },
        Options { text: Some("x".repeat(MAX_TEXT_BYTES + 1)), ..checked() },
        Options { checks: Some(vec!["a\0b".into()]), ..checked() },
        Options { max_turns: Some(0), ..checked() },
        Options { pending_exit: Some(0), ..checked() },
        Options { confirm: Some(0), ..checked() },
    ] {
        assert!(matches!(w.set_as(&Person, "solo", options.clone()), Err(Refusal::Invalid(_))));
        assert!(matches!(w.edit(&Person, g, options), Err(Refusal::Invalid(_))));
    }
    assert_eq!(w.set_as(&Person, "nobody", checked()), Err(Refusal::UnknownAgent(id("nobody"))));
    assert_eq!(w.goal(g).spec, Spec::default().with(&checked()));
    w.expect(g, Active, "working");
}

#[test]
fn the_largest_limits_do_not_overflow() {
    let mut w = World::new();
    let max = Some(Duration::from_millis(u64::MAX));
    let g =
        w.working("solo", Options { max_time: max, max_wait: max, poll: max, max_turns: Some(u64::MAX), ..checked() });
    w.spend("solo", u64::MAX);
    w.spend("solo", u64::MAX);
    w.finish("solo");
    w.exits(g, 75);
    w.wait(HOUR);
    w.expect(g, Waiting, "not yet");
}

#[test]
fn nothing_is_sent_checked_or_counted_while_paused() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    w.pause(&Person, g).unwrap();
    w.spend("solo", 100);
    w.wait(HOUR);
    w.finish("solo");
    assert_eq!((w.usage(g), w.rounds_started, w.sent.len()), (Usage::default(), 0, 0));
    w.resume(&Person, g).unwrap();
    w.exits(g, 0);
    w.expect(g, Met, "");
}

#[test]
fn resuming_on_a_busy_agent_waits_for_its_turn() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    w.pause(&Person, g).unwrap();
    w.resume(&Person, g).unwrap();
    assert_eq!(w.rounds_started, 0);
    w.finish("solo");
    assert_eq!(w.rounds_started, 1);
}

#[test]
fn a_repeated_pause_resume_or_clear_is_no_error_and_does_nothing() {
    let mut w = World::new();
    let g = w.checking("task", checked());
    for command in [World::pause, World::pause, World::resume, World::resume, World::clear, World::clear] {
        command(&mut w, &Person, g).unwrap();
    }
    assert_eq!((w.rounds_started, w.news().len()), (2, 1));
}

#[test]
fn met_and_cleared_are_final() {
    let mut w = World::new();
    let met = w.checking("solo", checked());
    w.exits(met, 0);
    let cleared = w.working("solo", checked());
    w.clear(&Person, cleared).unwrap();
    for (g, status) in [(met, Met), (cleared, Cleared)] {
        let refused = Err(Refusal::Final(g, status));
        assert_eq!(w.resume(&Person, g), refused);
        assert_eq!(w.pause(&Person, g), refused);
        assert_eq!(w.edit(&Person, g, unchecked()), refused);
    }
    assert_eq!(w.clear(&Person, met), Err(Refusal::Final(met, Met)));
}

#[test]
fn an_ended_goal_cannot_resume_while_a_newer_one_is_open() {
    let mut w = World::new();
    let old = w.working("solo", checked());
    w.reply("solo", "GOAL BLOCKED: no key");
    let newer = w.working("solo", checked());
    assert_eq!(w.resume(&Person, old), Err(Refusal::NewerGoal { goal: old, newer }));
    w.finish("solo");
    assert_eq!(w.rounds[&newer].goal, newer);
    w.clear(&Person, newer).unwrap();
    w.resume(&Person, old).unwrap();
    w.expect(old, Active, "check is running");
}

#[test]
fn the_goal_of_a_deleted_agent_cannot_resume() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    w.reply("solo", "GOAL BLOCKED: no key");
    w.log("solo", Event::Deleted);
    assert_eq!(w.resume(&Person, g), Err(Refusal::UnknownAgent(id("solo"))));
}
