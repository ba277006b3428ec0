//! The stages that run the goal's commands: its checks, and its score.

use std::{collections::BTreeMap, path::PathBuf};

use lookout_check::{Ending, Job, Lines, Standby};
use lookout_core::{CheckEnd, CheckRun, CheckSummary, Score, StageResult, TestResults};
use lookout_workspace::{glob::Glob, walk::WALK_TIME};

use super::{Halt, Runner};
use crate::{OutputDigest, ScoreReader, add_results, junit, logs::RoundLog};

/// The files that `--junit` matches, each with a number that changes when it is written.
type Reports = BTreeMap<PathBuf, u64>;

impl Runner<'_> {
    /// Runs the checks in order until one fails, and all of that as often as the plan says.
    pub(super) fn run_checks(&mut self) -> Result<StageResult, Halt> {
        let plan = self.plan;
        let old_reports = plan.junit.as_deref().map(|glob| self.find_reports(glob));
        let (mut index, mut repeat, mut tests) = (0, 0, None);
        let last = loop {
            self.stop_if_cancelled()?;
            let run = CheckRun { index, repeat, ..self.run_command(&plan.checks[index], &mut |_| ())? };
            // Each time through the list runs the same tests, so only the latest time counts.
            tests = add_results(if index == 0 { None } else { tests }, run.output.tests.clone());
            index = (index + 1) % plan.checks.len();
            repeat += u32::from(index == 0);
            if !run.passed() || repeat >= plan.repeats {
                break run;
            }
        };
        let mut junit_fault = None;
        if let Some((glob, old_reports)) = plan.junit.as_deref().zip(old_reports) {
            match old_reports.and_then(|old| self.read_new_reports(glob, &old)) {
                // The output may tell of the same tests, which must not count twice.
                Ok(reported) => tests = Some(reported),
                Err(fault) => {
                    self.log().line(&format!("[lookout: --junit gave no results: {fault}]"));
                    junit_fault = Some(fault);
                }
            }
        }
        Ok(StageResult::Checks { last: last.into(), tests, junit_fault })
    }

    fn find_reports(&self, glob: &str) -> Result<Reports, String> {
        let root = &self.folder.as_ref().ok_or("the folder is not known")?.root;
        let found = Glob::new(glob).map_err(|error| error.to_string())?.find(root, self.deadline(WALK_TIME));
        found.ok_or_else(|| {
            format!("the search for {glob} took too long; begin it with the folder that holds the files")
        })
    }

    fn read_new_reports(&self, glob: &str, old: &Reports) -> Result<TestResults, String> {
        let written = self.find_reports(glob)?.into_iter().filter(|(path, now)| old.get(path) != Some(now));
        let written: Vec<PathBuf> = written.map(|(path, _)| path).collect();
        if written.is_empty() {
            return Err(format!("the check wrote no file that matches {glob}"));
        }
        junit::read(&written).map_err(|error| error.to_string())?.ok_or_else(|| format!("{glob} holds no JUnit report"))
    }

    pub(super) fn measure_score(&mut self) -> Result<StageResult, Halt> {
        let command = self.plan.score.as_deref().unwrap_or_default();
        let (mut lines, mut reader) = (Lines::default(), ScoreReader::default());
        let run = self.run_command(command, &mut |bytes| lines.push(bytes, &mut |line| reader.push(line)))?;
        lines.finish(&mut |line| reader.push(line));
        let value = if run.passed() { reader.finish().and_then(|number| Score::try_from(number).ok()) } else { None };
        Ok(StageResult::Score { run: run.into(), value })
    }

    fn log(&mut self) -> &mut RoundLog {
        self.log.get_or_insert_with(|| RoundLog::create(&self.setting.goal_dir, self.plan.round))
    }

    fn run_command(&mut self, script: &str, on_output: &mut dyn FnMut(&[u8])) -> Result<CheckRun, Halt> {
        let folder = self.folder()?;
        let job = Job {
            script: script.into(),
            // A link could be changed to lead elsewhere than the place that was proven.
            folder: if self.plan.prove_access { folder.root.clone() } else { folder.as_named.clone() },
            env: self.setting.env.clone(),
            stdin: None,
            timeout: self.plan.timeout,
            sandbox: self.setting.sandbox.clone(),
            lock: Some(self.setting.lock.clone()),
            pipes: lookout_check::Pipes::AsTheShell,
            isolation: None,
        };
        let keeper = Standby::start(Some(&self.setting.tag))?;
        let cancel = self.cancel;
        let log = self.log();
        log.line(&format!("$ {script}"));
        let mut digest = OutputDigest::default();
        let finished = keeper.run(&job, cancel, &mut |bytes| {
            log.write(bytes);
            digest.push_bytes(bytes);
            on_output(bytes);
        });
        let finished = finished.inspect_err(|error| log.line(&format!("[lookout: {error}]")))?;
        log.note_ending(&finished);
        let end = match finished.ending {
            Ending::Exited(code) => CheckEnd::Exited(code),
            Ending::Signalled(signal) => CheckEnd::Signalled(signal),
            Ending::TimedOut => CheckEnd::TimedOut,
            Ending::Cancelled => return Err(Halt::Cancelled),
        };
        let summary = CheckSummary { end, took: finished.took, log: log.path().to_string_lossy().into() };
        Ok(CheckRun { index: 0, repeat: 0, summary, output: digest.finish() })
    }
}
