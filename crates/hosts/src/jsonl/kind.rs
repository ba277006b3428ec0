//! What lookout knows of a `jsonl` host without connecting to it: its config and its capabilities.

use std::{io, sync::Arc};

use lookout_core::Capabilities;
use tokio::sync::mpsc;

use super::{Config, Jsonl, Outlet, stored::TailRecord};
use crate::{
    Cursors, HostConfig, HostHandle, Report,
    config::{ConfigError, Table},
    cursor, driver,
    kind::{DaemonConfig, DaemonKind, HostKind},
};

pub(crate) struct Kind;

impl HostKind for Kind {
    fn name(&self) -> &'static str {
        "jsonl"
    }

    fn as_daemon(&self) -> Option<&dyn DaemonKind> {
        Some(self)
    }
}

impl DaemonKind for Kind {
    fn config_keys(&self) -> &'static [&'static str] {
        &["events", "inbox", "deliver", "task_updates"]
    }

    fn read_config(&self, table: &Table<'_>) -> Result<HostConfig, ConfigError> {
        let task_updates = table.task_updates()?;
        let events =
            table.path("events").ok_or(ConfigError::Table("needs `events`, the file that its daemon appends to"))?;
        let outlet = match (table.path("inbox"), table.text("deliver")) {
            (Some(inbox), None) if inbox == events => {
                return Err(ConfigError::Table("needs different files for `events` and `inbox`"));
            }
            (Some(inbox), None) => Outlet::Inbox(inbox),
            (None, Some(command)) => Outlet::Command(command.into()),
            _ => return Err(ConfigError::Table("needs either `inbox` or `deliver`, and not both")),
        };
        Ok(Arc::new(Config { events, outlet, task_updates }))
    }

    fn cursor_schemas(&self) -> Vec<(&'static str, schemars::Schema)> {
        vec![("jsonl.events", cursor::schema::<TailRecord>())]
    }
}

impl DaemonConfig for Config {
    fn kind(&self) -> &'static str {
        Kind.name()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            tokens: true,
            cost: true,
            quota: true,
            hides_tool_calls: false,
            forgets: false,
            interrupts: true,
            takes_input: true,
            task_updates: self.task_updates,
            ..Capabilities::default()
        }
    }

    fn start(&self, name: &str, cursors: Cursors, reports: mpsc::Sender<Report>) -> io::Result<HostHandle> {
        let config = self.clone();
        driver::start(name, cursors, reports, move |port| Jsonl::new(config, port))
    }

    fn check_cursor(&self, _key: &str, value: &str) -> Result<(), String> {
        cursor::check::<TailRecord>(value)
    }
}
