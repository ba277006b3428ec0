//! What macOS has in place of subreapers, `/proc` and Landlock. It is type-checked, and has never been run on a Mac.
//!
//! An orphan falls to launchd, and not to its keeper, so a keeper has to search for what its command left behind.

#[path = "macos/launch.rs"]
mod launch;
#[path = "macos/libproc.rs"]
mod libproc;
#[path = "macos/seatbelt.rs"]
mod seatbelt;
#[path = "macos/strays.rs"]
mod strays;

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::Command,
    sync::{LazyLock, Mutex, PoisonError},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};

use crate::{
    Isolation, MARK_VARIABLE,
    keeper::{MAX_KILL_WAIT, Member},
    orphans::{Process, is_keeper_of},
};
pub(crate) use libproc::process;
pub use libproc::program_of;
use strays::Search;

/// macOS has bash 3.2, which refuses scripts that a bash from Homebrew runs.
pub(crate) const HAS_RECENT_BASH: bool = false;
/// A keeper may inherit another job's pipe here, since a pipe is made and marked close-on-exec in two steps. It must
/// not pass that on to later jobs.
pub(crate) const MAX_IDLE_KEEPERS: usize = 0;
/// macOS refuses a higher soft limit on open files.
pub(crate) const MAX_OPEN_FILES: u64 = 10_240;
/// Keeps the machine from idle sleep while the command that is appended to it runs.
pub const SLEEP_INHIBITOR: &[&str] = &["caffeinate", "-i"];
/// What to do when [`workspace_sandbox_available`] fails.
pub const SANDBOX_ADVICE: &str =
    "run lookout outside any other sandbox, since macOS does not nest them; or use --sandbox agent";
/// By its full path, because a job's `PATH` may hold folders that an agent can write.
const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";
const SWEEP_TICK: Duration = Duration::from_millis(10);
const LAUNCHD: Pid = Pid::from_raw(1);

/// In a keeper, the search for its own processes.
static OWN_SEARCH: LazyLock<Mutex<Search>> =
    LazyLock::new(|| Mutex::new(Search::new(Pid::this(), process(Pid::this()).map_or(0, |keeper| keeper.started))));

/// After an upgrade this is the new program, since macOS cannot start a file that has been replaced.
pub(crate) fn own_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}

pub(crate) fn become_subreaper() -> io::Result<()> {
    Ok(())
}

pub(crate) fn give_way(_niceness: i32) {}

/// A keeper has only one job here, so nothing needs comparing.
pub(crate) fn inheritance() -> impl PartialEq {}

/// Gives a keeper's command the variable that its descendants inherit.
pub(crate) fn mark(command: &mut Command) {
    let tag = std::env::args_os().nth(2).unwrap_or_default();
    command.env(MARK_VARIABLE, launch::mark(Pid::this(), &tag.to_string_lossy()));
}

/// Whether a keeper with this tag started the process, whatever its parents are now.
pub(crate) fn has_left_keeper(process: &Process, tag: &str) -> bool {
    command_line(process.session).is_some_and(|leader| is_keeper_of(&leader, tag))
        || mark_of(process.pid).is_some_and(|(_, its_tag)| its_tag == tag)
}

fn mark_of(pid: Pid) -> Option<(Pid, String)> {
    launch::parse(&libproc::launch_record(pid)?)?.mark()
}

/// `None` if the system does not list its processes.
fn find(search: &mut Search) -> Option<Vec<Process>> {
    Some(search.among(libproc::all_processes()?, |pid| mark_of(pid).map(|(keeper, _)| keeper)))
}

/// Kills what a keeper that was killed has left behind.
pub(crate) fn kill_strays(keeper: Pid, keeper_born: u64) {
    let (since, mut search) = (Instant::now(), Search::new(keeper, keeper_born));
    while since.elapsed() < MAX_KILL_WAIT {
        match find(&mut search) {
            Some(strays) if strays.is_empty() => return,
            Some(strays) => {
                for stray in strays {
                    // One that cannot be killed is found again.
                    let _ = kill(stray.pid, Signal::SIGKILL);
                }
            }
            None => {}
        }
        thread::sleep(SWEEP_TICK);
    }
    tracing::warn!("a check's keeper was killed, and some of its processes may still be running");
}

pub(crate) fn outlives_children(shell: Pid) -> bool {
    !family(shell).is_empty()
}

/// Every process of this keeper's that can be found.
pub(crate) fn family(shell: Pid) -> Vec<Member> {
    let found = find(&mut OWN_SEARCH.lock().unwrap_or_else(PoisonError::into_inner)).unwrap_or_default();
    if found.is_empty() && killpg(shell, None).is_ok() {
        // The search has failed, but the shell's group is there, and a negative id addresses it.
        return vec![Member { pid: Pid::from_raw(-shell.as_raw()), is_child: true }];
    }
    let member =
        |process: Process| Member { pid: process.pid, is_child: [Pid::this(), LAUNCHD].contains(&process.parent) };
    found.into_iter().map(member).collect()
}

/// Only adopted children are asked for, and there are none here.
pub(crate) fn children(_parent: Pid) -> Vec<Pid> {
    Vec::new()
}

/// The arguments, each ended by a zero byte.
pub(crate) fn command_line(pid: Pid) -> Option<Vec<u8>> {
    // Every terminal's shell descends from root's `login`. Its arguments are secret, but it is no keeper of ours.
    if libproc::is_another_users(pid)? {
        return Some(Vec::new());
    }
    Some(launch::parse(&libproc::launch_record(pid)?)?.arguments.into())
}

/// Whether [`Sandbox::Workspace`](crate::Sandbox::Workspace) can be enforced on this machine, or else why not.
pub fn workspace_sandbox_available() -> Result<(), String> {
    seatbelt::prove(Path::new(SANDBOX_EXEC))
}

/// Calls `spawn` with the launcher that confines its command, unless the sandbox fails a trial.
pub(crate) fn confined<T>(folder: &Path, tmp: &Path, spawn: impl FnOnce(&[OsString]) -> T) -> Result<T, String> {
    workspace_sandbox_available()?;
    let launcher = seatbelt::launcher(Path::new(SANDBOX_EXEC), folder, tmp).map_err(|error| error.to_string())?;
    Ok(spawn(&launcher))
}

pub(crate) fn isolate(isolation: &Isolation) -> io::Result<()> {
    if isolation.overlay.is_some() { Err(io::Error::other("it needs Linux")) } else { Ok(()) }
}
