//! Runs a command in a scratch view of the folder: an overlay at the same path where the system allows it, or a copy.

use std::time::Duration;

use lookout_check::{Isolation, Job, Overlay, Sandbox};
use lookout_core::{RoundFault, RunResult, View};
use lookout_workspace::scratch::{Edit, Scratch};

use super::{Halt, Runner, stop_if_short};

const COPY_TIME: Duration = Duration::from_secs(120);

/// The value of `[check] scratch`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScratchKind {
    /// An overlay, or a copy where there can be none.
    #[default]
    Auto,
    Overlay,
    Copy,
}

fn describe(view: View) -> &'static str {
    match view {
        View::Start => "with the files of the start",
        View::Originals => "with the original tests and settings",
        View::OriginalSettings => "with the original settings",
        View::WithoutIgnored => "without the ignored files that were written since the start",
        View::OwnFiles => "with the agent's own files, to see whether the check works there",
    }
}

impl Runner<'_> {
    /// `None` if no view could be made. The log says why.
    pub(super) fn run_in_view(&mut self, command: &str, view: View, edits: &[Edit]) -> Result<Option<RunResult>, Halt> {
        let kinds: &[ScratchKind] = match self.setting.scratch {
            ScratchKind::Auto => &[ScratchKind::Overlay, ScratchKind::Copy],
            ScratchKind::Overlay => &[ScratchKind::Overlay],
            ScratchKind::Copy => &[ScratchKind::Copy],
        };
        self.log().line(&format!("[lookout: once more in a scratch view, {}]", describe(view)));
        for &kind in kinds {
            self.stop_if_cancelled()?;
            match self.run_in(kind, command, edits) {
                Ok(result) => return Ok(Some(result)),
                Err(Halt::Cancelled) => return Err(Halt::Cancelled),
                // A pass must not go unverified for a reason that will be gone in a moment.
                Err(Halt::Failed(error)) if matches!(error.fault, RoundFault::NoProcess | RoundFault::FolderHangs) => {
                    return Err(Halt::Failed(error));
                }
                Err(Halt::Failed(error)) => {
                    stop_if_short()?;
                    let what = if kind == ScratchKind::Copy { "a copy" } else { "an overlay" };
                    self.log().line(&format!("[lookout: it cannot run in {what}: {}]", error.detail));
                }
            }
        }
        Ok(None)
    }

    fn run_in(&mut self, kind: ScratchKind, command: &str, edits: &[Edit]) -> Result<RunResult, Halt> {
        let folder = self.folder()?;
        let root = folder.root.clone();
        let scratch = if kind == ScratchKind::Copy {
            Scratch::copy(&root, &folder.own_folders(), edits, self.deadline(COPY_TIME))
        } else {
            Scratch::overlay(&root, &self.setting.goal_dir, edits)
        };
        let scratch = scratch.map_err(|error| self.cannot_write(&error))?;
        let overlay = scratch.layers().map(|(upper, work)| Overlay { at: root.clone(), upper, work });
        let mut sandbox = self.setting.sandbox.clone();
        if let Sandbox::Wrapper(wrapper) = &mut sandbox {
            // The sandbox's rules name the agent's folder, and must apply to its copy in the same way.
            for argument in wrapper.argv.iter_mut().skip(1) {
                *argument = scratch.sandbox_argument(argument);
            }
        }
        let job = Job {
            sandbox,
            script: scratch.command(command),
            folder: scratch.folder().into(),
            env: scratch.environment(&self.setting.env),
            isolation: Some(Isolation { overlay }),
            ..self.job(command)?
        };
        let (run, _) = self.run_check(command, &job, &scratch.written().unwrap_or(root))?;
        Ok(RunResult::new(command, &run))
    }
}
