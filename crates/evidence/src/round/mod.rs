//! Runs the stages of one round, in the order that the core gives. Every call blocks.

mod commands;
mod diff;
mod files;
mod heartbeat;
mod identity;
mod verify;
mod views;

use std::{
    cell::OnceCell,
    collections::BTreeMap,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use lookout_check::{Cancel, Error, Keepers, Sandbox, Shortage};
use lookout_core::{Plan, Round, RoundError, RoundFault, Stage, StageResult};
use lookout_workspace::{
    Deadline, Index, private, protect, shortage,
    snapshot::{Recorded, Snapshots},
    walk::Listing,
};

use self::identity::FolderIdentity;
pub use self::{heartbeat::Heartbeat, views::ScratchKind};
use crate::{Baseline, Folder, access, comparison::Comparison, logs::RoundLog};

const DOCUMENT: &str = "goal.md";

/// What a round needs besides its plan.
pub struct Setting {
    pub goal_dir: PathBuf,
    /// Apart from the other logs, whose folder the agent is told of.
    pub hidden_log: PathBuf,
    pub lock: PathBuf,
    pub keepers: Arc<Keepers>,
    pub env: BTreeMap<String, String>,
    pub baseline: Option<Baseline>,
    pub sandbox: Sandbox,
    pub snapshots: Arc<Snapshots>,
    pub scratch: ScratchKind,
    pub judge_sees_diff: bool,
    pub heartbeat: Arc<Heartbeat>,
}

/// A round that was not cancelled.
pub struct Done {
    pub result: Result<Round, RoundError>,
    /// Keep this until the result has been saved, or a collection could take the snapshot.
    pub snapshot: Option<Recorded>,
    pub log_bytes: u64,
}

/// `None` if cancelled. The next round then sees this one's changes too.
pub fn run(plan: &Plan, setting: &Setting, cancel: &Cancel) -> Option<Done> {
    // All long work asks this now and then, which shows that it is not stuck.
    let is_cancelled = || {
        setting.heartbeat.beat();
        cancel.is_cancelled()
    };
    let mut runner = Runner {
        plan,
        setting,
        cancel,
        is_cancelled: &is_cancelled,
        began: SystemTime::now(),
        folder: plan.folder.as_deref().map(|path| Folder::new(Path::new(path), &setting.goal_dir, &setting.snapshots)),
        identity: plan.folder.as_deref().map(|path| FolderIdentity::of(Path::new(path))),
        log: None,
        snapshot: None,
        listing: None,
        index: None,
        comparison: OnceCell::new(),
        has_run_commands: false,
    };
    let result = runner.run_stages();
    let log_bytes = runner.log.map_or(0, RoundLog::finish);
    let result = match result {
        Ok(round) => Ok(round),
        Err(Halt::Failed(error)) => Err(error),
        Err(Halt::Cancelled) => return None,
    };
    Some(Done { result, snapshot: runner.snapshot, log_bytes })
}

/// Why a round stopped before its last stage.
enum Halt {
    Cancelled,
    Failed(RoundError),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(cannot_start(&error))
    }
}

pub(crate) fn cannot_start(error: &Error) -> RoundError {
    let fault = match error {
        Error::FolderGone(_) => RoundFault::FolderGone,
        Error::FolderFails(..) => RoundFault::FolderHangs,
        Error::ProgramMissing(_) => RoundFault::ProgramMissing,
        Error::Sandbox(_) | Error::NoOverlay(_) => RoundFault::SandboxUnavailable,
        Error::System(_) => RoundFault::NoProcess,
    };
    fault.because(error)
}

pub(crate) fn fault_of(shortage: Shortage) -> RoundFault {
    match shortage {
        Shortage::Resources => RoundFault::NoProcess,
        Shortage::DiskSpace => RoundFault::OwnFiles,
        Shortage::FileSystem => RoundFault::FolderHangs,
    }
}

/// What was read during a shortage is no evidence, so the round has to run again.
fn stop_if_short() -> Result<(), Halt> {
    match shortage::take() {
        Some(noted) => Err(Halt::Failed(fault_of(noted.shortage).because(noted))),
        None => Ok(()),
    }
}

/// A round that is under way, with what its earlier stages left for later ones.
struct Runner<'a> {
    plan: &'a Plan,
    setting: &'a Setting,
    cancel: &'a Cancel,
    is_cancelled: &'a (dyn Fn() -> bool + Sync),
    began: SystemTime,
    folder: Option<Folder<'a>>,
    identity: Option<FolderIdentity>,
    /// Made when the first command runs.
    log: Option<RoundLog>,
    snapshot: Option<Recorded>,
    listing: Option<Listing>,
    index: Option<Index>,
    comparison: OnceCell<Comparison<'a>>,
    has_run_commands: bool,
}

impl Runner<'_> {
    fn run_stages(&mut self) -> Result<Round, Halt> {
        let goal_dir = &self.setting.goal_dir;
        private::create_folder(goal_dir).map_err(|error| self.cannot_write(&error))?;
        if let Some(locks) = self.setting.lock.parent() {
            private::create_folder(locks).map_err(|error| self.cannot_write(&error))?;
        }
        let mut round = Round::default();
        for stage in self.plan.stages() {
            if !self.plan.needs(stage, &round) {
                continue;
            }
            let result = match stage {
                Stage::Document => self.write_document(),
                Stage::Access => self.prove_access(),
                Stage::Snapshot => self.take_snapshot(),
                Stage::Files => Ok(self.look_at_files()),
                Stage::Tampering => self.look_for_tampering(),
                Stage::Protected => self.compare_protected(),
                Stage::Checks => self.run_list(&self.plan.spec.checks).map(StageResult::Checks),
                Stage::Gates => self.run_list(&self.plan.spec.gates).map(StageResult::Gates),
                Stage::Score => self.measure_score(),
                Stage::Verification => self.verify(&round),
                Stage::HiddenChecks => self.run_hidden_checks(),
                Stage::Diff => self.write_diff(),
                Stage::Unchanged => self.compare_with_base(),
            };
            self.stop_if_cancelled()?;
            stop_if_short()?;
            round.stages.push(result?);
        }
        self.save_index();
        self.stop_if_cancelled()?;
        Ok(round)
    }

    fn cannot_write(&self, error: &io::Error) -> Halt {
        Halt::Failed(RoundFault::OwnFiles.because(format!("{}: {error}", self.setting.goal_dir.display())))
    }

    fn folder(&self) -> Result<&Folder<'_>, Halt> {
        let unknown = || Halt::Failed(RoundFault::FolderUnknown.because("the host has not said where the agent works"));
        self.folder.as_ref().ok_or_else(unknown)
    }

    fn write_document(&self) -> Result<StageResult, Halt> {
        let path = self.setting.goal_dir.join(DOCUMENT);
        let text = self.plan.document.as_deref().unwrap_or_default();
        let written = private::create_file(&path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(|error| self.cannot_write(&error))?;
        Ok(StageResult::Document { path: path.to_string_lossy().into() })
    }

    fn prove_access(&self) -> Result<StageResult, Halt> {
        let Setting { sandbox, keepers, .. } = self.setting;
        access::prove(&self.folder()?.root, sandbox.clone(), keepers, self.cancel).map_err(Halt::Failed)?;
        Ok(StageResult::Access)
    }

    fn look_for_tampering(&self) -> Result<StageResult, Halt> {
        let root = &self.folder()?.root;
        let baseline = self.setting.baseline.as_ref().filter(|baseline| baseline.watches_files());
        Ok(StageResult::Tampering(baseline.map(|baseline| baseline.tampering(root, self.listing.as_ref()))))
    }

    fn compare_protected(&self) -> Result<StageResult, Halt> {
        let Some(baseline) = &self.setting.baseline else { return Ok(StageResult::Protected(Vec::new())) };
        Ok(StageResult::Protected(protect::violated(&self.folder()?.root, &baseline.protected).into_iter().collect()))
    }

    fn deadline(&self, time: Duration) -> Deadline<'_> {
        Deadline::after(time).or_when(self.is_cancelled)
    }

    fn stop_if_cancelled(&self) -> Result<(), Halt> {
        if (self.is_cancelled)() { Err(Halt::Cancelled) } else { Ok(()) }
    }
}
