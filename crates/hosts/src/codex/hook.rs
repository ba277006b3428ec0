//! What Codex gives its `Stop` and `SubagentStop` hooks, and what it takes for an answer.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::json;

#[derive(Debug, Deserialize)]
pub struct Input {
    hook_event_name: String,
    session_id: String,
    agent_id: Option<String>,
    transcript_path: Option<PathBuf>,
    agent_transcript_path: Option<PathBuf>,
    pub turn_id: String,
    pub last_assistant_message: Option<String>,
}

impl Input {
    /// The thread that is stopping, if one is. For a sub-agent, `session_id` is its root.
    pub fn thread(&self) -> Option<&str> {
        match self.hook_event_name.as_str() {
            "Stop" => Some(&self.session_id),
            "SubagentStop" => self.agent_id.as_deref(),
            _ => None,
        }
    }

    pub fn log(&self) -> Option<PathBuf> {
        if self.hook_event_name == "Stop" { self.transcript_path.clone() } else { self.agent_transcript_path.clone() }
    }

    /// It reads the thread's log.
    pub fn lead(&self) -> Option<String> {
        super::locate::header(&self.log()?)?.parent_thread_id
    }
}

/// With a text, the turn goes on.
pub fn output(text: Option<&str>) -> String {
    text.map_or_else(|| json!({}), |reason| json!({"decision": "block", "reason": reason})).to_string()
}
