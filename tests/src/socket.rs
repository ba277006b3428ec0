//! One connection on a control socket, for a test that plays a client or a service of another version.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::{UnixListener, UnixStream},
    path::PathBuf,
};

use serde_json::Value;

use crate::{Lookout, eventually, expect::PATIENCE};

/// Dropping it hangs up.
pub struct Socket(BufReader<UnixStream>);

/// Listens where the service would. Dropping it is like the service's death.
pub struct Listener(UnixListener);

fn path(lookout: &Lookout) -> PathBuf {
    lookout.home.join("control.sock")
}

impl Socket {
    /// Connects to the service, and sends this line.
    #[track_caller]
    pub fn ask(lookout: &Lookout, line: &str) -> Self {
        let mut socket = Self::new(UnixStream::connect(path(lookout)).unwrap());
        socket.write(line);
        socket
    }

    fn new(stream: UnixStream) -> Self {
        stream.set_nonblocking(false).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    #[track_caller]
    pub fn write(&mut self, line: &str) {
        self.0.get_mut().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Waits for the next line.
    #[track_caller]
    pub fn read(&mut self) -> Value {
        let mut line = String::new();
        self.0.read_line(&mut line).expect("a line in time");
        serde_json::from_str(&line).unwrap_or_else(|error| panic!("{error} in the line {line:?}"))
    }
}

impl Listener {
    pub fn bind(lookout: &Lookout) -> Self {
        let listener = UnixListener::bind(path(lookout)).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    #[track_caller]
    pub fn accept(&self) -> Socket {
        Socket::new(eventually("a client to connect", || self.0.accept().ok()).0)
    }
}
