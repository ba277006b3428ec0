//! The person's own connection to the app-server: JSON-RPC over a WebSocket on its socket.

use std::{io::ErrorKind, os::unix::net::UnixStream, path::Path};

use serde_json::{Value, json};
use tungstenite::{Error, Message, WebSocket};

use crate::{eventually, expect::TICK};

pub(super) struct Client {
    socket: WebSocket<UnixStream>,
    unread: Vec<Value>,
    last_id: u64,
}

impl Client {
    pub(super) fn connect(link: &Path) -> Option<Self> {
        // The link's own path may be too long for a socket address.
        let stream = UnixStream::connect(link.canonicalize().ok()?).ok()?;
        let (socket, _) = tungstenite::client("ws://localhost/", stream).ok()?;
        socket.get_ref().set_read_timeout(Some(TICK)).unwrap();
        let mut client = Self { socket, unread: Vec::new(), last_id: 0 };
        let hello = json!({"clientInfo": {"name": "test", "version": "0"}, "capabilities": {"experimentalApi": true}});
        client.request("initialize", hello).unwrap();
        client.send(&json!({"method": "initialized"}));
        Some(client)
    }

    pub(super) fn send(&mut self, message: &Value) {
        self.socket.send(Message::text(message.to_string())).unwrap();
    }

    #[track_caller]
    pub(super) fn request(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.last_id += 1;
        let id = self.last_id;
        self.send(&json!({"id": id, "method": method, "params": params}));
        let answer = self.take(method, |message| message["id"] == id && message.get("method").is_none());
        answer.get("result").cloned().ok_or(answer)
    }

    /// Waits for a message, and takes it out of the unread ones.
    #[track_caller]
    pub(super) fn take(&mut self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{what} from the app-server"), || {
            loop {
                if let Some(position) = self.unread.iter().position(&wanted) {
                    return Some(self.unread.remove(position));
                }
                match self.socket.read() {
                    Ok(Message::Text(text)) => self.unread.push(serde_json::from_str(&text).unwrap()),
                    Ok(_) => {}
                    Err(Error::Io(error)) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                        return None;
                    }
                    Err(error) => panic!("lost the app-server: {error}"),
                }
            }
        })
    }
}
