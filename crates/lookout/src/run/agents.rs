//! Where a run's agents come from: a host's daemon, or the command of `--exec`.

use std::path::Path;

use lookout_core::{AgentId, Capabilities, text};
use lookout_hosts::{
    HostConfig, Offline,
    exec::{self, Exec},
    launch::{Created, Launcher, NewAgent},
    registry,
};
use lookout_protocol::{Error, Home, Result, client, run::Daemon};
use lookout_service::Config;

use super::RunArgs;

const OFFLINE: Offline =
    Offline { start_service: lookout_service::start_on_demand, stop_matters: lookout_service::stop_matters };
const MAX_NAME_BYTES: usize = 60;
const OR_EXEC: &str = "or give any agent's command line with --exec";

pub(super) enum Agents {
    Hosted { host: String, config: HostConfig, model: Option<String> },
    Exec(Exec),
}

/// An agent that this run looks after.
pub(super) struct Agent {
    pub id: AgentId,
    _created: Option<Created>,
    _process: Option<exec::Agent>,
}

impl Agents {
    /// Fails if the agent is not installed.
    pub(super) fn choose(args: &RunArgs, config: &Config, folder: &Path) -> Result<Self> {
        if let Some(command) = &args.exec {
            return Ok(Self::Exec(Exec::new(command, folder)?));
        }
        let able: Vec<(&String, &HostConfig)> =
            config.hosts.iter().filter(|(_, host)| host.launcher().is_some()).collect();
        let names = able.iter().map(|(name, _)| format!("`{name}`")).collect::<Vec<_>>().join(" or ");
        let (host, config) = match args.agent.as_ref().or(config.run_agent.as_ref()) {
            _ if able.is_empty() => {
                return Err(Error::Usage(format!(
                    "no host in config.toml can create agents; add a [hosts.codex] with kind = \"codex\", {OR_EXEC}"
                )));
            }
            Some(wanted) => {
                let by_name = able.iter().find(|(name, _)| *name == wanted);
                let found = by_name.or_else(|| able.iter().find(|(_, host)| host.kind() == wanted));
                *found
                    .ok_or_else(|| Error::Usage(format!("there is no agent `{wanted}`; choose {names}, {OR_EXEC}")))?
            }
            None => *able
                .iter()
                .find(|(_, host)| host.launcher().is_some_and(|launcher| launcher.daemon().is_ok()))
                .ok_or_else(|| Error::Failed(format!("no agent is set up; install {names} and log in, {OR_EXEC}")))?,
        };
        Ok(Self::Hosted { host: host.clone(), config: config.clone(), model: args.model.clone() })
    }

    pub(super) fn host(&self) -> &str {
        match self {
            Self::Hosted { host, .. } => host,
            Self::Exec(exec) => exec.host(),
        }
    }

    pub(super) fn capabilities(&self) -> Capabilities {
        match self {
            Self::Hosted { config, .. } => config.capabilities(),
            Self::Exec(exec) => registry::thin_kind(exec.host()).map(|kind| kind.capabilities()).unwrap_or_default(),
        }
    }

    pub(super) fn launcher(&self) -> Option<&dyn Launcher> {
        if let Self::Hosted { config, .. } = self { config.launcher() } else { None }
    }

    pub(super) fn exec(&self) -> Option<&Exec> {
        if let Self::Exec(exec) = self { Some(exec) } else { None }
    }

    /// How to start the daemon that these agents need, or why that cannot be done.
    pub(super) fn daemon(&self) -> Option<Result<Daemon, String>> {
        self.launcher().map(Launcher::daemon)
    }

    pub(super) fn require_login(&self, folder: &Path) -> Result<()> {
        match (self, self.launcher()) {
            (Self::Hosted { model, .. }, Some(launcher)) => {
                launcher.require_login(&NewAgent { folder, model: model.as_deref(), name: "" }).map_err(Error::Failed)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn create(&self, home: &Home, folder: &Path, title: &str) -> Result<Agent> {
        let (Self::Hosted { host, model, .. }, Some(launcher)) = (self, self.launcher()) else {
            return self.take_over(home, folder, title, &AgentId::new(self.host(), &new_session()));
        };
        let wanted = NewAgent { folder, model: model.as_deref(), name: &text::one_line(title, MAX_NAME_BYTES) };
        let created = launcher.create_agent(&wanted).map_err(Error::Failed)?;
        Ok(Agent { id: AgentId::new(host, &created.id), _created: Some(created), _process: None })
    }

    /// Carries on with an agent of an earlier run.
    pub(super) fn take_over(&self, home: &Home, folder: &Path, title: &str, id: &AgentId) -> Result<Agent> {
        let name = text::one_line(title, MAX_NAME_BYTES);
        let start = |exec: &Exec| exec.start(home.clone(), OFFLINE, id.local(), &name, folder.into());
        Ok(Agent { id: id.clone(), _created: None, _process: self.exec().map(start).transpose()? })
    }
}

pub(super) fn new_session() -> String {
    format!("{:016x}", text::fingerprint(&client::unique_id()))
}
