//! The command line: names, output, exit codes and bad input.

use lookout_tests::{Host, Jsonl, Lookout, Process, Scratch, Text, World, wait_until};
use serde_json::json;

type W = World<Jsonl>;

#[test]
fn a_command_with_no_service_says_how_to_start_one() {
    let lookout = Lookout::new(&Scratch::default(), "");
    let commands: [&[&str]; 5] = [&["status"], &["agents"], &["list"], &["set", "a1", "it works"], &["pause", "g1"]];
    for command in commands {
        let outcome = lookout.run(command).exits(1);
        (outcome.stderr + &outcome.stdout).has("serve");
    }
}

#[test]
fn a_bad_flag_or_value_is_a_usage_error_that_names_it() {
    let w = W::start();
    let cases = [
        ["--chekc", "true", "--check"],
        ["--max-time", "soonish", "soonish"],
        ["--poll", "99999999999999999999d", "--poll"],
        ["--max-tokens", "lots", "lots"],
        ["--max-cost", "NaN", "--max-cost"],
        ["--max-turns", "0", "max-turns"],
        ["--pending-exit", "0", "pending-exit"],
        ["--sandbox", "jail", "workspace"],
        ["--check", " ", "check"],
    ];
    for [flag, value, named] in cases {
        w.lookout.run(&["set", &w.agent.id, "it works", flag, value]).exits(2).stderr.has(named);
    }
    w.lookout.run(&["set", &w.agent.id, ""]).exits(2).stderr.has("empty");
    w.lookout.run(&["set", &w.agent.id, &"x".repeat(17_000)]).exits(2).stderr.has("16 KiB");
    assert!(w.lookout.list(&["list", "--all"]).is_empty());
}

#[test]
fn durations_and_amounts_are_taken_as_people_type_them() {
    let w = W::start();
    w.host.prompt(&w.agent, "get to work");
    let same = [
        ["--max-time", "90", "1m30s"],
        ["--max-time", "10 min", "600s"],
        ["--max-time", "2d", "48h"],
        ["--max-tokens", "1.5M", "1500k"],
        ["--max-cost", "$5.50", "5.5"],
    ];
    for [flag, one, other] in same {
        w.set_on(&w.agent, &[flag, one]).with("duplicate", false);
        w.set_on(&w.agent, &[flag, other]).with("duplicate", true);
    }
}

#[test]
fn an_agent_is_found_by_id_name_or_prefix_and_an_ambiguous_one_lists_the_candidates() {
    let w = W::start();
    for (id, name) in [("b7c1", "fix"), ("b7d2", "fix"), ("c9", "docs")] {
        w.host.log(&json!({"event": "agent_created", "agent": id, "name": name, "cwd": w.scratch.folder(id)}));
    }
    for (typed, id) in [("team:b7c1", "team:b7c1"), ("b7c1", "team:b7c1"), ("docs", "team:c9"), ("b7d", "team:b7d2")] {
        w.lookout.goal(&["set", typed, "it works"]).with("agent", id);
    }
    for ambiguous in ["fix", "b7"] {
        w.lookout.run(&["set", ambiguous, "it works"]).refused().has("b7c1").has("b7d2");
    }
    w.lookout.run(&["set", "ghost", "it works"]).refused().has("ghost").has("lookout agents");
    w.lookout.run(&["set", ".", "it works"]).refused().has("lookout agents");
    w.lookout.run(&["show", "g99"]).refused().has("g99");
}

#[test]
fn a_goal_stays_with_its_agent_when_the_name_is_reused() {
    let w = W::start();
    let goal = w.set_busy(&["--check", &w.gate.check]);
    let namesake = w.another_agent("project");
    w.host.prompt(&namesake, "something else");
    w.host.reply(&namesake, "Done.");
    w.barrier();
    w.lookout.show(&goal).with("turns", 0).with("tokens", 0);
    assert_eq!(w.gate.runs(), 0);
}

#[test]
fn agents_are_listed_newest_first_with_lead_folder_state_and_goal() {
    let w = W::start();
    let task = w.host.create_task(&w.agent, "fix");
    w.host.prompt(&task, "get to work");
    let goal = w.set_on(&task, &[]).id();
    let agents = w.lookout.list(&["agents"]);
    let expected =
        json!({"id": task.id, "name": "fix", "lead": w.agent.id, "folder": task.folder, "state": "busy", "goal": goal});
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(agents[0][field], *value, "{field} of {}", agents[0]);
    }
    assert_eq!((agents.len(), &agents[1]["state"]), (2, &json!("idle")));
}

#[test]
fn list_shows_open_goals_and_all_shows_ended_ones_too() {
    let w = W::start();
    let old = w.set_busy(&["--check", "false"]);
    let new = w.set(&["--check", "exit 2"]);
    assert_eq!((w.lookout.list(&["list"]).len(), w.lookout.list(&["list", "--all"]).len()), (1, 2));
    w.lookout.run(&["list"]).ok().stdout.has(&new).lacks("cleared");
    w.lookout.run(&["list", "--all"]).ok().stdout.has(&old).has("cleared");
    w.lookout.show("project").with("id", new);
}

#[test]
fn repeating_pause_resume_or_clear_succeeds_but_a_cleared_goal_is_final() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "false"]);
    for (command, status) in [("pause", "paused"), ("resume", "active"), ("clear", "cleared")] {
        w.lookout.goal(&[command, &goal]).with("status", status);
        w.lookout.goal(&[command, &goal]).with("status", status);
    }
    w.lookout.run(&["resume", &goal]).refused().has("lookout set");
    w.lookout.run(&["edit", &goal, "--max-turns", "9"]).refused();
}

#[test]
fn wait_waits_through_a_pause_and_has_its_own_timeout() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "true"]);
    let mut waiting = w.lookout.spawn(&["wait", &goal]);
    w.lookout.run(&["pause", &goal]).ok();
    w.lookout.run(&["wait", &goal, "--timeout", "200ms"]).exits(124);
    assert!(waiting.is_running());
    w.lookout.run(&["resume", &goal]).ok();
    w.work();
    waiting.finish().ok();
}

#[test]
fn set_says_when_only_the_agents_report_decides() {
    let w = W::start();
    w.lookout.run(&["set", &w.agent.id, "it reads well"]).ok().stdout.has("report");
}

#[test]
fn only_an_agent_with_a_goal_can_report() {
    let w = W::start();
    w.lookout.run(&["report", "done", "all good"]).refused().has("--as");
    w.lookout.run(&["report", "done", "all good", "--as", &w.agent.id]).refused().has("no open goal");
}

#[test]
fn the_last_forty_notes_are_kept_and_the_last_three_repeated() {
    let w = W::start();
    let goal = w.set_busy(&[]);
    for number in 1..=42 {
        w.lookout.run(&["report", "progress", &format!("<note {number}>"), "--as", &w.agent.id]).ok();
    }
    w.work();
    w.turn().has("<note 40>").has("<note 42>").lacks("<note 39>");
    w.lookout.show(&goal)["notes"].to_string().has("<note 3>").lacks("<note 2>");
}

#[test]
fn show_tells_the_whole_story_with_a_row_for_each_turn() {
    let w = W::start();
    let goal = w.set(&["--check", "test -f conftest.py || exit 17"]);
    w.run_turn("touch a b c");
    w.run_turn("touch conftest.py");
    w.lookout.ends(&goal, "met");
    let page = w.lookout.run(&["show", &goal]).ok().stdout;
    page.has("the tests pass").has("met").has("its check exits 0").has("conftest.py").has("280").has("140");

    let rows = w.lookout.show(&goal)["turn_log"].as_array().unwrap().clone();
    let column = |name| rows.iter().map(|row| row[name].clone()).collect::<Vec<_>>();
    assert_eq!(column("tokens"), [140, 140]);
    assert_eq!(column("files_changed"), [3, 1]);
    rows[0].to_string().has(":17");
}

#[test]
fn output_to_a_pipe_has_no_escape_codes_not_even_an_agents() {
    let w = W::start();
    let task = w.host.create_task(&w.agent, "fix\x1b[2J");
    let goal = w.set_on(&task, &["--check", "false"]).id();
    w.host.reply(&task, "GOAL BLOCKED: \x1b]0;title\x07 no disk");
    w.lookout.ends(&goal, "blocked");
    let commands: [&[&str]; 5] = [&["status"], &["agents"], &["list", "--all"], &["show", &goal], &["wait", &goal]];
    for command in commands {
        let outcome = w.lookout.run(command);
        assert!(!outcome.stdout.is_empty(), "{outcome:?}");
        (outcome.stdout + &outcome.stderr).lacks("\x1b");
    }
    w.lookout.json(&["status"]).to_string().has("team");
}

#[test]
fn logs_follows_a_running_check() {
    let w = W::start();
    let goal = w.set_and_reach_check(&[]);
    let following = Process::start(&mut w.lookout.command(&["logs", &goal, "-f"]));
    wait_until("the first run's output", || following.stdout().contains("output of run 1"));
    w.gate.exit(1, 1);
    w.work();
    wait_until("the second run's output", || following.stdout().contains("output of run 2"));
}
