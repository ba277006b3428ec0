//! The stores of the real Codex and OpenCode, each with the host's own record of its agents.

use std::path::Path;

use lookout_tests::{Agent, Codex, Host, OpenCode, Reply, TOKENS_PER_CALL, World, read, wait_until, write};
use serde_json::{Value, json};

use crate::save::Fixture;

const UNTIL_DONE: &str = "echo not done; test -f done";

fn set<H: Host>(w: &World<H>, agent: &Agent, text: &str) -> String {
    w.lookout.goal(&["set", &agent.id, text, "--check", UNTIL_DONE]).id()
}

/// Leaves the agent in its second turn, with three model calls charged and a fourth one open.
fn reach_second_turn<H: Host>(w: &World<H>) {
    w.host.prompt(&w.agent, "get to work");
    let goal = set(w, &w.agent, "working");
    w.work();
    w.host.shell(&w.agent, "echo step >>work.txt");
    w.lookout.until(&goal, "charged for three calls", |goal| goal["tokens"] == 3 * TOKENS_PER_CALL);
}

/// A thread in mid-turn, whose log goes on after the cursor, and a sandboxed one that waits for an approval.
pub(crate) fn codex(folder: &Path) {
    let w = World::<Codex>::start();
    let settings = json!({"sandbox": "workspace-write", "approvalPolicy": "on-request"});
    let asker = w.host.create_thread(w.scratch.folder("asks"), settings);
    let goal = set(&w, &asker, "wait-approval");
    let escalated = json!({
        "cmd": "touch ../outside", "login": false,
        "sandbox_permissions": "require_escalated", "justification": "It lies outside the workspace.",
    });
    w.host.model.answer(&asker, &Reply::call(None, "exec_command", escalated));
    w.lookout.reaches(&goal, "waiting").because("approval");
    reach_second_turn(&w);
    save_with_rollouts(folder, &w, &[&w.agent, &asker], || w.reply("Half done."));
}

/// A paused goal, whose continuation may be in the queue of a daemon that has gone.
pub(crate) fn withdrawal(folder: &Path) {
    let w = World::<Codex>::start();
    w.host.prompt(&w.agent, "get to work");
    let goal =
        w.lookout.goal(&["set", &w.agent.id, "withdrawn", "--check", "until test -f go; do sleep 0.1; done; false"]);
    w.reply("Begun.");
    w.host.kill();
    write(w.agent.folder.join("go"), "");
    w.lookout.reaches(&goal.id(), "waiting").because("keeps trying");
    // Only after a restart is lookout unsure whether the daemon got it.
    w.lookout.restart();
    wait_until("another attempt", || w.lookout.log().matches("will be tried again").count() >= 2);
    w.lookout.run(&["pause", &goal.id()]).ok();
    save_with_rollouts(folder, &w, &[&w.agent], || {});
}

/// Saves the store, runs `afterwards`, and saves the threads' logs.
///
/// A cursor counts bytes, and a log is shorter in the fixture than it was. So `rollouts.json` says how many lines and
/// bytes each had when the service stopped.
fn save_with_rollouts(folder: &Path, w: &World<Codex>, agents: &[&Agent], afterwards: impl FnOnce()) {
    let logs: Vec<_> = agents.iter().map(|agent| w.host.logs(agent).remove(0)).collect();
    let texts: Vec<String> = logs.iter().map(read).collect();
    let fixture = Fixture::save(folder, &w.scratch, &w.lookout);
    assert_eq!(logs.iter().map(read).collect::<Vec<_>>(), texts, "a log grew while the store was saved; try again");
    afterwards();

    let mut index = Vec::new();
    for (number, (log, text)) in logs.iter().zip(texts).enumerate() {
        let name = format!("rollout-{number}.jsonl");
        let mut kept = String::new();
        for line in read(log).lines() {
            let mut record: Value = serde_json::from_str(line).unwrap();
            shorten(&mut record);
            kept += &format!("{record}\n");
        }
        fixture.write(&name, &kept);
        index.push(json!({"file": name, "path": log, "read_lines": text.lines().count(), "read_bytes": text.len()}));
    }
    fixture.write("rollouts.json", &format!("{:#}\n", json!(index)));
}

/// Leaves out Codex's long prompts, and what it says of the checkout. That also makes room for longer paths.
fn shorten(value: &mut Value) {
    const LONGEST_TEXT: usize = 1000;
    match value {
        Value::String(text) if text.len() > LONGEST_TEXT => *text = "(left out)".into(),
        Value::Array(items) => items.iter_mut().for_each(shorten),
        Value::Object(fields) => {
            fields.remove("git");
            fields.values_mut().for_each(shorten);
        }
        _ => {}
    }
}

/// A session in mid-turn, whose transcript goes on after the cursor.
pub(crate) fn opencode(folder: &Path) {
    let w = World::<OpenCode>::start();
    reach_second_turn(&w);
    let fixture = Fixture::save(folder, &w.scratch, &w.lookout);
    w.reply("Half done.");
    let mut session =
        w.host.request("GET", &format!("/api/experimental/session/{}/export", w.agent.local()), Value::Null);
    // This is where the scratch folder lies in the checkout.
    session["info"].as_object_mut().unwrap().remove("subpath");
    fixture.write("session.json", &format!("{session:#}\n"));
}
