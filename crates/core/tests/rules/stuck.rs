//! Telling work from standstill.

use crate::world::*;

/// Runs a turn for each workspace, with a check that always says the same.
fn leave_files(w: &mut World, g: GoalId, states: &[u64]) {
    for &files in states {
        w.work("solo");
        w.round_ends(g, evidence(1, "1 failed", files));
    }
}

fn begun(options: Options) -> (World, GoalId) {
    let mut w = World::new();
    let g = w.set("solo", options);
    w.round_ends(g, evidence(1, "1 failed", 0));
    (w, g)
}

fn only_talk(w: &mut World, g: GoalId) {
    w.take_up("solo");
    w.call("solo", "mcp__lookout__goal_report");
    w.reply("solo", "I will get to it.");
    w.exits(g, 1);
}

fn note(w: &mut World, g: GoalId, text: &str, changed: u64) {
    w.take_up("solo");
    w.report("solo", ReportKind::Progress, text);
    w.finish("solo");
    w.round_ends(g, only_files(1, changed));
}

#[test]
fn two_goal_started_turns_in_a_row_that_call_no_tool_but_lookouts() {
    let (mut w, g) = begun(checked());
    only_talk(&mut w, g);
    leave_files(&mut w, g, &[1]);
    only_talk(&mut w, g);
    w.expect(g, Active, "");
    w.restart();
    only_talk(&mut w, g);
    w.expect(g, Stuck, "called no tool");
}

#[test]
fn a_person_may_chat_without_making_the_goal_stuck() {
    let (mut w, g) = begun(checked());
    for _ in 0..3 {
        w.prompt("solo");
        w.reply("solo", "Yes.");
        w.exits(g, 1);
    }
    w.expect(g, Active, "");
}

#[test]
fn going_back_and_forth_between_two_states() {
    let (mut w, g) = begun(checked());
    leave_files(&mut w, g, &[1, 0, 1]);
    w.expect(g, Active, "");
    w.restart();
    leave_files(&mut w, g, &[0]);
    w.expect(g, Stuck, "3 turns in a row");
}

#[test]
fn one_new_state_starts_the_count_again() {
    let (mut w, g) = begun(checked());
    leave_files(&mut w, g, &[0, 0, 1, 1, 1]);
    w.expect(g, Active, "");
}

#[test]
fn new_output_from_the_same_files_and_an_unread_workspace_are_not_standstill() {
    let (mut w, g) = begun(Options { stuck_after: Some(1), ..checked() });
    let unread = evidence(1, "1 failed", 0).with(StageResult::Files(None));
    for found in [evidence(1, "the database is up now", 0), unread.clone(), unread] {
        w.work("solo");
        w.round_ends(g, found);
    }
    w.expect(g, Active, "");
}

#[test]
fn polls_and_restarts_are_not_turns() {
    let (mut w, g) = begun(Options { stuck_after: Some(2), ..checked() });
    w.work("solo");
    for _ in 0..4 {
        w.round_ends(g, evidence(75, "1 failed", 0));
        w.wait(30 * SECOND);
        w.restart();
    }
    w.round_ends(g, evidence(1, "1 failed", 0));
    w.expect(g, Active, "");
}

#[test]
fn what_its_tasks_change_while_it_waits_is_progress() {
    let (mut w, g) = begun(checked());
    leave_files(&mut w, g, &[0, 0]);
    w.create("helper", Some("solo"));
    w.prompt("helper");
    leave_files(&mut w, g, &[0]);
    w.finish("helper");
    w.round_ends(g, evidence(1, "1 failed", 1));
    w.expect(g, Active, "next turn");
}

#[test]
fn the_same_note_twice_running_with_no_file_changed() {
    let mut w = World::new();
    let g = w.set("solo", unchecked());
    w.round_ends(g, only_files(1, 0));
    for (text, changed) in [("reading", 0), ("writing", 0), ("writing", 1)] {
        note(&mut w, g, text, changed);
    }
    w.expect(g, Active, "");
    note(&mut w, g, " Writing\n", 0);
    w.expect(g, Stuck, "same progress note");
}

#[test]
fn stuck_after_zero_turns_all_three_off() {
    let (mut w, g) = begun(Options { stuck_after: Some(0), ..checked() });
    leave_files(&mut w, g, &[0; 5]);
    (0..3).for_each(|_| only_talk(&mut w, g));
    (0..3).for_each(|_| note(&mut w, g, "writing", 0));
    w.expect(g, Active, "");
}

#[test]
fn resuming_checks_first_and_grants_the_whole_count_again() {
    let (mut w, g) = begun(checked());
    leave_files(&mut w, g, &[0; 3]);
    w.resume(&Person, g).unwrap();
    w.round_ends(g, evidence(1, "1 failed", 0));
    leave_files(&mut w, g, &[0; 2]);
    w.expect(g, Active, "");
    leave_files(&mut w, g, &[0]);
    w.expect(g, Stuck, "");
}
