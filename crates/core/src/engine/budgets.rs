//! Stops work when a budget is spent. A budget covers the agent and every task below it.

use std::time::Duration;

use super::Engine;
use crate::{
    Actor, AgentId, Body, Goal, GoalId, Refusal,
    agent::Halt,
    budget::Budget,
    phase::{Ending, Phase, Wait},
};

/// How long an interrupted turn may take to stop before the last check runs anyway.
const STOPS_WITHIN: Duration = Duration::from_secs(10);
/// A task that appears this soon after its lead's budget was spent is one that the lead began before it stopped.
const LATE_TASKS_WITHIN: Duration = Duration::from_mins(2);
/// How many leads above a task are charged for it. It also ends a cycle of leads in a bad log.
pub(super) const MAX_DEPTH: usize = 16;

impl Engine {
    /// A spent budget of the kind that a running turn goes on spending.
    pub(super) fn overrun(&self, goal: &Goal) -> Option<Budget> {
        let limits = &goal.spec.limits;
        let deadline = limits.until.filter(|&until| until <= self.now).map(Budget::Deadline);
        let quota = limits.max_quota.filter(|&max| goal.rules.quota.is_some_and(|used| used >= max));
        goal.usage_of_budget(self.meta.work_clock).overrun(limits).or(deadline).or(quota.map(Budget::Quota))
    }

    pub(super) fn spent(&self, goal: &Goal) -> Option<Budget> {
        self.overrun(goal).or_else(|| goal.usage_of_budget(self.meta.work_clock).spent(&goal.spec.limits))
    }

    /// Whether a spent budget forbids the agent to go on. A host that takes no interrupt asks this before each tool call.
    pub fn must_stop(&self, id: &AgentId) -> bool {
        let Some(agent) = self.agent(id) else { return false };
        // The budget may have been raised since.
        let is_still_spent = match agent.goal.and_then(|goal| self.open_goal(goal)) {
            Some(goal) => !goal.is_paused() && self.overrun(goal).is_some(),
            None => true,
        };
        matches!(agent.halt, Some(Halt::BudgetSpent { .. })) && is_still_spent
    }

    /// The open goals that are charged for an agent: its own, and those of the leads above it.
    pub(super) fn goals_above(&self, id: &AgentId) -> Vec<GoalId> {
        let line = std::iter::successors(self.agents.get(id), |agent| self.agents.get(agent.lead.as_ref()?));
        let mut goals: Vec<GoalId> = line.take(MAX_DEPTH).filter_map(|agent| agent.goal).collect();
        goals.sort_unstable();
        goals.dedup();
        goals
    }

    /// Stops the turns that run over a budget, and has the last check follow.
    pub(super) fn enforce_budget(&mut self, goal: &mut Goal) {
        if !goal.status().is_open() || goal.is_paused() || self.overrun(goal).is_none() {
            return;
        }
        self.halt_agent_of(goal);
        match goal.phase {
            Phase::Working => self.enter(goal, Phase::Stopping { until: self.now + STOPS_WITHIN }),
            Phase::Sent { .. } | Phase::Waiting(Wait::Tasks) => self.enter(goal, Phase::Due),
            _ => {}
        }
    }

    pub(super) fn end_spent(&mut self, goal: &mut Goal, budget: Budget) {
        self.halt_agent_of(goal);
        self.end_short(goal, Ending::Limited, budget.reason());
    }

    fn halt_agent_of(&mut self, goal: &Goal) {
        if let Some(id) = &goal.agent {
            self.halt(id, Some(goal.id), 0);
        }
    }

    fn halt(&mut self, id: &AgentId, goal: Option<GoalId>, depth: usize) {
        let now = self.now;
        self.agent_mut(id).halt.get_or_insert(Halt::BudgetSpent { at: now });
        // Tasks may be held for news that it will now not be given.
        self.review_tasks(id);
        self.interrupt(id, goal);
        for upcoming in self.upcoming_of(id).map(|goal| goal.id).collect::<Vec<_>>() {
            self.with_goal(upcoming, Self::end_for_lead);
        }
        for task in self.tasks.get(id).cloned().unwrap_or_default() {
            self.halt_task(&task, depth + 1);
        }
    }

    /// A task that a person has given a goal works on that goal's own budget.
    fn halt_task(&mut self, id: &AgentId, depth: usize) {
        let Some(task) = self.agent(id).filter(|_| depth < MAX_DEPTH) else { return };
        // A goal that is not in the map is being changed, so the leads of a bad log have led back to it.
        if task.goal.is_some_and(|goal| self.open_goal(goal).is_none_or(|goal| goal.set_by.is_person())) {
            return;
        }
        self.with_goal_of(id, Self::end_for_lead);
        self.halt(id, None, depth);
    }

    /// A goal that is paused spends nothing, and may be waiting for a person's decision.
    fn end_for_lead(&mut self, goal: &mut Goal) {
        if !goal.is_paused() {
            self.end(goal, Ending::Limited, "the budget of a lead above it is spent".into());
        }
    }

    /// Asks the host to stop the agent's running turn, once. `goal` is the goal whose pause would call that off.
    pub(super) fn interrupt(&mut self, id: &AgentId, goal: Option<GoalId>) {
        if self.host(id.host()).can.interrupts
            && let Some(turn) = &mut self.agent_mut(id).turn
            && !std::mem::replace(&mut turn.cut_short, true)
        {
            let turn = turn.id.to_string();
            self.post(id, goal, Body::Interrupt { turn });
        }
    }

    /// Stops a task that its lead began just as its budget ran out. Says whether this is such a task.
    pub(super) fn halt_late_task(&mut self, id: &AgentId) -> bool {
        let lead =
            self.agent(id).filter(|task| task.ended_turns.is_empty()).and_then(|task| self.agent(task.lead.as_ref()?));
        let is_late = matches!(
            lead.and_then(|lead| lead.halt),
            Some(Halt::BudgetSpent { at }) if self.now.since(at) <= LATE_TASKS_WITHIN
        );
        if is_late {
            self.halt_task(id, 0);
        }
        is_late
    }

    /// Each new goal has new budgets, so an agent whose budget is spent could otherwise go on through one.
    pub(super) fn may_start_work(&self, caller: &Actor) -> Result<(), Refusal> {
        match caller.agent().and_then(|id| self.agent(id)?.halt) {
            Some(Halt::BudgetSpent { .. }) => Err(Refusal::CallerSpent),
            _ => Ok(()),
        }
    }

    /// Someone has set or resumed a goal of this agent. Only a person's doing so ends a safety stop.
    pub(super) fn lift_halt(&mut self, id: &AgentId, by: &Actor) {
        self.agent_mut(id).halt.take_if(|halt| by.is_person() || *halt != Halt::SafetyStop);
    }

    /// The host has said how much of the plan is used.
    pub(super) fn quota_used(&mut self, id: &AgentId, percent: u8) {
        if self.agent(id).is_none_or(|agent| agent.repeating) {
            return;
        }
        for goal in self.goals_above(id) {
            self.with_goal(goal, |engine, goal| {
                goal.rules.quota = Some(percent);
                engine.enforce_budget(goal);
            });
        }
    }
}
