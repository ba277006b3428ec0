//! JSON-RPC with Codex's daemon, over a WebSocket on its unix socket.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use futures_util::{
    SinkExt, StreamExt,
    stream::{SplitSink, SplitStream},
};
use lookout_core::Time;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::{
    net::UnixStream,
    sync::{Mutex, Notify, oneshot},
    time::timeout,
};
use tokio_tungstenite::{
    WebSocketStream, client_async_with_config,
    tungstenite::{Message, protocol::WebSocketConfig},
};

use super::{
    replies::{Greeting, Incoming, Notification},
    version,
};
use crate::Permit;

const SOCKET: &str = "app-server-control/app-server-control.sock";
/// The socket zeroes this much memory for every read, and most messages are short.
const READ_BYTES: usize = 16 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A resume may have to start MCP servers.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
/// What a subscriber would get for every item and token. The logs have all that lookout needs of it.
const UNWANTED: [&str; 11] = [
    "item/started",
    "item/completed",
    "item/agentMessage/delta",
    "item/reasoning/summaryTextDelta",
    "item/reasoning/textDelta",
    "item/commandExecution/outputDelta",
    "turn/diff/updated",
    "thread/tokenUsage/updated",
    "account/rateLimits/updated",
    "hook/started",
    "hook/completed",
];

/// Why a call gave no result.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(
        "Codex's daemon is not running, and plain `codex` starts it; a Codex with a server of its own, as in an IDE or under --no-daemon, needs `lookout setup codex` and then any prompt"
    )]
    NoDaemon,
    /// Nothing is known of what became of the request.
    #[error("Codex's daemon does not answer")]
    Silent,
    /// Nothing is known of what became of the request.
    #[error("{0}")]
    Unreachable(String),
    #[error("Codex answered: {0}")]
    Refused(String),
    /// The call may have had its effect.
    #[error("Codex answered `{method}` in a way that lookout does not know: {cause}")]
    Malformed { method: String, cause: String },
}

impl Error {
    /// Nearly every refusal has the same code, so only the words tell them apart.
    pub(super) fn says(&self, words: &str) -> bool {
        matches!(self, Self::Refused(message) if message.contains(words))
    }
}

type Socket = WebSocketStream<UnixStream>;

/// One connection to the daemon. Calls on it may overlap.
pub(super) struct Rpc {
    /// The daemon's binary, where the system tells.
    pub program: Option<PathBuf>,
    /// Why this daemon is too old to work with.
    pub too_old: RefCell<Option<String>>,
    sink: Mutex<SplitSink<Socket, Message>>,
    pending: RefCell<HashMap<u64, oneshot::Sender<Incoming>>>,
    last_id: Cell<u64>,
    closed: Cell<bool>,
    on_close: Notify,
}

pub(super) async fn dial(home: &Path) -> io::Result<UnixStream> {
    // The link's own path may be too long for a socket's address.
    UnixStream::connect(home.join(SOCKET).canonicalize()?).await
}

/// When the daemon made its socket.
pub(super) fn listening_since(home: &Path) -> Option<Time> {
    let made = home.join(SOCKET).metadata().ok()?.modified().ok()?;
    Some(jiff::Timestamp::try_from(made).ok()?.into())
}

impl Rpc {
    pub(super) async fn connect(home: &Path, notify: impl Fn(Notification) + 'static) -> Result<Rc<Self>, Error> {
        let stream = dial(home).await.map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => Error::NoDaemon,
            _ => Error::Unreachable(format!("cannot connect to Codex's daemon: {error}")),
        })?;
        let pid = stream.peer_cred().ok().and_then(|peer| peer.pid());
        let config = WebSocketConfig::default().read_buffer_size(READ_BYTES);
        let upgrade = timeout(CONNECT_TIMEOUT, client_async_with_config("ws://localhost/", stream, Some(config)));
        let (sink, source) = upgrade.await.map_err(|_| Error::Silent)?.map_err(|_| Error::Silent)?.0.split();
        let rpc = Rc::new(Self {
            program: pid.and_then(lookout_check::program_of),
            too_old: RefCell::default(),
            sink: Mutex::new(sink),
            pending: RefCell::default(),
            last_id: Cell::new(0),
            closed: Cell::new(false),
            on_close: Notify::new(),
        });
        tokio::task::spawn_local(rpc.clone().listen(source, notify));
        let greeted = timeout(CONNECT_TIMEOUT, async {
            let answer: Greeting = rpc.call("initialize", greeting()).await?;
            rpc.too_old.replace(version::objection(&answer.user_agent));
            rpc.write(&json!({"method": "initialized"}), &Permit::default()).await
        });
        greeted.await.unwrap_or(Err(Error::Silent)).inspect_err(|_| rpc.close())?;
        Ok(rpc)
    }

    async fn listen(self: Rc<Self>, mut source: SplitStream<Socket>, notify: impl Fn(Notification)) {
        while !self.closed.get() {
            let frame = tokio::select! {
                frame = source.next() => frame,
                () = self.on_close.notified() => None,
            };
            let Some(Ok(frame)) = frame else { break };
            let Ok(message) = serde_json::from_slice::<Incoming>(&frame.into_data()) else { continue };
            // The daemon's own requests, such as approvals, are ignored: any answer would decide them for the user.
            if let (None, Some(method)) = (&message.id, &message.method) {
                notify(Notification::parse(method, &message.params).unwrap_or(Notification::Missed));
            } else if let Some(caller) = message.reply_to().and_then(|id| self.pending.borrow_mut().remove(&id)) {
                // The caller's deadline may have passed.
                let _ = caller.send(message);
            }
        }
        self.closed.set(true);
        self.pending.borrow_mut().clear();
        notify(Notification::Missed);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.get()
    }

    pub(super) fn close(&self) {
        self.closed.set(true);
        self.on_close.notify_one();
    }

    pub(super) async fn call<T: DeserializeOwned>(&self, method: &str, parameters: Value) -> Result<T, Error> {
        self.call_if(&Permit::default(), method, parameters).await
    }

    /// A call that is not made once `permit` has been revoked.
    pub(super) async fn call_if<T: DeserializeOwned>(
        &self,
        permit: &Permit,
        method: &str,
        parameters: Value,
    ) -> Result<T, Error> {
        let id = self.last_id.get() + 1;
        self.last_id.set(id);
        let (reply, answer) = oneshot::channel();
        self.pending.borrow_mut().retain(|_, waiting| !waiting.is_closed());
        self.pending.borrow_mut().insert(id, reply);
        let exchange = async {
            self.write(&json!({"id": id, "method": method, "params": parameters}), permit).await?;
            answer.await.map_err(|_| gone())
        };
        let answer = timeout(CALL_TIMEOUT, exchange).await.map_err(|_| {
            self.close();
            Error::Silent
        })??;
        parse_result(method, answer.into_result().map_err(Error::Refused)?)
    }

    async fn write(&self, message: &Value, permit: &Permit) -> Result<(), Error> {
        let mut sink = self.sink.lock().await;
        let withdrawn = || Error::Unreachable("the message was withdrawn".into());
        let _writing = permit.begin_write().ok_or_else(withdrawn)?;
        if self.closed.get() {
            return Err(gone());
        }
        sink.send(Message::text(message.to_string())).await.map_err(|_| gone())
    }
}

pub(super) fn parse_result<T: DeserializeOwned>(method: &str, result: Value) -> Result<T, Error> {
    serde_json::from_value(result).map_err(|error| Error::Malformed { method: method.into(), cause: error.to_string() })
}

pub(super) fn greeting() -> Value {
    json!({
        "clientInfo": {"name": "lookout", "version": env!("CARGO_PKG_VERSION")},
        "capabilities": {"experimentalApi": true, "optOutNotificationMethods": UNWANTED},
    })
}

fn gone() -> Error {
    Error::Unreachable("Codex's daemon closed the connection".into())
}
