//! Reduces a whole log to where it leaves each agent, for a host that has lost its place in that log.
//!
//! Reporting the log again would count old turns and tokens twice, and skipping it would miss the end of a turn that
//! a goal waits for. The core recognises a repeat of an agent's latest turn, so that turn alone is safe to report.
//! Usage is left out, because nothing says how much of it has been counted.

use std::collections::HashMap;

use lookout_core::{AgentId, Event};

/// The events that still matter of those seen so far.
#[derive(Default)]
pub(crate) struct Summary {
    /// In the order of first appearance, so that a lead comes before its tasks.
    order: Vec<AgentId>,
    events: HashMap<AgentId, Vec<Event>>,
}

impl Summary {
    pub(crate) fn add(&mut self, agent: AgentId, event: Event) {
        let kept = self.events.entry(agent).or_insert_with_key(|agent| {
            self.order.push(agent.clone());
            Vec::new()
        });
        // An id can be used again after a deletion, and the goal may be the new agent's.
        kept.retain(|earlier| *earlier != Event::Deleted && *earlier != event);
        match &event {
            Event::Usage { .. } => return,
            Event::Deleted => kept.clear(),
            Event::TurnStarted { .. } => kept.retain(describes_agent),
            Event::TurnEnded { .. } => kept.retain(|earlier| !matches!(earlier, Event::TurnEnded { .. })),
            _ => {}
        }
        kept.push(event);
    }

    pub(crate) fn into_events(mut self) -> Vec<(AgentId, Event)> {
        let mut all = Vec::new();
        for agent in self.order {
            let events = self.events.remove(&agent).unwrap_or_default();
            all.extend(events.into_iter().map(|event| (agent.clone(), event)));
        }
        all
    }
}

/// Whether the event holds beyond the turn in which it came.
fn describes_agent(event: &Event) -> bool {
    matches!(event, Event::Seen(_) | Event::Rights { .. } | Event::TakesInput(_) | Event::Barred(_))
}
