//! `--keep`, and who may restore.

use crate::{
    best::{minimizing, night, scores},
    world::*,
};

fn keeping(keep: Keep, max_turns: u64) -> Options {
    Options { keep: Some(keep), max_turns: Some(max_turns), ..checked() }
}

#[test]
fn keep_best_puts_the_best_turn_back_before_the_goal_ends() {
    let mut world = World::new();
    let goal = world.plays(keeping(Keep::Best, 5), night(&[53, 45, 42, 4, 12, 61]));
    assert!(world.notices().is_empty());
    world.restart();
    assert_eq!(world.restore_ends(goal, Ok(Vec::new())), "s3");
    world.expect(goal, Limited, "the files of turn 3, its best, were put back");
    assert_eq!(world.notices(), [Limited]);
}

#[test]
fn nothing_is_restored_by_default_or_where_the_last_turn_is_as_good() {
    for (keep, failures) in [(Keep::Last, [9, 1, 5]), (Keep::Best, [1, 1, 1])] {
        let mut world = World::new();
        let goal = world.plays(keeping(keep, 2), night(&failures));
        world.expect(goal, Limited, "");
        assert!(world.restores.is_empty());
    }
}

#[test]
fn a_restore_that_is_not_done_is_a_warning_on_the_ending() {
    let mut world = World::new();
    let goal = world.plays(keeping(Keep::Best, 2), night(&[9, 1, 5]));
    world.restore_ends(goal, Err(RestoreFailure::Skipped("h:lead is in a turn in that folder".into())));
    world.expect(goal, Limited, "");
    assert_eq!(
        world.goal(goal).warnings,
        ["the files of turn 1 were not put back: h:lead is in a turn in that folder"]
    );
}

fn after_a_worse_score() -> (World, GoalId) {
    let mut world = World::new();
    let goal =
        world.plays(Options { keep: Some(Keep::Improvements), ..minimizing(Some(1.0)) }, scores(&[9.0, 7.0, 8.0]));
    assert_eq!(world.continuations().len(), 2, "the agent waits for the restore");
    (world, goal)
}

#[test]
fn keep_improvements_goes_back_after_a_worse_turn_and_tells_the_agent() {
    let (mut world, goal) = after_a_worse_score();
    assert_eq!(world.restore_ends(goal, Ok(Vec::new())), "s1");
    assert!(world.continuation().contains("lookout has put back the files of turn 1 (score 7)"));
    world.work("solo");
    assert_eq!(world.rounds[&goal].base.as_deref(), Some("s1"));
    world.round_ends(goal, scored(6.0, 3));
    assert!(world.continuation().contains("The score is 6, down from 7"));
}

#[test]
fn the_agent_is_never_told_of_a_restore_that_did_not_happen() {
    let (mut world, goal) = after_a_worse_score();
    world.restore_ends(goal, Err(RestoreFailure::Skipped("h:lead is in a turn in that folder".into())));
    assert_eq!(world.attention().len(), 1);
    world.round_ends(goal, scored(8.0, 2));
    assert!(world.continuation().contains("worse than turn 1") && !world.continuation().contains("put back"));

    let (mut world, goal) = after_a_worse_score();
    world.restore_ends(goal, Err(RestoreFailure::Failed("the disk is full".into())));
    world.expect(goal, Paused, "the disk is full");
}

#[test]
fn a_new_turn_or_a_pause_calls_a_restore_off() {
    let (mut world, _) = after_a_worse_score();
    world.prompt("solo");
    assert!(world.restores.is_empty());
    let (mut world, goal) = after_a_worse_score();
    world.pause(&Person, goal).unwrap();
    assert!(world.restores.is_empty());
}

#[test]
fn keep_is_for_a_person_and_a_folder_of_its_own() {
    let mut world = World::new();
    assert!(world.set_as(&agent("lead"), "task", keeping(Keep::Best, 9)).is_err());
    let other = world.set("lead", checked());
    assert_eq!(world.set_as(&Person, "solo", keeping(Keep::Best, 9)), Err(Refusal::SharedFolder(other)));
    world.set("solo", Options { folder: Some("/shop/.worktrees/a".into()), ..keeping(Keep::Best, 9) });
}

#[test]
fn only_a_person_restores_and_only_while_the_goal_rests() {
    let mut world = World::new();
    let goal = world.plays(checked(), night(&[9, 1]));
    let may = |world: &World, caller: &Caller| world.service.engine.may_restore(caller, world.goal(goal));
    assert_eq!(may(&world, &Person), Err(Refusal::RestoreWhileOpen(goal)));
    world.pause(&Person, goal).unwrap();
    assert_eq!(may(&world, &Person), Ok(()));
    assert_eq!(may(&world, &agent("solo")), Err(Refusal::RestoreByAgent));
}
