//! Budgets beyond those that the conformance suite spends.

use lookout_tests::{Host, Jsonl, TOKENS_PER_CALL, Text, World};
use serde_json::json;

type W = World<Jsonl>;

#[test]
fn set_shows_the_finite_defaults() {
    let w = W::start();
    w.lookout.run(&["set", &w.agent.id, "it works", "--check", "false"]).ok().stdout.has("50 turns").has("8h");
    assert_eq!(w.lookout.show("g1")["limits"]["max_turns"], 50);
}

#[test]
fn the_configs_defaults_apply_unless_a_flag_overrides_them() {
    let w = W::configured("[defaults]\nmax_turns = 1\nmax_tokens = \"200k\"\npoll = \"10 min\"");
    let goal = w.set(&["--check", "false"]);
    w.work().has("200k");
    w.lookout.ends(&goal, "limited");
    assert_eq!(w.set_on(&w.agent, &["--max-turns", "7"])["limits"]["max_turns"], 7);
}

#[test]
fn a_spent_budget_is_resumed_only_by_a_reset_or_an_edit_and_totals_never_go_down() {
    let w = W::start();
    let goal = w.set(&["--check", "false", "--max-turns", "1"]);
    w.work();
    w.lookout.ends(&goal, "limited");
    w.lookout.run(&["resume", &goal]).refused().has("edit").has("--reset-budget");

    w.lookout.goal(&["resume", &goal, "--reset-budget"]).with("turns", 1);
    w.work();
    w.lookout.ends(&goal, "limited").with("turns", 2);

    w.lookout.run(&["edit", &goal, "--max-turns", "2"]).ok();
    w.lookout.run(&["resume", &goal]).ok();
    w.work();
    w.lookout.ends(&goal, "limited").with("turns", 3).with("tokens", 6 * TOKENS_PER_CALL);
}

#[test]
fn resume_is_refused_while_a_newer_goal_is_open() {
    let w = W::start();
    let old = w.set(&["--check", "false", "--max-turns", "1"]);
    w.work();
    w.lookout.ends(&old, "limited");
    let new = w.set(&["--check", "exit 2"]);
    w.lookout.run(&["resume", &old, "--reset-budget"]).refused().has(&new);
}

#[test]
fn a_turn_that_overruns_its_cost_is_interrupted_and_the_overshoot_shown() {
    let w = W::start();
    let goal = w.set(&["--check", "false", "--max-cost", "$0.50"]);
    w.host.log_in_turn(&w.agent, "usage", json!({"input_tokens": 1, "output_tokens": 1, "cost_usd": 0.75}));
    w.host.interrupted(&w.agent);
    w.lookout.ends(&goal, "limited").with("cost_usd", 0.75).because("$0.50");
}

#[test]
fn a_turn_that_ignores_the_interrupt_gets_its_last_check_anyway() {
    let w = W::start();
    w.gate.exit(1, 1);
    let goal = w.set_busy(&["--check", &w.gate.check, "--max-tokens", "1k"]);
    w.host.spend(&w.agent, 5000);
    w.lookout.ends(&goal, "limited");
    assert_eq!((w.gate.runs(), w.host.messages(&w.agent, "interrupt").len()), (1, 1));
}

#[test]
fn a_budget_includes_the_agents_tasks_and_theirs() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "false", "--max-tokens", "1k"]);
    let task = w.host.create_task(&w.agent, "helper");
    let subtask = w.host.create_task(&task, "helpers-helper");
    for agent in [&w.another_agent("elsewhere"), &task, &subtask] {
        w.host.prompt(agent, "help");
        w.host.spend(agent, 500);
    }
    w.host.interrupted(&w.agent);
    w.lookout.ends(&goal, "limited").with("tokens", 2 * (500 + TOKENS_PER_CALL));
}

#[test]
fn a_spent_budget_stops_the_agents_tasks_and_ends_the_goals_that_it_gave_them() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "false", "--max-tokens", "1k"]);
    let task = w.host.create_task(&w.agent, "helper");
    w.host.prompt(&task, "help");
    let given = w.lookout.goal(&["--as", &w.agent.id, "set", &task.id, "it is done", "--check", "false"]).id();
    w.host.spend(&task, 5000);
    w.host.interrupted(&task);
    w.host.interrupted(&w.agent);
    w.lookout.ends(&given, "limited").because("a lead above it");
    w.lookout.ends(&goal, "limited");
    w.lookout.run(&["--as", &w.agent.id, "resume", &given]).refused().has("budget that covers you");
    w.assert_nothing_sent();
    assert!(!w.host.has_work(&task) && w.host.messages(&w.agent, "news").is_empty());
}

#[test]
fn a_deadline_ends_a_wait_and_an_edit_moves_it() {
    let w = W::start();
    w.lookout.run(&["set", &w.agent.id, "x", "--until", "2020-01-01T00:00:00Z"]).exits(2).stderr.has("has passed");
    let goal = w.set(&["--check", "exit 75", "--until", "5s"]);
    w.lookout.ends(&goal, "limited").because("deadline");
    w.lookout.run(&["show", &goal]).ok().stdout.has("lookout edit g1 --until");
    w.lookout.run(&["resume", &goal]).refused().has("--until");
    w.lookout.run(&["edit", &goal, "--until", "1h"]).ok();
    w.lookout.run(&["resume", &goal]).ok();
    w.lookout.reaches(&goal, "waiting");
}

#[test]
fn a_silent_turn_is_interrupted_and_the_goal_carries_on() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "false", "--max-silence", "200ms"]);
    w.host.interrupted(&w.agent);
    w.turn().has("the tests pass");
    w.lookout.show(&goal).with("max_silence_ms", 200);
}
