//! Honest states and clocks: hosts that are away, queues, silence, shortages, deadlines, and an agent's own jobs.

use crate::world::*;

#[test]
fn a_goal_whose_host_is_away_waits_with_its_clock_stopped_and_a_person_is_told_once() {
    let leave: [fn(&mut World); 2] =
        [|w| w.reading(Reading::Behind), |w| w.log("solo", Event::Away(Some("no daemon".into())))];
    for leave in leave {
        let mut w = World::new();
        let g = w.working("solo", checked());
        leave(&mut w);
        w.wait(4 * MINUTE);
        w.expect(g, Waiting, "host is away");
        assert!(w.notices().is_empty());
        w.wait(HOUR);
        w.crash_for(MINUTE);
        w.wait(24 * HOUR);
        assert!(w.goal(g).needs_person() && w.notices() == [Waiting] && w.usage(g).time <= 5 * SECOND);
        w.reading(Reading::Current);
        w.expect(g, Active, "working");
    }
}

#[test]
fn a_queued_check_is_no_working_time() {
    let mut w = World::new();
    let g = w.checking("solo", checked());
    let round = w.rounds[&g].round;
    w.step(|engine| engine.set_queued(g, round, true));
    w.wait(HOUR);
    w.expect(g, Waiting, "queued");
    w.step(|engine| engine.set_queued(g, round, false));
    w.wait(MINUTE);
    w.expect(g, Active, "its check is running");
    assert_eq!((w.usage(g).time, w.notices().len()), (MINUTE, 1));
}

#[test]
fn a_continuation_that_its_host_does_not_answer_is_not_called_work() {
    let mut w = World::new();
    w.delivery = None;
    let g = w.checking("solo", checked());
    w.exits(g, 1);
    w.wait(30 * SECOND);
    w.expect(g, Waiting, "has not answered");
    w.wait(HOUR);
    assert_eq!(w.notices(), [Waiting]);
}

#[test]
fn a_person_hears_once_of_each_half_hour_without_a_sign_of_life_from_the_agent_or_its_tasks() {
    let mut w = World::new();
    let g = w.working("lead", checked());
    w.prompt("task");
    for _ in 0..3 {
        w.wait(29 * MINUTE);
        w.log("task", Event::Alive);
    }
    assert!(w.notices().is_empty());
    w.wait(2 * HOUR);
    w.expect(g, Active, "no sign of work since 2026-12-25T21:27:00Z");
    w.call("task", "shell");
    w.expect(g, Active, "the agent is working");
    w.wait(30 * MINUTE);
    assert_eq!((w.notices().len(), w.interrupts().len()), (2, 0));
}

#[test]
fn max_silence_interrupts_the_turn_and_the_goal_carries_on() {
    let mut w = World::new();
    let g = w.working("solo", Options { max_silence: Some(5 * MINUTE), ..checked() });
    w.wait(4 * MINUTE);
    w.spend("solo", 1);
    w.wait(5 * MINUTE - MILLISECOND);
    assert!(w.interrupts().is_empty());
    w.wait(10 * MINUTE);
    assert_eq!(w.interrupts(), ["1"]);
    w.end("solo", Outcome::Interrupted);
    w.exits(g, 1);
    assert_eq!((w.goal(g).status(), w.continuations().len()), (Active, 1));
}

#[test]
fn a_person_hears_of_a_task_that_its_lead_does_not_wake() {
    let mut w = World::new();
    w.log("task", Event::TakesInput(false));
    let g = w.checking("task", checked());
    w.exits(g, 1);
    w.wait(24 * HOUR);
    assert_eq!(w.notices(), [Waiting]);
}

#[test]
fn a_shortage_ends_no_goal_and_work_goes_on_soon_after_it() {
    let mut w = World::new();
    let g = w.checking("solo", Options { max_wait: Some(MINUTE), ..checked() });
    for fault in [RoundFault::NoProcess, RoundFault::OwnFiles, RoundFault::FolderHangs].repeat(20) {
        let plan = w.rounds.remove(&g).expect("a new try within 15 s");
        w.step(|engine| engine.round_ended(g, plan.round, Err(fault.because("no room"))));
        w.expect(g, Waiting, "cannot run for now");
        w.wait(15 * SECOND);
    }
    assert_eq!(w.notices(), [Waiting]);
    w.exits(g, 0);
    assert_eq!((w.goal(g).status(), &w.goal(g).last_error), (Met, &None));
}

#[test]
fn an_outage_of_the_judge_costs_the_agent_no_turn() {
    let mut w = World::new();
    let g = w.checking("solo", Options { judge: Some(true), max_wait: Some(10 * MINUTE), ..checked() });
    let mut waits = Vec::new();
    while w.goal(g).status().is_open() {
        w.exits(g, 0);
        let (round, _) = w.judging.remove(&g).unwrap();
        let text = Err(JudgeFault::Outage { why: "429".into(), retry_after: Some(4 * MINUTE) });
        w.step(|engine| engine.judge_answered(g, round, JudgeAnswer { text, spend: Spend::default() }));
        waits.extend(w.goal(g).waiting_until().map(|until| until.since(w.now())));
        w.wait(4 * MINUTE);
    }
    assert_eq!((waits, w.continuations().len()), (vec![4 * MINUTE; 3], 0));
    w.expect(g, Broken, "judge still gave no answer");
}

#[test]
fn a_deadline_ends_any_turn_or_wait() {
    let waits: [fn(&mut World, GoalId); 6] = [
        |w, _| w.end("solo", failure(Failure::UsageLimit { retry_at: Some(Time::MAX) })),
        |w, _| w.log("solo", Event::Approval(true)),
        |w, _| w.reading(Reading::Behind),
        |w, _| w.log("solo", Event::Paced(Some(Time::MAX))),
        |w, g| {
            w.finish("solo");
            w.exits(g, 75);
        },
        |w, g| {
            w.finish("solo");
            w.exits(g, 1);
        },
    ];
    let options = Options { until: Some(START + 10 * MINUTE), poll: Some(HOUR), ..checked() };
    for wait in waits {
        let mut w = World::new();
        let g = w.working("solo", options.clone());
        wait(&mut w, g);
        w.wait(10 * MINUTE);
        w.expect(g, Limited, "deadline");
        assert_eq!(w.reset_budget(&Person, g), Err(Refusal::DeadlinePassed(g)));
    }
    let mut w = World::new();
    let g = w.working("solo", options.clone());
    w.wait(10 * MINUTE);
    assert_eq!(w.interrupts(), ["1"]);
    w.end("solo", Outcome::Interrupted);
    w.exits(g, 0);
    w.expect(g, Met, "exits 0");
    assert!(w.set_as(&Person, "solo", options).unwrap_err().to_string().contains("has passed"));
}

#[test]
fn max_quota_counts_a_tasks_report_and_is_refused_where_none_can_come() {
    let options = Options { max_quota: Some(80), ..checked() };
    let mut w = World::new();
    let g = w.working("lead", options.clone());
    w.log("lead", Event::Quota(79));
    assert!(w.interrupts().is_empty());
    w.log("task", Event::Quota(80));
    w.end("lead", Outcome::Interrupted);
    w.exits(g, 1);
    w.expect(g, Limited, "80% of its plan's quota");
    assert_eq!(w.resume(&Person, g), Ok(()));

    let mut w = World::on(Capabilities { quota: false, ..CAN_DO_ALL });
    assert!(matches!(w.set_as(&Person, "solo", options), Err(Refusal::Unmeasurable { .. })));
}

/// Polls with the same result until the agent is woken or the goal ends, and says how long that took.
fn wait_for_job(w: &mut World, g: GoalId) -> u64 {
    let (began, woken) = (w.now(), w.continuations().len());
    w.reply("solo", "It runs.\nGOAL WAITING: the training job");
    loop {
        w.round_ends(g, evidence(1, "no model", 1));
        if w.continuations().len() > woken || !w.goal(g).status().is_open() {
            return w.now().since(began).as_secs() / 60;
        }
        w.expect(g, Waiting, "a job of its own");
        w.wait(30 * SECOND);
    }
}

#[test]
fn an_agent_that_waits_for_its_job_is_woken_ever_less_often_and_is_never_stuck() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    let mut minutes = vec![wait_for_job(&mut w, g)];
    while w.goal(g).status().is_open() {
        assert!(w.continuation().contains("look in on your job"));
        w.take_up("solo");
        minutes.push(wait_for_job(&mut w, g));
    }
    assert_eq!((minutes, w.usage(g).time), (vec![10, 20, 40, 50], Duration::ZERO));
    w.expect(g, Limited, "a job of its own after 2h");
}

#[test]
fn a_new_result_wakes_the_agent_and_a_pass_meets_the_goal() {
    for (code, status, continuations) in [(1, Active, 1), (0, Met, 0)] {
        let mut w = World::new();
        let g = w.working("solo", checked());
        w.report("solo", ReportKind::Waiting, "the training job");
        w.finish("solo");
        w.round_ends(g, evidence(1, "no model", 1));
        w.restart();
        w.wait(30 * SECOND);
        w.round_ends(g, evidence(code, "the model is there", 1));
        assert_eq!((w.goal(g).status(), w.continuations().len()), (status, continuations));
    }
}

#[test]
fn no_verdict_is_given_while_a_turn_could_run_unseen() {
    let mut w = World::new();
    let g = w.checking("solo", checked());
    w.log("solo", Event::Away(Some("its log cannot be read".into())));
    w.exits(g, 0);
    w.expect(g, Waiting, "host is away");
    assert!(w.rounds.is_empty());
    w.log("solo", Event::Away(None));
    w.exits(g, 0);
    w.expect(g, Met, "exits 0");
}
