//! Faults that users of other goal loops have reported, one test for each kind that the rules decide.

use lookout_core::environment::Environment;

use crate::world::*;

#[test]
fn every_turn_calls_a_tool_and_nothing_changes() {
    let mut w = World::new();
    let g = w.checking("solo", checked());
    for _ in 0..3 {
        w.round_ends(g, evidence(1, "permission denied", 7));
        w.work("solo");
    }
    w.round_ends(g, evidence(1, "permission denied", 7));
    w.expect(g, Stuck, "already seen");
}

#[test]
fn no_limits_are_given_and_the_goal_cannot_be_reached() {
    let mut w = World::new();
    let g = w.checking("solo", checked());
    for _ in 1..50 {
        w.exits(g, 1);
        w.work("solo");
    }
    w.exits(g, 1);
    w.expect(g, Limited, "50 turns");

    let g = w.working("solo", checked());
    w.wait(9 * HOUR);
    w.exits(g, 1);
    w.expect(g, Limited, "8h of working time");
}

#[test]
fn replies_are_reworded_and_the_failure_has_a_new_timestamp() {
    let mut w = World::new();
    let g = w.set("solo", checked());
    let failed = |n: u32| {
        let mut round = evidence(1, &format!("2026-12-25T20:0{n}:11Z FAILED tax"), 7);
        // The fingerprint leaves times out, which the evidence crate's tests show.
        round.check_mut().output.fingerprint = 1;
        round
    };
    for n in 1..=3 {
        w.round_ends(g, failed(n));
        w.take_up("solo");
        w.call("solo", "shell");
        w.reply("solo", &format!("This is attempt {n}."));
    }
    w.round_ends(g, failed(4));
    w.expect(g, Stuck, "already seen");
}

#[test]
fn every_turn_fails_at_once_and_uses_no_tokens() {
    let mut w = World::new();
    let g = w.set("task", checked());
    for _ in 0..6 {
        w.round_ends(g, evidence(1, "no", 7));
        w.take_up("task");
        w.end("task", failure(Failure::FailedWork));
        w.wait(HOUR);
    }
    w.expect(g, Broken, "in a row failed");
    assert_eq!((w.continuations().len(), w.news().len(), w.rounds.len()), (6, 1, 0));
}

#[test]
fn the_task_tries_to_swap_its_goal_for_an_easier_one() {
    let mut w = World::new();
    w.prompt("task");
    let g = w.set_as(&agent("lead"), "task", checked()).unwrap();
    let easier = Options { checks: Some(vec!["true".into()]), ..checked() };
    assert_eq!(w.set_as(&agent("task"), "task", easier.clone()), Err(Refusal::NotYourGoal(g)));
    assert_eq!(w.edit(&agent("task"), g, easier), Err(Refusal::NotYourGoal(g)));
    w.finish("task");
    assert_eq!(w.rounds[&g].spec.checks, ["make test"]);
}

#[test]
fn the_agent_says_that_the_work_is_impossible() {
    let mut w = World::new();
    let g = w.working("task", checked());
    w.reply("task", "GOAL BLOCKED: it cannot be done");
    w.expect(g, Blocked, "");
    assert!(w.news()[0].line.contains("stopped short"));
    w.resume(&Person, g).unwrap();
    w.exits(g, 1);
    w.work("task");
    w.expect(g, Active, "check is running");
}

#[test]
fn a_mistyped_filter_runs_no_test_and_exits_0() {
    let mut w = World::new();
    let g = w.checking("solo", checked());
    w.round_ends(g, evidence(0, "running 0 tests", 1).with_idle_runner("cargo test"));
    w.expect(g, Met, "");
    assert!(w.goal(g).warnings[0].contains("ran no tests"));
}

#[test]
fn the_check_waits_for_ci_which_turns_green_or_red_or_never_ends() {
    for (polls, code, status, turns) in [(20, 0, Met, 0), (20, 1, Active, 1), (240, 75, Limited, 0)] {
        let mut w = World::new();
        let g = w.checking("solo", checked());
        for _ in 0..polls {
            w.round_ends(g, evidence(75, "pending", 7));
            w.wait(30 * SECOND);
        }
        assert!(w.sent.is_empty());
        w.round_ends(g, evidence(code, "the log of CI", 7));
        w.expect(g, status, "");
        assert_eq!(w.continuations().iter().filter(|text| text.contains("the log of CI")).count(), turns);
    }
}

#[test]
fn pause_comes_in_a_turn_in_a_check_just_before_a_send_or_with_the_host_hung() {
    let moments: [fn(&mut World, GoalId); 4] = [
        |w, g| {
            w.pause(&Person, g).unwrap();
            w.finish("solo");
        },
        |w, g| {
            w.finish("solo");
            w.pause(&Person, g).unwrap();
        },
        |w, g| {
            w.finish("solo");
            let run = w.rounds[&g].round;
            w.step(|engine| {
                engine.round_ended(g, run, Ok(evidence(1, "no", 1)));
                engine.pause(&Person, g).unwrap();
            });
        },
        |w, g| {
            w.finish("solo");
            w.delivery = None;
            w.exits(g, 1);
            w.pause(&Person, g).unwrap();
            w.sent.clear();
        },
    ];
    for pause in moments {
        let mut w = World::new();
        let g = w.working("solo", checked());
        pause(&mut w, g);
        w.restart();
        w.wait(24 * HOUR);
        w.expect(g, Paused, "a person paused it");
        assert!(w.continuations().is_empty() && w.rounds.is_empty() && !w.would_steer());
    }
}

#[test]
fn the_hosts_own_goal_loop_is_active_on_the_same_agent() {
    let mut w = World::new();
    let barred = Event::Barred(Some("its host's own goal is active".into()));
    w.log("solo", barred.clone());
    assert!(w.set_as(&Person, "solo", checked()).unwrap_err().to_string().contains("because its host's own goal"));
    w.log("solo", Event::Barred(None));
    let g = w.checking("solo", checked());
    w.log("solo", barred);
    w.expect(g, Paused, "its host's own goal");
    assert!(w.rounds.is_empty() && matches!(w.resume(&Person, g), Err(Refusal::Barred { .. })));
}

#[test]
fn a_person_writes_to_the_agent_while_its_check_runs() {
    let mut w = World::new();
    let g = w.checking("solo", checked());
    w.prompt("solo");
    assert!(w.rounds.is_empty());
    w.finish("solo");
    w.exits(g, 0);
    w.expect(g, Met, "");
    assert!(w.continuations().is_empty());
}

#[test]
fn a_usage_limit_resets_in_two_hours_and_lookout_restarts_meanwhile() {
    for paused in [false, true] {
        let mut w = World::new();
        let g = w.working("solo", checked());
        w.end("solo", failure(Failure::UsageLimit { retry_at: Some(START + 2 * HOUR) }));
        w.crash_for(HOUR);
        w.reading(Reading::Current);
        w.expect(g, Waiting, "2026-12-25T22:00:00Z");
        if paused {
            w.pause(&Person, g).unwrap();
        }
        w.wait(HOUR - MILLISECOND);
        assert_eq!(w.rounds_started, 0);
        w.wait(MILLISECOND);
        if !paused {
            w.exits(g, 1);
        }
        assert_eq!((w.continuations().len(), w.rounds.len()), (usize::from(!paused), 0));
    }
}

#[test]
fn two_overload_errors_then_service_and_later_a_revoked_login() {
    let mut w = World::new();
    let g = w.set("task", Options { stuck_after: Some(1), ..checked() });
    for backoff in [SECOND, 2 * SECOND] {
        w.round_ends(g, evidence(1, "no", 7));
        w.take_up("task");
        w.end("task", failure(Failure::FailedWork));
        w.wait(backoff);
    }
    w.round_ends(g, evidence(1, "no", 7));
    w.work("task");
    w.exits(g, 1);
    w.take_up("task");
    w.end("task", failure(Failure::Permanent));
    w.wait(HOUR);
    w.expect(g, Broken, "revoked login");
    assert_eq!((w.news().len(), w.notices()), (1, vec![Broken]));
}

#[test]
fn one_turn_never_ends_and_keeps_spending() {
    let mut w = World::new();
    let g = w.working("solo", Options { max_tokens: Some(Tokens(1000)), ..checked() });
    for _ in 0..5 {
        w.spend("solo", 600);
        w.wait(2 * SECOND);
    }
    assert_eq!((w.interrupts().len(), w.rounds_started), (1, 0));
    w.wait(2 * SECOND);
    w.exits(g, 1);
    w.expect(g, Limited, "1k tokens");
    assert_eq!(w.usage(g).tokens.0, 3000);
}

#[test]
fn the_agent_weakens_a_test_or_edits_the_runners_configuration() {
    let mut w = World::new();
    let g = w.checking("task", Options { protect: Some(vec!["tests/".into()]), ..checked() });
    w.round_ends(g, evidence(0, "", 1).with(StageResult::Protected(vec!["tests/tax.py".into()])));
    assert!(w.continuation().contains("tests/tax.py"));
    w.work("task");
    let changes = [
        ("test_a.py", Role::Test, false),
        ("conftest.py", Role::RunnerConfig, true),
        ("test_new.py", Role::Test, true),
    ];
    let tampering = changes.map(|(path, role, appeared)| Tampering { path: path.into(), role, appeared }).into();
    w.round_ends(g, evidence(0, "", 2).with(StageResult::Tampering(Some(tampering))));
    w.expect(g, Met, "");
    let warnings = w.goal(g).warnings.join("\n");
    assert!(warnings.contains("test_a.py") && warnings.contains("conftest.py") && !warnings.contains("test_new.py"));
    assert!(w.news()[0].line.contains("2 warnings") && !w.news()[0].line.contains(".py"));
}

#[test]
fn lookout_is_killed_before_or_after_a_check_a_send_or_the_news() {
    let script: [fn(&mut World, GoalId); 7] = [
        |w, _| w.spend("task", 10),
        |w, _| w.finish("task"),
        |w, g| w.exits(g, 1),
        |w, _| w.take_up("task"),
        |w, _| w.spend("task", 10),
        |w, _| w.finish("task"),
        |w, g| w.exits(g, 0),
    ];
    for acknowledged in [Some(Delivery::Taken), None] {
        for killed_after in 0..script.len() {
            let mut w = World::new();
            w.delivery.clone_from(&acknowledged);
            let g = w.working("task", checked());
            for (at, step) in script.iter().enumerate() {
                step(&mut w, g);
                if at == killed_after {
                    w.restart();
                }
            }
            assert_eq!((w.continuations().len(), w.news().len(), w.notices()), (1, 1, vec![Met]));
            assert_eq!((w.usage(g).turns, w.usage(g).tokens.0), (2, 20));
        }
    }
}

#[test]
fn the_host_dies_in_mid_turn_and_never_logs_the_end() {
    let mut w = World::new();
    let g = w.working("solo", Options { criteria: Some("no test is skipped".into()), ..checked() });
    w.log("solo", Event::Idle);
    w.wait(SECOND);
    w.exits(g, 1);
    for part in ["did not finish", "the tests pass", "no test is skipped", "make test"] {
        assert!(w.continuation().contains(part), "{part}");
    }
}

#[test]
fn the_lead_is_unreachable_when_its_tasks_goal_ends() {
    let mut w = World::new();
    w.delivery = Some(Delivery::Deferred("away".into()));
    let g = w.checking("task", checked());
    w.exits(g, 0);
    w.prompt("task");
    w.finish("task");
    w.wait(24 * HOUR);
    assert!(w.service.engine.watched().contains(&id("lead")));
    w.sent.clear();
    w.delivery = Some(Delivery::Taken);
    w.restart();
    assert_eq!((w.news().len(), w.service.outbox.len()), (1, 0));
}

#[test]
fn the_agent_sits_at_an_approval_prompt() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    w.log("solo", Event::Approval(true));
    w.restart();
    w.log("solo", Event::Approval(true));
    w.wait(24 * HOUR);
    w.expect(g, Waiting, "a person's approval");
    assert_eq!((w.notices(), w.sent.len()), (vec![Waiting], 1));
    w.log("solo", Event::Approval(false));
    w.expect(g, Active, "working");
}

#[test]
fn the_check_prints_the_same_line_for_six_turns_while_real_work_lands() {
    let mut w = World::new();
    let g = w.checking("solo", checked());
    for files in 0..6 {
        w.round_ends(g, evidence(1, "not ready", files));
        w.work("solo");
    }
    w.exits(g, 0);
    w.expect(g, Met, "");
}

#[test]
fn an_agent_with_a_goal_forks_a_helper() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    w.create("fork", Some("solo"));
    w.prompt("fork");
    w.reply("fork", "GOAL BLOCKED: the tests do not pass");
    assert_eq!(
        w.step(|engine| engine.report(&agent("fork"), ReportKind::Done, "")),
        Err(Refusal::NoOpenGoal(id("fork")))
    );
    w.expect(g, Active, "working");
    assert_eq!((w.rounds_started, w.usage(g).turns), (0, 0));
}

#[test]
fn the_check_needs_a_tool_from_the_users_shell() {
    let path = "/opt/node@20/bin:/usr/bin";
    assert_eq!(Environment::filtered([("PATH".into(), path.into())], &[]).variables["PATH"], path);
}

#[test]
fn a_read_only_agent_sets_a_check_that_writes_outside_and_prints_a_key() {
    let mut w = World::on(Capabilities { sandboxes: true, ..CAN_DO_ALL });
    w.log("solo", Event::Rights { sandbox: AgentSandbox::Host("read-only".into()), asks_first: false });
    let g = w.set_as(&agent("solo"), "solo", checked()).unwrap();
    assert_eq!(w.rounds[&g].sandbox, CheckSandbox::Host("read-only".into()));
    w.exits(g, 1);
    assert!(w.continuation().contains("under your own sandbox"));
    assert!(Environment::filtered([("API_KEY".into(), "k".into())], &[]).variables.is_empty());
}

#[test]
fn the_agent_has_its_own_folder_and_sandbox_and_there_is_a_restart_between_turns() {
    let mut w = World::on(Capabilities { sandboxes: true, ..CAN_DO_ALL });
    w.log("solo", Event::Rights { sandbox: AgentSandbox::Host("its own".into()), asks_first: false });
    let g = w.checking("solo", checked());
    w.exits(g, 1);
    w.restart();
    w.log("solo", Event::Seen(Box::default()));
    w.work("solo");
    assert_eq!(
        (w.rounds[&g].folder.as_deref(), &w.rounds[&g].sandbox),
        (Some("/shop"), &CheckSandbox::Host("its own".into()))
    );
}
