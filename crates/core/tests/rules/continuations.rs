//! What a continuation leads with, and what it leaves out because the agent has had it.

use crate::{best::night, service::HOST, world::*};

fn with_failures(names: &[&str], files: u64) -> Round {
    evidence(1, "the raw output", files).with_tests(results(20 - names.len() as u64, names))
}

#[test]
fn it_leads_with_what_changed_and_shows_only_new_failures() {
    let mut world = World::new();
    world.plays(checked(), [with_failures(&["a", "b", "d"], 0), with_failures(&["c", "d"], 1)]);
    let text = world.continuation();
    assert!(text.contains("\n\n2 failing, down from 3. Fixed: `a`, `b`. Newly failing: `c`.\n\nThe goal:"), "{text}");
    assert!(text.contains("c got 1207") && !text.contains("d got 1207") && !text.contains("the raw output"), "{text}");
}

#[test]
fn after_a_worse_turn_it_names_the_best() {
    let mut world = World::new();
    world.plays(checked(), night(&[53, 4, 12]));
    let text = world.continuation();
    assert!(text.contains("12 failing, up from 4."), "{text}");
    assert!(text.contains("That is worse than turn 1, the best so far (4 failing, 96 passing)."), "{text}");
}

#[test]
fn one_with_nothing_new_is_short_and_still_stands_alone() {
    let mut world = World::new();
    let long_check = format!("make test {}", "x".repeat(600));
    world.plays(Options { checks: Some(vec![long_check]), ..checked() }, night(&[30; 20]));
    let sent = world.continuations();
    for text in &sent[1..] {
        assert!(text.len() <= 1200 + "the tests pass".len(), "{} bytes:\n{text}", text.len());
        assert!(["the tests pass", "make test", "/logs/1.log", "GOAL BLOCKED"].iter().all(|part| text.contains(part)));
    }
    assert_eq!(sent.concat().matches("test_29 got 1207").count(), 1);
}

#[test]
fn failures_that_did_not_fit_come_in_the_next() {
    let names: Vec<String> = (0..30).map(|number| format!("{number:0>150}")).collect();
    let mut world = World::new();
    world.plays(checked(), (0..4).map(|files| evidence(1, "", files).with_tests(results(1, &names))));
    let sent = world.continuations();
    let shown = |text: &str| text.matches("got 1207").count();
    assert!(shown(&sent[0]) < 30);
    assert_eq!(shown(&sent.concat()), 30);
}

#[test]
fn a_failure_that_never_reached_the_agent_is_sent_again() {
    let mut world = World::new();
    let goal = world.plays(checked(), night(&[1]));
    world.pause(&Person, goal).unwrap();
    world.resume(&Person, goal).unwrap();
    world.prompt("solo");
    world.finish("solo");
    world.round_ends(goal, failing(1, 1));
    assert!(world.continuation().contains("test_0 got 1207"));
}

#[test]
fn the_retry_of_a_failed_turn_is_shorter_still() {
    let mut world = World::new();
    let goal = world.plays(checked(), night(&[3, 3]));
    let reminder = world.continuation();
    world.take_up("solo");
    world.end("solo", failure(Failure::FailedWork));
    world.wait(MINUTE);
    world.round_ends(goal, failing(3, 1));
    let retry = world.continuation();
    assert!(retry.len() < reminder.len() && retry.contains("the tests pass") && retry.contains("make test"), "{retry}");
}

#[test]
fn the_report_tool_is_named_only_to_an_agent_that_has_it() {
    for has_tools in [true, false] {
        let mut world = World::new();
        world.step(|engine| engine.set_has_tools(HOST, has_tools));
        world.plays(checked(), night(&[1]));
        assert_eq!(world.continuation().contains("goal_report"), has_tools);
    }
}
