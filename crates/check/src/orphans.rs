//! The second line of defence: when a keeper is killed, what it kept falls to the caller's process.
//!
//! That process has other children, whose exit statuses belong to whoever started them. An orphan is a child that is no
//! keeper, was not there before, and is in another session: keepers leave ours, and nothing can rejoin a session.

use std::{
    io,
    process::{Child, Command, ExitStatus},
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    sys::{
        signal::{Signal, kill},
        wait::{WaitPidFlag, waitpid},
    },
    unistd::{Pid, getsid},
};

use crate::{KEEPER_ARG, keeper::MAX_KILL_WAIT, platform};

const SWEEP_TICK: Duration = Duration::from_millis(2);
/// A longer line of ancestors counts as a walk that failed.
const MAX_ANCESTORS: usize = 1024;
/// An ancestor that exits breaks a walk. The next walk takes the new way up.
const WALK_ATTEMPTS: usize = 3;

static CHILDREN: Mutex<Children> = Mutex::new(Children { keepers: Vec::new(), inherited: None });

struct Children {
    keepers: Vec<Pid>,
    /// Those that were there when adoption began, once it has.
    inherited: Option<Vec<Process>>,
}

pub(crate) struct Process {
    pub(crate) pid: Pid,
    pub(crate) parent: Pid,
    pub(crate) session: Pid,
    /// By a clock of the system's choosing. Tells a process from a later one with the same id.
    pub(crate) started: u64,
}

/// Makes this process inherit, and then kill, what a killed keeper leaves behind. Call it before the first job.
pub fn adopt_orphans() -> io::Result<()> {
    let own = || platform::children(Pid::this()).into_iter().filter_map(platform::process).collect();
    children().inherited.get_or_insert_with(own);
    platform::become_subreaper()
}

/// Whether `pid` was started by a job with this tag. In doubt it was. On macOS a process can hide that: see
/// `macos/strays.rs`.
///
/// 0 stands for a process outside this process's namespace, where no job can be.
pub fn descends_from_check(pid: i32, tag: &str) -> bool {
    pid != 0 && (0..WALK_ATTEMPTS).find_map(|_| walk_up(Pid::from_raw(pid), tag)).unwrap_or(true)
}

fn walk_up(mut pid: Pid, tag: &str) -> Option<bool> {
    for depth in 0..MAX_ANCESTORS {
        if pid.as_raw() == 0 || pid == Pid::this() {
            return Some(false);
        }
        let Some(process) = platform::process(pid) else {
            // Where `/proc` hides other users, every person's line of ancestors ends at such a process.
            return (depth > 0 && kill(pid, None) == Err(Errno::EPERM)).then_some(false);
        };
        let line = platform::command_line(pid)?;
        if is_keeper_of(&line, tag) || platform::has_left_keeper(&process, tag) || children().is_orphan(&process) {
            return Some(true);
        }
        // A keeper that dies shows no arguments, and what it kept may not have been handed over yet.
        if line.is_empty() && children().keepers.contains(&pid) {
            return None;
        }
        pid = process.parent;
    }
    None
}

/// Whether this is the command line of a keeper with this tag.
pub(crate) fn is_keeper_of(line: &[u8], tag: &str) -> bool {
    line.split(|&byte| byte == 0).skip(1).take(2).eq([KEEPER_ARG.as_bytes(), tag.as_bytes()])
}

fn children() -> MutexGuard<'static, Children> {
    CHILDREN.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Children {
    fn is_orphan(&self, process: &Process) -> bool {
        let is_it = |old: &Process| old.pid == process.pid && old.started == process.started;
        process.parent == Pid::this()
            && self.inherited.as_ref().is_some_and(|inherited| !inherited.iter().any(is_it))
            && !self.keepers.contains(&process.pid)
            && getsid(None) != Ok(process.session)
    }
}

/// A keeper process. Dropping it kills it, and all that it keeps.
pub(crate) struct Keeper {
    child: Child,
    /// It has been given an order, and has not reported the end of it. Only then can it leave processes behind.
    pub(crate) has_job: bool,
    reaped: bool,
}

impl Keeper {
    pub(crate) fn spawn(command: &mut Command) -> io::Result<Self> {
        // Held across the spawn, so that no sweep takes the new keeper for an orphan.
        let mut children = children();
        let child = command.spawn()?;
        children.keepers.push(Pid::from_raw(child.id().cast_signed()));
        Ok(Self { child, has_job: false, reaped: false })
    }

    /// Ends a keeper that has given its last report. Tearing a process down takes time, which no verdict waits for.
    pub(crate) fn dismiss(self) {
        // Without a thread, it is dropped here.
        let _ = thread::Builder::new().spawn(move || drop(self));
    }

    /// Kills it and all that it kept. If it was dead already, the status says how it died.
    pub(crate) fn kill(&mut self) -> io::Result<ExitStatus> {
        if std::mem::replace(&mut self.reaped, true) {
            return self.child.wait();
        }
        let pid = Pid::from_raw(self.child.id().cast_signed());
        let born = self.has_job.then(|| platform::process(pid).map_or(0, |keeper| keeper.started));
        let _ = self.child.kill();
        if let Some(born) = born {
            // Before the wait, which lets another process have the keeper's id.
            platform::kill_strays(pid, born);
        }
        let status = self.child.wait();
        let mut children = children();
        // Only one entry, because a new keeper may have the same id by now.
        if let Some(index) = children.keepers.iter().position(|&keeper| keeper == pid) {
            children.keepers.swap_remove(index);
        }
        drop(children);
        if let Some(born) = born {
            sweep(born);
        }
        status
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}

/// Kills the orphans that are no older than their keeper. Each death hands over the next generation.
fn sweep(keeper_born: u64) {
    let since = Instant::now();
    loop {
        let mut found = false;
        // Held while signalling, so that no other sweep reaps a process and frees its id in between.
        let children = children();
        let all = platform::children(Pid::this()).into_iter().filter_map(platform::process);
        for orphan in all.filter(|process| children.is_orphan(process)) {
            if orphan.started >= keeper_born {
                found = true;
                let _ = kill(orphan.pid, Signal::SIGKILL);
            }
            let _ = waitpid(orphan.pid, Some(WaitPidFlag::WNOHANG));
        }
        drop(children);
        if !found || since.elapsed() > MAX_KILL_WAIT {
            return;
        }
        thread::sleep(SWEEP_TICK);
    }
}
