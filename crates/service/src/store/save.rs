//! Saves a step.

use std::sync::Arc;

use lookout_core::{AgentId, FinishedRound, GoalId, SnapshotId, Step, environment::Environment};
use lookout_evidence::Baseline;
use lookout_protocol::run::RunState;
use rusqlite::{Connection, params};

use super::{Cause, ClientCursor, RestoreMark, Store, StoreError, format::encode, run};

/// A goal's older rounds are deleted, as their logs are.
const KEPT_ROUNDS: u64 = 100;
/// SQLite rewrites the index of each column that a statement sets. These two are indexed only for ended goals.
const UPDATE_OPEN_GOAL: &str = "UPDATE goals SET json = ?7, updated_at = ?9
    WHERE id = ?1 AND open AND (agent, name, lead, folder, open, ending) IS (?2, ?3, ?4, ?5, ?6, ?8)";
/// Not `INSERT OR REPLACE`, which would pass by the triggers that count the endings.
const SAVE_GOAL: &str = "INSERT INTO goals VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT (id) DO UPDATE
    SET agent = ?2, name = ?3, lead = ?4, folder = ?5, open = ?6, json = ?7, ending = ?8, updated_at = ?9";
/// An agent of whose activity nothing is known counts as idle from now on.
const PUT_AGENT_AWAY: &str =
    "INSERT OR REPLACE INTO idle_agents VALUES (?, ?, ?, ?, coalesce(nullif(?, 0), unixepoch() * 1000000), ?)";

/// What is saved with a step, although the core knows nothing of it.
#[derive(Default)]
pub(crate) struct Extras {
    /// Each with its host and key. `None` deletes a cursor.
    pub cursors: Vec<(Arc<str>, String, Option<String>)>,
    pub client_cursor: Option<(AgentId, ClientCursor)>,
    pub environment: Option<(GoalId, Environment)>,
    pub baseline: Option<(GoalId, Baseline)>,
    pub snapshot: Option<(GoalId, SnapshotId)>,
    pub restore: Option<RestoreMark>,
    /// The state of the run with this key. `None` forgets the run.
    pub run: Option<(String, Option<RunState>)>,
    /// Agents that were put away, and are now deleted.
    pub forgotten: Vec<AgentId>,
    /// An agent could not be recalled, so the engine may have taken it for a new one. The step must not be saved.
    pub failed_recall: Option<StoreError>,
}

impl Store {
    pub(crate) fn save(&self, step: &Step, extras: &Extras) -> Result<(), StoreError> {
        self.transact(|store| {
            run(store, "UPDATE meta SET json = ?", params![encode(&step.meta)?])?;
            save_extras(store, extras)?;
            save_agents(store, step)?;
            save_goals(store, step)?;
            save_messages(store, step)?;
            erase_what_cannot_resume(store, step)
        })
    }
}

fn save_extras(store: &Connection, extras: &Extras) -> Result<(), Cause> {
    const SAVE_CURSOR: &str = "INSERT OR REPLACE INTO cursors VALUES (?, ?, ?)";
    // This comes first, because the client's update may be the one that deletes its agent and its cursor.
    if let Some((agent, cursor)) = &extras.client_cursor {
        run(store, SAVE_CURSOR, params![agent.host(), agent.local(), encode(cursor)?])?;
    }
    for (host, key, value) in &extras.cursors {
        match value {
            Some(value) => run(store, SAVE_CURSOR, params![host, key, value])?,
            None => run(store, "DELETE FROM cursors WHERE host = ? AND key = ?", params![host, key])?,
        };
    }
    if let Some((goal, environment)) = &extras.environment {
        run(store, "INSERT OR REPLACE INTO environments VALUES (?, ?)", params![goal.0, encode(environment)?])?;
    }
    if let Some((goal, baseline)) = &extras.baseline {
        run(store, "INSERT OR REPLACE INTO baselines VALUES (?, ?)", params![goal.0, encode(baseline)?])?;
    }
    if let Some((goal, id)) = &extras.snapshot {
        run(store, "INSERT OR IGNORE INTO snapshots VALUES (NULL, ?, ?)", params![goal.0, id])?;
    }
    if let Some(mark) = &extras.restore {
        mark.save(store)?;
    }
    if let Some((key, state)) = &extras.run {
        match state {
            Some(state) => run(store, "INSERT OR REPLACE INTO runs VALUES (?, ?)", params![key, encode(state)?])?,
            None => run(store, "DELETE FROM runs WHERE key = ?", params![key])?,
        };
    }
    for id in &extras.forgotten {
        run(store, "DELETE FROM idle_agents WHERE id = ?", [id.as_str()])?;
    }
    Ok(())
}

fn save_agents(store: &Connection, step: &Step) -> Result<(), Cause> {
    for id in &step.recalled {
        run(store, "DELETE FROM idle_agents WHERE id = ?", [id.as_str()])?;
    }
    for (id, agent) in &step.agents {
        match agent {
            Some(agent) => run(store, "INSERT OR REPLACE INTO agents VALUES (?, ?)", [id.as_str(), &encode(agent)?])?,
            None => run(store, "DELETE FROM agents WHERE id = ?", [id.as_str()])?,
        };
    }
    for (id, agent) in &step.put_away {
        let (lead, activity) = (agent.lead.as_ref().map(AgentId::as_str), agent.activity.cast_signed());
        run(store, PUT_AGENT_AWAY, params![id.as_str(), agent.name, lead, agent.folder(), activity, encode(agent)?])?;
    }
    Ok(())
}

fn save_goals(store: &Connection, step: &Step) -> Result<(), Cause> {
    for goal in &step.goals {
        let [agent, lead] = [&goal.agent, &goal.lead].map(|id| id.as_ref().map(AgentId::as_str));
        let is_open = goal.status().is_open();
        let ending = if is_open { None } else { Some(goal.status().to_string()) };
        let (json, updated_at) = (encode(goal)?, goal.updated_at.as_millis().cast_signed());
        let values = params![goal.id.0, agent, goal.name, lead, goal.folder, is_open, json, ending, updated_at];
        if run(store, UPDATE_OPEN_GOAL, values)? == 0 {
            run(store, SAVE_GOAL, values)?;
        }
    }
    for (goal, row) in &step.rows {
        run(store, "INSERT OR REPLACE INTO turns VALUES (?, ?, ?)", params![goal.0, row.number, encode(row)?])?;
    }
    for FinishedRound { goal, number, round } in &step.rounds {
        let [number, too_old] = [*number, number.saturating_sub(KEPT_ROUNDS)].map(u64::cast_signed);
        run(store, "INSERT OR REPLACE INTO rounds VALUES (?, ?, ?)", params![goal.0, number, encode(round)?])?;
        run(store, "DELETE FROM rounds WHERE goal = ? AND number <= ?", params![goal.0, too_old])?;
    }
    for entry in &step.history {
        run(store, "INSERT INTO history (goal, json) VALUES (?, ?)", params![entry.goal.0, encode(entry)?])?;
    }
    Ok(())
}

fn save_messages(store: &Connection, step: &Step) -> Result<(), Cause> {
    for message in &step.posted {
        run(store, "INSERT INTO outbox (id, json) VALUES (?, ?)", params![message.id, encode(message)?])?;
    }
    for id in &step.dropped {
        run(store, "DELETE FROM outbox WHERE id = ?", [id])?;
    }
    Ok(())
}

/// Says whether it erased an environment.
fn erase_what_cannot_resume(store: &Connection, step: &Step) -> Result<bool, Cause> {
    let mut erased = 0;
    for goal in step.goals.iter().filter(|goal| goal.can_never_resume()) {
        run(store, "DELETE FROM baselines WHERE goal = ?", [goal.id.0])?;
        erased += run(store, "DELETE FROM environments WHERE goal = ?", [goal.id.0])?;
    }
    for agent in &step.deleted {
        let of_agent = "WHERE goal IN (SELECT id FROM goals WHERE agent = ? AND NOT open)";
        run(store, &format!("DELETE FROM baselines {of_agent}"), [agent.as_str()])?;
        erased += run(store, &format!("DELETE FROM environments {of_agent}"), [agent.as_str()])?;
    }
    Ok(erased > 0)
}
