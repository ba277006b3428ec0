//! The threads that a person may want to name: those on the daemon, and the newest logs.

use std::{collections::HashMap, path::Path, rc::Rc, time::Duration};

use lookout_core::{AgentState, naming::Candidate};
use serde_json::json;

use super::{
    Codex, locate,
    record::task_name,
    replies::{Page, Status, ThreadInfo},
    rollout,
    rpc::Error,
};

pub(super) const LISTED_THREADS: usize = 100;
/// Logs add the sub-agents and the threads that the daemon does not list, such as those of `codex exec`.
const LISTED_LOGS: usize = 50;
const LISTS_WITHIN: Duration = Duration::from_secs(2);

fn modified_micros(log: &Path) -> Option<u64> {
    let modified = log.metadata().ok()?.modified().ok()?;
    modified.duration_since(std::time::UNIX_EPOCH).ok()?.as_micros().try_into().ok()
}

impl Codex {
    fn at_rest(&self, id: &str) -> AgentState {
        if self.has_writer(id) { AgentState::Idle } else { AgentState::Closed }
    }

    pub(super) async fn recent_threads(self: &Rc<Self>) -> Vec<Candidate> {
        let described = tokio::time::timeout(LISTS_WITHIN, self.daemon_threads()).await;
        let described = described.ok().and_then(Result::ok).unwrap_or_default();
        let mut found: HashMap<_, _> = described
            .iter()
            .filter(|thread| !thread.ephemeral && !thread.is_internal())
            .map(|thread| self.candidate(thread))
            .map(|agent| (agent.id.clone(), agent))
            .collect();
        for log in locate::newest_logs(&self.config.home).take(LISTED_LOGS) {
            let Some(id) = locate::thread_of(&log).map(|id| self.port.agent(id)) else { continue };
            if !found.contains_key(&id)
                && let Some(header) = rollout::header(&log)
                && !header.is_internal()
            {
                let agent = Candidate {
                    id: id.clone(),
                    name: header.name(),
                    takes_input: header.agent_path.is_none(),
                    lead: header.parent_thread_id.map(|lead| self.port.agent(&lead)),
                    folder: header.cwd,
                    state: self.at_rest(id.local()),
                    goal: None,
                    activity: modified_micros(&log).unwrap_or(0),
                };
                found.insert(id, agent);
            }
        }
        found.into_values().collect()
    }

    async fn daemon_threads(self: &Rc<Self>) -> Result<Vec<ThreadInfo>, Error> {
        let rpc = self.rpc().await?;
        // Without `useStateDbOnly` the daemon scans every old log.
        let query =
            json!({"limit": LISTED_THREADS, "sortKey": "updated_at", "useStateDbOnly": true, "modelProviders": []});
        let mut threads = rpc.call::<Page<ThreadInfo>>("thread/list", query).await?.data;
        // A thread is not listed before its first turn.
        let loaded: Page<String> = rpc.call("thread/loaded/list", json!({"limit": LISTED_THREADS})).await?;
        for id in &loaded.data {
            if !threads.iter().any(|thread| thread.id == *id) {
                threads.extend(self.describe(id).await.ok().flatten());
            }
        }
        Ok(threads)
    }

    fn candidate(&self, thread: &ThreadInfo) -> Candidate {
        let id = &thread.id;
        let path = thread.agent_path();
        let state = match &thread.status {
            Status::NotLoaded => self.at_rest(id),
            Status::Active { flags } if flags.is_empty() => AgentState::Busy,
            Status::Active { .. } => AgentState::Approval,
            Status::Idle | Status::SystemError | Status::Unknown => AgentState::Idle,
        };
        let logged = thread.path.as_deref().and_then(modified_micros);
        Candidate {
            id: self.port.agent(id),
            name: path.map(task_name).or(thread.given_name().or(thread.agent_nickname.as_deref()).map(Into::into)),
            lead: thread.parent_thread_id.as_ref().map(|lead| self.port.agent(lead)),
            folder: thread.cwd.clone(),
            state,
            goal: None,
            activity: logged.or(locate::created_at(id).map(|at| at.as_millis().saturating_mul(1000))).unwrap_or(0),
            takes_input: path.is_none(),
        }
    }
}
