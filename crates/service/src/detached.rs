//! Starts the service for a thin client or a run that finds none.

use std::{
    fs::OpenOptions,
    os::unix::{fs::OpenOptionsExt, process::CommandExt},
    process::{Command, Stdio},
};

use lookout_protocol::{Error, Home, Result, client::AGENT_VARIABLE};

use crate::{Lifetime, config::Config};

/// A longer log is emptied when a service starts.
const MAX_LOG_BYTES: u64 = 8 * 1024 * 1024;

pub fn start_detached(home: &Home) -> Result<()> {
    start(home, Lifetime::UntilStopped)
}

/// Two clients may do this at once. The store's lock lets one service through.
pub(crate) fn start(home: &Home, lifetime: Lifetime) -> Result<()> {
    Config::load(&home.config)?;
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
        serve.env_remove(AGENT_VARIABLE).current_dir("/").process_group(0);
        serve.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).status()
    };
    start().map(drop).map_err(Error::cannot("start the service"))
}
