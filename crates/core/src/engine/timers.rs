//! Every deadline of every goal, in one table. The service sleeps until the earliest.

use std::{collections::BTreeSet, time::Duration};

use hashbrown::HashMap;

use super::{Engine, delays::TELL_AFTER};
use crate::{
    Delivery, Goal, GoalId, Status, Time,
    budget::Budget,
    phase::{Ending, Phase, SendState, Wait},
    units::SECOND,
};

/// While any goal has a deadline the engine is woken this often, to move the work clock.
const HEARTBEAT: Duration = Duration::from_secs(30);
/// A longer gap between two inputs was sleep, or a jump of the clock, and not work.
const MAX_WORK_STEP: Duration = HEARTBEAT.saturating_mul(2);

/// A continuation that its host has not answered for this long is no longer about to start.
const HOST_ANSWERS_WITHIN: Duration = Duration::from_secs(20);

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
        | Phase::Waiting(
            Wait::Pending { next: until }
            | Wait::OwnJob { next: until }
            | Wait::UsageLimit { until }
            | Wait::Retry { until }
            | Wait::Outage { until }
            | Wait::JudgeOutage { until }
            | Wait::Shortage { until },
        ) => Some(until),
        _ => None,
    }
}

/// `--until`, where it ends the goal at once. A turn is stopped first, and a last check may still meet the goal.
fn deadline_of_wait(goal: &Goal) -> Option<Time> {
    let is_waiting = goal.status() == Status::Waiting || matches!(goal.phase, Phase::Sent { .. });
    goal.spec.limits.until.filter(|_| is_waiting && !matches!(goal.phase, Phase::Restoring { .. }))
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
        let first_timer = self.timers.by_time.first().map(|(at, _)| *at);
        let earliest = [first_timer, self.orphaned_holds_end, self.next_absence()].into_iter().flatten().min()?;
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
                goal.updated_at = goal.updated_at - by;
                if let Some(delay) = &mut goal.delay {
                    delay.since = delay.since - by;
                }
                if let Some(job) = &mut goal.rules.own_job {
                    job.began = job.began - by;
                    job.wake_at = job.wake_at.map(|at| at - by);
                }
            });
        }
    }

    pub(super) fn schedule(&mut self, goal: &Goal) {
        let of_phase = match &goal.phase {
            // Its phase goes on from where it stood when the delay ends.
            _ if goal.delay.is_some() => goal.delay.as_ref().and_then(|delay| delay.tell_at()),
            Phase::Working => {
                let used = goal.usage_of_budget(self.meta.work_clock).time;
                let time_is_spent = self.now + goal.spec.limits.max_time.saturating_sub(used);
                [Some(time_is_spent), goal.spec.limits.until, self.next_look_at_silence(goal)]
                    .into_iter()
                    .flatten()
                    .min()
            }
            Phase::Sent { state: SendState::Queued, .. } => Some(goal.updated_at + HOST_ANSWERS_WITHIN),
            Phase::Waiting(Wait::Tasks) => goal.rules.wait_ends,
            // Its lead can wake it, but may never do so.
            Phase::Waiting(Wait::NextTurn) if !goal.needs_person() && goal.rules.silent_since.is_none() => {
                Some(goal.updated_at + TELL_AFTER)
            }
            // No deadline, but the heartbeat has to go on, or a long check would pass for sleep.
            Phase::Checking { .. } | Phase::Judging { .. } | Phase::Restoring { .. } => Some(Time::MAX),
            phase => own_deadline(&mut phase.clone()).copied(),
        };
        let at = of_phase.into_iter().chain(deadline_of_wait(goal)).min();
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
                    || goal.delay.is_some()
                    || matches!(
                        goal.phase,
                        Phase::Sent { state: SendState::Retrying { .. } | SendState::Stalled(_), .. }
                    )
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
        if let Some(until) = deadline_of_wait(goal).filter(|&until| until <= self.now) {
            return self.end_spent(goal, Budget::Deadline(until));
        }
        if goal.delay.is_some() {
            return self.tell_of_delay(goal);
        }
        match goal.phase {
            Phase::Upcoming { .. } => {
                self.end(goal, Ending::Broken, "no such task was created within 10 minutes".into());
            }
            Phase::Working if self.overrun(goal).is_some() => self.enforce_budget(goal),
            Phase::Working => self.look_at_silence(goal),
            Phase::Sent { state: SendState::Queued, .. } => {
                self.continuation_delivered(goal, Delivery::Deferred("it has not answered".into()));
            }
            Phase::Waiting(Wait::NextTurn) => {
                goal.rules.silent_since = Some(goal.updated_at);
                self.ask_attention(goal, goal.reason());
            }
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
