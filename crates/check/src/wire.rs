//! What a caller and its keeper say over their socket, one JSON line at a time.
//!
//! For each command, the caller sends its [`Streams`] and an [`Order`], and then nothing until the last [`Report`] of it.
//! It closes its side to cancel. Its death therefore cancels too. Before each further command, it sends a [`PING`].

use std::{
    collections::BTreeMap,
    io::{self, IoSlice, IoSliceMut, Write},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::PathBuf,
    time::Duration,
};

use rustix::{
    io::{FdFlags, fcntl_setfd, retry_on_intr},
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
        recvmsg, sendmsg,
    },
};
use serde::{Deserialize, Serialize};

use crate::{Ending, Isolation, limits};

/// A keeper that can take another order sends this back. One that cannot exits.
pub(crate) const PING: &[u8; 1] = b"\n";
/// Room for the two descriptors of [`Streams`] in a message.
const STREAMS_BYTES: usize = rustix::cmsg_space!(ScmRights(2));

/// Where a command writes.
pub(crate) struct Streams {
    pub(crate) stdout: OwnedFd,
    pub(crate) stderr: OwnedFd,
}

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

/// Descriptors cannot be sent alone, so they go with an empty line.
pub(crate) fn send_streams(socket: &UnixStream, streams: Streams) -> io::Result<()> {
    let descriptors = [streams.stdout.as_fd(), streams.stderr.as_fd()];
    let mut space = [MaybeUninit::uninit(); STREAMS_BYTES];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    attached.push(SendAncillaryMessage::ScmRights(&descriptors));
    retry_on_intr(|| sendmsg(socket, &[IoSlice::new(b"\n")], &mut attached, SendFlags::empty()))?;
    Ok(())
}

/// `None` if the caller has closed its side.
pub(crate) fn receive_streams(socket: &UnixStream) -> io::Result<Option<Streams>> {
    let mut space = [MaybeUninit::uninit(); STREAMS_BYTES];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let received =
        retry_on_intr(|| recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut attached, RecvFlags::empty()))?;
    if received.bytes == 0 {
        return Ok(None);
    }
    if let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = attached.drain().next()
        && let (Some(stdout), Some(stderr)) = (descriptors.next(), descriptors.next())
    {
        // The command gets them as its standard streams only.
        fcntl_setfd(&stdout, FdFlags::CLOEXEC)?;
        fcntl_setfd(&stderr, FdFlags::CLOEXEC)?;
        return Ok(Some(Streams { stdout, stderr }));
    }
    Err(io::Error::other("the command's pipes did not arrive"))
}
