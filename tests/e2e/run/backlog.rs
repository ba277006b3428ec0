//! Backlogs, worktrees and commits.

use std::{thread::sleep, time::Duration};

use lookout_fuzz::Dice;
use lookout_tests::{Gate, Text, quoted, read, write};
use nix::sys::signal::Signal;

use super::Project;

/// Creates the file that its goal names in a line such as `make a`.
const MAKER: &str = r"touch $(sed -n 's/^make \([a-z0-9]*\)$/\1/p')";

fn backlog(names: &[&str]) -> String {
    names.iter().map(|name| format!("- [ ] make {name}\n  check: `test -f {name}`\n")).collect()
}

#[test]
fn each_item_is_ticked_and_committed_without_what_was_there_before_or_looks_secret() {
    let items = format!("\u{feff}# Plan\n- [X] old\n{}", backlog(&["a", "b"])).replace('\n', "\r\n");
    let project = Project::with_commit(&[("TODO.md", &items), ("mine", ""), ("gone", "")]);
    project.shell("echo staged > mine && git add mine && touch untracked");
    project.shell("printf '#!/bin/sh\\nexit 1' > .git/hooks/pre-commit && chmod +x .git/hooks/pre-commit");
    let prompt = project.scratch.path("prompt");
    let agent = format!("touch .env; rm -f gone; tee {} | {{ {MAKER}; }}", quoted(&prompt));
    let run = project.run(&["--backlog", "TODO.md", "--check", "true", "--commit", "--exec", &agent, "--json"]).ok();
    run.stderr.has("From the backlog, for `make a`: test -f a").has("(may be secret): .env");
    assert_eq!(run.json().as_array().unwrap().len(), 2);
    assert_eq!(run.json()[1]["gates"], serde_json::json!(["true"]));
    read(prompt).has("- make a (it changed").lacks("- old");
    assert_eq!(read(project.folder.join("TODO.md")), items.replace("[ ]", "[x]"));
    assert_eq!(
        project.shell("git log -2 --no-renames --format=%s --name-only"),
        "make b\n\nTODO.md\nb\nmake a\n\nTODO.md\na\ngone\n"
    );
    assert_eq!(project.shell("git status --short"), "M  mine\n?? .env\n?? untracked\n");
    project.run(&["--backlog", "TODO.md", "--exec", "false"]).ok().stderr.has("Every item is ticked already");
}

#[test]
fn an_agents_ticks_and_edits_count_for_nothing() {
    let project = Project::with_commit(&[("TODO.md", &backlog(&["a", "b"]))]);
    let agent = r"touch a; sed -i 's/\[ \]/[x]/; s/test -f b/true/' TODO.md";
    let run = project.run(&["--backlog", "TODO.md", "--max-turns", "1", "--exec", agent]).exits(5);
    run.stderr.has("the tick is taken back: make b").has("edited during the run");
    read(project.folder.join("TODO.md")).has("[x] make a").has("[ ] make b");
}

#[test]
fn keep_going_puts_an_unmet_items_files_back_and_stops_at_three_in_a_row() {
    let names = ["no1", "a", "no2", "no3", "no4", "b"];
    let project = Project::with_commit(&[("TODO.md", &backlog(&names).replace("test -f no", "test -d no"))]);
    let run = project.run(&["--backlog", "TODO.md", "--keep-going", "--max-turns", "1", "--exec", MAKER]).exits(5);
    run.stderr.has("3 items in a row were not met");
    assert_eq!(project.shell("git status --short"), " M TODO.md\n?? a\n");
    read(project.folder.join("TODO.md")).has_once("[x]").has("[x] make a");
}

#[test]
fn a_json_backlog_runs_by_priority_in_a_worktree_that_the_next_run_finds_again() {
    let project = Project::with_commit(&[("file", "")]);
    let items = r#"{"tasks": [{"title": "make b", "check": "test -f b -a -f ../go", "completed": false, "priority": 2},
        {"title": "make a", "check": "test -f a", "completed": false, "priority": 1, "owner": null}]}"#;
    write(project.folder.join("My tasks.json"), items);
    let args = ["--backlog", "My tasks.json", "--worktree", "--commit", "--max-turns", "1", "--exec", MAKER];
    let worktree = project.scratch.path("project-lookout-my-tasks");
    project.run(&args).exits(5).stderr.has(worktree.to_str().unwrap()).has("on the branch lookout/my-tasks");
    write(project.scratch.path("go"), "");
    project.run(&args).ok().stderr.has("Item 2 of 2").lacks("Item 1 of 2");
    assert_eq!(read(worktree.join("My tasks.json")), items.replace("false", "true"));
    assert_eq!(project.shell("git log --format=%s lookout/my-tasks"), "make b\nmake a\nfirst\n");
    assert_eq!(project.shell("git show --format= --name-only lookout/my-tasks"), "b\n");
    assert_eq!(read(project.folder.join("My tasks.json")), items);
    write(project.folder.join("My tasks.json"), items.replace("make b", "make c"));
    project.run(&args).exits(2).stderr.has("`make c`").has("the worktree's copy");
    assert!(!project.folder.join("a").exists());
}

#[test]
fn a_second_run_on_the_same_backlog_is_refused() {
    let project = Project::with_commit(&[("TODO.md", &backlog(&["a"]))]);
    let turns = Gate::new(&project.scratch, "turns");
    let _first = project.spawn(&["--backlog", "TODO.md", "--exec", &turns.check]);
    turns.started(1);
    project.run(&["--backlog", "./TODO.md", "--exec", MAKER]).refused().has("another `lookout run`");
    assert_eq!(project.lookout.list(&["list", "--all"]).len(), 1);
}

#[test]
fn an_interrupted_run_keeps_its_first_checks_unless_it_is_started_afresh() {
    let project = Project::with_commit(&[("TODO.md", &backlog(&["a", "b"]))]);
    let turns = Gate::new(&project.scratch, "turns");
    for (turn, flags) in [(1, &[][..]), (2, &[]), (3, &["--fresh"])] {
        let mut run = project.spawn(&[&["--backlog", "TODO.md", "--exec", &turns.check], flags].concat());
        turns.started(turn);
        write(project.folder.join("TODO.md"), backlog(&["a", "b"]).replace("test -f b", "test -f edited"));
        run.signal(Signal::SIGINT);
        run.finish().exits(130).stderr.has(if flags.is_empty() { ": test -f b" } else { ": test -f edited" });
    }
    project.lookout.show("g1").with("status", "cleared");
    project.lookout.show("g2").with("status", "paused");
}

#[test]
fn what_happens_while_a_run_is_interrupted_is_neither_lost_nor_believed() {
    let project = Project::with_commit(&[("TODO.md", &backlog(&["a", "b"]))]);
    let turns = Gate::new(&project.scratch, "turns");
    let args = ["--backlog", "TODO.md", "--keep-going", "--max-turns", "1", "--exec", &turns.check];
    let mut run = project.spawn(&args);
    turns.started(1);
    run.signal(Signal::SIGINT);
    run.finish().exits(130).stdout.has("The same `lookout run` command carries on");
    project.run(&[&args[..], &["--gate", "false"]].concat()).exits(2).stderr.has("other checks or gates");
    write(project.folder.join("mine"), "");
    turns.exit(2, 0);
    project.run(&args).exits(5).stderr.has("would undo that");
    assert!(project.folder.join("mine").exists());

    let mut run = project.spawn(&args);
    turns.started(3);
    write(project.folder.join("TODO.md"), backlog(&["a", "b"]).replace("[ ]", "[x]"));
    run.signal(Signal::SIGKILL);
    run.finish();
    project.run(&["--backlog", "TODO.md", "--fresh", "--exec", MAKER]).ok().stderr.has("the tick is taken back");
    assert!(project.folder.join("b").exists());
}

/// `LOOKOUT_RUN_SEEDS` sets how many backlogs are played.
#[test]
fn ten_items_are_ticked_and_committed_once_however_often_the_run_is_killed() {
    let seeds = std::env::var("LOOKOUT_RUN_SEEDS").map_or(1, |seeds| seeds.parse().unwrap());
    for seed in 1..=seeds {
        let names: Vec<String> = (0..10).map(|number| format!("f{number}")).collect();
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let project = Project::with_commit(&[("TODO.md", &backlog(&names))]);
        let (mut dice, mut kills) = (Dice(seed), 0);
        let finished = loop {
            let mut run = project.spawn(&["--backlog", "TODO.md", "--commit", "--exec", MAKER]);
            // The moments grow later, so that the backlog ends on a machine of any speed.
            sleep(Duration::from_millis(dice.below(50 + 30 * kills) as u64));
            if run.is_running() {
                run.signal(Signal::SIGKILL);
            }
            let outcome = run.finish();
            let ticks = read(project.folder.join("TODO.md"));
            for name in names.iter().filter(|name| ticks.contains(&format!("[x] make {name}"))) {
                assert!(project.folder.join(name).exists(), "{name} is ticked unmet: {outcome:?}");
            }
            if outcome.status.code().is_some() {
                break outcome;
            }
            kills += 1;
        };
        finished.ok();
        assert!(kills > 0);
        assert_eq!(read(project.folder.join("TODO.md")), backlog(&names).replace("[ ]", "[x]"));
        let commits: String = names.iter().map(|name| format!("make {name}\n\nTODO.md\n{name}\n")).collect();
        assert_eq!(project.shell("git log --reverse --format=%s --name-only"), format!("first\n\nTODO.md\n{commits}"));
        let goals = project.lookout.list(&["list", "--all"]);
        assert_eq!(goals.iter().filter(|goal| goal["status"] == "met").count(), 10);
        project.leaves_no_process();
    }
}
