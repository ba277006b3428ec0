//! What lookout knows of the `agent` daemon without connecting to it: its config and its callers.

use std::{io, sync::Arc};

use lookout_core::Capabilities;
use lookout_protocol::{Home, request::Claim};
use tokio::sync::mpsc;

use super::{
    Config, Daemon,
    locate::Place,
    stored::{BotRecord, LOG_KEY, LogRecord},
};
use crate::{
    Cursors, HostConfig, HostHandle, Report, claims,
    config::{ConfigError, Table},
    cursor, driver,
    kind::{DaemonConfig, DaemonKind, HostKind},
};

/// The daemon sets both in a bot's shell. Only the id says which bot, but the name alone shows that it is no person.
const CALLER_VARIABLE: &str = "AGENT_BOT_ID";
const NAME_VARIABLE: &str = "AGENT_BOT";

pub(crate) struct Kind;

impl HostKind for Kind {
    fn name(&self) -> &'static str {
        "agent"
    }

    fn as_daemon(&self) -> Option<&dyn DaemonKind> {
        Some(self)
    }

    fn caller(&self, _home: &Home) -> Option<Claim> {
        claims::from_variable(CALLER_VARIABLE).or_else(|| claims::from_variable(NAME_VARIABLE))
    }
}

impl DaemonKind for Kind {
    fn config_keys(&self) -> &'static [&'static str] {
        &["socket", "program", "task_updates", "unsandboxed_checks"]
    }

    fn read_config(&self, table: &Table<'_>) -> Result<HostConfig, ConfigError> {
        let usual = usual_config();
        Ok(Arc::new(Config {
            place: table.path("socket").map_or(usual.place, Place::Socket),
            program: table.program("program").or(usual.program),
            task_updates: table.task_updates()?,
            allows_unsandboxed: table.switch("unsandboxed_checks", "allow", "ask")?,
        }))
    }

    fn default_config(&self) -> Option<HostConfig> {
        Some(Arc::new(usual_config()))
    }

    fn cursor_schemas(&self) -> Vec<(&'static str, schemars::Schema)> {
        vec![("agent.log", cursor::schema::<LogRecord>()), ("agent.bot", cursor::schema::<BotRecord>())]
    }
}

impl DaemonConfig for Config {
    fn kind(&self) -> &'static str {
        Kind.name()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            tokens: true,
            quota: false,
            hides_tool_calls: false,
            forgets: false,
            interrupts: true,
            withdraws: true,
            takes_input: true,
            only_holds: false,
            sandboxes: true,
            task_updates: self.task_updates,
            ..Capabilities::default()
        }
    }

    fn start(&self, name: &str, cursors: Cursors, reports: mpsc::Sender<Report>) -> io::Result<HostHandle> {
        let config = self.clone();
        driver::start(name, cursors, reports, move |port| Daemon::new(config, port))
    }

    fn check_cursor(&self, key: &str, value: &str) -> Result<(), String> {
        if key == LOG_KEY { cursor::check::<LogRecord>(value) } else { cursor::check::<BotRecord>(value) }
    }

    fn lists_all_agents(&self) -> bool {
        true
    }

    fn caller_variable(&self) -> Option<&'static str> {
        Some(CALLER_VARIABLE)
    }
}

fn usual_config() -> Config {
    let program = std::env::var_os("AGENT_BIN").filter(|program| !program.is_empty()).map(Into::into);
    Config { place: Place::usual(), program, allows_unsandboxed: false, task_updates: false }
}
