//! What each goal should have been charged, and what forbids a turn or allows an ending. It is worked out from the
//! host's events and the saved goals alone, and never asks the engine.

use std::collections::{BTreeMap, BTreeSet};

use crate::world::*;

#[derive(Default)]
pub(super) struct Books {
    goals: BTreeMap<GoalId, Goal>,
    leads: BTreeMap<AgentId, AgentId>,
    tokens: BTreeMap<GoalId, u64>,
    turns: BTreeMap<GoalId, u64>,
    /// Turns whose stop was held, and whose end in the log is therefore not a turn of its own.
    held_turns: BTreeSet<String>,
    /// Goals of tasks that were running when their lead's budget was spent.
    below_a_spent_budget: BTreeSet<GoalId>,
    safety_stopped_goals: BTreeSet<GoalId>,
    safety_stopped_agents: BTreeSet<AgentId>,
    /// When each goal's first outage came, since it last had a success.
    outages: BTreeMap<GoalId, Time>,
    /// This step's input is a fault that no waiting mends.
    pub has_lasting_fault: bool,
    /// The goals that a person has been told of since they were last active.
    told: BTreeSet<GoalId>,
}

fn counts(goal: &Goal) -> bool {
    matches!(goal.status(), Active | Waiting)
}

impl Books {
    fn open_goal(&self, agent: &AgentId) -> Option<&Goal> {
        self.goals.values().find(|goal| goal.agent.as_ref() == Some(agent) && goal.status().is_open())
    }

    fn counting_goal(&self, agent: &AgentId) -> Option<GoalId> {
        self.open_goal(agent).filter(|goal| counts(goal)).map(|goal| goal.id)
    }

    fn is_spent(&self, goal: &Goal) -> bool {
        let tokens = self.tokens.get(&goal.id).copied().unwrap_or(0) - goal.ledger.granted_at.tokens.0;
        goal.spec.limits.max_tokens.is_some_and(|max| tokens >= max.0)
    }

    /// Call before the engine sees an event for the first time. Says whether it completes a turn.
    pub(super) fn event(&mut self, agent: &AgentId, event: &Event, now: Time) -> bool {
        match event {
            Event::Seen(profile) => self.leads.extend(profile.lead.clone().map(|lead| (agent.clone(), lead))),
            Event::TurnStarted { message: None, .. } => drop(self.safety_stopped_agents.remove(agent)),
            Event::Usage { spend, .. } => {
                let charged = [Some(agent), self.leads.get(agent)].map(|agent| self.counting_goal(agent?));
                charged.into_iter().flatten().for_each(|goal| self.charge(goal, spend.tokens.0));
                let spent =
                    charged.into_iter().flatten().map(|goal| &self.goals[&goal]).filter(|goal| self.is_spent(goal));
                for lead in spent.filter_map(|goal| goal.agent.clone()).collect::<Vec<_>>() {
                    let given = self.goals.values().filter(|goal| goal.lead.as_ref() == Some(&lead));
                    let given = given.filter(|goal| counts(goal) && goal.set_by != Actor::Person);
                    self.below_a_spent_budget.extend(given.map(|goal| goal.id));
                }
            }
            Event::TurnEnded { outcome: Outcome::Failed { failure, .. }, .. } => match failure {
                Failure::Safety => {
                    self.safety_stopped_goals.extend(self.open_goal(agent).map(|goal| goal.id));
                    self.safety_stopped_agents.insert(agent.clone());
                }
                Failure::Outage { .. } => self.counting_goal(agent).into_iter().for_each(|goal| self.outage(goal, now)),
                Failure::UsageLimit { .. } => {}
                _ => self.has_lasting_fault = true,
            },
            Event::TurnEnded { turn, outcome: Outcome::Completed, .. } if !self.held_turns.contains(turn.as_str()) => {
                self.completed(agent);
                return true;
            }
            _ => {}
        }
        false
    }

    pub(super) fn held(&mut self, agent: &AgentId, turn: &str) {
        self.held_turns.insert(turn.into());
        self.completed(agent);
    }

    fn completed(&mut self, agent: &AgentId) {
        if let Some(goal) = self.counting_goal(agent) {
            *self.turns.entry(goal).or_default() += 1;
        }
    }

    pub(super) fn charge(&mut self, goal: GoalId, tokens: u64) {
        *self.tokens.entry(goal).or_default() += tokens;
    }

    pub(super) fn outage(&mut self, goal: GoalId, now: Time) {
        self.outages.entry(goal).or_insert(now);
    }

    /// A goal that was at rest has been resumed, or one has been set.
    pub(super) fn started(&mut self, by: &Caller, goal: GoalId, agent: &AgentId) {
        self.below_a_spent_budget.remove(&goal);
        self.outages.remove(&goal);
        if *by == Person {
            self.safety_stopped_goals.remove(&goal);
            self.safety_stopped_agents.remove(agent);
        }
    }

    pub(super) fn step(&mut self, step: &Step, now: Time) {
        for goal in &step.goals {
            let was = self.goals.insert(goal.id, goal.clone()).map(|goal| goal.status());
            let max_wait = goal.spec.limits.max_wait;
            let outlasted = self.outages.get(&goal.id).is_some_and(|began| now.since(*began) >= max_wait);
            let may_break = self.has_lasting_fault || outlasted || goal.agent.is_none();
            assert!(goal.status() != Broken || was == Some(Broken) || may_break, "a passing fault broke {}", goal.id);
            if goal.status() == Active {
                self.told.remove(&goal.id);
            }
            let (usage, booked) =
                (goal.usage(Duration::ZERO), |book: &BTreeMap<GoalId, u64>| book.get(&goal.id).copied().unwrap_or(0));
            assert_eq!(
                (usage.tokens.0, usage.turns),
                (booked(&self.tokens), booked(&self.turns)),
                "usage of {}",
                goal.id
            );
        }
        self.has_lasting_fault = false;
        for message in &step.posted {
            match message.body {
                Body::Continue { .. } => self.continued(message.goal.unwrap()),
                Body::Notice(_) => self.told.extend(message.goal),
                _ => {}
            }
        }
    }

    pub(super) fn continued(&self, id: GoalId) {
        let goal = &self.goals[&id];
        assert!(!self.is_spent(goal) && !self.below_a_spent_budget.contains(&id), "{id} went on after a spent budget");
        let is_stopped = self.safety_stopped_agents.contains(goal.agent.as_ref().unwrap());
        assert!(!is_stopped && !self.safety_stopped_goals.contains(&id), "{id} went on after a safety stop");
    }

    /// Call when the engine has no deadline left.
    pub(super) fn at_rest(&self) {
        for goal in self.goals.values() {
            assert!(!counts(goal) || self.told.contains(&goal.id), "{} waits in silence: {}", goal.id, goal.reason());
            assert_eq!(goal.usage(Duration::ZERO).tokens.0, self.tokens.get(&goal.id).copied().unwrap_or(0));
        }
    }
}
