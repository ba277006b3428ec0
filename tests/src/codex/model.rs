//! A scripted stand-in for the OpenAI Responses API. Each call stays open until the test answers it.

use std::{
    cell::{Cell, RefCell},
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    Agent, CACHED_TOKENS_PER_CALL, Exchange, Failure, Server, eventually,
    expect::TICK,
    host::{INPUT_TOKENS, OUTPUT_TOKENS},
};

/// About as long as the quickest real model takes.
const THINKING: Duration = Duration::from_secs(1);

pub struct Model {
    server: Server,
    open: RefCell<Vec<Exchange>>,
    last_id: Cell<u32>,
}

/// One model call, as Codex sent it.
pub struct Request(pub Value);

#[derive(Clone)]
pub struct Reply {
    item: Value,
    more_tokens: u64,
}

impl Model {
    pub(super) fn start() -> Self {
        Self { server: Server::start(), open: RefCell::default(), last_id: Cell::new(0) }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// The threads that wait for an answer.
    pub fn callers(&self) -> Vec<String> {
        let mut open = self.open.borrow_mut();
        open.extend(std::iter::from_fn(|| self.server.try_request()));
        open.retain(|call| call.path.ends_with("/responses") && !call.is_abandoned());
        open.iter().map(|call| call.headers["thread-id"].clone()).collect()
    }

    pub fn is_called_by(&self, agent: &Agent) -> bool {
        self.position(agent).is_some()
    }

    /// Waits for a call from the agent, and leaves it open.
    #[track_caller]
    pub fn request(&self, agent: &Agent) -> Request {
        let position = eventually("a model call", || self.position(agent));
        Request(self.open.borrow()[position].body.clone())
    }

    #[track_caller]
    pub fn answer(&self, agent: &Agent, reply: &Reply) {
        let call = self.take(agent);
        let id = self.open_stream(&call);
        finish_stream(&call, id, reply);
    }

    /// Answers at the pace of a real model, so that Codex can cut the call short and make it again with more input.
    /// Gives the first call that ran to its end.
    #[track_caller]
    pub fn answer_slowly(&self, agent: &Agent, reply: &Reply) -> Request {
        loop {
            let (call, start) = (self.take(agent), Instant::now());
            let id = self.open_stream(&call);
            let is_cut_short = || call.is_abandoned() || self.is_called_by(agent);
            while start.elapsed() < THINKING && !is_cut_short() {
                sleep(TICK);
            }
            if !is_cut_short() {
                finish_stream(&call, id, reply);
                return Request(call.body);
            }
        }
    }

    #[track_caller]
    pub fn refuse(&self, agent: &Agent, failure: Failure) {
        let (status, error) = match failure {
            Failure::Overloaded => (500, json!({"message": "overloaded"})),
            Failure::RevokedLogin => (401, json!({"message": "the login was revoked"})),
            Failure::UsageLimit { resets } => {
                (429, json!({"message": "limit", "type": "usage_limit_reached", "resets_at": resets.as_second()}))
            }
        };
        self.take(agent).respond(status, &json!({"error": error}));
    }

    /// Refuses a call with this status and this `error` object.
    #[track_caller]
    pub fn refuse_with(&self, agent: &Agent, status: u16, error: &Value) {
        self.take(agent).respond(status, &json!({"error": error}));
    }

    /// Answers a call, with the headers that say how full a plan's weekly window is.
    #[track_caller]
    pub fn answer_at_quota(&self, agent: &Agent, reply: &Reply, percent: f64) {
        let call = self.take(agent);
        call.send(&format!(
            "HTTP/1.1 200 Scripted\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\
             x-codex-secondary-used-percent: {percent}\r\nx-codex-secondary-window-minutes: 10080\r\n\r\n"
        ));
        finish_stream(&call, self.last_id.replace(self.last_id.get() + 1), reply);
    }

    fn position(&self, agent: &Agent) -> Option<usize> {
        self.callers().iter().rposition(|thread| thread == agent.local())
    }

    #[track_caller]
    fn take(&self, agent: &Agent) -> Exchange {
        let position = eventually("a model call", || self.position(agent));
        self.open.borrow_mut().remove(position)
    }

    fn open_stream(&self, call: &Exchange) -> u32 {
        let id = self.last_id.replace(self.last_id.get() + 1);
        call.begin(200, "text/event-stream");
        send_event(call, json!({"type": "response.created", "response": {"id": format!("resp_{id}")}}));
        id
    }
}

fn finish_stream(call: &Exchange, id: u32, reply: &Reply) {
    let mut item = reply.item.clone();
    let (field, prefix) = if item["type"] == "message" { ("id", "msg") } else { ("call_id", "call") };
    item[field] = format!("{prefix}_{id}").into();
    send_event(call, json!({"type": "response.output_item.done", "item": item}));
    let output = OUTPUT_TOKENS + reply.more_tokens;
    let usage = json!({
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS_PER_CALL},
        "output_tokens": output,
        "total_tokens": INPUT_TOKENS + output,
    });
    send_event(call, json!({"type": "response.completed", "response": {"id": format!("resp_{id}"), "usage": usage}}));
}

fn send_event(call: &Exchange, event: Value) {
    call.send(&format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()));
}

impl Reply {
    pub fn text(text: &str) -> Self {
        let item = json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]});
        Self { item, more_tokens: 0 }
    }

    pub fn escalated(command: &str) -> Self {
        let arguments = json!({
            "cmd": command,
            "login": false,
            "sandbox_permissions": "require_escalated",
            "justification": "It lies outside the workspace.",
        });
        Self::call(None, "exec_command", arguments)
    }

    pub fn shell(command: &str) -> Self {
        Self::call(None, "exec_command", json!({"cmd": command, "login": false}))
    }

    pub fn call(namespace: Option<&str>, name: &str, arguments: Value) -> Self {
        let mut item = json!({"type": "function_call", "name": name, "arguments": arguments.to_string()});
        if let Some(namespace) = namespace {
            item["namespace"] = namespace.into();
        }
        Self { item, more_tokens: 0 }
    }

    /// A code-mode cell: JavaScript that calls `tools.NAME(...)`, which is how most of Codex's models call tools.
    pub fn code(source: &str) -> Self {
        Self { item: json!({"type": "custom_tool_call", "name": "exec", "input": source}), more_tokens: 0 }
    }

    pub fn spending(self, more_tokens: u64) -> Self {
        Self { more_tokens, ..self }
    }
}

impl Request {
    /// The newest message that the model did not write itself.
    pub fn prompt(&self) -> String {
        self.foreign_items().rev().find_map(|item| item.get("content")).map(plain).unwrap_or_default()
    }

    /// Whether the last thing that the model was sent is a tool's result.
    pub fn follows_tool_call(&self) -> bool {
        self.foreign_items().next_back().is_some_and(|item| item.get("output").is_some())
    }

    pub fn tool_output(&self) -> String {
        self.foreign_items().rev().find_map(|item| item.get("output")).map(plain).unwrap_or_default()
    }

    /// Every message and tool result that the model has been sent, without the standing instructions.
    pub fn heard(&self) -> String {
        let items = self.foreign_items().filter(|item| item["role"] != "developer");
        items.filter_map(|item| item.get("content").or(item.get("output"))).map(plain).collect::<Vec<_>>().join("\n")
    }

    fn foreign_items(&self) -> impl DoubleEndedIterator<Item = &Value> {
        self.0["input"].as_array().unwrap().iter().filter(|item| item["role"] != "assistant")
    }
}

fn plain(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(plain).collect(),
        part => part.get("text").or(part.get("encrypted_content")).map(plain).unwrap_or_default(),
    }
}
