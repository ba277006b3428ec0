//! Runs the stages of one round, in the order that the core gives. Every call blocks.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use lookout_check::{Cancel, Ending, Error, Job, Sandbox, Standby};
use lookout_core::{
    Changes, CheckEnd, CheckRun, CheckSummary, Files, Plan, Round, RoundError, RoundFault, Stage, StageResult,
};
use lookout_workspace::{
    Deadline, Index, private, protect,
    walk::{self, Listing, Scope, WALK_TIME},
};

use crate::{Baseline, OutputDigest, logs::RoundLog, test_files};

/// For hashing the files that changed. The rest are known by their size and times alone.
const HASH_TIME: Duration = Duration::from_secs(2);
/// In a larger workspace, what a check wrote is told by its time stamps in the next round. That halves the cost.
const MAX_FILES_WALKED_TWICE: usize = 10_000;
const DOCUMENT: &str = "goal.md";

/// What a round needs besides its plan.
pub struct Setting {
    pub goal_dir: PathBuf,
    pub lock: PathBuf,
    pub tag: String,
    pub env: BTreeMap<String, String>,
    pub baseline: Option<Baseline>,
    pub sandbox: Sandbox,
}

/// A round that was not cancelled.
pub struct Done {
    pub result: Result<Round, RoundError>,
    /// Taken before the checks if the setting had none. It protects no files.
    pub new_baseline: Option<Baseline>,
}

/// `None` if cancelled. The next round then sees this one's changes too.
pub fn run(plan: &Plan, setting: &Setting, cancel: &Cancel) -> Option<Done> {
    let is_cancelled = || cancel.is_cancelled();
    let mut runner = Runner {
        plan,
        setting,
        cancel,
        is_cancelled: &is_cancelled,
        began: SystemTime::now(),
        listing: None,
        index: None,
        new_baseline: None,
    };
    let result = match runner.run_stages() {
        Ok(round) => Ok(round),
        Err(Halt::Failed(error)) => Err(error),
        Err(Halt::Cancelled) => return None,
    };
    Some(Done { result, new_baseline: runner.new_baseline })
}

/// Why a round stopped before its last stage.
enum Halt {
    Cancelled,
    Failed(RoundError),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        let fault = match error {
            Error::FolderGone(_) => RoundFault::FolderGone,
            Error::ProgramMissing(_) => RoundFault::ProgramMissing,
            Error::Sandbox(_) => RoundFault::SandboxUnavailable,
            Error::System(_) => RoundFault::NoProcess,
        };
        Self::Failed(fault.because(error))
    }
}

/// A round that is under way, with what its earlier stages left for later ones.
struct Runner<'a> {
    plan: &'a Plan,
    setting: &'a Setting,
    cancel: &'a Cancel,
    is_cancelled: &'a (dyn Fn() -> bool + Sync),
    began: SystemTime,
    listing: Option<Listing>,
    index: Option<Index>,
    new_baseline: Option<Baseline>,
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
            round.stages.push(match stage {
                Stage::Document => self.write_document()?,
                Stage::Files => self.look_at_files()?,
                Stage::Tampering => self.look_for_tampering()?,
                Stage::Protected => self.compare_protected()?,
                Stage::Checks => self.run_checks()?,
            });
            self.stop_if_cancelled()?;
        }
        if let Some(Err(error)) = self.index.as_ref().map(|index| index.save(goal_dir)) {
            tracing::warn!("cannot save the index of files in {}: {error}", goal_dir.display());
        }
        Ok(round)
    }

    fn cannot_write(&self, error: &io::Error) -> Halt {
        Halt::Failed(RoundFault::OwnFiles.because(format!("{}: {error}", self.setting.goal_dir.display())))
    }

    fn folder(&self) -> Result<&Path, Halt> {
        let unknown = || Halt::Failed(RoundFault::FolderUnknown.because("the host has not said where the agent works"));
        self.plan.folder.as_deref().map(Path::new).ok_or_else(unknown)
    }

    /// The folder, without symbolic links if it exists.
    fn root(&self) -> Result<PathBuf, Halt> {
        let folder = self.folder()?;
        Ok(folder.canonicalize().unwrap_or_else(|_| folder.into()))
    }

    fn write_document(&self) -> Result<StageResult, Halt> {
        let path = self.setting.goal_dir.join(DOCUMENT);
        let text = self.plan.document.as_deref().unwrap_or_default();
        let written = private::create_file(&path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(|error| self.cannot_write(&error))?;
        Ok(StageResult::Document { path: path.to_string_lossy().into() })
    }

    fn look_at_files(&mut self) -> Result<StageResult, Halt> {
        self.listing = self.list(&self.root()?);
        let Some(listing) = &self.listing else { return Ok(StageResult::Files(None)) };
        let stored = Index::load(&self.setting.goal_dir);
        let has_earlier_look = stored.is_some();
        let mut index = stored.unwrap_or_else(|| Index::first(listing, self.deadline(HASH_TIME)));
        let found = index.credit_to_agent(listing, self.deadline(HASH_TIME));
        self.index = Some(index);
        let changes = Changes { changed: found.changed, names: found.names, deleted: found.deleted };
        Ok(StageResult::Files(Some(Files { state: found.state, changes: has_earlier_look.then_some(changes) })))
    }

    fn look_for_tampering(&mut self) -> Result<StageResult, Halt> {
        let root = self.root()?;
        if let Some(baseline) = &self.setting.baseline {
            return Ok(StageResult::Tampering(baseline.tampering(&root, self.listing.as_ref())));
        }
        if root.is_dir() {
            self.new_baseline = Some(Baseline::take(&root, self.listing.as_ref(), &self.plan.checks));
        }
        Ok(StageResult::Tampering(Vec::new()))
    }

    fn compare_protected(&self) -> Result<StageResult, Halt> {
        let Some(baseline) = &self.setting.baseline else { return Ok(StageResult::Protected(Vec::new())) };
        Ok(StageResult::Protected(protect::violated(&self.root()?, &baseline.protected).into_iter().collect()))
    }

    fn run_checks(&mut self) -> Result<StageResult, Halt> {
        let mut log = RoundLog::create(&self.setting.goal_dir, self.plan.round);
        let result = self.run_until_one_fails(&mut log);
        log.finish();
        let result = result?;
        if let Some(mut index) = self.index.take() {
            let listing = if index.file_count() <= MAX_FILES_WALKED_TWICE { self.list(&self.root()?) } else { None };
            match listing {
                Some(listing) => index.absorb(&listing, self.deadline(HASH_TIME)),
                None => index.absorb_later(self.began),
            }
            self.index = Some(index);
        }
        Ok(result)
    }

    fn run_until_one_fails(&self, log: &mut RoundLog) -> Result<StageResult, Halt> {
        let mut idle_runners = BTreeSet::new();
        let (mut index, mut repeat) = (0, 0);
        loop {
            self.stop_if_cancelled()?;
            let (summary, digest) = self.run_check(&self.plan.checks[index], log)?;
            let output = digest.finish();
            let last = CheckRun { index, repeat, summary, output };
            if last.passed() {
                idle_runners.extend(last.output.tests.iter().flat_map(|tests| tests.idle_runners.clone()));
            }
            index = (index + 1) % self.plan.checks.len();
            repeat += u32::from(index == 0);
            if !last.passed() || repeat >= self.plan.repeats {
                return Ok(StageResult::Checks { last, idle_runners: idle_runners.into_iter().collect() });
            }
        }
    }

    fn run_check(&self, script: &str, log: &mut RoundLog) -> Result<(CheckSummary, OutputDigest), Halt> {
        let job = Job {
            script: script.into(),
            folder: self.folder()?.into(),
            env: self.setting.env.clone(),
            stdin: None,
            timeout: self.plan.timeout,
            sandbox: self.setting.sandbox.clone(),
            lock: Some(self.setting.lock.clone()),
        };
        let keeper = Standby::start(Some(&self.setting.tag))?;
        log.line(&format!("$ {script}"));
        let mut digest = OutputDigest::default();
        let finished = keeper.run(&job, self.cancel, &mut |bytes| {
            log.write(bytes);
            digest.push_bytes(bytes);
        });
        let finished = finished.inspect_err(|error| log.line(&format!("[lookout: {error}]")))?;
        log.note_ending(&finished);
        let end = match finished.ending {
            Ending::Exited(code) => CheckEnd::Exited(code),
            Ending::Signalled(signal) => CheckEnd::Signalled(signal),
            Ending::TimedOut => CheckEnd::TimedOut,
            Ending::Cancelled => return Err(Halt::Cancelled),
        };
        Ok((CheckSummary { end, took: finished.took, log: log.path().to_string_lossy().into() }, digest))
    }

    fn list(&self, root: &Path) -> Option<Listing> {
        let scope = Scope {
            skip: &own_folders(&self.setting.goal_dir),
            with_ignored: false,
            pick: Some(test_files::may_configure_runner),
        };
        walk::list(root, scope, self.deadline(WALK_TIME))
    }

    fn deadline(&self, time: Duration) -> Deadline<'_> {
        Deadline::after(time).or_when(self.is_cancelled)
    }

    fn stop_if_cancelled(&self) -> Result<(), Halt> {
        if self.cancel.is_cancelled() { Err(Halt::Cancelled) } else { Ok(()) }
    }
}

/// The goal's folder, that of all goals, and lookout's home. Any of them may lie inside a workspace.
pub(crate) fn own_folders(goal_dir: &Path) -> Vec<PathBuf> {
    goal_dir.ancestors().take(3).filter_map(|folder| folder.canonicalize().ok()).collect()
}
