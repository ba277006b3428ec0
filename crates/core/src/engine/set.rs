//! `set`: who may give which goal to whom, and how a goal gets its agent. A refusal changes nothing.

use std::{collections::VecDeque, time::Duration};

use super::{Caller, Engine};
use crate::{
    Actor, AgentId, Goal, GoalId, Options, Refusal, Spec,
    goal::{FirstCheck, Ledger, RuleState},
    measures::Measures,
    phase::{Ending, Phase, Wait},
};

const UPCOMING_WITHIN: Duration = Duration::from_mins(10);
const MAX_UPCOMING_PER_LEAD: usize = 64;
/// Each new goal has new budgets, so an agent could otherwise keep itself going for ever.
const MAX_OWN_GOALS_IN_A_ROW: u32 = 20;

/// Who a new goal is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Agent(AgentId),
    /// The next task that the caller creates, of this name if one is given.
    Upcoming(Option<String>),
}

/// The goal that a `set` came to, and whether it was there already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Set {
    pub goal: GoalId,
    pub duplicate: bool,
}

impl Engine {
    /// Refuses what [`Engine::set`] would refuse, and otherwise gives the open goal that it would replace or repeat.
    pub fn validate_set(
        &self,
        caller: &Caller,
        target: &Target,
        options: &Options,
        spec: &Spec,
    ) -> Result<Option<Set>, Refusal> {
        let caller = &self.identify(caller)?;
        spec.validate()?;
        Self::may_use(caller, options)?;
        self.may_start_work(caller)?;
        options.require_time_left(self.now)?;
        let (host, open) = match target {
            Target::Agent(id) => (id.host(), self.validate_agent(caller, id)?),
            Target::Upcoming(name) => {
                let lead = caller.agent().ok_or(Refusal::AgentOnly("set a goal on an upcoming task"))?;
                let waiting: Vec<&Goal> = self.upcoming_of(lead).collect();
                if waiting.len() >= MAX_UPCOMING_PER_LEAD {
                    return Err(Refusal::TooManyUpcoming(waiting.len()));
                }
                (lead.host(), waiting.into_iter().find(|goal| name.is_some() && goal.name == *name))
            }
        };
        self.validate_spec(host, spec)?;
        self.validate_keep(target, spec)?;
        let Some(open) = open else { return Ok(None) };
        Self::may_change(caller, open)?;
        // Someone who repeats what an agent set on itself means it to bind, and that agent could clear its own goal.
        let takes_over = open.is_self_set() && open.set_by != *caller;
        let duplicate = open.spec == *spec && !takes_over;
        if !duplicate {
            Self::may_restart(caller, open)?;
        }
        Ok(Some(Set { goal: open.id, duplicate }))
    }

    pub(super) fn validate_agent(&self, caller: &Actor, id: &AgentId) -> Result<Option<&Goal>, Refusal> {
        let agent = self.agent(id).ok_or_else(|| Refusal::UnknownAgent(id.clone()))?;
        if caller.agent().is_some_and(|caller| caller != id && agent.lead.as_ref() != Some(caller)) {
            return Err(Refusal::NotYourTask(id.clone()));
        }
        if caller.is(id) && agent.own_goals_in_a_row >= MAX_OWN_GOALS_IN_A_ROW {
            return Err(Refusal::TooManyOwnGoals(agent.own_goals_in_a_row));
        }
        match &agent.barred {
            Some(why) => Err(Refusal::Barred { agent: id.clone(), why: why.clone() }),
            None => Ok(agent.goal.and_then(|goal| self.open_goal(goal))),
        }
    }

    pub(super) fn validate_spec(&self, host: &str, spec: &Spec) -> Result<(), Refusal> {
        if spec.judge && !self.has_judge {
            return Err(Refusal::NoJudge);
        }
        self.host(host).can.require_measurable(host, &spec.limits)
    }

    /// The spec of a new goal. A default budget that the host cannot measure is left out: nobody asked for it here.
    pub fn spec_for(&self, host: &str, defaults: &Options, options: &Options) -> Spec {
        let can = self.host(host).can;
        let mut spec = Spec::default().with(defaults);
        if !can.tokens {
            spec.limits.max_tokens = None;
        }
        if !can.cost {
            spec.limits.max_cost = None;
        }
        if !can.quota {
            spec.limits.max_quota = None;
        }
        if !can.interrupts {
            spec.limits.max_silence = None;
        }
        spec.with(options)
    }

    /// `options` are those that the caller gave, and `withheld` the variables kept from the check.
    pub fn set(
        &mut self,
        caller: &Caller,
        target: &Target,
        options: &Options,
        spec: Spec,
        withheld: Vec<String>,
    ) -> Result<Set, Refusal> {
        let id = GoalId(self.meta.last_goal + 1);
        match self.validate_set(caller, target, options, &spec)? {
            Some(open) if open.duplicate => return Ok(open),
            Some(open) => {
                let reason = format!("{id} replaced it");
                self.with_goal(open.goal, |engine, old| engine.end_without_news(old, Ending::Cleared, reason));
            }
            None => {}
        }
        self.meta.last_goal = id.0;
        let set_by = self.identify(caller)?;
        let host = match target {
            Target::Agent(agent) => agent.host(),
            Target::Upcoming(_) => set_by.agent().ok_or(Refusal::AgentOnly("set a goal on an upcoming task"))?.host(),
        };
        let goal = Goal {
            id,
            host: host.into(),
            agent: None,
            name: if let Target::Upcoming(name) = target { name.clone() } else { None },
            folder: spec.folder.clone(),
            lead: set_by.agent().cloned(),
            spec,
            set_by,
            withheld,
            created_at: self.now,
            updated_at: self.now,
            warnings: Vec::new(),
            verified: Vec::new(),
            unverified: Vec::new(),
            note: None,
            notes: VecDeque::new(),
            last_check: None,
            last_hidden_check: None,
            last_error: None,
            phase: Phase::Upcoming { until: self.now + UPCOMING_WITHIN },
            delay: None,
            ledger: Ledger::default(),
            rules: RuleState::default(),
            measures: Measures::default(),
        };
        self.goals.insert(id, Box::new(goal));
        self.with_goal(id, |engine, goal| match target {
            Target::Upcoming(_) => engine.record(goal, "set"),
            Target::Agent(agent) => {
                engine.agent_mut(agent).own_goals_in_a_row += u32::from(caller.agent() == Some(agent));
                goal.rules.first_check = FirstCheck::NotRun;
                engine.lift_halt(agent, &goal.set_by);
                let first_entry = engine.step.history.len();
                engine.bind(goal, agent, Self::carry_on);
                engine.step.history.truncate(first_entry);
                engine.record(goal, "set");
            }
        });
        Ok(Set { goal: id, duplicate: false })
    }

    /// Gives a goal its agent, and its first phase there.
    pub(super) fn bind(&mut self, goal: &mut Goal, id: &AgentId, begin: fn(&mut Self, &mut Goal)) {
        let agent = self.agent_mut(id);
        goal.agent = Some(id.clone());
        agent.first_goal = Some(agent.first_goal.map_or(goal.id, |first| first.min(goal.id)));
        goal.name = agent.name.clone();
        goal.lead = agent.lead.clone();
        goal.folder = goal.folder_for(agent);
        if agent.turn.is_some() {
            goal.rules.first_check = FirstCheck::Done;
        }
        if self.needs_approval(goal) {
            self.ask_approval(goal)
        } else {
            begin(self, goal)
        }
        self.want_start_measured(goal);
    }

    /// Moves an open goal to the session that has taken the place of a closed one, and remembers nothing of it.
    pub fn carry_over(&mut self, from: &AgentId, to: &AgentId) {
        let is_closed = self.agent(from).is_some_and(|agent| agent.closed);
        let is_free = self.agent(to).is_some_and(|agent| agent.goal.is_none());
        if !is_closed || !is_free || from.host() != to.host() {
            return;
        }
        self.with_goal_of(from, |engine, goal| {
            engine.agent_mut(from).goal = None;
            if goal.set_by.is(from) {
                goal.set_by = Actor::Agent(to.clone());
            }
            goal.rules.last_turn = None;
            goal.rules.shown = Default::default();
            engine.bind(goal, to, |engine, goal| {
                // No check starts now, because the old session's may still be stopping.
                if !goal.is_paused() {
                    engine.enter(goal, Phase::Waiting(Wait::NextTurn));
                }
            });
            engine.record_with_reason(goal, "moved", format!("this session took the place of {from}"));
        });
    }

    pub(super) fn upcoming_of(&self, lead: &AgentId) -> impl Iterator<Item = &Goal> {
        self.upcoming.iter().filter_map(|id| self.open_goal(*id)).filter(move |goal| goal.lead.as_ref() == Some(lead))
    }
}
