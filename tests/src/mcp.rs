//! A client of `lookout mcp`, over its standard streams.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::{Agent, Lookout, Process, expect::poll};

pub struct Mcp {
    server: Process,
    last_id: u64,
}

impl Mcp {
    pub fn as_agent(lookout: &Lookout, agent: &Agent) -> Self {
        Self::start(lookout.command(&["mcp"]).env("LOOKOUT_AGENT", &agent.id))
    }

    pub fn start(command: &mut Command) -> Self {
        let mut client = Self { server: Process::with_stdin(command, Stdio::piped()), last_id: 0 };
        let info = json!({"name": "test", "version": "0"});
        client.request("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info}));
        client.server.send_line(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
        client
    }

    /// The request's result. A protocol error fails the test.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let request = json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        self.server.send_line(&request.to_string());
        let answer = poll(|| {
            let printed = self.server.stdout();
            let mut messages = printed.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            let answer = messages.find(|message| message["id"] == self.last_id);
            answer.ok_or_else(|| format!("an answer to {request}; the server logged:\n{}", self.server.stderr()))
        });
        answer.get("result").unwrap_or_else(|| panic!("{request} got {answer}")).clone()
    }

    /// The tool's text, as an error if it is a tool error.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<String, String> {
        let result = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        let text = result["content"].as_array().unwrap().iter().filter_map(|part| part["text"].as_str()).collect();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }
}
