//! Keeps few agents in memory, however many the hosts have had. The others are put away in the store, and the service
//! recalls one before it gives the engine anything about it.
//!
//! The leads above an agent that is in memory are in memory too, since budgets and news go up that line.

use std::{collections::BTreeSet, time::Duration};

use super::Engine;
use crate::{Agent, AgentId, Time};

/// So many of the latest idle agents stay in memory. There may be twice as many before any is put away.
const IDLE_AGENTS_IN_MEMORY: usize = 1000;
/// A command that has asked for an agent is over by then.
const KEPT_FOR_COMMAND: Duration = Duration::from_mins(10);

impl Engine {
    /// Whether the engine knows better than the store what has become of this agent.
    pub fn remembers(&self, id: &AgentId) -> bool {
        self.agents.contains_key(id) || self.step.deleted.contains(id)
    }

    /// Takes back an agent that was put away. Recall its lead next.
    pub fn recall(&mut self, id: AgentId, agent: Agent) {
        self.take_in(id.clone(), agent);
        self.agent_mut(&id);
        self.step.recalled.push(id);
    }

    /// Keeps the agent in memory while a command about it is under way.
    pub fn keep_for_command(&mut self, id: &AgentId) {
        if let Some(agent) = self.agents.get_mut(id) {
            agent.kept_until = self.now + KEPT_FOR_COMMAND;
        }
    }

    /// Puts away the agents that have shown no life since then. One in mid-turn has been killed, but a goal that waits
    /// for it must still see it.
    pub fn put_away_agents_silent_since(&mut self, since: Time) {
        let is_silent = |agent: &Agent| agent.active_at().is_some_and(|at| at < since);
        let works_for_goal = |id: &AgentId, agent: &Agent| agent.turn.is_some() && !self.goals_above(id).is_empty();
        let staying = self.agents.iter().filter(|(id, agent)| !is_silent(agent) || works_for_goal(id, agent));
        self.put_away_all_but(staying.map(|(id, _)| id.clone()).collect());
    }

    pub(super) fn put_away_surplus_agents(&mut self) {
        if self.agents.len() <= self.agents_in_use + 2 * IDLE_AGENTS_IN_MEMORY {
            return;
        }
        let is_idle = |agent: &Agent| agent.turn.is_none() && agent.goal.is_none();
        let (mut idle, mut kept): (Vec<_>, Vec<_>) = self.agents.iter().partition(|(_, agent)| is_idle(agent));
        idle.sort_unstable_by_key(|(id, agent)| (std::cmp::Reverse(agent.activity), *id));
        kept.extend(idle.into_iter().take(IDLE_AGENTS_IN_MEMORY));
        self.put_away_all_but(kept.into_iter().map(|(id, _)| id.clone()).collect());
    }

    /// Those that a goal, a message, a held stop or a command needs stay as well.
    fn put_away_all_but(&mut self, mut staying: Vec<AgentId>) {
        staying.extend(self.watched());
        let in_use = self.agents.iter().filter(|(_, agent)| agent.hold.is_some() || agent.kept_until > self.now);
        staying.extend(in_use.map(|(id, _)| id.clone()));

        let mut with_leads = BTreeSet::new();
        while let Some(id) = staying.pop() {
            let lead = self.agents.get(&id).and_then(|agent| agent.lead.clone());
            if with_leads.insert(id) {
                staying.extend(lead);
            }
        }
        let leaving: Vec<AgentId> = self.agents.keys().filter(|id| !with_leads.contains(*id)).cloned().collect();
        for id in leaving {
            self.put_away(id);
        }
        self.agents.shrink_to_fit();
        self.agents_in_use = self.agents.len().saturating_sub(IDLE_AGENTS_IN_MEMORY);
    }

    fn put_away(&mut self, id: AgentId) {
        self.agent_mut(&id);
        let Some(agent) = self.agents.remove(&id) else { return };
        if let Some(lead) = &agent.lead
            && let Some(tasks) = self.tasks.get_mut(lead)
        {
            tasks.remove(&id);
            if tasks.is_empty() {
                self.tasks.remove(lead);
            }
        }
        self.step.put_away.push((id, *agent));
    }
}
