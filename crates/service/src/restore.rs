//! Restores a goal's folder, for a person or for `--keep`. The state that it replaces is saved before any file changes.

use std::{
    path::{Path, PathBuf},
    rc::Rc,
    sync::mpsc,
    time::Duration,
};

use lookout_check::on_thread;
use lookout_core::{
    AgentId, AgentState, Caller, Engine, Goal, GoalId, Refusal, RestoreFailure, RoundNumber, SnapshotId,
    naming::Candidate,
};
use lookout_evidence::{
    Folder,
    restore::{Choice, Restored},
};
use lookout_protocol::{
    Error, Result,
    turn::RestorePoint,
    view::{LeftAloneView, RestoreView},
};
use lookout_workspace::{shortage, snapshot::Change};
use tokio::{sync::oneshot, time::sleep};

use crate::{crash, state::Service, store::RestoreMark};

const SHORT_COMMIT_CHARS: usize = 10;
const RETRY_AFTER_SHORTAGE: Duration = Duration::from_secs(10);
/// `--keep` then takes a shortage for a failure, which tells a person.
const MAX_RETRIES: u32 = 30;

/// Why a restore was not done, or not finished.
#[derive(Debug, thiserror::Error)]
#[error("{why}")]
struct NotRestored {
    why: String,
    is_shortage: bool,
}

impl NotRestored {
    fn for_now(why: impl ToString) -> Self {
        Self { why: why.to_string(), is_shortage: true }
    }
}

impl Service {
    pub(crate) async fn restore(
        self: &Rc<Self>,
        caller: &Caller,
        goal: Goal,
        point: RestorePoint,
        dry_run: bool,
    ) -> Result<RestoreView> {
        let id = goal.id;
        let may_restore = |engine: &Engine| engine.may_restore(caller, engine.open_goal(id).unwrap_or(&goal));
        self.engine(may_restore)?;
        let (turn, snapshot) = self.restore_point(&goal, point)?;
        if let Some(agent) = self.agent_at_work(&goal).await {
            return Err(Error::Failed(format!(
                "{agent} is in a turn in that folder; wait for the turn to end or interrupt it, and then try again"
            )));
        }
        let is_borrowed = turn == Some(0) && goal.spec.folder.is_some();
        let stands_for = if is_borrowed { goal.measures.last.measure.snapshot.clone() } else { None };
        let choice = Choice { snapshot: snapshot.clone(), stands_for, dry_run };
        let restored = self.restore_files(&goal, choice, may_restore).await.map_err(Error::cannot("restore"))?;
        if !dry_run {
            self.control(caller, id, |engine, extras| {
                extras.restore = Some(RestoreMark::Finished(id));
                extras.snapshot = Some((id, snapshot.clone()));
                engine.restored(id, snapshot);
                Ok(())
            })?;
        }
        Ok(view(id, turn, dry_run, restored))
    }

    /// Carries out a restore that the core has asked for.
    pub(crate) async fn keep_best(self: Rc<Self>, id: GoalId, round: RoundNumber, snapshot: SnapshotId) {
        let Some(goal) = self.engine(|engine| engine.open_goal(id).cloned()) else { return };
        let mut retries = 0;
        let result = loop {
            if let Some(agent) = self.agent_at_work(&goal).await {
                break Err(RestoreFailure::Skipped(format!("{agent} is in a turn in that folder")));
            }
            let choice = Choice { snapshot: snapshot.clone(), stands_for: None, dry_run: false };
            match self.restore_files(&goal, choice, |_| Ok(())).await {
                Err(error) if error.is_shortage && retries < MAX_RETRIES => {
                    tracing::warn!(goal = %id, "{id}: its best files cannot be put back for now: {error}");
                    retries += 1;
                    sleep(RETRY_AFTER_SHORTAGE).await;
                }
                result => break result.map_err(|error| RestoreFailure::Failed(error.why)),
            }
        };
        // A failure to save is logged by the step, and the restore runs again afterwards.
        let _ = self.step(|engine, extras| {
            if result.is_ok() {
                extras.restore = Some(RestoreMark::Finished(id));
            }
            let left_alone = |restored: Restored| restored.left_alone.iter().map(|(path, _)| text(path)).collect();
            engine.restore_ended(id, round, result.map(left_alone));
        });
    }

    /// An agent that is in a turn in the goal's folder, or in one inside it.
    async fn agent_at_work(&self, goal: &Goal) -> Option<AgentId> {
        let is_busy = |agent: &Candidate| matches!(agent.state, AgentState::Busy | AgentState::Approval);
        let works_in = |agent: Candidate| {
            let of_goal = match agent.goal {
                Some(open) => self.engine(|engine| engine.open_goal(open)?.spec.folder.clone()),
                None if goal.agent.as_ref() == Some(&agent.id) => goal.spec.folder.clone(),
                None => None,
            };
            Some((agent.id, PathBuf::from(of_goal.or(agent.folder)?)))
        };
        let busy: Vec<(AgentId, PathBuf)> =
            self.agents().await.into_iter().filter(is_busy).filter_map(works_in).collect();
        let folder = PathBuf::from(goal.folder.as_ref()?);
        let paths = busy.iter().map(|(_, path)| path.clone()).chain([folder.clone()]).collect();
        let real = self.folders.real_paths(paths).await;
        busy.into_iter().find(|(_, path)| real[path].starts_with(&real[&folder])).map(|(agent, _)| agent)
    }

    /// `may_go_on` is asked again at the last moment. If this future is dropped before then, no file changes.
    async fn restore_files(
        self: &Rc<Self>,
        goal: &Goal,
        choice: Choice,
        may_go_on: impl Fn(&Engine) -> Result<(), Refusal>,
    ) -> Result<Restored, NotRestored> {
        let unknown = || NotRestored { why: "the goal's folder is not known".into(), is_shortage: false };
        let folder = goal.folder.clone().ok_or_else(unknown)?;
        // A restore that hung would keep all others from running.
        self.folders.require_answer(Path::new(&folder)).await.map_err(NotRestored::for_now)?;
        let (snapshots, goal_dir) = (self.snapshots.clone(), self.home.goal_folder(goal.id));
        let only_restore = self.restoring.clone().lock_owned().await;
        let (tell_present, present) = oneshot::channel();
        let (answer, answered) = mpsc::channel();
        let work = on_thread(move || {
            let _only_restore = only_restore;
            let restored = Folder::new(Path::new(&folder), &goal_dir, &snapshots).restore(&choice, |present| {
                let called_off = || "it was called off".to_owned();
                tell_present.send(present.to_owned()).map_err(|_| called_off())?;
                answered.recv().map_err(|_| called_off())?
            });
            restored.map_err(|error| NotRestored { why: error.to_string(), is_shortage: shortage::take().is_some() })
        });
        let save_for_undo = async {
            let Ok(present) = present.await else { return };
            let saved = self.engine(may_go_on).map_err(Error::from);
            let saved =
                saved.and_then(|()| self.step(|_, extras| extras.restore = Some(RestoreMark::Begun(goal.id, present))));
            crash::point("before-restore");
            // The thread waits for this answer, so it is there to take it.
            let _ = answer.send(saved.map_err(|error| error.to_string()));
        };
        let (restored, ()) = tokio::join!(work, save_for_undo);
        crash::point("after-restore");
        restored.map_err(NotRestored::for_now)?
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}

fn view(goal: GoalId, turn: Option<u32>, dry_run: bool, restored: Restored) -> RestoreView {
    let paths = |had_file: bool, has_file: bool| -> Vec<String> {
        let fits = |change: &&Change| (change.old.is_some(), change.new.is_some()) == (had_file, has_file);
        restored.changes.iter().filter(fits).map(|change| text(&change.path)).collect()
    };
    let head_moved = restored.head_moved.as_ref().map(|(then, now)| {
        format!(
            "HEAD has moved since then, from {then:.SHORT_COMMIT_CHARS$} to {now:.SHORT_COMMIT_CHARS$}; \
             the commits stay, so `git status` shows the restore as changes"
        )
    });
    let left_alone = restored.left_alone.iter();
    RestoreView {
        goal,
        turn,
        folder: text(&restored.folder),
        dry_run,
        changed: paths(true, true),
        created: paths(false, true),
        removed: paths(true, false),
        left_alone: left_alone.map(|(path, why)| LeftAloneView { path: text(path), reason: why.to_string() }).collect(),
        warnings: head_moved.into_iter().chain(restored.unrecorded).collect(),
    }
}
