//! A goal's folder: how it is listed and recorded, the same way at `set`, in a round and for a restore.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use lookout_core::SnapshotResult;
use lookout_workspace::{
    Deadline, Index, private, shortage,
    snapshot::{Recorded, Snapshots},
    walk::{self, Listing, Scope, WALK_TIME},
};

use crate::watched;

/// For hashing the files that changed and are in no snapshot. The rest are known by their size and times alone.
pub(crate) const HASH_TIME: Duration = Duration::from_secs(2);
/// For one snapshot. A client waits twice as long for `set`.
const RECORD_TIME: Duration = Duration::from_secs(60);

/// Asks whether the work has been cancelled.
pub(crate) type IsCancelled<'a> = &'a (dyn Fn() -> bool + Sync);

/// The folder that a goal's checks run in.
pub struct Folder<'a> {
    /// As the host or the user gave it.
    pub(crate) as_named: PathBuf,
    /// Without symbolic links, if it exists.
    pub(crate) root: PathBuf,
    pub(crate) snapshots: &'a Snapshots,
    goal_dir: PathBuf,
    /// It is a lead's, and stands in for a worktree that does not exist yet.
    is_borrowed: bool,
}

/// One look at a folder.
pub(crate) struct Look {
    /// `None` if the folder could not be read in time.
    pub listing: Option<Listing>,
    /// Or a sentence on why there is none.
    pub snapshot: Result<Recorded, String>,
}

impl Look {
    pub(crate) fn result(&self) -> SnapshotResult {
        match &self.snapshot {
            Ok(Recorded { id, snapshot }) => {
                SnapshotResult { id: Some(id.to_string()), unrecorded: snapshot.unrecorded.clone(), lines: None }
            }
            Err(why) => {
                SnapshotResult { id: None, unrecorded: Some(format!("no snapshot could be taken: {why}")), lines: None }
            }
        }
    }
}

impl<'a> Folder<'a> {
    /// `goal_dir` is where lookout keeps this goal's own files, two levels inside its home.
    pub fn new(path: &Path, goal_dir: &Path, snapshots: &'a Snapshots) -> Self {
        let root = shortage::ok(path.canonicalize()).unwrap_or_else(|| path.into());
        Self { as_named: path.into(), root, snapshots, goal_dir: goal_dir.into(), is_borrowed: false }
    }

    #[must_use]
    pub fn borrowed(self) -> Self {
        Self { is_borrowed: true, ..self }
    }

    /// The goal's own folder, that of all goals, and lookout's home. Any of them may lie inside a workspace.
    pub(crate) fn own_folders(&self) -> Vec<PathBuf> {
        self.goal_dir.ancestors().take(3).filter_map(|folder| shortage::ok(folder.canonicalize())).collect()
    }

    pub(crate) fn list(&self, is_cancelled: IsCancelled) -> Option<Listing> {
        let scope = Scope {
            skip: &self.own_folders(),
            with_ignored: false,
            without_worktrees: self.is_borrowed,
            pick: Some(watched::may_configure_runner),
        };
        walk::list(&self.root, scope, Deadline::after(WALK_TIME).or_when(is_cancelled))
    }

    /// Lists the folder and takes its snapshot. The index spares reading the files that have not changed.
    pub(crate) fn record(&self, index: Option<&Index>, is_cancelled: IsCancelled) -> Look {
        let Some(mut listing) = self.list(is_cancelled) else {
            if let Some(noted) = shortage::peek() {
                return Look { listing: None, snapshot: Err(noted.to_string()) };
            }
            let why = match std::fs::read_dir(&self.root) {
                Ok(_) => "cannot be listed within 5 s; ignore its large folders".to_owned(),
                Err(error) if self.root.is_dir() => format!("cannot be read: {error}"),
                Err(_) => "is gone".to_owned(),
            };
            return Look { listing: None, snapshot: Err(format!("the folder {} {why}", self.root.display())) };
        };
        if let Some(index) = index {
            index.supply_hashes(&mut listing);
        }
        let snapshot = if self.own_folders().contains(&self.root) {
            Err("the folder is lookout's own home; give lookout another with --home".into())
        } else {
            let deadline = Deadline::after(RECORD_TIME).or_when(is_cancelled);
            self.snapshots.record(&mut listing, deadline).map_err(|error| error.to_string())
        };
        Look { listing: Some(listing), snapshot }
    }

    pub(crate) fn load_index(&self) -> Option<Index> {
        Index::load(&self.goal_dir)
    }

    pub(crate) fn save_index(&self, index: &Index) {
        save_index(index, &self.goal_dir);
    }
}

/// Without its index, a goal's next turn is only not counted.
pub(crate) fn save_index(index: &Index, goal_dir: &Path) {
    if let Err(error) = private::create_folder(goal_dir).and_then(|()| index.save(goal_dir)) {
        tracing::warn!("cannot save the index of files in {}: {error}", goal_dir.display());
    }
}
