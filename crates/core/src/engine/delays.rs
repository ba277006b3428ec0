//! Keeps `active` honest. A goal whose host is away, or whose round is queued, is `waiting`, and a turn that has gone
//! silent is not called work. None of these lasts long without a person being told.

use std::time::Duration;

use super::{Engine, Reading, budgets::MAX_DEPTH};
use crate::{
    AgentId, Goal, GoalId, RoundNumber, Time,
    phase::{Delay, DelayCause, Phase, SendState},
    text, units,
};

/// A log that has been behind for less than this is simply being read.
const AWAY_AFTER: Duration = Duration::from_secs(5);
/// A daemon's restart is over well before.
pub(super) const HOST_RETURNS_WITHIN: Duration = Duration::from_mins(5);
/// A person is told of a silent turn, a queue, or a task that nobody wakes, after this long.
pub(super) const TELL_AFTER: Duration = Duration::from_mins(30);
const MAX_WHY_BYTES: usize = 300;

impl Delay {
    /// When a person is to be told of it, unless that has been done.
    pub(super) fn tell_at(&self) -> Option<Time> {
        let after = if self.cause == DelayCause::Queued { TELL_AFTER } else { HOST_RETURNS_WITHIN };
        (!self.person_was_told).then(|| self.since + after)
    }
}

impl Engine {
    pub fn set_reading(&mut self, name: &str, reading: Reading) {
        let Some(host) = self.hosts.get_mut(name) else { return };
        let was_current = std::mem::replace(&mut host.reading, reading) == Reading::Current;
        if reading == Reading::Current && !was_current {
            host.is_away = false;
            self.review_goals_of(name);
        } else if was_current {
            host.behind_since = self.now;
        }
    }

    /// When a host whose log is behind begins to count as away.
    pub(super) fn next_absence(&self) -> Option<Time> {
        let behind = self.hosts.values().filter(|host| host.reading != Reading::Current && !host.is_away);
        behind.map(|host| host.behind_since + AWAY_AFTER).min()
    }

    pub(super) fn notice_absent_hosts(&mut self) {
        let mut absent = Vec::new();
        for (name, host) in &mut self.hosts {
            if host.reading != Reading::Current && !host.is_away && self.now >= host.behind_since + AWAY_AFTER {
                host.is_away = true;
                absent.push(name.clone());
            }
        }
        // The config may no longer name the host of a stored goal.
        if std::mem::take(&mut self.was_restored) {
            absent
                .extend(self.open_goals().map(|goal| goal.host.clone()).filter(|host| !self.hosts.contains_key(host)));
            absent.sort_unstable();
            absent.dedup();
        }
        absent.iter().for_each(|host| self.review_goals_of(host));
    }

    fn review_goals_of(&mut self, host: &str) {
        let differs = |goal: &&Goal| goal.host == host && self.delay_of(goal) != goal.delay;
        for id in self.open_goals().filter(differs).map(|goal| goal.id).collect::<Vec<_>>() {
            self.with_goal(id, Self::review_delay);
        }
    }

    pub(super) fn agent_away(&mut self, id: &AgentId, why: Option<String>) {
        let why = why.map(|why| text::one_line(&why, MAX_WHY_BYTES));
        if let Some(agent) = self.agents.get_mut(id).filter(|agent| agent.away != why) {
            agent.away = why;
            self.with_goal_of(id, Self::review_delay);
        }
    }

    /// Says that a round waits for its turn, or that it has now begun.
    pub fn set_queued(&mut self, id: GoalId, number: RoundNumber, is_queued: bool) {
        let is_awaited = |goal: &Goal| matches!(goal.phase, Phase::Checking { round, .. } | Phase::Judging { round } if round == number);
        if self.open_goal(id).is_some_and(is_awaited) {
            if is_queued {
                self.queued.insert(id);
            } else {
                self.queued.remove(&id);
            }
            self.with_goal(id, Self::review_delay);
        }
    }

    fn review_delay(&mut self, goal: &mut Goal) {
        self.change_status(goal, |_, _| ());
    }

    /// What delays a goal in its present phase.
    pub(super) fn delay_of(&self, goal: &Goal) -> Option<Delay> {
        // A continuation that the host does not take has its own words, and its own notice.
        let is_exempt = matches!(
            goal.phase,
            Phase::Paused { .. }
                | Phase::Ended { .. }
                | Phase::Sent { state: SendState::Retrying { .. } | SendState::Stalled(_), .. }
        );
        let earlier = goal.delay.as_ref();
        let was_away = earlier.is_some_and(|delay| delay.cause != DelayCause::Queued);
        let why = self.agent_of(goal).and_then(|agent| agent.away.clone());
        // After a restart, a host that was away stays so until it has been heard.
        let is_away =
            self.hosts.get(&goal.host).is_none_or(|host| host.is_away) || (was_away && !self.is_current(&goal.host));
        let cause = if is_exempt {
            return None;
        } else if is_away || why.is_some() {
            DelayCause::HostAway(why)
        } else if self.queued.contains(&goal.id) {
            DelayCause::Queued
        } else {
            return None;
        };
        let is_same_kind = was_away == matches!(cause, DelayCause::HostAway(_));
        Some(match earlier {
            Some(earlier) if is_same_kind => Delay { cause, ..earlier.clone() },
            _ => Delay { cause, since: self.now, person_was_told: false },
        })
    }

    pub(super) fn tell_of_delay(&mut self, goal: &mut Goal) {
        self.change_status(goal, |_, goal| goal.delay.iter_mut().for_each(|delay| delay.person_was_told = true));
        if !goal.needs_person() {
            self.ask_attention(goal, format!("for {}, {}", units::duration(TELL_AFTER), goal.reason()));
        }
    }

    /// An agent has shown a sign of life. So have the leads that wait for it.
    pub(super) fn heard_from(&mut self, id: &AgentId) {
        let Some(agent) = self.agents.get_mut(id) else { return };
        agent.heard_at = self.meta.work_clock;
        if agent.away.is_some() {
            self.agent_away(id, None);
        }
        if !self.silent.is_empty() {
            for goal in self.goals_above(id).into_iter().filter(|goal| self.silent.contains(goal)).collect::<Vec<_>>() {
                self.with_goal(goal, |_, goal| goal.rules.silent_since = None);
            }
        }
    }

    /// How long the goal's own agent has been silent, in working time.
    fn silence(&self, goal: &Goal) -> Duration {
        let heard_at = self.agent_of(goal).map(|agent| agent.heard_at).max(goal.ledger.working_since);
        self.meta.work_clock.saturating_sub(heard_at.unwrap_or(self.meta.work_clock))
    }

    /// The lengths of silence after which a person is told, and the turn is interrupted, if that is still to be done.
    fn silence_limits(&self, goal: &Goal) -> [Option<Duration>; 2] {
        let can_be_interrupted =
            self.agent_of(goal).and_then(|agent| agent.turn.as_ref()).is_some_and(|turn| !turn.cut_short)
                && self.host(&goal.host).can.interrupts;
        [
            goal.rules.silent_since.is_none().then_some(TELL_AFTER),
            goal.spec.limits.max_silence.filter(|_| can_be_interrupted),
        ]
    }

    pub(super) fn next_look_at_silence(&self, goal: &Goal) -> Option<Time> {
        let limit = self.silence_limits(goal).into_iter().flatten().min()?;
        Some(self.now + limit.saturating_sub(self.silence(goal)))
    }

    pub(super) fn look_at_silence(&mut self, goal: &mut Goal) {
        let Some(id) = goal.agent.clone() else { return };
        let heard_at = self.last_heard_in_tree(&id, 0);
        if let Some(agent) = self.agents.get_mut(&id) {
            agent.heard_at = heard_at;
        }
        let (silence, [tell_after, interrupt_after]) = (self.silence(goal), self.silence_limits(goal));
        let what = format!("its turn has shown no sign of work for {}", units::duration(silence));
        if interrupt_after.is_some_and(|limit| silence >= limit) {
            self.interrupt(&id, Some(goal.id));
            self.record_with_reason(goal, "interrupted", what.clone());
        }
        if tell_after.is_some_and(|limit| silence >= limit) {
            goal.rules.silent_since = Some(self.now - silence);
            self.ask_attention(goal, what);
        }
    }

    fn last_heard_in_tree(&self, id: &AgentId, depth: usize) -> Duration {
        let tasks = self.tasks.get(id).filter(|_| depth < MAX_DEPTH).into_iter().flatten();
        let own = self.agent(id).map_or(Duration::ZERO, |agent| agent.heard_at);
        tasks.map(|task| self.last_heard_in_tree(task, depth + 1)).fold(own, Duration::max)
    }
}
