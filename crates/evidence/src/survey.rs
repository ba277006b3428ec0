//! Looks at an agent's folder when a goal is set or edited.

use std::{path::Path, time::Duration};

use lookout_core::{SnapshotResult, Spec};
use lookout_workspace::{Deadline, Index, protect, snapshot::Recorded, walk::Listing};

use crate::{Baseline, Folder, folder};

/// For hashing files that are in no snapshot while `set` waits. The rest are known by their size and times alone.
const SURVEY_HASH_TIME: Duration = Duration::from_millis(300);

/// A workspace as it is when a goal is set. Keep it until the goal has been saved, or a collection could take its snapshot.
pub struct Survey {
    pub baseline: Baseline,
    pub snapshot: SnapshotResult,
    index: Option<Index>,
    _recorded: Option<Recorded>,
}

impl Folder<'_> {
    /// Fails only where `spec.protect` cannot be honoured.
    pub fn survey(&self, spec: &Spec) -> Result<Survey, String> {
        let look = self.record(None, &|| false);
        Ok(Survey {
            baseline: self.baseline_from(look.listing.as_ref(), spec)?,
            snapshot: look.result(),
            index: look.listing.map(|listing| Index::first(&listing, Deadline::after(SURVEY_HASH_TIME))),
            _recorded: look.snapshot.ok(),
        })
    }

    /// How the protected files are now.
    pub fn baseline(&self, spec: &Spec) -> Result<Baseline, String> {
        self.baseline_from(self.list(&|| false).as_ref(), spec)
    }

    fn baseline_from(&self, listing: Option<&Listing>, spec: &Spec) -> Result<Baseline, String> {
        if !spec.protect.is_empty() && !self.root.is_dir() {
            return Err(format!("--protect matches nothing: there is no folder {}", self.root.display()));
        }
        Ok(Baseline { protected: protect::seal(&self.root, listing, &spec.protect)?, ..Baseline::default() })
    }
}

impl Survey {
    /// Makes this the state that the goal's rounds measure changes from.
    pub fn keep_index(&self, goal_dir: &Path) {
        if let Some(index) = &self.index {
            folder::save_index(index, goal_dir);
        }
    }
}
