//! Finds the caller, the agent and the goal that a request means.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use futures_util::future::{join_all, try_join_all};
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

use crate::{catch_up::HOST_ANSWERS_WITHIN, idle_agents::id_starts, state::Service, store::Owner};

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
            if has_goal || self.follow(id, Follow::default()).await? {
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

    /// Whether the agent's host is configured, or is a kind of thin client.
    pub(crate) fn has_host_of(&self, agent: &AgentId) -> bool {
        self.work.borrow().hosts.contains_key(agent.host()) || self.is_attached(agent.host())
    }

    /// The agents that are in memory or that a host lists, newest first.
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
            .filter(|agent| self.has_host_of(&agent.id))
            .filter(|agent| self.relayed_as(&agent.id).is_none())
            .collect();
        agents.sort_by_key(|agent| std::cmp::Reverse(agent.activity));
        agents
    }

    /// The same, and after them the agents that were put away and that `asked` may mean. For a new goal.
    async fn agents_for(&self, asked: &str, caller: &Caller, identity: &Identity) -> Result<Vec<Candidate>> {
        let mut agents = self.agents().await;
        let mut idle = self.idle_candidates(asked, caller, folder_of(identity))?;
        idle.retain(|idle| agents.iter().all(|listed| listed.id != idle.id));
        agents.extend(idle);
        agents.retain(|agent| asked != "." || !self.has_lost_its_run(&agent.id));
        Ok(agents)
    }

    pub(crate) async fn find_agent(&self, asked: &str, caller: &Caller, identity: &Identity) -> Result<AgentId> {
        if let (".", Some(caller)) = (asked, caller.agent()) {
            return Ok(caller.clone());
        }
        let hosts = self.hosts();
        let whole = AgentId::parse(asked).filter(|id| self.has_host_of(id));
        let by_id: Vec<AgentId> =
            whole.map_or_else(|| hosts.keys().map(|host| AgentId::new(host, asked)).collect(), |id| vec![id]);
        // An id needs no listing, and may be of an agent too old to be listed.
        let exists = try_join_all(by_id.iter().map(|id| self.follow(id, Follow::default()))).await?;
        if let [(id, _)] = by_id.iter().zip(exists).filter(|(_, exists)| *exists).collect::<Vec<_>>()[..] {
            return Ok(id.clone());
        }
        let agents = self.agents_for(asked, caller, identity).await?;
        let found = self.pick(asked, caller, identity, &agents).await?;
        let id = found.ok_or_else(|| no_such_agent(asked, identity, &agents))?.id.clone();
        for _ in 0..FOLLOW_ATTEMPTS {
            if self.follow(&id, Follow::default()).await? {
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

    /// The agents that `asked` may mean, if they have had a goal. There are few, however long the history is.
    fn possible_owners(&self, asked: &str, caller: &Caller, here: &Path) -> Result<BTreeSet<AgentId>> {
        let mut ids = BTreeSet::new();
        if asked == "." {
            self.engine(|engine| ids.extend(engine.open_goals().filter_map(|goal| goal.agent.clone())));
            // The latest may know this folder by a symbolic link.
            ids.extend(self.store.latest_owners()?);
            for folder in here.ancestors() {
                ids.extend(self.store.owners_in(folder)?);
            }
            return Ok(ids);
        }
        self.engine(|engine| {
            let matching = engine.agents().filter(|(id, agent)| naming::may_match(asked, id, agent.name.as_deref()));
            ids.extend(matching.map(|(id, _)| id.clone()));
        });
        ids.extend(self.idle_candidates(asked, caller, here)?.into_iter().map(|agent| agent.id));
        for name in naming::names(asked) {
            ids.extend(self.store.owners_named(name)?);
        }
        for start in id_starts(asked, self.store.hosts_with_goals()?.iter().map(String::as_str)) {
            ids.extend(self.store.owners_starting(&start)?);
        }
        Ok(ids)
    }

    async fn newest_goal_of(&self, asked: &str, caller: &Caller, identity: &Identity) -> Result<GoalId> {
        let (mut living, mut deleted) = (Vec::new(), Vec::new());
        for id in self.possible_owners(asked, caller, folder_of(identity))? {
            match self.read_agent(&id, |agent| Candidate::new(&id, agent))? {
                Some(agent) if agent.goal.is_some() => living.push(agent),
                Some(agent) => living.push(Candidate { goal: self.store.owner(&id)?.map(|it| it.goal), ..agent }),
                None => deleted.extend(self.store.owner(&id)?.map(|owner| deleted_agent(id, owner))),
            }
        }
        let is_whole = |agent: &Candidate| agent.id.local() == asked || agent.name.as_deref() == Some(asked);
        // Many ids begin with a digit, and such an agent's goal is not the one that `clear 1` means.
        if let Ok(id) = format!("g{asked}").parse::<GoalId>()
            && id.0.to_string() == asked
            && !living.iter().chain(&deleted).any(is_whole)
            && self.store.goal(id)?.is_some()
        {
            return Err(Error::Failed(format!("`{asked}` is no goal; did you mean `{id}`?")));
        }
        let is_whole_id = |agent: &Candidate| agent.id.as_str() == asked || agent.id.local() == asked;
        // A whole id of an agent without a goal must not be taken for the start of another agent's id.
        living.retain(|agent| agent.goal.is_some() || is_whole_id(agent));
        let pool = if deleted.iter().any(is_whole_id) { &deleted } else { &living };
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
        let here = folder_of(identity);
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
        let mut agents = self.agents_for(".", caller, identity).await?;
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

fn folder_of(identity: &Identity) -> &Path {
    identity.folder.as_deref().unwrap_or("/".as_ref())
}

/// What is left of an agent in its newest goal. Of several, the one with the newer goal counts as the later.
fn deleted_agent(id: AgentId, Owner { goal, name, lead, folder }: Owner) -> Candidate {
    let (state, activity) = (AgentState::Idle, goal.0.into());
    Candidate { id, name, lead, folder, state, goal: Some(goal), activity, takes_input: false }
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
            // Only so many of those that were put away have been looked at.
            let count = match several.len() {
                count if count <= LISTED_CANDIDATES => count.to_string(),
                _ => format!("more than {LISTED_CANDIDATES}"),
            };
            Err(Error::Failed(format!(
                "`{asked}` is ambiguous: it fits {count} agents. Give one of their ids:{listed}"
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
