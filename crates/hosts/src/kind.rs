//! What the rest of lookout can ask of a kind of host. Each host's folder implements these traits.
//!
//! There are two sorts. A *daemon* is named in `config.toml`, and the service connects to it. A *thin client* has no
//! config: it runs beside its agent, and connects to the service.

use std::{any::Any, fmt::Debug, io, path::PathBuf, sync::Arc};

use lookout_core::{AgentId, Capabilities};
use lookout_protocol::{
    Home, Result,
    request::{Claim, TranscriptEnd},
};
use serde_json::{Map, Value};
use tokio::sync::mpsc;

use crate::{
    Cursors, HostHandle, Report,
    config::{ConfigError, Table},
    hold::Hook,
    launch::Launcher,
    setup::{Action, Changes, Invocation},
};

/// One kind of host, such as Codex. It gives either [`HostKind::as_daemon`] or [`HostKind::as_thin`].
pub trait HostKind: Sync {
    /// A daemon's `kind` in `config.toml`, or a thin client's name in the ids of its agents.
    fn name(&self) -> &'static str;

    fn as_daemon(&self) -> Option<&dyn DaemonKind> {
        None
    }

    fn as_thin(&self) -> Option<&dyn ThinKind> {
        None
    }

    /// How `lookout hook` answers this host.
    fn hook(&self) -> Option<Hook> {
        None
    }

    /// The agent of this kind that the environment of this process names.
    fn caller(&self, _home: &Home) -> Option<Claim> {
        None
    }

    /// For a host whose shell shows only that some agent runs it. It is asked after every [`HostKind::caller`].
    fn unnamed_caller(&self, _home: &Home) -> Option<Claim> {
        None
    }

    /// The agent that the metadata of an MCP call names. `host` is the `--host` of `lookout mcp`.
    fn tool_caller(&self, _host: Option<&str>, _metadata: &Map<String, Value>) -> Option<Claim> {
        None
    }

    /// Whether `lookout mcp --host NAME` lists this tool.
    fn offers_tool(&self, _tool: &str) -> bool {
        true
    }
}

/// A kind of host that the service connects to.
pub trait DaemonKind: HostKind {
    /// The keys of its table in `config.toml`, apart from `kind`.
    fn config_keys(&self) -> &'static [&'static str];

    fn read_config(&self, table: &Table<'_>) -> Result<HostConfig, ConfigError>;

    /// Where to look for it when `config.toml` names no host at all.
    fn default_config(&self) -> Option<HostConfig> {
        None
    }

    /// The records that it stores as cursors, each under a name that begins with its own.
    fn cursor_schemas(&self) -> Vec<(&'static str, schemars::Schema)>;
}

/// One host of `config.toml`.
pub type HostConfig = Arc<dyn DaemonConfig>;

/// The settings of one daemon, and what can be done with them.
pub trait DaemonConfig: AnyEq + Debug + Send + Sync {
    /// The name of its [`HostKind`].
    fn kind(&self) -> &'static str;

    fn capabilities(&self) -> Capabilities;

    /// Starts the host on a thread of its own, so that a slow one holds up nothing else. It stops with its handle.
    fn start(&self, name: &str, cursors: Cursors, reports: mpsc::Sender<Report>) -> io::Result<HostHandle>;

    /// Says why a stored cursor of this host cannot be read.
    fn check_cursor(&self, key: &str, value: &str) -> Result<(), String>;

    /// The variable in which the host tells an agent's commands that agent's id.
    fn caller_variable(&self) -> Option<&'static str> {
        None
    }

    /// Whether the host lists every agent when it connects, and tells of each deletion. Its agents are never forgotten
    /// for being idle.
    fn lists_all_agents(&self) -> bool {
        false
    }

    /// Whether its interface is to show the person that a goal has ended or paused.
    fn shows_endings(&self) -> bool {
        false
    }

    /// The host's own program, where lookout has to run it.
    fn program(&self) -> Option<Program> {
        None
    }

    /// A few words for a person on what an agent's sandbox allows. `state` is as this host reported it.
    fn describe_sandbox(&self, _state: &str) -> String {
        "its host's".into()
    }

    /// For a host on which `lookout run` can create agents.
    fn launcher(&self) -> Option<&dyn Launcher> {
        None
    }

    /// Whether [`DaemonConfig::set_up`] has anything to install.
    fn has_setup(&self) -> bool {
        false
    }

    /// Makes the host start lookout's hook and tools. It blocks, and must be called outside any async runtime.
    fn set_up(&self, _lookout: &Invocation, _action: Action) -> Result<Changes, String> {
        Ok(Changes::default())
    }
}

/// A host's own program.
pub struct Program {
    /// Where it is, or why it was not found.
    pub path: Result<PathBuf, String>,
    /// The version that lookout is tested against.
    pub tested_version: &'static str,
}

/// A kind of host whose agents connect to the service through a hook, an extension or a proxy.
pub trait ThinKind: HostKind {
    fn capabilities(&self) -> Capabilities;

    /// Whether it stays connected while its agent runs, so that its absence ends a turn. A hook does not.
    fn stays_connected(&self) -> bool {
        false
    }

    /// Whether its agents run under a keeper that is tagged with their id. All that they start is then known as them.
    fn runs_under_keeper(&self) -> bool {
        false
    }

    /// Unless its agents are known to run commands unasked, a check that one of them wrote waits for a person.
    fn runs_commands_unasked(&self) -> bool {
        false
    }

    /// Whether lookout's client always gives its agent the `goal_report` tool. Other hosts get it from a set-up.
    fn brings_report_tool(&self) -> bool {
        false
    }

    /// Whether its agents are programs that lookout may also know as a host, under the same ids.
    fn relays_other_hosts(&self) -> bool {
        false
    }

    /// Whether the transcript shows, after `end`, that a person interrupted the turn. It blocks.
    fn was_interrupted(&self, _end: &TranscriptEnd) -> io::Result<bool> {
        Ok(false)
    }

    /// The host's settings that keep it from running what its set-up installed.
    fn obstacles(&self) -> Vec<Obstacle> {
        Vec::new()
    }

    /// Whether [`ThinKind::set_up`] has anything to install. If not, its error says what to do instead.
    fn has_setup(&self) -> bool {
        true
    }

    fn set_up(&self, lookout: &Invocation, action: Action) -> Result<Changes>;

    fn agent(&self, session: &str) -> AgentId {
        AgentId::new(self.name(), session)
    }
}

/// A fault in a host's own settings, in words for `lookout doctor`.
pub struct Obstacle {
    pub detail: String,
    pub fix: String,
}

/// Equality between values of any types, by which a reload tells whether a host's settings have changed.
pub trait AnyEq: Any {
    fn equals(&self, other: &dyn Any) -> bool;
}

impl<T: Any + PartialEq> AnyEq for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

impl PartialEq for dyn DaemonConfig {
    fn eq(&self, other: &Self) -> bool {
        AnyEq::equals(self, other)
    }
}
