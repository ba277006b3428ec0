//! Who may change which goal, by the command line and by MCP.

use lookout_tests::{Agent, Host, Jsonl, Mcp, Process, Text, World, quoted, read};
use serde_json::json;

type W = World<Jsonl>;

/// The world's agent is the lead, and has given its busy task a goal that fails.
fn team() -> (W, Agent, String) {
    let w = W::start();
    let task = w.host.create_task(&w.agent, "fix");
    w.host.prompt(&task, "get to work");
    let goal = w.set_on(&task, &["--check", "false", "--as", &w.agent.id]).id();
    (w, task, goal)
}

#[track_caller]
fn assert_powerless(w: &W, caller: &Agent, task: &Agent, goal: &str) {
    let commands: [&[&str]; 5] = [
        &["clear", goal],
        &["pause", goal],
        &["edit", goal, "--check", "true"],
        &["edit", goal, "--max-turns", "1000"],
        &["set", &task.id, "something easy", "--check", "true"],
    ];
    for command in commands {
        w.lookout.run(&[command, &["--as", &caller.id]].concat()).refused();
    }
    let mut mcp = Mcp::as_agent(&w.lookout, caller);
    for action in ["clear", "pause"] {
        mcp.call("goal", json!({"action": action, "task": task.id})).unwrap_err();
    }
    mcp.call("goal", json!({"action": "set", "task": task.id, "done_when": "easy", "check": "true"})).unwrap_err();
    w.lookout.show(&task.id).with("id", goal).with("status", "active").with("checks", vec!["false"]);
}

#[test]
fn a_task_cannot_change_the_goal_that_its_lead_gave_it() {
    let (w, task, goal) = team();
    assert_powerless(&w, &task, &task, &goal);
    Mcp::as_agent(&w.lookout, &task).call("goal", json!({"action": "clear"})).unwrap_err().has("blocked");
}

#[test]
fn a_stranger_and_a_sibling_can_change_nothing() {
    let (w, task, goal) = team();
    assert_powerless(&w, &w.another_agent("elsewhere"), &task, &goal);
    assert_powerless(&w, &w.host.create_task(&w.agent, "sibling"), &task, &goal);
}

#[test]
fn an_unknown_caller_is_not_taken_for_a_person() {
    let (w, task, goal) = team();
    assert_powerless(&w, &Agent { id: "team:nobody".into(), ..task.clone() }, &task, &goal);
    Process::start(w.lookout.command(&["clear", &goal]).env("CODEX_THREAD_ID", "nobody")).finish().refused();
    let mut anonymous = Mcp::start(&mut w.lookout.command(&["mcp"]));
    anonymous.call("goal", json!({"action": "clear", "task": task.id})).unwrap_err();
    w.lookout.show(&goal).with("status", "active");
}

#[test]
fn authority_goes_by_the_creators_id_and_not_its_name() {
    let (w, task, goal) = team();
    let namesake = w.another_agent("project");
    assert_powerless(&w, &namesake, &task, &goal);
}

#[test]
fn a_lead_may_replace_what_its_task_set_but_not_what_a_person_set() {
    let w = W::start();
    let task = w.host.create_task(&w.agent, "fix");
    w.host.prompt(&task, "get to work");
    let own = w.set_on(&task, &["--check", "true", "--as", &task.id]).id();
    w.set_on(&task, &["--check", "exit 2", "--as", &w.agent.id]);
    w.lookout.show(&own).with("status", "cleared");

    let persons = w.set_on(&task, &["--check", "false"]).id();
    assert_powerless(&w, &w.agent, &task, &persons);
}

#[test]
fn an_agent_lists_its_own_and_its_tasks_goals_only() {
    let (w, _, goal) = team();
    let stranger = w.another_agent("elsewhere");
    w.lookout.goal(&["set", &stranger.id, "a private matter"]);
    let listed = w.lookout.list(&["list", "--as", &w.agent.id]);
    assert_eq!(listed.iter().map(|goal| &goal["id"]).collect::<Vec<_>>(), [&goal]);
    Mcp::as_agent(&w.lookout, &w.agent).call("goal", json!({"action": "list"})).unwrap().has(&goal).lacks("private");
}

#[test]
fn only_a_person_widens_what_a_check_gets() {
    let w = W::start();
    for [flag, value] in [["--sandbox", "none"], ["--env", "HOME"]] {
        let set = ["set", ".", "it works", "--check", "true", flag, value, "--as", &w.agent.id];
        w.lookout.run(&set).refused().has(flag);
    }
}

#[test]
fn a_process_that_descends_from_a_check_reads_goals_but_changes_none() {
    let w = W::start();
    let (lookout, out) = (w.lookout.in_shell(), w.scratch.path("attempts"));
    let agent = &w.agent.id;
    let attempts = [
        format!("{lookout} show {agent}"),
        format!("{lookout} clear {agent}"),
        format!("env -i {lookout} clear {agent}"),
        format!("env -i setsid -w {lookout} edit {agent} --check true"),
        format!("{lookout} report blocked why --as {agent}"),
    ];
    let check: String = attempts.iter().map(|attempt| format!("{attempt}; echo $? >>{}; ", quoted(&out))).collect();
    let goal = w.set(&["--check", &format!("{check}false")]);
    w.turn();
    assert_eq!(read(out), "0\n1\n1\n1\n1\n");
    w.lookout.show(&goal).with("status", "active");
}

#[test]
fn the_server_offers_the_two_documented_tools() {
    let w = W::start();
    let tools = Mcp::as_agent(&w.lookout, &w.agent).request("tools/list", json!({}))["tools"].clone();
    let mut names: Vec<_> = tools.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect();
    names.sort_unstable();
    assert_eq!(names, ["goal", "goal_report"]);
    tools.to_string().has("upcoming").has("done_when").has("budget_tokens");
}

#[test]
fn a_lead_controls_its_tasks_goal_by_name_and_the_task_reports() {
    let (w, task, goal) = team();
    let mut lead = Mcp::as_agent(&w.lookout, &w.agent);
    lead.call("goal", json!({"action": "pause", "task": "fix"})).unwrap();
    w.lookout.show(&goal).with("status", "paused");
    lead.call("goal", json!({"action": "resume", "task": "fix"})).unwrap();

    Mcp::as_agent(&w.lookout, &task).call("goal_report", json!({"status": "blocked", "note": "no disk"})).unwrap();
    w.host.reply(&task, "Sorry.");
    w.lookout.ends(&goal, "blocked").with("note", "no disk");
}

#[test]
fn an_upcoming_goal_binds_to_the_leads_next_task_of_that_name() {
    let w = W::start();
    let set = json!({"action": "set", "upcoming": true, "task": "fix", "done_when": "it works", "check": "false"});
    Mcp::as_agent(&w.lookout, &w.agent).call("goal", set).unwrap();
    w.host.create_task(&w.another_agent("elsewhere"), "fix");
    w.host.create_task(&w.agent, "docs");
    w.lookout.show("g1").with("agent", ());

    let task = w.host.create_task(&w.agent, "fix");
    w.host.prompt(&task, "get to work");
    w.host.reply(&task, "Done already.");
    w.host.turn(&task).has("it works");
    w.lookout.show("g1").with("agent", task.id.as_str()).with("turns", 1);
}

#[test]
fn bad_arguments_and_a_stopped_service_are_tool_errors_that_say_why() {
    let w = W::start();
    let mut mcp = Mcp::as_agent(&w.lookout, &w.agent);
    mcp.call("goal", json!({"action": "set", "check": "true"})).unwrap_err().has("done_when");
    mcp.call("goal", json!({"action": "set", "task": "ghost", "done_when": "x"})).unwrap_err().has("ghost");
    mcp.call("goal_report", json!({"status": "done", "note": "x"})).unwrap_err().has("no open goal");
    w.lookout.stop();
    mcp.call("goal", json!({"action": "list"})).unwrap_err().has("lookout serve");
    w.lookout.start();
    mcp.call("goal", json!({"action": "list"})).unwrap();
}
