//! One connection to the daemon: lines of JSON, the greeting, and requests one at a time.

use std::{fmt, path::Path, time::Duration};

use futures_util::StreamExt;
use serde_json::Value;
use tokio::{io::AsyncWriteExt, net::UnixStream, time::timeout};
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};

use super::wire::{Greeting, Line, Reply};
use crate::{Permit, lines};

/// Four times the longest line that the daemon says it sends.
const MAX_LINE_BYTES: usize = 4 * 1024 * 1024;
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

/// A connection on which the daemon has greeted.
pub(super) struct Connection {
    lines: FramedRead<UnixStream, AnyDelimiterCodec>,
    last_id: u64,
    pub greeting: Greeting,
}

impl Connection {
    pub(super) async fn open(socket: &Path, on_starting: impl Fn()) -> Result<Self, Lost> {
        let stream = timeout(ANSWERS_WITHIN, UnixStream::connect(socket)).await??;
        let mut connection =
            Self { lines: lines::of_stream(stream, MAX_LINE_BYTES), last_id: 0, greeting: Greeting::default() };
        connection.greeting = match timeout(ANSWERS_WITHIN, connection.read()).await?? {
            Line::Ready(greeting) => greeting,
            Line::Starting => {
                on_starting();
                timeout(STARTS_WITHIN, connection.wait_until_ready()).await??
            }
            _ => return Err(Lost::Broken("what listens there does not greet as the agent daemon does".into())),
        };
        Ok(connection)
    }

    async fn wait_until_ready(&mut self) -> Result<Greeting, Lost> {
        loop {
            if let Line::Ready(greeting) = self.read().await? {
                return Ok(greeting);
            }
        }
    }

    /// Whether the next read would return at once.
    pub(super) fn has_line(&self) -> bool {
        self.lines.read_buffer().contains(&b'\n')
    }

    pub(super) async fn read(&mut self) -> Result<Line, Lost> {
        let closed = || Lost::Broken("the daemon closed the connection".into());
        let line = self.lines.next().await.ok_or_else(closed)?.map_err(|error| match error {
            AnyDelimiterCodecError::Io(error) => error.into(),
            AnyDelimiterCodecError::MaxChunkLengthExceeded => {
                Lost::Broken("the daemon sent a line that is too long".into())
            }
        })?;
        match serde_json::from_slice(&line) {
            Ok(line) => Ok(Line::parse(&line)),
            // The daemon drops a reader that lags even in the middle of a line.
            Err(error) if error.is_eof() => Err(closed()),
            Err(error) => Err(Lost::Broken(format!("the daemon sent a line that is not JSON ({error})"))),
        }
    }

    /// Gives the request's id, or `None` if the permit was revoked and nothing was written.
    pub(super) async fn write(&mut self, mut request: Value, permit: &Permit) -> Result<Option<u64>, Lost> {
        self.last_id += 1;
        request["id"] = self.last_id.into();
        let line = format!("{request}\n");
        let Some(_writing) = permit.begin_write() else { return Ok(None) };
        timeout(ANSWERS_WITHIN, self.lines.get_mut().write_all(line.as_bytes())).await??;
        Ok(Some(self.last_id))
    }

    /// Only for a connection that follows nothing, since it skips events. An unsent request has the result null.
    pub(super) async fn call(&mut self, request: Value, permit: &Permit) -> Result<Reply, Lost> {
        let Some(id) = self.write(request, permit).await? else { return Ok(Ok(Value::Null)) };
        let reply = async {
            loop {
                if let Line::Reply { id: answered, reply } = self.read().await?
                    && answered.is_none_or(|answered| answered == id)
                {
                    return Ok(reply);
                }
            }
        };
        timeout(ANSWERS_WITHIN, reply).await?
    }
}
