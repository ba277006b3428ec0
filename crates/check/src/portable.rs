//! Systems without subreapers. A check's process group is stopped, and a process that leaves the group survives.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use nix::{sys::signal::killpg, unistd::Pid};

use crate::{Isolation, keeper::Member, orphans::Process};

/// A blocked `SIGCHLD` may be discarded here, so the keeper polls.
pub(crate) const REAP_TICK: Duration = Duration::from_millis(10);
pub(crate) const CAN_TRACE_PARENTS: bool = false;
/// macOS has bash 3.2, which refuses scripts that a bash from Homebrew runs.
pub(crate) const HAS_RECENT_BASH: bool = false;
/// macOS refuses a higher soft limit on open files.
pub(crate) const MAX_OPEN_FILES: u64 = 10_240;
/// Keeps the machine from idle sleep while the command that is appended to it runs.
pub const SLEEP_INHIBITOR: &[&str] = &["caffeinate", "-i"];
const NO_SANDBOX: &str = "it needs Linux";

pub(crate) fn own_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}

pub(crate) fn become_subreaper() -> io::Result<()> {
    Ok(())
}

pub(crate) fn give_way(_niceness: i32) {}

pub(crate) fn outlives_children(shell: Pid) -> bool {
    killpg(shell, None).is_ok()
}

/// The shell's process group, which a negative id addresses.
pub(crate) fn family(shell: Pid) -> Vec<Member> {
    vec![Member { pid: Pid::from_raw(-shell.as_raw()), is_child: true }]
}

pub(crate) fn children(_parent: Pid) -> Vec<Pid> {
    Vec::new()
}

pub(crate) fn process(_pid: Pid) -> Option<Process> {
    None
}

pub(crate) fn command_line(_pid: Pid) -> Option<Vec<u8>> {
    None
}

/// Whether [`Sandbox::Workspace`](crate::Sandbox::Workspace) can be enforced on this machine, or else why not.
pub fn workspace_sandbox_available() -> Result<(), String> {
    Err(NO_SANDBOX.into())
}

pub(crate) fn isolate(isolation: &Isolation) -> io::Result<()> {
    if isolation.overlay.is_some() { Err(io::Error::other("it needs Linux")) } else { Ok(()) }
}

pub(crate) fn confined<T>(_writable: &[&Path], _spawn: impl FnOnce() -> T) -> Result<T, String> {
    Err(NO_SANDBOX.into())
}
