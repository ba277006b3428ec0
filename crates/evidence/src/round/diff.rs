//! The stage that writes out a goal's changes for the judge, who may be a service far from this machine.

use lookout_core::{Diff, StageResult, text};
use lookout_workspace::{secret, snapshot::patch::Binary};

use super::{Halt, Runner};

const MAX_DIFF_BYTES: usize = 48 * 1024;
/// One generated file must not push all the others out.
const MAX_FILE_BYTES: usize = 12 * 1024;
/// With less room than this, a file is only named.
const MIN_FILE_BYTES: usize = 300;
const MAX_LEFT_OUT: usize = 100;

impl Runner<'_> {
    pub(super) fn write_diff(&self) -> Result<StageResult, Halt> {
        let comparison = self.comparison()?;
        if !self.setting.judge_sees_diff || comparison.fault.is_some() {
            return Ok(StageResult::Diff(Diff::default()));
        }
        let (mut whole, mut left_out) = (String::new(), Vec::new());
        for change in &comparison.changes {
            let room = MAX_FILE_BYTES.min(MAX_DIFF_BYTES.saturating_sub(whole.len()));
            let mut patch = None;
            if room >= MIN_FILE_BYTES && !secret::is_secret_name(&change.path) {
                match comparison.snapshots.diff(change) {
                    Ok(diff) => {
                        patch = diff.map(|diff| String::from_utf8_lossy(&diff.patch(Binary::Named)).into_owned())
                    }
                    Err(error) => {
                        tracing::warn!(goal = %self.plan.goal, "{}: a file is left out of the judge's diff: {error}", self.plan.goal)
                    }
                }
            }
            let patch = patch.filter(|patch| !secret::holds_a_key(patch));
            if patch.as_ref().is_none_or(|patch| patch.len() > room) && left_out.len() < MAX_LEFT_OUT {
                left_out.push(change.path.to_string_lossy().into());
            }
            whole.extend(patch.map(|patch| text::clip_middle(&patch, room).into_owned()));
        }
        Ok(StageResult::Diff(Diff { text: Some(whole), left_out }))
    }
}
