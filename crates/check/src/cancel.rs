//! A switch that one thread throws and another can wait for beside its pipes.

use std::{
    io::{self, PipeReader, PipeWriter, Write},
    os::fd::{AsFd, BorrowedFd},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

/// Stops every job that was given this or a clone of it. It cannot be undone.
#[derive(Clone, Debug)]
pub struct Cancel(Arc<Switch>);

#[derive(Debug)]
struct Switch {
    thrown: AtomicBool,
    reader: PipeReader,
    writer: PipeWriter,
}

impl Cancel {
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        Ok(Self(Arc::new(Switch { thrown: AtomicBool::new(false), reader, writer })))
    }

    /// Never blocks.
    pub fn cancel(&self) {
        if !self.0.thrown.swap(true, Ordering::SeqCst) {
            // One byte into an empty pipe whose reader is open cannot fail. Nobody reads it, so it wakes every waiter.
            let _ = (&self.0.writer).write_all(&[0]);
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.thrown.load(Ordering::SeqCst)
    }

    /// Readable once cancelled.
    pub(crate) fn fd(&self) -> BorrowedFd<'_> {
        self.0.reader.as_fd()
    }
}
