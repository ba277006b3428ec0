//! What becomes of an agent that `lookout run` started, when nobody is there for it any more.

use std::collections::BTreeSet;

use super::{Caller, Engine};
use crate::{
    AgentId, AgentState, Decider, GoalId, Refusal,
    phase::{Ending, PausedBy, Phase, Wait},
};

impl Engine {
    /// Pauses the agent's goal, if it has one that is running, and interrupts the agent and all tasks below it.
    pub fn stop_run(&mut self, agent: &AgentId) {
        for id in self.agent_and_tasks(agent) {
            self.with_goal_of(&id, |engine, goal| {
                if !goal.is_paused() {
                    let reason = "its `lookout run` was stopped".into();
                    engine.enter(goal, Phase::Paused { reason, by: PausedBy::Run });
                }
            });
            if self.agent(&id).is_some() {
                self.interrupt(&id, None);
            }
        }
    }

    /// Whether the agent, or a task below it, is in a turn.
    pub fn is_at_work(&self, agent: &AgentId) -> bool {
        let is_busy = |id: &AgentId| {
            self.agent(id).is_some_and(|agent| matches!(agent.state(), AgentState::Busy | AgentState::Approval))
        };
        self.agent_and_tasks(agent).iter().any(is_busy)
    }

    /// Ends a goal that waits for an approval. One that has had its answer meanwhile goes on.
    pub fn nobody_approves(&mut self, caller: &Caller, id: GoalId) -> Result<(), Refusal> {
        self.control(caller, id, |engine, goal, _| {
            if let (Phase::Waiting(Wait::Approval), Some(agent)) = (&goal.phase, goal.agent.clone()) {
                let reason = "its agent asked for an approval, and nobody was there to answer";
                engine.end(goal, Ending::Blocked(Decider::Lookout), reason.into());
                engine.interrupt(&agent, None);
            }
            Ok(())
        })
    }

    fn agent_and_tasks(&self, agent: &AgentId) -> BTreeSet<AgentId> {
        let (mut found, mut next) = (BTreeSet::new(), vec![agent]);
        while let Some(id) = next.pop() {
            if found.insert(id.clone()) {
                next.extend(self.tasks.get(id).into_iter().flatten());
            }
        }
        found
    }
}
