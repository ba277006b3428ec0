//! Catches a keeper's signals, so that one thread can wait for them and for its caller.

use std::{
    io,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
};

use nix::sys::signal::{SigSet, Signal};
use signal_hook::iterator::{backend::SignalDelivery, exfiltrator::SignalOnly};

const CAUGHT: [Signal; 4] = [Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP];

/// A command that is started afterwards gets these signals as usual, since no handler outlasts `exec`.
pub(crate) struct Signals(SignalDelivery<UnixStream, SignalOnly>);

impl Signals {
    pub(crate) fn catch() -> io::Result<Self> {
        let (read, write) = UnixStream::pair()?;
        let delivery = SignalDelivery::with_pipe(read, write, SignalOnly, CAUGHT.map(|signal| signal as i32))?;
        // Whoever started the caller may have blocked them, and that is inherited.
        SigSet::from_iter(CAUGHT).thread_unblock()?;
        Ok(Self(delivery))
    }

    /// Can be read when a signal has come.
    pub(crate) fn fd(&self) -> BorrowedFd<'_> {
        self.0.get_read().as_fd()
    }

    /// Takes all signals that have come, and returns one that asks the keeper to stop, if there is one.
    pub(crate) fn take_stop_signal(&mut self) -> Option<i32> {
        self.0.pending().filter(|&signal| signal != Signal::SIGCHLD as i32).min()
    }
}
