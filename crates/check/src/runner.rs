//! The caller's side of a job: writes the keeper's order, and makes a result or an error of its report.

use std::{path::Path, time::Duration};

use nix::sys::signal::Signal;

use crate::{
    Cancel, Ending, Error, Finished, Job, Keepers, Lines, PrivateFolder, SHELL, Sandbox, Shortage, limits,
    pipes::MarkerFilter,
    program,
    session::{Purpose, Session},
    shell::Launch,
    tail::Tail,
    wire::{Order, Refusal},
    wrapper::{self, Gate},
};

/// How much of the end of a helper's output is kept.
const MAX_FED_OUTPUT_BYTES: usize = 1 << 20;
const MAX_REASON_CHARS: usize = 300;
const NOT_FOUND: i32 = 127;

impl Keepers {
    /// Runs the job to its end. A job that fails is a [`Finished`]; an [`Error`] means that it could not start.
    pub fn run(&self, job: &Job, cancel: &Cancel, on_output: &mut dyn FnMut(&[u8])) -> Result<Finished, Error> {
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
        let finished = self.carry_out(&order, cancel, &mut |bytes| match &mut gate {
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
            return self.run(&Job { isolation: None, ..job.clone() }, cancel, on_output);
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
    let mut output = Tail::<MAX_FED_OUTPUT_BYTES>::default();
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
    let mut session = Session::start(tag, Purpose::Feed)?;
    let finished = session.carry_out(order, cancel, on_output)?;
    session.dismiss();
    match finished {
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
