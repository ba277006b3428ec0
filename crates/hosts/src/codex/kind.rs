//! What lookout knows of Codex without connecting to it: its config, its callers and its set-up.

use std::{io, path::PathBuf, sync::Arc};

use lookout_core::Capabilities;
use lookout_protocol::{Home, request::Claim};
use serde_json::{Map, Value};
use tokio::sync::mpsc;

use super::{CALLER_VARIABLE, Codex, Config, hook, setup, stored::ThreadRecord, version};
use crate::{
    Cursors, HostConfig, HostHandle, Report, claims,
    config::{ConfigError, Table, in_home},
    cursor, driver,
    hold::Hook,
    kind::{DaemonConfig, DaemonKind, HostKind, Program},
    launch::Launcher,
    setup::{Action, Changes, Invocation},
};

pub(crate) struct Kind;

impl HostKind for Kind {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn as_daemon(&self) -> Option<&dyn DaemonKind> {
        Some(self)
    }

    fn hook(&self) -> Option<Hook> {
        Some(hook::answer)
    }

    fn caller(&self, _home: &Home) -> Option<Claim> {
        claims::from_variable(CALLER_VARIABLE)
    }

    fn tool_caller(&self, host: Option<&str>, metadata: &Map<String, Value>) -> Option<Claim> {
        Some(claims::on_host(host, CALLER_VARIABLE, metadata.get("threadId")?.as_str()?))
    }
}

impl DaemonKind for Kind {
    fn config_keys(&self) -> &'static [&'static str] {
        &["home", "program", "endings"]
    }

    fn read_config(&self, table: &Table<'_>) -> Result<HostConfig, ConfigError> {
        Ok(Arc::new(Config {
            home: table.path("home").unwrap_or_else(usual_home),
            program: table.program("program"),
            shows_endings: table.shows_endings()?,
        }))
    }

    fn default_config(&self) -> Option<HostConfig> {
        Some(Arc::new(Config { home: usual_home(), program: None, shows_endings: true }))
    }

    fn cursor_schemas(&self) -> Vec<(&'static str, schemars::Schema)> {
        vec![("codex.thread", cursor::schema::<ThreadRecord>())]
    }
}

impl DaemonConfig for Config {
    fn kind(&self) -> &'static str {
        Kind.name()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            tokens: true,
            cost: false,
            quota: true,
            hides_tool_calls: false,
            forgets: false,
            interrupts: true,
            withdraws: true,
            takes_input: true,
            only_holds: false,
            sandboxes: true,
            news_before_release: false,
            task_updates: false,
        }
    }

    fn start(&self, name: &str, cursors: Cursors, reports: mpsc::Sender<Report>) -> io::Result<HostHandle> {
        let config = self.clone();
        driver::start(name, cursors, reports, move |port| Codex::new(config, port))
    }

    fn check_cursor(&self, _key: &str, value: &str) -> Result<(), String> {
        cursor::check::<ThreadRecord>(value)
    }

    fn shows_endings(&self) -> bool {
        self.shows_endings
    }

    fn caller_variable(&self) -> Option<&'static str> {
        Some(CALLER_VARIABLE)
    }

    fn program(&self) -> Option<Program> {
        Some(Program { path: self.find_program(None), tested_version: version::TESTED })
    }

    fn describe_sandbox(&self, state: &str) -> String {
        super::sandbox::describe(state)
    }

    fn launcher(&self) -> Option<&dyn Launcher> {
        Some(self)
    }

    fn has_setup(&self) -> bool {
        true
    }

    fn set_up(&self, lookout: &Invocation, action: Action) -> Result<Changes, String> {
        setup::run(self, lookout, action)
    }
}

fn usual_home() -> PathBuf {
    let given = std::env::var_os("CODEX_HOME").and_then(|home| std::path::absolute(home).ok());
    given.unwrap_or_else(|| in_home(".codex"))
}
