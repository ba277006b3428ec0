//! A run's hold on the service and on its host's daemon, through restarts of the service.

use std::time::Duration;

use lookout_protocol::{
    Client, Error, Result,
    client::Answers,
    request::Command,
    run::{Daemon, RunCommand},
};
use serde::de::DeserializeOwned;

/// A service that a supervisor is restarting gets this long before the run starts one of its own.
const SERVICE_RETURNS_WITHIN: Duration = Duration::from_secs(3);
const ATTEMPTS: usize = 5;

pub(super) struct Session<'a> {
    pub client: &'a Client,
    /// The host whose daemon is needed, and how to start it.
    daemon: Option<(String, Option<Daemon>)>,
    /// While these connections are open, the service and the daemon keep running.
    service_hold: Answers,
    daemon_hold: Option<Answers>,
}

impl<'a> Session<'a> {
    pub(super) fn start(client: &'a Client) -> Result<Self> {
        let service_hold = lookout_service::keep_running(client, Duration::ZERO)?;
        Ok(Self { client, daemon: None, service_hold, daemon_hold: None })
    }

    /// A daemon that cannot be started, for the reason in `daemon`, may be running all the same.
    pub(super) fn need_daemon(&mut self, host: &str, daemon: Result<Daemon, String>) -> Result<()> {
        self.daemon = Some((host.into(), daemon.clone().ok()));
        self.hold_daemon().map_err(|error| daemon.err().map_or(error, Error::Failed))
    }

    fn hold_daemon(&mut self) -> Result<()> {
        if let Some((host, daemon)) = self.daemon.clone() {
            let ((), hold) = self.open_once(Command::Run(RunCommand::NeedDaemon { host, daemon }))?;
            self.daemon_hold = Some(hold);
        }
        Ok(())
    }

    /// Lets go of the daemon.
    pub(super) fn into_service(self) -> Answers {
        self.service_hold
    }

    /// However long a restore or a `set` in a large folder takes, its answer is waited for.
    fn open_once<T: DeserializeOwned>(&self, command: Command) -> Result<(T, Answers)> {
        let mut answers = self.client.open(command)?;
        loop {
            // A signal ends a wait with no answer.
            if let Some(answer) = answers.next(None)? {
                return Ok((answer, answers));
            }
        }
    }

    /// The first answer, and the connection for any more. The command must be safe to repeat.
    pub(super) fn open<T: DeserializeOwned>(&mut self, command: &Command) -> Result<(T, Answers)> {
        let mut opened = self.open_once(command.clone());
        for _ in 0..ATTEMPTS {
            if !matches!(opened, Err(Error::Unavailable(_))) {
                break;
            }
            opened = self.reconnect().and_then(|()| self.open_once(command.clone()));
        }
        opened
    }

    pub(super) fn reconnect(&mut self) -> Result<()> {
        self.service_hold = lookout_service::keep_running(self.client, SERVICE_RETURNS_WITHIN)?;
        self.hold_daemon()
    }

    pub(super) fn ask<T: DeserializeOwned>(&mut self, command: &Command) -> Result<T> {
        Ok(self.open(command)?.0)
    }
}
