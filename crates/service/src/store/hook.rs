//! Tells a hook that cannot reach the service whether it should wait for it.

use std::collections::BTreeSet;

use lookout_core::{AgentId, Engine, Goal, Meta, StoredState, Time};
use lookout_protocol::Home;

use super::{Cause, Store, StoreError};

/// `agent` and `lead` are the host's own ids, because a hook may not know the host's name.
pub fn stop_matters(home: &Home, agent: &str, lead: Option<&str>, stop: &str) -> bool {
    let state = match Store::open_to_read(&home.store()).and_then(|store| store.state_around(agent)) {
        Ok(state) => state,
        // A newer service has upgraded the store while this hook was held, and is there to answer.
        Err(error) => return matches!(error.cause, Cause::Newer(_)),
    };
    let mut ids: BTreeSet<AgentId> = state.agents.iter().map(|(id, _)| id.clone()).collect();
    ids.extend(state.goals.iter().map(|goal| AgentId::new(&goal.host, agent)));
    let engine = Engine::restore(state, Time::default());
    ids.iter().any(|id| engine.stop_matters(id, stop, |other| Some(other.local()) == lead))
}

impl Store {
    /// The agents with this id on any host, their open goals and messages, and the goals of upcoming tasks.
    fn state_around(&self, agent: &str) -> Result<StoredState, StoreError> {
        let goals: Vec<Goal> = self.readable(
            "SELECT id, json FROM goals WHERE open AND (agent IS NULL OR substr(agent, instr(agent, ':') + 1) = ?)",
            [agent],
        )?;
        Ok(StoredState {
            meta: Meta::default(),
            agents: self.agents("SELECT id, json FROM agents WHERE substr(id, instr(id, ':') + 1) = ?", [agent])?,
            goals,
            outbox: self.readable("SELECT id, json FROM outbox WHERE instr(json, ?)", [agent])?,
        })
    }
}
