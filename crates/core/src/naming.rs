//! Finds the agent that a person or an agent means.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Agent, AgentId, AgentState, GoalId};

/// An agent as it is listed, and as it can be named.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    pub id: AgentId,
    pub name: Option<String>,
    pub lead: Option<AgentId>,
    pub folder: Option<String>,
    pub state: AgentState,
    pub goal: Option<GoalId>,
    /// When it was last active, in microseconds.
    pub activity: u64,
    pub takes_input: bool,
}

impl Candidate {
    pub fn new(id: &AgentId, agent: &Agent) -> Self {
        Self {
            id: id.clone(),
            name: agent.name.clone(),
            lead: agent.lead.clone(),
            folder: agent.folder().map(Into::into),
            state: agent.state(),
            goal: agent.goal,
            activity: agent.activity,
            takes_input: agent.takes_input,
        }
    }
}

/// The names that `asked` stands for. A lead may know its task by a path that ends in the name.
pub fn names(asked: &str) -> impl Iterator<Item = &str> {
    let end_of_path = asked.strip_prefix('/').and_then(|path| path.rsplit('/').next());
    std::iter::once(asked).chain(end_of_path)
}

pub(crate) fn is_named(name: Option<&str>, asked: &str) -> bool {
    names(asked).any(|asked| name == Some(asked))
}

/// False for an agent that no rule of [`matching`] could pick.
pub fn may_match(asked: &str, id: &AgentId, name: Option<&str>) -> bool {
    is_named(name, asked) || id.local().starts_with(asked) || id.as_str().starts_with(asked)
}

/// The agents that `asked` may mean: `HOST:ID`, else an id, else a name (the caller's tasks first), else an id's start.
pub fn matching<'a>(asked: &str, caller: Option<&AgentId>, candidates: &'a [Candidate]) -> Vec<&'a Candidate> {
    let named = |agent: &Candidate| is_named(agent.name.as_deref(), asked);
    let rules: [&dyn Fn(&Candidate) -> bool; 5] = [
        &|agent| agent.id.as_str() == asked,
        &|agent| agent.id.local() == asked,
        &|agent| named(agent) && caller.is_some() && agent.lead.as_ref() == caller,
        &named,
        &|agent| {
            let past_host = asked.len() > agent.id.host().len() + 1;
            !asked.is_empty()
                && (agent.id.local().starts_with(asked) || (past_host && agent.id.as_str().starts_with(asked)))
        },
    ];
    let mut found = rules.iter().map(|rule| candidates.iter().filter(|agent| rule(agent)).collect::<Vec<_>>());
    found.find(|found| !found.is_empty()).unwrap_or_default()
}

/// The agent that a person means by `.`: one in `folder`, or else in the nearest folder above it.
///
/// Of several, an open one comes before a closed one, then one with no lead before a task, and then the latest.
pub fn latest_in<'a>(folder: &Path, candidates: &'a [Candidate]) -> Option<&'a Candidate> {
    let rank = |agent: &'a Candidate| {
        let own = Path::new(agent.folder.as_deref()?);
        let is_finished_task = agent.lead.is_some() && !agent.takes_input && agent.state == AgentState::Idle;
        let is_open = agent.state != AgentState::Closed && !is_finished_task;
        let rank = (own.components().count(), is_open, agent.lead.is_none(), agent.activity);
        folder.starts_with(own).then_some((rank, agent))
    };
    candidates.iter().filter_map(rank).max_by_key(|(rank, _)| *rank).map(|(_, agent)| agent)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agent(id: &str, name: &str, lead: Option<&str>, folder: &str, activity: u64) -> Candidate {
        Candidate {
            id: AgentId::parse(id).unwrap(),
            name: Some(name.into()),
            lead: lead.and_then(AgentId::parse),
            folder: Some(folder.into()),
            state: AgentState::Idle,
            goal: None,
            activity,
            takes_input: true,
        }
    }

    #[test]
    fn ids_come_before_names_and_own_tasks_before_others() {
        let all = [
            agent("h:a1", "fix", Some("h:lead"), "/", 0),
            agent("h:a12", "fix", None, "/", 0),
            agent("h:b7", "a1", None, "/", 0),
        ];
        let lead = AgentId::parse("h:lead");
        let ids = |asked, caller| matching(asked, caller, &all).iter().map(|a| a.id.local()).collect::<Vec<_>>();
        assert_eq!(ids("a1", None), ["a1"]);
        assert_eq!(ids("fix", None), ["a1", "a12"]);
        assert_eq!(ids("/root/fix", lead.as_ref()), ["a1"]);
        assert_eq!(ids("b", None), ["b7"]);
        assert_eq!(ids("h:b", None), ["b7"]);
        assert!(ids("h", None).is_empty() && ids("", None).is_empty());
    }

    #[test]
    fn a_dot_is_the_latest_agent_in_the_nearest_folder() {
        let all = [agent("h:1", "", None, "/p", 1), agent("h:2", "", None, "/p", 2), agent("h:3", "", None, "/", 3)];
        assert_eq!(latest_in(Path::new("/p/src"), &all).unwrap().id.local(), "2");
        let closed = [all[0].clone(), Candidate { state: AgentState::Closed, ..all[1].clone() }];
        assert_eq!(latest_in(Path::new("/p"), &closed).unwrap().id.local(), "1");
        assert!(latest_in(Path::new("/pq"), &all[..2]).is_none());
    }

    #[test]
    fn a_dot_is_the_lead_and_not_its_busier_task_unless_the_lead_is_closed() {
        let task = Candidate { state: AgentState::Busy, ..agent("h:task", "", Some("h:lead"), "/p", 2) };
        let lead = agent("h:lead", "", None, "/p", 1);
        assert_eq!(latest_in(Path::new("/p"), &[lead.clone(), task.clone()]), Some(&lead));
        let closed = Candidate { state: AgentState::Closed, ..lead };
        assert_eq!(latest_in(Path::new("/p"), &[closed, task.clone()]), Some(&task));
    }
}
