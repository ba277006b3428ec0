//! A shortage ends no goal, and a check gives way to everything else.

use std::{
    fs::{self, File},
    time::{Duration, SystemTime},
};

use lookout_tests::{Process, Text, quoted, read, wait_until, write};

use super::{W, serve_after};

#[test]
fn the_service_raises_its_limit_on_open_files_and_checks_keep_theirs() {
    let w = W::start();
    serve_after(&w, "ulimit -Sn 300");
    read(format!("/proc/{}/limits", w.lookout.pid())).lacks(" 300 ");
    w.set(&["--check", "echo limit=$(ulimit -Sn).; false"]);
    w.turn().has("limit=300.");
}

#[test]
fn a_check_has_a_lower_priority_and_is_killed_first_when_memory_runs_out() {
    let w = W::start();
    let own: i32 = Process::start(&mut w.scratch.command("nice")).finish().stdout.trim().parse().unwrap();
    w.set(&["--check", "echo nice=$(nice) oom=$(cat /proc/self/oom_score_adj); false"]);
    w.turn().has(&format!("nice={} oom=1000", (own + 5).min(19)));
}

#[test]
fn a_goal_outlasts_a_shortage_of_descriptors() {
    let w = W::start();
    let goal = w.set_and_reach_check(&["--confirm", "2"]);
    let limit = |most: u32| {
        let arguments = [format!("--pid={}", w.lookout.pid()), format!("--nofile={most}:")];
        Process::start(w.scratch.command("prlimit").args(arguments)).finish().ok();
    };
    limit(4);
    w.gate.exits(&[0, 0, 0]);
    wait_until("the goal to wait", || w.lookout.log().contains("waiting"));
    limit(1024);
    w.lookout.ends(&goal, "met").with("turns", 1);
}

#[test]
fn a_check_whose_folder_was_replaced_meanwhile_is_no_pass() {
    let w = W::start();
    w.set_and_reach_check(&[]);
    fs::remove_dir_all(&w.agent.folder).unwrap();
    fs::create_dir(&w.agent.folder).unwrap();
    w.gate.exits(&[0, 1]);
    w.turn().has("output of run 2");
}

#[test]
fn a_check_whose_folder_was_deleted_meanwhile_is_no_pass() {
    let w = W::start();
    let goal = w.set_and_reach_check(&[]);
    fs::remove_dir_all(&w.agent.folder).unwrap();
    w.gate.exit(1, 0);
    w.lookout.ends(&goal, "broken").because("folder is gone");
}

#[test]
fn scratch_folders_that_a_crash_left_are_removed() {
    let w = W::start();
    let left = [w.lookout.home.join("logs/g1"), w.scratch.folder("tmp")].map(|parent| parent.join("lookout-private-a"));
    for folder in &left {
        write(folder.join("upper/file"), "");
        File::open(folder).unwrap().set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
    }
    serve_after(&w, &format!("export TMPDIR={}", quoted(w.scratch.path("tmp"))));
    wait_until("the folders to go", || !left.iter().any(|folder| folder.exists()));
}
