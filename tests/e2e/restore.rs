//! `restore`, its refusals, and how long snapshots are kept.

use std::fs;

use lookout_tests::{Host, Jsonl, Process, Text, World, read, wait_until, write};

use crate::results::play_the_night;

type W = World<Jsonl>;

/// g1 has ended. It began with `0` in the file `a`, and each of its three turns wrote its own number there.
fn after_three_turns(config: &str) -> W {
    let w = W::configured(config);
    write(w.agent.folder.join("a"), "0\n");
    w.set(&["--check", "false", "--max-turns", "3"]);
    for turn in 1..=3 {
        w.run_turn(&format!("echo {turn} >a"));
    }
    w.lookout.ends("g1", "limited");
    w
}

fn number(w: &W) -> u32 {
    read(w.agent.folder.join("a")).trim().parse().unwrap()
}

#[test]
fn the_best_turn_comes_back_and_undo_takes_that_back() {
    let w = W::start();
    play_the_night(&w, &w.agent, &[]);
    write(w.agent.folder.join("mine.txt"), "written in the morning");
    let state = || ["failing", "try-61.txt", "mine.txt"].map(|name| read(w.agent.folder.join(name)));
    let morning = state();
    w.lookout.run(&["restore", "g1", "best", "--dry-run"]).ok().stdout.has("mine.txt");
    assert_eq!(state(), morning);
    w.lookout.run(&["restore", "g1", "best"]).ok().stdout.has("turn 3").has("lookout restore g1 undo");
    assert_eq!(state(), ["4\n", "", ""]);
    w.lookout.restart();
    w.lookout.run(&["restore", "g1", "undo"]).ok();
    assert_eq!(state(), morning);
}

#[test]
fn a_restore_is_for_a_person_and_a_folder_in_which_nobody_works() {
    let w = after_three_turns("");
    let refusal = |more: &[&str]| w.lookout.run(&[&["restore", "g1"], more].concat()).refused();
    refusal(&["start", "--as", &w.agent.id]).has("person");
    refusal(&["9"]).has("no turn 9");
    refusal(&["best"]).has("no best turn");
    refusal(&["undo"]).has("nothing to undo");
    w.lookout.run(&["resume", "g1", "--reset-budget"]).ok();
    w.turn();
    refusal(&["start"]).has("pause");
    w.lookout.run(&["pause", "g1"]).ok();
    refusal(&["start"]).has("is in a turn");
    assert_eq!(number(&w), 3);
    w.reply("Stopped.");
    w.lookout.run(&["restore", "g1", "start"]).ok();
    assert_eq!(number(&w), 0);
}

#[test]
fn a_restore_says_that_head_has_moved_and_leaves_the_commits() {
    let w = W::start();
    let commit = "git add -A; git -c user.name=t -c user.email=t commit -qm work --allow-empty";
    w.host.prompt(&w.agent, "prepare");
    w.run_turn(&format!("git init -q; {commit}"));
    w.set(&["--check", "test -f a"]);
    w.run_turn(&format!("touch a; {commit}"));
    w.lookout.ends("g1", "met");
    w.lookout.run(&["restore", "g1", "start"]).ok().stdout.has("HEAD has moved");
    let mut status = w.scratch.command("git");
    Process::start(status.args(["status", "--short"]).current_dir(&w.agent.folder)).finish().ok().stdout.has(" D a");
}

#[test]
fn a_restore_that_a_crash_cut_short_can_be_finished_and_undone() {
    for point in ["before-restore", "after-restore"] {
        let w = after_three_turns("");
        w.lookout.crash_at(point);
        w.lookout.run(&["restore", "g1", "1"]);
        w.lookout.crashed();
        w.lookout.start();
        w.lookout.run(&["restore", "g1", "1"]).ok();
        assert_eq!((number(&w), fs::read_dir(&w.agent.folder).unwrap().count()), (1, 1));
        w.lookout.run(&["restore", "g1", "undo"]).ok();
        assert_eq!(number(&w), 3, "{point}");
    }
}

#[test]
fn damaged_snapshots_are_named_and_change_nothing_and_stop_no_goal() {
    let w = after_three_turns("");
    w.lookout.stop();
    for name in ["snapshots.sqlite", "snapshots.sqlite-wal"] {
        write(w.lookout.home.join(name), "not a database".repeat(1000));
    }
    w.lookout.start();
    w.lookout.run(&["restore", "g1", "1"]).refused().has("damaged").has("no file was changed");
    w.lookout.run(&["diff", "g1"]).refused().has("damaged");
    assert_eq!(number(&w), 3);
    w.lookout.run(&["set", &w.agent.id, "more", "--check", "test -f b"]).ok().stdout.has("no snapshot could be taken");
    w.run_turn("touch b");
    w.lookout.ends("g2", "met");
}

/// A limit on the size of files makes a write fail as a full disk does, and needs no privilege.
#[test]
fn a_restore_that_cannot_write_changes_nothing() {
    let w = W::start();
    write(w.agent.folder.join("a"), "0");
    write(w.agent.folder.join("z"), "z".repeat(9 << 20));
    w.set(&["--check", "test ! -f z"]);
    w.run_turn("echo 1 >a; rm z");
    w.lookout.ends("g1", "met");
    w.lookout.stop();
    let serve = format!("trap '' XFSZ; ulimit -f 8192; exec {} serve", w.lookout.in_shell());
    w.lookout.start_with(w.scratch.command("sh").args(["-c", &serve]));
    w.lookout.run(&["restore", "g1", "start"]).refused().has("cannot be written").has("no file was changed");
    assert_eq!((number(&w), fs::read_dir(&w.agent.folder).unwrap().count()), (1, 1));
}

#[test]
fn the_start_and_the_last_turn_outlive_max_size_and_a_crash_in_a_collection() {
    let w = after_three_turns("[logs]\nmax_size = \"1KB\"");
    w.lookout.stop();
    Process::start(w.lookout.command(&["serve"]).env("LOOKOUT_CRASH_AT", "in-collection")).finish();
    w.lookout.start();
    wait_until("turn 2 to go", || w.lookout.run(&["diff", "g1", "--to", "2"]).stderr.contains("no longer kept"));
    w.lookout.run(&["restore", "g1", "2"]).refused().has("no longer kept").has("no file was changed");
    for (turn, expected) in [("start", 0), ("last", 3)] {
        w.lookout.run(&["restore", "g1", turn]).ok();
        assert_eq!(number(&w), expected);
    }
}

#[test]
fn the_snapshots_of_a_goal_go_once_it_has_been_over_for_long_enough() {
    let w = after_three_turns("[logs]\nkeep = \"1ms\"");
    w.lookout.restart();
    wait_until("the snapshots to go", || w.lookout.run(&["diff", "g1"]).stderr.contains("no longer kept"));
}

#[test]
fn in_the_home_folder_no_contents_are_recorded_and_every_command_says_so() {
    let w = W::start();
    let agent = w.another_agent("user");
    write(agent.folder.join("a"), "0");
    w.lookout.run(&["set", &agent.id, "x", "--check", "grep -q 1 a"]).ok().stdout.has("home folder");
    w.host.shell(&agent, "echo 1 >a");
    w.host.reply(&agent, "Done.");
    w.lookout.ends("g1", "met");
    for command in [&["show", "g1"][..], &["diff", "g1"], &["restore", "g1", "start"]] {
        let outcome = w.lookout.run(command).ok();
        (outcome.stdout + &outcome.stderr).has("home folder");
    }
    assert_eq!(read(agent.folder.join("a")), "1\n");
}
