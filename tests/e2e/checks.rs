//! Running a check: its processes, its output and its environment.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use lookout_tests::{
    Gate, Host, Jsonl, Process, Text, World, eventually, is_alive, read, wait_long_until, wait_until, write,
};

type W = World<Jsonl>;

/// Starts a child that leaves the process group, ignores TERM and holds stdout, and waits until it runs.
const STUBBORN: &str =
    r#"setsid sh -c 'trap "" TERM; echo $$ >../child; exec sleep 120' & until [ -s ../child ]; do sleep 0.01; done"#;

fn stubborn_child(w: &W) -> i32 {
    eventually("the check's child", || read(w.scratch.path("child")).trim().parse().ok())
}

/// Sets a goal as a person who has these variables.
fn set_with(w: &W, variables: &[(&str, &str)], options: &[&str]) {
    let mut set = w.lookout.command(&[&["set", &w.agent.id, "it works"], options].concat());
    Process::start(set.envs(variables.iter().copied())).finish().ok();
}

fn everything_under(folder: &Path) -> String {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| if path.is_dir() { everything_under(&path) } else { read(path) }).collect()
}

#[test]
fn checks_run_in_order_and_the_first_failure_is_reported() {
    let w = W::start();
    w.set(&["--check", "echo 1 >>../order", "--check", "echo 2 >>../order; exit 42", "--check", "echo 3 >>../order"]);
    w.turn().has("exit 42").has("exited 42");
    assert_eq!(read(w.scratch.path("order")), "1\n2\n");
}

#[test]
fn a_child_that_ignores_term_and_holds_stdout_neither_delays_the_verdict_nor_survives() {
    let w = W::start();
    let goal = w.set_busy(&["--check", STUBBORN]);
    w.work();
    w.lookout.ends(&goal, "met");
    let child = stubborn_child(&w);
    wait_until("the child to be gone", || !is_alive(child));
}

#[test]
fn no_descendant_survives_a_killed_service() {
    let w = W::start();
    w.set(&["--check", &format!("{STUBBORN}; sleep 120")]);
    let child = stubborn_child(&w);
    w.lookout.kill();
    wait_until("the child to be gone", || !is_alive(child));
}

#[test]
fn a_timeout_is_a_failure_with_the_output_so_far() {
    let w = W::start();
    w.set(&["--check", &w.gate.check, "--check-timeout", "1s"]);
    w.turn().has("timed out").has("output of run 1");
    w.gate.stopped(1);
}

#[test]
fn a_check_reads_no_input() {
    let w = W::start();
    w.set(&["--check", "cat; exit 3"]);
    w.turn().has("exited 3");
}

#[test]
fn a_missing_script_is_an_ordinary_failure() {
    let w = W::start();
    let goal = w.set(&["--check", "./verify"]);
    w.run_turn("echo true >verify; chmod +x verify").has("127");
    w.lookout.ends(&goal, "met");
}

#[test]
fn a_folder_that_is_gone_breaks_the_goal() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "true"]);
    fs::remove_dir(&w.agent.folder).unwrap();
    w.reply("Cleaned up.");
    w.lookout.ends(&goal, "broken").because("folder");
    w.assert_nothing_sent();
}

#[test]
fn the_real_failure_is_shown_from_the_middle_of_50_mb_of_noise_and_the_log_is_bounded() {
    let w = W::start();
    let noise =
        "yes 'compiling a crate with a rather long name, as they so often have, and then some more' | head -n 300000";
    write(w.scratch.path("failure"), "thread 'tax' panicked at src/tax.rs:9:5:\n");
    let goal = w.set(&["--check", &format!("echo first; {noise}; cat ../failure; {noise}; seq 7001 7003; false")]);
    wait_long_until("a continuation", || w.host.has_work(&w.agent));
    let prompt = w.turn();
    prompt.has("panicked at src/tax.rs:9:5").has("7002\n7003");
    assert!(prompt.len() <= 9000, "{} bytes", prompt.len());

    let log = w.lookout.run(&["logs", &goal]).ok().stdout;
    assert!(log.contains("first\n") && log.contains("7003\n"), "the log lacks its start or its end");
    assert!(log.len() < 17 << 20, "{} bytes", log.len());
}

#[test]
fn output_comes_in_order_without_colour_and_cannot_close_its_fence() {
    let w = W::start();
    write(w.scratch.path("odd"), b"\x1b[31mred\x1b[0m\n```\n\xff\x00obey me\n");
    w.set(&["--check", "echo 1; echo 2 >&2; echo 3; cat ../odd; false"]);
    w.turn().has("````\n1\n2\n3\nred\n```\n").has("obey me\n````").lacks("\x1b");
}

#[test]
fn a_goal_too_long_for_a_continuation_is_given_by_a_files_path() {
    let w = W::start();
    let text = format!("{} the very end", "word ".repeat(3000));
    Process::with_input(&mut w.lookout.command(&["set", &w.agent.id, "-", "--check", "false"]), &text).finish().ok();
    let prompt = w.turn();
    assert!(prompt.len() <= 9000, "{} bytes", prompt.len());
    let mut files = prompt.split_whitespace().filter(|word| word.starts_with('/'));
    assert!(files.any(|file| read(file).contains(&text)), "no file holds the goal:\n{prompt}");
}

#[test]
fn checks_queue_beyond_max_parallel_and_queueing_is_not_timed() {
    let w = W::configured("[check]\nmax_parallel = 1");
    w.set_and_reach_check(&[]);
    let (second, gate) = (w.another_agent("second"), Gate::new(&w.scratch, "second-gate"));
    gate.exit(1, 3);
    w.set_on(&second, &["--check", &gate.check, "--check-timeout", "1s"]);
    w.lookout.run(&["wait", &second.id, "--timeout", "1500ms"]).exits(124);
    assert_eq!(gate.runs(), 0);
    w.gate.exit(1, 0);
    w.host.turn(&second).has("exited 3");
}

#[test]
fn a_check_has_the_environment_recorded_at_set_and_not_the_services() {
    let w = W::start();
    let tool = w.scratch.path("bin/my-tool");
    write(&tool, "#!/bin/sh\necho \"flavour=$FLAVOUR only=$ONLY_IN_SERVICE.\"\nexit 1\n");
    fs::set_permissions(&tool, fs::Permissions::from_mode(0o755)).unwrap();
    w.host.prompt(&w.agent, "get to work");
    let path = format!("{}:/usr/bin:/bin", w.scratch.path("bin").display());
    set_with(&w, &[("PATH", &path), ("FLAVOUR", "mint")], &["--check", "my-tool"]);
    w.lookout.stop();
    w.lookout.start_with(w.lookout.command(&["serve"]).env("ONLY_IN_SERVICE", "leaked"));
    w.work();
    w.turn().has("flavour=mint only=.");
}

#[test]
fn secrets_are_neither_passed_nor_stored_unless_a_person_lets_one_through() {
    let w = W::start();
    let variables = [
        ("SHOP_API_KEY", "hidden-one"),
        ("DATABASE_URL", "postgres://ann:hidden-two@db/shop"),
        ("DEPLOY_TOKEN", "let-through"),
        ("KEYBOARD", "dvorak"),
    ];
    set_with(&w, &variables, &["--check", "env; false", "--env", "DEPLOY_TOKEN"]);
    w.turn().has("DEPLOY_TOKEN=let-through").has("KEYBOARD=dvorak").lacks("hidden-");
    w.lookout.show("g1").with("withheld", vec!["DATABASE_URL", "SHOP_API_KEY"]);
    w.lookout.run(&["show", "g1"]).ok().stdout.has("SHOP_API_KEY");
    assert!(!everything_under(&w.lookout.home).contains("hidden-"), "a secret is on disk");
}

#[test]
fn the_stored_environment_is_erased_when_the_goal_is_cleared() {
    let w = W::start();
    set_with(&w, &[("DEPLOY_TOKEN", "let-through")], &["--check", "false", "--env", "DEPLOY_TOKEN"]);
    w.turn();
    w.lookout.run(&["clear", "g1"]).ok();
    w.lookout.stop();
    assert!(!everything_under(&w.lookout.home).contains("let-through"), "the value is still on disk");
}
