//! What lookout knows of OpenCode without connecting to it: its config, its callers and its set-up.

use std::{io, path::PathBuf, sync::Arc};

use lookout_core::Capabilities;
use lookout_protocol::{Home, request::Claim};
use tokio::sync::mpsc;

use super::{CALLER_VARIABLE, Config, OpenCode, Server, api, hook, setup, stored::SessionRecord};
use crate::{
    Cursors, HostConfig, HostHandle, Report, claims,
    config::{ConfigError, Table, xdg_folder},
    cursor, driver,
    hold::Hook,
    kind::{DaemonConfig, DaemonKind, HostKind},
    launch::Launcher,
    setup::{Action, Changes, Invocation},
};

pub(crate) struct Kind;

impl HostKind for Kind {
    fn name(&self) -> &'static str {
        "opencode"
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
}

impl DaemonKind for Kind {
    fn config_keys(&self) -> &'static [&'static str] {
        &["service", "url", "password_env", "endings"]
    }

    fn read_config(&self, table: &Table<'_>) -> Result<HostConfig, ConfigError> {
        let password_env = table.text("password_env").map(String::from);
        let server = match (table.path("service"), table.text("url")) {
            (Some(_), Some(_)) => return Err(ConfigError::Table("takes either `service` or `url`, and not both")),
            (_, None) if password_env.is_some() => {
                return Err(ConfigError::Table("takes `password_env` only together with `url`"));
            }
            (service, None) => Server::Service(service.unwrap_or_else(usual_service_file)),
            (None, Some(url)) => {
                api::parse_url(url).map_err(|why| ConfigError::Value { key: "url", why })?;
                Server::Url { url: url.into(), password_env }
            }
        };
        Ok(Arc::new(Config { server, shows_endings: table.shows_endings()? }))
    }

    fn default_config(&self) -> Option<HostConfig> {
        Some(Arc::new(Config { server: Server::Service(usual_service_file()), shows_endings: true }))
    }

    fn cursor_schemas(&self) -> Vec<(&'static str, schemars::Schema)> {
        vec![("opencode.session", cursor::schema::<SessionRecord>())]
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
            quota: false,
            hides_tool_calls: false,
            forgets: false,
            interrupts: true,
            withdraws: true,
            takes_input: true,
            only_holds: false,
            sandboxes: false,
            news_before_release: true,
            task_updates: false,
        }
    }

    fn start(&self, name: &str, cursors: Cursors, reports: mpsc::Sender<Report>) -> io::Result<HostHandle> {
        let config = self.clone();
        driver::start(name, cursors, reports, move |port| OpenCode::new(config, port))
    }

    fn check_cursor(&self, _key: &str, value: &str) -> Result<(), String> {
        cursor::check::<SessionRecord>(value)
    }

    fn shows_endings(&self) -> bool {
        self.shows_endings
    }

    fn caller_variable(&self) -> Option<&'static str> {
        Some(CALLER_VARIABLE)
    }

    fn launcher(&self) -> Option<&dyn Launcher> {
        Some(self)
    }

    fn has_setup(&self) -> bool {
        true
    }

    fn set_up(&self, lookout: &Invocation, action: Action) -> Result<Changes, String> {
        setup::run(lookout, action)
    }
}

fn usual_service_file() -> PathBuf {
    xdg_folder("XDG_STATE_HOME", ".local/state").join("opencode/service.json")
}
