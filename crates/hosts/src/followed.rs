//! The agents whose logs are being read, on a host that keeps one log for each agent.
//!
//! An agent is followed from when a command or a hook names it until no goal needs it or its lead.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashSet},
    time::{Duration, Instant},
};

use lookout_core::Time;

use crate::port::BatchWriter;

/// An agent is followed at least this long, so that the command that asked for it can store its goal.
pub(crate) const FOLLOWED_AT_LEAST: Duration = Duration::from_secs(120);

/// What a host keeps for one followed agent. Its cursor is stored under the agent's id.
pub(crate) trait AgentLog {
    fn lead(&self) -> Option<&str>;

    /// What the agent did before this time is history, and is not reported.
    fn since(&self) -> Time;
}

/// The followed agents, in the order of their ids.
pub(crate) struct Followed<T>(RefCell<BTreeMap<String, Entry<T>>>);

struct Entry<T> {
    log: T,
    asked_for_at: Instant,
}

impl<T: AgentLog> Followed<T> {
    pub(crate) fn new() -> Self {
        Self(RefCell::default())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    pub(crate) fn contains(&self, id: &str) -> bool {
        self.0.borrow().contains_key(id)
    }

    pub(crate) fn ids(&self) -> Vec<String> {
        self.0.borrow().keys().cloned().collect()
    }

    /// `None` if the agent is not followed.
    pub(crate) fn with<R>(&self, id: &str, use_it: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.0.borrow_mut().get_mut(id).map(|entry| use_it(&mut entry.log))
    }

    /// Whether the agent is followed and passes the test.
    pub(crate) fn is(&self, id: &str, test: impl FnOnce(&T) -> bool) -> bool {
        self.0.borrow().get(id).is_some_and(|entry| test(&entry.log))
    }

    pub(crate) fn any(&self, test: impl Fn(&T) -> bool) -> bool {
        self.0.borrow().values().any(|entry| test(&entry.log))
    }

    pub(crate) fn for_each(&self, change: impl Fn(&mut T)) {
        self.0.borrow_mut().values_mut().for_each(|entry| change(&mut entry.log));
    }

    /// Starts to follow an agent. Returns false, and changes nothing, if it is followed already.
    pub(crate) fn add(&self, id: &str, log: T) -> bool {
        if self.contains(id) {
            return false;
        }
        self.0.borrow_mut().insert(id.into(), Entry { log, asked_for_at: Instant::now() });
        true
    }

    /// Keeps an agent for another [`FOLLOWED_AT_LEAST`]. Returns false if it is not followed.
    pub(crate) fn renew(&self, id: &str) -> bool {
        self.0.borrow_mut().get_mut(id).map(|entry| entry.asked_for_at = Instant::now()).is_some()
    }

    /// From when to report an agent that is about to be added. A task belongs to its lead's goal from its first record,
    /// even if its own hook names it before its lead's log does.
    pub(crate) fn since_for(&self, lead: Option<&str>) -> Time {
        lead.and_then(|lead| self.with(lead, |lead| lead.since())).unwrap_or_else(crate::now)
    }

    pub(crate) fn forget(&self, id: &str, batch: &mut BatchWriter<'_>) -> Option<T> {
        batch.forget_cursor(id);
        self.0.borrow_mut().remove(id).map(|entry| entry.log)
    }

    /// Keeps the wanted agents, those that were asked for a moment ago, and the tasks of both. Returns the others.
    pub(crate) fn forget_all_but(&self, wanted: &HashSet<String>, batch: &mut BatchWriter<'_>) -> Vec<T> {
        let unwanted = self.ids().into_iter().filter(|id| !self.is_needed(id, wanted)).collect::<Vec<_>>();
        unwanted.iter().filter_map(|id| self.forget(id, batch)).collect()
    }

    fn is_needed(&self, id: &str, wanted: &HashSet<String>) -> bool {
        let agents = self.0.borrow();
        let with_its_leads = std::iter::successors(Some(id), |id| agents.get(*id)?.log.lead());
        let is_recent = |id: &str| agents.get(id).is_some_and(|entry| entry.asked_for_at.elapsed() < FOLLOWED_AT_LEAST);
        // The bound ends a circle of leads in a bad log.
        with_its_leads.take(agents.len() + 1).any(|id| wanted.contains(id) || is_recent(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Cursors, Report, port::Port};

    impl AgentLog for Option<&str> {
        fn lead(&self) -> Option<&str> {
            *self
        }

        fn since(&self) -> Time {
            crate::now()
        }
    }

    #[tokio::test]
    async fn wanted_and_recent_agents_are_kept_with_their_tasks_and_the_rest_lose_their_cursors() {
        let followed = Followed::new();
        let leads =
            [("a", Some("b")), ("b", Some("wanted")), ("c", Some("recent")), ("recent", None), ("x", Some("x"))];
        for (id, lead) in leads {
            let asked_for_at = Instant::now() - FOLLOWED_AT_LEAST;
            followed.0.borrow_mut().insert(id.into(), Entry { log: lead, asked_for_at });
        }
        followed.renew("recent");
        let (reports, mut inbox) = tokio::sync::mpsc::channel(1);
        let cursors: Cursors = followed.ids().into_iter().map(|id| (id, "{}".into())).collect();
        let port = Port::new("host", cursors, reports);

        let mut batch = port.begin_batch().await;
        followed.forget_all_but(&["wanted".into()].into(), &mut batch);
        batch.send(port.reading()).await;

        assert_eq!(followed.ids(), ["a", "b", "c", "recent"]);
        let Ok(Report::Batch(sent)) = inbox.try_recv() else { panic!("no batch was sent") };
        assert_eq!(sent.cursors, [("x".into(), None)]);
    }
}
