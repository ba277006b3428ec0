//! The agent daemons that lookout attaches to. Each folder turns one wire format into the core's events, and the
//! core's messages into that daemon's calls. None holds a goal rule.

pub mod agent;
mod backoff;
pub mod caller;
pub mod codex;
mod cursor;
mod driver;
mod followed;
mod handle;
pub mod hook;
mod json;
pub mod jsonl;
mod lines;
pub mod opencode;
mod permit;
mod port;
pub mod setup;
mod summary;
pub mod thin;
mod wake;

use std::collections::BTreeMap;

use lookout_core::{Capabilities, Time};
use lookout_protocol::Home;
use tokio::sync::mpsc;

pub use crate::{
    backoff::Backoff,
    cursor::Cursors,
    handle::{Follow, HostHandle, Link},
    permit::Permit,
    port::{Batch, Report},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostConfig {
    Agent(agent::Config),
    Codex(codex::Config),
    Jsonl(jsonl::Config),
    OpenCode(opencode::Config),
}

/// What a hook or a thin client needs when the service does not answer. The binary provides it.
#[derive(Clone, Copy)]
pub struct Offline {
    pub start_service: fn(&Home) -> lookout_protocol::Result<()>,
    /// Whether the store shows that this stop matters. `agent` and `lead` are the host's own ids.
    pub stop_matters: fn(home: &Home, agent: &str, lead: Option<&str>, stop: &str) -> bool,
}

/// The schema of each kind of cursor that a host stores.
pub fn cursor_schemas() -> BTreeMap<&'static str, schemars::Schema> {
    [agent::cursor_schemas(), codex::cursor_schemas(), jsonl::cursor_schemas(), opencode::cursor_schemas()]
        .concat()
        .into_iter()
        .collect()
}

/// The time as the core counts it.
pub fn now() -> Time {
    Time::from(jiff::Timestamp::now())
}

impl HostConfig {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Agent(_) => "agent",
            Self::Codex(_) => "codex",
            Self::Jsonl(_) => "jsonl",
            Self::OpenCode(_) => "opencode",
        }
    }

    pub fn capabilities(&self) -> Capabilities {
        match self {
            Self::Agent(config) => config.capabilities(),
            Self::Codex(_) => codex::CAPABILITIES,
            Self::Jsonl(config) => config.capabilities(),
            Self::OpenCode(_) => opencode::CAPABILITIES,
        }
    }

    /// The variable in which this kind of host tells an agent's commands that agent's id.
    pub fn caller_variable(&self) -> Option<&'static str> {
        match self {
            Self::Agent(_) => Some(agent::CALLER_VARIABLE),
            Self::Codex(_) => Some(codex::CALLER_VARIABLE),
            Self::Jsonl(_) => None,
            Self::OpenCode(_) => Some(opencode::CALLER_VARIABLE),
        }
    }

    /// The program that its sandbox needs, if it has one, and the version of it that lookout is tested against.
    pub fn program(&self) -> Option<(Result<std::path::PathBuf, String>, &'static str)> {
        if let Self::Codex(config) = self { Some((config.find_program(None), codex::TESTED_VERSION)) } else { None }
    }

    /// Says why a stored cursor of this host cannot be read.
    pub fn check_cursor(&self, key: &str, value: &str) -> Result<(), String> {
        match self {
            Self::Agent(_) => agent::check_cursor(key, value),
            Self::Codex(_) => codex::check_cursor(value),
            Self::Jsonl(_) => jsonl::check_cursor(value),
            Self::OpenCode(_) => opencode::check_cursor(value),
        }
    }

    /// Starts the host on a thread of its own, so that a slow one holds up nothing else. It stops with its handle.
    pub fn start(&self, name: &str, cursors: Cursors, reports: mpsc::Sender<Report>) -> std::io::Result<HostHandle> {
        let port = port::Port::new(name, cursors, reports);
        match self.clone() {
            Self::Agent(config) => driver::start(port, move |port| agent::Daemon::new(config, port)),
            Self::Codex(config) => driver::start(port, move |port| codex::Codex::new(config, port)),
            Self::Jsonl(config) => driver::start(port, move |port| jsonl::Jsonl::new(config, port)),
            Self::OpenCode(config) => driver::start(port, move |port| opencode::OpenCode::new(config, port)),
        }
    }
}
