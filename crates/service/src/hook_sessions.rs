//! What the service works out for sessions that have only hooks, since no hook says it: that a person has interrupted
//! a turn, and which session a `/clear` has replaced.

use std::{cell::RefCell, collections::HashMap, rc::Rc, time::Duration};

use lookout_check::on_thread;
use lookout_core::{AgentId, Engine, Outcome};
use lookout_hosts::registry;
use lookout_protocol::request::{Clearing, ClientEvent, TranscriptEnd};
use tokio::{
    task::spawn_local,
    time::{Instant, sleep},
};

use crate::{
    state::{Service, Task},
    thin_clients::current_turn,
};

const READ_TRANSCRIPT_EVERY: Duration = Duration::from_secs(1);
/// A session that was killed runs no last hook, so its transcript is given up this long after its latest.
const WATCH_TRANSCRIPT_FOR: Duration = Duration::from_hours(2);
/// The two hooks of a `/clear` run one after the other, with only the person's own hooks in between.
const CLEARS_WITHIN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct HookSessions {
    watches: RefCell<HashMap<AgentId, Task>>,
    /// The sessions that a `/clear` has ended, and whose successors have not started yet.
    cleared: RefCell<Vec<(AgentId, Instant)>>,
}

impl HookSessions {
    /// Gives a new session the goal of the one that was just cleared in its folder. Among several, it does not guess.
    pub(crate) fn follow_clearing(&self, engine: &mut Engine, agent: &AgentId, clearing: Clearing) {
        let mut cleared = self.cleared.borrow_mut();
        cleared.retain(|(old, at)| old != agent && at.elapsed() < CLEARS_WITHIN);
        match clearing {
            Clearing::OldSession => cleared.push((agent.clone(), Instant::now())),
            Clearing::NewSession => {
                let folder = |id: &AgentId| engine.agent(id).and_then(|agent| agent.folder());
                let is_here = |old: &AgentId| old.host() == agent.host() && folder(old) == folder(agent);
                let here: Vec<_> = cleared.extract_if(.., |(old, _)| is_here(old)).collect();
                if let [(old, _)] = &here[..] {
                    engine.carry_over(old, agent);
                }
            }
        }
    }
}

impl Service {
    /// Looks for an interrupt in what is written after `end`. A later hook's call replaces this one.
    pub(crate) fn watch_transcript(self: &Rc<Self>, agent: &AgentId, end: TranscriptEnd) {
        let (service, watched) = (self.clone(), agent.clone());
        let task = spawn_local(async move {
            if let Err(error) = service.await_interrupt(&watched, end).await {
                tracing::warn!(agent = %watched, "an interrupt of its turn would go unnoticed: {error}");
            }
            service.hook_sessions.watches.borrow_mut().remove(&watched);
        });
        self.hook_sessions.watches.borrow_mut().insert(agent.clone(), Task(task.abort_handle()));
    }

    async fn await_interrupt(self: &Rc<Self>, agent: &AgentId, end: TranscriptEnd) -> std::io::Result<()> {
        let Some(kind) = registry::thin_kind(agent.host()) else { return Ok(()) };
        let is_in_turn = || self.engine(|engine| engine.agent(agent).is_some_and(|agent| agent.turn_id().is_some()));
        let began = Instant::now();
        loop {
            sleep(READ_TRANSCRIPT_EVERY).await;
            if !is_in_turn() || began.elapsed() > WATCH_TRANSCRIPT_FOR {
                return Ok(());
            }
            let end = end.clone();
            if on_thread(move || kind.was_interrupted(&end)).await?? && is_in_turn() {
                let event = ClientEvent::TurnEnded { outcome: Outcome::Interrupted, reply: None };
                // A step that cannot be saved reports that itself, and is tried again at the next reading.
                let _ = self.step(|engine, _| engine.observe(agent, event.in_turn(current_turn(engine, agent))));
            }
        }
    }
}
