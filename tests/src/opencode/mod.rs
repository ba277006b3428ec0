//! The real `opencode serve --service` in a scratch home, on the scripted model.

mod driver;
mod model;

use std::{
    cell::RefCell,
    env::consts::{ARCH, OS},
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

pub use self::model::ChatModel;
use crate::{Process, Scratch, expect::PATIENCE, read, wait_until, write};

const PASSWORD: &str = "scratch";
/// `opencode:scratch`.
const CREDENTIALS: &str = "b3BlbmNvZGU6c2NyYXRjaA==";

pub struct OpenCode {
    pub model: ChatModel,
    pub service_file: PathBuf,
    pub plugin: PathBuf,
    port: RefCell<u16>,
    server: RefCell<Option<Process>>,
    scratch: Scratch,
}

/// The native binary and not npm's launcher, so that signals reach the server.
fn native_binary() -> PathBuf {
    let (os, arch) = (OS.replace("macos", "darwin"), if ARCH == "x86_64" { "x64" } else { "arm64" });
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("hosts/node_modules/@opencode/cli-{os}-{arch}/bin/opencode"))
}

impl OpenCode {
    /// Writes its config with these settings added, and starts nothing. A token costs a thousandth of a dollar.
    pub fn install(scratch: &Scratch, settings: Value) -> Self {
        let model = ChatModel::start();
        let cost = json!({"input": 1000, "output": 1000});
        let models = json!({"one": {"tool_call": true, "limit": {"context": 100_000, "output": 4000}, "cost": cost}});
        let provider =
            json!({"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": model.url()}, "models": models});
        let mut config = json!({
            "update": "disable", "share": "disabled", "snapshots": false, "lsp": false, "formatter": false,
            "enabled_providers": ["mock"], "model": "mock/one", "provider": {"mock": provider},
        });
        config.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        write(scratch.path("user/.config/opencode/opencode.json"), config.to_string());
        Self {
            model,
            service_file: scratch.path("user/.local/state/opencode/service.json"),
            plugin: scratch.path("user/.config/opencode/plugins/lookout.js"),
            port: 0.into(),
            server: None.into(),
            scratch: scratch.clone(),
        }
    }

    /// Gives a command what it needs to start OpenCode. The port is new, since another test may have taken the last.
    pub fn let_start(&self, command: &mut std::process::Command) {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        self.port.replace(port);
        let service = json!({"hostname": "127.0.0.1", "port": port, "password": PASSWORD});
        write(self.scratch.path("user/.config/opencode/service.json"), service.to_string());
        self.keep_offline(command);
    }

    /// Its terminal interface, which attaches to the running server.
    pub fn interface(&self, agent: &crate::Agent) -> std::process::Command {
        let mut command = self.scratch.command(native_binary());
        self.keep_offline(command.args(["--session", agent.local()]).current_dir(&agent.folder));
        command
    }

    fn keep_offline(&self, command: &mut std::process::Command) {
        command.env("PATH", format!("/usr/bin:/bin:{}", native_binary().parent().unwrap().display()));
        command.env("TMPDIR", self.scratch.folder("tmp")).env("DO_NOT_TRACK", "1");
        for switch in ["AUTOUPDATE", "MODELS_FETCH", "FREE_MODELS", "CLAUDE_CODE"] {
            command.env(format!("OPENCODE_DISABLE_{switch}"), "1");
        }
    }

    #[track_caller]
    pub fn launch(&self) {
        let mut command = self.scratch.command(native_binary());
        self.let_start(command.args(["serve", "--service"]));
        let server = Process::start(&mut command);
        let pid = server.pid();
        self.server.replace(Some(server));
        wait_until("OpenCode to answer", || {
            serde_json::from_str::<Value>(&read(&self.service_file)).is_ok_and(|service| service["pid"] == pid)
                && self.try_request("GET", "/api/session/active", &Value::Null).is_ok()
        });
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port.borrow())
    }

    pub fn password(&self) -> &str {
        PASSWORD
    }

    pub fn signal(&self, signal: Signal) {
        self.server.borrow().as_ref().unwrap().signal(signal);
    }

    #[track_caller]
    pub fn stop(&self) {
        self.signal(Signal::SIGTERM);
        self.server.take().unwrap().finish();
    }

    /// `kill -9`.
    pub fn kill(&self) {
        self.server.take();
    }

    /// Gives the answer's `data`.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: Value) -> Value {
        let answer = self.try_request(method, path, &body);
        answer.unwrap_or_else(|error| panic!("{method} {path} failed: {error}"))["data"].clone()
    }

    /// Returns once OpenCode has loaded a folder. Until then it answers 503.
    #[track_caller]
    pub fn load(&self, folder: &std::path::Path) {
        let encoded: String = folder.to_str().unwrap().bytes().map(|byte| format!("%{byte:02X}")).collect();
        let path = format!("/api/agent?location%5Bdirectory%5D={encoded}");
        crate::expect::poll(|| self.try_request("GET", &path, &Value::Null).map_err(|error| error.to_string()));
    }

    fn try_request(&self, method: &str, path: &str, body: &Value) -> Result<Value, Box<dyn std::error::Error>> {
        let (port, body) = (*self.port.borrow(), if body.is_null() { String::new() } else { body.to_string() });
        let mut stream = TcpStream::connect(("127.0.0.1", port))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        // HTTP/1.0, so that the answer comes in one piece.
        let request = format!(
            "{method} {path} HTTP/1.0\r\nHost: 127.0.0.1:{port}\r\nAuthorization: Basic {CREDENTIALS}\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes())?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer)?;
        match answer.split_once("\r\n\r\n") {
            Some((head, body)) if head.get(9..10) == Some("2") => Ok(serde_json::from_str(body).unwrap_or_default()),
            _ => Err(answer.into()),
        }
    }
}

impl Drop for OpenCode {
    fn drop(&mut self) {
        if let Some(server) = self.server.take().filter(|_| std::thread::panicking()) {
            eprintln!("--- OpenCode's log ---\n{}", server.stderr());
        }
    }
}
