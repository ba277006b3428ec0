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

use lookout_check::{Cancel, Ending, Job, Keepers, Pipes, Sandbox, Shortage};
use lookout_core::{RoundError, RoundFault};
use lookout_workspace::walk::DRAFT_PREFIX;

use crate::round::{cannot_start, fault_of};

const ANSWERS_WITHIN: Duration = Duration::from_secs(30);
const MAX_COMPLAINT_BYTES: usize = 4096;

/// `folder` has no symbolic links in it.
pub fn prove(folder: &Path, sandbox: Sandbox, keepers: &Keepers, cancel: &Cancel) -> Result<(), RoundError> {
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
    let mut complaint = Vec::new();
    let mut listen = |bytes: &[u8]| {
        complaint.extend_from_slice(bytes);
        complaint.truncate(MAX_COMPLAINT_BYTES);
    };
    let ran = keepers.run(&job, cancel, &mut listen);
    // The file is looked for from outside, since a sandbox may show its programs a private copy of a folder.
    let removed = fs::remove_file(folder.join(name));
    let finished = ran.map_err(|error| cannot_start(&error))?;
    let Err(error) = removed else { return Ok(()) };
    let complaint = String::from_utf8_lossy(&complaint);
    if let Some(shortage) = Shortage::of(&error) {
        return Err(fault_of(shortage).because(format!("{}: {error}", folder.display())));
    }
    if let Some(shortage) = Shortage::named_in(&complaint) {
        return Err(fault_of(shortage).because(complaint.trim()));
    }
    if !matches!(finished.ending, Ending::Exited(_)) {
        return Err(RoundFault::FolderHangs.because(format!("a write in {} did not finish", folder.display())));
    }
    Err(RoundFault::FolderForbidden.because(format!(
        "the agent's sandbox cannot write in {}; use a folder inside the agent's own, such as .worktrees/NAME",
        folder.display()
    )))
}
