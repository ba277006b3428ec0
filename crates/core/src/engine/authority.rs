//! Who may set and change which goal. It is decided by creator id, the same for every host and every way in.

use serde::{Deserialize, Serialize};

use super::Engine;
use crate::{AgentId, Goal, Options, Refusal, SandboxChoice, goal::Phase};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Caller {
    Person,
    Agent(AgentId),
    /// A process that descends from a check, whoever it claims to be.
    Check,
}

impl Caller {
    pub fn agent(&self) -> Option<&AgentId> {
        if let Self::Agent(id) = self { Some(id) } else { None }
    }
}

impl Engine {
    /// The calling agent, or `None` for a person.
    pub(super) fn identify<'a>(&self, caller: &'a Caller) -> Result<Option<&'a AgentId>, Refusal> {
        match caller {
            Caller::Person => Ok(None),
            Caller::Check => Err(Refusal::FromCheck),
            Caller::Agent(id) => self.agent(id).map(|_| Some(id)).ok_or_else(|| Refusal::UnknownCaller(id.clone())),
        }
    }

    pub(super) fn may_use(caller: Option<&AgentId>, options: &Options) -> Result<(), Refusal> {
        match caller {
            Some(_) if options.sandbox == Some(SandboxChoice::None) => Err(Refusal::PersonOnly("--sandbox none")),
            Some(_) if options.env.as_ref().is_some_and(|names| !names.is_empty()) => Err(Refusal::PersonOnly("--env")),
            _ => Ok(()),
        }
    }

    /// An agent may change what it set, and a lead what its task set on itself.
    pub(super) fn may_change(caller: Option<&AgentId>, goal: &Goal) -> Result<(), Refusal> {
        let Some(caller) = caller else { return Ok(()) };
        let leads = goal.lead.as_ref() == Some(caller);
        match (&goal.set_by, &goal.agent) {
            (Some(setter), _) if setter == caller => Ok(()),
            (Some(setter), Some(agent)) if setter == agent && leads => Ok(()),
            (_, Some(agent)) if agent != caller && !leads => Err(Refusal::NotYourTask(agent.clone())),
            _ => Err(Refusal::NotYourGoal(goal.id)),
        }
    }

    /// What a person paused, or lookout paused for a person, no agent starts again, by resuming or by replacing it.
    pub(super) fn may_restart(caller: Option<&AgentId>, goal: &Goal) -> Result<(), Refusal> {
        let Phase::Paused { for_person, by_person, .. } = goal.phase else { return Ok(()) };
        if caller.is_some() && (for_person || by_person) { Err(Refusal::PausedForPerson(goal.id)) } else { Ok(()) }
    }

    /// Whether its check is an agent's, and would run unasked where that agent's own commands could not.
    pub(super) fn needs_approval(&self, goal: &Goal) -> bool {
        let Some(setter) = &goal.set_by else { return false };
        let asks_first = [self.agent(setter), self.agent_of(goal)].into_iter().flatten().any(|agent| agent.asks_first);
        asks_first && !goal.spec.checks.is_empty() && !goal.memory.approved
    }

    pub(super) fn ask_approval(&mut self, goal: &mut Goal) {
        self.pause_for_person(goal, "an agent wrote its check, and that agent may not run commands unasked".into());
    }

    /// The goals that an agent may list: its own and its tasks', whoever set them.
    pub fn may_list(caller: &Caller, goal: &Goal) -> bool {
        caller.agent().is_none_or(|caller| [&goal.agent, &goal.lead].iter().any(|id| id.as_ref() == Some(caller)))
    }
}
