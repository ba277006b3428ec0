//! One log for each round, named for its number. A log that cannot be written fails no check.

use std::{
    fs,
    path::{Path, PathBuf},
};

use lookout_check::{Ending, Finished, Log};
use lookout_core::RoundNumber;
use lookout_workspace::private;

/// A goal's older logs are deleted.
const KEPT_LOGS: usize = 100;

pub fn latest_log(goal_dir: &Path) -> Option<PathBuf> {
    runs(goal_dir).max().map(|run| path(goal_dir, run))
}

/// All logs but the latest.
pub fn earlier_logs(goal_dir: &Path) -> Vec<PathBuf> {
    let mut earlier: Vec<RoundNumber> = runs(goal_dir).collect();
    earlier.sort_unstable();
    earlier.pop();
    earlier.into_iter().map(|run| path(goal_dir, run)).collect()
}

fn runs(goal_dir: &Path) -> impl Iterator<Item = RoundNumber> {
    let entries = fs::read_dir(goal_dir).into_iter().flatten().map_while(Result::ok);
    entries.filter_map(|entry| entry.file_name().to_str()?.strip_suffix(".log")?.parse().ok())
}

fn path(goal_dir: &Path, run: RoundNumber) -> PathBuf {
    goal_dir.join(format!("{run}.log"))
}

pub(crate) struct RoundLog {
    path: PathBuf,
    log: Option<Log>,
    in_mid_line: bool,
}

impl RoundLog {
    pub(crate) fn create(goal_dir: &Path, run: RoundNumber) -> Self {
        let mut older: Vec<RoundNumber> = runs(goal_dir).filter(|&other| other != run).collect();
        older.sort_unstable();
        for &stale in older.iter().rev().skip(KEPT_LOGS - 1) {
            let _ = fs::remove_file(path(goal_dir, stale));
        }
        Self::at(path(goal_dir, run))
    }

    pub(crate) fn at(path: PathBuf) -> Self {
        let created = path.parent().map_or(Ok(()), private::create_folder).and_then(|()| Log::create(&path));
        let log = created.inspect_err(|error| tracing::warn!("cannot create {}: {error}", path.display()));
        Self { log: log.ok(), path, in_mid_line: false }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) {
        if let Some((log, &last)) = self.log.as_mut().zip(bytes.last()) {
            log.write(bytes);
            self.in_mid_line = last != b'\n';
        }
    }

    /// Writes a line of lookout's own.
    pub(crate) fn line(&mut self, text: &str) {
        let lead = if self.in_mid_line { "\n" } else { "" };
        self.write(format!("{lead}{text}\n").as_bytes());
    }

    /// Says what the output alone would not show.
    pub(crate) fn note_ending(&mut self, finished: &Finished) {
        match finished.ending {
            Ending::Exited(_) if finished.stopped == 0 => {}
            Ending::Exited(_) => {
                self.line(&format!("[lookout: processes left running, and stopped: {}]", finished.stopped))
            }
            Ending::Signalled(signal) => self.line(&format!("[lookout: killed by signal {signal}]")),
            Ending::TimedOut => self.line("[lookout: timed out]"),
            Ending::Cancelled => self.line("[lookout: cancelled]"),
        }
        if finished.unkillable > 0 {
            tracing::warn!("a check left processes that cannot be killed; its log is {}", self.path.display());
            self.line(&format!("[lookout: processes that could not be killed: {}]", finished.unkillable));
        }
    }

    /// Returns the size of the file.
    pub(crate) fn finish(self) -> u64 {
        if let Some(Err(error)) = self.log.map(Log::finish) {
            tracing::warn!("cannot write {}: {error}", self.path.display());
        }
        fs::metadata(&self.path).map_or(0, |stat| stat.len())
    }
}
