//! Sends a client's update to the service, which may still be of the release before an upgrade.

use lookout_core::{Event, Failure, Outcome};
use lookout_protocol::{
    Error, Result,
    request::{AgentStatus, ClientEvent, ClientUpdate, Command},
};

/// An older service refuses a whole update for one word that it does not know, and is then told in its own words.
pub(super) fn send(update: ClientUpdate, ask: impl Fn(Command) -> Result<AgentStatus>) -> Result<AgentStatus> {
    let answer = ask(Command::Tell(update.clone()));
    if matches!(answer, Err(Error::Failed(_)))
        && let Some(events) = in_version_1(&update.events)
    {
        return ask(Command::Tell(ClientUpdate { events, ..update }));
    }
    answer
}

/// `None` if version 1 can read the events as they are.
fn in_version_1(events: &[ClientEvent]) -> Option<Vec<ClientEvent>> {
    let mut older = events.to_vec();
    older.retain(|event| !matches!(event, ClientEvent::Other(Event::Alive)));
    let mut has_changed = older.len() < events.len();
    for event in &mut older {
        if matches!(event, ClientEvent::Other(Event::Closed)) {
            *event = Event::Idle.into();
            has_changed = true;
        }
        let ClientEvent::TurnEnded { outcome, .. } = event else { continue };
        let Outcome::Failed { failure, .. } = outcome else { continue };
        match failure {
            Failure::UsageLimit { .. } | Failure::Unnamed | Failure::Permanent => continue,
            Failure::Outage { .. } | Failure::FailedWork => *failure = Failure::Unnamed,
            Failure::NoCredit | Failure::SpendCap | Failure::Login | Failure::UnknownModel => {
                *failure = Failure::Permanent;
            }
            // That too pauses the goal.
            Failure::Safety => *outcome = Outcome::Interrupted,
        }
        has_changed = true;
    }
    has_changed.then_some(older)
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::thin;

    #[test]
    fn a_service_that_refuses_new_words_is_told_in_old_ones() {
        for (failure, expected) in [
            (Failure::Outage { retry_at: None }, "transient"),
            (Failure::NoCredit, "permanent"),
            (Failure::Safety, "interrupted"),
        ] {
            let events =
                vec![Event::Alive.into(), thin::turn_ended(thin::failed(failure, ""), None), Event::Closed.into()];
            let heard = RefCell::new(Vec::new());
            let old_service = |command: Command| {
                let line = serde_json::to_string(&command).unwrap();
                if line.contains("alive") || line.contains("closed") || !line.contains(expected) {
                    return Err(Error::Failed("the service cannot read this request".into()));
                }
                heard.borrow_mut().push(line);
                Ok(AgentStatus::default())
            };
            send(ClientUpdate { events, ..ClientUpdate::default() }, old_service).unwrap();
            assert_eq!(heard.borrow().len(), 1);
        }
    }
}
