//! Proves that a sandbox may write in a folder, by having it make a file there.
//!
//! lookout reads a goal's folder, and may restore it, from outside the sandbox. An agent must therefore not be able to
//! name a folder that it could not write itself. Only the host understands its sandbox's rules, so they are tried.

use std::{
    collections::BTreeMap,
    fs,
    hash::{BuildHasher, RandomState},
    path::Path,
    time::Duration,
};

use lookout_check::{Cancel, Job, Pipes, Sandbox, Standby};
use lookout_core::{RoundError, RoundFault};
use lookout_workspace::walk::DRAFT_PREFIX;

use crate::round::cannot_start;

const ANSWERS_WITHIN: Duration = Duration::from_secs(30);

/// `folder` has no symbolic links in it.
pub fn prove(folder: &Path, sandbox: Sandbox, tag: &str, cancel: &Cancel) -> Result<(), RoundError> {
    let name = format!("{DRAFT_PREFIX}access-{:x}", RandomState::new().hash_one(folder));
    let job = Job {
        script: format!(": > {name}"),
        folder: folder.into(),
        env: BTreeMap::new(),
        stdin: None,
        timeout: ANSWERS_WITHIN,
        sandbox,
        lock: None,
        pipes: Pipes::AsTheShell,
        isolation: None,
    };
    let ran = Standby::start(Some(tag)).and_then(|keeper| keeper.run(&job, cancel, &mut |_| ()));
    // The file is looked for from outside, since a sandbox may show its programs a private copy of a folder.
    let removed = fs::remove_file(folder.join(name));
    ran.map_err(|error| cannot_start(&error))?;
    removed.map_err(|_| {
        RoundFault::FolderForbidden.because(format!(
            "the agent's sandbox cannot write in {}; use a folder inside the agent's own, such as .worktrees/NAME",
            folder.display()
        ))
    })
}
