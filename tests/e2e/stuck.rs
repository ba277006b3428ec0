//! Standstill and oscillation end a goal. Slow progress does not.

use std::fs;

use lookout_tests::{Agent, Host, Jsonl, World, write};

type W = World<Jsonl>;

/// Each turn runs the command with its number in `$n`. Gives the status after at most six.
fn outcome(w: &W, agent: &Agent, options: &[&str], command: &str) -> (String, u64) {
    let goal = w.set_on(agent, &[options, &["--max-turns", "6"]].concat()).id();
    for turn in 1.. {
        let shown =
            w.lookout.until(&goal, "over or continued", |goal| goal["status"] != "active" || w.host.has_work(agent));
        if shown["status"] != "active" {
            return (shown.text("status").into(), shown["turns"].as_u64().unwrap());
        }
        w.host.shell(agent, &format!("n={turn}; {command}"));
        w.host.reply(agent, &format!("Attempt {turn} looks promising."));
    }
    unreachable!()
}

#[track_caller]
fn assert_stuck(w: &W, options: &[&str], command: &str, after: u64) {
    assert_eq!(outcome(w, &w.agent, options, command), ("stuck".into(), after));
}

#[track_caller]
fn assert_not_stuck(w: &W, options: &[&str], command: &str) {
    assert_eq!(outcome(w, &w.agent, options, command), ("limited".into(), 6));
}

#[test]
fn one_failure_with_new_times_and_temporary_paths_is_stuck() {
    let check = r#"echo "$(date +%FT%T.%N) FAILED in 0.$$s, see /tmp/run.$$/log"; false"#;
    assert_stuck(&W::start(), &["--check", check], "true", 3);
}

#[test]
fn the_same_output_while_work_lands_is_not_stuck() {
    assert_not_stuck(&W::start(), &["--check", "echo 1 test failed; false"], "echo $n >code.txt");
}

#[test]
fn new_output_with_no_new_files_is_not_stuck() {
    let w = W::start();
    assert_not_stuck(&w, &["--check", "cat ../outside; false"], "echo $n rows migrated >../outside");
}

#[test]
fn going_back_and_forth_between_two_states_is_stuck() {
    assert_stuck(&W::start(), &["--check", "false"], "echo $((n % 2)) >code.txt", 5);
}

#[test]
fn rewriting_a_file_with_the_same_content_is_no_progress() {
    assert_stuck(&W::start(), &["--check", "false"], "echo same >code.txt", 4);
}

#[test]
fn what_the_check_itself_writes_is_no_progress() {
    assert_stuck(&W::start(), &["--check", "echo $$ >>report.txt; false"], "true", 3);
}

#[test]
fn ignored_files_are_no_progress_also_outside_git() {
    let w = W::start();
    let folder = w.scratch.short_path("plain");
    write(folder.join(".gitignore"), "build/\n");
    fs::create_dir(folder.join("build")).unwrap();
    let agent = w.host.create_agent(folder);
    assert_eq!(outcome(&w, &agent, &["--check", "false"], "echo $n >build/$n"), ("stuck".into(), 3));
}

#[test]
fn the_same_note_twice_with_no_change_is_stuck() {
    let w = W::start();
    assert_stuck(&w, &[], &format!("{} report progress 'looking into it'", w.lookout.in_shell()), 2);
}

#[test]
fn stuck_after_sets_the_patience_and_zero_turns_it_off() {
    assert_stuck(&W::start(), &["--check", "false", "--stuck-after", "1"], "true", 1);
    assert_not_stuck(&W::start(), &["--check", "false", "--stuck-after", "0"], "true");
}

#[test]
fn resume_forgives_the_turns_without_progress() {
    let w = W::start();
    assert_stuck(&w, &["--check", "false"], "true", 3);
    w.lookout.run(&["resume", "g1"]).ok();
    w.run_turn("true");
    w.turn();
    w.lookout.show("g1").with("status", "active").with("turns", 4);
}

#[test]
fn one_changed_file_is_told_from_none_in_a_checkout_of_100_000() {
    let w = W::start();
    write(w.agent.folder.join(".gitignore"), "build/\n");
    for (top, folders) in [("src", 100), ("build", 20)] {
        for folder in (0..folders).map(|number| w.agent.folder.join(format!("{top}/{number}"))) {
            write(folder.join("0.c"), "int x;\n");
            // Links are far quicker to make than files.
            (1..1000).for_each(|file| fs::hard_link(folder.join("0.c"), folder.join(format!("{file}.c"))).unwrap());
        }
    }
    let command = "echo $n >build/out; [ $n = 2 ] || echo changed >src/50/new.c";
    assert_stuck(&w, &["--check", "false", "--stuck-after", "1"], command, 2);
}
