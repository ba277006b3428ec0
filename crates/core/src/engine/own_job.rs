//! An agent that waits for a job of its own, such as a training run, is given no turn until there may be news.

use std::time::Duration;

use super::{Engine, failures::backoff};
use crate::{
    Goal, Round,
    goal::OwnJob,
    phase::{Ending, Phase, Wait},
    progress, text, units,
};

const FIRST_WAIT: Duration = Duration::from_mins(10);

fn result(round: &Round) -> Option<u64> {
    let ending = round.last_run().map(|run| text::fingerprint(&format!("{:?}", run.summary.end)));
    let score = round.score().map_or(0, |score| text::fingerprint(&score.to_string()));
    Some(ending? ^ score ^ progress::outcome(round).unwrap_or(0).rotate_left(1))
}

impl Engine {
    /// The agent has said that it is waiting, and `round` followed that turn.
    pub(super) fn begin_wait_for_own_job(&self, goal: &mut Goal, round: &Round) {
        let (began, waits) = goal.rules.own_job.map_or((self.now, 1), |job| (job.began, job.waits + 1));
        let wake_at = Some(self.now + backoff(FIRST_WAIT, waits, Duration::MAX));
        goal.rules.own_job = Some(OwnJob { began, waits, wake_at, result: result(round) });
        // Waiting for a job does not count towards being stuck. `--max-wait` limits it.
        goal.rules.progress.reset_counts();
    }

    /// Says whether the wait has decided what follows this round. If not, the agent is woken.
    pub(super) fn wait_for_own_job(&mut self, goal: &mut Goal, round: &Round) -> bool {
        let Some(job @ OwnJob { wake_at: Some(wake_at), .. }) = goal.rules.own_job else { return false };
        let (ends, poll) = (job.began + goal.spec.limits.max_wait, goal.spec.limits.poll);
        if result(round) != job.result {
            goal.rules.own_job = None;
            return false;
        }
        if self.now >= ends {
            let reason =
                format!("it still waited for a job of its own after {}", units::duration(goal.spec.limits.max_wait));
            self.end_short(goal, Ending::Limited, reason);
            return true;
        }
        if self.now >= wake_at {
            goal.rules.own_job = Some(OwnJob { wake_at: None, ..job });
            return false;
        }
        let next = if goal.spec.has_checks() { wake_at.min(self.now + poll) } else { wake_at };
        goal.rules.wait_ends = Some(ends);
        self.enter(goal, Phase::Waiting(Wait::OwnJob { next: next.min(ends) }));
        true
    }
}
