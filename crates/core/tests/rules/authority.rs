//! Who may set and change which goal, and with what rights its check runs.

use crate::world::*;

/// What each way of changing the goal answers.
fn every_change(w: &mut World, caller: &Caller, g: GoalId) -> [Result<(), Refusal>; 6] {
    [
        w.edit(caller, g, Options { max_turns: Some(99), ..Options::default() }),
        w.pause(caller, g),
        w.resume(caller, g),
        w.reset_budget(caller, g),
        w.set_as(caller, "task", unchecked()).map(drop),
        w.clear(caller, g),
    ]
}

#[test]
fn who_may_change_a_tasks_goal_depends_on_who_set_it() {
    let callers = [Person, agent("lead"), agent("task"), agent("solo"), agent("nobody"), Caller::Check];
    // Each of the first three outranks those after it.
    for (setter_rank, setter) in callers[..3].iter().enumerate() {
        for (rank, caller) in callers.iter().enumerate() {
            let mut w = World::new();
            w.prompt("task");
            let g = w.set_as(setter, "task", checked()).unwrap();
            let allowed = rank <= setter_rank;
            let answers = every_change(&mut w, caller, g);
            assert!(answers.iter().all(|answer| answer.is_ok() == allowed), "{setter:?}, {caller:?}: {answers:?}");
            w.expect(g, if allowed { Cleared } else { Active }, "");
        }
    }
}

#[test]
fn an_agent_sets_goals_only_on_itself_and_the_tasks_that_it_created() {
    let mut w = World::new();
    w.create("helper", Some("task"));
    w.create("sibling", Some("lead"));
    w.create("task", Some("solo"));
    for (caller, target) in [("task", "lead"), ("task", "sibling"), ("lead", "helper"), ("solo", "task")] {
        assert_eq!(w.set_as(&agent(caller), target, checked()), Err(Refusal::NotYourTask(id(target))));
    }
    assert_eq!(w.set_as(&agent("nobody"), "solo", checked()), Err(Refusal::UnknownCaller(id("nobody"))));
    assert_eq!(w.step(|engine| engine.report(&Caller::Check, ReportKind::Done, "")), Err(Refusal::FromCheck));
}

#[test]
fn an_agent_lists_its_own_and_its_tasks_goals_whoever_set_them() {
    let mut w = World::new();
    let g = w.working("task", checked());
    assert_eq!(
        ["task", "lead", "solo"].map(|name| Engine::access(&agent(name), w.goal(g)) != Access::Nothing),
        [true, true, false]
    );
}

#[test]
fn a_task_cannot_keep_control_by_setting_its_leads_goal_first() {
    let mut w = World::new();
    w.prompt("task");
    w.set_as(&agent("task"), "task", checked()).unwrap();
    let g = w.set_as(&agent("lead"), "task", checked()).unwrap();
    assert_eq!(w.clear(&agent("task"), g), Err(Refusal::NotYourGoal(g)));
}

#[test]
fn terms_that_a_person_edited_are_the_persons() {
    let mut w = World::new();
    let g = w.set_as(&agent("solo"), "solo", checked()).unwrap();
    w.edit(&Person, g, Options { sandbox: Some(SandboxChoice::None), ..Options::default() }).unwrap();
    assert_eq!(w.edit(&agent("solo"), g, unchecked()), Err(Refusal::NotYourGoal(g)));
}

#[test]
fn what_a_person_paused_no_agent_starts_again() {
    let mut w = World::new();
    let me = agent("solo");
    let g = w.set_as(&me, "solo", checked()).unwrap();
    w.pause(&me, g).unwrap();
    w.pause(&Person, g).unwrap();
    let refused = Err(Refusal::PausedForPerson(g));
    assert_eq!(w.resume(&me, g), refused);
    assert_eq!(w.clear(&me, g), refused);
    assert_eq!(w.set_as(&me, "solo", unchecked()).map(drop), refused);
}

#[test]
fn only_a_person_widens_a_sandbox_or_passes_a_secret() {
    let mut w = World::new();
    let g = w.set_as(&agent("solo"), "solo", checked()).unwrap();
    let unconfined = Options { sandbox: Some(SandboxChoice::None), ..checked() };
    for options in [unconfined, Options { env: Some(vec!["API_KEY".into()]), ..checked() }] {
        assert!(matches!(w.set_as(&agent("solo"), "solo", options.clone()), Err(Refusal::PersonOnly(_))));
        assert!(matches!(w.edit(&agent("solo"), g, options), Err(Refusal::PersonOnly(_))));
    }
}

#[test]
fn a_check_gets_no_more_rights_than_the_agent_unless_a_person_says_so() {
    let (own, in_own) = (AgentSandbox::Host("read-only".into()), CheckSandbox::Host("read-only".into()));
    for (setter, choice, sandbox, expected) in [
        (Person, SandboxChoice::Agent, &own, &in_own),
        (Person, SandboxChoice::None, &own, &CheckSandbox::None),
        (Person, SandboxChoice::Workspace, &own, &CheckSandbox::Workspace),
        (agent("solo"), SandboxChoice::Workspace, &own, &in_own),
        (agent("solo"), SandboxChoice::Workspace, &AgentSandbox::None, &CheckSandbox::Workspace),
    ] {
        let mut w = World::new();
        w.log("solo", Event::Rights { sandbox: sandbox.clone(), asks_first: false });
        let g = w.set_as(&setter, "solo", Options { sandbox: Some(choice), ..checked() }).unwrap();
        assert_eq!(&w.rounds[&g].sandbox, expected, "{setter:?} {choice:?}");
    }
}

#[test]
fn the_check_of_an_agent_that_must_ask_first_waits_for_a_person_each_time_it_changes() {
    let mut w = World::new();
    let lead = agent("lead");
    w.log("lead", Event::Rights { sandbox: AgentSandbox::None, asks_first: true });
    let g = w.set_as(&lead, "task", checked()).unwrap();
    w.expect(g, Paused, "may not run commands unasked");
    assert_eq!(w.resume(&lead, g), Err(Refusal::PausedForPerson(g)));
    assert_eq!((w.rounds_started, w.notices()), (0, vec![Paused]));
    w.resume(&Person, g).unwrap();
    w.edit(&lead, g, Options { checks: Some(vec!["./other".into()]), ..Options::default() }).unwrap();
    w.expect(g, Paused, "unasked");
    assert_eq!((w.rounds_started, w.rounds.len()), (1, 0));
}

#[test]
fn an_agent_cannot_keep_itself_going_with_goal_after_goal() {
    let mut w = World::new();
    w.prompt("solo");
    let refusal = (0..100).find_map(|n| {
        let set = w.set_as(&agent("solo"), "solo", Options { text: Some(format!("step {n}")), ..checked() });
        let Ok(g) = set else { return set.err() };
        w.finish("solo");
        w.exits(g, 1);
        w.take_up("solo");
        None
    });
    assert_eq!(refusal, Some(Refusal::TooManyOwnGoals(20)));
}

#[test]
fn an_agent_may_set_itself_a_goal_for_each_of_its_users_requests() {
    let mut w = World::new();
    for _ in 0..30 {
        w.prompt("solo");
        let g = w.set_as(&agent("solo"), "solo", checked()).unwrap();
        w.finish("solo");
        w.exits(g, 0);
    }
    assert_eq!(w.notices(), [Met; 30]);
}
