//! Who may read, set and change which goal. It is decided by creator id, the same for every host and every way in.

use super::Engine;
use crate::{
    AgentId, Goal, Keep, Options, Refusal, SandboxChoice, Verify,
    phase::{PausedBy, Phase},
};

/// Who a command comes from, as far as the service can tell.
#[derive(Clone, Debug, PartialEq, Eq)]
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

/// A caller that may change goals: a person, or an agent that lookout knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Actor {
    Person,
    Agent(AgentId),
}

impl Actor {
    pub fn agent(&self) -> Option<&AgentId> {
        if let Self::Agent(id) = self { Some(id) } else { None }
    }

    pub(crate) fn is(&self, agent: &AgentId) -> bool {
        self.agent() == Some(agent)
    }

    pub(crate) fn is_person(&self) -> bool {
        *self == Self::Person
    }
}

/// How much of a goal a caller may read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Nothing,
    /// All but its hidden checks and their log.
    Visible,
    Whole,
}

impl Engine {
    pub(super) fn identify(&self, caller: &Caller) -> Result<Actor, Refusal> {
        match caller {
            Caller::Person => Ok(Actor::Person),
            Caller::Check => Err(Refusal::FromCheck),
            Caller::Agent(id) if self.agent(id).is_some() => Ok(Actor::Agent(id.clone())),
            Caller::Agent(id) => Err(Refusal::UnknownCaller(id.clone())),
        }
    }

    pub(super) fn may_use(caller: &Actor, options: &Options) -> Result<(), Refusal> {
        if caller.is_person() {
            Ok(())
        } else if options.sandbox == Some(SandboxChoice::None) {
            Err(Refusal::PersonOnly("--sandbox none"))
        } else if options.env.as_ref().is_some_and(|names| !names.is_empty()) {
            Err(Refusal::PersonOnly("--env"))
        } else if options.keep.is_some_and(|keep| keep != Keep::Last) {
            Err(Refusal::PersonOnly("--keep best or --keep improvements"))
        } else if options.verify == Some(Verify::Off) {
            Err(Refusal::PersonOnly("--verify off"))
        } else {
            Ok(())
        }
    }

    /// An agent may change what it set, and a lead what its task set on itself.
    pub(super) fn may_change(caller: &Actor, goal: &Goal) -> Result<(), Refusal> {
        let Actor::Agent(caller) = caller else { return Ok(()) };
        let leads = goal.lead.as_ref() == Some(caller);
        if goal.set_by.is(caller) || (leads && goal.is_self_set()) {
            return Ok(());
        }
        match &goal.agent {
            Some(agent) if agent != caller && !leads => Err(Refusal::NotYourTask(agent.clone())),
            _ => Err(Refusal::NotYourGoal(goal.id)),
        }
    }

    /// An agent may not resume or replace a goal that a person paused, or that lookout paused for a person.
    pub(super) fn may_restart(caller: &Actor, goal: &Goal) -> Result<(), Refusal> {
        match goal.phase {
            Phase::Paused { by: PausedBy::Person | PausedBy::Lookout | PausedBy::Run, .. } if !caller.is_person() => {
                Err(Refusal::PausedForPerson(goal.id))
            }
            _ => Ok(()),
        }
    }

    /// If an agent needs a person's approval for shell commands, the checks that it sets need it too.
    pub(super) fn needs_approval(&self, goal: &Goal) -> bool {
        let Actor::Agent(setter) = &goal.set_by else { return false };
        let asks_first = [self.agent(setter), self.agent_of(goal)].into_iter().flatten().any(|agent| agent.asks_first);
        asks_first && goal.spec.runs_commands() && !goal.rules.approved
    }

    pub(super) fn ask_approval(&mut self, goal: &mut Goal) {
        self.pause_for_person(goal, "an agent wrote its check, and that agent may not run commands unasked".into());
    }

    /// The one rule for every command that reads a goal.
    ///
    /// An agent reads its own goals and its tasks'. Hidden checks are for a person, and for a lead that set them.
    /// A check runs the agent's code and can claim to be anyone, so it never reads them.
    pub fn access(caller: &Caller, goal: &Goal) -> Access {
        match caller {
            Caller::Person => Access::Whole,
            Caller::Check => Access::Visible,
            Caller::Agent(id) if goal.agent.as_ref() == Some(id) => Access::Visible,
            Caller::Agent(id) if goal.set_by.is(id) => Access::Whole,
            Caller::Agent(id) if goal.lead.as_ref() == Some(id) => Access::Visible,
            Caller::Agent(_) => Access::Nothing,
        }
    }
}
