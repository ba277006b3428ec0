//! Every deadline of every goal, in one table. The service sleeps until the earliest.

use std::{collections::BTreeSet, time::Duration};

use hashbrown::HashMap;

use super::Engine;
use crate::{
    Goal, GoalId, Time,
    phase::{Ending, Phase, SendState, Wait},
    units::SECOND,
};

/// While any goal has a deadline the engine is woken this often, to move the work clock.
const HEARTBEAT: Duration = Duration::from_secs(30);
/// A longer gap between two inputs was sleep, or a jump of the clock, and not work.
const MAX_WORK_STEP: Duration = HEARTBEAT.saturating_mul(2);

#[derive(Default)]
pub(super) struct Timers {
    by_time: BTreeSet<(Time, GoalId)>,
    by_goal: HashMap<GoalId, Time>,
}

impl Timers {
    fn set(&mut self, goal: GoalId, at: Option<Time>) {
        if let Some(old) = self.by_goal.remove(&goal) {
            self.by_time.remove(&(old, goal));
        }
        if let Some(at) = at {
            self.by_goal.insert(goal, at);
            self.by_time.insert((at, goal));
        }
    }
}

/// The time at which a phase ends by itself.
fn own_deadline(phase: &mut Phase) -> Option<&mut Time> {
    match phase {
        Phase::Upcoming { until }
        | Phase::Stopping { until }
        | Phase::Sent { state: SendState::Taken { until } | SendState::Retrying { until, .. }, .. }
        | Phase::Waiting(Wait::Pending { next: until } | Wait::UsageLimit { until } | Wait::Retry { until }) => {
            Some(until)
        }
        _ => None,
    }
}

impl Engine {
    /// Tells the engine the time. Every step begins with this.
    pub fn advance(&mut self, now: Time) {
        let set_back_by = self.now.since(now);
        self.meta.work_clock += now.since(self.now).min(MAX_WORK_STEP);
        self.now = now;
        if set_back_by > SECOND {
            self.shift_deadlines_back(set_back_by);
        }
    }

    /// When the next step is needed, even without an input.
    pub fn next_deadline(&self) -> Option<Time> {
        let earliest =
            self.timers.by_time.first().map(|(at, _)| *at).into_iter().chain(self.orphaned_holds_end).min()?;
        Some(earliest.min(self.now + HEARTBEAT))
    }

    /// A wait of a minute stays a minute when the clock is set back. Only a usage limit ends at a time of day.
    fn shift_deadlines_back(&mut self, by: Duration) {
        for id in self.timers.by_goal.keys().copied().collect::<Vec<_>>() {
            self.with_goal(id, |_, goal| {
                let keeps_its_time = matches!(goal.phase, Phase::Waiting(Wait::UsageLimit { .. }));
                if !keeps_its_time && let Some(at) = own_deadline(&mut goal.phase) {
                    *at = *at - by;
                }
                goal.rules.wait_ends = goal.rules.wait_ends.map(|at| at - by);
            });
        }
    }

    pub(super) fn schedule(&mut self, goal: &Goal) {
        let at = match &goal.phase {
            Phase::Working => {
                let used = goal.usage_of_budget(self.meta.work_clock).time;
                Some(self.now + goal.spec.limits.max_time.saturating_sub(used))
            }
            Phase::Waiting(Wait::Tasks) => goal.rules.wait_ends,
            // No deadline, but the heartbeat has to go on, or a long check would pass for sleep.
            Phase::Checking { .. } | Phase::Judging { .. } | Phase::Restoring { .. } => Some(Time::MAX),
            phase => own_deadline(&mut phase.clone()).copied(),
        };
        self.overdue.remove(&goal.id);
        self.timers.set(goal.id, at);
    }

    pub(super) fn fire_timers(&mut self) {
        while let Some(&(_, id)) = self.timers.by_time.first().filter(|(at, _)| *at <= self.now) {
            self.timers.set(id, None);
            self.overdue.insert(id);
        }
        // The unread rest of a log may hold the very thing that a goal is waiting for, unless that is the host itself.
        let is_ready = |id: &GoalId| {
            self.goals.get(id).is_some_and(|goal| {
                self.is_current(&goal.host)
                    || matches!(goal.phase, Phase::Sent { state: SendState::Retrying { .. }, .. })
            })
        };
        for id in self.overdue.iter().copied().filter(is_ready).collect::<Vec<_>>() {
            self.with_goal(id, Self::time_is_up);
        }
        if self.orphaned_holds_end.take_if(|at| *at <= self.now).is_some() {
            self.drop_orphaned_holds();
        }
    }

    fn time_is_up(&mut self, goal: &mut Goal) {
        match goal.phase {
            Phase::Upcoming { .. } => {
                self.end(goal, Ending::Broken, "no such task was created within 10 minutes".into());
            }
            Phase::Working => self.enforce_budget(goal),
            Phase::Sent { state: SendState::Retrying { ref why, .. }, .. } => {
                let why = why.clone();
                self.sent(goal, SendState::Stalled(why));
            }
            Phase::Sent { .. } => self.sent(goal, SendState::Ignored),
            Phase::Waiting(Wait::UsageLimit { .. }) => self.after_usage_limit(goal),
            Phase::Stopping { .. } | Phase::Waiting(_) => self.enter(goal, Phase::Due),
            _ => {}
        }
    }
}
