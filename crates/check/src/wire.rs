//! What a caller and its keeper say over their socket, one JSON line at a time.
//!
//! The caller sends one [`Order`], and closes its side to cancel. Its death therefore cancels too.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    os::unix::net::UnixStream,
    path::PathBuf,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{Ending, Isolation, limits};

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) program: String,
    pub(crate) arguments: Vec<String>,
    pub(crate) folder: PathBuf,
    /// Without it the command inherits the caller's.
    pub(crate) env: Option<BTreeMap<String, String>>,
    pub(crate) stdin: Option<Vec<u8>>,
    pub(crate) timeout: Duration,
    pub(crate) lock: Option<PathBuf>,
    /// Asks for the workspace sandbox, with this as its temporary folder.
    pub(crate) private_tmp: Option<PathBuf>,
    pub(crate) isolation: Option<Isolation>,
    /// The command's soft limit on open files, if that is not the caller's.
    pub(crate) open_files: Option<u64>,
    /// Asks for a lower priority.
    pub(crate) gives_way: bool,
}

impl Order {
    /// For a program of the person's own choosing: no sandbox, no lock, and the caller's priority and environment.
    pub(crate) fn plain(program: String, arguments: Vec<String>, folder: PathBuf, timeout: Duration) -> Self {
        Self {
            program,
            arguments,
            folder,
            env: None,
            stdin: None,
            timeout,
            lock: None,
            private_tmp: None,
            isolation: None,
            open_files: limits::usual_open_files(),
            gives_way: false,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Report {
    /// The lock is held and the clock runs.
    Starting,
    Ended(Outcome),
    Refused(Refusal),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub(crate) ending: Ending,
    pub(crate) took: Duration,
    pub(crate) stopped: usize,
    pub(crate) unkillable: usize,
}

impl Outcome {
    pub(crate) fn bare(ending: Ending, took: Duration) -> Self {
        Self { ending, took, stopped: 0, unkillable: 0 }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Refusal {
    Isolation(String),
    Sandbox(String),
    Spawn(String),
    System(String),
}

pub(crate) fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    socket.write_all(&line)
}
