//! `lookout run`, from a home in which no service and no daemon is running.

mod backlog;
mod exec;
mod hosts;
mod refusals;

use std::{fs, path::PathBuf, process::Command};

use lookout_tests::{Lookout, Outcome, Process, Scratch, is_alive, wait_until, write};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

struct Project {
    lookout: Lookout,
    folder: PathBuf,
    scratch: Scratch,
}

impl Project {
    fn new() -> Self {
        Self::on(&Scratch::default(), "")
    }

    fn on(scratch: &Scratch, config: &str) -> Self {
        Self { lookout: Lookout::new(scratch, config), folder: scratch.folder("project"), scratch: scratch.clone() }
    }

    /// A repository with one commit, of these files.
    fn with_commit(files: &[(&str, &str)]) -> Self {
        let project = Self::new();
        write(project.scratch.path("user/.gitconfig"), "[user]\nname = test\nemail = test@example.com\n");
        files.iter().for_each(|(name, text)| write(project.folder.join(name), text));
        project.shell("git init -q && git add . && git commit -qm first");
        project
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.lookout.command(&[&["run"], args].concat());
        // The scratch folder lies inside lookout's own checkout.
        command.current_dir(&self.folder).env("GIT_CEILING_DIRECTORIES", self.scratch.path(""));
        command
    }

    fn spawn(&self, args: &[&str]) -> Process {
        Process::start(&mut self.command(args))
    }

    #[track_caller]
    fn run(&self, args: &[&str]) -> Outcome {
        self.spawn(args).finish()
    }

    #[track_caller]
    fn shell(&self, script: &str) -> String {
        Process::start(self.scratch.command("sh").args(["-c", script]).current_dir(&self.folder)).finish().ok().stdout
    }

    /// Every process that this test has caused has its scratch home in its environment.
    fn processes(&self) -> Vec<i32> {
        let home = format!("HOME={}\0", self.scratch.folder("user").display());
        let ids = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        ids.filter(|&pid| lookout_tests::read(format!("/proc/{pid}/environ")).contains(&home) && is_alive(pid))
            .collect()
    }

    #[track_caller]
    fn leaves_no_process(&self) {
        wait_until("every process to stop", || self.processes().is_empty());
    }
}

/// A service that `run` has started is in no test's process group.
impl Drop for Project {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the service's log ---\n{}", lookout_tests::read(self.lookout.home.join("service.log")));
        }
        let status = self.lookout.command(&["status", "--json"]).output().unwrap();
        let status: Option<serde_json::Value> = serde_json::from_slice(&status.stdout).ok();
        status.and_then(|status| status["pid"].as_i64()).map(|pid| kill(Pid::from_raw(pid as i32), Signal::SIGKILL));
    }
}
