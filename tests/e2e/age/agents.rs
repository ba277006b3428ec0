//! Idle agents leave memory, are found again by every name, and are forgotten in the end.

use std::collections::BTreeSet;

use lookout_tests::{Agent, Desk, Host, Process, Text, append, wait_until};
use serde_json::json;

use super::{W, rows};

/// More than stay in memory.
const CROWD: u32 = 2500;

/// Logs so many new agents that all idle ones before them are put away.
fn crowd_out(w: &W, prefix: &str) {
    let created = |number| format!("{}\n", json!({"event": "agent_created", "agent": format!("{prefix}{number}")}));
    append(&w.host.events, (0..CROWD).map(created).collect::<String>());
    w.lookout.run(&["status"]).ok();
    wait_until("agents to be put away", || rows(&w.lookout, &format!("idle_agents WHERE id = 'team:{prefix}0'")) == 1);
}

#[track_caller]
fn assert_put_away(w: &W, agent: &Agent) {
    assert_eq!(rows(&w.lookout, &format!("idle_agents WHERE id = '{}'", agent.id)), 1, "{} is in memory", agent.id);
}

#[test]
fn few_agents_stay_in_memory_and_all_are_listed_once() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "test -f done"]);
    crowd_out(&w, "x");
    crowd_out(&w, "y");
    w.lookout.restart();
    assert!(rows(&w.lookout, "agents") <= 2001);
    let listed = w.lookout.list(&["agents"]);
    let ids: BTreeSet<&str> = listed.iter().map(|agent| agent["id"].as_str().unwrap()).collect();
    assert_eq!([listed.len(), ids.len()], [2 * CROWD as usize + 1; 2]);
    let table = w.lookout.run(&["agents"]).ok().stdout;
    assert_eq!((table.lines().count(), table.matches("AGENT").count()), (listed.len() + 1, 1));
    w.run_turn("touch done");
    w.lookout.ends(&goal, "met");
}

#[test]
fn an_agent_that_was_put_away_is_found_by_id_name_start_and_folder() {
    let w = W::start();
    let [by_id, by_name, by_folder] = ["one", "two", "three"].map(|name| w.another_agent(name));
    w.host.log(&json!({"event": "agent_created", "agent": "lengthy-id", "cwd": w.scratch.folder("four")}));
    crowd_out(&w, "x");
    [&by_id, &by_name, &by_folder].into_iter().for_each(|agent| assert_put_away(&w, agent));
    let set = |asked: &str| {
        let mut set = w.lookout.command(&["set", asked, "it works", "--json"]);
        Process::start(set.current_dir(&by_folder.folder)).finish().ok().json()
    };
    let goal = set(&by_id.id);
    assert_eq!([&goal["name"], &goal["folder"]], [&json!("one"), &json!(by_id.folder)]);
    assert_eq!(set("two")["agent"], by_name.id);
    assert_eq!(set("leng")["agent"], "team:lengthy-id");
    assert_eq!(set(".")["agent"], by_folder.id);
}

#[test]
fn the_goal_of_an_agent_that_was_put_away_is_found_and_resumes_under_its_lead() {
    let w = W::start();
    let task = w.host.create_task(&w.agent, "fixer");
    w.host.prompt(&task, "get to work");
    let goal = w.set_on(&task, &["--check", "test -f done", "--as", &w.agent.id]).id();
    w.host.reply(&task, "GOAL BLOCKED: I have no key");
    w.lookout.ends(&goal, "blocked");
    wait_until("the news to be sent", || w.lookout.json(&["status"])["outbox"] == 0);
    // Commands keep their agents in memory for a while, and a restart ends that.
    w.lookout.restart();
    crowd_out(&w, "x");
    [&task, &w.agent].into_iter().for_each(|agent| assert_put_away(&w, agent));

    for asked in ["fixer", &task.id, task.local()] {
        w.lookout.show(asked).with("id", goal.as_str()).with("wakeable", true);
    }
    let here = Process::start(w.lookout.command(&["show", ".", "--json"]).current_dir(&task.folder)).finish();
    assert_eq!(here.ok().json()["id"], goal);
    w.lookout.run(&["resume", "fixer", "--as", &w.agent.id]).ok();
    w.host.shell(&task, "touch done");
    w.host.reply(&task, "Done.");
    wait_until("the lead to hear of it", || w.host.messages(&w.agent, "news").len() == 2);
}

#[test]
fn a_task_that_was_put_away_still_spends_its_leads_budget() {
    let w = W::start();
    let task = w.host.create_task(&w.agent, "helper");
    crowd_out(&w, "x");
    assert_put_away(&w, &task);
    let goal = w.set_busy(&["--check", "false"]);
    w.host.prompt(&task, "help me");
    w.host.spend(&task, 50_000);
    w.lookout.until(&goal, "charged for the task", |goal| goal["tokens"].as_u64().unwrap() >= 50_000);
}

#[test]
fn a_deleted_lead_gets_no_news_of_tasks_that_were_put_away() {
    let w = W::start();
    let tasks = ["one", "two", "three"].map(|name| w.host.create_task(&w.agent, name));
    crowd_out(&w, "x");
    w.host.delete(&w.agent);
    w.host.delete(&tasks[0]);
    w.host.prompt(&tasks[2], "get to work");
    let goal = w.set_on(&tasks[2], &["--check", "true"]).id();
    w.host.reply(&tasks[2], "Done.");
    w.lookout.ends(&goal, "met");
    w.barrier();
    assert!(w.host.messages(&w.agent, "news").is_empty());
    w.lookout.run(&["set", &tasks[0].id, "x"]).refused().has("no agent");
}

#[test]
fn a_long_idle_agent_is_forgotten_unless_it_has_a_goal_that_can_go_on() {
    let w = W::start();
    let [open, blocked, met] = ["open", "blocked", "met"].map(|name| w.another_agent(name));
    for (agent, reply) in [(&open, None), (&blocked, Some("GOAL BLOCKED: no key")), (&met, Some("GOAL DONE"))] {
        w.host.prompt(agent, "get to work");
        w.set_on(agent, &[]);
        reply.inspect(|reply| w.host.reply(agent, reply));
    }
    w.lookout.ends("g2", "blocked");
    w.lookout.ends("g3", "met");
    w.lookout.configure("[history]\nkeep_idle_agents = \"1ms\"");
    w.lookout.restart();
    let listed = || w.lookout.list(&["agents"]).iter().map(|agent| agent["id"].clone()).collect::<Vec<_>>();
    wait_until("two agents to be forgotten", || listed() == [json!(open.id), json!(blocked.id)]);
    w.lookout.show("met").with("id", "g3");
    w.lookout.run(&["resume", "g2"]).ok();
    w.host.turn(&blocked);
}

#[test]
fn a_forgotten_session_leaves_no_cursor() {
    let desk = Desk::default();
    desk.lookout.start();
    let input = json!({"hook_event_name": "UserPromptSubmit", "session_id": "s", "cwd": desk.project});
    Process::with_input(&mut desk.lookout.command(&["hook", "--host", "claude"]), &input.to_string()).finish().ok();
    assert_eq!(rows(&desk.lookout, "cursors WHERE host = 'claude'"), 1);
    desk.lookout.configure("[history]\nkeep_idle_agents = \"1ms\"");
    desk.lookout.restart();
    wait_until("the cursor to go", || rows(&desk.lookout, "cursors WHERE host = 'claude'") == 0);
    assert_eq!(rows(&desk.lookout, "agents") + rows(&desk.lookout, "idle_agents"), 0);
}

#[test]
fn a_long_idle_task_is_not_forgotten_while_a_lead_above_it_has_a_goal() {
    let w = W::start();
    let task = w.host.create_task(&w.host.create_task(&w.agent, "middle"), "bottom");
    w.another_agent("unrelated");
    let goal = w.set_busy(&["--check", "false"]);
    w.lookout.configure("[history]\nkeep_idle_agents = \"1ms\"");
    w.lookout.restart();
    wait_until("only the unrelated agent to be forgotten", || w.lookout.list(&["agents"]).len() == 3);
    w.host.prompt(&task, "help me");
    w.host.spend(&task, 50_000);
    w.lookout.until(&goal, "charged for the task", |goal| goal["tokens"].as_u64().unwrap() >= 50_000);
}
