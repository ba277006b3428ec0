//! `set`, `edit`, `pause`, `resume`, `clear` and `report`. A refused command changes nothing.

use std::collections::VecDeque;

use super::{Caller, Engine};
use crate::{
    AgentId, AgentState, Goal, GoalId, MAX_TEXT_BYTES, Millis, Options, Refusal, ReportKind, Spec, Status,
    goal::{Ledger, Memory, Opening, Phase, Sending, Wait},
    units::MINUTE,
};

const UPCOMING_WITHIN: Millis = 10 * MINUTE;
const MAX_UPCOMING_PER_LEAD: usize = 64;
/// Each new goal has new budgets, so an agent could otherwise keep itself going for ever.
const MAX_OWN_GOALS_IN_A_ROW: u32 = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Agent(AgentId),
    /// The next task that the caller creates, of this name if one is given.
    Upcoming(Option<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Set {
    pub goal: GoalId,
    pub duplicate: bool,
}

impl Engine {
    /// Refuses what [`Engine::set`] would refuse, and otherwise gives the open goal that it would replace or repeat.
    pub fn vet_set(
        &self,
        caller: &Caller,
        target: &Target,
        options: &Options,
        spec: &Spec,
    ) -> Result<Option<Set>, Refusal> {
        let caller = self.identify(caller)?;
        spec.validate()?;
        Self::may_use(caller, options)?;
        let (host, open) = match target {
            Target::Agent(id) => (id.host(), self.vet_agent(caller, id)?),
            Target::Upcoming(name) => {
                let lead = caller.ok_or(Refusal::AgentOnly("set a goal on an upcoming task"))?;
                let waiting: Vec<&Goal> = self.upcoming_of(lead).collect();
                if waiting.len() >= MAX_UPCOMING_PER_LEAD {
                    return Err(Refusal::TooManyUpcoming(waiting.len()));
                }
                (lead.host(), waiting.into_iter().find(|goal| name.is_some() && goal.name == *name))
            }
        };
        self.vet_spec(host, spec)?;
        let Some(open) = open else { return Ok(None) };
        Self::may_change(caller, open)?;
        // Someone who repeats what an agent set on itself means it to bind, and that agent could clear its own goal.
        let takes_over = open.set_by.is_some() && open.set_by == open.agent && open.set_by.as_ref() != caller;
        let duplicate = open.spec == *spec && !takes_over;
        if !duplicate {
            Self::may_restart(caller, open)?;
        }
        Ok(Some(Set { goal: open.id, duplicate }))
    }

    fn vet_agent(&self, caller: Option<&AgentId>, id: &AgentId) -> Result<Option<&Goal>, Refusal> {
        let agent = self.agent(id).ok_or_else(|| Refusal::UnknownAgent(id.clone()))?;
        if caller.is_some_and(|caller| caller != id && agent.lead.as_ref() != Some(caller)) {
            return Err(Refusal::NotYourTask(id.clone()));
        }
        if caller == Some(id) && agent.own_goals_in_a_row >= MAX_OWN_GOALS_IN_A_ROW {
            return Err(Refusal::TooManyOwnGoals(agent.own_goals_in_a_row));
        }
        match &agent.barred {
            Some(why) => Err(Refusal::Barred { agent: id.clone(), why: why.clone() }),
            None => Ok(agent.goal.and_then(|goal| self.open_goal(goal))),
        }
    }

    fn vet_spec(&self, host: &str, spec: &Spec) -> Result<(), Refusal> {
        let can = self.host(host).can;
        let unmeasurable = |what| Err(Refusal::Unmeasurable { host: host.into(), what });
        if spec.judge && !self.has_judge {
            Err(Refusal::NoJudge)
        } else if spec.limits.max_tokens.is_some() && !can.tokens {
            unmeasurable("tokens")
        } else if spec.limits.max_cost.is_some() && !can.cost {
            unmeasurable("cost")
        } else {
            Ok(())
        }
    }

    /// The spec of a new goal. A default budget that the host cannot measure is left out: nobody asked for it here.
    pub fn spec_for(&self, host: &str, defaults: &Options, options: &Options) -> Spec {
        let can = self.host(host).can;
        let mut spec = Spec::default().with(defaults);
        spec.limits.max_tokens = spec.limits.max_tokens.filter(|_| can.tokens);
        spec.limits.max_cost = spec.limits.max_cost.filter(|_| can.cost);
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
        match self.vet_set(caller, target, options, &spec)? {
            Some(open) if open.duplicate => return Ok(open),
            Some(open) => {
                let reason = format!("{id} replaced it");
                self.with_goal(open.goal, |engine, old| engine.end_untold(old, Status::Cleared, reason, None));
            }
            None => {}
        }
        self.meta.last_goal = id.0;
        let lead = caller.agent().cloned();
        let goal = Goal {
            id,
            agent: None,
            name: if let Target::Upcoming(name) = target { name.clone() } else { None },
            folder: None,
            lead: lead.clone(),
            spec,
            set_by: lead,
            withheld,
            created_at: self.now,
            updated_at: self.now,
            warnings: Vec::new(),
            note: None,
            notes: VecDeque::new(),
            last_check: None,
            last_error: None,
            phase: Phase::Upcoming { until: self.now.saturating_add(UPCOMING_WITHIN) },
            ledger: Ledger::default(),
            memory: Memory::default(),
        };
        self.goals.insert(id, Box::new(goal));
        self.with_goal(id, |engine, goal| match target {
            Target::Upcoming(_) => engine.record(goal, "set"),
            Target::Agent(agent) => {
                engine.touch(agent).own_goals_in_a_row += u32::from(caller.agent() == Some(agent));
                goal.memory.opening = Opening::Unchecked;
                let first_happening = engine.step.history.len();
                engine.bind(goal, agent, Self::carry_on);
                engine.step.history.truncate(first_happening);
                engine.record(goal, "set");
            }
        });
        Ok(Set { goal: id, duplicate: false })
    }

    /// Gives a goal its agent, and its first phase there.
    pub(super) fn bind(&mut self, goal: &mut Goal, id: &AgentId, begin: fn(&mut Self, &mut Goal)) {
        let agent = self.touch(id);
        goal.agent = Some(id.clone());
        agent.first_goal = Some(agent.first_goal.map_or(goal.id, |first| first.min(goal.id)));
        (goal.name, goal.lead, goal.folder) = (agent.name.clone(), agent.lead.clone(), agent.folder().map(Into::into));
        if agent.turn.is_some() {
            goal.memory.opening = Opening::Over;
        }
        if self.needs_approval(goal) { self.ask_approval(goal) } else { begin(self, goal) }
    }

    pub(super) fn upcoming_of(&self, lead: &AgentId) -> impl Iterator<Item = &Goal> {
        self.upcoming.iter().filter_map(|id| self.open_goal(*id)).filter(move |goal| goal.lead.as_ref() == Some(lead))
    }

    /// Runs a command on a goal that the caller may change. `change` must refuse before it changes anything.
    fn control(
        &mut self,
        caller: &Caller,
        id: GoalId,
        change: impl FnOnce(&mut Self, &mut Goal, Option<&AgentId>) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let changed = self.with_goal(id, |engine, goal| {
            let caller = engine.identify(caller)?;
            Self::may_change(caller, goal)?;
            change(engine, goal, caller)
        });
        changed.unwrap_or(Err(Refusal::UnknownGoal(id)))
    }

    /// `withheld` is given where the check's environment is recorded anew.
    pub fn edit(
        &mut self,
        caller: &Caller,
        id: GoalId,
        options: &Options,
        withheld: Option<Vec<String>>,
    ) -> Result<(), Refusal> {
        self.control(caller, id, |engine, goal, caller| {
            if goal.status().is_final() {
                return Err(Refusal::Final(id, goal.status()));
            }
            let spec = goal.spec.clone().with(options);
            spec.validate()?;
            Self::may_use(caller, options)?;
            engine.vet_spec(goal.host(), &spec)?;
            if let Some(withheld) = withheld {
                goal.withheld = withheld;
            }
            if spec == goal.spec {
                return Ok(());
            }
            if !spec.same_terms(&goal.spec) {
                // The terms are now the editor's: an agent must not rewrite a check that a person has unsandboxed.
                goal.set_by = caller.cloned();
                goal.memory.approved = false;
                goal.memory.report.take_if(|report| *report == ReportKind::Done);
                goal.memory.progress.forgive();
            }
            goal.spec = spec;
            goal.updated_at = engine.now;
            match goal.phase {
                Phase::Working => engine.enforce_budget(goal),
                Phase::Checking { .. }
                | Phase::Judging { .. }
                | Phase::Sent { state: Sending::Untaken | Sending::Deferred(_), .. }
                | Phase::Waiting(Wait::Pending { .. } | Wait::Tasks | Wait::NextTurn) => {
                    goal.memory.wait_ends = None;
                    engine.enter(goal, Phase::Due);
                }
                _ => {}
            }
            engine.record(goal, "edited");
            Ok(())
        })
    }

    pub fn pause(&mut self, caller: &Caller, id: GoalId) -> Result<(), Refusal> {
        self.control(caller, id, |engine, goal, caller| {
            match goal.status() {
                status if status.is_final() => return Err(Refusal::Final(id, status)),
                status if !status.is_open() => return Err(Refusal::NotOpen(id, status)),
                _ if goal.agent.is_none() => {
                    return Err(Refusal::Invalid(format!(
                        "the task of {id} does not exist yet; clear the goal instead"
                    )));
                }
                _ => {}
            }
            if let Phase::Paused { by_person, .. } = &mut goal.phase {
                *by_person |= caller.is_none();
            } else {
                let reason = if caller.is_none() { "a person paused it" } else { "an agent paused it" };
                engine.enter(
                    goal,
                    Phase::Paused { reason: reason.into(), for_person: false, by_person: caller.is_none() },
                );
            }
            Ok(())
        })
    }

    pub fn resume(&mut self, caller: &Caller, id: GoalId, reset_budget: bool) -> Result<(), Refusal> {
        self.control(caller, id, |engine, goal, caller| {
            let status = goal.status();
            if status.is_final() {
                return Err(Refusal::Final(id, status));
            }
            let clock = engine.meta.work_clock;
            let stalled = matches!(goal.phase, Phase::Sent { state: Sending::Ignored, .. });
            if matches!(status, Status::Active | Status::Waiting) && !stalled {
                if reset_budget && caller != goal.agent.as_ref() {
                    goal.ledger.granted_at = goal.usage(clock);
                }
                return Ok(());
            }
            Self::may_restart(caller, goal)?;
            let Some(agent) = goal.agent.clone() else { return Err(Refusal::Final(id, status)) };
            // A host that starts again with a new store hands out the old ids again.
            if engine.agent(&agent).is_some_and(|agent| agent.first_goal.is_none_or(|first| first > id)) {
                return Err(Refusal::AgentReplaced(id));
            }
            if let Some(newer) = engine.vet_agent(caller, &agent)?.filter(|open| open.id != id) {
                return Err(Refusal::NewerGoal { goal: id, newer: newer.id });
            }
            if reset_budget {
                engine.touch(&agent).own_goals_in_a_row += u32::from(caller == Some(&agent));
                goal.ledger.granted_at = goal.usage(clock);
            } else if let Some(budget) = goal.usage_of_budget(clock).spent(&goal.spec.limits) {
                return Err(Refusal::BudgetSpent { goal: id, spent: budget.reason(), flag: budget.flag() });
            }
            let memory = &mut goal.memory;
            memory.progress.forgive();
            (memory.errors_in_a_row, memory.usage_limits_in_a_row, memory.judge_faults_in_a_row) = (0, 0, 0);
            memory.approved |= caller.is_none();
            // The judge would read the same reply, and find it blocked again before the agent had a turn.
            if let Some(turn) = memory.last_turn.as_mut().filter(|_| status == Status::Blocked) {
                turn.reply = None;
            }
            if memory.opening == Opening::PassedAlready {
                memory.opening = Opening::Over;
            }
            engine.carry_on(goal);
            Ok(())
        })
    }

    pub fn clear(&mut self, caller: &Caller, id: GoalId) -> Result<(), Refusal> {
        self.control(caller, id, |engine, goal, caller| {
            let reason = if caller.is_none() { "a person cleared it" } else { "an agent cleared it" }.into();
            match goal.status() {
                Status::Cleared => {}
                Status::Met => return Err(Refusal::Final(id, Status::Met)),
                status if !status.is_open() => engine.end_untold(goal, Status::Cleared, reason, None),
                _ if caller.is_some() && caller == goal.lead.as_ref() => {
                    engine.end_untold(goal, Status::Cleared, reason, None);
                    engine.notify(goal);
                }
                _ => {
                    Self::may_restart(caller, goal)?;
                    engine.end(goal, Status::Cleared, reason, None);
                }
            }
            Ok(())
        })
    }

    pub fn report(&mut self, caller: &Caller, kind: ReportKind, note: &str) -> Result<GoalId, Refusal> {
        let id = self.identify(caller)?.ok_or(Refusal::AgentOnly("report on a goal"))?;
        if note.len() > MAX_TEXT_BYTES {
            return Err(Refusal::Invalid("the note is over 16 KiB; shorten it".into()));
        }
        if kind != ReportKind::Done && note.trim().is_empty() {
            return Err(Refusal::Invalid("the note is empty; say what you did, or what blocks you".into()));
        }
        let agent = self.agent(id).ok_or_else(|| Refusal::UnknownCaller(id.clone()))?;
        let idle = matches!(agent.state(), AgentState::Idle | AgentState::Held);
        let goal = agent.goal.ok_or_else(|| Refusal::NoOpenGoal(id.clone()))?;
        self.with_goal(goal, |engine, goal| {
            engine.take_report(goal, kind, note);
            match kind {
                ReportKind::Blocked if idle => engine.give_up(goal),
                ReportKind::Done if idle && goal.spec.decided_by_report() && !goal.is_paused() => {
                    engine.enter(goal, Phase::Due);
                }
                _ => {}
            }
        });
        Ok(goal)
    }
}
