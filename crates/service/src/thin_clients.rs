//! The service's side of the thin clients, which tell it of their agents and fetch their messages.

use std::{cell::RefCell, collections::HashMap, rc::Rc, time::Duration};

use lookout_core::{AgentId, Event, Spend, Word};
use lookout_hosts::thin::Kind;
use lookout_protocol::{
    Error, Result, client,
    request::{Claim, Identity, Standing, Telling},
};
use serde::{Deserialize, Serialize};

use crate::state::Service;

/// A client that is still running finds a restarted service in well under a second.
const CLIENTS_RETURN_WITHIN: Duration = Duration::from_secs(10);

/// The clients that are connected.
#[derive(Default)]
pub(crate) struct Attendance {
    clients: RefCell<HashMap<AgentId, usize>>,
    aliases: RefCell<HashMap<String, AgentId>>,
}

impl Attendance {
    pub(crate) fn resolve(&self, alias: &str) -> Option<AgentId> {
        self.aliases.borrow().get(alias).cloned()
    }
}

pub(crate) struct Presence {
    service: Rc<Service>,
    agent: AgentId,
    alias: Option<String>,
}

impl Drop for Presence {
    fn drop(&mut self) {
        let attendance = &self.service.attendance;
        self.alias.as_ref().map(|alias| attendance.aliases.borrow_mut().remove(alias));
        let others = attendance.clients.borrow_mut().remove(&self.agent).unwrap_or(1) - 1;
        if others > 0 {
            attendance.clients.borrow_mut().insert(self.agent.clone(), others);
        } else {
            self.service.left(&self.agent);
        }
    }
}

/// An agent's cursor: the last telling that counted, and its totals then.
#[derive(Default, Serialize, Deserialize)]
struct Told {
    id: String,
    totals: Option<Spend>,
}

impl Service {
    /// A configured host keeps its name, even if a kind of client has it too.
    pub(crate) fn is_attached(&self, host: &str) -> bool {
        Kind::named(host).is_some() && !self.config().hosts.contains_key(host)
    }

    pub(crate) fn attached_agent(&self, identity: &Identity) -> Result<AgentId> {
        let id = if let Some(Claim::Id(id)) = &identity.claim { AgentId::parse(id) } else { None };
        id.filter(|id| self.is_attached(id.host()))
            .ok_or_else(|| Error::Failed("a host in config.toml has this client's name; give that host another".into()))
    }

    pub(crate) fn arrive(self: &Rc<Self>, agent: &AgentId, alias: Option<String>) -> Presence {
        *self.attendance.clients.borrow_mut().entry(agent.clone()).or_default() += 1;
        self.attendance.aliases.borrow_mut().extend(alias.clone().map(|alias| (alias, agent.clone())));
        Presence { service: self.clone(), agent: agent.clone(), alias }
    }

    /// The client has gone, and with it any turn that it was running.
    fn left(self: &Rc<Self>, agent: &AgentId) {
        // A service that is stopping drops its connections too, which says nothing of their clients.
        if self.engine(|engine| engine.agent(agent).is_some()) && !self.hosts().is_empty() {
            let _ = self
                .step(|engine, _| [Event::TakesInput(false), Event::Idle].map(|event| engine.observe(agent, event)));
        }
    }

    pub(crate) async fn give_up_on_absent_clients(self: Rc<Self>) {
        tokio::time::sleep(CLIENTS_RETURN_WITHIN).await;
        let attends =
            |agent: &AgentId| self.is_attached(agent.host()) && Kind::named(agent.host()).is_some_and(Kind::attends);
        for agent in self.engine(lookout_core::Engine::watched).into_iter().filter(attends) {
            if !self.attendance.clients.borrow().contains_key(&agent) {
                self.left(&agent);
            }
        }
    }

    /// Hooks have no memory from one call to the next, so the service names turns for all thin clients.
    pub(crate) fn name_turn(&self, agent: &AgentId, turn: &mut Word) {
        if turn.is_empty() && self.is_attached(agent.host()) {
            *turn = self.engine(|engine| current_turn(engine, agent));
        }
    }

    pub(crate) fn tell(self: &Rc<Self>, identity: &Identity, telling: Telling) -> Result<Standing> {
        let agent = self.attached_agent(identity)?;
        let told: Told = self.store.cursor(agent.host(), agent.local())?.unwrap_or_default();
        let mut events = Vec::new();
        if told.id != telling.id {
            let usage = told.totals.zip(telling.totals).map(|(before, now)| Spend {
                tokens: now.tokens.saturating_sub(before.tokens),
                cached_tokens: now.cached_tokens.saturating_sub(before.cached_tokens),
                cost: now.cost.zip(before.cost).map(|(now, before)| now.saturating_sub(before)),
            });
            events.extend(
                usage
                    .filter(|spend| *spend != Spend::default())
                    .map(|spend| Event::Usage { turn: Word::default(), spend }),
            );
            events.extend(telling.events);
        }
        let took_input = self.engine(|engine| engine.agent(&agent).is_some_and(|agent| agent.takes_input()));
        events.extend(telling.takes_input.filter(|takes| *takes != took_input).map(Event::TakesInput));
        if !events.is_empty() || (telling.totals.is_some() && told.id != telling.id) {
            // Only a telling with something to count is remembered, so that a look in between hides no retry.
            let told = Told { id: telling.id, totals: telling.totals.or(told.totals) };
            self.step(|engine, extras| {
                for mut event in events {
                    if let Event::TurnStarted { turn, .. }
                    | Event::ToolCalled { turn, .. }
                    | Event::Usage { turn, .. }
                    | Event::TurnEnded { turn, .. } = &mut event
                    {
                        *turn = current_turn(engine, &agent);
                    }
                    engine.observe(&agent, event);
                }
                extras.cursors.push((agent.host().into(), agent.local().into(), serde_json::to_string(&told).ok()));
            })?;
        }
        Ok(Standing {
            goal: self.store.newest_goal(&agent)?.map(|goal| self.view(goal)),
            messages: self.engine(|engine| engine.messages_for(&agent)),
        })
    }
}

fn current_turn(engine: &lookout_core::Engine, agent: &AgentId) -> Word {
    engine.agent(agent).and_then(lookout_core::Agent::turn_id).map_or_else(|| client::unique_id().into(), Into::into)
}
