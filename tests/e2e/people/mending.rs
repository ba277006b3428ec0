//! "Mend the cause, then resume" works.

use std::{fs, os::unix::fs::PermissionsExt};

use lookout_tests::{Host, Outcome, Process, Text, write};

use super::W;

fn run_with(w: &W, args: &[&str], variables: &[(&str, &str)]) -> Outcome {
    Process::start(w.lookout.command(args).envs(variables.iter().copied())).finish()
}

#[test]
fn a_broken_goal_resumes_with_the_persons_path_and_its_own_secret() {
    let w = W::start();
    w.host.prompt(&w.agent, "get to work");
    run_with(&w, &["set", &w.agent.id, "x", "--check", "run-tests", "--env", "API_KEY"], &[("API_KEY", "first")]).ok();
    w.work();
    w.lookout.ends("g1", "broken");
    let program = w.scratch.path("venv/run-tests");
    write(&program, "#!/bin/sh\ntest \"$API_KEY\" = first\n");
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:/usr/bin:/bin", w.scratch.path("venv").display());
    run_with(&w, &["resume", "g1"], &[("PATH", &path), ("API_KEY", "second")]).ok();
    w.lookout.ends("g1", "met");
}

#[test]
fn any_other_goal_keeps_its_environment_until_a_person_asks() {
    let w = W::start();
    let set = ["set", &w.agent.id, "x", "--check", "echo \"[$STAGE $API_KEY]\"; false", "--env", "API_KEY"];
    let shows = |expected: &str| {
        w.turn().has(expected);
        w.lookout.run(&["pause", "g1"]).ok();
        w.work();
    };
    run_with(&w, &set, &[("STAGE", "one"), ("API_KEY", "a")]).ok();
    shows("[one a]");
    run_with(&w, &["edit", "g1", "--refresh-env"], &[("STAGE", "two")]).ok();
    run_with(&w, &["resume", "g1"], &[("STAGE", "ignored")]).ok();
    shows("[two a]");
    run_with(&w, &["resume", "g1", "--refresh-env"], &[("STAGE", "three"), ("API_KEY", "b")]).ok();
    shows("[three b]");
}

#[test]
fn an_agent_cannot_choose_the_path_of_a_check() {
    let w = W::start();
    w.host.prompt(&w.agent, "get to work");
    w.lookout.run(&["set", ".", "x", "--check", "false", "--as", &w.agent.id]).ok();
    for command in ["edit", "resume"] {
        w.lookout.run(&[command, "g1", "--refresh-env", "--as", &w.agent.id]).refused().has("only a person");
    }
}
