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
    let waits = [(); 5].map(|()| fail_and_retry(&mut w, g, Failure::Transient).as_secs());
    assert_eq!(waits, [1, 2, 4, 8, 16]);
    w.restart();
    w.end("solo", failure(Failure::Transient));
    w.expect(g, Broken, "6 turns in a row failed");
    assert_eq!(w.goal(g).last_error.as_deref(), Some("the model is away"));

    w.resume(&Person, g).unwrap();
    w.exits(g, 1);
    w.take_up("solo");
    assert_eq!(fail_and_retry(&mut w, g, Failure::Transient), SECOND);
}

#[test]
fn a_completed_turn_starts_the_count_of_errors_again() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    fail_and_retry(&mut w, g, Failure::Transient);
    w.finish("solo");
    w.exits(g, 1);
    w.take_up("solo");
    assert_eq!(fail_and_retry(&mut w, g, Failure::Transient), SECOND);
}

#[test]
fn a_usage_limit_with_no_reset_time_backs_off_to_half_an_hour_and_never_breaks() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    let waits = [(); 8].map(|()| fail_and_retry(&mut w, g, Failure::UsageLimit { retry_at: None }).as_secs() / 60);
    assert_eq!(waits, [1, 2, 4, 8, 16, 30, 30, 30]);
}

#[test]
fn a_rate_limit_backs_off_from_a_second_and_never_breaks() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    let waits = [(); 8].map(|()| fail_and_retry(&mut w, g, Failure::RateLimit).as_secs());
    assert_eq!(waits, [1, 2, 4, 8, 16, 32, 64, 128]);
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
    w.step(|engine| engine.delivered(&message, Delivery::Taken));
    w.expect(g, Active, "its next turn is starting");
}
