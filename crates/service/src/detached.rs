//! Starts the service for a thin client or a run that finds none.
//!
//! Where a service is installed for the home, that is the one to start. A second would keep it from its store.

use std::{
    fs::OpenOptions,
    os::unix::{fs::OpenOptionsExt, process::CommandExt},
    process::{Command, Stdio},
};

use lookout_protocol::{Error, Home, Result, client::AGENT_VARIABLE};

use crate::{
    Lifetime,
    config::Config,
    manager::{self, Manager, State},
    starter,
};

/// A longer log is emptied when a service starts.
const MAX_LOG_BYTES: u64 = 8 * 1024 * 1024;

pub fn start_detached(home: &Home) -> Result<()> {
    start(home, Lifetime::UntilStopped)
}

/// After [`Error::Unavailable`], another attempt may work.
pub(crate) fn start(home: &Home, lifetime: Lifetime) -> Result<()> {
    Config::load(&home.config)?;
    match manager::installed_for(home) {
        Some(manager) => start_installed(manager, home, lifetime),
        None => start_own(home, lifetime),
    }
}

fn start_installed(manager: &dyn Manager, home: &Home, lifetime: Lifetime) -> Result<()> {
    let Err(refusal) = manager.start() else { return Ok(()) };
    let explained = |why| format!("the installed service does not start: {why}; see `{}`", manager.log_command(home));
    match manager.state() {
        // As in a container, or a login without a session. The installed service takes over when it does start.
        Err(_) => start_own(home, lifetime),
        Ok(State::Running { .. }) => Ok(()),
        Ok(State::Failed(why)) => Err(Error::Failed(explained(why))),
        Ok(State::Restarting(why)) => Err(Error::Unavailable(explained(why))),
        Ok(State::Stopped) => Err(Error::Unavailable(explained(refusal))),
    }
}

/// Two clients may do this at once. The store's lock lets one service through.
fn start_own(home: &Home, lifetime: Lifetime) -> Result<()> {
    home.create()?;
    let (program, options) = home.program()?;
    let start = || {
        let log = OpenOptions::new().create(true).append(true).mode(0o600).open(home.service_log())?;
        if log.metadata()?.len() > MAX_LOG_BYTES {
            log.set_len(0)?;
        }
        // The shell exits at once, so the service is no descendant of an editor, which may kill all of those.
        let mut serve = Command::new("/bin/sh");
        serve.args(["-c", "\"$@\" &", "sh", &program, "serve"]).args(&options);
        serve.args((lifetime == Lifetime::UntilIdle).then_some("--until-idle"));
        serve.env_remove(AGENT_VARIABLE).env(starter::VARIABLE, starter::CLIENT).current_dir("/").process_group(0);
        serve.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).status()
    };
    start().map(drop).map_err(Error::cannot("start the service"))
}
