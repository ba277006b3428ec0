//! `lookout acp`: a proxy on standard input and output between an editor and its ACP agent.
//!
//! Every line that it does not need is relayed as it came. An agent that answers with another version than 1 is only
//! relayed, because there a prompt's answer is not the end of its turn.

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
use serde_json::json;

use super::{
    Kind, goal,
    messages::{Message, UpdateKind},
    session::{Prompt, Session},
    wire::{self, Awaited, Wire},
};
use crate::{
    Offline,
    kind::ThinKind,
    thin::{
        self,
        link::{ServiceLink, Update},
    },
};

const QUEUED_LINES: usize = 1024;
/// How long the agent gets to exit after the editor has, and the service to hear the last of it.
const WINDS_DOWN_WITHIN: Duration = Duration::from_secs(5);
/// A child of the agent may keep its output open after it has died.
const LOOK_AT_AGENT_EVERY: Duration = Duration::from_millis(250);
const OPENS_SESSION: [&str; 4] = ["session/new", "session/load", "session/resume", "session/fork"];
/// The requests of an agent that only a person answers.
const ASKS_PERSON: [&str; 2] = ["session/request_permission", "elicitation/create"];

/// A line of `None` is the end of that side's output.
enum Input {
    Editor(Option<Vec<u8>>),
    Agent(Option<Vec<u8>>),
    Service(String, Box<Update>),
}

struct Proxy {
    home: Home,
    offline: Offline,
    wire: Wire,
    inputs: SyncSender<Input>,
    goals_on: bool,
    sessions: HashMap<String, Session>,
    /// The sessions of the agent's open questions to the person, by the request's id.
    questions: HashMap<String, String>,
    has_listed_commands: bool,
}

/// Runs the agent behind the proxy, and returns its exit code.
pub fn run(home: Home, offline: Offline, agent: &[String]) -> Result<u8> {
    let (program, args) =
        agent.split_first().ok_or_else(|| Error::Usage("give the agent's command after `--`".into()))?;
    let mut command = Command::new(program);
    // The agent's shell belongs to no one session, and must not be taken for a person.
    command.args(args).env(AGENT_VARIABLE, Kind.agent("shell").as_str()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().map_err(Error::cannot(format_args!("start the agent `{program}`")))?;
    let (Some(mut to_agent), Some(from_agent)) = (child.stdin.take(), child.stdout.take()) else { return Ok(1) };
    let (inputs, inbox) = mpsc::sync_channel(QUEUED_LINES);
    let (lines, outbox) = mpsc::sync_channel::<Vec<u8>>(QUEUED_LINES);
    let relay = |reader: Box<dyn std::io::Read + Send>, wrap: fn(Option<Vec<u8>>) -> Input| {
        let inputs = inputs.clone();
        thread::spawn(move || {
            thin::lines(BufReader::new(reader))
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
        questions: HashMap::new(),
        has_listed_commands: false,
    };

    let mut editor_left = None;
    let mut agent_left = None;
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
            if session.is_over() {
                self.sessions.remove(id);
            }
        }
    }

    fn connect(&self, id: &str, alias: Option<String>) -> Session {
        let (inputs, session) = (self.inputs.clone(), id.to_owned());
        let updated = move |update| {
            let _ = inputs.send(Input::Service(session.clone(), Box::new(update)));
        };
        Session::new(id, ServiceLink::open(self.home.clone(), self.offline, Kind.agent(id), alias, updated))
    }

    fn editor_said(&mut self, line: Vec<u8>) {
        let message = Message::parse(&line);
        let Some(method) = message.method.as_deref() else {
            if let Some(session) = self.questions.remove(&message.id.to_string())
                && !self.questions.values().any(|other| *other == session)
            {
                self.with_session(&session, |session, _| session.awaits_approval(false));
            }
            return self.wire.relay_to_agent(line);
        };
        let mut awaited = Awaited::Other;
        match (method, &message.params.session_id) {
            ("initialize", _) => awaited = Awaited::Initialize,
            _ if !self.goals_on => {}
            _ if OPENS_SESSION.contains(&method) => return self.open_session(method, &message, line),
            ("session/prompt", Some(session)) => {
                let slash = goal::command_in_prompt(&message.params);
                return self.prompt(session, Prompt { id: message.id, line, slash });
            }
            ("_lody/session/goal", Some(session)) => {
                let slash = Some(goal::command_in_request(&message.params));
                return self.prompt(session, Prompt { id: message.id, line, slash });
            }
            ("session/delete", Some(session)) if !session.is_empty() => {
                awaited = Awaited::Deletion { session: session.clone() }
            }
            ("session/cancel", Some(session)) => self.with_session(session, Session::cancel),
            ("session/close", Some(session)) => {
                self.with_session(session, Session::cancel);
                awaited = Awaited::Closing { session: session.clone() };
            }
            _ => {}
        }
        self.wire.expect(&message.id, awaited);
        self.wire.relay_to_agent(line);
    }

    fn open_session(&mut self, method: &str, request: &Message, line: Vec<u8>) {
        let is_new = method == "session/new";
        let known_as = if is_new || method == "session/fork" { None } else { request.params.session_id.clone() };
        let alias = Kind.agent(&known_as.clone().unwrap_or_else(client::unique_id)).to_string();
        let with_tools = goal::edit(&line, "/params", |params| goal::add_tool_server(params, &self.home, &alias));
        self.wire.expect(&request.id, Awaited::Session { known_as, folder: request.params.cwd.clone(), alias, is_new });
        self.wire.relay_to_agent(with_tools.as_ref().map_or(line, wire::line));
    }

    fn prompt(&mut self, session: &str, prompt: Prompt) {
        if prompt.slash.is_some() && !self.sessions.contains_key(session) && !session.is_empty() {
            // A stored goal can be paused and cleared without its session being loaded.
            self.sessions.insert(session.into(), self.connect(session, None));
        }
        if self.sessions.contains_key(session) {
            self.with_session(session, |session, wire| session.prompted(wire, prompt));
        } else {
            self.wire.expect(&prompt.id, Awaited::Other);
            self.wire.relay_to_agent(prompt.line);
        }
    }

    fn agent_said(&mut self, line: Vec<u8>) {
        let message = Message::parse(&line);
        match (message.method.as_deref(), &message.params.session_id, &message.params.update) {
            (None, ..) => return self.agent_answered(&message, &line),
            (Some(method), Some(session), _)
                if ASKS_PERSON.contains(&method) && self.sessions.contains_key(session) =>
            {
                self.questions.insert(message.id.to_string(), session.clone());
                self.with_session(session, |session, _| session.awaits_approval(true));
            }
            (Some("session/update"), Some(session), Some(update)) if self.goals_on => {
                self.with_session(session, |session, _| session.agent_updated(update));
                if goal::is_replayed_continuation(update) {
                    return;
                }
                self.has_listed_commands |= update.kind == UpdateKind::AvailableCommandsUpdate;
                let changed = match update.kind {
                    UpdateKind::AvailableCommandsUpdate => goal::edit(&line, "/params/update", goal::add_command),
                    UpdateKind::SessionInfoUpdate => goal::edit(&line, "/params/update", goal::remove_agents_goal),
                    _ => None,
                };
                if let Some(changed) = changed {
                    return self.wire.tell_editor(&changed);
                }
            }
            _ => {}
        }
        self.wire.relay_to_editor(&line);
    }

    fn agent_answered(&mut self, answer: &Message, line: &[u8]) {
        match self.wire.answered(&answer.id) {
            Some(Awaited::Initialize) if answer.result.protocol_version == Some(1) => {
                self.goals_on = true;
                match goal::edit(line, "/result", goal::add_capability) {
                    Some(changed) => self.wire.tell_editor(&changed),
                    None => self.wire.relay_to_editor(line),
                }
            }
            Some(Awaited::Session { known_as, folder, alias, is_new }) if answer.error.is_none() => {
                self.wire.relay_to_editor(line);
                let Some(id) = answer.result.session_id.clone().or(known_as) else { return };
                if !self.has_listed_commands {
                    let mut update = json!({"sessionUpdate": "available_commands_update", "availableCommands": []});
                    goal::add_command(&mut update);
                    self.wire.update(&id, &update);
                }
                if !self.sessions.contains_key(&id) {
                    self.sessions.insert(id.clone(), self.connect(&id, Some(alias)));
                }
                self.with_session(&id, |session, _| session.opened(folder, is_new));
            }
            Some(Awaited::Turn { session }) => {
                self.questions.retain(|_, asker| *asker != session);
                self.with_session(&session, |session, _| session.turn_ended(answer, line));
            }
            Some(Awaited::Deletion { session }) if answer.error.is_none() => {
                // A session that was never loaded here may still have a stored goal.
                if !self.sessions.contains_key(&session) {
                    self.sessions.insert(session.clone(), self.connect(&session, None));
                }
                self.with_session(&session, Session::deleted);
                self.wire.relay_to_editor(line);
            }
            Some(Awaited::Closing { session }) if answer.error.is_none() => {
                self.with_session(&session, |session, _| session.closed());
                self.wire.relay_to_editor(line);
            }
            _ => self.wire.relay_to_editor(line),
        }
    }

    fn fail_what_is_open(&mut self) {
        self.sessions.values_mut().for_each(|session| session.agent_died(&mut self.wire));
        self.wire.fail_awaited();
    }
}
