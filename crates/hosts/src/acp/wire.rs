//! The two directions that lines go in, and the requests that still await an answer.

use std::{collections::HashMap, io::Write, sync::mpsc::SyncSender};

use lookout_protocol::Error;
use serde_json::{Map, Value, json};

pub(super) const AGENT_DIED: &str = "the agent has exited";
const INVALID_PARAMS: i32 = -32602;
const INTERNAL_ERROR: i32 = -32603;

/// A request that the agent has not answered yet.
pub(super) enum Awaited {
    Initialize,
    Session { known_as: Option<String>, folder: Option<String>, alias: String, is_new: bool },
    Turn { session: String },
    Deletion { session: String },
    Closing { session: String },
    Other,
}

/// Writes to the editor and to the agent.
pub(super) struct Wire {
    agent: Option<SyncSender<Vec<u8>>>,
    awaited: HashMap<String, (Value, Awaited)>,
}

pub(super) fn line(message: &Value) -> Vec<u8> {
    format!("{message}\n").into_bytes()
}

impl Wire {
    pub(super) fn new(agent: SyncSender<Vec<u8>>) -> Self {
        Self { agent: Some(agent), awaited: HashMap::new() }
    }

    /// Closes the agent's input.
    pub(super) fn hang_up(&mut self) {
        self.agent = None;
    }

    /// A notification has no id, and gets no answer.
    pub(super) fn expect(&mut self, id: &Value, awaited: Awaited) {
        if !id.is_null() {
            self.awaited.insert(id.to_string(), (id.clone(), awaited));
        }
    }

    pub(super) fn answered(&mut self, id: &Value) -> Option<Awaited> {
        self.awaited.remove(&id.to_string()).map(|(_, awaited)| awaited)
    }

    /// Sessions answer for their own turns.
    pub(super) fn fail_awaited(&mut self) {
        for (id, awaited) in std::mem::take(&mut self.awaited).into_values() {
            if !matches!(awaited, Awaited::Turn { .. }) {
                self.fail(&id, &Error::Failed(AGENT_DIED.into()));
            }
        }
    }

    /// The end of either side shows where its lines are read, so a failed write needs no handling here.
    pub(super) fn relay_to_agent(&self, line: Vec<u8>) {
        if let Some(agent) = &self.agent {
            let _ = agent.send(line);
        }
    }

    pub(super) fn relay_to_editor(&self, line: &[u8]) {
        let mut editor = std::io::stdout().lock();
        let ending: &[u8] = if line.ends_with(b"\n") { b"" } else { b"\n" };
        let _ = editor.write_all(line).and_then(|()| editor.write_all(ending)).and_then(|()| editor.flush());
    }

    pub(super) fn tell_editor(&self, message: &Value) {
        self.relay_to_editor(&line(message));
    }

    pub(super) fn answer(&self, id: &Value, result: &Value) {
        self.tell_editor(&json!({"jsonrpc": "2.0", "id": id, "result": result}));
    }

    /// Relays the agent's answer to a continuation as the answer to the editor's request of this id.
    pub(super) fn relay_answer_as(&self, id: &Value, line: &[u8]) {
        let mut answer: Map<String, Value> = serde_json::from_slice(line).unwrap_or_default();
        answer.insert("id".into(), id.clone());
        self.tell_editor(&answer.into());
    }

    pub(super) fn end_prompt(&self, id: &Value, stop_reason: &str) {
        self.answer(id, &json!({"stopReason": stop_reason}));
    }

    pub(super) fn fail(&self, id: &Value, error: &Error) {
        let code = if matches!(error, Error::Usage(_)) { INVALID_PARAMS } else { INTERNAL_ERROR };
        self.tell_editor(
            &json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": format!("lookout: {error}")}}),
        );
    }

    pub(super) fn update(&self, session: &str, update: &Value) {
        self.tell_editor(
            &json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": session, "update": update}}),
        );
    }

    /// Editors render Markdown, and a goal's text is to stay text.
    pub(super) fn say(&self, session: &str, text: &str) {
        let text = format!("\n\n{}\n", lookout_core::text::fenced(text));
        self.update(
            session,
            &json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}),
        );
    }
}
