//! Turns, tokens, cost and working time.

use crate::world::*;

fn tokens(max: u64) -> Options {
    Options { max_tokens: Some(Tokens(max)), ..checked() }
}

#[test]
fn tokens_are_new_input_plus_output_with_cached_input_apart() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    w.log("solo", Event::Usage { turn: w.turn("solo").into(), spend: Spend::new(900, 800, 40, Some(0.01)) });
    w.restart();
    assert_eq!(
        w.usage(g),
        Usage {
            tokens: Tokens(140),
            cached_tokens: Tokens(800),
            cost: Some(Money::from_dollars(0.01)),
            ..Usage::default()
        }
    );
}

#[test]
fn a_lead_pays_for_its_tasks_and_theirs() {
    let mut w = World::new();
    w.create("helper", Some("task"));
    let (lead, task) = (w.working("lead", checked()), w.working("task", checked()));
    w.prompt("helper");
    w.prompt("solo");
    [("lead", 1), ("task", 20), ("helper", 300), ("solo", 4000)].into_iter().for_each(|(name, n)| w.spend(name, n));
    assert_eq!((w.usage(lead).tokens.0, w.usage(task).tokens.0), (321, 320));
}

#[test]
fn a_cycle_of_leads_in_a_bad_log_charges_once() {
    let mut w = World::new();
    w.create("lead", Some("task"));
    let g = w.working("lead", checked());
    w.spend("lead", 5);
    assert_eq!(w.usage(g).tokens.0, 5);
}

#[test]
fn tasks_that_spend_the_budget_end_the_wait_for_them() {
    let mut w = World::new();
    w.prompt("task");
    let g = w.checking("lead", tokens(100));
    w.exits(g, 1);
    w.spend("task", 100);
    w.exits(g, 1);
    w.expect(g, Limited, "100 tokens");
}

#[test]
fn crossing_a_budget_interrupts_the_turn_and_runs_a_last_check() {
    type Cross = fn(&mut World);
    let crossings: [(Options, Cross, &str); 3] = [
        (tokens(200_000), |w| w.spend("solo", 200_000), "200k tokens"),
        (
            Options { max_cost: Some(Money::from_dollars(5.5)), ..checked() },
            |w| w.log("solo", Event::Usage { turn: w.turn("solo").into(), spend: Spend::new(1, 0, 1, Some(6.0)) }),
            "$5.50",
        ),
        (Options { max_time: Some(HOUR), ..checked() }, |w| w.wait(HOUR), "1h of working time"),
    ];
    for (options, cross, amount) in crossings {
        for (code, status, reason) in [(1, Limited, amount), (0, Met, "exits 0")] {
            let mut w = World::new();
            let g = w.working("solo", options.clone());
            cross(&mut w);
            assert_eq!(w.interrupts(), ["1"]);
            w.restart();
            w.end("solo", Outcome::Interrupted);
            w.exits(g, code);
            w.expect(g, status, reason);
        }
    }
}

#[test]
fn a_host_that_cannot_interrupt_gets_the_last_check_all_the_same() {
    let mut w = World::on(Capabilities { interrupts: false, ..CAN_DO_ALL });
    let g = w.working("solo", tokens(10));
    w.spend("solo", 10);
    w.wait(10 * SECOND);
    w.exits(g, 1);
    w.expect(g, Limited, "");
    assert!(w.interrupts().is_empty());
}

#[test]
fn a_failed_turn_on_a_spent_budget_is_not_retried() {
    let mut w = World::new();
    let g = w.working("solo", tokens(10));
    w.spend("solo", 10);
    w.end("solo", failure(Failure::UsageLimit { retry_at: Some(START + HOUR) }));
    w.exits(g, 1);
    w.expect(g, Limited, "");
}

#[test]
fn time_is_working_time() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    w.wait(5 * MINUTE);
    w.pause(&Person, g).unwrap();
    w.wait(HOUR);
    w.resume(&Person, g).unwrap();
    w.log("solo", Event::Approval(true));
    w.wait(HOUR);
    w.log("solo", Event::Approval(false));
    w.crash_for(HOUR);
    w.reading(Reading::Current);
    w.finish("solo");
    w.wait(7 * MINUTE);
    w.exits(g, 75);
    w.wait(HOUR);
    assert_eq!(w.usage(g).time, 12 * MINUTE);
}

#[test]
fn a_night_of_suspend_spends_no_time_budget() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    w.service.now = w.service.now + 12 * HOUR;
    w.wait(Duration::ZERO);
    w.expect(g, Active, "working");
    assert!(w.usage(g).time <= MINUTE);
}

#[test]
fn a_budget_that_the_host_cannot_measure_is_refused_unless_it_is_only_a_default() {
    let mut w = World::on(Capabilities { tokens: false, cost: false, ..CAN_DO_ALL });
    let g = w.working("solo", checked());
    for options in [tokens(5), Options { max_cost: Some(Money { nanodollars: 5 }), ..checked() }] {
        assert!(matches!(w.set_as(&Person, "solo", options.clone()), Err(Refusal::Unmeasurable { .. })));
        assert!(matches!(w.edit(&Person, g, options.clone()), Err(Refusal::Unmeasurable { .. })));
        assert_eq!(w.service.engine.spec_for("h", &options, &checked()).limits, Limits::default());
    }
}

fn limited_after_two_turns(w: &mut World) -> GoalId {
    let g = w.checking("solo", Options { max_turns: Some(2), ..checked() });
    w.exits(g, 1);
    w.work("solo");
    w.exits(g, 1);
    w.expect(g, Limited, "2 turns");
    g
}

#[test]
fn resuming_on_a_spent_budget_names_both_ways_on() {
    let mut w = World::new();
    let g = limited_after_two_turns(&mut w);
    let refusal = w.resume(&Person, g).unwrap_err().to_string();
    assert!(refusal.contains("lookout edit g1 --max-turns") && refusal.contains("--reset-budget"), "{refusal}");
    w.edit(&Person, g, Options { max_turns: Some(3), ..Options::default() }).unwrap();
    w.expect(g, Limited, "");
    w.resume(&Person, g).unwrap();
    w.exits(g, 1);
    assert!(w.continuation().contains("1 of 3 turns"));
}

#[test]
fn a_reset_grants_the_same_again_and_the_totals_never_go_down() {
    let mut w = World::new();
    let g = limited_after_two_turns(&mut w);
    w.reset_budget(&Person, g).unwrap();
    assert_eq!(w.usage(g).turns, 2);
    for _ in 0..2 {
        w.exits(g, 1);
        w.work("solo");
    }
    w.exits(g, 1);
    w.expect(g, Limited, "2 turns");
    assert_eq!(w.usage(g).turns, 4);
}

#[test]
fn a_budget_that_is_lowered_in_mid_turn_applies_at_once_and_one_that_is_raised_carries_on() {
    let mut w = World::new();
    let g = w.working("solo", checked());
    w.spend("solo", 50);
    w.edit(&Person, g, tokens(10)).unwrap();
    assert_eq!(w.interrupts().len(), 1);
    w.edit(&Person, g, tokens(1000)).unwrap();
    w.end("solo", Outcome::Interrupted);
    w.exits(g, 1);
    assert!(w.continuation().contains("950 tokens"));
}
