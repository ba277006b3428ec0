//! A scripted model for one conversation, in the chat-completions format or in Gemini's, whichever it is called in.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use serde_json::{Value, json};

use crate::{Exchange, Server, chat::stream_slowly, eventually};

/// Each call stays open until the test answers it, and uses 100 new tokens and 10 of output.
pub struct SoloModel {
    server: Server,
    open: RefCell<Option<Exchange>>,
    calls: Cell<u32>,
}

impl SoloModel {
    pub(super) fn start() -> Self {
        Self { server: Server::start(), open: RefCell::default(), calls: Cell::new(0) }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    pub fn is_called(&self) -> bool {
        let mut open = self.open.borrow_mut();
        while let Some(call) = self.server.try_request() {
            // Titles and summaries are asked for without tools.
            if call.body["tools"].as_array().is_none_or(Vec::is_empty) {
                self.answer(&call, "A summary.", None);
            } else {
                *open = Some(call);
            }
        }
        open.take_if(|call| call.is_abandoned());
        open.is_some()
    }

    /// Waits for a call, leaves it open, and gives its body.
    #[track_caller]
    pub fn request(&self) -> Value {
        eventually("a model call", || self.is_called().then(|| self.open.borrow().as_ref().unwrap().body.clone()))
    }

    /// The newest message of the open call, as JSON text.
    #[track_caller]
    pub fn newest(&self) -> String {
        let request = self.request();
        request["messages"].as_array().or(request["contents"].as_array()).unwrap().last().unwrap().to_string()
    }

    #[track_caller]
    pub fn say(&self, text: &str) {
        self.answer(&self.take(), text, None);
    }

    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) {
        self.answer(&self.take(), "", Some((tool, arguments)));
    }

    #[track_caller]
    pub fn refuse(&self, status: u16, message: &str) {
        self.take().respond(status, &json!({"error": {"message": message}}));
    }

    /// Takes this long over an answer, and streams all the while.
    #[track_caller]
    pub fn say_slowly(&self, length: Duration) {
        stream_slowly(&self.take(), length);
    }

    /// Refuses the call for a rate limit that lifts in an hour.
    #[track_caller]
    pub fn throttle(&self) {
        let head = "Content-Type: application/json\r\nConnection: close\r\nRetry-After: 3600";
        let body = json!({"error": {"message": "slow down"}});
        self.take().send(&format!("HTTP/1.1 429 Scripted\r\n{head}\r\n\r\n{body}"));
    }

    #[track_caller]
    fn take(&self) -> Exchange {
        self.request();
        self.open.take().unwrap()
    }

    fn answer(&self, call: &Exchange, text: &str, tool: Option<(&str, Value)>) {
        let number = self.calls.replace(self.calls.get() + 1);
        call.begin(200, "text/event-stream");
        if !call.path.ends_with("/chat/completions") {
            let part = tool
                .map_or(json!({"text": text}), |(name, args)| json!({"functionCall": {"name": name, "args": args}}));
            let candidate = json!({"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"});
            let usage = json!({"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110});
            return call.send(&format!("data: {}\n\n", json!({"candidates": [candidate], "usageMetadata": usage})));
        }
        let (delta, finish) = match tool {
            None => (json!({"role": "assistant", "content": text}), "stop"),
            Some((name, arguments)) => {
                let function = json!({"name": name, "arguments": arguments.to_string()});
                let call =
                    json!({"index": 0, "id": format!("call_{number}"), "type": "function", "function": function});
                (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
            }
        };
        let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110});
        let content = json!({"choices": [{"index": 0, "delta": delta}]});
        let end = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage});
        call.send(&format!("data: {content}\n\ndata: {end}\n\ndata: [DONE]\n\n"));
    }
}
