//! Notices that a round's folder was deleted or replaced. A check that passed in it then says nothing of the goal.

use std::{
    fs::{File, Metadata},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use lookout_check::Shortage;
use lookout_core::{RoundError, RoundFault};
use lookout_workspace::shortage;
use nix::fcntl::OFlag;

use super::fault_of;

/// Which folder a path led to when the round began.
pub(super) struct FolderIdentity {
    path: PathBuf,
    inode: Option<(u64, u64)>,
    /// While the folder is open, no new one can get its inode number.
    _open: Option<File>,
}

fn inode(stat: &Metadata) -> (u64, u64) {
    (stat.dev(), stat.ino())
}

impl FolderIdentity {
    pub(super) fn of(path: &Path) -> Self {
        let open = shortage::ok(File::options().read(true).custom_flags(OFlag::O_DIRECTORY.bits()).open(path));
        Self { path: path.into(), inode: shortage::ok(path.metadata()).as_ref().map(inode), _open: open }
    }

    pub(super) fn require_same(&self) -> Result<(), RoundError> {
        let folder = self.path.display();
        match self.path.metadata() {
            Ok(stat) if Some(inode(&stat)) == self.inode => Ok(()),
            Err(error) if let Some(shortage) = Shortage::of(&error) => {
                Err(fault_of(shortage).because(format!("{folder}: {error}")))
            }
            // The round is tried again, and only that one finds the folder gone: it may be in the middle of a new clone.
            _ => Err(RoundFault::FolderHangs.because(format!("{folder} was deleted or replaced while the check ran"))),
        }
    }
}
