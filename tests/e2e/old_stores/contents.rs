//! The full fixture of 0.1 has every variant that format 1 can store. Otherwise the other tests would prove less than they say.

use super::fixture::stored;

const STORES: [&str; 8] = ["open", "ended", "overdue", "due", "hooks", "codex", "withdrawal", "opencode"];

/// Each condition, which is SQL, holds for a row of the table in one of the stores.
#[track_caller]
fn assert_rows(table: &str, conditions: &[impl AsRef<str>]) {
    for condition in conditions.iter().map(AsRef::as_ref) {
        let sql = format!("SELECT 'true' FROM {table} WHERE {condition}");
        assert!(STORES.iter().any(|store| !stored("0.1", store, &sql).is_empty()), "no row of {table} has {condition}");
    }
}

fn has(path: &str) -> String {
    format!("json ->> '$.{path}' IS NOT NULL")
}

fn is(path: &str, value: &str) -> String {
    format!("json ->> '$.{path}' = '{value}'")
}

#[test]
fn it_is_of_format_1() {
    for store in STORES {
        assert_eq!(stored("0.1", store, "SELECT format('%d', user_version) FROM pragma_user_version"), [1]);
    }
}

#[test]
fn it_has_every_phase_sending_state_and_wait() {
    assert_rows("goals", &["working", "due"].map(|phase| is("phase", phase)));
    assert_rows(
        "goals",
        &["upcoming", "stopping", "judging.evidence.check"].map(|phase| has(&format!("phase.{phase}"))),
    );
    assert_rows(
        "goals",
        &[
            "json ->> '$.phase.checking.puts_off_checks'",
            "NOT json ->> '$.phase.checking.puts_off_checks' AND json ->> '$.memory.polling'",
            "NOT json ->> '$.phase.checking.puts_off_checks' AND NOT json ->> '$.memory.polling'",
        ],
    );
    assert_rows("goals", &["untaken", "ignored"].map(|state| is("phase.sent.state", state)));
    assert_rows("goals", &["retrying", "deferred", "taken"].map(|state| has(&format!("phase.sent.state.{state}"))));
    assert_rows("goals", &["tasks", "approval", "next_turn"].map(|wait| is("phase.waiting", wait)));
    assert_rows("goals", &["pending", "usage_limit", "retry"].map(|wait| has(&format!("phase.waiting.{wait}"))));
    assert_rows("goals", &["unchecked", "passed_already", "over"].map(|opening| is("memory.opening", opening)));
    assert_rows("goals", &[is("memory.report", "done"), has("notes[0]"), has("warnings[0]"), has("ledger.total.cost")]);
}

#[test]
fn it_has_every_pause_and_ending() {
    let paused = |(for_person, by_person)| {
        format!(
            "json ->> '$.phase.paused.for_person' = {for_person} AND json ->> '$.phase.paused.by_person' = {by_person}"
        )
    };
    assert_rows("goals", &[(false, false), (false, true), (true, false), (true, true)].map(paused));
    assert_rows("goals", &["stuck", "limited", "broken", "cleared"].map(|status| is("phase.ended.status", status)));
    let decided = [("met", "check"), ("met", "judge"), ("met", "report"), ("blocked", "judge"), ("blocked", "report")];
    let ended = |(status, by)| format!("{} AND {}", is("phase.ended.status", status), is("phase.ended.decided_by", by));
    assert_rows("goals", &decided.map(ended));
    assert_rows(
        "goals",
        &[has("last_check.end.exited"), has("last_check.end.signalled"), is("last_check.end", "timed_out")],
    );
}

#[test]
fn it_has_every_kind_of_message() {
    let kinds = ["continue", "interrupt", "withdraw", "notice", "news.about", "news.released_turn"];
    assert_rows("outbox", &kinds.map(|kind| has(&format!("body.{kind}"))));
    assert_rows(
        "outbox",
        &["goal", "body.news.about"].map(|path| format!("{} AND NOT {}", has("body.news"), has(path))),
    );
}

#[test]
fn it_has_holds_baselines_and_every_kind_of_cursor() {
    assert_rows("agents", &["hold.stop", "answered.text", "sandbox.host"].map(has));
    assert_rows(
        "baselines",
        &["json -> '$.protected' LIKE '%spec.txt%' AND json -> '$.watched' LIKE '%test_spec.py%'"],
    );
    assert_rows(
        "cursors",
        &[
            "host = 'team' AND value ->> '$.position.offset' > 0",
            "host = 'gemini' AND value ->> '$.totals.tokens' > 0",
            "host = 'codex' AND value ->> '$.position.offset' > 0 AND value ->> '$.running' IS NOT NULL",
            "host = 'opencode' AND value ->> '$.read.id' IS NOT NULL AND value ->> '$.turn.id' IS NOT NULL",
        ],
    );
}
