//! Top-level sessions, which need no set-up.

use lookout_tests::{Agent, Host, TOKENS_PER_CALL, Text, eventually, wait_until};
use serde_json::{Value, json};

use super::{W, set_up};

fn asking_agent(w: &W) -> Agent {
    let rules = json!([{"action": "shell", "resource": "*", "effect": "ask"}]);
    w.host.create_session(w.scratch.folder("careful"), json!({"permissions": rules}))
}

/// Gives the route that answers the request.
fn ask_permission(w: &W, agent: &Agent, command: &str) -> String {
    w.host.model.call(agent, "shell", &json!({"command": command}), 0);
    let request = eventually("a permission request", || w.host.get(agent, "permission").pop());
    format!("permission/{}/reply", request["id"].as_str().unwrap())
}

/// Stages an undo of everything from the session's newest prompt on.
fn undo(w: &W) {
    let prompt = w.host.get(&w.agent, "message?type=user").remove(0);
    w.host.post(&w.agent, "revert/stage", json!({"messageID": prompt["id"]}));
}

#[test]
fn a_cost_budget_counts_from_set_and_interrupts_the_turn() {
    let w = W::start();
    w.host.prompt(&w.agent, "something expensive");
    w.host.spend(&w.agent, 9000);
    w.reply("Done.");
    let goal = w.set(&["--check", "false", "--max-cost", "$1"]);
    w.work();
    w.host.spend(&w.agent, 790);
    w.host.interrupted(&w.agent);
    w.lookout.ends(&goal, "limited").with("cost_usd", 1.0).with("tokens", 1000).because("$1");
    w.assert_nothing_sent();
}

#[test]
fn a_continuation_is_marked_as_lookouts() {
    let w = W::start();
    let goal = w.set(&["--check", "false"]);
    w.turn();
    let row = w.host.get(&w.agent, "message?type=synthetic").remove(0);
    row["description"].as_str().unwrap().has("lookout");
    assert_eq!(row["metadata"]["lookout"], goal);
}

#[test]
fn a_permission_request_is_waited_for_and_never_answered() {
    let w = W::start();
    let agent = asking_agent(&w);
    let goal = w.set_on(&agent, &["--check", "test -f done"]).id();
    let reply = ask_permission(&w, &agent, "touch done");
    w.lookout.reaches(&goal, "waiting").because("approval");
    w.lookout.restart();
    w.lookout.show(&goal).with("status", "waiting");

    w.host.post(&agent, &reply, json!({"decision": "once"}));
    w.lookout.reaches(&goal, "active");
    w.host.reply(&agent, "Done.");
    w.lookout.ends(&goal, "met").with("turns", 1);
}

#[test]
fn a_question_to_the_person_is_waited_for() {
    let w = W::start();
    let goal = w.set(&["--check", "false"]);
    let options = json!([{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cold"}]);
    let questions = json!({"questions": [{"question": "Which colour?", "header": "Colour", "options": options}]});
    w.host.model.call(&w.agent, "question", &questions, 0);
    w.lookout.reaches(&goal, "waiting");

    let form = w.host.get(&w.agent, "form").remove(0);
    let route = format!("/api/session/{}/form/{}", w.agent.local(), form["id"].as_str().unwrap());
    w.host.request("DELETE", &route, Value::Null);
    w.lookout.reaches(&goal, "paused");
    w.lookout.run(&["resume", &goal]).ok();
    w.turn().has("the tests pass");
    w.lookout.show(&goal).with("status", "active");
}

#[test]
fn a_refused_permission_pauses_the_goal_although_it_leaves_no_ending() {
    let w = W::start();
    let agent = asking_agent(&w);
    let goal = w.set_on(&agent, &["--check", "false"]).id();
    w.host.post(&agent, &ask_permission(&w, &agent, "touch done"), json!({"decision": "reject"}));
    w.lookout.reaches(&goal, "paused").because("interrupted").with("tokens", TOKENS_PER_CALL);
    w.barrier();
    assert!(!w.host.has_work(&agent));

    w.lookout.run(&["resume", &goal]).ok();
    w.host.reply(&agent, "I will ask again.");
    w.lookout.until(&goal, "one turn on", |goal| goal["turns"] == 1);
}

#[test]
fn an_agent_that_must_ask_cannot_have_a_check_run_unasked() {
    let w = set_up(json!({"permission": {"bash": {"git push *": "ask"}}}));
    w.host.prompt(&w.agent, "set yourself a goal");
    let goal = json!({"action": "set", "done_when": "it is pushed", "check": w.gate.check});
    w.host.call(&w.agent, "goal", goal).has("is paused").has("unasked");
    w.reply("Set.");
    w.assert_nothing_sent();
    assert_eq!(w.gate.runs(), 0);
}

#[test]
fn a_pending_undo_defers_the_continuation_until_it_is_taken_back() {
    let w = W::start();
    let goal = w.set_and_reach_check(&[]);
    undo(&w);
    w.gate.exit(1, 1);
    w.lookout.until(&goal, "held up by the undo", |goal| goal.to_string().contains("an undo is pending"));
    w.assert_nothing_sent();

    w.host.request("DELETE", &format!("/api/session/{}/revert", w.agent.local()), Value::Null);
    w.turn().has("output of run 1");
}

#[test]
fn reading_goes_on_after_an_undo_has_removed_the_last_row_read() {
    let w = W::start();
    let goal = w.set_and_reach_check(&[]);
    w.host.prompt(&w.agent, "a wrong turn");
    w.work();
    w.gate.started(2);
    undo(&w);
    w.host.prompt(&w.agent, "the right turn");
    w.host.model.request(&w.agent).to_string().has("get to work").lacks("a wrong turn");
    w.gate.exit(3, 0);
    w.work();
    w.lookout.ends(&goal, "met").with("turns", 3).with("tokens", 6 * TOKENS_PER_CALL);
}

#[test]
fn a_backlog_of_several_pages_is_counted_once() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "true"]);
    w.lookout.kill();
    for _ in 0..60 {
        w.host.shell(&w.agent, "true");
    }
    w.reply("Done.");
    w.lookout.start();
    w.lookout.ends(&goal, "met").with("turns", 1).with("tokens", 61 * TOKENS_PER_CALL);
}

#[test]
fn the_built_in_goal_pauses_lookouts_and_bars_a_new_one() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "false"]);
    w.host.post(&w.agent, "command", json!({"name": "goal", "text": "make it nice"}));
    w.lookout.reaches(&goal, "paused").because("own /goal");
    w.lookout.run(&["clear", &goal]).ok();
    w.lookout.run(&["set", &w.agent.id, "another", "--check", "true"]).refused().has("own /goal");

    w.host.post(&w.agent, "command", json!({"name": "goal", "text": "clear"}));
    wait_until("a goal to be accepted", || w.lookout.run(&["set", &w.agent.id, "another"]).status.success());
}

#[test]
fn a_turn_that_streams_is_not_silent() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "true", "--max-silence", "10s"]);
    w.host.model.say_slowly(&w.agent, std::time::Duration::from_secs(14));
    w.lookout.ends(&goal, "met");
    assert_eq!(w.host.endings(&w.agent), ["succeeded"]);
}
