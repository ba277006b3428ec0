//! What follows from each class of error: of a turn, of the judge, and of this machine.

use std::time::Duration;

use super::Engine;
use crate::{
    Failure, Goal, Time,
    agent::Turn,
    goal::FailureStreak,
    phase::{Ending, PausedBy, Phase, Wait},
    text,
    units::{self, MINUTE, SECOND},
};

const MAX_ERRORS_IN_A_ROW: u32 = 6;
const LONGEST_LIMIT_PAUSE: Duration = Duration::from_mins(30);
const LONGEST_OUTAGE_PAUSE: Duration = Duration::from_mins(5);
/// Work goes on this soon after a shortage has ended.
const LONGEST_SHORTAGE_PAUSE: Duration = Duration::from_secs(15);
/// A person is told of an outage, or of a shortage, that has lasted this long.
const TELL_OF_OUTAGE_AFTER: Duration = Duration::from_mins(30);
const TELL_OF_SHORTAGE_AFTER: Duration = Duration::from_mins(5);
const MAX_ERROR_BYTES: usize = 500;

const SAFETY_STOP: &str = "its host stopped its turn for a safety reason, which a person must look at";

/// `first`, doubled for each earlier time in a row.
pub(super) fn backoff(first: Duration, in_a_row: u32, longest: Duration) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(in_a_row.saturating_sub(1))).min(longest)
}

/// Counts one more failure, when the work clock reads `clock`.
fn count_failure(streak: &mut Option<FailureStreak>, clock: Duration) -> &mut FailureStreak {
    let streak = streak.get_or_insert(FailureStreak { began: clock, failures: 0, person_was_told: false });
    streak.failures = streak.failures.saturating_add(1);
    streak
}

/// What to do about one more failure of an outage.
enum Retry {
    At { time: Time, tell_person: bool },
    GiveUp,
}

impl Goal {
    pub(super) fn note_error(&mut self, error: &str) {
        self.last_error = Some(text::one_line(error, MAX_ERROR_BYTES)).filter(|error| !error.is_empty());
    }
}

impl Engine {
    pub(super) fn turn_failed(&mut self, goal: &mut Goal, failure: Failure, turn: &Turn) {
        let can = self.host(&goal.host).can;
        let did_nothing = !turn.used_tool && !turn.was_charged && (can.tokens || !can.hides_tool_calls);
        let cause = match failure {
            Failure::Safety => return self.safety_stop(goal),
            Failure::NoCredit => "its account has no credit left",
            Failure::SpendCap => "its account has reached a spend cap",
            Failure::Login => "its login was refused",
            Failure::UnknownModel => "its model is not known to the provider",
            Failure::Permanent => {
                let reason = "its turn failed with an error that no retry can mend, such as a revoked login";
                return self.end(goal, Ending::Broken, reason.into());
            }
            // No retry follows, so the last check may as well run now.
            _ if can.only_holds || self.spent(goal).is_some() => return self.enter(goal, Phase::Due),
            Failure::UsageLimit { retry_at } => return self.usage_limit(goal, retry_at),
            Failure::Outage { retry_at } => return self.outage(goal, retry_at, turn.used_tool),
            Failure::Unnamed if did_nothing => return self.outage(goal, None, false),
            Failure::Unnamed | Failure::FailedWork => return self.failed_work(goal),
        };
        self.end(goal, Ending::Broken, format!("its turn failed because {cause}, which no retry can mend"));
    }

    /// It takes over a pause of an agent's, so that only a person can end it.
    pub(super) fn safety_stop(&mut self, goal: &mut Goal) {
        self.enter(goal, Phase::Paused { reason: SAFETY_STOP.into(), by: PausedBy::Lookout });
    }

    fn failed_work(&mut self, goal: &mut Goal) {
        goal.rules.outage = None;
        goal.rules.errors_in_a_row += 1;
        if goal.rules.errors_in_a_row >= MAX_ERRORS_IN_A_ROW {
            return self.end(goal, Ending::Broken, format!("{MAX_ERRORS_IN_A_ROW} turns in a row failed"));
        }
        let until = self.now + backoff(SECOND, goal.rules.errors_in_a_row, LONGEST_OUTAGE_PAUSE);
        self.enter(goal, Phase::Waiting(Wait::Retry { until }));
    }

    fn usage_limit(&mut self, goal: &mut Goal, retry_at: Option<Time>) {
        goal.rules.outage = None;
        let failures = count_failure(&mut goal.rules.usage_limit, self.meta.work_clock).failures;
        // A reset time that keeps proving wrong must not become a tight loop.
        let at_least = backoff(if retry_at.is_some() { SECOND } else { MINUTE }, failures, LONGEST_LIMIT_PAUSE);
        self.wait_for_usage_limit(goal, retry_at.unwrap_or_default().max(self.now + at_least));
    }

    pub(super) fn wait_for_usage_limit(&mut self, goal: &mut Goal, until: Time) {
        self.enter(goal, Phase::Waiting(Wait::UsageLimit { until }));
        let clock = self.meta.work_clock;
        let streak =
            goal.rules.usage_limit.get_or_insert(FailureStreak { began: clock, failures: 0, person_was_told: false });
        let whole_wait = clock.saturating_sub(streak.began).saturating_add(until.since(self.now));
        if whole_wait > goal.spec.limits.max_wait && !std::mem::replace(&mut streak.person_was_told, true) {
            self.ask_attention(
                goal,
                format!("it hit a usage limit that outlasts --max-wait, and carries on at {until}"),
            );
        }
    }

    fn outage(&mut self, goal: &mut Goal, retry_at: Option<Time>, did_work: bool) {
        // The provider was there for that work, so this is a new outage. The pauses go on growing all the same.
        if did_work && let Some(streak) = &mut goal.rules.outage {
            streak.began = self.meta.work_clock;
        }
        let max_wait = goal.spec.limits.max_wait;
        match self.retry(&mut goal.rules.outage, retry_at, max_wait) {
            Retry::GiveUp => {
                let reason = format!("an outage still failed its turns after {}", units::duration(max_wait));
                self.end(goal, Ending::Broken, reason);
            }
            Retry::At { time, tell_person } => self.wait_out(goal, Wait::Outage { until: time }, tell_person),
        }
    }

    pub(super) fn judge_outage(&mut self, goal: &mut Goal, retry_after: Option<Duration>) {
        let max_wait = goal.spec.limits.max_wait;
        match self.retry(&mut goal.rules.judge_outage, retry_after.map(|pause| self.now + pause), max_wait) {
            Retry::GiveUp => {
                let reason = format!("the judge still gave no answer after {}", units::duration(max_wait));
                self.end(goal, Ending::Broken, reason);
            }
            Retry::At { time, tell_person } => self.wait_out(goal, Wait::JudgeOutage { until: time }, tell_person),
        }
    }

    fn retry(&self, streak: &mut Option<FailureStreak>, retry_at: Option<Time>, max_wait: Duration) -> Retry {
        let streak = count_failure(streak, self.meta.work_clock);
        let lasted = self.meta.work_clock.saturating_sub(streak.began);
        if lasted >= max_wait {
            return Retry::GiveUp;
        }
        // The last try comes when `--max-wait` is over, so that any outage which passes within it is outlasted.
        let pause = backoff(SECOND, streak.failures, LONGEST_OUTAGE_PAUSE).min(max_wait - lasted);
        let time = retry_at.unwrap_or_default().max(self.now + pause);
        let is_long = lasted.saturating_add(time.since(self.now)) > TELL_OF_OUTAGE_AFTER.min(max_wait);
        Retry::At { time, tell_person: is_long && !std::mem::replace(&mut streak.person_was_told, true) }
    }

    /// A shortage ends no goal, however long it lasts.
    pub(super) fn shortage(&mut self, goal: &mut Goal) {
        let streak = count_failure(&mut goal.rules.shortage, self.meta.work_clock);
        let until = self.now + backoff(SECOND, streak.failures, LONGEST_SHORTAGE_PAUSE);
        let is_long = self.meta.work_clock.saturating_sub(streak.began) >= TELL_OF_SHORTAGE_AFTER;
        let tell_person = is_long && !std::mem::replace(&mut streak.person_was_told, true);
        self.wait_out(goal, Wait::Shortage { until }, tell_person);
    }

    fn wait_out(&mut self, goal: &mut Goal, wait: Wait, tell_person: bool) {
        self.enter(goal, Phase::Waiting(wait));
        if tell_person {
            self.ask_attention(goal, goal.reason());
        }
    }
}
