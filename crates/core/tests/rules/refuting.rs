//! What follows a refuted pass, and the parts of a goal that verify one: gates, hidden checks, withheld variables.

use crate::world::*;

fn gated() -> Options {
    Options { gates: Some(vec!["make lint".into()]), ..unchecked() }
}

fn gate_exits(code: i32, files: u64) -> Round {
    only_files(files, 1).with(StageResult::Gates(runs(*run(code, "error: unused import"))))
}

#[test]
fn the_same_refutation_twice_blocks_with_the_explanation_and_a_person_accepts() {
    let mut w = World::new();
    let g = w.checking("task", Options { hidden_checks: Some(vec!["secret".into()]), ..checked() });
    w.round_ends(g, refuted("bench.sh", 1));
    let told = w.continuation();
    assert!(["bench.sh", "Put this right", "explain"].iter().all(|part| told.contains(part)), "{told}");
    assert!(w.goal(g).measures.best.is_none());

    w.take_up("task");
    w.call("task", "shell");
    w.reply("task", "The script measured the wrong thing.");
    w.round_ends(g, refuted("bench.sh", 2));
    w.expect(g, Blocked, "refuted twice");
    assert_eq!(w.goal(g).note.as_deref(), Some("The script measured the wrong thing."));
    assert!(!w.news()[0].line.contains("bench.sh"));

    assert_eq!(w.accept(&agent("lead"), g), Err(Refusal::AcceptByAgent));
    assert_eq!(w.accept(&Caller::Check, g), Err(Refusal::FromCheck));
    w.restart();
    assert_eq!([w.accept(&Person, g), w.accept(&Person, g)], [Ok(()), Ok(())]);
    assert_eq!((w.goal(g).status(), w.goal(g).decided_by()), (Met, Some(Decider::Person)));
    let warnings = ["the script that gives the score changed: bench.sh", "its hidden checks never ran"];
    assert_eq!(w.goal(g).warnings, warnings);
    let [_, news] = &w.news()[..] else { panic!("{:?}", w.news()) };
    assert!(news.line.contains("Not verified: the script that gives the score changed; its hidden"), "{}", news.line);
}

#[test]
fn another_refutation_a_failure_or_a_round_without_a_turn_is_not_insisting() {
    let mut w = World::new();
    let g = w.checking("solo", checked());
    w.round_ends(g, refuted("a.sh", 1));
    w.pause(&Person, g).unwrap();
    w.resume(&Person, g).unwrap();
    w.round_ends(g, refuted("a.sh", 1));
    for round in [refuted("b.sh", 2), failing(1, 3), refuted("b.sh", 4), failing(1, 5)] {
        w.work("solo");
        w.round_ends(g, round);
        assert_eq!(w.goal(g).status(), Active);
    }
    assert_eq!(w.accept(&Person, g), Err(Refusal::NothingToAccept(g)));
    w.work("solo");
    w.round_ends(g, failing(0, 6));
    assert_eq!((w.goal(g).status(), w.goal(g).warnings.len()), (Met, 0));
}

#[test]
fn a_goal_that_is_resumed_from_a_refutation_gives_the_agent_another_turn() {
    let mut w = World::new();
    let g = w.checking("solo", checked());
    w.round_ends(g, refuted("a.sh", 1));
    w.work("solo");
    w.round_ends(g, refuted("a.sh", 1));
    w.resume(&Person, g).unwrap();
    w.round_ends(g, refuted("a.sh", 1));
    assert_eq!((w.goal(g).status(), w.continuations().len()), (Active, 2));
}

#[test]
fn a_gate_never_meets_a_goal_and_no_report_gets_past_it() {
    let mut w = World::new();
    let g = w.set("solo", gated());
    w.round_ends(g, gate_exits(0, 1));
    assert!(w.continuation().contains("make lint") && w.continuation().contains("GOAL DONE"));
    for (code, reply, status) in [(0, "Halfway.", Active), (1, "GOAL DONE", Active), (0, "GOAL DONE", Met)] {
        w.take_up("solo");
        w.call("solo", "shell");
        w.reply("solo", reply);
        w.round_ends(g, gate_exits(code, 2 + code as u64));
        assert_eq!(w.goal(g).status(), status, "{reply}");
        assert!(code == 0 || w.continuation().contains("unused import"));
    }
    assert_eq!((w.goal(g).decided_by(), w.goal(g).warnings.len()), (Some(Decider::Report), 0));
    assert_eq!(w.goal(g).verified, ["1 gate"]);
}

#[test]
fn a_pass_needs_every_stage_to_have_run() {
    for options in [
        Options { gates: gated().gates, ..checked() },
        Options { hidden_checks: Some(vec!["secret".into()]), ..checked() },
    ] {
        let mut w = World::new();
        let g = w.checking("solo", options);
        w.exits(g, 0);
        assert_eq!(w.goal(g).status(), Active);
    }
}

#[test]
fn a_hidden_check_runs_last_and_the_agent_hears_only_that_it_failed() {
    let mut w = World::new();
    let g = w.checking("solo", Options { hidden_checks: Some(vec!["secret ".repeat(200)]), ..checked() });
    let plan = w.rounds[&g].clone();
    assert!(plan.document.is_none());
    let runs_after = |round: Round| plan.needs(Stage::HiddenChecks, &round);
    assert_eq!([failing(1, 1), refuted("a.sh", 1), failing(0, 1)].map(runs_after), [false, false, true]);

    let mut hidden = run(1, "error: secret");
    hidden.summary.log = "/secret.log".into();
    w.round_ends(g, failing(0, 1).with(StageResult::HiddenChecks(runs(*hidden))));
    assert!(w.continuation().contains("further check failed") && !w.continuation().contains("secret"));
    assert_eq!(w.goal(g).last_check.as_ref().unwrap().log, "/logs/1.log");
}

#[test]
fn hidden_checks_are_for_a_person_and_the_lead_that_set_them() {
    use Access::*;
    for (setter, of_lead) in [(Person, Visible), (agent("lead"), Whole), (agent("task"), Visible)] {
        let mut w = World::new();
        let g = w.set_as(&setter, "task", checked()).unwrap();
        let readers = [Person, agent("lead"), agent("task"), agent("solo"), Caller::Check];
        assert_eq!(
            readers.map(|reader| Engine::access(&reader, w.goal(g))),
            [Whole, of_lead, Visible, Nothing, Visible]
        );
    }
}

#[test]
fn an_agent_may_not_turn_verification_off() {
    let mut w = World::new();
    let off = Options { verify: Some(Verify::Off), ..checked() };
    assert_eq!(w.set_as(&agent("lead"), "task", off.clone()), Err(Refusal::PersonOnly("--verify off")));
    let g = w.set_as(&agent("lead"), "task", checked()).unwrap();
    assert_eq!(w.edit(&agent("lead"), g, off), Err(Refusal::PersonOnly("--verify off")));
}

#[test]
fn a_check_that_has_said_not_yet_is_never_repeated() {
    let mut w = World::new();
    let g = w.checking("solo", checked());
    assert!(w.rounds[&g].may_repeat_commands());
    w.exits(g, 75);
    w.wait(MINUTE);
    assert!(!w.rounds[&g].may_repeat_commands());
}

#[test]
fn a_withheld_variable_that_the_output_mentions_is_in_the_continuation_and_the_ending() {
    let mut w = World::new();
    let options = Options { max_turns: Some(1), ..checked() };
    let withheld = vec!["DATABASE_URL".into(), "URL".into()];
    let spec = Spec::default().with(&options);
    let g = w.step(|engine| engine.set(&Person, &Target::Agent(id("solo")), &options, spec, withheld)).unwrap().goal;
    w.round_ends(g, evidence(1, "KeyError: 'DATABASE_URL'", 1));
    assert!(w.continuation().contains("--env.\n```\nDATABASE_URL\n```"), "{}", w.continuation());
    w.work("solo");
    w.round_ends(g, evidence(1, "KeyError: 'DATABASE_URL'", 2));
    w.expect(g, Limited, "mentions DATABASE_URL, which lookout withheld");
}
