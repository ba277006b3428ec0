//! Format 3 keeps the evidence of each turn. An older goal has none: no snapshots, no test results and no score.
//!
//! It also has the columns, indexes and counts with which no command has to read the whole history.

use serde_json::{Value, json};

use super::{set, take};

pub(super) const SQL: &str = "
    CREATE TABLE snapshots (sequence INTEGER PRIMARY KEY, goal INTEGER NOT NULL, id TEXT NOT NULL, UNIQUE (goal, id));
    CREATE TABLE restores (
        sequence INTEGER PRIMARY KEY, goal INTEGER NOT NULL, replaced TEXT NOT NULL, finished INTEGER NOT NULL
    );
    CREATE TABLE runs (key TEXT PRIMARY KEY, json TEXT NOT NULL);
    CREATE INDEX restores_by_goal ON restores (goal, sequence);

    ALTER TABLE goals ADD COLUMN ending TEXT;
    ALTER TABLE goals ADD COLUMN updated_at INTEGER NOT NULL DEFAULT 0;
    UPDATE goals SET
        updated_at = coalesce(json ->> '$.updated_at', 0),
        ending = coalesce(
            json ->> '$.phase.ended.status',
            (SELECT key FROM json_each(goals.json, '$.phase.ended.ending') WHERE key IS NOT NULL),
            json ->> '$.phase.ended.ending'
        )
        WHERE json_valid(json);
    CREATE INDEX ended_goals_by_ending ON goals (ending) WHERE NOT open;
    CREATE INDEX ended_goals_by_time ON goals (updated_at) WHERE NOT open;
    CREATE INDEX ended_goals_by_lead ON goals (lead) WHERE NOT open;
    CREATE INDEX ended_goals_by_name ON goals (name) WHERE NOT open;
    CREATE INDEX ended_goals_by_folder ON goals (folder) WHERE NOT open;
    CREATE INDEX failed_goals ON goals (updated_at) WHERE ending IN ('blocked', 'stuck', 'limited', 'broken');

    CREATE TABLE endings (ending TEXT PRIMARY KEY, goals INTEGER NOT NULL) WITHOUT ROWID;
    INSERT INTO endings VALUES ('met', 0), ('blocked', 0), ('stuck', 0), ('limited', 0), ('broken', 0), ('cleared', 0);
    UPDATE endings SET goals = (SELECT count(*) FROM goals WHERE NOT open AND goals.ending = endings.ending);
    CREATE TRIGGER count_new_goal AFTER INSERT ON goals WHEN new.ending IS NOT NULL BEGIN
        UPDATE endings SET goals = goals + 1 WHERE ending = new.ending;
    END;
    CREATE TRIGGER count_changed_goal AFTER UPDATE OF ending ON goals WHEN old.ending IS NOT new.ending BEGIN
        UPDATE endings SET goals = goals - 1 WHERE ending = old.ending;
        UPDATE endings SET goals = goals + 1 WHERE ending = new.ending;
    END;
    CREATE TRIGGER count_deleted_goal AFTER DELETE ON goals BEGIN
        UPDATE endings SET goals = goals - 1 WHERE ending = old.ending;
    END;

    CREATE TABLE idle_agents (
        id TEXT PRIMARY KEY, name TEXT, lead TEXT, folder TEXT, activity INTEGER NOT NULL, json TEXT NOT NULL
    );
    CREATE INDEX idle_agents_by_name ON idle_agents (name) WHERE name IS NOT NULL;
    CREATE INDEX idle_agents_by_lead ON idle_agents (lead, name) WHERE lead IS NOT NULL;
    CREATE INDEX idle_agents_by_folder ON idle_agents (folder, activity);
    CREATE INDEX idle_agents_by_activity ON idle_agents (activity, id);

    -- Old entries can now be deleted, and a reader that follows the history must never see a number twice.
    ALTER TABLE history RENAME TO old_history;
    CREATE TABLE history (sequence INTEGER PRIMARY KEY AUTOINCREMENT, goal INTEGER NOT NULL, json TEXT NOT NULL);
    INSERT INTO history SELECT sequence, goal, json FROM old_history;
    DROP TABLE old_history;
    CREATE INDEX history_by_goal ON history (goal);
";

pub(super) fn rewrite(table: &str, row: &mut Value) -> Option<()> {
    match table {
        "goals" => goal(row),
        "agents" => agent(row),
        "turns" => turn(row),
        "rounds" => row.get_mut("stages")?.as_array_mut()?.iter_mut().try_for_each(stage),
        "outbox" => row.pointer_mut("/body/notice").map_or(Some(()), notice),
        _ => Some(()),
    }
}

/// Gives an object each field of `fields`.
fn add(object: &mut Value, fields: Value) -> Option<()> {
    fields.as_object()?.iter().try_for_each(|(name, value)| set(object, name, value.clone()))
}

fn no_measure() -> Value {
    json!({"snapshot": null, "tests": null, "score": null})
}

fn agent(agent: &mut Value) -> Option<()> {
    let was_charged = agent.get("calls")?.as_u64()? > 0;
    let turn = agent.get_mut("turn")?;
    if !turn.is_null() {
        set(turn, "was_charged", was_charged)?;
    }
    add(agent, json!({"closed": false, "halt": null, "presumed_dead": null}))
}

fn goal(goal: &mut Value) -> Option<()> {
    let spec = goal.get_mut("spec")?;
    add(spec, json!({"folder": null, "junit": null, "scoring": null, "target": null, "keep": "last"}))?;
    add(spec, json!({"gates": [], "hidden_checks": [], "may_change": [], "verify": "normal"}))?;
    set(spec, "background", Value::Null)?;
    add(spec.get_mut("limits")?, json!({"plateau": null, "until": null, "max_quota": null, "max_silence": null}))?;

    add(goal, json!({"verified": [], "unverified": [], "last_hidden_check": null, "delay": null}))?;

    let rules = goal.get_mut("rules")?;
    // Whether its check has said "not yet" does not matter: with no snapshot of the start, nothing is repeated.
    add(rules, json!({"has_said_not_yet": false, "refuted": null, "missed_variables": [], "denial": null}))?;
    let failures = take(rules, "usage_limits_in_a_row")?;
    let usage_limit = if failures.as_u64()? == 0 {
        Value::Null
    } else {
        json!({"began": 0, "failures": failures, "person_was_told": false})
    };
    add(rules, json!({"usage_limit": usage_limit, "outage": null, "judge_outage": null, "shortage": null}))?;
    add(rules, json!({"own_job": null, "quota": null, "silent_since": null}))?;
    add(rules, json!({"row_is_closed": false, "shown": {"sent": [], "offered": []}}))?;
    add(
        rules.get_mut("progress")?,
        json!({"turns_since_best": 0, "turns_without_gain": 0, "last_output": null, "asked_for_attention": false}),
    )?;
    let row = rules.get_mut("row")?;
    if !row.is_null() {
        turn(row)?;
    }

    let no_findings = json!({"measure": no_measure(), "failing": null, "is_void": false});
    let measures = json!({
        "start": no_measure(), "start_check": null, "best": null, "last": no_findings, "before": no_findings,
        "files": null, "unrecorded": null, "start_runs": [],
    });
    set(goal, "measures", measures)
}

fn turn(row: &mut Value) -> Option<()> {
    add(
        row,
        json!({"base": null, "measure": no_measure(), "lines": null, "refuted": null, "hidden_check_failed": false}),
    )
}

fn stage(stage: &mut Value) -> Option<()> {
    let Some(checks) = stage.get_mut("checks") else { return Some(()) };
    let idle_runners = take(checks, "idle_runners")?;
    let tests = if idle_runners.as_array()?.is_empty() {
        Value::Null
    } else {
        json!({
            "runners": idle_runners, "counts": {"passed": null, "failed": 0, "skipped": 0}, "complete": false,
            "last_summary_failed": false, "idle_runners": idle_runners, "failed_outside_tests": 0,
        })
    };
    add(checks.get_mut("last")?, json!({"exit_decides": true, "hid_verdict": false}))?;
    add(checks, json!({"tests": tests, "junit_fault": null}))
}

fn notice(notice: &mut Value) -> Option<()> {
    let is_open = matches!(notice.get("status")?.as_str()?, "active" | "waiting" | "paused");
    add(notice, json!({"kind": if is_open { "needs_person" } else { "ended" }, "note": null, "folder": null}))
}
