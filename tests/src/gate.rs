//! A check whose every run stays open until the test gives its exit code.

use std::path::PathBuf;

use crate::{Scratch, eventually, is_alive, quoted, read, wait_until, write};

const SCRIPT: &str = r#"cd "$(dirname "$0")"
echo $$ >>runs
run=$(($(wc -l <runs)))
echo "output of run $run"
while [ -e "$0" ] && [ ! -s "exit-$run" ]; do sleep 0.02; done
exit "$(cat "exit-$run")"
"#;

/// Runs are numbered from 1. Its files lie outside every workspace, so they are never progress.
pub struct Gate {
    folder: PathBuf,
    pub check: String,
}

impl Gate {
    pub fn new(scratch: &Scratch, name: &str) -> Self {
        let folder = scratch.folder(name);
        write(folder.join("check.sh"), SCRIPT);
        Self { check: format!("sh {}", quoted(folder.join("check.sh"))), folder }
    }

    pub fn runs(&self) -> usize {
        read(self.folder.join("runs")).lines().count()
    }

    /// Waits for the run to start, and gives its process id.
    #[track_caller]
    pub fn started(&self, run: usize) -> i32 {
        let pid = || read(self.folder.join("runs")).lines().nth(run - 1)?.parse().ok();
        eventually(&format!("run {run} of the check to start"), pid)
    }

    /// Gives the run its exit code, now or for when it starts.
    pub fn exit(&self, run: usize, code: u8) {
        write(self.folder.join(format!("exit-{run}")), code.to_string());
    }

    /// Gives the first runs their exit codes.
    pub fn exits(&self, codes: &[u8]) {
        codes.iter().zip(1..).for_each(|(&code, run)| self.exit(run, code));
    }

    #[track_caller]
    pub fn stopped(&self, run: usize) {
        let pid = self.started(run);
        wait_until(&format!("run {run} of the check to be stopped"), || !is_alive(pid));
    }
}
