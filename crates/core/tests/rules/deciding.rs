//! What follows when a turn completes, who decides, and how far a pass is trusted.

use crate::world::*;

#[test]
fn giving_up_comes_before_a_check_that_would_pass() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    w.report("solo", ReportKind::Blocked, "no key");
    w.report("solo", ReportKind::Done, "never mind");
    w.expect(g, Active, "working");
    w.restart();
    w.finish("solo");
    w.expect(g, Blocked, "blocked");
    assert_eq!((w.rounds_started, w.goal(g).note.as_deref()), (0, Some("no key")));
}

#[test]
fn giving_up_takes_effect_at_a_stop_of_any_kind() {
    for outcome in [Outcome::Interrupted, failure(Failure::FailedWork), failure(Failure::Permanent)] {
        let mut w = World::new();
        let g = w.working("solo", checked());
        w.report("solo", ReportKind::Blocked, "no key");
        w.end("solo", outcome);
        w.expect(g, Blocked, "");
    }
}

#[test]
fn an_idle_agent_gives_up_at_once() {
    let mut w = World::new();
    let g = w.checking("solo", checked());
    w.report("solo", ReportKind::Blocked, "no key");
    w.expect(g, Blocked, "");
    assert!(w.rounds.is_empty());
}

#[test]
fn giving_up_is_not_lost_in_the_last_check_of_a_turn_that_will_not_stop() {
    let mut w = World::new();
    let g = w.working("solo", Options { max_tokens: Some(Tokens(10)), ..checked() });
    w.report("solo", ReportKind::Blocked, "no key");
    w.spend("solo", 10);
    w.wait(10 * SECOND);
    w.exits(g, 0);
    w.expect(g, Blocked, "");
}

#[test]
fn the_checks_run_in_the_folder_that_the_turn_worked_in() {
    let mut w = World::new();
    let checks = vec!["make lint".to_owned(), "make test".into()];
    let g = w.working("solo", Options { checks: Some(checks.clone()), check_timeout: Some(MINUTE), ..checked() });
    w.log("solo", Event::TurnStarted { turn: w.turn("solo").into(), message: None, folder: Some("/elsewhere".into()) });
    w.finish("solo");
    let plan = &w.rounds[&g];
    assert_eq!(
        (plan.folder.as_deref(), &plan.spec.checks, plan.spec.limits.check_timeout),
        (Some("/elsewhere"), &checks, MINUTE)
    );
    w.exits(g, 1);
    w.work("solo");
    assert_eq!(w.rounds[&g].folder.as_deref(), Some("/shop"));
}

#[test]
fn on_the_last_permitted_turn_a_pass_and_a_wait_come_before_the_budget() {
    for (code, status) in [(0, Met), (75, Waiting), (1, Limited)] {
        let mut w = World::new();
        let g = w.checking("solo", Options { max_turns: Some(1), ..checked() });
        w.exits(g, code);
        w.expect(g, status, "");
    }
}

#[test]
fn a_spent_budget_comes_before_running_tasks_and_those_before_stuck() {
    for (max_turns, status) in [(2, Limited), (3, Waiting)] {
        let mut w = World::new();
        let g = w.checking("lead", Options { max_turns: Some(max_turns), stuck_after: Some(1), ..checked() });
        w.round_ends(g, evidence(1, "no", 7));
        w.prompt("task");
        w.work("lead");
        w.round_ends(g, evidence(1, "no", 7));
        w.expect(g, status, "");
    }
}

#[test]
fn a_done_report_never_overrules_a_check() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    w.report("solo", ReportKind::Done, "");
    w.reply("solo", "GOAL DONE");
    w.exits(g, 1);
    w.work("solo");
    w.exits(g, 0);
    assert_eq!((w.usage(g).turns, w.goal(g).decided_by()), (2, Some(Decider::Check)));
}

#[test]
fn with_no_check_the_agents_report_decides() {
    let says_done: [fn(&mut World); 3] = [
        |w| w.reply("solo", "Verified.\nGOAL DONE"),
        |w| {
            w.report("solo", ReportKind::Done, "verified");
            w.finish("solo");
        },
        |w| {
            w.finish("solo");
            w.report("solo", ReportKind::Done, "verified");
        },
    ];
    for say_done in says_done {
        let mut w = World::new();
        let g = w.checking("solo", unchecked());
        w.round_ends(g, only_files(1, 1));
        w.take_up("solo");
        say_done(&mut w);
        w.restart();
        w.round_ends(g, only_files(2, 1));
        w.expect(g, Met, "which no check verified");
        assert_eq!(w.goal(g).decided_by(), Some(Decider::Report));
    }
}

#[test]
fn a_done_report_does_not_carry_over_to_new_terms() {
    let mut w = World::new();
    let g = w.working("solo", unchecked());
    w.reply("solo", "GOAL DONE");
    w.edit(&Person, g, Options { criteria: Some("and the docs".into()), ..Options::default() }).unwrap();
    w.round_ends(g, only_files(1, 1));
    assert!(w.continuation().contains("and the docs"));
}

#[test]
fn a_timeout_or_a_signal_is_an_ordinary_failure() {
    for (end, words) in [(CheckEnd::TimedOut, "timed out after"), (CheckEnd::Signalled(9), "killed by signal 9")] {
        let mut w = World::new();
        let g = w.checking("solo", checked());
        let mut found = evidence(0, "so far", 1);
        found.check_mut().summary.end = end;
        w.round_ends(g, found);
        assert!(w.continuation().contains(words) && w.continuation().contains("so far"));
    }
}

#[test]
fn a_check_that_cannot_start_is_broken_and_spends_no_turn() {
    let mut w = World::new();
    let g = w.set("task", checked());
    let run = w.rounds[&g].round;
    w.step(|engine| engine.round_ended(g, run, Err(RoundFault::ProgramMissing.because("maek: not found"))));
    w.expect(g, Broken, "cannot start");
    assert_eq!(w.goal(g).last_error.as_deref(), Some("maek: not found"));
    assert!(w.continuations().is_empty() && !w.news()[0].line.contains("maek"));
}

#[test]
fn any_failure_under_confirm_is_an_ordinary_one() {
    for code in [1, 75] {
        let mut w = World::new();
        let g = w.checking("solo", Options { confirm: Some(3), ..checked() });
        assert_eq!(w.rounds[&g].repeats(), 3);
        let mut found = evidence(code, "flaky", 1);
        found.check_mut().repeat = 1;
        w.round_ends(g, found);
        assert!(w.continuation().contains("must pass 3 times in a row, and failed run 2"));
    }
}

#[test]
fn a_changed_protected_file_also_overrules_a_report() {
    let mut w = World::new();
    let g = w.working("solo", unchecked());
    w.reply("solo", "GOAL DONE");
    w.round_ends(g, only_files(1, 1).with(StageResult::Protected(vec!["spec.md".into()])));
    assert!(w.continuation().contains("spec.md"));
}

#[test]
fn every_turn_has_a_row_with_its_tokens_its_check_and_its_files() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    w.spend("solo", 30);
    w.end("solo", failure(Failure::FailedWork));
    w.wait(SECOND);
    w.exits(g, 2);
    w.take_up("solo");
    w.spend("solo", 12);
    w.finish("solo");
    w.exits(g, 0);
    let rows = w.service.rows.values();
    let rows =
        rows.map(|row| (row.ending, row.asked, row.tokens.0, row.check.as_ref().unwrap().end, row.files_changed));
    assert_eq!(
        rows.collect::<Vec<_>>(),
        [
            (TurnEnding::Failed, false, 30, CheckEnd::Exited(2), Some(1)),
            (TurnEnding::Completed, true, 12, CheckEnd::Exited(0), Some(1))
        ]
    );
}
