//! Puts a goal's folder back to one of its snapshots, and keeps its index of files in step.

use std::path::PathBuf;

use lookout_core::SnapshotId;
use lookout_workspace::{
    Deadline, shortage,
    snapshot::{self, Change, LeftAlone, Snapshot},
};

use crate::{Folder, folder::HASH_TIME};

/// Which snapshot to go back to.
pub struct Choice {
    pub snapshot: SnapshotId,
    /// The chosen snapshot may be of another folder, if this later one is of the goal's. The start of a task that
    /// works in a worktree is its lead's folder.
    pub stands_for: Option<SnapshotId>,
    pub dry_run: bool,
}

/// What a restore did, or in a dry run would do.
pub struct Restored {
    pub folder: PathBuf,
    pub changes: Vec<Change>,
    pub left_alone: Vec<(PathBuf, LeftAlone)>,
    /// The commit that was checked out then, and the one that is now, if they differ.
    pub head_moved: Option<(String, String)>,
    /// What the chosen snapshot does not hold.
    pub unrecorded: Option<String>,
}

/// Why a restore was not done.
#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error("{0}; no file was changed")]
    NotBegun(String),
    #[error("{0}; some files have been changed, so run the restore again, or undo it")]
    HalfDone(snapshot::Error),
}

fn not_begun(why: impl ToString) -> RestoreError {
    RestoreError::NotBegun(why.to_string())
}

impl Folder<'_> {
    /// Before any file changes, `save_for_undo` gets the id of the present state. It may still call the restore off.
    pub fn restore(
        &self,
        choice: &Choice,
        save_for_undo: impl FnOnce(&str) -> Result<(), String>,
    ) -> Result<Restored, RestoreError> {
        let chosen = self.open_own(choice)?;
        let index = self.load_index();
        let look = self.record(index.as_ref(), &|| false);
        let present = look.snapshot.map_err(|why| not_begun(format!("the present state cannot be recorded: {why}")))?;
        let listing = look.listing.ok_or_else(|| not_begun("the folder cannot be listed"))?;
        let mut restore = self.snapshots.plan_restore(&listing, &present.snapshot, &chosen).map_err(not_begun)?;
        if !choice.dry_run {
            restore.prepare().map_err(not_begun)?;
        }
        // The plan may have taken a file that could not be read for one that is missing.
        if let Some(noted) = shortage::peek() {
            return Err(not_begun(noted));
        }
        if !choice.dry_run && !restore.changes.is_empty() {
            save_for_undo(&present.id).map_err(not_begun)?;
            restore.apply().map_err(RestoreError::HalfDone)?;
            // Otherwise the agent's next turn would be credited with these changes.
            if let Some((mut index, listing)) = index.zip(self.list(&|| false)) {
                index.credit_to_agent(&listing, Deadline::after(HASH_TIME));
                self.save_index(&index);
            }
        }
        Ok(Restored {
            folder: self.root.clone(),
            changes: std::mem::take(&mut restore.changes),
            left_alone: std::mem::take(&mut restore.left_alone),
            head_moved: chosen.head.zip(present.snapshot.head).filter(|(then, now)| then != now),
            unrecorded: chosen.unrecorded,
        })
    }

    /// Another folder's snapshot would replace all that is in this one.
    fn open_own(&self, choice: &Choice) -> Result<Snapshot, RestoreError> {
        let chosen = self.snapshots.open(&choice.snapshot).map_err(not_begun)?;
        let taken_in = match &choice.stands_for {
            Some(later) if chosen.folder != self.root => self.snapshots.open(later).map_err(not_begun)?.folder,
            _ => chosen.folder.clone(),
        };
        if taken_in != self.root {
            return Err(not_begun(format!(
                "that state was recorded in {}, and the goal's folder is {}; `lookout diff` can still show it",
                taken_in.display(),
                self.root.display()
            )));
        }
        Ok(chosen)
    }
}
