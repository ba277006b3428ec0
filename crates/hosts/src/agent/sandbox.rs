//! What confines a bot's checks: the daemon's own program, or else a person's approval.

use std::collections::BTreeMap;

use lookout_check::Wrapper;
use lookout_core::{Confinement, Event};

use super::Config;

/// All that `agent sandbox` gets of the service's environment. It gets nothing of a goal's, which a bot may shape.
const WRAPPER_VARIABLES: [&str; 4] = ["PATH", "HOME", "TMPDIR", "AGENT_STORE"];

impl Config {
    /// A program that is named and missing still counts, so that its checks break and do not run unconfined.
    pub(super) fn rights(&self, id: u64, name: &str) -> Event {
        match self.program {
            Some(_) => Event::Rights { sandbox: Confinement::Host(format!("{id} {name}")), asks_first: false },
            None => Event::Rights { sandbox: Confinement::None, asks_first: !self.allows_unsandboxed },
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
        let inherited =
            WRAPPER_VARIABLES.into_iter().filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?)));
        let mut env: BTreeMap<String, String> = inherited.collect();
        env.insert("AGENT_SOCKET".into(), socket.to_string_lossy().into());
        let mut argv = vec![program.to_string_lossy().into(), "sandbox".into()];
        if name.starts_with('-') {
            argv.push(format!("--bot={name}"));
        } else {
            argv.extend(["--bot", name].map(String::from));
        }
        argv.extend(["--bot-id", id, "--"].map(String::from));
        Ok(Wrapper { argv, env })
    }
}
