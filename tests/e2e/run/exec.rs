//! `--exec`, with agents that are shell scripts.

use lookout_tests::{Gate, Goal, Process, Text, quoted, read, wait_until, write};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::Project;

/// A script that saves its prompt outside the project, and has its turn's number in `$n`.
fn agent(project: &Project, script: &str) -> String {
    let prompts = quoted(project.scratch.folder("prompts"));
    format!("n=$(($(ls {prompts} | wc -l) + 1)); cat > {prompts}/$n; {script}")
}

fn prompt(project: &Project, turn: u32) -> String {
    read(project.scratch.path(&format!("prompts/{turn}")))
}

#[test]
fn one_command_meets_a_goal_and_leaves_no_process() {
    let project = Project::new();
    let agent = agent(&project, "echo $n > count; echo \"reply $n\"");
    let check = "echo the count is too low; grep -q 3 count";
    let run = project.run(&["count to three", "--check", check, "--exec", &agent]).ok();
    run.stderr.has("turn 1 completed, check: exit 1").has("turn 3 completed, check: exit 0").has("g1 is met");
    run.stdout.has("## Met").has("Files: 1 changed");
    // The failure is the same as before, and an agent that remembers nothing is shown it again.
    prompt(&project, 3).has("count to three").has("reply 1").has("reply 2").has("\nthe count is too low");
    project.leaves_no_process();
    project.lookout.run(&["doctor"]).ok().stdout.has("starts on demand");
    project.lookout.run(&["diff", "g1"]).ok().stdout.has("+3");
    project.leaves_no_process();
}

#[test]
fn the_agent_has_the_persons_secrets_and_they_are_not_stored() {
    let project = Project::new();
    let seen = project.scratch.path("seen");
    let agent = format!("echo $API_KEY > {}; echo $$ > work", quoted(&seen));
    let mut command = project.command(&["x", "--check", "false", "--max-turns", "1", "--exec", &agent, "--json"]);
    let run = Process::start(command.env("API_KEY", "hunter2")).finish().exits(5);
    Goal(run.json()).with("status", "limited").with("turns", 1);
    assert_eq!(read(seen), "hunter2\n");
    project.leaves_no_process();
    project.shell(&format!("! grep -r hunter2 {}", quoted(&project.lookout.home)));
}

#[test]
fn what_the_agent_starts_is_never_a_person() {
    let project = Project::new();
    let lookout = format!("env -u LOOKOUT_AGENT {}", project.lookout.in_shell());
    let agent = format!("{lookout} clear g1 2> said; {lookout} run y --exec true 2>> said; touch done");
    project.run(&["x", "--check", "test -f done", "--exec", &agent]).ok();
    read(project.folder.join("said")).has("g1").has("only a person may use `lookout run`");
}

#[test]
fn a_failing_exit_is_retried_unless_it_is_the_first_or_cannot_run() {
    let project = Project::new();
    let flaky = agent(&project, "case $n in 1) touch one;; 2) exit 1;; *) touch done;; esac");
    project.run(&["x", "--check", "test -f done", "--exec", &flaky]).ok().stderr.has("turn 2 failed");
    prompt(&project, 3).has("test -f done");
    let at_first = project.run(&["x", "--check", "false", "--exec", "echo not logged in >&2; exit 1"]).exits(6);
    at_first.stderr.has("exited 1: not logged in").lacks("turn 2");
    let later = project.run(&["x", "--check", "false", "--exec", "test -f ran && exit 127; touch ran"]).exits(6);
    later.stderr.has("exited 127").lacks("turn 3");
}

#[test]
fn ctrl_c_and_kill_stop_the_turn_and_the_same_command_carries_on_with_the_same_goal() {
    let project = Project::new();
    let turns = Gate::new(&project.scratch, "turns");
    let args = ["x", "--check", "test -f done", "--exec", &format!("sh -c {} && touch done", quoted(&turns.check))];
    for (turn, signal) in [(1, Signal::SIGINT), (2, Signal::SIGKILL)] {
        let mut run = project.spawn(&args);
        turns.started(turn);
        run.signal(signal);
        let outcome = run.finish();
        assert_eq!(outcome.status.code(), (signal == Signal::SIGINT).then_some(130), "{outcome:?}");
        turns.stopped(turn);
        project.leaves_no_process();
        project.lookout.show("g1").with("status", "paused");
        outcome.stderr.lacks("lookout resume");
    }
    project.lookout.run(&["resume", "g1"]).refused().has("give that command again");
    let mut set_here = project.lookout.command(&["set", ".", "something else"]);
    Process::start(set_here.current_dir(&project.folder)).finish().refused().has("no agent has worked");
    turns.exit(3, 0);
    project.run(&args).ok().stderr.has("g1 carries on").has("g1 is met");
}

#[test]
fn a_run_outlasts_the_death_of_its_service() {
    let project = Project::new();
    let turns = Gate::new(&project.scratch, "turns");
    let mut run = project.spawn(&[
        "x",
        "--check",
        "test -f done",
        "--exec",
        &format!("sh -c {} && touch done", quoted(&turns.check)),
    ]);
    turns.started(1);
    let pid = project.lookout.json(&["status"])["pid"].as_i64().unwrap();
    kill(Pid::from_raw(pid as i32), Signal::SIGKILL).unwrap();
    turns.exit(1, 0);
    run.finish().ok().stderr.has("g1 is met");
    assert_eq!(turns.runs(), 1);
}

#[test]
fn a_named_goal_is_found_above_the_folder_and_its_commands_are_printed() {
    let goals = "[defaults]\ngate = 'test ! -f bad'\n[goals.green]\ntext = 'it is done'\ncheck = 'test -f done'\nmax_turns = 20";
    let project = Project::with_commit(&[("lookout.toml", goals)]);
    project.lookout.configure("[defaults]\nmax_turns = 7");
    write(project.folder.join("inner/file"), "");
    let mut command = project.command(&["--goal", "green", "--exec", "touch done", "--json"]);
    let run = Process::start(command.current_dir(project.folder.join("inner"))).finish().ok();
    run.stderr.has("From lookout.toml: test -f done").has("From lookout.toml: test ! -f bad");
    assert_eq!(Goal(run.json()).with("done_when", "it is done")["limits"]["max_turns"], 7);
}

#[test]
fn a_terminal_shows_what_the_agent_does_and_what_is_left() {
    let project = Project::new();
    let turns = Gate::new(&project.scratch, "turns");
    let agent = quoted(format!("sh -c {} && touch done", quoted(&turns.check)));
    let args = format!("run 'it is done' --check 'test -f done' --exec {agent}");
    let (mut run, drawn) = crate::terminal::on_terminal_of(&project.scratch, &project.lookout, &args, &[]);
    wait_until("the live view", || drawn().contains("(output of run 1)"));
    drawn().has("it is done").has("Turn 1").has("Left: 50 turns");
    turns.exit(1, 0);
    run.finish().ok();
}

#[test]
fn a_scores_turns_show_no_exit_code_and_say_which_was_no_improvement() {
    let project = Project::with_commit(&[("size", "9\n")]);
    let agent = agent(&project, "case $n in 1) echo 5;; 2) echo 7;; *) echo 4;; esac > size");
    let goal = ["x", "--minimize", "cat size", "--target", "1", "--keep", "improvements", "--max-turns", "3"];
    let run = project.run(&[&goal[..], &["--exec", &agent]].concat()).exits(5);
    run.stderr.lacks("exit 0");
    let marked: Vec<&str> = run.stderr.lines().filter(|line| line.contains("no improvement")).collect();
    assert!(matches!(marked[..], [line] if line.contains("turn 2")), "{}", run.stderr);
    run.stdout.has("Repeat the `lookout run` command").lacks("lookout resume");
}

#[test]
fn a_run_that_carries_on_takes_its_new_options_and_keeps_its_goal_if_one_is_bad() {
    let project = Project::with_commit(&[("data", "precious\n")]);
    let turns = Gate::new(&project.scratch, "turns");
    let mut first =
        project.spawn(&["x", "--check", "test -f done", "--exec", &format!("sh -c {}", quoted(&turns.check))]);
    turns.started(1);
    first.signal(Signal::SIGINT);
    first.finish().exits(130);
    let again = |protect: &str| {
        let agent = "echo spoilt > data; touch done";
        project.run(&["x", "--check", "test -f done", "--protect", protect, "--max-turns", "1", "--exec", agent])
    };
    again("nothing-like-this").exits(1).stderr.has("--protect");
    again("data").exits(5).stderr.has("g1 carries on");
    project.lookout.show("g1").with("status", "limited").with("protect", vec!["data"]);
}

#[test]
fn keep_going_is_only_for_a_backlog() {
    let project = Project::new();
    project.run(&["x", "--check", "false", "--exec", "true", "--keep-going"]).exits(2).stderr.has("--keep-going");
}
