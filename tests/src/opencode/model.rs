//! A scripted stand-in for a chat-completions API. Each call stays open until the test answers it.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    Agent, CACHED_TOKENS_PER_CALL, Exchange, Failure, Server,
    chat::stream_slowly,
    eventually,
    host::{INPUT_TOKENS, OUTPUT_TOKENS},
};

pub struct ChatModel {
    server: Server,
    open: RefCell<Vec<Exchange>>,
    last_id: Cell<u32>,
}

impl ChatModel {
    pub(super) fn start() -> Self {
        Self { server: Server::start(), open: RefCell::default(), last_id: Cell::new(0) }
    }

    pub(super) fn url(&self) -> String {
        self.server.url()
    }

    /// The sessions that wait for an answer.
    pub fn callers(&self) -> Vec<String> {
        let mut open = self.open.borrow_mut();
        open.extend(std::iter::from_fn(|| self.server.try_request()));
        open.retain(|call| call.path.ends_with("/chat/completions") && !call.is_abandoned());
        open.iter().map(|call| call.headers["x-opencode-session-id"].clone()).collect()
    }

    pub fn is_called_by(&self, agent: &Agent) -> bool {
        self.position(agent).is_some()
    }

    /// Waits for a call from the agent, leaves it open, and gives its body.
    #[track_caller]
    pub fn request(&self, agent: &Agent) -> Value {
        let position = eventually("a model call", || self.position(agent));
        self.open.borrow()[position].body.clone()
    }

    /// The newest message of this role in the agent's open call.
    #[track_caller]
    pub fn newest(&self, agent: &Agent, role: &str) -> String {
        let request = self.request(agent);
        let message = request["messages"].as_array().unwrap().iter().rfind(|message| message["role"] == role);
        message.map(|message| plain(&message["content"])).unwrap_or_default()
    }

    /// All that the agent's open call tells the model since the model last spoke.
    #[track_caller]
    pub fn news(&self, agent: &Agent) -> String {
        let request = self.request(agent);
        let mut runs = request["messages"].as_array().unwrap().rsplit(|message| message["role"] == "assistant");
        runs.next().unwrap().iter().map(|message| plain(&message["content"]) + "\n").collect()
    }

    #[track_caller]
    pub fn say(&self, agent: &Agent, text: &str) {
        self.answer(agent, json!({"role": "assistant", "content": text}), "stop", 0);
    }

    #[track_caller]
    pub fn call(&self, agent: &Agent, tool: &str, arguments: &Value, more_tokens: u64) {
        let id = format!("call_{}", self.last_id.replace(self.last_id.get() + 1));
        let function = json!({"name": tool, "arguments": arguments.to_string()});
        let calls = json!([{"index": 0, "id": id, "type": "function", "function": function}]);
        self.answer(agent, json!({"role": "assistant", "tool_calls": calls}), "tool_calls", more_tokens);
    }

    /// The header spares a test OpenCode's own ten retries.
    #[track_caller]
    pub fn refuse(&self, agent: &Agent, failure: Failure) {
        let (status, message, wait) = match failure {
            Failure::Overloaded => (500, "overloaded", String::new()),
            Failure::RevokedLogin => (401, "the login was revoked", String::new()),
            Failure::UsageLimit { resets } => {
                let seconds = resets.duration_since(Timestamp::now()).as_secs().max(0);
                (429, "usage limit reached", format!("Retry-After: {seconds}\r\n"))
            }
        };
        self.refuse_with(agent, status, &json!({"message": message}), &wait);
    }

    /// Each of `headers` ends in CRLF.
    #[track_caller]
    pub fn refuse_with(&self, agent: &Agent, status: u16, error: &Value, headers: &str) {
        let head = format!("Content-Type: application/json\r\nConnection: close\r\nX-Should-Retry: false\r\n{headers}");
        let body = json!({"error": error});
        self.take(agent).send(&format!("HTTP/1.1 {status} Scripted\r\n{head}\r\n{body}"));
    }

    /// Takes this long over an answer, and streams all the while.
    #[track_caller]
    pub fn say_slowly(&self, agent: &Agent, length: Duration) {
        stream_slowly(&self.take(agent), length);
    }

    /// The provider's filter stops an answer that has begun.
    #[track_caller]
    pub fn filter(&self, agent: &Agent) {
        self.answer(agent, json!({"role": "assistant", "content": "Here is"}), "content_filter", 0);
    }

    #[track_caller]
    fn answer(&self, agent: &Agent, delta: Value, finish: &str, more_tokens: u64) {
        let (call, output) = (self.take(agent), OUTPUT_TOKENS + more_tokens);
        let usage = json!({
            "prompt_tokens": INPUT_TOKENS,
            "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS_PER_CALL},
            "completion_tokens": output,
            "total_tokens": INPUT_TOKENS + output,
        });
        let content = json!({"choices": [{"index": 0, "delta": delta}]});
        let end = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage});
        call.begin(200, "text/event-stream");
        call.send(&format!("data: {content}\n\ndata: {end}\n\ndata: [DONE]\n\n"));
    }

    fn position(&self, agent: &Agent) -> Option<usize> {
        self.callers().iter().rposition(|session| session == agent.local())
    }

    #[track_caller]
    fn take(&self, agent: &Agent) -> Exchange {
        let position = eventually("a model call", || self.position(agent));
        self.open.borrow_mut().remove(position)
    }
}

fn plain(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(|part| plain(&part["text"])).collect(),
        _ => String::new(),
    }
}
