//! One connection to the daemon: lines of JSON, the greeting, and requests one at a time.

use std::{fmt, path::Path, time::Duration};

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
    time::timeout,
};

use crate::Permit;

/// Four times the longest line that the daemon says it sends.
const MAX_LINE_BYTES: usize = 4 * 1024 * 1024;
const BUFFER_BYTES: usize = 64 * 1024;
pub(super) const ANSWERS_WITHIN: Duration = Duration::from_secs(15);
/// Opening a store can take minutes. After this long the wait goes on over a new connection.
const STARTS_WITHIN: Duration = Duration::from_secs(120);

/// Why a connection is of no more use.
#[derive(Clone, Debug)]
pub(super) enum Lost {
    Absent,
    Silent,
    Broken(String),
}

impl fmt::Display for Lost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Absent => "no daemon listens",
            Self::Silent => "the daemon does not answer",
            Self::Broken(why) => why,
        })
    }
}

impl From<std::io::Error> for Lost {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{ConnectionRefused, NotFound, WouldBlock};
        match error.kind() {
            NotFound | ConnectionRefused => Self::Absent,
            // Its queue of connections is full.
            WouldBlock => Self::Silent,
            _ => Self::Broken(format!("the connection failed: {error}")),
        }
    }
}

impl From<tokio::time::error::Elapsed> for Lost {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Silent
    }
}

/// The daemon's refusal of one request.
#[derive(Debug)]
pub(super) struct Refused {
    pub code: String,
    detail: String,
}

impl Refused {
    pub(super) fn of(reply: &Value) -> Option<Self> {
        let detail = reply["detail"].as_str().unwrap_or_default().into();
        Some(Self { code: reply["error"].as_str()?.into(), detail })
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = lookout_core::text::one_line(&format!("{} {}", self.code, self.detail), 300);
        write!(f, "the daemon answered `{}`", words.trim_end())
    }
}

pub(super) type Reply = Result<Value, Refused>;

pub(super) struct Connection {
    stream: BufReader<UnixStream>,
    /// Kept here, so that a read which is given up loses no part of a line.
    line: Vec<u8>,
    last_id: u64,
    pub greeting: Value,
}

impl Connection {
    pub(super) async fn open(socket: &Path, on_starting: impl Fn()) -> Result<Self, Lost> {
        let stream = timeout(ANSWERS_WITHIN, UnixStream::connect(socket)).await??;
        let stream = BufReader::with_capacity(BUFFER_BYTES, stream);
        let mut connection = Self { stream, line: Vec::new(), last_id: 0, greeting: Value::Null };
        let mut greeting = timeout(ANSWERS_WITHIN, connection.read()).await??;
        if greeting["event"] == "starting" {
            on_starting();
            let ready = async {
                loop {
                    match connection.read().await {
                        Ok(line) if line["event"] != "ready" => {}
                        ready => return ready,
                    }
                }
            };
            greeting = timeout(STARTS_WITHIN, ready).await??;
        }
        if greeting["event"] != "ready" {
            return Err(Lost::Broken("what listens there does not greet as the agent daemon does".into()));
        }
        Ok(Self { greeting, ..connection })
    }

    /// Empty for a daemon too old to have one.
    pub(super) fn store(&self) -> &str {
        self.greeting["store"]["identity"].as_str().unwrap_or_default()
    }

    pub(super) fn has_line(&self) -> bool {
        self.stream.buffer().contains(&b'\n')
    }

    pub(super) async fn read(&mut self) -> Result<Value, Lost> {
        let room = MAX_LINE_BYTES.saturating_sub(self.line.len());
        (&mut self.stream).take(room as u64).read_until(b'\n', &mut self.line).await?;
        let line = std::mem::take(&mut self.line);
        match line.last() {
            Some(b'\n') => serde_json::from_slice(&line)
                .map_err(|error| Lost::Broken(format!("the daemon sent a line that is not JSON ({error})"))),
            _ if line.len() >= MAX_LINE_BYTES => Err(Lost::Broken("the daemon sent a line that is too long".into())),
            _ => Err(Lost::Broken("the daemon closed the connection".into())),
        }
    }

    /// Gives the request's id, or `None` if the permit was revoked and nothing was written.
    pub(super) async fn write(&mut self, mut request: Value, permit: &Permit) -> Result<Option<u64>, Lost> {
        self.last_id += 1;
        request["id"] = self.last_id.into();
        let line = format!("{request}\n");
        let Some(_writing) = permit.begin_write() else { return Ok(None) };
        timeout(ANSWERS_WITHIN, self.stream.write_all(line.as_bytes())).await??;
        Ok(Some(self.last_id))
    }

    /// Only for a connection that follows nothing, since it skips events. An unsent request has the result null.
    pub(super) async fn call(&mut self, request: Value, permit: &Permit) -> Result<Reply, Lost> {
        let Some(id) = self.write(request, permit).await? else { return Ok(Ok(Value::Null)) };
        let reply = async {
            loop {
                let mut line = self.read().await?;
                // A request that the daemon could not parse is refused under a null id.
                let is_reply = line["event"].is_null() && (line["id"] == id || line["id"].is_null());
                match (Refused::of(&line), line.get_mut("result")) {
                    (Some(refused), _) if is_reply => return Ok(Err(refused)),
                    (_, Some(result)) if is_reply => return Ok(Ok(result.take())),
                    _ => {}
                }
            }
        };
        timeout(ANSWERS_WITHIN, reply).await?
    }
}
