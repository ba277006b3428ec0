//! Chooses the shell for a job, and the command line that starts it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use nix::unistd::{AccessFlags, access};

use crate::{
    Job, Pipes, SHELL,
    pipes::{self, Plan},
};

/// With `-p`, bash takes no start-up file, functions or options from its environment.
pub(crate) const BASH_OPTIONS: [&str; 2] = ["--norc", "-p"];

/// How a job's script is run.
pub(crate) struct Launch {
    pub(crate) program: String,
    pub(crate) arguments: Vec<String>,
    pub(crate) is_bash: bool,
    /// Before it runs, a pipe is known that could hide a failure unnoticed.
    pub(crate) may_hide_verdict: bool,
    /// The same, if it has to run in `/bin/sh` after all.
    pub(crate) may_hide_verdict_in_sh: bool,
}

impl Launch {
    pub(crate) fn of(job: &Job) -> Self {
        let plan = match job.pipes {
            Pipes::AsTheShell => Plan::unchanged(&job.script),
            Pipes::KeepVerdict => pipes::plan(&job.script, job.timeout),
        };
        let bash = if job.stdin.is_some() { None } else { find_bash(&job.env, &[&job.folder]) };
        match bash.as_deref().and_then(Path::to_str) {
            Some(bash) => Self {
                program: bash.into(),
                // The last is what bash calls itself in its messages.
                arguments: BASH_OPTIONS.into_iter().chain(["-c", "--", &plan.script, "bash"]).map(Into::into).collect(),
                is_bash: true,
                may_hide_verdict: plan.may_hide_in_bash,
                may_hide_verdict_in_sh: plan.may_hide_in_sh,
            },
            None => Self {
                program: SHELL.into(),
                arguments: vec!["-c".into(), job.script.clone()],
                is_bash: false,
                may_hide_verdict: plan.may_hide_in_sh,
                may_hide_verdict_in_sh: plan.may_hide_in_sh,
            },
        }
    }
}

/// The first bash on the `PATH` that an agent cannot have put there by writing in one of `folders`.
pub(crate) fn find_bash(env: &BTreeMap<String, String>, folders: &[&Path]) -> Option<PathBuf> {
    let mut untrusted: Vec<PathBuf> = folders.iter().map(PathBuf::from).collect();
    untrusted.extend(folders.iter().filter_map(|folder| folder.canonicalize().ok()));
    let is_trusted = |path: &Path| !untrusted.iter().any(|folder| path.starts_with(folder));
    // A link may lead into a folder, or through it and out again, so every step of the way counts.
    let is_reached_safely =
        |path: &Path| path.ancestors().all(|step| step.canonicalize().is_ok_and(|real| is_trusted(&real)));
    let mut candidates = env.get("PATH")?.split(':').map(|entry| Path::new(entry).join("bash"));
    candidates.find(|bash| {
        bash.is_absolute()
            && bash.is_file()
            && access(bash, AccessFlags::X_OK).is_ok()
            && is_trusted(bash)
            && is_reached_safely(bash)
    })
}
