//! The clients' end of the control socket. It blocks, so that a hook starts no runtime.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use lookout_core::environment::Environment;
use serde::de::DeserializeOwned;

use crate::{
    error::{Error, Result},
    home::Home,
    request::{Claim, Command, Identity, Request},
};

/// Longer than the service ever waits for a host or a workspace on a command's behalf.
const ANSWERS_WITHIN: Duration = Duration::from_secs(120);
pub const AGENT_VARIABLE: &str = "LOOKOUT_AGENT";

/// Sends commands to the service of one home, as one caller.
#[derive(Clone)]
pub struct Client {
    pub home: Home,
    pub identity: Identity,
}

/// The open connection of one command.
pub struct Answers(BufReader<UnixStream>);

/// This process's environment for a check. Secrets stay here, unless they are `allowed`.
pub fn environment(allowed: &[String]) -> Environment {
    Environment::filtered(whole_environment(), allowed)
}

/// Every variable of this process that is text.
pub fn whole_environment() -> BTreeMap<String, String> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

/// Differs between any two calls, in any two processes.
pub fn unique_id() -> String {
    static MADE: AtomicU64 = AtomicU64::new(0);
    let (pid, count) = (std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
    format!("{pid}-{}-{count}", jiff::Timestamp::now().as_nanosecond())
}

impl Client {
    pub fn new(home: Home, claim: Option<Claim>) -> Self {
        Self { home, identity: Identity { claim, folder: std::env::current_dir().ok() } }
    }

    pub fn ask<T: DeserializeOwned>(&self, command: Command) -> Result<T> {
        self.open(command)?.next(Some(ANSWERS_WITHIN))?.ok_or_else(|| {
            Error::Unavailable(
                "the service does not answer; look at its log, and at `lookout list` for what was saved".into(),
            )
        })
    }

    pub fn open(&self, command: Command) -> Result<Answers> {
        let mut stream =
            self.home.with_socket(|socket| UnixStream::connect(socket)).map_err(|error| self.unreachable(&error))?;
        let line = Request { identity: self.identity.clone(), command }.encode().map_err(Error::cannot("send"))? + "\n";
        unless_closed(stream.set_write_timeout(Some(ANSWERS_WITHIN)))?;
        stream.write_all(line.as_bytes()).map_err(|_| hung_up())?;
        Ok(Answers(BufReader::new(stream)))
    }

    fn unreachable(&self, error: &io::Error) -> Error {
        let socket = self.home.socket();
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => Error::Unavailable(format!(
                "the service is not running; start it with `lookout serve{}` (nothing listens on {})",
                self.home.flag(),
                socket.display()
            )),
            _ => Error::Failed(format!(
                "cannot reach the service at {}: {error}; from inside a sandbox, use the goal tools instead",
                socket.display()
            )),
        }
    }
}

impl Answers {
    /// The next answer, or `None` if there was none in time.
    pub fn next<T: DeserializeOwned>(&mut self, within: Option<Duration>) -> Result<Option<T>> {
        let within = within.map(|within| within.max(Duration::from_millis(1)));
        unless_closed(self.0.get_ref().set_read_timeout(within))?;
        let is_late = |error: &io::Error| {
            matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut | io::ErrorKind::Interrupted)
        };
        if self.0.fill_buf().is_err_and(|error| is_late(&error)) {
            return Ok(None);
        }
        // Once an answer has begun it is read to its end, whatever is left of `within`.
        unless_closed(self.0.get_ref().set_read_timeout(Some(ANSWERS_WITHIN)))?;
        let mut line = String::new();
        if self.0.read_line(&mut line).is_err() || !line.ends_with('\n') {
            return Err(hung_up());
        }
        let answer: Result<T> = serde_json::from_str(&line)
            .map_err(|error| Error::Failed(format!("the service is of another version ({error}); restart it")))?;
        answer.map(Some)
    }
}

/// Takes the result of setting a timeout, which macOS refuses with `EINVAL` once the service has closed its end.
/// The answer can still be read then, and no call can block.
fn unless_closed(set: io::Result<()>) -> Result<()> {
    match set {
        Err(error) if error.kind() != io::ErrorKind::InvalidInput => Err(hung_up()),
        _ => Ok(()),
    }
}

fn hung_up() -> Error {
    Error::Unavailable(
        "the service stopped before it answered; once it runs again, `lookout list` shows what was saved".into(),
    )
}
