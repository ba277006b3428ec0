//! What `lookout run` needs of a host that can create agents.

use std::{path::Path, sync::Arc};

use lookout_protocol::run::Daemon;
use tokio::{sync::Notify, task::LocalSet};

/// Every call blocks, and must be made outside any async runtime. An error names the fix.
pub trait Launcher {
    /// How to start the daemon. It fails if the host is not installed.
    fn daemon(&self) -> Result<Daemon, String>;

    /// Fails if the running daemon could not serve this agent, as when nobody is logged in. It changes nothing.
    fn require_login(&self, agent: &NewAgent<'_>) -> Result<(), String>;

    /// Creates an idle agent with the user's own settings.
    fn create_agent(&self, agent: &NewAgent<'_>) -> Result<Created, String>;

    /// The command with which a person opens that agent in the host's own interface.
    fn command_to_open(&self, id: &str) -> String;

    /// What to change so that its agents ask for no approvals.
    fn advice_on_approvals(&self) -> &'static str;
}

/// The agent that is wanted.
pub struct NewAgent<'a> {
    pub folder: &'a Path,
    pub model: Option<&'a str>,
    pub name: &'a str,
}

/// A new agent. Its host may forget it, if this is dropped before its first turn.
pub struct Created {
    /// The host's own id for it.
    pub id: String,
    pub(crate) dropped: Arc<Notify>,
}

impl Drop for Created {
    fn drop(&mut self) {
        self.dropped.notify_one();
    }
}

/// Runs a talk with a host to its end, from a command that has no async runtime.
pub(crate) fn block_on<T>(work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    LocalSet::new().block_on(&runtime.map_err(|error| format!("cannot start to talk to the host: {error}"))?, work)
}
