//! The service's side of the thin clients, which tell it of their agents and fetch their messages.

use std::{cell::RefCell, collections::HashMap, rc::Rc, time::Duration};

use lookout_core::{AgentId, AgentState, Caller, Event, Spend, TurnId};
use lookout_hosts::registry;
use lookout_protocol::{
    Error, Result, client,
    request::{AgentStatus, Claim, ClientEvent, ClientUpdate, Identity},
};

use crate::{state::Service, store::ClientCursor};

/// A client that is still running finds a restarted service in well under a second.
const CLIENTS_RETURN_WITHIN: Duration = Duration::from_secs(10);
/// Hosts that count their sessions share ids by chance. A random id of this length is the same session.
const MIN_UNIQUE_ID_BYTES: usize = 20;

/// The clients that are connected.
#[derive(Default)]
pub(crate) struct ConnectedClients {
    clients: RefCell<HashMap<AgentId, usize>>,
    aliases: RefCell<HashMap<String, AgentId>>,
}

impl ConnectedClients {
    /// The agent under whose keeper this process runs. Unlike a variable, that cannot be unset.
    pub(crate) fn agent_that_started(&self, pid: i32) -> Option<AgentId> {
        let has_keeper =
            |agent: &&AgentId| registry::thin_kind(agent.host()).is_some_and(|kind| kind.runs_under_keeper());
        let clients = self.clients.borrow();
        clients.keys().filter(has_keeper).find(|agent| lookout_check::descends_from_check(pid, agent.as_str())).cloned()
    }

    pub(crate) fn is_connected(&self, agent: &AgentId) -> bool {
        self.clients.borrow().contains_key(agent)
    }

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
        let clients = &self.service.clients;
        self.alias.as_ref().map(|alias| clients.aliases.borrow_mut().remove(alias));
        let others = clients.clients.borrow_mut().remove(&self.agent).unwrap_or(1) - 1;
        if others > 0 {
            clients.clients.borrow_mut().insert(self.agent.clone(), others);
        } else {
            self.service.left(std::slice::from_ref(&self.agent));
        }
    }
}

impl Service {
    /// A configured host keeps its name, even if a kind of client has it too.
    pub(crate) fn is_attached(&self, host: &str) -> bool {
        registry::thin_kind(host).is_some() && !self.config().hosts.contains_key(host)
    }

    /// The connected client that relays this very session. The session's own host knows it too, and
    /// its plugin and its tools call under that host's name.
    pub(crate) fn relayed_as(&self, id: &AgentId) -> Option<AgentId> {
        let has_goal = |id: &AgentId| self.engine(|engine| engine.agent(id).is_some_and(|agent| agent.goal.is_some()));
        if id.local().len() < MIN_UNIQUE_ID_BYTES || has_goal(id) {
            return None;
        }
        let relays = registry::thin_kinds().filter(|kind| kind.relays_other_hosts() && kind.name() != id.host());
        relays.map(|kind| kind.agent(id.local())).find(|twin| self.clients.is_connected(twin))
    }

    pub(crate) fn attached_agent(&self, identity: &Identity) -> Result<AgentId> {
        let id = if let Some(Claim::Id(id)) = &identity.claim { AgentId::parse(id) } else { None };
        id.filter(|id| self.is_attached(id.host()))
            .ok_or_else(|| Error::Failed("a host in config.toml has this client's name; give that host another".into()))
    }

    pub(crate) fn arrive(self: &Rc<Self>, agent: &AgentId, alias: Option<String>) -> Presence {
        *self.clients.clients.borrow_mut().entry(agent.clone()).or_default() += 1;
        self.clients.aliases.borrow_mut().extend(alias.clone().map(|alias| (alias, agent.clone())));
        // It was late after a restart, or its session's last client left after this one had introduced it.
        if self.engine(|engine| engine.agent(agent).is_some_and(|agent| agent.closed)) {
            // A step that cannot be saved reports that itself, and the agent's next turn opens it too.
            let _ = self.step(|engine, _| engine.observe(agent, Event::Seen(Box::default())));
        }
        Presence { service: self.clone(), agent: agent.clone(), alias }
    }

    /// These agents' clients have gone, and with them any turn that they were running.
    fn left(self: &Rc<Self>, agents: &[AgentId]) {
        let is_known = |agent: &&AgentId| match self.read_agent(agent, |_| ()) {
            Ok(found) => found.is_some(),
            // The step then fails in the same way, and reports it.
            Err(_) => true,
        };
        let known: Vec<&AgentId> = agents.iter().filter(is_known).collect();
        // A service that is stopping drops its connections too, which says nothing of their clients.
        if known.is_empty() || self.hosts().is_empty() {
            return;
        }
        let _ = self.step(|engine, extras| {
            for agent in known {
                self.observe(engine, extras, agent, Event::TakesInput(false));
                self.observe(engine, extras, agent, Event::Closed);
            }
        });
    }

    /// Whether this is an agent whose client would be connected if it were running, and is not.
    pub(crate) fn has_no_client(&self, agent: &AgentId) -> bool {
        self.is_attached(agent.host())
            && registry::thin_kind(agent.host()).is_some_and(|kind| kind.stays_connected())
            && !self.clients.is_connected(agent)
    }

    /// Closes the sessions whose clients ended while the service was not running.
    pub(crate) async fn give_up_on_absent_clients(self: Rc<Self>) {
        tokio::time::sleep(CLIENTS_RETURN_WITHIN).await;
        let mut absent: Vec<AgentId> = self.engine(|engine| {
            engine.candidates().filter(|agent| agent.state != AgentState::Closed).map(|agent| agent.id).collect()
        });
        absent.retain(|agent| self.has_no_client(agent));
        self.left(&absent);
    }

    pub(crate) fn tell(self: &Rc<Self>, identity: &Identity, update: ClientUpdate) -> Result<AgentStatus> {
        let agent = self.attached_agent(identity)?;
        self.recall(&agent)?;
        let cursor = self.store.client_cursor(&agent)?.unwrap_or_default();
        let is_new = cursor.id != update.id;
        let mut events = Vec::new();
        if is_new {
            if let (Some(before), Some(now)) = (cursor.totals, update.totals) {
                let spend = Spend {
                    tokens: now.tokens - before.tokens,
                    cached_tokens: now.cached_tokens - before.cached_tokens,
                    cost: now.cost.zip(before.cost).map(|(now, before)| now - before),
                };
                if spend != Spend::default() {
                    events.push(ClientEvent::Usage(spend));
                }
            }
            events.extend(update.events);
        }
        let took_input = self.engine(|engine| engine.agent(&agent).is_some_and(|agent| agent.takes_input()));
        if let Some(takes_input) = update.takes_input
            && takes_input != took_input
        {
            events.push(Event::TakesInput(takes_input).into());
        }
        // Only an update with something to count is remembered, so that an empty one in between hides no retry.
        if !events.is_empty() || (is_new && update.totals.is_some()) {
            let cursor = ClientCursor { id: update.id, totals: update.totals.or(cursor.totals) };
            self.step(|engine, extras| {
                for event in events {
                    let event = event.in_turn(current_turn(engine, &agent));
                    self.observe(engine, extras, &agent, event);
                }
                if let Some(clearing) = update.clearing {
                    self.hook_sessions.follow_clearing(engine, &agent, clearing);
                }
                extras.client_cursor = Some((agent.clone(), cursor));
            })?;
        }
        if let Some(end) = update.transcript {
            self.watch_transcript(&agent, end);
        }
        let goal = self.current_goal(&agent)?;
        Ok(AgentStatus {
            must_stop: self.engine(|engine| engine.must_stop(&agent)),
            is_unannounced: update.can_announce
                && goal.as_ref().is_some_and(|goal| self.announcements.take(&agent, goal.id)),
            goal: goal.map(|goal| self.view(&Caller::Agent(agent.clone()), goal)).transpose()?,
            folder: self.engine(|engine| engine.agent(&agent)?.folder().map(String::from)),
            messages: self.engine(|engine| engine.messages_for(&agent)),
        })
    }
}

/// Hooks remember nothing from one call to the next, so the service names the turns of all thin clients.
pub(crate) fn current_turn(engine: &lookout_core::Engine, agent: &AgentId) -> TurnId {
    engine.agent(agent).and_then(lookout_core::Agent::turn_id).map_or_else(|| client::unique_id().into(), Into::into)
}
