//! Turns that fail or are stopped, and hosts that do not take a continuation.

use crate::world::*;

/// Fails the running turn, and says how long lookout waited before it started the next.
fn fail_and_retry(w: &mut World, g: GoalId, kind: Failure) -> Duration {
    w.end("solo", failure(kind));
    let wait = w.goal(g).waiting_until().unwrap().since(w.now());
    w.wait(wait - MILLISECOND);
    assert!(w.rounds.is_empty());
    w.wait(MILLISECOND);
    w.exits(g, 1);
    w.take_up("solo");
    wait
}

#[test]
fn a_persons_interrupt_pauses_and_they_are_told_how_to_resume() {
    let mut w = World::new();
    let g = w.working("task", checked());
    w.end("task", Outcome::Interrupted);
    w.expect(g, Paused, "`lookout resume g1`");
    assert_eq!((w.notices(), w.news().len(), w.rounds_started), (vec![Paused], 0, 0));
}

#[test]
fn errors_retry_after_a_second_doubling_and_the_sixth_breaks_the_goal() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    let waits = [(); 5].map(|()| fail_and_retry(&mut w, g, Failure::FailedWork).as_secs());
    assert_eq!(waits, [1, 2, 4, 8, 16]);
    w.restart();
    w.end("solo", failure(Failure::FailedWork));
    w.expect(g, Broken, "6 turns in a row failed");
    assert_eq!(w.goal(g).last_error.as_deref(), Some("the model is away"));

    w.resume(&Person, g).unwrap();
    w.exits(g, 1);
    w.take_up("solo");
    assert_eq!(fail_and_retry(&mut w, g, Failure::FailedWork), SECOND);
}

#[test]
fn a_completed_turn_starts_the_count_of_errors_again() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    fail_and_retry(&mut w, g, Failure::FailedWork);
    w.finish("solo");
    w.exits(g, 1);
    w.take_up("solo");
    assert_eq!(fail_and_retry(&mut w, g, Failure::FailedWork), SECOND);
}

#[test]
fn a_usage_limit_with_no_reset_time_backs_off_to_half_an_hour_and_never_breaks() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    let waits = [(); 8].map(|()| fail_and_retry(&mut w, g, Failure::UsageLimit { retry_at: None }).as_secs() / 60);
    assert_eq!(waits, [1, 2, 4, 8, 16, 30, 30, 30]);
}

const OUTAGE: Failure = Failure::Outage { retry_at: None };

#[test]
fn an_outage_is_retried_up_to_every_five_minutes_and_breaks_the_goal_only_after_max_wait() {
    // An error with no name is an outage too, in a turn that did nothing.
    for kind in [OUTAGE, Failure::Unnamed] {
        let mut w = World::new();
        let g = w.working("solo", Options { max_wait: Some(40 * MINUTE), ..checked() });
        let waits = [(); 16].map(|()| fail_and_retry(&mut w, g, kind).as_secs());
        assert_eq!(waits, [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300, 300, 300, 300, 300, 89]);
        assert_eq!((w.notices(), w.usage(g).time), (vec![Waiting], Duration::ZERO));
        w.end("solo", failure(kind));
        w.expect(g, Broken, "outage still failed its turns after 40m");
    }
}

#[test]
fn an_error_with_no_name_is_failed_work_after_a_tool_call_or_usage_or_where_neither_is_reported() {
    let blind = Capabilities { tokens: false, hides_tool_calls: true, ..CAN_DO_ALL };
    let shows: [(_, fn(&mut World)); 3] =
        [(CAN_DO_ALL, |w| w.call("solo", "shell")), (CAN_DO_ALL, |w| w.spend("solo", 1)), (blind, |_| ())];
    for (can, work) in shows {
        let mut w = World::on(can);
        let g = w.working("solo", checked());
        work(&mut w);
        w.end("solo", failure(Failure::Unnamed));
        w.expect(g, Waiting, "1 error in a row");
    }
}

#[test]
fn neither_sleep_nor_work_between_outages_counts_towards_max_wait() {
    let mut w = World::new();
    let g = w.working("solo", Options { max_wait: Some(10 * MINUTE), ..checked() });
    fail_and_retry(&mut w, g, OUTAGE);
    w.crash_for(8 * HOUR);
    w.reading(Reading::Current);
    fail_and_retry(&mut w, g, OUTAGE);
    w.wait(20 * MINUTE);
    w.call("solo", "shell");
    assert_eq!(fail_and_retry(&mut w, g, OUTAGE), 4 * SECOND);
}

#[test]
fn a_time_to_retry_is_honoured_and_a_person_hears_at_once_if_it_outlasts_max_wait() {
    for (hours, notices) in [(0, 0), (120, 1)] {
        let retry_at = Some(START + MINUTE + hours * HOUR);
        for kind in [Failure::Outage { retry_at }, Failure::UsageLimit { retry_at }] {
            let mut w = World::new();
            let g = w.working("solo", checked());
            w.end("solo", failure(kind));
            assert_eq!((w.goal(g).waiting_until(), w.notices().len()), (retry_at, notices));
        }
    }
}

#[test]
fn what_needs_a_person_is_named_and_never_retried() {
    use Failure::*;
    for (kind, cause) in [(NoCredit, "credit"), (SpendCap, "spend cap"), (Login, "login"), (UnknownModel, "model")] {
        let mut w = World::new();
        let g = w.working("solo", checked());
        w.end("solo", failure(kind));
        w.expect(g, Broken, cause);
        assert_eq!((w.notices(), w.rounds_started), (vec![Broken], 0));
    }
}

#[test]
fn after_a_safety_stop_nothing_prompts_the_agent_until_a_person_does() {
    let mut w = World::new();
    let g = w.set_as(&agent("lead"), "task", checked()).unwrap();
    w.exits(g, 1);
    w.take_up("task");
    w.pause(&agent("lead"), g).unwrap();
    w.end("task", failure(Failure::Safety));
    w.restart();
    w.expect(g, Paused, "safety");
    assert_eq!(w.resume(&agent("lead"), g), Err(Refusal::PausedForPerson(g)));

    w.clear(&agent("lead"), g).unwrap();
    let g = w.set_as(&agent("lead"), "task", checked()).unwrap();
    w.exits(g, 1);
    w.expect(g, Paused, "safety");
    assert_eq!(w.continuations().len(), 1);
    w.resume(&Person, g).unwrap();
    w.exits(g, 1);
    assert_eq!(w.continuations().len(), 2);
}

#[test]
fn news_does_not_prompt_a_lead_after_its_safety_stop() {
    let mut w = World::new();
    let g = w.checking("task", checked());
    w.prompt("lead");
    w.end("lead", failure(Failure::Safety));
    w.exits(g, 0);
    assert!(w.news().is_empty());
    w.prompt("lead");
    assert_eq!(w.news().len(), 1);
}

#[test]
fn the_real_end_of_a_turn_corrects_an_inferred_one() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    w.spend("solo", 10);
    w.log("solo", Event::Idle);
    w.wait(SECOND);
    w.exits(g, 1);
    w.restart();
    w.call("solo", "shell");
    w.expect(g, Active, "working");
    assert_eq!(w.withdrawals().len(), 1);
    w.spend("solo", 5);
    w.reply("solo", "Fixed.");
    w.exits(g, 0);
    w.expect(g, Met, "exits 0");
    let rows: Vec<_> = w.service.rows.values().map(|row| (row.ending, row.tokens)).collect();
    assert_eq!((rows, w.usage(g).turns), (vec![(TurnEnding::Completed, Tokens(15))], 1));
}

#[test]
fn a_reset_time_in_the_past_makes_no_tight_loop() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    let waits = [(); 3]
        .map(|()| fail_and_retry(&mut w, g, Failure::UsageLimit { retry_at: Some(Time::from_millis(1)) }).as_secs());
    assert_eq!(waits, [1, 2, 4]);
}

#[test]
fn a_turn_that_the_host_starts_by_itself_ends_the_backoff() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    w.log("solo", Event::Idle);
    w.prompt("solo");
    w.wait(MINUTE);
    w.expect(g, Active, "working");
    assert_eq!(w.rounds_started, 0);
}

#[test]
fn a_continuation_that_starts_no_turn_in_a_minute_waits_for_a_person() {
    let mut w = World::new();
    let g = w.checking("solo", checked());
    w.exits(g, 1);
    w.wait(MINUTE - MILLISECOND);
    w.expect(g, Active, "starting");
    w.restart();
    w.wait(HOUR);
    w.expect(g, Waiting, "started no turn");
    assert_eq!((w.notices(), w.continuations().len()), (vec![Waiting], 1));
    w.resume(&Person, g).unwrap();
    w.exits(g, 1);
    assert_eq!((w.withdrawals().len(), w.continuations().len()), (1, 2));
}

#[test]
fn a_host_that_is_away_makes_the_goal_wait_and_one_that_refuses_breaks_it() {
    let mut w = World::new();
    w.delivery = Some(Delivery::Deferred("no daemon".into()));
    let g = w.checking("solo", checked());
    w.exits(g, 1);
    w.wait(24 * HOUR);
    w.expect(g, Waiting, "no daemon");
    assert_eq!(w.usage(g).time, Duration::ZERO);
    let message = w.sent[0].id.clone();
    w.step(|engine| engine.delivered(&message, Delivery::Refused("archived".into())));
    w.expect(g, Broken, "refuses");
}

#[test]
fn a_person_is_told_once_of_a_host_that_stays_away() {
    let mut w = World::new();
    w.delivery = Some(Delivery::Deferred("no daemon".into()));
    let g = w.checking("solo", checked());
    w.exits(g, 1);
    let message = w.sent[0].id.clone();
    w.wait(4 * MINUTE);
    w.step(|engine| engine.delivered(&message, Delivery::Deferred("refused".into())));
    assert!(!w.goal(g).needs_person());
    w.reading(Reading::Behind);
    w.wait(2 * MINUTE);
    assert!(w.goal(g).needs_person());
    w.step(|engine| engine.delivered(&message, Delivery::Deferred("no daemon".into())));
    w.wait(24 * HOUR);
    assert_eq!(w.notices(), [Waiting]);
    w.reading(Reading::Current);
    w.step(|engine| engine.delivered(&message, Delivery::Taken));
    w.expect(g, Active, "its next turn is starting");
}
