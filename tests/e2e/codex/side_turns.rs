//! What Codex does beside an agent's turns: it costs the goal tokens, and no turn.

use lookout_tests::{Agent, Host, Reply, TOKENS_PER_CALL, Text};
use serde_json::json;

use super::W;

fn start_review(w: &W) -> Agent {
    let target = json!({"type": "custom", "instructions": "look it over"});
    w.host.request("review/start", json!({"threadId": w.agent.local(), "target": target}));
    w.host.new_caller(&[], w.agent.folder.clone(), "the reviewer's model call")
}

#[test]
fn a_review_a_compaction_and_a_shell_command_cost_tokens_but_no_turn_and_no_check() {
    let w = W::start();
    w.gate.exits(&[75, 0]);
    let goal = w.set(&["--check", &w.gate.check, "--poll", "1h"]);
    w.lookout.reaches(&goal, "waiting");

    w.host.ending_turn(&w.agent, || {
        w.host.request("thread/shellCommand", json!({"threadId": w.agent.local(), "command": "ls"}));
    });
    w.host.until_idle(&w.agent);
    w.host.on_thread("thread/compact/start", &w.agent);
    w.reply("A summary.");
    w.host.until_idle(&w.agent);
    let reviewer = start_review(&w);
    w.host.shell(&reviewer, "true");
    w.lookout.run(&["agents", "--json"]).ok().stdout.has(&w.agent.id).lacks(&reviewer.id);
    w.lookout.restart();
    w.host.ending_turn(&w.agent, || w.host.stop(&reviewer, "It is fine."));
    w.lookout.until(&goal, "charged", |goal| goal["tokens"] == 3 * TOKENS_PER_CALL).with("turns", 0);
    assert_eq!(w.gate.runs(), 1);

    w.host.prompt(&w.agent, "carry on");
    w.reply("Done.");
    let met = w.lookout.ends(&goal, "met").with("turns", 1).with("tokens", 4 * TOKENS_PER_CALL);
    assert_eq!(met["turn_log"].as_array().unwrap().len(), 1, "{met:?}");
}

#[test]
fn a_continuation_follows_a_review() {
    let w = W::start();
    let goal = w.set_and_reach_check(&[]);
    w.host.until_idle(&w.agent);
    let reviewer = start_review(&w);
    w.gate.exits(&[1, 0]);
    w.gate.stopped(1);
    w.host.stop(&reviewer, "It is fine.");
    w.work().has("output of run 1");
    w.lookout.ends(&goal, "met").with("turns", 2);
}

#[test]
fn auto_review_is_no_agent_and_what_it_spends_is_counted_once() {
    let w = W::start();
    let settings =
        json!({"sandbox": "workspace-write", "approvalPolicy": "on-request", "approvalsReviewer": "auto_review"});
    let agent = w.host.create_thread(w.scratch.folder("reviewed"), settings);
    let goal = w.set_on(&agent, &["--check", "test -f ../approved"]).id();
    w.host.model.answer(&agent, &Reply::escalated("touch ../approved"));
    let reviewer = w.host.new_caller(&[], agent.folder.clone(), "auto-review's model call");
    let listed = w.lookout.run(&["agents", "--json"]).ok();
    listed.stdout.has(&agent.id).lacks(&reviewer.id);
    let verdict = json!({"outcome": "allow", "risk_level": "low", "user_authorization": "high", "rationale": "fine"});
    w.host.model.answer(&reviewer, &Reply::text(&verdict.to_string()).spending(1000));
    w.host.reply(&agent, "Done.");
    w.lookout.ends(&goal, "met").with("turns", 1).with("tokens", 3 * TOKENS_PER_CALL + 1000);
}
