//! Runs the service under strace, which makes one kind of its system calls fail.

use std::{
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use lookout_tests::{Lookout, Process, Scratch, is_alive, read, wait_until, write};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

/// How long a spell of failures lasts.
const SPELL: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(5);

/// strace counts from the moment that it attaches, so it waits until the service is ready. It is the service's parent,
/// because some systems let a process trace only its children. The last command keeps the process group alive.
const WRAPPER: &str = r#"
(
    "$@" &
    echo $! >service
    until [ -e attach ]; do sleep 0.01; done
    echo $BASHPID >tracer
    exec strace -f -b execve -qq -I1 -o trace -e "trace=$CALLS" -e "inject=$CALLS:error=$ERROR:when=$WHEN" -p $!
) &
exec sleep 600"#;

/// The `number`th of these calls fails, in whichever thread of the service comes to it first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fault {
    pub calls: &'static str,
    pub error: &'static str,
    pub number: u64,
    /// All later ones fail too, for a while.
    pub is_spell: bool,
}

pub(crate) struct Injector {
    folder: PathBuf,
    service: i32,
    group: Process,
}

impl Injector {
    pub(crate) fn start(scratch: &Scratch, lookout: &Lookout, fault: Fault) -> Self {
        let folder = scratch.folder("strace");
        let mut command = scratch.command("bash");
        command.args(["-c", WRAPPER, "bash"]).arg(&lookout.program).arg("--home").arg(&lookout.home).arg("serve");
        let when = format!("{}{}", fault.number, if fault.is_spell { "+" } else { "" });
        command.env("CALLS", fault.calls).env("ERROR", fault.error).env("WHEN", when).current_dir(&folder);
        let group = Process::start(&mut command);
        wait_until("the service to answer", || lookout.run(&["status"]).status.success());
        write(folder.join("attach"), "");
        let service: i32 = read(folder.join("service")).trim().parse().unwrap();
        let is_traced = || {
            let mut threads = std::fs::read_dir(format!("/proc/{service}/task")).into_iter().flatten().flatten();
            threads.all(|thread| !read(thread.path().join("status")).contains("TracerPid:\t0"))
        };
        let injector = Self { folder, service, group };
        wait_until("strace to attach", || is_traced() || injector.has_struck());
        // A retry runs on a new thread, which strace counts from 1 again. So even a single failure has to be ended.
        injector.end_faults_after(if fault.is_spell { SPELL } else { Duration::ZERO });
        injector
    }

    fn end_faults_after(&self, length: Duration) {
        let (trace, tracer) = (self.folder.join("trace"), read(self.folder.join("tracer")).trim().parse().unwrap());
        thread::spawn(move || {
            let mut struck_at: Option<Instant> = None;
            while is_alive(tracer) {
                if struck_at.is_some_and(|at| at.elapsed() >= length) {
                    // It may have ended just now, with its service.
                    let _ = kill(Pid::from_raw(tracer), Signal::SIGTERM);
                    return;
                }
                struck_at = struck_at.or_else(|| read(&trace).contains("INJECTED").then(Instant::now));
                thread::sleep(TICK);
            }
        });
    }

    pub(crate) fn has_struck(&self) -> bool {
        !self.failed_calls().is_empty()
    }

    pub(crate) fn failed_calls(&self) -> Vec<String> {
        let trace = String::from_utf8_lossy(&std::fs::read(self.folder.join("trace")).unwrap_or_default()).into_owned();
        trace.lines().filter(|line| line.contains("INJECTED")).take(8).map(String::from).collect()
    }

    pub(crate) fn service_is_alive(&self) -> bool {
        is_alive(self.service)
    }

    pub(crate) fn log(&self) -> String {
        self.group.stderr()
    }
}
