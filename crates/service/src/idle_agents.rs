//! The agents that the engine has put away: recalls them, finds them, and forgets those that are long idle.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    rc::Rc,
};

use lookout_core::{
    Agent, AgentId, AgentState, Caller, Engine, Event,
    naming::{self, Candidate},
};
use lookout_hosts::{now, registry};
use lookout_protocol::{Result, listing::AgentPage};
use tokio::task::yield_now;

use crate::{StoreError, state::Service, store::Extras};

const AGENTS_PER_PAGE: u32 = 500;

impl Service {
    /// Gives the engine an event, after the agents that it concerns.
    pub(crate) fn observe(&self, engine: &mut Engine, extras: &mut Extras, agent: &AgentId, event: Event) {
        if let Err(error) = self.recall_for_event(engine, agent, &event) {
            extras.failed_recall = Some(error);
        }
        engine.observe(agent, event);
    }

    fn recall_for_event(&self, engine: &mut Engine, agent: &AgentId, event: &Event) -> Result<(), StoreError> {
        self.recall_with_leads(engine, agent)?;
        match event {
            Event::Seen(profile) => profile.lead.iter().try_for_each(|lead| self.recall_with_leads(engine, lead)),
            // The engine remembers a deleted lead for as long as it knows a task of it.
            Event::Deleted => {
                let lead = engine.agent(agent).and_then(|agent| agent.lead.clone());
                let deleted_lead = lead.filter(|lead| engine.agent(lead).is_none());
                deleted_lead.iter().chain([agent]).try_for_each(|lead| self.recall_one_task(engine, lead))
            }
            _ => Ok(()),
        }
    }

    fn recall_one_task(&self, engine: &mut Engine, lead: &AgentId) -> Result<(), StoreError> {
        let task = self.store.some_idle_tasks(lead)?.into_iter().find(|task| !engine.remembers(task));
        task.map_or(Ok(()), |task| self.recall_with_leads(engine, &task))
    }

    fn recall_with_leads(&self, engine: &mut Engine, agent: &AgentId) -> Result<(), StoreError> {
        if engine.remembers(agent) {
            return Ok(());
        }
        // All are read before any is recalled, so that an error leaves no task in memory without its lead.
        let (mut line, mut next) = (BTreeMap::new(), Some(agent.clone()));
        while let Some(id) = next.take().filter(|id| !engine.remembers(id) && !line.contains_key(id)) {
            if let Some(found) = self.store.idle_agent(&id)? {
                next.clone_from(&found.lead);
                line.insert(id, found);
            }
        }
        line.into_iter().for_each(|(id, found)| engine.recall(id, found));
        Ok(())
    }

    /// Makes sure that the engine has the agent, if there is one, until the command is over.
    pub(crate) fn recall(&self, agent: &AgentId) -> Result<()> {
        self.begin_step(|engine, _| {
            self.recall_with_leads(engine, agent)?;
            engine.keep_for_command(agent);
            Ok(())
        })
    }

    /// Reads an agent wherever it is, and recalls none.
    pub(crate) fn read_agent<T>(&self, id: &AgentId, read: impl FnOnce(&Agent) -> T) -> Result<Option<T>> {
        if self.engine(|engine| engine.remembers(id)) {
            return Ok(self.engine(|engine| engine.agent(id).map(read)));
        }
        Ok(self.store.idle_agent(id)?.filter(|agent| !agent.gone).as_ref().map(read))
    }

    /// Those that `asked` may mean. `here` is the caller's folder.
    pub(crate) fn idle_candidates(&self, asked: &str, caller: &Caller, here: &Path) -> Result<Vec<Candidate>> {
        let mut found = BTreeMap::new();
        if asked == "." {
            for folder in here.ancestors() {
                found.extend(self.store.idle_agents_in(folder)?);
            }
        } else {
            for name in naming::names(asked) {
                found.extend(self.store.idle_agents_named(name, caller.agent())?);
            }
            let config = self.config();
            let hosts = config.hosts.keys().map(String::as_str).chain(registry::thin_kinds().map(|kind| kind.name()));
            for start in id_starts(asked, hosts) {
                found.extend(self.store.idle_agents_starting(&start)?);
            }
        }
        found.retain(|id, agent| !agent.gone && self.is_idle_and_listed(id));
        Ok(found.iter().map(|(id, agent)| self.idle_candidate(id, agent)).collect())
    }

    /// Nothing marks such an agent as closed if its client ends while the service is not running.
    fn idle_candidate(&self, id: &AgentId, agent: &Agent) -> Candidate {
        let mut candidate = Candidate::new(id, agent);
        if self.has_no_client(id) {
            candidate.state = AgentState::Closed;
        }
        candidate
    }

    fn is_idle_and_listed(&self, id: &AgentId) -> bool {
        !self.engine(|engine| engine.remembers(id)) && self.has_host_of(id)
    }

    pub(crate) fn idle_page(&self, before: Option<(i64, String)>) -> Result<AgentPage> {
        let mut keys = self.store.idle_agents_before(&before.unwrap_or((i64::MAX, String::new())), AGENTS_PER_PAGE)?;
        let mut agents = Vec::new();
        for id in keys.iter().filter_map(|(_, id)| AgentId::parse(id)).filter(|id| self.is_idle_and_listed(id)) {
            agents.extend(self.read_agent(&id, |agent| self.idle_candidate(&id, agent).into())?);
        }
        Ok(AgentPage { agents, before: keys.pop() })
    }

    pub(crate) async fn forget_idle_agents(self: &Rc<Self>) -> Result<()> {
        let since = now() - self.config().keep_idle_agents_for;
        let is_silent = |agent: &Agent| agent.goal.is_none() && agent.active_at().is_some_and(|at| at < since);
        if self.engine(|engine| engine.agents().any(|(_, agent)| is_silent(agent))) {
            self.step(|engine, _| engine.put_away_agents_silent_since(since))?;
        }
        let mut before = (since.as_millis().saturating_mul(1000).cast_signed(), String::new());
        loop {
            let keys = self.store.idle_agents_before(&before, AGENTS_PER_PAGE)?;
            let Some(last) = keys.last() else { return Ok(()) };
            before = last.clone();
            let (watched, mut forgotten) = (self.engine(Engine::watched), Vec::new());
            for id in keys.iter().filter_map(|(_, id)| AgentId::parse(id)) {
                if self.may_forget(&id, &watched)? {
                    forgotten.push(id);
                }
            }
            if !forgotten.is_empty() {
                self.step(|_, extras| extras.forgotten = forgotten)?;
            }
            yield_now().await;
        }
    }

    fn may_forget(&self, id: &AgentId, watched: &BTreeSet<AgentId>) -> Result<bool> {
        // A host that introduces an agent only when it connects would not say again what its rights are.
        let is_introduced_once = self.clients.is_connected(id)
            || self.config().hosts.get(id.host()).is_some_and(|host| host.lists_all_agents());
        if is_introduced_once || self.engine(|engine| engine.remembers(id)) || self.store.has_resumable_goal(id)? {
            return Ok(false);
        }
        // Its tasks go first, or they would be cut off from the leads above it.
        if !self.store.some_idle_tasks(id)?.is_empty() {
            return Ok(false);
        }
        // It would come back with no lead, and spend outside that lead's budget.
        Ok(self.leads_above(id)?.is_disjoint(watched))
    }

    fn leads_above(&self, id: &AgentId) -> Result<BTreeSet<AgentId>> {
        let lead_of = |id: &AgentId| self.read_agent(id, |agent| agent.lead.clone()).map(Option::flatten);
        let (mut leads, mut next) = (BTreeSet::new(), lead_of(id)?);
        // The leads in a bad log may form a circle.
        while let Some(lead) = next.filter(|lead| !leads.contains(lead)) {
            next = lead_of(&lead)?;
            leads.insert(lead);
        }
        Ok(leads)
    }
}

/// What the whole id of an agent may start with, if `asked` is the start of its id with or without its host.
pub(crate) fn id_starts<'a>(asked: &str, hosts: impl Iterator<Item = &'a str>) -> Vec<String> {
    let with_host = AgentId::parse(asked).map(|id| id.to_string());
    hosts.map(|host| format!("{host}:{asked}")).chain(with_host).collect()
}
