//! An HTTP server on loopback that leaves each request open for the test to answer.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::mpsc::{self, Receiver},
    thread,
};

use serde_json::Value;

use crate::eventually;

pub struct Server {
    address: SocketAddr,
    requests: Receiver<Exchange>,
}

/// Dropping it closes the connection.
pub struct Exchange {
    pub path: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Value,
    stream: TcpStream,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (sender, requests) = mpsc::channel();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let sender = sender.clone();
                thread::spawn(move || Exchange::read(stream).map(|exchange| sender.send(exchange).is_ok()));
            }
        });
        Self { address, requests }
    }

    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    pub fn try_request(&self) -> Option<Exchange> {
        self.requests.try_recv().ok()
    }

    /// `None` once no request has come for as long as a test waits.
    pub fn next_request(&self) -> Option<Exchange> {
        self.requests.recv_timeout(crate::expect::PATIENCE).ok()
    }

    #[track_caller]
    pub fn request(&self) -> Exchange {
        eventually("an HTTP request", || self.try_request())
    }
}

impl Exchange {
    fn read(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(&stream);
        let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|l| !l.is_empty()).collect();
        let path = head.first().and_then(|line| line.split(' ').nth(1)).ok_or(ErrorKind::InvalidData)?.into();
        let fields = head.iter().filter_map(|line| line.split_once(": "));
        let headers: HashMap<_, String> = fields.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
        let mut body = vec![0; headers.get("content-length").and_then(|length| length.parse().ok()).unwrap_or(0)];
        reader.read_exact(&mut body)?;
        Ok(Self { path, headers, body: serde_json::from_slice(&body).unwrap_or_default(), stream })
    }

    /// Whether the client has hung up.
    pub fn is_abandoned(&self) -> bool {
        self.stream.set_nonblocking(true).unwrap();
        let peeked = self.stream.peek(&mut [0]);
        self.stream.set_nonblocking(false).unwrap();
        !peeked.map_or_else(|error| error.kind() == ErrorKind::WouldBlock, |bytes| bytes > 0)
    }

    pub fn begin(&self, status: u16, content_type: &str) {
        self.send(&format!("HTTP/1.1 {status} Scripted\r\nContent-Type: {content_type}\r\nConnection: close\r\n\r\n"));
    }

    /// A client that has hung up is no error: that is what an interrupt or a timeout looks like.
    pub fn send(&self, text: &str) {
        let _ = (&self.stream).write_all(text.as_bytes());
    }

    pub fn respond(self, status: u16, body: &Value) {
        self.begin(status, "application/json");
        self.send(&body.to_string());
    }
}
