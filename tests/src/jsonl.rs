//! A scripted daemon that speaks the `jsonl` format.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    path::PathBuf,
};

use serde_json::{Value, json};

use crate::{
    Agent, CACHED_TOKENS_PER_CALL, Failure, Host, Process, Scratch, append, eventually,
    host::{INPUT_TOKENS, OUTPUT_TOKENS},
    read, wait_until,
};

pub struct Jsonl {
    pub events: PathBuf,
    pub inbox: PathBuf,
    running: RefCell<HashMap<String, Turn>>,
    taken: RefCell<HashSet<String>>,
    last_id: Cell<u32>,
    scratch: Scratch,
}

#[derive(Clone)]
struct Turn {
    id: String,
    prompt: String,
}

impl Jsonl {
    pub fn log(&self, event: &Value) {
        append(&self.events, format!("{event}\n"));
    }

    pub fn create_task(&self, lead: &Agent, name: &str) -> Agent {
        let folder = self.scratch.folder(&format!("task-{}", self.last_id.get()));
        self.create(folder, json!({"name": name, "lead": lead.local()}))
    }

    /// Carries on from a log that another daemon wrote: its open turns are running, and its ids are not used again.
    pub fn take_over_log(&self) {
        for line in read(&self.events).lines() {
            let event: Value = serde_json::from_str(line).unwrap();
            let Some(turn) = event["turn"].as_str() else { continue };
            let agent = format!("team:{}", event["agent"].as_str().unwrap());
            self.last_id.set(self.last_id.get().max(turn.parse().unwrap()));
            if event["event"] == "turn_started" {
                self.taken.borrow_mut().extend(event["message"].as_str().map(String::from));
                self.running.borrow_mut().insert(agent, Turn { id: turn.into(), prompt: String::new() });
            } else if event["event"] == "turn_ended" {
                self.running.borrow_mut().remove(&agent);
            }
        }
    }

    /// The inbox's messages of one kind for the agent. A repeat is dropped, and must be the same as the first.
    pub fn messages(&self, agent: &Agent, kind: &str) -> Vec<Value> {
        let mut messages: Vec<Value> = Vec::new();
        for line in read(&self.inbox).split_inclusive('\n').filter(|line| line.ends_with('\n')) {
            let message: Value = serde_json::from_str(line).unwrap();
            match messages.iter().find(|earlier| earlier["id"] == message["id"]) {
                Some(earlier) => assert_eq!(*earlier, message, "one id was used for two messages"),
                None => messages.push(message),
            }
        }
        messages.retain(|message| message["agent"] == agent.local() && message["kind"] == kind);
        messages
    }

    /// Waits for the lead's first news.
    #[track_caller]
    pub fn news(&self, lead: &Agent) -> Value {
        eventually("news in the inbox", || self.messages(lead, "news").into_iter().next())
    }

    /// Logs an event of the agent's running turn.
    #[track_caller]
    pub fn log_in_turn(&self, agent: &Agent, event: &str, mut fields: Value) {
        self.turn(agent);
        fields["turn"] = self.running.borrow()[&agent.id].id.clone().into();
        self.log_about(agent, event, fields);
    }

    /// Ends the turn, and gives the line that says so without logging it.
    #[track_caller]
    pub fn unlogged_ending(&self, agent: &Agent, reply: &str) -> String {
        self.turn(agent);
        let turn = self.running.borrow_mut().remove(&agent.id).unwrap().id;
        json!({"event": "turn_ended", "agent": agent.local(), "turn": turn, "status": "completed", "reply": reply})
            .to_string()
    }

    fn log_about(&self, agent: &Agent, event: &str, mut fields: Value) {
        fields["event"] = event.into();
        fields["agent"] = agent.local().into();
        self.log(&fields);
    }

    fn next_id(&self) -> u32 {
        self.last_id.replace(self.last_id.get() + 1) + 1
    }

    fn create(&self, folder: PathBuf, mut fields: Value) -> Agent {
        fields["cwd"] = json!(folder);
        let agent = Agent { id: format!("team:a{}", self.next_id()), folder };
        self.log_about(&agent, "agent_created", fields);
        agent
    }

    fn begin(&self, agent: &Agent, prompt: &str, fields: Value) {
        let turn = Turn { id: self.next_id().to_string(), prompt: prompt.into() };
        assert!(self.running.borrow_mut().insert(agent.id.clone(), turn).is_none(), "a turn is running already");
        self.log_in_turn(agent, "turn_started", fields);
    }

    #[track_caller]
    fn end(&self, agent: &Agent, fields: Value) {
        self.log_in_turn(agent, "turn_ended", fields);
        self.running.borrow_mut().remove(&agent.id);
    }

    #[track_caller]
    fn call_model(&self, agent: &Agent, more_tokens: u64) {
        let usage = json!({
            "input_tokens": INPUT_TOKENS,
            "cached_tokens": CACHED_TOKENS_PER_CALL,
            "output_tokens": OUTPUT_TOKENS + more_tokens,
        });
        self.log_in_turn(agent, "usage", usage);
    }

    fn untaken(&self, agent: &Agent) -> Option<Value> {
        let is_new = |message: &Value| !self.taken.borrow().contains(message["id"].as_str().unwrap());
        self.messages(agent, "continue").into_iter().find(is_new)
    }
}

impl Host for Jsonl {
    fn start(scratch: &Scratch) -> Self {
        let folder = scratch.folder("daemon");
        Self {
            events: folder.join("events.jsonl"),
            inbox: folder.join("inbox.jsonl"),
            running: RefCell::default(),
            taken: RefCell::default(),
            last_id: Cell::new(0),
            scratch: scratch.clone(),
        }
    }

    fn config(&self) -> String {
        format!("[hosts.team]\nkind = \"jsonl\"\nevents = {:?}\ninbox = {:?}\n", self.events, self.inbox)
    }

    fn create_agent(&self, folder: PathBuf) -> Agent {
        let name = json!({"name": folder.file_name().unwrap().to_str()});
        self.create(folder, name)
    }

    fn delete(&self, agent: &Agent) {
        self.log_about(agent, "agent_deleted", json!({}));
    }

    fn prompt(&self, agent: &Agent, text: &str) {
        self.begin(agent, text, json!({}));
    }

    #[track_caller]
    fn turn(&self, agent: &Agent) -> String {
        if !self.running.borrow().contains_key(&agent.id) {
            let message = eventually("a continuation in the inbox", || self.untaken(agent));
            self.taken.borrow_mut().insert(message["id"].as_str().unwrap().into());
            self.begin(agent, message["text"].as_str().unwrap(), json!({"message": message["id"]}));
        }
        self.running.borrow()[&agent.id].prompt.clone()
    }

    fn has_work(&self, agent: &Agent) -> bool {
        self.running.borrow().contains_key(&agent.id) || self.untaken(agent).is_some()
    }

    #[track_caller]
    fn shell(&self, agent: &Agent, command: &str) -> String {
        self.spend(agent, 0);
        let mut shell = self.scratch.command("sh");
        shell.args(["-c", command]).current_dir(&agent.folder).env("LOOKOUT_AGENT", &agent.id);
        let outcome = Process::start(&mut shell).finish();
        outcome.stdout + &outcome.stderr
    }

    #[track_caller]
    fn spend(&self, agent: &Agent, tokens: u64) {
        self.call_model(agent, tokens);
        self.log_in_turn(agent, "tool_called", json!({"tool": "shell"}));
    }

    #[track_caller]
    fn reply(&self, agent: &Agent, text: &str) {
        self.call_model(agent, 0);
        self.end(agent, json!({"status": "completed", "reply": text}));
    }

    #[track_caller]
    fn fail(&self, agent: &Agent, failure: Failure) {
        let error = match failure {
            Failure::Overloaded => json!({"message": "overloaded"}),
            Failure::RevokedLogin => json!({"kind": "permanent", "message": "the login was revoked"}),
            Failure::UsageLimit { resets } => json!({"kind": "usage_limit", "retry_at": resets.to_string()}),
        };
        self.end(agent, json!({"status": "failed", "error": error}));
    }

    #[track_caller]
    fn interrupt(&self, agent: &Agent) {
        self.end(agent, json!({"status": "interrupted"}));
    }

    #[track_caller]
    fn interrupted(&self, agent: &Agent) {
        let turn = self.running.borrow()[&agent.id].id.clone();
        let is_asked = || self.messages(agent, "interrupt").iter().any(|message| message["turn"] == turn);
        wait_until("an interrupt in the inbox", is_asked);
        self.interrupt(agent);
    }
}
