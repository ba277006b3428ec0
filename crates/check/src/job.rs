//! What to run, and how it went.

use std::{collections::BTreeMap, io, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

#[derive(Clone)]
pub struct Job {
    /// Run by bash if the `PATH` of `env` has one outside the folder and there is no `stdin`, or else by `/bin/sh`.
    pub script: String,
    pub folder: PathBuf,
    /// The whole environment: nothing is inherited.
    pub env: BTreeMap<String, String>,
    /// Without it, standard input is `/dev/null`.
    pub stdin: Option<Vec<u8>>,
    pub timeout: Duration,
    pub sandbox: Sandbox,
    /// A file that the keeper locks first, so that a restarted caller cannot overlap a run that is still being stopped.
    pub lock: Option<PathBuf>,
    pub pipes: Pipes,
    pub isolation: Option<Isolation>,
}

/// Keeps a run that only verifies from having effects. The job's sandbox applies within it.
///
/// The job gets no network but a loopback of its own, where the system allows that. Elsewhere it keeps the network.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Isolation {
    pub overlay: Option<Overlay>,
}

/// The job sees `upper` laid over the folder `at`, and what it writes there goes to `upper`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overlay {
    pub at: PathBuf,
    pub upper: PathBuf,
    /// For the kernel's own use, on the same file system as `upper`.
    pub work: PathBuf,
}

/// Which stage of a pipeline gives its exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipes {
    /// The last.
    AsTheShell,
    /// The last that does more than show or copy output, so `pytest | tail` fails when `pytest` does.
    ///
    /// Pipelines inside `$(...)` are left alone, and so is a script that sets `pipefail` or reads `PIPESTATUS`.
    KeepVerdict,
}

#[derive(Clone, Debug)]
pub enum Sandbox {
    None,
    /// Writes only in the folder, a private `TMPDIR`, shared memory and pseudo-terminals, and no sockets.
    Workspace,
    Wrapper(Wrapper),
}

/// A program that confines the command line appended to `argv`.
#[derive(Clone, Debug)]
pub struct Wrapper {
    pub argv: Vec<String>,
    /// The wrapper's own environment. The job's takes effect only inside.
    pub env: BTreeMap<String, String>,
}

impl Wrapper {
    /// It gets these variables, and of this process's own only enough to start. A job's may be an agent's to shape.
    pub fn new(argv: Vec<String>, variables: impl IntoIterator<Item = (&'static str, String)>) -> Self {
        let inherited = ["PATH", "HOME", "TMPDIR"].map(|name| Some((name, std::env::var(name).ok()?)));
        let env = inherited.into_iter().flatten().chain(variables).map(|(name, value)| (name.into(), value)).collect();
        Self { argv, env }
    }
}

#[derive(Clone, Debug)]
pub struct Finished {
    pub ending: Ending,
    /// From the shell's start to its end, without the wait for the lock.
    pub took: Duration,
    /// The end of a fed command's standard error. A job's is part of its output.
    pub(crate) stderr: String,
    /// How many processes were still running at the end, and had to be stopped.
    pub stopped: usize,
    /// How many of them outlasted `SIGKILL`: another user's, or stuck in the kernel.
    pub unkillable: usize,
    /// The job exited 0 under [`Pipes::KeepVerdict`], but a pipe may have hidden a failure.
    pub hid_verdict: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    /// The signal that ended the shell or its keeper.
    Signalled(i32),
    TimedOut,
    Cancelled,
}

/// Why a job could not start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the folder {} is gone", .0.display())]
    FolderGone(PathBuf),
    /// The folder may well be there, but its disk or mount gives an error.
    #[error("the folder {} cannot be read: {}", .0.display(), .1)]
    FolderFails(PathBuf, io::Error),
    /// The shell exited 127, and its first word names no program.
    #[error("`{0}` is not on the PATH")]
    ProgramMissing(String),
    #[error("the sandbox cannot be enforced: {0}")]
    Sandbox(String),
    /// The system forbids user namespaces, or cannot mount these folders. Nothing was run.
    #[error("no overlay can be used: {0}")]
    NoOverlay(String),
    /// The system refused a process, a pipe or the lock, or was short of something else.
    #[error("{0}")]
    System(String),
}

impl Error {
    pub(crate) fn failed_to(action: &str) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::System(format!("cannot {action}: {error}"))
    }
}
