//! What confines a bot's checks: the daemon's own program, or else a person's approval.

use lookout_check::Wrapper;
use lookout_core::{AgentSandbox, Event};

use super::Config;

impl Config {
    /// A program that is named and missing still counts, so that its checks break and do not run unconfined.
    pub(super) fn rights(&self, id: u64, name: &str) -> Event {
        match self.program {
            Some(_) => Event::Rights { sandbox: AgentSandbox::Host(format!("{id} {name}")), asks_first: false },
            None => Event::Rights { sandbox: AgentSandbox::None, asks_first: !self.allows_unsandboxed },
        }
    }

    pub(super) fn wrapper(&self, sandbox: &str) -> Result<Wrapper, String> {
        let (Some(named), Some((id, name))) = (&self.program, sandbox.split_once(' ')) else {
            return Err("the host has no `program` in config.toml".into());
        };
        let program = which::which(named).map_err(|_| {
            format!("cannot find the program `{}`; mend `program` of the host in config.toml", named.display())
        })?;
        let socket = self.place.socket().map_err(|why| why.to_string())?;
        let mut argv = vec![program.to_string_lossy().into(), "sandbox".into()];
        if name.starts_with('-') {
            argv.push(format!("--bot={name}"));
        } else {
            argv.extend(["--bot", name].map(String::from));
        }
        argv.extend(["--bot-id", id, "--"].map(String::from));
        let store = std::env::var("AGENT_STORE").map(|store| ("AGENT_STORE", store));
        Ok(Wrapper::new(argv, store.into_iter().chain([("AGENT_SOCKET", socket.to_string_lossy().into())])))
    }
}
