//! One check per agent: a verdict counts only for the goal and the turn that it was started for.

use crate::world::*;

type Overtake = fn(&mut World, GoalId);

const OVERTAKERS: [(&str, Overtake, Status); 7] = [
    ("clear", |w, g| w.clear(&Person, g).unwrap(), Cleared),
    ("replace", |w, _| _ = w.set("solo", unchecked()), Cleared),
    ("edit", |w, g| w.edit(&Person, g, Options { max_turns: Some(9), ..Options::default() }).unwrap(), Active),
    ("pause", |w, g| w.pause(&Person, g).unwrap(), Paused),
    ("delete", |w, _| w.log("solo", Event::Deleted), Cleared),
    ("a new turn", |w, _| w.prompt("solo"), Active),
    ("restart", |w, _| w.restart(), Active),
];

#[test]
fn an_overtaken_check_is_stopped_and_its_late_result_changes_nothing() {
    for (name, overtake, status) in OVERTAKERS {
        for late in [Ok(evidence(0, "", 1)), Ok(evidence(1, "", 1)), Err(RoundFault::FolderGone.because("gone"))] {
            let mut w = World::new();
            let g = w.checking("solo", checked());
            let old = w.rounds[&g].clone();
            overtake(&mut w, g);
            assert_ne!(w.rounds.get(&g), Some(&old), "{name}");
            w.step(|engine| engine.round_ended(g, old.round, late));
            assert_eq!((w.goal(g).status(), w.continuations().len()), (status, 0), "{name}");
            assert_eq!(w.goal(g).last_check, None, "{name}");
        }
    }
}

#[test]
fn an_overtaken_judge_is_stopped_and_its_late_answer_changes_nothing() {
    for (name, overtake, status) in OVERTAKERS {
        let mut w = World::new();
        let g = w.checking("solo", Options { judge: Some(true), ..checked() });
        w.exits(g, 0);
        let (run, _) = w.judging[&g];
        overtake(&mut w, g);
        assert!(w.judging.is_empty(), "{name}");
        let answer = JudgeAnswer { text: Ok(r#"{"verdict":"done"}"#.into()), spend: Spend::new(5, 0, 0, None) };
        w.step(|engine| engine.judge_answered(g, run, answer));
        assert_eq!((w.goal(g).status(), w.usage(g).tokens.0), (status, 0), "{name}");
    }
}

#[test]
fn a_result_from_before_a_pause_does_not_count_after_the_resume() {
    let mut w = World::new();
    let g = w.checking("solo", checked());
    let run = w.rounds[&g].round;
    w.pause(&Person, g).unwrap();
    w.resume(&Person, g).unwrap();
    w.step(|engine| engine.round_ended(g, run, Ok(evidence(0, "", 1))));
    w.expect(g, Active, "check is running");
}

#[test]
fn no_verdict_is_drawn_while_a_newer_turn_may_be_unread() {
    let mut w = World::new();
    let g = w.checking("solo", Options { judge: Some(true), ..checked() });
    w.reading(Reading::Behind);
    w.exits(g, 0);
    assert!(w.judging.is_empty() && w.rounds.is_empty());
    w.reading(Reading::Current);
    w.exits(g, 0);
    w.reading(Reading::Behind);
    w.judge_says(g, Ok(r#"{"verdict":"done"}"#));
    w.prompt("solo");
    w.expect(g, Active, "working");
}

#[test]
fn of_the_turns_that_ended_while_lookout_was_down_only_the_last_is_checked() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    w.crash_for(HOUR);
    w.finish("solo");
    for _ in 0..2 {
        w.prompt("solo");
        w.finish("solo");
    }
    w.reading(Reading::Current);
    assert_eq!((w.rounds_started, w.usage(g).turns), (1, 3));
}

fn whole_turn(turn: &str, calls: usize) -> Vec<Event> {
    let start = Event::TurnStarted { turn: turn.into(), message: None, folder: None };
    let call = Event::Usage { turn: turn.into(), spend: Spend::new(10, 0, 0, None) };
    let end = Event::TurnEnded { turn: turn.into(), outcome: Outcome::Completed, reply: None };
    [vec![start], vec![call; calls], vec![end]].concat()
}

#[test]
fn a_replayed_log_counts_nothing_twice_and_stops_no_check() {
    let mut w = World::new();
    let g = w.set("solo", checked());
    let log = [whole_turn("a", 1), whole_turn("b", 2)].concat();
    log.iter().for_each(|event| w.log("solo", event.clone()));
    let plan = w.rounds[&g].clone();
    log.iter().for_each(|event| w.log("solo", event.clone()));
    assert_eq!((w.usage(g).turns, w.usage(g).tokens.0, &w.rounds[&g]), (2, 30, &plan));
}

#[test]
fn a_replay_that_runs_into_the_running_turn_charges_only_its_new_calls() {
    let mut w = World::new();
    let g = w.set("solo", checked());
    let log = [whole_turn("a", 1), whole_turn("b", 3)].concat();
    log[..6].iter().chain(&log).for_each(|event| w.log("solo", event.clone()));
    assert_eq!((w.usage(g).turns, w.usage(g).tokens.0), (2, 40));
}

#[test]
fn a_restated_start_or_a_charge_just_after_the_end_loses_no_usage() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    w.spend("solo", 10);
    w.log("solo", Event::TurnStarted { turn: w.turn("solo").into(), message: None, folder: None });
    w.spend("solo", 10);
    w.finish("solo");
    w.spend("solo", 10);
    assert_eq!(w.usage(g).tokens.0, 30);
}

#[test]
fn a_turn_that_ends_after_a_later_one_began_leaves_the_check_to_that_one() {
    let mut w = World::new();
    w.working("solo", checked());
    w.prompt("solo");
    w.log("solo", Event::TurnEnded { turn: "1".into(), outcome: Outcome::Completed, reply: None });
    assert_eq!(w.rounds_started, 0);
    w.finish("solo");
    assert_eq!(w.rounds_started, 1);
}

#[test]
fn a_queued_continuation_is_taken_back_when_it_is_overtaken() {
    for (name, overtake, _) in [OVERTAKERS[0], OVERTAKERS[1], OVERTAKERS[3], OVERTAKERS[5]] {
        let mut w = World::new();
        let g = w.checking("solo", checked());
        w.exits(g, 1);
        let queued = w.sent[0].id.clone();
        overtake(&mut w, g);
        assert_eq!(w.withdrawals(), [queued], "{name}");
    }
}

#[test]
fn a_continuation_that_is_logged_after_its_turns_start_is_not_taken_back() {
    let mut w = World::new();
    let g = w.checking("task", checked());
    w.exits(g, 1);
    let message = w.sent[0].id.clone();
    w.delivery = None;
    w.prompt("task");
    w.log("task", Event::MessageSeen(message));
    assert!(w.service.outbox.is_empty());
    w.finish("task");
    w.exits(g, 0);
    assert!(w.news()[0].line.contains("asked by goal"));
}

#[test]
fn a_continuation_that_is_seen_outside_any_turn_is_still_timed() {
    let mut w = World::new();
    w.delivery = None;
    let g = w.checking("solo", checked());
    w.exits(g, 1);
    w.log("solo", Event::MessageSeen(w.sent[0].id.clone()));
    w.wait(MINUTE);
    w.expect(g, Waiting, "started no turn");
}

#[test]
fn a_pause_or_a_clear_calls_off_an_interrupt_that_has_not_gone_out() {
    for command in [World::pause, World::clear] {
        let mut w = World::new();
        w.delivery = None;
        let g = w.working("solo", Options { max_tokens: Some(Tokens(10)), ..checked() });
        w.spend("solo", 10);
        assert!(w.would_steer());
        command(&mut w, &Person, g).unwrap();
        assert!(!w.would_steer());
    }
}

#[test]
fn an_edit_replaces_a_continuation_that_has_not_gone_out() {
    let mut w = World::new();
    w.delivery = Some(Delivery::Deferred("no daemon".into()));
    let g = w.checking("solo", checked());
    w.exits(g, 1);
    w.edit(&Person, g, Options { text: Some("the docs build".into()), ..Options::default() }).unwrap();
    assert!(!w.would_steer());
    w.exits(g, 1);
    assert!(w.continuation().contains("the docs build"));
}
