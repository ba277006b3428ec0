//! Says, in lookout's own words, why a goal stands where it does.

use crate::{
    Goal,
    phase::{Phase, SendState, Wait},
    units,
};

impl Goal {
    pub fn reason(&self) -> String {
        let id = self.id;
        let limit = self.rules.wait_ends.map(|at| at.to_string()).unwrap_or_default();
        match &self.phase {
            Phase::Upcoming { until } => format!("its lead has until {} to create the task", until),
            Phase::Working => "the agent is working".into(),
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
            Phase::Waiting(Wait::Approval) => "the agent waits for a person's approval".into(),
            Phase::Waiting(Wait::NextTurn) if self.lead.is_some() => {
                "lookout cannot wake this agent, so it waits for its next turn; its lead can start one with a follow-up"
                    .into()
            }
            Phase::Waiting(Wait::NextTurn) => {
                "lookout cannot wake this agent, so it waits for its next turn; a person can start one with any prompt"
                    .into()
            }
            Phase::Paused { reason, .. } => format!("{reason}; `lookout resume {id}` carries on"),
            Phase::Ended { reason, .. } => reason.clone(),
        }
    }
}
