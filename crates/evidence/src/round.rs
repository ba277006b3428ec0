//! Carries out one round of checks, and gathers the evidence that the goal rules weigh. Every call blocks.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use lookout_check::{Cancel, Ending, Error, Job, Lines, Sandbox, Standby};
use lookout_core::{CheckEnd, CheckRun, CheckSummary, Evidence, Files, OutputDigest, Plan, RoundResult, Spec, trust};
use lookout_workspace::{
    Changes, Deadline, Index, private, protect,
    walk::{self, Listing, Scope, WALK_TIME},
};

use crate::{Baseline, logs::RoundLog};

/// For hashing the files that changed. The rest are known by their size and times alone.
const HASH_TIME: Duration = Duration::from_secs(2);
/// The same for all files, while `set` waits.
const SURVEY_HASH_TIME: Duration = Duration::from_millis(300);
/// In a larger workspace, what a check wrote is told by its time stamps in the next round. That halves the cost.
const MAX_FILES_WALKED_TWICE: usize = 10_000;
const DOCUMENT: &str = "goal.md";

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
        Scope { pick: Some(trust::may_configure_runner), ..Scope::default() },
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

/// What a round needs besides its plan.
pub struct Setting {
    pub goal_dir: PathBuf,
    pub lock: PathBuf,
    pub tag: String,
    pub env: BTreeMap<String, String>,
    pub baseline: Option<Baseline>,
    pub sandbox: Sandbox,
}

pub struct Done {
    /// The first line of an error holds only lookout's own words. Details follow on a second.
    pub result: RoundResult,
    /// Taken before the checks if the setting had none. It protects no files.
    pub new_baseline: Option<Baseline>,
}

/// `None` if cancelled. The next round then sees this one's changes too.
pub fn run(plan: &Plan, setting: Setting, cancel: &Cancel) -> Option<Done> {
    let is_cancelled = || cancel.is_cancelled();
    let mut round = Round { plan, setting: &setting, cancel, is_cancelled: &is_cancelled, new_baseline: None };
    let result = match round.gather() {
        Ok(evidence) => Ok(evidence),
        Err(Halt::Broken(why)) => Err(why),
        Err(Halt::Cancelled) => return None,
    };
    Some(Done { result, new_baseline: round.new_baseline })
}

enum Halt {
    Cancelled,
    Broken(String),
}

impl Halt {
    fn cannot_start(why: &str, details: impl ToString) -> Self {
        Self::Broken(format!("its check cannot start: {why}\n{}", details.to_string().replace('\n', " ")))
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        let why = match error {
            Error::FolderGone(_) => "its folder is gone",
            Error::ProgramMissing(_) => "the program that it names is not on its PATH",
            Error::Sandbox(_) => "its sandbox cannot be enforced",
            Error::System(_) => "lookout could not start a process for it",
        };
        Self::cannot_start(why, error)
    }
}

struct Round<'a> {
    plan: &'a Plan,
    setting: &'a Setting,
    cancel: &'a Cancel,
    is_cancelled: &'a (dyn Fn() -> bool + Sync),
    new_baseline: Option<Baseline>,
}

impl Round<'_> {
    fn gather(&mut self) -> Result<Evidence, Halt> {
        let (plan, goal_dir) = (self.plan, &self.setting.goal_dir);
        let standby = (!plan.checks.is_empty()).then(|| Standby::start(Some(&self.setting.tag))).transpose()?;
        let document = self.prepare().map_err(|error| {
            Halt::cannot_start("lookout cannot write its own files", format!("{}: {error}", goal_dir.display()))
        })?;
        let mut evidence = Evidence { document, ..Evidence::default() };
        let Some(folder) = plan.folder.as_deref().map(Path::new) else {
            return match plan.checks.as_slice() {
                [] => Ok(evidence),
                _ => Err(Halt::cannot_start("its folder is not known", "the host has not said where the agent works")),
            };
        };
        let root = folder.canonicalize().unwrap_or_else(|_| folder.into());
        let began = SystemTime::now();
        let listing = self.list(&root);
        self.go_on()?;

        if self.setting.baseline.is_none() && root.is_dir() {
            self.new_baseline = Some(Baseline::take(&root, listing.as_ref(), &plan.checks));
        }
        let baseline = self.setting.baseline.as_ref();
        let violated = || baseline.map(|baseline| protect::violated(&root, &baseline.protected)).unwrap_or_default();
        let mut violations: BTreeSet<String> = violated();
        // Before the checks, because a changed script could put itself back.
        evidence.tampering = baseline.map(|it| it.tampering(&root, listing.as_ref())).unwrap_or_default();

        let stored = listing.as_ref().and_then(|_| Index::load(goal_dir));
        let history_known = stored.is_some();
        let mut index = listing.map(|listing| {
            let mut index = stored.unwrap_or_else(|| Index::first(&listing, self.deadline(HASH_TIME)));
            let Changes { state, changed, names, deleted } = index.credit_to_agent(&listing, self.deadline(HASH_TIME));
            evidence.files = Some(Files { state, changed, names, deleted });
            index
        });

        if !plan.checks.is_empty() {
            let mut log = RoundLog::create(goal_dir, plan.run);
            let checked = self.run_checks(standby, folder, &mut log, &mut evidence);
            log.finish();
            checked?;
            violations.extend(violated());
        }
        evidence.violated = violations.into_iter().collect();
        let passed = evidence.violated.is_empty() && evidence.check.as_ref().is_none_or(|it| it.summary.end.passed());
        if passed && !history_known {
            // A failure needs the state to compare with later ones. A judge must not be told that nothing changed.
            evidence.files = None;
        }
        if let Some(index) = &mut index
            && evidence.check.is_some()
        {
            match (index.file_count() <= MAX_FILES_WALKED_TWICE).then(|| self.list(&root)).flatten() {
                Some(listing) => index.absorb(&listing, self.deadline(HASH_TIME)),
                None => index.absorb_later(began),
            }
        }
        self.go_on()?;
        if let Some(Err(error)) = index.map(|index| index.save(goal_dir)) {
            tracing::warn!("cannot save the index of files in {}: {error}", goal_dir.display());
        }
        Ok(evidence)
    }

    /// Returns the path of the plan's document.
    fn prepare(&self) -> io::Result<Option<String>> {
        private::create_folder(&self.setting.goal_dir)?;
        self.setting.lock.parent().map_or(Ok(()), private::create_folder)?;
        let Some(document) = &self.plan.document else { return Ok(None) };
        let path = self.setting.goal_dir.join(DOCUMENT);
        private::create_file(&path)?.write_all(document.as_bytes())?;
        Ok(Some(path.to_string_lossy().into()))
    }

    fn run_checks(
        &self,
        mut standby: Option<Standby>,
        folder: &Path,
        log: &mut RoundLog,
        evidence: &mut Evidence,
    ) -> Result<(), Halt> {
        for repeat in 0..self.plan.repeats.max(1) {
            for (index, script) in self.plan.checks.iter().enumerate() {
                self.go_on()?;
                let keeper = standby.take().map_or_else(|| Standby::start(Some(&self.setting.tag)), Ok)?;
                let (summary, digest) = self.run_check(keeper, script, folder, log)?;
                let (output, idle_runners) = digest.finish();
                let passed = summary.end.passed();
                evidence.check = Some(CheckRun { index, repeat, summary, output });
                if !passed {
                    return Ok(());
                }
                evidence.idle_runners.extend(idle_runners);
                evidence.idle_runners.sort();
                evidence.idle_runners.dedup();
            }
        }
        Ok(())
    }

    fn run_check(
        &self,
        keeper: Standby,
        script: &str,
        folder: &Path,
        log: &mut RoundLog,
    ) -> Result<(CheckSummary, OutputDigest), Halt> {
        let job = Job {
            script: script.into(),
            folder: folder.into(),
            env: self.setting.env.clone(),
            stdin: None,
            timeout: Duration::from_millis(self.plan.timeout),
            sandbox: self.setting.sandbox.clone(),
            lock: Some(self.setting.lock.clone()),
        };
        log.line(&format!("$ {script}"));
        let (mut lines, mut digest) = (Lines::default(), OutputDigest::default());
        let finished = keeper.run(&job, self.cancel, &mut |bytes| {
            log.write(bytes);
            lines.push(bytes, &mut |line| digest.push(line));
        });
        lines.finish(&mut |line| digest.push(line));
        let finished = finished.inspect_err(|error| log.line(&format!("[lookout: {error}]")))?;
        log.note_ending(&finished);
        let end = match finished.ending {
            Ending::Exited(code) => CheckEnd::Exited(code),
            Ending::Signalled(signal) => CheckEnd::Signalled(signal),
            Ending::TimedOut => CheckEnd::TimedOut,
            Ending::Cancelled => return Err(Halt::Cancelled),
        };
        let took = finished.took.as_millis().try_into().unwrap_or(u64::MAX);
        Ok((CheckSummary { end, took, log: log.path().to_string_lossy().into() }, digest))
    }

    fn list(&self, root: &Path) -> Option<Listing> {
        let scope = Scope {
            skip: &own_folders(&self.setting.goal_dir),
            with_ignored: false,
            pick: Some(trust::may_configure_runner),
        };
        walk::list(root, scope, self.deadline(WALK_TIME))
    }

    fn deadline(&self, time: Duration) -> Deadline<'_> {
        Deadline::after(time).or_when(self.is_cancelled)
    }

    fn go_on(&self) -> Result<(), Halt> {
        if self.cancel.is_cancelled() { Err(Halt::Cancelled) } else { Ok(()) }
    }
}

/// The goal's folder, that of all goals, and lookout's home. Any of them may lie inside a workspace.
pub(crate) fn own_folders(goal_dir: &Path) -> Vec<PathBuf> {
    goal_dir.ancestors().take(3).filter_map(|folder| folder.canonicalize().ok()).collect()
}
