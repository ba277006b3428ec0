//! The threads that a person may want to name: those on the daemon, and the newest logs.

use std::{collections::HashMap, path::Path, rc::Rc, time::Duration};

use lookout_core::{AgentState, naming::Candidate};
use serde_json::{Value, json};

use super::{Codex, locate, record::task_name, rpc::Error};

pub(super) const LISTED_THREADS: usize = 100;
/// Logs add the sub-agents and the threads that the daemon does not list, such as those of `codex exec`.
const LISTED_LOGS: usize = 50;
const LISTS_WITHIN: Duration = Duration::from_secs(2);

fn modified_micros(log: &Path) -> Option<u64> {
    let modified = log.metadata().ok()?.modified().ok()?;
    modified.duration_since(std::time::UNIX_EPOCH).ok()?.as_micros().try_into().ok()
}

/// Codex names a thread after its first message, which may be a continuation.
pub(super) fn given_name(thread: &Value) -> Option<&str> {
    thread["name"].as_str().filter(|name| !name.starts_with("[lookout]"))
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
            .filter_map(|thread| self.described(thread))
            .map(|agent| (agent.id.clone(), agent))
            .collect();
        for log in locate::newest_logs(&self.config.home).take(LISTED_LOGS) {
            let id = self.port.agent(locate::thread_of(&log).unwrap_or_default());
            if let Some(header) = (!found.contains_key(&id)).then(|| locate::header(&log)).flatten() {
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

    async fn daemon_threads(self: &Rc<Self>) -> Result<Vec<Value>, Error> {
        let rpc = self.rpc().await?;
        // Without `useStateDbOnly` the daemon scans every old log.
        let query =
            json!({"limit": LISTED_THREADS, "sortKey": "updated_at", "useStateDbOnly": true, "modelProviders": []});
        let mut threads = rpc.call("thread/list", query).await?["data"].as_array().cloned().unwrap_or_default();
        // A thread is not listed before its first turn.
        let loaded = rpc.call("thread/loaded/list", json!({"limit": LISTED_THREADS})).await?;
        for id in loaded["data"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            if !threads.iter().any(|thread| thread["id"] == id) {
                threads.extend(self.describe(id).await.ok().flatten());
            }
        }
        Ok(threads)
    }

    fn described(&self, thread: &Value) -> Option<Candidate> {
        let id = thread["id"].as_str().filter(|_| thread["ephemeral"] != true)?;
        let path = thread["source"]["subAgent"]["thread_spawn"]["agent_path"].as_str();
        let status = &thread["status"];
        let state = match (status["type"] == "active", status["activeFlags"].as_array().is_none_or(Vec::is_empty)) {
            (false, _) if status["type"] == "notLoaded" => self.at_rest(id),
            (false, _) => AgentState::Idle,
            (true, true) => AgentState::Busy,
            (true, false) => AgentState::Approval,
        };
        let logged = thread["path"].as_str().and_then(|log| modified_micros(Path::new(log)));
        Some(Candidate {
            id: self.port.agent(id),
            name: path.map(task_name).or(given_name(thread).or(thread["agentNickname"].as_str()).map(Into::into)),
            lead: thread["parentThreadId"].as_str().map(|lead| self.port.agent(lead)),
            folder: thread["cwd"].as_str().map(Into::into),
            state,
            goal: None,
            activity: logged.or(locate::created_at(id).map(|at| at.as_millis().saturating_mul(1000))).unwrap_or(0),
            takes_input: path.is_none(),
        })
    }
}
