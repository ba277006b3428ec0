//! Stops that the host asks about before it lets a turn end.

use crate::world::*;

/// A task that takes no input is held, and its check is running.
fn held_on(can: Capabilities, options: Options) -> (World, GoalId, Stop) {
    let mut w = World::on(can);
    w.log("task", Event::TakesInput(false));
    let g = w.working("task", options);
    let stop = w.stop("task");
    (w, g, stop)
}

fn held() -> (World, GoalId, Stop) {
    held_on(CAN_DO_ALL, checked())
}

#[test]
fn the_continuation_is_the_answer_and_each_stop_is_one_turn() {
    let (mut w, g, first) = held();
    assert!(w.is_held(&first));
    w.exits(g, 1);
    assert!(w.answer(&first).contains("FAILED") && w.sent.is_empty());
    w.call("task", "shell");
    let second = w.stop("task");
    w.exits(g, 0);
    assert!(w.is_released(&second));
    assert_eq!((w.usage(g).turns, w.news()[0].released_turn.as_deref()), (2, Some("1")));
}

#[test]
fn a_held_stop_is_not_counted_or_checked_again_in_the_log() {
    let (mut w, g, stop) = held();
    w.step(|engine| engine.stop_abandoned(&id("task"), &stop.id));
    w.log("task", Event::TurnStarted { turn: w.turn("task").into(), message: None, folder: None });
    w.finish("task");
    assert_eq!((w.usage(g).turns, w.rounds_started), (1, 1));
    w.exits(g, 1);
    w.expect(g, Waiting, "its lead can start one");
}

#[test]
fn an_agent_with_no_goal_or_one_that_can_be_followed_is_let_go_at_once() {
    let mut w = World::new();
    w.prompt("task");
    let g = w.working("solo", checked());
    let cares = |name| w.service.engine.stop_matters(&id(name), "new", |_| true);
    assert_eq!((cares("task"), cares("solo")), (false, true));
    let stops = [w.stop("task"), w.stop("solo")];
    assert!(stops.iter().all(|stop| w.is_released(stop)));
    w.finish("solo");
    assert_eq!((w.usage(g).turns, w.rounds_started), (1, 1));
}

#[test]
fn a_task_stays_held_while_its_goal_is_paused_or_waiting() {
    let (mut w, g, stop) = held();
    w.pause(&Person, g).unwrap();
    w.wait(24 * HOUR);
    w.resume(&Person, g).unwrap();
    w.exits(g, 75);
    w.wait(MINUTE);
    assert!(w.is_held(&stop));
    w.exits(g, 1);
    assert!(w.answer(&stop).contains("exited 1"));
}

#[test]
fn a_pause_lets_go_of_an_agent_that_has_no_lead() {
    let mut w = World::new();
    w.log("solo", Event::TakesInput(false));
    let g = w.working("solo", checked());
    let stop = w.stop("solo");
    assert!(w.is_held(&stop));
    w.pause(&Person, g).unwrap();
    assert!(w.is_released(&stop));
}

#[test]
fn every_ending_lets_go() {
    let endings: [fn(&mut World, GoalId); 4] = [
        |w, g| w.clear(&Person, g).unwrap(),
        |w, g| w.exits(g, 1),
        |w, _| w.report("task", ReportKind::Blocked, "no key"),
        |w, _| w.log("task", Event::Deleted),
    ];
    for end in endings {
        let (mut w, g, stop) = held_on(CAN_DO_ALL, Options { max_turns: Some(1), ..checked() });
        end(&mut w, g);
        assert!(w.is_released(&stop) && !w.goal(g).status().is_open());
    }
}

#[test]
fn a_held_agent_counts_as_idle_for_a_new_goal() {
    let (mut w, _, stop) = held();
    let new = w.set("task", Options { text: Some("the docs build".into()), ..checked() });
    w.exits(new, 0);
    assert!(w.answer(&stop).contains("It passed before you began"));
}

#[test]
fn a_hold_survives_a_crash_and_counts_once() {
    let (mut w, g, stop) = held();
    w.restart();
    assert!(w.rounds.is_empty());
    w.ask_again("task", &stop);
    w.exits(g, 1);
    let answer = w.answer(&stop);
    w.restart();
    w.ask_again("task", &stop);
    assert_eq!((w.answer(&stop), w.usage(g).turns), (answer, 1));
}

#[test]
fn a_lost_answer_is_not_repeated_after_a_pause_or_a_clear() {
    let (mut w, g, stop) = held();
    w.exits(g, 1);
    w.restart();
    w.pause(&Person, g).unwrap();
    w.ask_again("task", &stop);
    assert!(w.is_held(&stop));
    w.resume(&Person, g).unwrap();
    w.exits(g, 1);
    w.restart();
    w.clear(&Person, g).unwrap();
    w.ask_again("task", &stop);
    assert!(w.is_released(&stop));
}

#[test]
fn a_late_retry_of_a_stop_does_not_disturb_a_later_turn() {
    let (mut w, g, stop) = held();
    w.exits(g, 1);
    w.end("task", Outcome::Interrupted);
    w.prompt("task");
    w.ask_again("task", &stop);
    assert!(w.is_released(&stop));
    assert_eq!(w.service.engine.agent(&id("task")).unwrap().state(), AgentState::Busy);
}

#[test]
fn a_hook_that_never_comes_back_is_given_up() {
    let (mut w, g, _) = held();
    w.restart();
    w.wait(3 * MINUTE);
    w.exits(g, 1);
    w.expect(g, Waiting, "cannot wake");
}

#[test]
fn an_interrupt_during_a_hold_pauses() {
    let (mut w, g, _) = held();
    w.end("task", Outcome::Interrupted);
    w.expect(g, Paused, "interrupted");
    assert!(w.rounds.is_empty());
}

#[test]
fn lookouts_own_interrupt_is_no_pause_when_it_lands_on_a_hold() {
    let mut w = World::new();
    w.delivery = None;
    let g = w.working("task", Options { max_tokens: Some(Tokens(10)), ..checked() });
    w.spend("task", 10);
    w.stop("task");
    assert!(!w.would_steer());
    w.end("task", Outcome::Interrupted);
    w.exits(g, 1);
    w.expect(g, Limited, "10 tokens");
}

#[test]
fn a_task_whose_turn_failed_waits_for_its_next_turn() {
    let (mut w, g, _) = held();
    w.exits(g, 1);
    w.end("task", failure(Failure::FailedWork));
    w.wait(SECOND);
    w.exits(g, 1);
    w.expect(g, Waiting, "its lead can start one");
    w.prompt("task");
    w.stop("task");
    w.exits(g, 0);
    w.expect(g, Met, "");
}

#[test]
fn held_turns_that_call_no_tool_are_stuck() {
    let (mut w, g, _) = held();
    for _ in 0..2 {
        w.exits(g, 1);
        w.stop("task");
    }
    w.exits(g, 1);
    w.expect(g, Stuck, "no tool");
}

#[test]
fn where_news_must_come_first_the_task_is_held_only_while_it_can_arrive() {
    let outcomes: [fn(&mut World, &str); 4] = [
        |w, news| w.step(|engine| engine.delivered(news, Delivery::Taken)),
        |w, news| w.step(|engine| engine.delivered(news, Delivery::Deferred("away".into()))),
        |w, _| w.log("lead", Event::Deleted),
        |w, _| w.log("lead", Event::TakesInput(false)),
    ];
    for outcome in outcomes {
        let (mut w, g, stop) = held_on(Capabilities { news_before_release: true, ..CAN_DO_ALL }, checked());
        w.delivery = None;
        w.exits(g, 0);
        assert!(w.is_held(&stop));
        let news = w.sent.iter().find(|message| matches!(message.body, Body::News(_))).unwrap().id.clone();
        outcome(&mut w, &news);
        assert!(w.is_released(&stop));
    }
}
