//! A budget covers an agent and every task below it.

use crate::world::*;

/// A lead with 100 tokens, its task with a goal that the lead gave it, and that task's own task. All are in a turn.
fn team(options: Options) -> (World, GoalId, GoalId) {
    let mut w = World::new();
    let lead = w.working("lead", Options { max_tokens: Some(Tokens(100)), ..options });
    w.prompt("task");
    let task = w.set_as(&agent("lead"), "task", checked()).unwrap();
    w.create("helper", Some("task"));
    w.prompt("helper");
    (w, lead, task)
}

fn interrupted(w: &World) -> Vec<&str> {
    let interrupts = w.sent.iter().filter(|message| matches!(message.body, Body::Interrupt { .. }));
    interrupts.map(|message| message.agent.local()).collect()
}

#[test]
fn a_spent_budget_stops_every_turn_below_and_ends_the_goals_that_were_given() {
    let (mut w, lead, task) = team(checked());
    let upcoming = w.try_set(&agent("lead"), Target::Upcoming(None), &checked()).unwrap().goal;
    w.spend("helper", 100);
    w.spend("helper", 5);
    assert_eq!(interrupted(&w), ["lead", "task", "helper"]);
    for goal in [task, upcoming] {
        w.expect(goal, Limited, "a lead above it");
    }
    assert_eq!(w.set_as(&agent("lead"), "task", checked()), Err(Refusal::CallerSpent));
    assert_eq!(w.set_as(&agent("task"), "task", checked()), Err(Refusal::CallerSpent));
    assert_eq!(w.resume(&agent("lead"), task), Err(Refusal::CallerSpent));

    w.create("late", Some("lead"));
    w.prompt("late");
    assert_eq!(interrupted(&w).last(), Some(&"late"));
    ["lead", "task", "helper"].into_iter().for_each(|name| w.end(name, Outcome::Interrupted));
    w.exits(lead, 1);
    w.expect(lead, Limited, "100 tokens");
    assert_eq!(w.usage(lead).tokens, Tokens(105));
    w.restart();
    w.wait(HOUR);
    assert!(w.continuations().is_empty() && w.news().is_empty());

    w.reset_budget(&Person, lead).unwrap();
    assert_eq!(w.news().len(), 2);
}

#[test]
fn a_budget_of_turns_covers_the_tree_too() {
    let (mut w, lead, task) = team(Options { max_turns: Some(1), ..checked() });
    w.finish("lead");
    w.exits(lead, 1);
    w.expect(task, Limited, "a lead above it");
    assert_eq!(interrupted(&w), ["task", "helper"]);
}

#[test]
fn a_continuation_is_taken_back_when_a_task_spends_the_rest() {
    let (mut w, lead, _) = team(checked());
    w.finish("lead");
    w.exits(lead, 1);
    w.wait(30 * SECOND);
    w.end("task", Outcome::Interrupted);
    w.exits(lead, 1);
    w.spend("helper", 100);
    assert_eq!(w.withdrawals().len(), 1);
    w.exits(lead, 1);
    w.expect(lead, Limited, "100 tokens");
}

#[test]
fn a_task_with_a_persons_goal_keeps_its_own_budget() {
    let (mut w, _, _) = team(checked());
    let own = w.set("task", Options { max_turns: Some(9), ..checked() });
    w.spend("lead", 100);
    assert_eq!((interrupted(&w), w.goal(own).status()), (vec!["lead"], Active));
}
