//! Plays Codex's threads and sub-agents, by answering their model calls.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Codex, CodexOptions, MultiAgent, Reply};
use crate::{Agent, Failure, Host, Scratch, eventually, wait_until};

impl Codex {
    /// Starts a thread with these settings, and plays one turn, before which Codex has no log of it.
    #[track_caller]
    pub fn create_thread(&self, folder: PathBuf, settings: Value) -> Agent {
        let agent = self.create_unused_thread(folder, settings);
        self.prompt(&agent, "hello");
        self.reply(&agent, "Hello.");
        self.until_idle(&agent);
        agent
    }

    #[track_caller]
    pub fn create_unused_thread(&self, folder: PathBuf, mut settings: Value) -> Agent {
        settings["cwd"] = json!(folder);
        let thread = self.request("thread/start", settings);
        Agent { id: format!("codex:{}", thread["thread"]["id"].as_str().unwrap()), folder }
    }

    /// Calls a method whose only parameter is the thread.
    #[track_caller]
    pub fn on_thread(&self, method: &str, agent: &Agent) -> Value {
        self.request(method, json!({"threadId": agent.local()}))
    }

    #[track_caller]
    pub fn status(&self, agent: &Agent) -> String {
        self.on_thread("thread/read", agent)["thread"]["status"]["type"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn until_idle(&self, agent: &Agent) {
        wait_until("the thread to be idle", || self.status(agent) != "active");
    }

    /// Makes a tool call, and gives its output.
    #[track_caller]
    pub fn call(&self, agent: &Agent, call: &Reply) -> String {
        self.model.answer(agent, call);
        self.model.request(agent).tool_output()
    }

    /// Calls a tool of lookout's MCP server.
    #[track_caller]
    pub fn call_lookout(&self, agent: &Agent, tool: &str, arguments: Value) -> String {
        self.call(agent, &Reply::call(Some("mcp__lookout"), tool, arguments))
    }

    /// Has the lead spawn a task, and returns with a model call of each open.
    #[track_caller]
    pub fn spawn(&self, lead: &Agent, name: &str) -> Agent {
        self.model.request(lead);
        let known = self.model.callers();
        let mut arguments = json!({"message": format!("work on {name}")});
        if self.multi_agent == MultiAgent::V2 {
            arguments["task_name"] = name.into();
        }
        let output = self.call(lead, &self.agent_tool("spawn_agent", arguments));
        self.new_caller(&known, lead.folder.clone(), &format!("the task's first model call after {output}"))
    }

    /// Waits for a model call from a thread that is not among `known`.
    #[track_caller]
    pub fn new_caller(&self, known: &[String], folder: PathBuf, what: &str) -> Agent {
        let thread = eventually(what, || self.model.callers().into_iter().find(|thread| !known.contains(thread)));
        Agent { id: format!("codex:{thread}"), folder }
    }

    /// Puts the lead in `wait_agent`.
    #[track_caller]
    pub fn wait_for(&self, lead: &Agent, task: &Agent) {
        let mut arguments = json!({"timeout_ms": 600_000});
        if self.multi_agent == MultiAgent::V1 {
            arguments["targets"] = json!([task.local()]);
        }
        self.model.answer(lead, &self.agent_tool("wait_agent", arguments));
    }

    /// Has the lead give its idle task another turn.
    #[track_caller]
    pub fn follow_up(&self, lead: &Agent, task: &Agent, message: &str) -> String {
        let tool = if self.multi_agent == MultiAgent::V1 { "send_input" } else { "followup_task" };
        self.call(lead, &self.agent_tool(tool, json!({"target": task.local(), "message": message})))
    }

    /// Gives a final answer, which a hook may hold, so the turn need not end.
    #[track_caller]
    pub fn stop(&self, agent: &Agent, text: &str) {
        self.model.answer(agent, &Reply::text(text));
    }

    /// How many turn ends the thread's log holds.
    pub fn endings(&self, agent: &Agent) -> usize {
        self.events(agent, "task_complete").len() + self.events(agent, "turn_aborted").len()
    }

    /// Runs `action`, and waits until the log has one more turn end.
    #[track_caller]
    pub fn ending_turn(&self, agent: &Agent, action: impl FnOnce()) {
        let before = self.endings(agent);
        action();
        wait_until("the turn to end", || self.endings(agent) > before);
    }

    #[track_caller]
    pub fn last_turn(&self, agent: &Agent) -> Value {
        self.events(agent, "task_started").pop().expect("a turn")["turn_id"].clone()
    }

    /// The payloads of this type in the thread's log.
    pub fn events(&self, agent: &Agent, kind: &str) -> Vec<Value> {
        let payloads = self.records(agent).into_iter().map(|mut record| record["payload"].take());
        payloads.filter(|payload| payload["type"] == kind).collect()
    }

    fn agent_tool(&self, name: &str, arguments: Value) -> Reply {
        let namespace = if self.multi_agent == MultiAgent::V1 { "multi_agent_v1" } else { "collaboration" };
        Reply::call(Some(namespace), name, arguments)
    }
}

impl Host for Codex {
    fn start(scratch: &Scratch) -> Self {
        let codex = Self::install(scratch, CodexOptions::default());
        codex.launch();
        codex
    }

    /// A line that lookout shows is a turn in the log, which tests would count among their own.
    fn config(&self) -> String {
        format!(
            "[hosts.codex]\nkind = \"codex\"\nendings = \"hide\"\nhome = {:?}\nprogram = {:?}\n",
            self.home, self.program
        )
    }

    #[track_caller]
    fn create_agent(&self, folder: PathBuf) -> Agent {
        self.create_thread(folder, json!({}))
    }

    #[track_caller]
    fn delete(&self, agent: &Agent) {
        self.on_thread("thread/delete", agent);
    }

    #[track_caller]
    fn prompt(&self, agent: &Agent, text: &str) {
        self.until_idle(agent);
        self.request("turn/start", json!({"threadId": agent.local(), "input": [{"type": "text", "text": text}]}));
        self.model.request(agent);
    }

    #[track_caller]
    fn turn(&self, agent: &Agent) -> String {
        self.model.request(agent).prompt()
    }

    #[track_caller]
    fn has_work(&self, agent: &Agent) -> bool {
        self.on_thread("thread/queue/list", agent)["data"] != json!([]) || self.status(agent) == "active"
    }

    #[track_caller]
    fn shell(&self, agent: &Agent, command: &str) -> String {
        self.call(agent, &Reply::shell(command))
    }

    #[track_caller]
    fn spend(&self, agent: &Agent, tokens: u64) {
        self.model.answer(agent, &Reply::shell("true").spending(tokens));
    }

    #[track_caller]
    fn reply(&self, agent: &Agent, text: &str) {
        self.model.request(agent);
        self.ending_turn(agent, || self.stop(agent, text));
    }

    #[track_caller]
    fn fail(&self, agent: &Agent, failure: Failure) {
        self.model.request(agent);
        self.ending_turn(agent, || self.model.refuse(agent, failure));
    }

    #[track_caller]
    fn interrupt(&self, agent: &Agent) {
        self.model.request(agent);
        let turn = json!({"threadId": agent.local(), "turnId": self.last_turn(agent)});
        self.ending_turn(agent, || drop(self.request("turn/interrupt", turn)));
    }

    #[track_caller]
    fn interrupted(&self, agent: &Agent) {
        wait_until("the turn to be interrupted", || !self.events(agent, "turn_aborted").is_empty());
    }
}
