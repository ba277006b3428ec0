//! Cursors that cannot be read, on the hosts that keep one log for all their agents.

use lookout_tests::{Daemon, Host, Jsonl, TOKENS_PER_CALL, Text, World};

/// Takes a field out of each cursor whose key is like the pattern.
fn spoil_cursors<H: Host>(w: &World<H>, pattern: &str) {
    let store = rusqlite::Connection::open(w.lookout.home.join("store.sqlite")).unwrap();
    let sql = "UPDATE cursors SET value = json_remove(value, '$.inode', '$.cursor', '$.running') WHERE key LIKE ?";
    assert!(store.execute(sql, [pattern]).unwrap() > 0);
}

fn a_turn_that_ended_meanwhile_is_checked_and_nothing_counts_twice<H: Host>(w: &World<H>, pattern: &str) {
    let goal = w.set_busy(&["--check", "test -f work.txt"]);
    w.host.spend(&w.agent, 0);
    w.lookout.show(&goal).with("tokens", TOKENS_PER_CALL);
    w.lookout.stop();
    w.work();
    spoil_cursors(w, pattern);
    w.lookout.start();

    let ended = w.lookout.ends(&goal, "met");
    ended.with("turns", 1);
    let tokens = w.lookout.json(&["show", &goal])["tokens"].as_u64().unwrap();
    assert!(tokens <= 3 * TOKENS_PER_CALL, "three model calls were charged {tokens} tokens");
    w.lookout.log().has("cannot read the stored cursor");
}

#[test]
fn a_goal_outlasts_the_cursor_of_an_event_log() {
    a_turn_that_ended_meanwhile_is_checked_and_nothing_counts_twice(&World::<Jsonl>::start(), "events");
}

#[test]
fn a_goal_outlasts_the_cursor_of_the_daemons_log() {
    a_turn_that_ended_meanwhile_is_checked_and_nothing_counts_twice(&World::<Daemon>::start(), "log");
}

#[test]
fn a_goal_outlasts_the_cursor_of_its_bot() {
    a_turn_that_ended_meanwhile_is_checked_and_nothing_counts_twice(&World::<Daemon>::start(), "bot:%");
}
