//! Format 2 stores rounds, and gives a goal's phase and its setter forms that cannot hold a contradiction.

use serde_json::{Value, json};

use super::{rename, set, take};

pub(super) const SQL: &str = "
    CREATE TABLE rounds (goal INTEGER NOT NULL, number INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (goal, number));
";

pub(super) fn rewrite(table: &str, row: &mut Value) -> Option<()> {
    match table {
        "goals" => goal(row),
        "baselines" => baseline(row),
        _ => Some(()),
    }
}

fn goal(goal: &mut Value) -> Option<()> {
    let owner = goal.get("agent")?.as_str().or(goal.get("lead")?.as_str())?;
    let host = owner.split_once(':')?.0.to_owned();
    set(goal, "host", host)?;
    let set_by = match take(goal, "set_by")? {
        Value::Null => json!("person"),
        agent => json!({"agent": agent}),
    };
    set(goal, "set_by", set_by)?;
    phase(goal.get_mut("phase")?)?;

    rename(goal, "memory", "rules")?;
    let rules = goal.get_mut("rules")?;
    rename(rules, "sequence", "last_round")?;
    let first_check = match take(rules, "opening")?.as_str()? {
        "unchecked" => "not_run",
        "passed_already" => "passed_already",
        "over" => "done",
        _ => return None,
    };
    set(rules, "first_check", first_check)?;
    rename(rules.get_mut("progress")?, "unweighed_turn", "turn_awaits_round")
}

fn phase(phase: &mut Value) -> Option<()> {
    // A phase without data is a string, and has not changed.
    let Some((name, data)) = phase.as_object_mut().and_then(|phase| phase.iter_mut().next()) else { return Some(()) };
    match name.as_str() {
        "checking" => rename(data, "run", "round"),
        "judging" => {
            // A restart runs the round again, so what it had found was never used.
            take(data, "evidence")?;
            rename(data, "run", "round")
        }
        "sent" => {
            let state = data.get_mut("state")?;
            if state == "untaken" {
                *state = json!("queued");
            } else if state.get("deferred").is_some() {
                rename(state, "deferred", "stalled")?;
            }
            Some(())
        }
        "paused" => {
            let by = match (take(data, "for_person")?.as_bool()?, take(data, "by_person")?.as_bool()?) {
                (true, _) => "lookout",
                (false, true) => "person",
                (false, false) => "agent",
            };
            set(data, "by", by)
        }
        "ended" => {
            let (status, decider) = (take(data, "status")?, take(data, "decided_by")?);
            let ending = if decider.is_null() { status } else { json!({status.as_str()?: decider}) };
            set(data, "ending", ending)
        }
        _ => Some(()),
    }
}

/// Format 1 left `raw_path` out where it was null.
fn baseline(baseline: &mut Value) -> Option<()> {
    for seal in baseline.get_mut("protected")?.as_object_mut()?.values_mut() {
        seal.as_object_mut()?.entry("raw_path").or_insert(Value::Null);
    }
    Some(())
}
