//! `lookout acp`: a proxy on standard input and output between an editor and its ACP agent.
//!
//! Every line that it does not need is relayed as it came. An agent that answers with another version than 1 is only
//! relayed, because there a prompt's answer is not the end of its turn.

mod session;
mod shapes;
mod wire;

use std::{
    collections::HashMap,
    io::{BufReader, Write},
    process::{Child, Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError, SyncSender},
    thread,
    time::{Duration, Instant},
};

use lookout_protocol::{
    Error, Home, Result,
    client::{self, AGENT_VARIABLE},
};
use serde_json::{Value, json};

use self::{
    session::{Prompt, Session},
    wire::Wire,
};
use super::{
    Kind,
    link::{Link, Update},
};
use crate::Offline;

const QUEUED_LINES: usize = 1024;
/// How long the agent gets to exit after the editor has, and the service to hear the last of it.
const WINDS_DOWN_WITHIN: Duration = Duration::from_secs(5);
/// A child of the agent may keep its output open after it has died.
const LOOK_AT_AGENT_EVERY: Duration = Duration::from_millis(250);
const OPENS_SESSION: [&str; 4] = ["session/new", "session/load", "session/resume", "session/fork"];

enum Input {
    Editor(Option<Vec<u8>>),
    Agent(Option<Vec<u8>>),
    Service(String, Box<Update>),
}

/// A request that the agent has not answered yet.
enum Awaited {
    Initialize,
    Session { known_as: Option<String>, folder: Option<String>, alias: String, is_new: bool },
    Turn { session: String },
    Other,
}

struct Proxy {
    home: Home,
    offline: Offline,
    wire: Wire,
    inputs: SyncSender<Input>,
    goals_on: bool,
    sessions: HashMap<String, Session>,
    /// The sessions of the agent's open permission requests, by id.
    permissions: HashMap<String, String>,
    has_listed_commands: bool,
}

pub fn run(home: Home, offline: Offline, agent: &[String]) -> Result<u8> {
    let (program, args) =
        agent.split_first().ok_or_else(|| Error::Usage("give the agent's command after `--`".into()))?;
    let mut command = Command::new(program);
    // The agent's shell belongs to no one session, and must not be taken for a person.
    command
        .args(args)
        .env(AGENT_VARIABLE, Kind::Acp.agent("shell").as_str())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut child = command.spawn().map_err(Error::cannot(format_args!("start the agent `{program}`")))?;
    let (Some(mut to_agent), Some(from_agent)) = (child.stdin.take(), child.stdout.take()) else { return Ok(1) };
    let (inputs, inbox) = mpsc::sync_channel(QUEUED_LINES);
    let (lines, outbox) = mpsc::sync_channel::<Vec<u8>>(QUEUED_LINES);
    let relay = |reader: Box<dyn std::io::Read + Send>, wrap: fn(Option<Vec<u8>>) -> Input| {
        let inputs = inputs.clone();
        thread::spawn(move || {
            super::lines(BufReader::new(reader))
                .map(Some)
                .chain([None])
                .try_for_each(|line| inputs.send(wrap(line)).ok())
        });
    };
    relay(Box::new(std::io::stdin()), Input::Editor);
    relay(Box::new(from_agent), Input::Agent);
    thread::spawn(move || outbox.into_iter().try_for_each(|line| to_agent.write_all(&line)));
    let mut proxy = Proxy {
        home,
        offline,
        wire: Wire::new(lines),
        inputs,
        goals_on: false,
        sessions: HashMap::new(),
        permissions: HashMap::new(),
        has_listed_commands: false,
    };

    let (mut editor_left, mut agent_left) = (None, None);
    while [editor_left, agent_left].into_iter().flatten().all(|at: Instant| at.elapsed() < WINDS_DOWN_WITHIN) {
        let mut agent_is_gone = false;
        match inbox.recv_timeout(LOOK_AT_AGENT_EVERY) {
            Ok(Input::Editor(Some(line))) => proxy.editor_said(line),
            Ok(Input::Agent(Some(line))) => proxy.agent_said(line),
            Ok(Input::Service(session, update)) => {
                proxy.with_session(&session, |session, wire| session.updated(wire, *update))
            }
            Ok(Input::Editor(None)) => {
                editor_left = Some(Instant::now());
                proxy.wire.hang_up();
            }
            Ok(Input::Agent(None)) => agent_is_gone = true,
            Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => {
                agent_is_gone = !matches!(child.try_wait(), Ok(None))
            }
        }
        if agent_is_gone && agent_left.is_none() {
            agent_left = Some(Instant::now());
            proxy.wire.hang_up();
        }
        if agent_left.is_some() {
            proxy.fail_what_is_open();
            if proxy.sessions.values().all(Session::is_settled) {
                break;
            }
        }
    }
    Ok(exit_code(&mut child))
}

fn exit_code(agent: &mut Child) -> u8 {
    // Its output closes a moment before it can be waited for.
    let began = Instant::now();
    while matches!(agent.try_wait(), Ok(None)) && began.elapsed() < WINDS_DOWN_WITHIN {
        thread::sleep(LOOK_AT_AGENT_EVERY / 25);
    }
    let _ = agent.kill();
    agent.wait().ok().and_then(|status| status.code()?.try_into().ok()).unwrap_or(1)
}

impl Proxy {
    fn with_session(&mut self, id: &str, act: impl FnOnce(&mut Session, &mut Wire)) {
        if let Some(session) = self.sessions.get_mut(id) {
            act(session, &mut self.wire);
            session.advance(&mut self.wire);
        }
    }

    fn connect(&self, id: &str, alias: Option<String>) -> Session {
        let (inputs, session) = (self.inputs.clone(), id.to_owned());
        let updated = move |update| drop(inputs.send(Input::Service(session.clone(), Box::new(update))));
        Session::new(id, Link::open(self.home.clone(), self.offline, Kind::Acp.agent(id), alias, updated))
    }

    fn editor_said(&mut self, line: Vec<u8>) {
        let mut message: Value = serde_json::from_slice(&line).unwrap_or_default();
        let (id, session) = (message["id"].clone(), shapes::session_of(&message));
        let Some(method) = message["method"].as_str().map(String::from) else {
            if let Some(session) = self.permissions.remove(&id.to_string()) {
                self.with_session(&session, |session, _| session.awaits_approval(false));
            }
            return self.wire.relay_to_agent(line);
        };
        let mut awaited = Awaited::Other;
        match method.as_str() {
            "initialize" => awaited = Awaited::Initialize,
            _ if !self.goals_on => {}
            method if OPENS_SESSION.contains(&method) && message["params"].is_object() => {
                let known_as = Some(session).filter(|_| method != "session/fork" && method != "session/new");
                let alias = Kind::Acp.agent(&known_as.clone().unwrap_or_else(client::unique_id)).to_string();
                shapes::add_tool_server(&mut message["params"], &self.home, &alias);
                let folder = message["params"]["cwd"].as_str().map(Into::into);
                self.wire.expect(&id, Awaited::Session { known_as, folder, alias, is_new: method == "session/new" });
                return self.wire.relay_to_agent(wire::line(&message));
            }
            "session/prompt" | "_lody/session/goal" => {
                let prompt = Prompt { id, line, slash: shapes::goal_command(&message) };
                if prompt.slash.is_some() && !self.sessions.contains_key(&session) && !session.is_empty() {
                    // A stored goal can be paused and cleared without its session being loaded.
                    self.sessions.insert(session.clone(), self.connect(&session, None));
                }
                if self.sessions.contains_key(&session) {
                    return self.with_session(&session, |session, wire| session.prompted(wire, prompt));
                }
                self.wire.expect(&prompt.id, Awaited::Other);
                return self.wire.relay_to_agent(prompt.line);
            }
            "session/cancel" | "session/close" => self.with_session(&session, Session::cancel),
            _ => {}
        }
        self.wire.expect(&id, awaited);
        self.wire.relay_to_agent(line);
    }

    fn agent_said(&mut self, line: Vec<u8>) {
        let mut message: Value = serde_json::from_slice(&line).unwrap_or_default();
        let session = shapes::session_of(&message);
        match message["method"].as_str() {
            None => return self.agent_answered(message, &line),
            Some("session/request_permission") if self.sessions.contains_key(&session) => {
                self.permissions.insert(message["id"].to_string(), session.clone());
                self.with_session(&session, |session, _| session.awaits_approval(true));
            }
            Some("session/update") if self.goals_on && message["params"]["update"].is_object() => {
                let update = &mut message["params"]["update"];
                self.with_session(&session, |session, _| session.agent_updated(update));
                self.has_listed_commands |= update["sessionUpdate"] == "available_commands_update";
                if shapes::is_replayed_continuation(update) {
                    return;
                }
                if shapes::put_our_goal_in(update) {
                    return self.wire.tell_editor(&message);
                }
            }
            Some(_) => {}
        }
        self.wire.relay_to_editor(&line);
    }

    fn agent_answered(&mut self, mut message: Value, line: &[u8]) {
        match self.wire.answered(&message["id"]) {
            Some(Awaited::Initialize) if message["result"]["protocolVersion"] == 1 => {
                self.goals_on = true;
                shapes::add_capability(&mut message["result"]);
                self.wire.tell_editor(&message);
            }
            Some(Awaited::Session { known_as, folder, alias, is_new }) if message.get("error").is_none() => {
                self.wire.relay_to_editor(line);
                let Some(id) = message["result"]["sessionId"].as_str().map(String::from).or(known_as) else { return };
                if !self.has_listed_commands {
                    let mut update = json!({"sessionUpdate": "available_commands_update", "availableCommands": []});
                    shapes::put_our_goal_in(&mut update);
                    self.wire.update(&id, &update);
                }
                if !self.sessions.contains_key(&id) {
                    self.sessions.insert(id.clone(), self.connect(&id, Some(alias)));
                }
                self.with_session(&id, |session, _| session.opened(folder, is_new));
            }
            Some(Awaited::Turn { session }) => self.with_session(&session, |session, _| session.turn_ended(message)),
            _ => self.wire.relay_to_editor(line),
        }
    }

    fn fail_what_is_open(&mut self) {
        self.sessions.values_mut().for_each(|session| session.agent_died(&mut self.wire));
        self.wire.fail_awaited();
    }
}
