//! The machine is kept from idle sleep, by a stand-in for the system's inhibitor.

use std::{fs, os::unix::fs::PermissionsExt};

use lookout_tests::{Text, eventually, is_alive, quoted, read, wait_until, write};
use nix::sys::signal::Signal;

use super::{W, serve_after};

/// Each run of the stand-in notes its process id, and then runs `script` with the command that it was given.
fn with_inhibitor(script: &str) -> W {
    let w = W::start();
    let runs = quoted(w.scratch.path("runs"));
    for name in ["bin/systemd-inhibit", "bin/caffeinate"] {
        let skip_options = r#"while [ "${1#-}" != "$1" ]; do shift; done"#;
        write(w.scratch.path(name), format!("#!/bin/sh\necho $$ >>{runs}\n{skip_options}\n{script}\n"));
        fs::set_permissions(w.scratch.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    serve_after(&w, &format!("PATH={}:$PATH", quoted(w.scratch.path("bin"))));
    w
}

fn inhibitor(w: &W, run: usize) -> i32 {
    eventually("an inhibitor", || read(w.scratch.path("runs")).lines().nth(run - 1)?.parse().ok())
}

fn ends(inhibitor: i32) {
    wait_until("the inhibitor to end", || !is_alive(inhibitor));
}

#[test]
fn the_inhibitor_runs_only_for_a_goal_that_is_not_paused_and_dies_with_the_service() {
    let w = with_inhibitor(r#""$@""#);
    let goal = w.set_busy(&["--check", "false"]);
    let first = inhibitor(&w, 1);
    w.lookout.run(&["pause", &goal]).ok();
    ends(first);
    w.lookout.run(&["resume", &goal]).ok();
    let second = inhibitor(&w, 2);
    assert!(is_alive(second));
    w.lookout.kill();
    ends(second);
}

#[test]
fn the_config_turns_the_inhibitor_off() {
    let w = with_inhibitor(r#""$@""#);
    w.set_busy(&["--check", "false"]);
    let running = inhibitor(&w, 1);
    w.lookout.configure("[service]\nkeep_awake = false");
    w.lookout.signal(Signal::SIGHUP);
    ends(running);
}

#[test]
fn an_inhibitor_that_fails_is_only_logged() {
    let w = with_inhibitor("exit 1");
    let goal = w.set_busy(&["--check", "true"]);
    wait_until("the log line", || w.lookout.log().contains("may go to sleep"));
    w.work();
    w.lookout.ends(&goal, "met");
    w.lookout.log().has_once("may go to sleep");
}
