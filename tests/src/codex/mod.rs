//! The real `codex app-server` in a scratch home, on the scripted model.

mod client;
mod driver;
mod model;

use std::{
    cell::RefCell,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use nix::sys::signal::Signal;
use serde_json::Value;

use self::client::Client;
pub use self::model::{Model, Reply, Request};
use crate::{Agent, Process, Scratch, eventually, read, write};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MultiAgent {
    #[default]
    V1,
    V2,
}

#[derive(Default)]
pub struct CodexOptions {
    pub multi_agent: MultiAgent,
    /// Under the scratch folder. The default is `~/.codex`.
    pub home: Option<&'static str>,
}

pub struct Codex {
    pub home: PathBuf,
    pub program: PathBuf,
    pub model: Model,
    multi_agent: MultiAgent,
    daemon: RefCell<Option<Process>>,
    client: RefCell<Option<Client>>,
    scratch: Scratch,
}

/// The native binary and not npm's launcher, so that signals reach the server.
fn native_binary() -> PathBuf {
    let packages = Path::new(env!("CARGO_MANIFEST_DIR")).join("hosts/node_modules/@openai");
    let found = files_under(&packages).into_iter().find(|file| file.ends_with("bin/codex"));
    found.expect("Codex is not installed; tests/run installs it")
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

impl Codex {
    /// Writes its config, and starts nothing.
    pub fn install(scratch: &Scratch, options: CodexOptions) -> Self {
        let (home, model) = (scratch.folder(options.home.unwrap_or("user/.codex")), Model::start());
        let config = include_str!("config.toml").replace("{url}", &model.url());
        // The model picks the multi-agent version.
        let name = if options.multi_agent == MultiAgent::V1 { "gpt-5.5" } else { "gpt-6-sol" };
        let config = config.replace("{model}", name);
        write(home.join("config.toml"), config);
        Self {
            home,
            program: native_binary(),
            model,
            multi_agent: options.multi_agent,
            daemon: None.into(),
            client: None.into(),
            scratch: scratch.clone(),
        }
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.scratch.command(&self.program);
        command.env("CODEX_HOME", &self.home).args(args);
        command
    }

    #[track_caller]
    pub fn launch(&self) {
        self.daemon.replace(Some(Process::start(&mut self.command(&["app-server", "--listen", "unix://"]))));
        self.client.replace(Some(eventually("the app-server to listen", || Client::connect(&self.socket()))));
    }

    pub fn signal(&self, signal: Signal) {
        self.daemon.borrow().as_ref().unwrap().signal(signal);
    }

    /// `kill -9`.
    pub fn kill(&self) {
        self.daemon.take();
        self.client.take();
    }

    #[track_caller]
    pub fn request(&self, method: &str, params: Value) -> Value {
        let answer = self.client.borrow_mut().as_mut().unwrap().request(method, params);
        answer.unwrap_or_else(|error| panic!("{method} failed: {error}"))
    }

    /// Waits for a notification or a request from the server.
    #[track_caller]
    pub fn receive(&self, method: &str) -> Value {
        self.client.borrow_mut().as_mut().unwrap().take(method, |message| message["method"] == method)
    }

    pub fn send(&self, message: &Value) {
        self.client.borrow_mut().as_mut().unwrap().send(message);
    }

    /// The thread's rollout files, oldest first.
    pub fn logs(&self, agent: &Agent) -> Vec<PathBuf> {
        let mut files = ["sessions", "archived_sessions"].map(|name| files_under(&self.home.join(name))).concat();
        files.retain(|file| file.file_name().unwrap().to_string_lossy().contains(agent.local()));
        files.sort();
        files
    }

    /// The records of the thread's rollout files, oldest first.
    pub fn records(&self, agent: &Agent) -> Vec<Value> {
        let text: String = self.logs(agent).iter().map(read).collect();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    fn socket(&self) -> PathBuf {
        self.home.join("app-server-control/app-server-control.sock")
    }
}

impl Drop for Codex {
    fn drop(&mut self) {
        if let Some(daemon) = self.daemon.take().filter(|_| std::thread::panicking()) {
            eprintln!("--- the app-server's log ---\n{}", daemon.stderr());
        }
        // The socket itself lies outside the scratch folder, and a killed server leaves it there.
        if let Ok(socket) = fs::read_link(self.socket()) {
            let _ = fs::remove_file(socket.with_extension("lock"));
            let _ = fs::remove_file(socket);
        }
    }
}
