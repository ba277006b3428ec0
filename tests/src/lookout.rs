//! The real binary in a scratch home: its service, and its commands.

use std::{cell::RefCell, ops::Deref, os::unix::process::ExitStatusExt, path::PathBuf, process::Command};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::{Outcome, Process, Scratch, Text, append, expect::poll, quoted, scratch::build_folder, wait_until, write};

pub struct Lookout {
    pub home: PathBuf,
    pub program: PathBuf,
    service: RefCell<Option<Process>>,
    earlier_logs: RefCell<String>,
    scratch: Scratch,
}

/// A goal as `--json` prints it.
#[derive(Debug)]
pub struct Goal(pub Value);

impl Lookout {
    pub fn new(scratch: &Scratch, config: &str) -> Self {
        Self::in_home(scratch, "home", config)
    }

    pub fn in_home(scratch: &Scratch, name: &str, config: &str) -> Self {
        let home = scratch.short_path(name);
        write(home.join("config.toml"), config);
        let program = build_folder().join("lookout");
        Self { home, program, service: None.into(), earlier_logs: RefCell::default(), scratch: scratch.clone() }
    }

    /// Adds to the config, for the service's next start.
    pub fn configure(&self, more: &str) {
        append(self.home.join("config.toml"), format!("\n{more}\n"));
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.scratch.command(&self.program);
        command.arg("--home").arg(&self.home).args(args);
        command
    }

    /// How a shell calls this lookout.
    pub fn in_shell(&self) -> String {
        format!("{} --home {}", quoted(&self.program), quoted(&self.home))
    }

    pub fn spawn(&self, args: &[&str]) -> Process {
        Process::start(&mut self.command(args))
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Outcome {
        self.spawn(args).finish()
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.run(&[args, &["--json"]].concat()).ok().json()
    }

    #[track_caller]
    pub fn list(&self, args: &[&str]) -> Vec<Value> {
        self.json(args).as_array().expect("an array").clone()
    }

    /// The history of all goals, oldest first.
    #[track_caller]
    pub fn history(&self) -> Vec<Value> {
        self.run(&["events", "--json"]).ok().stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Runs a command that prints one goal.
    #[track_caller]
    pub fn goal(&self, args: &[&str]) -> Goal {
        Goal(self.json(args))
    }

    #[track_caller]
    pub fn show(&self, goal: &str) -> Goal {
        self.goal(&["show", goal])
    }

    #[track_caller]
    pub fn until(&self, goal: &str, what: &str, holds: impl Fn(&Goal) -> bool) -> Goal {
        poll(|| match self.show(goal) {
            shown if holds(&shown) => Ok(shown),
            shown => Err(format!("{goal} to be {what}; it is {:#}", shown.0)),
        })
    }

    #[track_caller]
    pub fn reaches(&self, goal: &str, status: &str) -> Goal {
        self.until(goal, status, |goal| goal["status"] == status)
    }

    /// Waits for the goal's ending, and asserts its status and the exit code of `wait`.
    #[track_caller]
    pub fn ends(&self, goal: &str, status: &str) -> Goal {
        let codes = [("met", 0), ("blocked", 3), ("stuck", 4), ("limited", 5), ("broken", 6), ("cleared", 7)];
        let (_, code) = codes.into_iter().find(|(name, _)| *name == status).unwrap();
        let ended = Goal(self.run(&["wait", goal, "--json", "--timeout", "25s"]).exits(code).json());
        assert_eq!(ended["status"], status);
        ended
    }

    /// Waits until the agent is listed, and gives its entry.
    #[track_caller]
    pub fn sees(&self, agent: &str) -> Value {
        poll(|| {
            let agents = self.list(&["agents"]);
            let entry = agents.iter().find(|entry| entry["id"] == agent).cloned();
            entry.ok_or_else(|| format!("{agent} among {agents:#?}"))
        })
    }

    /// Waits until the agent is listed in this state.
    #[track_caller]
    pub fn sees_as(&self, agent: &str, state: &str) {
        wait_until(&format!("{agent} to be {state}"), || self.sees(agent)["state"] == state);
    }

    #[track_caller]
    pub fn start(&self) {
        self.start_with(&mut self.command(&["serve"]));
    }

    /// Starts the service with this command, and waits until it answers.
    #[track_caller]
    pub fn start_with(&self, serve: &mut Command) {
        assert!(self.service.replace(Some(Process::start(serve))).is_none(), "the service is running already");
        wait_until("the service to answer", || {
            assert!(self.service.borrow_mut().as_mut().unwrap().is_running(), "the service exited");
            self.run(&["status"]).status.success()
        });
    }

    #[track_caller]
    pub fn stop(&self) {
        self.signal(Signal::SIGTERM);
        self.exited().ok();
    }

    #[track_caller]
    pub fn kill(&self) {
        self.signal(Signal::SIGKILL);
        self.exited();
    }

    #[track_caller]
    pub fn restart(&self) {
        self.stop();
        self.start();
    }

    /// Restarts the service so that it kills itself at `point`: `before-send`, `after-send` or `after-check`.
    #[track_caller]
    pub fn crash_at(&self, point: &str) {
        self.stop();
        self.start_with(self.command(&["serve"]).env("LOOKOUT_CRASH_AT", point));
    }

    #[track_caller]
    pub fn crashed(&self) {
        assert_eq!(self.exited().status.signal(), Some(Signal::SIGKILL as i32));
    }

    #[track_caller]
    pub fn exited(&self) -> Outcome {
        let outcome = self.service.borrow_mut().as_mut().expect("a running service").finish();
        self.service.take();
        *self.earlier_logs.borrow_mut() += &format!("{}[service ended, {}]\n", outcome.stderr, outcome.status);
        outcome
    }

    pub fn pid(&self) -> i32 {
        self.service.borrow().as_ref().expect("a running service").pid()
    }

    pub fn signal(&self, signal: Signal) {
        self.service.borrow().as_ref().expect("a running service").signal(signal);
    }

    /// What the service has logged, over all its runs.
    pub fn log(&self) -> String {
        self.earlier_logs.borrow().clone() + &self.service.borrow().as_ref().map(Process::stderr).unwrap_or_default()
    }
}

impl Drop for Lookout {
    fn drop(&mut self) {
        let log = self.log();
        if std::thread::panicking() {
            eprintln!("--- the service's log ---\n{log}");
        } else {
            log.lacks("panicked at");
        }
    }
}

impl Goal {
    #[track_caller]
    pub fn text(&self, field: &str) -> &str {
        self[field].as_str().unwrap_or_else(|| panic!("no text in {field:?} of {:#}", self.0))
    }

    pub fn id(&self) -> String {
        self.text("id").into()
    }

    /// One to a line.
    pub fn warnings(&self) -> String {
        let warnings = self["warnings"].as_array().unwrap().iter().map(|warning| warning.as_str().unwrap());
        warnings.collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    pub fn with(self, field: &str, value: impl Into<Value>) -> Self {
        assert_eq!(self[field], value.into(), "{field:?} of {:#}", self.0);
        self
    }

    #[track_caller]
    pub fn because(self, part_of_reason: &str) -> Self {
        self.text("reason").has(part_of_reason);
        self
    }
}

impl Deref for Goal {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}
