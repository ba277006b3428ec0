//! The real Codex and OpenCode are given the agents of the full fixtures, and lookout reads on from its old cursors.

use lookout_tests::{Codex, CodexOptions, Goal, Host, OpenCode, Scratch, TOKENS_PER_CALL, Text, write};
use serde_json::{Value, json};

use super::fixture::{Deadlines, RELEASES, Restored, stored};

/// Puts the threads' logs back before Codex starts.
fn restore_codex(release: &'static str, name: &'static str) -> (Restored, Codex) {
    let scratch = Scratch::default();
    let codex = Codex::install(&scratch, CodexOptions::default());
    let old = Restored::new(release, name, &scratch, &codex.config(), Deadlines::Ahead);
    for log in old.json("rollouts.json").as_array().unwrap() {
        let number = |field: &str| log[field].as_u64().unwrap() as usize;
        let mut text = old.text(log["file"].as_str().unwrap());
        // Spaces in the first record put the stored offset at the end of the same line as before.
        let length: usize = text.split_inclusive('\n').take(number("read_lines")).map(str::len).sum();
        text.insert_str(1, &" ".repeat(number("read_bytes") - length));
        write(log["path"].as_str().unwrap(), text);
    }
    codex.launch();
    (old, codex)
}

/// Three model calls were counted before the service stopped. A fourth then ended the second turn.
#[track_caller]
fn assert_reads_on(old: &Restored, host: &impl Host) -> Goal {
    let agent = old.agent("working");
    host.turn(&agent).has("not done");
    old.show("working").with("turns", 2).with("tokens", 4 * TOKENS_PER_CALL);
    host.shell(&agent, "touch done");
    host.reply(&agent, "Done.");
    let met = old.ends("working", "met").with("turns", 3).with("tokens", 6 * TOKENS_PER_CALL);
    let turns = met["turn_log"].as_array().unwrap().iter();
    let turns: Vec<Value> = turns.map(|turn| json!([turn["asked_by_goal"], turn["tokens"]])).collect();
    assert_eq!(turns, [false, true, true].map(|asked| json!([asked, 2 * TOKENS_PER_CALL])));
    old.assert_no_trouble();
    met
}

#[test]
fn codex_is_read_on_from_its_cursor() {
    for release in RELEASES {
        let (old, codex) = restore_codex(release, "codex");
        old.lookout.start();
        old.assert_whole(&["working", "wait-approval"]);
        assert_reads_on(&old, &codex);
    }
}

#[test]
fn a_turn_that_waited_for_approval_died_with_its_codex_and_is_tried_again() {
    for release in RELEASES {
        let (old, codex) = restore_codex(release, "codex");
        old.lookout.start();
        let agent = old.agent("wait-approval");
        codex.turn(&agent).has("not done");
        old.finish_work("wait-approval");
        codex.reply(&agent, "Done.");
        let met = old.ends("wait-approval", "met").with("turns", 1);
        assert_eq!(met["turn_log"][0]["status"], "failed");
        old.assert_no_trouble();
    }
}

#[test]
fn a_stored_withdrawal_takes_its_continuation_out_of_codexs_queue() {
    for release in RELEASES {
        let (old, codex) = restore_codex(release, "withdrawal");
        let agent = old.agent("withdrawn");
        let id = stored(release, "withdrawal", "SELECT json -> '$.body.withdraw.message' FROM outbox").remove(0);
        let input = json!([{"type": "text", "text": "go on"}]);
        codex
            .request("thread/queue/add", json!({"threadId": agent.local(), "clientUserMessageId": id, "input": input}));
        assert!(codex.has_work(&agent));
        old.lookout.start();
        old.until_all_is_sent();
        assert!(!codex.has_work(&agent));
        old.assert_whole(&[]);

        old.lookout.run(&["resume", old.id("withdrawn")]).ok();
        codex.turn(&agent).has("withdrawn");
        old.show("withdrawn").with("turns", 1).with("tokens", TOKENS_PER_CALL);
        old.assert_no_trouble();
    }
}

#[test]
fn opencode_is_read_on_from_its_cursor() {
    for release in RELEASES {
        let scratch = Scratch::default();
        let opencode = OpenCode::start(&scratch);
        let old = Restored::new(release, "opencode", &scratch, &opencode.config(), Deadlines::Ahead);
        let mut session = old.json("session.json");
        session["location"] = json!({"directory": old.agent("working").folder});
        opencode.request("POST", "/api/experimental/session/import", session);
        // OpenCode loads a folder when first asked about it. On a busy machine lookout would give up on that, and warn.
        opencode.load(&old.agent("working").folder);
        old.lookout.start();
        old.assert_whole(&["working"]);
        // Each call has 70 tokens that cost a thousandth of a dollar.
        assert_reads_on(&old, &opencode).with("cost_usd", 0.42);
    }
}
