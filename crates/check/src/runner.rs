//! The caller's side of a job: starts the keeper, reads the output as it comes, and waits for the report.

use std::{
    io::{self, PipeReader, Read},
    net::Shutdown,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::{
            net::UnixStream,
            process::{CommandExt, ExitStatusExt},
        },
    },
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use nix::sys::signal::Signal;

use crate::{
    Cancel, Ending, Error, Finished, Job, KEEPER_ARG, Lines, PrivateFolder, SHELL, Sandbox, Shortage,
    keeper::{EXTRA_LOCK_WAIT, GRACE, MAX_KILL_WAIT},
    limits,
    orphans::Keeper,
    pipes::MarkerFilter,
    platform, program,
    readable::readable,
    shell::Launch,
    wire::{self, Order, Outcome, Refusal, Report},
    wrapper::{self, Gate},
};

/// A keeper that is this late with its report has itself been stopped, and is killed.
const KEEPER_PATIENCE: Duration = GRACE.saturating_add(MAX_KILL_WAIT).saturating_add(Duration::from_secs(2));
const READ_BYTES: usize = 64 << 10;
/// More than a pipe holds. A process that could not be killed may write for ever.
const MAX_DRAIN_READS: usize = 64;
/// How much of the end of standard error, or of a wrapper's complaint, is kept.
const MAX_ASIDE_BYTES: usize = 2048;
/// How much of the end of a helper's output is kept.
const MAX_FED_OUTPUT_BYTES: usize = 1 << 20;
const MAX_REASON_CHARS: usize = 300;
const NOT_FOUND: i32 = 127;

/// A keeper that starts up while its caller prepares a job.
pub struct Standby {
    session: Session,
    tag: Option<String>,
}

impl Standby {
    /// The tag marks the job's processes for [`descends_from_check`](crate::descends_from_check). Every user can read it.
    pub fn start(tag: Option<&str>) -> Result<Self, Error> {
        Ok(Self { session: Session::start(tag, Purpose::Job)?, tag: tag.map(String::from) })
    }

    /// Runs the job to its end. A job that fails is a [`Finished`]; an [`Error`] means that it could not start.
    pub fn run(self, job: &Job, cancel: &Cancel, on_output: &mut dyn FnMut(&[u8])) -> Result<Finished, Error> {
        require_folder(&job.folder)?;
        let mut env = job.env.clone();
        env.insert("PWD".into(), job.folder.to_string_lossy().into());
        let launch = Launch::of(job);
        let mut order = Order {
            program: launch.program.clone(),
            arguments: launch.arguments.clone(),
            folder: job.folder.clone(),
            env: None,
            stdin: job.stdin.clone(),
            timeout: job.timeout,
            lock: job.lock.clone(),
            private_tmp: None,
            isolation: job.isolation.clone(),
            open_files: limits::usual_open_files(),
            gives_way: true,
        };
        let (mut private_tmp, mut gate) = (None, None);
        match &job.sandbox {
            Sandbox::None => {}
            Sandbox::Workspace => {
                let made = PrivateFolder::make_in(&std::env::temp_dir());
                let tmp = private_tmp.insert(made.map_err(Error::failed_to("make a temporary folder"))?).path();
                env.insert("TMPDIR".into(), tmp.to_string_lossy().into());
                order.private_tmp = Some(tmp.into());
            }
            Sandbox::Wrapper(wrapper) => {
                let wrapped = wrapper::wrap(wrapper, job, &launch)?;
                (order.program, order.arguments, env) = (wrapped.program, wrapped.arguments, wrapped.env);
                gate = Some(Gate::default());
            }
        }
        order.env = Some(env);

        let mut markers = MarkerFilter::default();
        let finished = self.session.follow(&order, cancel, &mut |bytes| match &mut gate {
            Some(gate) => gate.pass(bytes, &mut |bytes| markers.pass(bytes, on_output)),
            None => markers.pass(bytes, on_output),
        })?;
        let has_seen_marker = markers.finish(on_output);
        if let Err(Refusal::Isolation(why) | Refusal::Sandbox(why) | Refusal::Spawn(why)) = &finished
            && Shortage::named_in(why).is_some()
        {
            return Err(Error::System(why.clone()));
        }
        if matches!(finished, Err(Refusal::Spawn(_) | Refusal::Sandbox(_))) {
            require_folder(&job.folder)?;
        }
        let needs_overlay = job.isolation.as_ref().is_some_and(|isolation| isolation.overlay.is_some());
        if matches!(finished, Err(Refusal::Isolation(_))) && !needs_overlay {
            // That keeper may be stuck in a namespace that it could not set up, so the job needs a new one.
            return Self::start(self.tag.as_deref())?.run(&Job { isolation: None, ..job.clone() }, cancel, on_output);
        }
        let mut finished = finished.map_err(|refusal| match refusal {
            Refusal::Isolation(why) => Error::NoOverlay(why),
            Refusal::Spawn(why) if gate.is_some() => Error::Sandbox(why),
            Refusal::Sandbox(why) => Error::Sandbox(why),
            Refusal::Spawn(why) | Refusal::System(why) => Error::System(why),
        })?;
        if let Some(said) = gate.and_then(|gate| gate.refusal()).filter(|_| finished.ending != Ending::Cancelled) {
            let how = describe(finished.ending, job.timeout);
            let what = format!("{} {how} before the check started", order.program);
            // `SIGKILL` is how the system ends a process when memory runs out.
            let may_pass =
                finished.ending == Ending::Signalled(Signal::SIGKILL as i32) || Shortage::named_in(&said).is_some();
            let why = with_last_words(what, &said);
            return Err(if may_pass { Error::System(why) } else { Error::Sandbox(why) });
        }
        let path = job.env.get("PATH").map(String::as_str);
        if finished.ending == Ending::Exited(NOT_FOUND)
            && let Some(name) = program::missing(&job.script, path, &job.folder, launch.is_bash)
        {
            return Err(Error::ProgramMissing(name));
        }
        finished.hid_verdict = finished.ending == Ending::Exited(0) && (launch.may_hide_verdict || has_seen_marker);
        Ok(finished)
    }
}

fn require_folder(folder: &Path) -> Result<(), Error> {
    match folder.metadata() {
        Ok(stat) if stat.is_dir() => Ok(()),
        Err(error) if Shortage::of(&error).is_some() => Err(Error::FolderFails(folder.into(), error)),
        _ => Err(Error::FolderGone(folder.into())),
    }
}

/// Runs a command that a person configured, with this process's environment. Gives its output, or one line on why not.
pub fn feed(script: &str, stdin: Vec<u8>, timeout: Duration, cancel: &Cancel) -> Result<String, String> {
    let folder = std::env::current_dir().unwrap_or_else(|_| "/".into());
    let plain = Order::plain(SHELL.into(), vec!["-c".into(), script.into()], folder, timeout);
    let order = Order { stdin: Some(stdin), ..plain };
    let mut output = Tail::<MAX_FED_OUTPUT_BYTES>(Vec::new());
    let finished =
        run_plain(&order, None, cancel, &mut |bytes| output.push(bytes)).map_err(|error| error.to_string())?;
    match finished.ending {
        Ending::Exited(0) => Ok(output.text()),
        ending => Err(with_last_words(format!("the command {}", describe(ending, timeout)), &finished.stderr)),
    }
}

/// Runs an [`Order::plain`] to its end. `on_output` gets its standard output.
pub(crate) fn run_plain(
    order: &Order,
    tag: Option<&str>,
    cancel: &Cancel,
    on_output: &mut dyn FnMut(&[u8]),
) -> Result<Finished, Error> {
    match Session::start(tag, Purpose::Feed)?.follow(order, cancel, on_output)? {
        Ok(finished) => Ok(finished),
        Err(Refusal::Isolation(why) | Refusal::Sandbox(why) | Refusal::Spawn(why) | Refusal::System(why)) => {
            Err(Error::System(why))
        }
    }
}

pub(crate) fn describe(ending: Ending, timeout: Duration) -> String {
    match ending {
        Ending::Exited(code) => format!("exited {code}"),
        Ending::Signalled(signal) => format!("was killed by signal {signal}"),
        Ending::TimedOut => format!("timed out after {timeout:?}"),
        Ending::Cancelled => "was cancelled".into(),
    }
}

/// `what`, followed by the end of `said` on the same line.
pub(crate) fn with_last_words(what: String, said: &str) -> String {
    let mut words = Vec::new();
    let mut keep = |line: &str| words.extend(line.split_whitespace().map(String::from));
    let mut lines = Lines::default();
    lines.push(said.as_bytes(), &mut keep);
    lines.finish(&mut keep);
    let said = words.join(" ");
    let start = said.char_indices().nth_back(MAX_REASON_CHARS - 1).map_or(0, |(at, _)| at);
    if said.is_empty() { what } else { format!("{what}: {}", &said[start..]) }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Job,
    Feed,
}

/// A running keeper and the channels to it.
struct Session {
    keeper: Keeper,
    socket: UnixStream,
    stdout: Option<PipeReader>,
    stderr: Option<PipeReader>,
    stderr_tail: Tail,
    buffer: Vec<u8>,
}

impl Session {
    fn start(tag: Option<&str>, purpose: Purpose) -> Result<Self, Error> {
        let start = || {
            let (socket, keeper_socket) = UnixStream::pair()?;
            // Now, because macOS refuses this once the other end has closed.
            socket.set_write_timeout(Some(KEEPER_PATIENCE))?;
            let (stdout, stdout_writer) = io::pipe()?;
            // One pipe for both keeps them in the order in which they were written.
            let (stderr, stderr_writer) = if purpose == Purpose::Job {
                (None, stdout_writer.try_clone()?)
            } else {
                io::pipe().map(|(reader, writer)| (Some(reader), writer))?
            };
            let mut command = Command::new(platform::own_program()?);
            command.arg0("lookout").arg(KEEPER_ARG).args(tag);
            command.stdin(OwnedFd::from(keeper_socket)).stdout(stdout_writer).stderr(stderr_writer);
            if purpose == Purpose::Job {
                // The check could read this process's secrets in its keeper's environment.
                command.env_clear();
            }
            let keeper = Keeper::spawn(&mut command)?;
            // It holds the keeper's ends, and would keep us from seeing them close.
            drop(command);
            let buffer = vec![0; READ_BYTES];
            Ok(Self { keeper, socket, stdout: Some(stdout), stderr, stderr_tail: Tail::default(), buffer })
        };
        start().map_err(Error::failed_to("start a keeper process"))
    }

    fn follow(
        mut self,
        order: &Order,
        cancel: &Cancel,
        on_output: &mut dyn FnMut(&[u8]),
    ) -> Result<Result<Finished, Refusal>, Error> {
        wire::send(&self.socket, order).map_err(Error::failed_to("start a keeper process"))?;
        let verdict = self.wait_for_verdict(order.timeout, cancel, on_output);
        let verdict = verdict.map_err(Error::failed_to("follow the keeper process"))?;
        // The verdict is the shell's exit and not the end of its output, so take only what is there already.
        for _ in 0..MAX_DRAIN_READS {
            match readable([fd(&self.stdout), fd(&self.stderr)], Duration::ZERO) {
                Ok([false, false]) | Err(_) => break,
                Ok([stdout, stderr]) => self.read_output(stdout, stderr, on_output),
            }
        }
        self.keeper.dismiss();
        Ok(verdict.map(|Outcome { ending, took, stopped, unkillable }| Finished {
            ending,
            took,
            stderr: self.stderr_tail.text(),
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
        on_output: &mut dyn FnMut(&[u8]),
    ) -> io::Result<Result<Outcome, Refusal>> {
        let mut since = Instant::now();
        let mut allowed = timeout.saturating_add(EXTRA_LOCK_WAIT);
        let mut cancelled = false;
        let mut reports = Vec::new();
        loop {
            let left = allowed.saturating_add(KEEPER_PATIENCE).saturating_sub(since.elapsed());
            let switch = (!cancelled).then(|| cancel.fd());
            let [report, thrown, stdout, stderr] =
                readable([Some(self.socket.as_fd()), switch, fd(&self.stdout), fd(&self.stderr)], left)?;
            self.read_output(stdout, stderr, on_output);
            if thrown {
                (cancelled, allowed) = (true, since.elapsed());
                let _ = self.socket.shutdown(Shutdown::Write);
            }
            if report {
                let length = self.socket.read(&mut self.buffer).unwrap_or(0);
                if length == 0 {
                    let status = self.keeper.kill()?;
                    let signal = status.signal().ok_or_else(|| io::Error::other(format!("it ended with {status}")))?;
                    return Ok(Ok(Outcome::bare(Ending::Signalled(signal), since.elapsed())));
                }
                reports.extend_from_slice(&self.buffer[..length]);
                while let Some(end) = memchr::memchr(b'\n', &reports) {
                    match serde_json::from_slice(reports.drain(..=end).as_slice())? {
                        Report::Starting if cancelled => {}
                        Report::Starting => (since, allowed) = (Instant::now(), timeout),
                        Report::Ended(outcome) => return Ok(Ok(outcome)),
                        Report::Refused(refusal) => return Ok(Err(refusal)),
                    }
                }
            } else if left.is_zero() {
                self.keeper.kill()?;
                let ending = if cancelled { Ending::Cancelled } else { Ending::TimedOut };
                return Ok(Ok(Outcome::bare(ending, allowed)));
            }
        }
    }

    fn read_output(&mut self, stdout: bool, stderr: bool, on_output: &mut dyn FnMut(&[u8])) {
        if stdout {
            read_once(&mut self.stdout, &mut self.buffer, on_output);
        }
        if stderr {
            read_once(&mut self.stderr, &mut self.buffer, &mut |bytes| self.stderr_tail.push(bytes));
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

/// The last `MAX` bytes of a stream.
#[derive(Default)]
pub(crate) struct Tail<const MAX: usize = MAX_ASIDE_BYTES>(Vec<u8>);

impl<const MAX: usize> Tail<MAX> {
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
        if self.0.len() > 2 * MAX {
            self.0.drain(..self.0.len() - MAX);
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0[self.0.len().saturating_sub(MAX)..]
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into()
    }
}
