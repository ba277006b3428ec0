//! Says, in lookout's own words, why a goal stands where it does.

use crate::{
    Goal,
    goal::FailureStreak,
    phase::{DelayCause, PausedBy, Phase, SendState, Wait},
    units,
};

impl Goal {
    pub fn reason(&self) -> String {
        let id = self.id;
        let limit = self.rules.wait_ends.map(|at| at.to_string()).unwrap_or_default();
        let tried =
            |streak: Option<FailureStreak>| units::count(streak.map_or(1, |streak| streak.failures).into(), "time");
        match self.delay.as_ref().map(|delay| &delay.cause) {
            Some(DelayCause::HostAway(Some(why))) => return format!("its host is away ({why})"),
            Some(DelayCause::HostAway(None)) => {
                return "its host is away, or its log has not been read to the end; `lookout status` says why".into();
            }
            Some(DelayCause::Queued) => return "its check is queued behind those of other goals".into(),
            None => {}
        }
        match &self.phase {
            Phase::Upcoming { until } => format!("its lead has until {} to create the task", until),
            Phase::Working => match self.rules.silent_since {
                Some(since) => format!("its turn has shown no sign of work since {since}"),
                None => "the agent is working".into(),
            },
            Phase::Due | Phase::Checking { .. } if self.rules.polling && self.rules.own_job.is_some() => {
                format!(
                    "the agent waits for a job of its own, and its check is running; lookout waits until {limit} at most"
                )
            }
            Phase::Stopping { .. } => "a budget is spent, so its turn is being stopped for a last check".into(),
            Phase::Due | Phase::Checking { .. } if self.rules.polling => {
                format!("its check said \"not yet\" and is running again; lookout waits until {limit} at most")
            }
            Phase::Due | Phase::Checking { .. } if !self.spec.runs_commands() => "its work is being looked at".into(),
            Phase::Checking { puts_off_checks: true, .. } => "its check waits for the end of a first turn".into(),
            Phase::Due => "its check is about to run".into(),
            Phase::Checking { .. } => "its check is running".into(),
            Phase::Judging { .. } => "the judge is being asked".into(),
            Phase::Restoring { best, .. } => format!("the files of {} are being put back", units::turn(best.turn)),
            Phase::Sent { state: SendState::Queued | SendState::Taken { .. }, .. } => {
                "its next turn is starting".into()
            }
            Phase::Sent { state: SendState::Retrying { why, .. } | SendState::Stalled(why), .. } => {
                format!("its host has not taken the continuation ({why}); lookout keeps trying")
            }
            Phase::Sent { state: SendState::Ignored, .. } => format!(
                "its host took the continuation but started no turn; a person can start one, \
                 or send it again with `lookout resume {id}`"
            ),
            Phase::Waiting(Wait::Pending { next }) => {
                format!("its check says \"not yet\" (pending); it runs again at {}, and until {limit} at most", next)
            }
            Phase::Waiting(Wait::Tasks) => format!("its tasks are still running; lookout waits until {limit} at most"),
            Phase::Waiting(Wait::UsageLimit { until }) => {
                format!("it hit a usage limit, and carries on at {}", until)
            }
            Phase::Waiting(Wait::Retry { until }) => format!(
                "its turn failed ({} in a row), and lookout retries at {}",
                units::count(self.rules.errors_in_a_row.into(), "error"),
                until
            ),
            Phase::Waiting(Wait::Outage { until }) => {
                format!("an outage has failed its turn {}, and lookout retries at {until}", tried(self.rules.outage))
            }
            Phase::Waiting(Wait::JudgeOutage { until }) => {
                format!(
                    "the judge has failed to answer {}, and is asked again at {until}",
                    tried(self.rules.judge_outage)
                )
            }
            Phase::Waiting(Wait::Shortage { until }) => format!(
                "its check cannot run for now, because this machine lacks something or its folder does not answer; \
                 lookout tries again at {until}"
            ),
            Phase::Waiting(Wait::OwnJob { .. }) => {
                let wake_at = self.rules.own_job.and_then(|job| job.wake_at).unwrap_or_default();
                format!(
                    "the agent waits for a job of its own; it is woken when its check's result changes, or at {wake_at}"
                )
            }
            Phase::Waiting(Wait::Approval) => "the agent waits for a person's approval".into(),
            Phase::Waiting(Wait::NextTurn) if self.lead.is_some() => {
                "lookout cannot wake this agent, so it waits for its next turn; its lead can start one with a follow-up"
                    .into()
            }
            Phase::Waiting(Wait::NextTurn) => {
                "lookout cannot wake this agent, so it waits for its next turn; a person can start one with any prompt"
                    .into()
            }
            Phase::Paused { reason, by: PausedBy::Run } => format!("{reason}; the same command carries on"),
            Phase::Paused { reason, .. } => format!("{reason}; `lookout resume {id}` carries on"),
            Phase::Ended { reason, .. } => reason.clone(),
        }
    }
}
