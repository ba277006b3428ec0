//! What only Linux has: subreapers, `/proc`, Landlock, seccomp and namespaces.

#[path = "linux/isolation.rs"]
mod isolation;

use std::{
    collections::BTreeMap,
    error::Error,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetStatus, Scope,
};
use nix::{libc, sys::prctl, unistd::Pid};
use rustix::{process::getpriority_process, thread::sched_getaffinity};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::{keeper::Member, orphans::Process};
pub(crate) use isolation::isolate;

/// Whether the system's bash can judge the syntax of a script that another bash will run.
pub(crate) const HAS_RECENT_BASH: bool = true;
/// How many keepers may wait for another job.
pub(crate) const MAX_IDLE_KEEPERS: usize = 4;
/// The soft limit on open files is raised no further.
pub(crate) const MAX_OPEN_FILES: u64 = 1 << 16;
/// Keeps the machine from idle sleep while the command that is appended to it runs.
pub const SLEEP_INHIBITOR: &[&str] = &["systemd-inhibit", "--what=idle", "--who=lookout", "--why=A goal is open"];
/// What to do when [`workspace_sandbox_available`] fails.
pub const SANDBOX_ADVICE: &str = "boot Linux 6.2 or later with Landlock on; `cat /sys/kernel/security/lsm` shows it";
/// A larger family is stopped in several rounds.
const MAX_FAMILY: usize = 1 << 16;
const HARMLESS_DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
/// Test suites use these to drive a program through a terminal.
const PSEUDO_TERMINALS: [&str; 3] = ["/dev/ptmx", "/dev/pts", "/dev/tty"];
/// POSIX semaphores are files here, and Python's `multiprocessing` needs them.
const SHARED_MEMORY: &str = "/dev/shm";
/// The x32 calls pass the filter's test of the architecture, under numbers of their own.
const SYSCALL_BASES: &[i64] = if cfg!(target_arch = "x86_64") { &[0, 0x4000_0000] } else { &[0] };
const SOCKET_TYPE_MASK: u64 = 0xf;

/// Still this very program after an upgrade has replaced its file.
pub(crate) fn own_program() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

/// The file that a running process was started from.
pub fn program_of(pid: i32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}

pub(crate) fn become_subreaper() -> io::Result<()> {
    Ok(prctl::set_child_subreaper(true)?)
}

/// What niceness alone does not do. Both files may be missing or read-only, and the job runs all the same.
pub(crate) fn give_way(niceness: i32) {
    // The out-of-memory killer takes the largest of the processes with this score.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    // Where each session is scheduled as a group, a process's niceness counts only within its session.
    let _ = fs::write("/proc/self/autogroup", niceness.to_string());
}

/// The settings that a command inherits from this process, and that other processes can change. Only for comparing.
pub(crate) fn inheritance() -> impl PartialEq {
    let [limits, control_group] = ["/proc/self/limits", "/proc/self/cgroup"].map(|path| fs::read(path).ok());
    (limits, control_group, getpriority_process(None), sched_getaffinity(None))
}

/// No process can leave a subreaper, so none needs a mark.
pub(crate) fn mark(_command: &mut Command) {}

pub(crate) fn has_left_keeper(_process: &Process, _tag: &str) -> bool {
    false
}

/// They fall to the caller, whose sweep kills them.
pub(crate) fn kill_strays(_keeper: Pid, _keeper_born: u64) {}

/// A subreaper without children has no descendants.
pub(crate) fn outlives_children(_shell: Pid) -> bool {
    false
}

/// Every descendant of this process, parents first.
pub(crate) fn family(_shell: Pid) -> Vec<Member> {
    let mut members: Vec<_> = children(Pid::this()).into_iter().map(|pid| Member { pid, is_child: true }).collect();
    let mut next = 0;
    while next < members.len() && members.len() < MAX_FAMILY {
        members.extend(children(members[next].pid).into_iter().map(|pid| Member { pid, is_child: false }));
        next += 1;
    }
    members
}

pub(crate) fn children(parent: Pid) -> Vec<Pid> {
    let entries = |folder: String| fs::read_dir(folder).into_iter().flatten().flatten();
    // Some kernels are built without these lists.
    if !Path::new("/proc/thread-self/children").exists() {
        let all = entries("/proc".into()).filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        return all.map(Pid::from_raw).filter(|&pid| process(pid).is_some_and(|it| it.parent == parent)).collect();
    }
    let mut found = Vec::new();
    for task in entries(format!("/proc/{parent}/task")) {
        let list = fs::read_to_string(task.path().join("children")).unwrap_or_default();
        found.extend(list.split_whitespace().filter_map(|pid| pid.parse().ok()).map(Pid::from_raw));
    }
    found
}

pub(crate) fn process(pid: Pid) -> Option<Process> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name before the last parenthesis is the process's own choice, and may be any bytes.
    let fields: Vec<&str> =
        str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?.split_whitespace().collect();
    let id = |index: usize| fields.get(index)?.parse().ok().map(Pid::from_raw);
    Some(Process { pid, parent: id(1)?, session: id(3)?, started: fields.get(19)?.parse().ok()? })
}

/// The arguments, each ended by a zero byte.
pub(crate) fn command_line(pid: Pid) -> Option<Vec<u8>> {
    fs::read(format!("/proc/{pid}/cmdline")).ok()
}

/// Whether [`Sandbox::Workspace`](crate::Sandbox::Workspace) can be enforced on this machine, or else why not.
pub fn workspace_sandbox_available() -> Result<(), String> {
    on_confined_thread(&[], || ())
}

/// Calls `spawn` so that the process it starts is confined, and the caller is not. It needs no launcher.
pub(crate) fn confined<T: Send>(
    folder: &Path,
    tmp: &Path,
    spawn: impl FnOnce(&[OsString]) -> T + Send,
) -> Result<T, String> {
    // Until the helper thread has exited the command shares its domain, and could reach the keeper's memory through it.
    prctl::set_dumpable(false).map_err(|errno| format!("cannot shield the keeper: {errno}"))?;
    on_confined_thread(&[folder, tmp], || spawn(&[]))
}

/// Landlock and seccomp bind one thread and what it starts.
fn on_confined_thread<T: Send>(writable: &[&Path], action: impl FnOnce() -> T + Send) -> Result<T, String> {
    let confine_and_act = || {
        limit_writes(writable).map_err(|error| format!("it needs Landlock, of Linux 6.2 or later ({error})"))?;
        deny_sockets().map_err(|error| format!("it needs seccomp filters ({error})"))?;
        Ok(action())
    };
    thread::scope(|scope| {
        let helper = thread::Builder::new().spawn_scoped(scope, confine_and_act).map_err(|error| error.to_string())?;
        helper.join().unwrap_or_else(|_| Err("its thread panicked".into()))
    })
}

fn limit_writes(writable: &[&Path]) -> Result<(), Box<dyn Error>> {
    // Before the third version, any file could still be truncated.
    let writes = AccessFs::from_write(ABI::V3);
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(writes)?
        .set_compatibility(CompatLevel::BestEffort)
        .scope(Scope::Signal)?
        .create()?;
    // A device node in the folder would be a way to write elsewhere.
    let granted = writes & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    for folder in writable {
        ruleset = ruleset.add_rule(PathBeneath::new(PathFd::new(folder)?, granted))?;
    }
    if let Some(folder) = open_if_present(SHARED_MEMORY)? {
        ruleset = ruleset.add_rule(PathBeneath::new(folder, granted))?;
    }
    for path in HARMLESS_DEVICES.into_iter().chain(PSEUDO_TERMINALS) {
        if let Some(device) = open_if_present(path)? {
            ruleset = ruleset.add_rule(PathBeneath::new(device, AccessFs::WriteFile | AccessFs::Truncate))?;
        }
    }
    match ruleset.restrict_self()?.ruleset {
        RulesetStatus::NotEnforced => Err("the kernel did not enforce it".into()),
        RulesetStatus::FullyEnforced | RulesetStatus::PartiallyEnforced => Ok(()),
    }
}

fn open_if_present(path: &str) -> Result<Option<PathFd>, Box<dyn Error>> {
    Ok(if Path::new(path).exists() { Some(PathFd::new(path)?) } else { None })
}

/// Landlock covers only some protocols, and unix sockets only on recent kernels. This holds for all, on every kernel.
fn deny_sockets() -> Result<(), Box<dyn Error>> {
    // Runtimes use connected pairs as pipes. Only a datagram pair can be pointed at another address.
    let mut datagram_pairs = Vec::new();
    for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
        let is_kind = SeccompCmpOp::MaskedEq(SOCKET_TYPE_MASK);
        let condition = SeccompCondition::new(1, SeccompCmpArgLen::Dword, is_kind, kind.cast_unsigned().into())?;
        datagram_pairs.push(SeccompRule::new(vec![condition])?);
    }
    let mut denied = BTreeMap::new();
    for base in SYSCALL_BASES {
        // io_uring can open a socket without calling `socket`.
        denied.extend([libc::SYS_socket, libc::SYS_io_uring_setup].map(|call| (base + call, Vec::new())));
        denied.insert(base + libc::SYS_socketpair, datagram_pairs.clone());
    }
    let refuse = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    let filter = SeccompFilter::new(denied, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
