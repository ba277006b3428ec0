//! The keeper: a process that starts one command at a time, and outlives everything that the command starts.
//!
//! On Linux it is a subreaper: it inherits each descendant whose parent exits, so having no child means having no
//! descendant. On macOS it has to search for them.
//!
//! Its standard input is the socket to its caller.

use std::{
    collections::HashSet,
    ffi::{OsStr, OsString},
    fs::{File, TryLockError},
    io::{self, BufRead, BufReader, Read, Write},
    os::{
        fd::AsFd,
        unix::{fs::OpenOptionsExt, net::UnixStream, process::CommandExt},
    },
    path::Path,
    process::{Child, Command, ExitCode, Stdio},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, setsid},
};
use rustix::process::{WaitOptions, wait};

use crate::{
    Ending, limits, platform, private_folder,
    readable::readable,
    signals::Signals,
    wire::{self, Order, Outcome, Refusal, Report, Streams},
};

pub const KEEPER_ARG: &str = "__keep";

/// From `SIGTERM` to `SIGKILL`.
pub(crate) const GRACE: Duration = Duration::from_secs(2);
/// What outlasts `SIGKILL` this long is reported and left.
pub(crate) const MAX_KILL_WAIT: Duration = Duration::from_secs(3);
/// The wait for the lock may exceed the job's timeout by this much, and is then an error.
pub(crate) const EXTRA_LOCK_WAIT: Duration = Duration::from_secs(60);
const RETRY_LOCK_EVERY: Duration = Duration::from_millis(10);
/// `SIGCHLD` tells of an exit at once, so this is only a backstop.
const REAP_TICK: Duration = Duration::from_secs(5);
/// Adopting a process raises no signal, so while stopping the keeper looks this often.
const STOPPING_TICK: Duration = Duration::from_millis(20);
const MAX_ORDER_BYTES: u64 = 64 << 20;

/// The whole of a keeper's `main`.
pub fn keeper_main() -> ExitCode {
    let Ok(socket) = caller() else {
        eprintln!("`{KEEPER_ARG}` is for lookout's own use");
        return ExitCode::from(2);
    };
    let Err(error) = serve(&socket) else { return ExitCode::SUCCESS };
    // If the caller has gone, there is nobody to tell.
    let _ = wire::send(&socket, &Report::Refused(cannot_set_up(error)));
    ExitCode::FAILURE
}

fn caller() -> io::Result<UnixStream> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // Fails on a terminal, where reading would hang.
    socket.local_addr()?;
    Ok(socket)
}

fn cannot_set_up(error: io::Error) -> Refusal {
    Refusal::System(format!("cannot set up the keeper: {error}"))
}

/// Carries out one order after another, until the caller leaves or a signal asks it to stop.
fn serve(mut socket: &UnixStream) -> io::Result<()> {
    // First, because a signal to the caller's group is not for its keepers.
    setsid()?;
    platform::become_subreaper()?;
    let mut signals = Signals::catch()?;
    let mut first_inheritance = None;
    while let Some((mut order, streams)) = next_order(socket, &mut signals)? {
        if first_inheritance.is_none() {
            set_limits(&order)?;
            first_inheritance = Some(platform::inheritance());
        }
        let report = keep(socket, &mut signals, &mut order, streams).map_or_else(Report::Refused, Report::Ended);
        if wire::send(socket, &report).is_err() {
            // A caller that lives removes the folder itself.
            return order.private_tmp.map_or(Ok(()), |folder| private_folder::remove(&folder));
        }
        let is_asked = wait_for_caller(socket, &mut signals)? && socket.read(&mut [0])? > 0;
        // A command can change its keeper's limits, as with `prlimit`, and the next one must not inherit that.
        if !is_asked || first_inheritance != Some(platform::inheritance()) {
            break;
        }
        socket.write_all(wire::PING)?;
    }
    Ok(())
}

/// False if a signal asks the keeper to stop first.
fn wait_for_caller(socket: &UnixStream, signals: &mut Signals) -> io::Result<bool> {
    loop {
        let [has_message, _] = readable([Some(socket.as_fd()), Some(signals.fd())], Duration::MAX)?;
        if signals.take_stop_signal().is_some() {
            return Ok(false);
        }
        if has_message {
            return Ok(true);
        }
    }
}

fn next_order(socket: &UnixStream, signals: &mut Signals) -> io::Result<Option<(Order, Streams)>> {
    if !wait_for_caller(socket, signals)? {
        return Ok(None);
    }
    let Some(streams) = wire::receive_streams(socket)? else { return Ok(None) };
    let mut line = Vec::new();
    BufReader::new(socket.take(MAX_ORDER_BYTES)).read_until(b'\n', &mut line)?;
    Ok(Some((serde_json::from_slice(&line)?, streams)))
}

/// All orders to one keeper ask for the same limits.
fn set_limits(order: &Order) -> io::Result<()> {
    if order.gives_way {
        limits::give_way();
    }
    order.open_files.map_or(Ok(()), limits::limit_open_files)
}

fn keep(socket: &UnixStream, signals: &mut Signals, order: &mut Order, streams: Streams) -> Result<Outcome, Refusal> {
    let _lock = match &order.lock {
        Some(path) => match lock(path, socket, signals, order.timeout.saturating_add(EXTRA_LOCK_WAIT)) {
            Ok(Some(file)) => Some(file),
            Ok(None) => return Ok(Outcome::bare(Ending::Cancelled, Duration::ZERO)),
            Err(error) => return Err(Refusal::System(format!("cannot lock {}: {error}", path.display()))),
        },
        None => None,
    };
    // After the lock, since the folder under an overlay should be at rest, and before any thread is started.
    if let Some(isolation) = &order.isolation {
        platform::isolate(isolation).map_err(|error| Refusal::Isolation(error.to_string()))?;
    }
    // Sent first, because the command's first act may be to kill or stop its keeper.
    wire::send(socket, &Report::Starting).map_err(cannot_set_up)?;
    let started = Instant::now();
    let mut shell = spawn(order, streams)?;

    let mut family = Family { shell: Pid::from_raw(shell.id().cast_signed()), shell_ending: None, signals };
    let ending = write_input(&mut shell, order.stdin.take())
        .and_then(|()| family.wait_for_ending(socket, started, order.timeout));
    let took = started.elapsed();
    let (stopped, unkillable) = family.stop();
    Ok(Outcome { ending: ending.map_err(cannot_set_up)?, took, stopped, unkillable })
}

/// `None` if the job was cancelled first.
fn lock(path: &Path, socket: &UnixStream, signals: &mut Signals, patience: Duration) -> io::Result<Option<File>> {
    let file = File::options().append(true).create(true).mode(0o600).open(path)?;
    let since = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if since.elapsed() > patience => {
                return Err(io::Error::other("an earlier check still holds it"));
            }
            Err(TryLockError::WouldBlock) => {}
        }
        if readable([Some(socket.as_fd())], RETRY_LOCK_EVERY)? == [true] {
            return Ok(None);
        }
        if let Some(signal) = signals.take_stop_signal() {
            return Err(io::Error::other(format!("the keeper got signal {signal} while it waited")));
        }
    }
}

fn spawn(order: &Order, streams: Streams) -> Result<Child, Refusal> {
    // A launcher is a program, with its arguments, that confines the command line that follows them.
    let start = |launcher: &[OsString]| {
        let words: Vec<&OsStr> = launcher.iter().map(OsString::as_os_str).chain([order.program.as_ref()]).collect();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).args(&order.arguments).current_dir(&order.folder).process_group(0);
        command.stdin(if order.stdin.is_some() { Stdio::piped() } else { Stdio::null() });
        command.stdout(streams.stdout).stderr(streams.stderr);
        if let Some(env) = &order.env {
            command.env_clear().envs(env);
        }
        platform::mark(&mut command);
        command.spawn()
    };
    let spawned = match &order.private_tmp {
        Some(tmp) => platform::confined(&order.folder, tmp, start).map_err(Refusal::Sandbox)?,
        None => start(&[]),
    };
    spawned.map_err(|error| Refusal::Spawn(format!("cannot run {}: {error}", order.program)))
}

fn write_input(shell: &mut Child, input: Option<Vec<u8>>) -> io::Result<()> {
    if let Some((mut pipe, input)) = shell.stdin.take().zip(input) {
        // A command is free not to read its input.
        thread::Builder::new().spawn(move || pipe.write_all(&input))?;
    }
    Ok(())
}

/// The shell and all that descends from it. Only this thread reaps, so a child's id is never stale when signalled.
struct Family<'a> {
    shell: Pid,
    shell_ending: Option<Ending>,
    signals: &'a mut Signals,
}

impl Family<'_> {
    fn wait_for_ending(&mut self, caller: &UnixStream, started: Instant, timeout: Duration) -> io::Result<Ending> {
        loop {
            // Before the reaping, so that the signal of a later exit is left to end the wait below.
            if let Some(signal) = self.signals.take_stop_signal() {
                return Ok(Ending::Signalled(signal));
            }
            self.reap();
            if let Some(ending) = self.shell_ending {
                return Ok(ending);
            }
            let Some(left) = timeout.checked_sub(started.elapsed()) else { return Ok(Ending::TimedOut) };
            // After its order, a caller only ever closes its side.
            let [caller_has_left, _] = readable([Some(caller.as_fd()), Some(self.signals.fd())], left.min(REAP_TICK))?;
            if caller_has_left {
                return Ok(Ending::Cancelled);
            }
        }
    }

    /// Collects the dead, and says whether any descendant lives.
    fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid.as_raw_pid() == self.shell.as_raw() => {
                    let signalled = status.terminating_signal().map(Ending::Signalled);
                    self.shell_ending = self.shell_ending.or(status.exit_status().map(Ending::Exited)).or(signalled);
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return platform::outlives_children(self.shell),
            }
        }
    }

    /// Returns how many processes it stopped, and how many it could not.
    fn stop(&mut self) -> (usize, usize) {
        let since = Instant::now();
        let mut asked = HashSet::new();
        while self.reap() {
            let waited = since.elapsed();
            let members = platform::family(self.shell);
            if waited > GRACE + MAX_KILL_WAIT {
                return (asked.len(), members.len());
            }
            // Later rounds ask only what has lost its parent, so that a handler's clean-up commands can finish.
            let first_round = asked.is_empty();
            for member in members {
                if waited >= GRACE {
                    let _ = kill(member.pid, Signal::SIGKILL);
                } else if (first_round || member.is_child) && asked.insert(member.pid) {
                    let _ = kill(member.pid, Signal::SIGTERM);
                    let _ = kill(member.pid, Signal::SIGCONT);
                }
            }
            // Stopping goes on whatever signal comes, and a wait that fails only makes it look again sooner.
            let _ = readable([Some(self.signals.fd())], STOPPING_TICK);
            self.signals.take_stop_signal();
        }
        (asked.len(), 0)
    }
}

/// Something to signal.
pub(crate) struct Member {
    pub(crate) pid: Pid,
    pub(crate) is_child: bool,
}
