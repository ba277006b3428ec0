//! The caller's end of one keeper: starts it, sends it an order, reads the output as it comes, and waits for the report.

use std::{
    io::{self, PipeReader, Read, Write},
    net::Shutdown,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::{
            net::UnixStream,
            process::{CommandExt, ExitStatusExt},
        },
    },
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use crate::{
    Cancel, Ending, Error, Finished, KEEPER_ARG,
    keeper::{EXTRA_LOCK_WAIT, GRACE, MAX_KILL_WAIT},
    orphans::Keeper,
    platform,
    readable::readable,
    tail::Tail,
    wire::{self, Order, Outcome, Refusal, Report, Streams},
};

/// A keeper that is this late with its report has itself been stopped, and is killed.
const KEEPER_PATIENCE: Duration = GRACE.saturating_add(MAX_KILL_WAIT).saturating_add(Duration::from_secs(2));
const ANSWERS_PING_WITHIN: Duration = Duration::from_secs(1);
const READ_BYTES: usize = 64 << 10;
/// More than a pipe holds. A process that could not be killed may write for ever.
const MAX_DRAIN_READS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Job,
    Feed,
}

/// A running keeper and the socket to it.
pub(crate) struct Session {
    keeper: Keeper,
    socket: UnixStream,
    purpose: Purpose,
}

impl Session {
    pub(crate) fn start(tag: Option<&str>, purpose: Purpose) -> Result<Self, Error> {
        let start = || {
            let (socket, keeper_socket) = UnixStream::pair()?;
            // Now, because macOS refuses this once the other end has closed.
            socket.set_write_timeout(Some(KEEPER_PATIENCE))?;
            let mut command = Command::new(platform::own_program()?);
            command.arg0("lookout").arg(KEEPER_ARG).args(tag);
            command.stdin(OwnedFd::from(keeper_socket)).stdout(Stdio::null()).stderr(Stdio::null());
            if purpose == Purpose::Job {
                // The check could read this process's secrets in its keeper's environment.
                command.env_clear();
            }
            Ok(Self { keeper: Keeper::spawn(&mut command)?, socket, purpose })
        };
        start().map_err(Error::failed_to("start a keeper process"))
    }

    /// Asks a keeper that has had an order whether it can take another. It may have been killed or stopped since.
    pub(crate) fn ping(&mut self) -> io::Result<()> {
        self.socket.write_all(wire::PING)?;
        if readable([Some(self.socket.as_fd())], ANSWERS_PING_WITHIN)? == [false] {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.socket.read_exact(&mut [0])
    }

    pub(crate) fn dismiss(self) {
        self.keeper.dismiss();
    }

    pub(crate) fn carry_out(
        &mut self,
        order: &Order,
        cancel: &Cancel,
        on_output: &mut dyn FnMut(&[u8]),
    ) -> Result<Result<Finished, Refusal>, Error> {
        let (mut output, streams) = Output::open(self.purpose, on_output).map_err(Error::failed_to("make a pipe"))?;
        wire::send_streams(&self.socket, streams).map_err(Error::failed_to("start a keeper process"))?;
        self.keeper.has_job = true;
        wire::send(&self.socket, order).map_err(Error::failed_to("start a keeper process"))?;
        let verdict = self.wait_for_verdict(order.timeout, cancel, &mut output);
        let verdict = verdict.map_err(Error::failed_to("follow the keeper process"))?;
        self.keeper.has_job = false;
        output.drain();
        Ok(verdict.map(|Outcome { ending, took, stopped, unkillable }| Finished {
            ending,
            took,
            stderr: output.stderr_tail.text(),
            stopped,
            unkillable,
            hid_verdict: false,
        }))
    }

    /// When this succeeds, nothing of the job is left running.
    fn wait_for_verdict(
        &mut self,
        timeout: Duration,
        cancel: &Cancel,
        output: &mut Output<'_>,
    ) -> io::Result<Result<Outcome, Refusal>> {
        let mut since = Instant::now();
        let mut allowed = timeout.saturating_add(EXTRA_LOCK_WAIT);
        let mut cancelled = false;
        // A keeper that dies or hangs before this has run no command, so there is no verdict.
        let mut has_started = false;
        let mut reports = Vec::new();
        loop {
            let left = allowed.saturating_add(KEEPER_PATIENCE).saturating_sub(since.elapsed());
            let switch = (!cancelled).then(|| cancel.fd());
            let [report, thrown, stdout, stderr] =
                readable([Some(self.socket.as_fd()), switch, fd(&output.stdout), fd(&output.stderr)], left)?;
            output.read(stdout, stderr);
            if thrown {
                (cancelled, allowed) = (true, since.elapsed());
                let _ = self.socket.shutdown(Shutdown::Write);
            }
            if report {
                let length = self.socket.read(&mut output.buffer).unwrap_or(0);
                if length == 0 {
                    let status = self.keeper.kill()?;
                    return match status.signal() {
                        Some(signal) if has_started => {
                            Ok(Ok(Outcome::bare(Ending::Signalled(signal), since.elapsed())))
                        }
                        _ => Err(io::Error::other(format!("it ended with {status}"))),
                    };
                }
                reports.extend_from_slice(&output.buffer[..length]);
                while let Some(end) = memchr::memchr(b'\n', &reports) {
                    match serde_json::from_slice(reports.drain(..=end).as_slice())? {
                        Report::Starting => {
                            has_started = true;
                            if !cancelled {
                                (since, allowed) = (Instant::now(), timeout);
                            }
                        }
                        Report::Ended(outcome) => return Ok(Ok(outcome)),
                        Report::Refused(refusal) => return Ok(Err(refusal)),
                    }
                }
            } else if left.is_zero() {
                self.keeper.kill()?;
                if !cancelled && !has_started {
                    return Err(io::Error::other("it does not answer"));
                }
                let ending = if cancelled { Ending::Cancelled } else { Ending::TimedOut };
                return Ok(Ok(Outcome::bare(ending, allowed)));
            }
        }
    }
}

/// The pipes from one command. Each has its own, since a command can hand them to a daemon that outlives it.
struct Output<'a> {
    stdout: Option<PipeReader>,
    stderr: Option<PipeReader>,
    on_stdout: &'a mut dyn FnMut(&[u8]),
    stderr_tail: Tail,
    buffer: Vec<u8>,
}

impl<'a> Output<'a> {
    /// Also returns the command's ends of the pipes.
    fn open(purpose: Purpose, on_stdout: &'a mut dyn FnMut(&[u8])) -> io::Result<(Self, Streams)> {
        let (stdout, stdout_writer) = io::pipe()?;
        // One pipe for both keeps them in the order in which they were written.
        let (stderr, stderr_writer) = if purpose == Purpose::Job {
            (None, stdout_writer.try_clone()?)
        } else {
            io::pipe().map(|(reader, writer)| (Some(reader), writer))?
        };
        let buffer = vec![0; READ_BYTES];
        let output = Self { stdout: Some(stdout), stderr, on_stdout, stderr_tail: Tail::default(), buffer };
        Ok((output, Streams { stdout: stdout_writer.into(), stderr: stderr_writer.into() }))
    }

    fn read(&mut self, stdout: bool, stderr: bool) {
        if stdout {
            read_once(&mut self.stdout, &mut self.buffer, self.on_stdout);
        }
        if stderr {
            read_once(&mut self.stderr, &mut self.buffer, &mut |bytes| self.stderr_tail.push(bytes));
        }
    }

    /// The verdict is the shell's exit and not the end of its output, so this takes only what is there already.
    fn drain(&mut self) {
        for _ in 0..MAX_DRAIN_READS {
            match readable([fd(&self.stdout), fd(&self.stderr)], Duration::ZERO) {
                Ok([false, false]) | Err(_) => break,
                Ok([stdout, stderr]) => self.read(stdout, stderr),
            }
        }
    }
}

fn fd(pipe: &Option<PipeReader>) -> Option<BorrowedFd<'_>> {
    pipe.as_ref().map(AsFd::as_fd)
}

/// Closes the pipe at its end.
fn read_once(pipe: &mut Option<PipeReader>, buffer: &mut [u8], sink: &mut dyn FnMut(&[u8])) {
    match pipe.as_mut().map(|pipe| pipe.read(buffer)) {
        Some(Ok(length @ 1..)) => sink(&buffer[..length]),
        Some(Err(error)) if error.kind() == io::ErrorKind::Interrupted => {}
        _ => *pipe = None,
    }
}
