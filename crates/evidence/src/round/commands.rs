//! The stages that run the goal's commands: its checks, its gates, its score and its hidden checks.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use lookout_check::{Ending, Job, Lines, Pipes};
use lookout_core::{CheckEnd, CheckRun, CheckSummary, RunResult, Runs, Score, StageResult, TestResults};
use lookout_workspace::{glob::Glob, shortage, walk::WALK_TIME};

use super::{FolderIdentity, Halt, Runner};
use crate::{OutputDigest, ScoreReader, add_results, junit, logs::RoundLog};

/// The files that `--junit` matches, each with a number that changes when it is written.
type Reports = BTreeMap<PathBuf, u64>;

/// What the JUnit files gave after one command, or why they gave nothing.
type Reported = Result<TestResults, String>;

impl Runner<'_> {
    /// Runs commands in order until one fails, and all of that as often as the plan says.
    pub(super) fn run_list(&mut self, commands: &[String]) -> Result<Box<Runs>, Halt> {
        let (mut index, mut repeat) = (0, 0);
        let (mut each, mut reports) = (Vec::new(), Vec::new());
        let last = loop {
            self.stop_if_cancelled()?;
            if index == 0 {
                // Each time through the list runs the same tests, so only the latest time counts.
                each.clear();
                reports.clear();
            }
            let command = &commands[index];
            let root = self.folder()?.root.clone();
            let (run, reported) = self.run_check(command, &self.job(command)?, &root)?;
            each.push(RunResult::new(command, &run));
            reports.extend(reported);
            let run = CheckRun { index, repeat, ..run };
            index = (index + 1) % commands.len();
            repeat += u32::from(index == 0);
            if !run.passed() || repeat >= self.plan.repeats() {
                break run;
            }
        };
        // An output may tell of the same tests as the files, and they must not count twice.
        let reported = reports.iter().flatten().fold(None, |sum, tests| add_results(sum, Some(tests.clone())));
        let junit_fault = if reported.is_some() { None } else { reports.pop().and_then(Result::err) };
        if let Some(fault) = &junit_fault {
            self.log().line(&format!("[lookout: --junit gave no results: {fault}]"));
        }
        let tests = reported.or_else(|| each.iter().fold(None, |sum, run| add_results(sum, run.tests.clone())));
        Ok(Box::new(Runs { last, each, tests, junit_fault }))
    }

    /// Nothing of a hidden check may be in the round's log, or in an error: the agent can read both.
    pub(super) fn run_hidden_checks(&mut self) -> Result<StageResult, Halt> {
        let visible_log = self.log.replace(RoundLog::at(self.setting.hidden_log.clone()));
        let runs = self.run_list(&self.plan.spec.hidden_checks);
        if let Some(hidden_log) = std::mem::replace(&mut self.log, visible_log) {
            hidden_log.finish();
        }
        match runs {
            Ok(runs) => Ok(StageResult::HiddenChecks(runs)),
            Err(Halt::Cancelled) => Err(Halt::Cancelled),
            Err(Halt::Failed(error)) => Err(Halt::Failed(
                error.fault.because("it is a hidden check; a person can read why with `lookout logs GOAL --hidden`"),
            )),
        }
    }

    /// Runs a check, and reads the JUnit files that it writes under `written`. Those replace the results in its output.
    pub(super) fn run_check(
        &mut self,
        command: &str,
        job: &Job,
        written: &Path,
    ) -> Result<(CheckRun, Option<Reported>), Halt> {
        let glob = self.plan.spec.junit.as_deref();
        let old_reports = glob.map(|glob| self.find_reports(glob, written));
        let mut run = self.run_job(command, job, &mut |_| ())?;
        let reported = glob.zip(old_reports).map(|(glob, old)| self.read_new_reports(glob, written, &old?));
        if let Some(Ok(tests)) = &reported {
            run.output.tests = Some(tests.clone());
        }
        run.exit_decides = self.plan.trusts_exit_codes()
            || run.contradicts_its_exit() && self.parts_of(command)?.traits().is_about_failing;
        if run.contradicts_its_exit() && !run.exit_decides {
            self.log().line("[lookout: it exited 0, but its test runner reported failures]");
        }
        Ok((run, reported))
    }

    fn find_reports(&self, glob: &str, root: &Path) -> Result<Reports, String> {
        let found = Glob::new(glob).map_err(|error| error.to_string())?.find(root, self.deadline(WALK_TIME));
        found.ok_or_else(|| {
            format!("the search for {glob} took too long; begin it with the folder that holds the files")
        })
    }

    fn read_new_reports(&self, glob: &str, root: &Path, old: &Reports) -> Reported {
        let written = self.find_reports(glob, root)?.into_iter().filter(|(path, now)| old.get(path) != Some(now));
        let written: Vec<PathBuf> = written.map(|(path, _)| path).collect();
        if written.is_empty() {
            return Err(format!("the check wrote no file that matches {glob}"));
        }
        let tests = junit::read(&written).map_err(|error| error.to_string());
        tests.inspect_err(|why| shortage::note_complaint(why))?.ok_or_else(|| format!("{glob} holds no JUnit report"))
    }

    pub(super) fn measure_score(&mut self) -> Result<StageResult, Halt> {
        let command = self.plan.spec.scoring.as_ref().map_or("", |scoring| &scoring.command);
        let (mut lines, mut reader) = (Lines::default(), ScoreReader::default());
        let run =
            self.run_job(command, &self.job(command)?, &mut |bytes| lines.push(bytes, &mut |line| reader.push(line)))?;
        lines.finish(&mut |line| reader.push(line));
        let value = if run.passed() { reader.finish().and_then(|number| Score::try_from(number).ok()) } else { None };
        Ok(StageResult::Score { run: run.into(), value })
    }

    pub(super) fn log(&mut self) -> &mut RoundLog {
        self.log.get_or_insert_with(|| RoundLog::create(&self.setting.goal_dir, self.plan.round))
    }

    /// The command, to be run in the agent's folder.
    pub(super) fn job(&self, command: &str) -> Result<Job, Halt> {
        let folder = self.folder()?;
        Ok(Job {
            script: command.into(),
            // A link could be changed to lead elsewhere than the place that was proven.
            folder: if self.plan.prove_access { folder.root.clone() } else { folder.as_named.clone() },
            env: self.setting.env.clone(),
            stdin: None,
            timeout: self.plan.spec.limits.check_timeout,
            sandbox: self.setting.sandbox.clone(),
            lock: Some(self.setting.lock.clone()),
            pipes: if self.plan.trusts_exit_codes() { Pipes::AsTheShell } else { Pipes::KeepVerdict },
            isolation: None,
        })
    }

    fn run_job(&mut self, command: &str, job: &Job, on_output: &mut dyn FnMut(&[u8])) -> Result<CheckRun, Halt> {
        let (cancel, heartbeat, keepers) = (self.cancel, &self.setting.heartbeat, &self.setting.keepers);
        self.has_run_commands = true;
        let log = self.log();
        log.line(&format!("$ {command}"));
        let mut digest = OutputDigest::default();
        // The keeper may wait as long for the lock as for the command.
        heartbeat.beat_and_allow(job.timeout.saturating_mul(2));
        let finished = keepers.run(job, cancel, &mut |bytes| {
            log.write(bytes);
            digest.push_bytes(bytes);
            on_output(bytes);
        });
        heartbeat.beat();
        let finished = finished.inspect_err(|error| log.line(&format!("[lookout: {error}]")))?;
        log.note_ending(&finished);
        let end = match finished.ending {
            Ending::Exited(code) => CheckEnd::Exited(code),
            Ending::Signalled(signal) => CheckEnd::Signalled(signal),
            Ending::TimedOut => CheckEnd::TimedOut,
            Ending::Cancelled => return Err(Halt::Cancelled),
        };
        if end == CheckEnd::Exited(0)
            && let Some(Err(error)) = self.identity.as_ref().map(FolderIdentity::require_same)
        {
            self.log().line(&format!("[lookout: {}]", error.detail));
            return Err(Halt::Failed(error));
        }
        let log = self.log();
        Ok(CheckRun {
            index: 0,
            repeat: 0,
            summary: CheckSummary { end, took: finished.took, log: log.path().to_string_lossy().into() },
            output: digest.finish(),
            exit_decides: true,
            hid_verdict: finished.hid_verdict,
        })
    }
}
