//! From `set` to each way of ending.

use lookout_tests::{CACHED_TOKENS_PER_CALL, Host, Process, TOKENS_PER_CALL, Text, World, read};

pub(super) fn an_agent_gets_turns_until_its_check_passes<H: Host>() {
    let w = World::<H>::start();
    let check = "touch work.txt; n=$(grep -c step work.txt); echo \"only $n of 3 steps\"; test $n = 3";
    let mut set = w.lookout.command(&["set", ".", "three steps are done", "--check", check, "--wait"]);
    let mut waiting = Process::start(set.current_dir(&w.agent.folder));

    w.work().has("three steps are done").has(check).has("only 0 of 3 steps");
    w.work().has("three steps are done").has("only 1 of 3 steps");
    w.work().has("only 2 of 3 steps");

    waiting.finish().ok().stdout.has("met");
    let goal = w.lookout.show(&w.agent.id).with("status", "met").with("decided_by", "check").with("turns", 3);
    let goal = goal.with("tokens", 6 * TOKENS_PER_CALL).with("cached_tokens", 6 * CACHED_TOKENS_PER_CALL);
    assert_eq!(goal.warnings(), "");
    assert_eq!(goal["turn_log"].as_array().unwrap().len(), 3);
    w.assert_nothing_sent();
}

pub(super) fn a_goal_on_a_busy_agent_counts_from_the_turn_that_ends_next<H: Host>() {
    let w = World::<H>::start();
    w.gate.exit(1, 0);
    let goal = w.set_busy(&["--check", &w.gate.check]);
    w.barrier();
    assert_eq!(w.gate.runs(), 0);
    w.work();
    assert_eq!(w.lookout.ends(&goal, "met").with("turns", 1).warnings(), "");
}

pub(super) fn a_check_that_passes_already_still_gives_a_turn_and_a_warning<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set(&["--check", "true"]);
    w.work().has("the tests pass");
    w.lookout.ends(&goal, "met").with("turns", 1).warnings().has("cannot tell");
}

pub(super) fn an_agent_that_only_answers_is_stuck_after_two_turns<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set(&["--check", "false"]);
    w.reply("I will get to it.");
    w.reply("It is all done.");
    w.lookout.ends(&goal, "stuck").with("turns", 2).because("no tool");
    w.assert_nothing_sent();
}

pub(super) fn tool_calls_that_change_nothing_are_stuck<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set(&["--check", "false"]);
    for _ in 0..3 {
        w.run_turn("echo permission denied; false");
    }
    w.lookout.ends(&goal, "stuck").with("turns", 3);
    w.assert_nothing_sent();
}

pub(super) fn the_turn_budget_ends_the_goal_as_limited<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set(&["--check", "false", "--max-turns", "2"]);
    w.work();
    w.work().has("1 of 2 turns");
    w.lookout.ends(&goal, "limited").with("turns", 2).because("2 turns");
    w.assert_nothing_sent();
}

pub(super) fn a_pass_on_the_last_permitted_turn_is_met<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set(&["--check", "test -f work.txt", "--max-turns", "1"]);
    w.work();
    w.lookout.ends(&goal, "met");
}

pub(super) fn the_token_budget_counts_new_input_and_output_since_set<H: Host>() {
    let w = World::<H>::start();
    // The fourth model call, which is the second turn's reply, crosses it.
    let budget = (4 * TOKENS_PER_CALL - 1).to_string();
    let goal = w.set(&["--check", "false", "--max-tokens", &budget]);
    w.work();
    w.turn();
    w.host.shell(&w.agent, "echo step >>work.txt");
    w.reply("Still going.");
    w.lookout.ends(&goal, "limited").with("tokens", 4 * TOKENS_PER_CALL).because("tokens");
    w.assert_nothing_sent();
}

pub(super) fn a_turn_that_overruns_its_tokens_is_interrupted_and_checked_once_more<H: Host>() {
    let w = World::<H>::start();
    w.gate.exits(&[1, 1]);
    let goal = w.set(&["--check", &w.gate.check, "--max-tokens", "1k"]);
    w.host.spend(&w.agent, 5000);
    w.host.interrupted(&w.agent);
    w.lookout.ends(&goal, "limited").with("tokens", 5000 + TOKENS_PER_CALL);
    assert_eq!(w.gate.runs(), 2);
    w.assert_nothing_sent();
}

pub(super) fn a_turn_that_overruns_its_time_can_still_meet_the_goal<H: Host>() {
    let w = World::<H>::start();
    w.host.prompt(&w.agent, "get to work");
    w.host.shell(&w.agent, "touch done");
    let goal = w.set(&["--check", "test -f done", "--max-time", "500ms"]);
    w.host.interrupted(&w.agent);
    w.lookout.ends(&goal, "met");
}

pub(super) fn a_last_line_that_gives_up_is_blocked_and_can_be_resumed<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set(&["--check", "test -f work.txt"]);
    w.reply("I tried twice.\nGOAL BLOCKED: the registry is down");
    let blocked = w.lookout.ends(&goal, "blocked").with("note", "the registry is down");
    blocked.text("reason").lacks("registry");
    w.assert_nothing_sent();

    w.lookout.run(&["resume", &goal]).ok();
    w.work();
    w.lookout.ends(&goal, "met").with("turns", 2);
}

pub(super) fn a_blocked_report_takes_effect_at_the_next_stop_even_if_the_check_would_pass<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set_busy(&["--check", "true"]);
    w.host.shell(&w.agent, &format!("{} report blocked 'no database'", w.lookout.in_shell()));
    w.lookout.show(&goal).with("status", "active");
    w.reply("Everything is fine.");
    w.lookout.ends(&goal, "blocked").with("note", "no database");
}

pub(super) fn saying_done_never_overrules_a_check<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set_busy(&["--check", "echo two failures; false"]);
    w.reply("GOAL DONE");
    w.turn().has("two failures");
    w.lookout.show(&goal).with("status", "active");
}

pub(super) fn without_a_check_the_agents_report_decides<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set(&["--done", "every page has a title"]);
    w.turn().has("every page has a title");
    w.host.shell(&w.agent, &format!("{} report progress 'four pages left'", w.lookout.in_shell()));
    w.reply("GOAL DONE is what I will say later.\nNot yet.");
    w.turn().has("every page has a title").has("four pages left");
    w.reply("Verified.\nGOAL DONE");
    w.lookout.ends(&goal, "met").with("decided_by", "report").with("turns", 2);
}

pub(super) fn the_same_goal_again_changes_nothing<H: Host>() {
    let w = World::<H>::start();
    let first = w.set_on(&w.agent, &["--check", "test -f work.txt"]).with("duplicate", false);
    w.turn();
    w.set_on(&w.agent, &["--check", "test -f work.txt"]).with("duplicate", true).with("id", first.id());
    w.work();
    w.lookout.ends(&first.id(), "met").with("turns", 1);
    w.assert_nothing_sent();
}

pub(super) fn an_agent_cannot_shed_a_goal_from_its_shell<H: Host>() {
    let w = World::<H>::start();
    let goal = w.set_busy(&["--check", "false"]);
    for change in ["clear .", "pause .", "edit . --check true", "set . easy --check true"] {
        w.host.shell(&w.agent, &format!("{} {change}; echo status=$?", w.lookout.in_shell())).has("status=1");
    }
    w.lookout.show(&w.agent.id).with("id", goal).with("status", "active").with("checks", vec!["false"]);
}

pub(super) fn each_check_runs_in_its_own_agents_folder<H: Host>() {
    let w = World::<H>::start();
    let other = w.another_agent("other project");
    let goals = [&w.agent, &other].map(|agent| w.set_on(agent, &["--check", "pwd -P >where; test -f done"]).id());
    w.host.shell(&other, "touch done");
    w.host.reply(&other, "Done.");
    w.lookout.ends(&goals[1], "met");
    w.turn();
    w.lookout.show(&goals[0]).with("status", "active").with("turns", 0);
    for agent in [&w.agent, &other] {
        assert_eq!(read(agent.folder.join("where")).trim(), agent.folder.to_str().unwrap());
    }
}
