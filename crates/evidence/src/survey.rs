//! Looks at an agent's folder when a goal is set or edited.

use std::{io, path::Path, time::Duration};

use lookout_core::Spec;
use lookout_workspace::{
    Deadline, Index, private, protect,
    walk::{self, Listing, Scope, WALK_TIME},
};

use crate::{Baseline, round::own_folders, test_files};

/// For hashing files while `set` waits. The rest are known by their size and times alone.
const SURVEY_HASH_TIME: Duration = Duration::from_millis(300);

/// A workspace as it is when a goal is set.
#[derive(Default)]
pub struct Survey {
    pub baseline: Baseline,
    files: Option<(Listing, Index)>,
}

/// Fails only where `spec.protect` cannot be honoured.
pub fn survey(folder: &Path, spec: &Spec) -> Result<Survey, String> {
    let Some(root) = folder.canonicalize().ok().filter(|root| root.is_dir()) else {
        return match spec.protect.as_slice() {
            [] => Ok(Survey::default()),
            _ => Err(format!("--protect matches nothing: there is no folder {}", folder.display())),
        };
    };
    let listing = walk::list(
        &root,
        Scope { pick: Some(test_files::may_configure_runner), ..Scope::default() },
        Deadline::after(WALK_TIME),
    );
    let mut baseline = Baseline::take(&root, listing.as_ref(), &spec.checks);
    baseline.protected = protect::seal(&root, listing.as_ref(), &spec.protect)?;
    let files = listing.map(|listing| {
        let index = Index::first(&listing, Deadline::after(SURVEY_HASH_TIME));
        (listing, index)
    });
    Ok(Survey { baseline, files })
}

impl Survey {
    /// Makes this the state that the goal's rounds measure changes from.
    pub fn keep_index(&self, goal_dir: &Path) -> io::Result<()> {
        let Some((listing, index)) = &self.files else { return Ok(()) };
        private::create_folder(goal_dir)?;
        index.without(&listing.keys_under(&own_folders(goal_dir))).save(goal_dir)
    }
}
