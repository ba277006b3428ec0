//! Finds the caller, the agent and the goal that a request means.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use futures_util::future::join_all;
use lookout_core::{
    Access, AgentId, AgentState, Caller, Engine, Goal, GoalId, Refusal,
    naming::{self, Candidate},
    text,
};
use lookout_hosts::Follow;
use lookout_protocol::{
    Error, Result,
    request::{Claim, Identity},
    view::AgentHere,
};
use tokio::time::timeout;

use crate::{catch_up::HOST_ANSWERS_WITHIN, state::Service};

const LISTED_CANDIDATES: usize = 10;
/// For an agent that its host has just listed. A daemon may load a whole project before it first describes one.
const FOLLOW_ATTEMPTS: usize = 3;

impl Service {
    /// The agents that a claim may mean: one for each host that could have made it.
    pub(crate) fn claimants(&self, claim: &Claim) -> Result<Vec<AgentId>> {
        match claim {
            Claim::Id(id) => self.clients.resolve(id).or_else(|| AgentId::parse(id)).map(|id| vec![id]).ok_or_else(|| {
                Error::Usage(format!("`{id}` does not name the calling agent; --as and LOOKOUT_AGENT take HOST:ID, as `lookout agents` shows"))
            }),
            Claim::Variable { name, value } => {
                let config = self.config();
                let hosts = config.hosts.iter().filter(|(_, host)| host.caller_variable() == Some(name));
                Ok(hosts.map(|(host, _)| AgentId::new(host, value)).collect())
            }
        }
    }

    /// An agent that no host knows is still an agent, which the core refuses. It is never taken for a person.
    pub(crate) async fn caller(&self, identity: &Identity) -> Result<Caller> {
        let Some(claim) = &identity.claim else { return Ok(Caller::Person) };
        let claimants = self.claimants(claim)?;
        if let Some(session) = claimants.iter().find_map(|id| self.relayed_as(id)) {
            return Ok(Caller::Agent(session));
        }
        let mut known = Vec::new();
        for id in &claimants {
            let has_goal = self.engine(|engine| engine.agent(id).is_some_and(|agent| agent.open_goal().is_some()));
            if has_goal || self.follow(id, Follow::default()).await {
                known.push(id.clone());
            }
        }
        // Hosts that count their agents from 1 share their ids, and a guess would lend one agent another's rights.
        if let [one, other, ..] = &known[..] {
            return Err(Error::Failed(format!(
                "the caller may be {one} or {other}; say which with --as or LOOKOUT_AGENT"
            )));
        }
        let (Claim::Id(value) | Claim::Variable { value, .. }) = claim;
        Ok(Caller::Agent(known.into_iter().chain(claimants).next().unwrap_or_else(|| AgentId::new("?", value))))
    }

    /// Every agent that can be seen, newest first.
    pub(crate) async fn agents(&self) -> Vec<Candidate> {
        let hosts = self.hosts();
        let listed = join_all(hosts.values().map(|host| timeout(HOST_ANSWERS_WITHIN, host.list()))).await;
        let mut agents: BTreeMap<AgentId, Candidate> =
            self.engine(|engine| engine.candidates().map(|agent| (agent.id.clone(), agent)).collect());
        for mut fresh in listed.into_iter().flatten().flatten().flatten() {
            // The core's knowledge of an agent is current only while a goal needs its log.
            if let Some(known) = agents.get(&fresh.id).filter(|known| known.goal.is_some()) {
                (fresh.goal, fresh.state) = (known.goal, known.state);
            }
            agents.insert(fresh.id.clone(), fresh);
        }
        let mut agents: Vec<Candidate> = agents
            .into_values()
            .filter(|agent| hosts.contains_key(agent.id.host()) || self.is_attached(agent.id.host()))
            .filter(|agent| self.relayed_as(&agent.id).is_none())
            .collect();
        agents.sort_by_key(|agent| std::cmp::Reverse(agent.activity));
        agents
    }

    pub(crate) async fn find_agent(&self, asked: &str, caller: &Caller, identity: &Identity) -> Result<AgentId> {
        if let (".", Some(caller)) = (asked, caller.agent()) {
            return Ok(caller.clone());
        }
        let hosts = self.hosts();
        let whole = AgentId::parse(asked).filter(|id| hosts.contains_key(id.host()) || self.is_attached(id.host()));
        let by_id: Vec<AgentId> =
            whole.map_or_else(|| hosts.keys().map(|host| AgentId::new(host, asked)).collect(), |id| vec![id]);
        // An id needs no listing, and may be of an agent too old to be listed.
        let exists = join_all(by_id.iter().map(|id| self.follow(id, Follow::default()))).await;
        if let [(id, _)] = by_id.iter().zip(exists).filter(|(_, exists)| *exists).collect::<Vec<_>>()[..] {
            return Ok(id.clone());
        }
        let agents = self.agents().await;
        let found = self.pick(asked, caller, identity, &agents).await?;
        let id = found.ok_or_else(|| no_such_agent(asked, identity, &agents))?.id.clone();
        for _ in 0..FOLLOW_ATTEMPTS {
            if self.follow(&id, Follow::default()).await {
                break;
            }
        }
        Ok(id)
    }

    /// A goal's id, or an agent's newest goal. It asks no host, so that a pause never waits for one.
    pub(crate) async fn find_goal(&self, asked: &str, caller: &Caller, identity: &Identity) -> Result<Goal> {
        if let Ok(id) = asked.parse::<GoalId>()
            && let Some(goal) = self.store.goal(id)?
        {
            return Ok(goal);
        }
        let asked = caller.agent().filter(|_| asked == ".").map_or(asked, AgentId::as_str);
        let open = self.engine(|engine| {
            let is_upcoming = |goal: &&Goal| {
                goal.agent.is_none()
                    && goal.name.as_deref() == Some(asked)
                    && Engine::access(caller, goal) != Access::Nothing
            };
            let of_agent = AgentId::parse(asked).and_then(|id| engine.agent(&id)?.open_goal());
            of_agent.or_else(|| engine.open_goals().find(is_upcoming).map(|goal| goal.id))
        });
        let id = match open {
            Some(id) => id,
            None => self.newest_goal_of(asked, caller, identity).await?,
        };
        self.store.goal(id)?.ok_or_else(|| Refusal::UnknownGoal(id).into())
    }

    async fn newest_goal_of(&self, asked: &str, caller: &Caller, identity: &Identity) -> Result<GoalId> {
        let mut living: BTreeMap<AgentId, Candidate> =
            self.engine(|engine| engine.candidates().map(|agent| (agent.id.clone(), agent)).collect());
        let mut deleted = Vec::new();
        for owner in self.store.owners()? {
            if let Some(agent) = living.get_mut(&owner.agent) {
                agent.goal = agent.goal.or(Some(owner.goal));
            } else {
                let (id, goal, activity) = (owner.agent, Some(owner.goal), owner.goal.0.into());
                let (name, lead, folder, state) = (owner.name, owner.lead, owner.folder, AgentState::Idle);
                deleted.push(Candidate { id, name, lead, folder, state, goal, activity, takes_input: false });
            }
        }
        // A whole id or name of an agent without a goal must not be taken for the start of another agent's id.
        let is_meant =
            |agent: &Candidate| agent.goal.is_some() || agent.id.as_str() == asked || agent.id.local() == asked;
        let living: Vec<Candidate> = living.into_values().filter(is_meant).collect();
        let is_whole_id = |agent: &&Candidate| agent.id.as_str() == asked || agent.id.local() == asked;
        let pool = if deleted.iter().any(|agent| is_whole_id(&agent)) { &deleted } else { &living };
        let found = match self.pick(asked, caller, identity, pool).await? {
            Some(agent) => Some(agent),
            None => self.pick(asked, caller, identity, &deleted).await?,
        };
        found.and_then(|agent| agent.goal).ok_or_else(|| {
            let whose = if asked == "." {
                "no agent in this folder has a goal".into()
            } else {
                format!("`{asked}` is no goal, and no agent that has one")
            };
            Error::Failed(format!("{whose}; `lookout list --all` lists the goals"))
        })
    }

    async fn pick<'a>(
        &self,
        asked: &str,
        caller: &Caller,
        identity: &Identity,
        agents: &'a [Candidate],
    ) -> Result<Option<&'a Candidate>> {
        if asked != "." {
            return pick_by_name(asked, caller, agents);
        }
        Ok(self.pick_by_folder(identity, agents).await.map(|(agent, _)| agent))
    }

    /// The agent that `.` means, and whether it works in the caller's very folder.
    async fn pick_by_folder<'a>(&self, identity: &Identity, agents: &'a [Candidate]) -> Option<(&'a Candidate, bool)> {
        let here = identity.folder.as_deref().unwrap_or("/".as_ref());
        // A host may know a folder by a symbolic link, where the system gives a client the real path.
        let folders = agents.iter().filter_map(|agent| agent.folder.as_ref()).map(PathBuf::from).collect();
        let real_paths = self.folders.real_paths(folders).await;
        let real =
            |agent: &Candidate| Some(real_paths.get(Path::new(agent.folder.as_ref()?))?.to_string_lossy().into());
        let resolved: Vec<Candidate> =
            agents.iter().map(|agent| Candidate { folder: real(agent), ..agent.clone() }).collect();
        let found = naming::latest_in(here, &resolved)?;
        let is_here = found.folder.as_ref().is_some_and(|folder| Path::new(folder) == here);
        Some((agents.iter().find(|agent| agent.id == found.id)?, is_here))
    }

    pub(crate) async fn agent_here(&self, caller: &Caller, identity: &Identity) -> Result<AgentHere> {
        let mut agents = self.agents().await;
        // The service may know the caller for an agent although the client does not.
        if let Some(own) = caller.agent() {
            agents.retain(|agent| agent.id == *own);
            let agent = agents.pop().ok_or_else(|| Refusal::UnknownCaller(own.clone()))?;
            return Ok(AgentHere { agent: agent.into(), is_in_this_folder: true });
        }
        let found = self.pick_by_folder(identity, &agents).await;
        let (agent, is_in_this_folder) = found.ok_or_else(|| no_such_agent(".", identity, &agents))?;
        Ok(AgentHere { agent: agent.clone().into(), is_in_this_folder })
    }
}

fn pick_by_name<'a>(asked: &str, caller: &Caller, agents: &'a [Candidate]) -> Result<Option<&'a Candidate>> {
    match naming::matching(asked, caller.agent(), agents)[..] {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        ref several => {
            let describe = |agent: &&Candidate| {
                let (name, folder) = (agent.name.as_deref().unwrap_or("-"), agent.folder.as_deref().unwrap_or("-"));
                format!("\n  {}", text::one_line(&format!("{} ({name}, in {folder})", agent.id), 200))
            };
            let listed: String = several.iter().take(LISTED_CANDIDATES).map(describe).collect();
            Err(Error::Failed(format!(
                "`{asked}` is ambiguous: it fits {} agents. Give one of their ids:{listed}",
                several.len()
            )))
        }
    }
}

fn no_such_agent(asked: &str, identity: &Identity, agents: &[Candidate]) -> Error {
    const CLOSE_ENOUGH: f64 = 0.8;
    let names = agents.iter().filter_map(|agent| agent.name.as_deref()).map(|name| (strsim::jaro(asked, name), name));
    let nearest = names.filter(|(likeness, _)| *likeness > CLOSE_ENOUGH).max_by(|a, b| a.0.total_cmp(&b.0));
    let what = match (asked, &identity.folder, nearest) {
        (".", Some(folder), _) => format!("no agent has worked in {}; start one there first", folder.display()),
        (_, _, Some((_, name))) => format!("there is no agent `{asked}`; did you mean `{}`?", text::one_line(name, 80)),
        _ => format!("there is no agent `{asked}`"),
    };
    let next = if agents.is_empty() {
        "lookout sees no agents yet; `lookout status` shows its hosts"
    } else {
        "`lookout agents` lists them"
    };
    Error::Failed(format!("{what} ({next})"))
}
