//! Plays OpenCode's sessions and sub-agents, by answering their model calls.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::OpenCode;
use crate::{Agent, Failure, Host, Scratch, eventually, wait_until};

impl OpenCode {
    /// It has a title, so that OpenCode does not ask the model for one.
    #[track_caller]
    pub fn create_session(&self, folder: PathBuf, mut settings: Value) -> Agent {
        (settings["title"], settings["location"]) = (json!("a session"), json!({"directory": folder}));
        let session = self.request("POST", "/api/session", settings);
        Agent { id: format!("opencode:{}", session["id"].as_str().unwrap()), folder }
    }

    #[track_caller]
    pub fn get(&self, agent: &Agent, what: &str) -> Vec<Value> {
        self.request("GET", &format!("/api/session/{}/{what}", agent.local()), Value::Null).as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn post(&self, agent: &Agent, what: &str, body: Value) -> Value {
        self.request("POST", &format!("/api/session/{}/{what}", agent.local()), body)
    }

    #[track_caller]
    pub fn is_active(&self, agent: &Agent) -> bool {
        self.request("GET", "/api/session/active", Value::Null).get(agent.local()).is_some()
    }

    #[track_caller]
    pub fn until_idle(&self, agent: &Agent) {
        wait_until("the session to be idle", || !self.is_active(agent));
    }

    /// Makes a tool call, and gives its output.
    #[track_caller]
    pub fn call(&self, agent: &Agent, tool: &str, arguments: Value) -> String {
        self.model.call(agent, tool, &arguments, 0);
        self.model.newest(agent, "tool")
    }

    /// Has the lead start a sub-agent, and returns with the task's first model call open.
    #[track_caller]
    pub fn spawn(&self, lead: &Agent, name: &str, background: bool) -> Agent {
        self.model.request(lead);
        let known = self.model.callers();
        let task = json!({"agent": "general", "description": name, "prompt": "get to work", "background": background});
        self.model.call(lead, "subagent", &task, 0);
        let new = || self.model.callers().into_iter().find(|session| !known.contains(session));
        Agent {
            id: format!("opencode:{}", eventually("the task's first model call", new)),
            folder: lead.folder.clone(),
        }
    }

    /// How its turns have ended, oldest first.
    #[track_caller]
    pub fn endings(&self, agent: &Agent) -> Vec<String> {
        let rows = self.get(agent, "message?type=idle&order=asc&limit=200");
        rows.iter().map(|row| row["outcome"].as_str().unwrap().into()).collect()
    }

    /// Runs `action` in a turn, and waits until the transcript has one more ending.
    #[track_caller]
    fn ending_turn(&self, agent: &Agent, action: impl FnOnce()) {
        self.model.request(agent);
        let before = self.endings(agent).len();
        action();
        wait_until("the turn to end", || self.endings(agent).len() > before);
    }
}

impl Host for OpenCode {
    fn start(scratch: &Scratch) -> Self {
        let opencode = Self::install(scratch, json!({}));
        opencode.launch();
        opencode
    }

    /// A line that lookout shows passes through the inbox, where tests would take it for work.
    fn config(&self) -> String {
        format!("[hosts.opencode]\nkind = \"opencode\"\nendings = \"hide\"\nservice = {:?}\n", self.service_file)
    }

    #[track_caller]
    fn create_agent(&self, folder: PathBuf) -> Agent {
        self.create_session(folder, json!({}))
    }

    #[track_caller]
    fn delete(&self, agent: &Agent) {
        self.request("DELETE", &format!("/api/session/{}", agent.local()), Value::Null);
    }

    #[track_caller]
    fn prompt(&self, agent: &Agent, text: &str) {
        self.until_idle(agent);
        self.post(agent, "prompt", json!({"text": text}));
        self.model.request(agent);
    }

    #[track_caller]
    fn turn(&self, agent: &Agent) -> String {
        self.model.newest(agent, "user")
    }

    #[track_caller]
    fn has_work(&self, agent: &Agent) -> bool {
        !self.get(agent, "inbox").is_empty() || self.is_active(agent)
    }

    #[track_caller]
    fn shell(&self, agent: &Agent, command: &str) -> String {
        self.call(agent, "shell", json!({"command": command}))
    }

    #[track_caller]
    fn spend(&self, agent: &Agent, tokens: u64) {
        self.model.call(agent, "shell", &json!({"command": "true"}), tokens);
    }

    #[track_caller]
    fn reply(&self, agent: &Agent, text: &str) {
        self.ending_turn(agent, || self.model.say(agent, text));
    }

    #[track_caller]
    fn fail(&self, agent: &Agent, failure: Failure) {
        self.ending_turn(agent, || self.model.refuse(agent, failure));
    }

    #[track_caller]
    fn interrupt(&self, agent: &Agent) {
        self.ending_turn(agent, || drop(self.post(agent, "interrupt", json!({}))));
    }

    #[track_caller]
    fn interrupted(&self, agent: &Agent) {
        wait_until("the turn to be interrupted", || self.endings(agent).contains(&"interrupted".into()));
    }
}
