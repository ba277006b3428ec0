//! The real Codex and the real OpenCode, whose daemons `run` has to start.

use std::process::Command;

use lookout_tests::{
    Agent, Codex, CodexOptions, Failure, Goal, Host, OpenCode, Process, Reply, Scratch, TOKENS_PER_CALL, Text,
    eventually, read, wait_until, write,
};
use nix::sys::signal::Signal;
use serde_json::json;

use super::Project;

/// A host that is installed and not running. Only its model is played.
trait Cold: Host {
    const NAME: &'static str;
    fn install(scratch: &Scratch) -> Self;
    fn prepare(&self, run: &mut Command);
    fn callers(&self) -> Vec<String>;
    fn prompt_of(&self, agent: &Agent) -> String;
    fn run_shell(&self, agent: &Agent, command: &str);
    fn say(&self, agent: &Agent);
    fn refuse(&self, agent: &Agent);
}

impl Cold for Codex {
    const NAME: &'static str = "codex";

    fn install(scratch: &Scratch) -> Self {
        Self::install(scratch, CodexOptions::default())
    }

    fn prepare(&self, _run: &mut Command) {}

    fn callers(&self) -> Vec<String> {
        self.model.callers()
    }

    fn prompt_of(&self, agent: &Agent) -> String {
        self.model.request(agent).prompt()
    }

    fn run_shell(&self, agent: &Agent, command: &str) {
        self.call(agent, &Reply::shell(command));
    }

    fn say(&self, agent: &Agent) {
        self.model.answer(agent, &Reply::text("Done."));
    }

    fn refuse(&self, agent: &Agent) {
        self.model.refuse(agent, Failure::Overloaded);
    }
}

impl Cold for OpenCode {
    const NAME: &'static str = "opencode";

    fn install(scratch: &Scratch) -> Self {
        Self::install(scratch, json!({}))
    }

    fn prepare(&self, run: &mut Command) {
        self.let_start(run);
    }

    fn callers(&self) -> Vec<String> {
        self.model.callers()
    }

    fn prompt_of(&self, agent: &Agent) -> String {
        self.model.news(agent)
    }

    fn run_shell(&self, agent: &Agent, command: &str) {
        self.call(agent, "shell", json!({"command": command}));
    }

    fn say(&self, agent: &Agent) {
        self.model.say(agent, "Done.");
    }

    fn refuse(&self, agent: &Agent) {
        self.model.refuse(agent, Failure::Overloaded);
    }
}

struct Rig<H> {
    project: Project,
    host: H,
}

impl<H: Cold> Rig<H> {
    fn new() -> Self {
        let scratch = Scratch::default();
        Self::with(&scratch, H::install(&scratch))
    }

    fn with(scratch: &Scratch, host: H) -> Self {
        Self { project: Project::on(scratch, &host.config()), host }
    }

    fn spawn(&self, args: &[&str]) -> Process {
        let mut command = self.project.command(args);
        self.host.prepare(&mut command);
        Process::start(&mut command)
    }

    /// The agent that calls the model next.
    #[track_caller]
    fn caller(&self, run: &mut Process) -> Agent {
        let id = eventually("a model call", || {
            assert!(run.is_running(), "the run has ended:\n{}", run.stderr());
            self.host.callers().pop()
        });
        Agent { id: format!("{}:{id}", H::NAME), folder: self.project.folder.clone() }
    }
}

fn a_goal_is_met_through_an_outage<H: Cold>() {
    let rig = Rig::<H>::new();
    let mut run = rig.spawn(&["it is done", "--check", "test -f done", "--json"]);
    let agent = rig.caller(&mut run);
    rig.host.prompt_of(&agent).has("it is done");
    rig.host.refuse(&agent);
    rig.host.run_shell(&agent, "touch done");
    rig.host.say(&agent);
    let outcome = run.finish().ok();
    outcome.stderr.has("turn 1 failed").has("Open it with").has(agent.local());
    Goal(outcome.json()).with("status", "met").with("turns", 1).with("tokens", 2 * TOKENS_PER_CALL);
    rig.project.leaves_no_process();
}

fn a_backlog_has_one_budget_and_a_fresh_agent_for_each_item<H: Cold>() {
    let rig = Rig::<H>::new();
    write(
        rig.project.folder.join("TODO.md"),
        "- [ ] one\n  check: `test -f 1`\n- [ ] two\n  check: `false`\n- [ ] three",
    );
    let budget = (3 * TOKENS_PER_CALL).to_string();
    let mut run = rig.spawn(&["--backlog", "TODO.md", "--max-tokens", &budget, "--keep-going", "--json"]);
    let first = rig.caller(&mut run);
    rig.host.run_shell(&first, "touch 1");
    rig.host.say(&first);
    let second = rig.caller(&mut run);
    assert_ne!(first.id, second.id);
    rig.host.prompt_of(&second).has("- one (it changed 1)");
    rig.host.say(&second);
    let goals = run.finish().exits(5).json();
    assert_eq!(goals.as_array().unwrap().len(), 2);
    assert_eq!(Goal(goals[1].clone()).with("status", "limited")["limits"]["max_tokens"], TOKENS_PER_CALL);
    rig.project.leaves_no_process();
}

fn ctrl_c_and_kill_leave_nothing_running_and_the_goal_carries_on<H: Cold>() {
    let rig = Rig::<H>::new();
    let args = ["it is done", "--check", "test -f done"];
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let mut run = rig.spawn(&args);
        rig.caller(&mut run);
        run.signal(signal);
        let outcome = run.finish();
        assert_eq!(outcome.status.code(), (signal == Signal::SIGINT).then_some(130), "{outcome:?}");
        rig.project.leaves_no_process();
        assert!(rig.host.callers().is_empty());
    }
    let mut run = rig.spawn(&args);
    let agent = rig.caller(&mut run);
    rig.host.run_shell(&agent, "touch done");
    rig.host.say(&agent);
    run.finish().ok().stderr.has("g1 is met");
}

macro_rules! on_both {
    ($($scenario:ident,)*) => {
        mod codex {$(
            #[test]
            fn $scenario() {
                super::$scenario::<lookout_tests::Codex>();
            }
        )*}
        mod opencode {$(
            #[test]
            fn $scenario() {
                super::$scenario::<lookout_tests::OpenCode>();
            }
        )*}
    };
}

on_both! {
    a_goal_is_met_through_an_outage,
    a_backlog_has_one_budget_and_a_fresh_agent_for_each_item,
    ctrl_c_and_kill_leave_nothing_running_and_the_goal_carries_on,
}

/// Gives the new text of Codex's config.
fn configure(rig: &Rig<Codex>, replacements: &[(&str, &str)]) -> String {
    let path = rig.host.home.join("config.toml");
    let config = replacements.iter().fold(read(&path), |config, (old, new)| config.replace(old, new));
    write(path, &config);
    config
}

#[test]
fn an_approval_that_nobody_answers_ends_the_run_and_no_setting_changes() {
    let rig = Rig::<Codex>::new();
    let config = configure(&rig, &[("\"never\"", "\"on-request\""), ("danger-full-access", "workspace-write")]);
    let mut run = rig.spawn(&["x", "--check", "false"]);
    let agent = rig.caller(&mut run);
    let escalated =
        json!({"cmd": "touch ../outside", "sandbox_permissions": "require_escalated", "justification": "x"});
    rig.host.model.answer(&agent, &Reply::call(None, "exec_command", escalated));
    run.finish().exits(3).stderr.has("g1 is blocked").has("approval_policy = \"never\"");
    rig.project.leaves_no_process();
    assert!(!rig.project.scratch.path("outside").exists());
    assert_eq!(read(rig.host.home.join("config.toml")), config);
}

#[test]
fn a_repositorys_own_settings_apply_only_where_the_user_has_trusted_it() {
    let rig = Rig::<Codex>::new();
    let config = configure(&rig, &[("danger-full-access", "workspace-write")]);
    write(rig.project.folder.join(".codex/config.toml"), "sandbox_mode = 'danger-full-access'");
    write(rig.project.folder.join("AGENTS.md"), "Use tabs here.");
    let args = ["x", "--check", "test -f done"];
    let escapes = |run: &mut Process| {
        let agent = rig.caller(run);
        rig.host.model.request(&agent).0.to_string().has("Use tabs here.");
        rig.host.run_shell(&agent, "touch ../outside; touch done");
        rig.host.say(&agent);
        run.finish().ok();
        rig.project.leaves_no_process();
        rig.project.scratch.path("outside").exists()
    };
    // The thread is resumed on a new daemon too.
    let mut first = rig.spawn(&args);
    rig.caller(&mut first);
    first.signal(Signal::SIGINT);
    first.finish().exits(130);
    rig.project.leaves_no_process();
    assert!(!escapes(&mut rig.spawn(&args)));
    assert!(!escapes(&mut rig.spawn(&args)));
    assert_eq!(read(rig.host.home.join("config.toml")), config);
    let trusted = format!("{config}[projects.{:?}]\ntrust_level = 'trusted'", rig.project.folder);
    write(rig.host.home.join("config.toml"), trusted);
    assert!(escapes(&mut rig.spawn(&args)));
}

#[test]
fn a_codex_that_is_read_only_or_not_logged_in_is_refused() {
    let rig = Rig::<Codex>::new();
    configure(&rig, &[("danger-full-access", "read-only")]);
    rig.spawn(&["x"]).finish().refused().has("sandbox_mode = \"workspace-write\"");
    rig.project.leaves_no_process();
    configure(&rig, &[("wire_api", "requires_openai_auth = true\nwire_api")]);
    rig.spawn(&["x"]).finish().refused().has("codex login");
    assert!(rig.project.lookout.list(&["list", "--all"]).is_empty());
}

#[test]
fn an_opencode_without_the_model_is_refused() {
    let rig = Rig::<OpenCode>::new();
    rig.spawn(&["x", "--model", "mock/two"]).finish().refused().has("it has mock/one");
    let scratch = Scratch::default();
    let rig = Rig::with(&scratch, OpenCode::install(&scratch, json!({"enabled_providers": []})));
    rig.spawn(&["x"]).finish().refused().has("opencode auth login");
}

#[test]
fn a_service_and_a_daemon_that_were_running_stay_and_a_killed_runs_turn_is_interrupted() {
    let rig = Rig::<Codex>::new();
    rig.host.launch();
    rig.project.lookout.start();
    let mut run = rig.spawn(&["x", "--check", "false", "--model", "gpt-6-sol"]);
    let agent = rig.caller(&mut run);
    assert_eq!(rig.host.model.request(&agent).0["model"], "gpt-6-sol");
    run.signal(Signal::SIGKILL);
    rig.project.lookout.reaches("g1", "paused").because("`lookout run` was stopped");
    wait_until("the turn to be interrupted", || rig.host.status(&agent) == "idle");
    rig.project.lookout.stop();
}
