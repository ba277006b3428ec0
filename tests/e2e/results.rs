//! What each turn's check showed: in the continuation, `show`, `logs`, `diff` and `summary`.

use lookout_tests::{Host, Jsonl, Process, Text, World, eventually, read, write};
use serde_json::{Value, json};

type W = World<Jsonl>;

/// Runs 70 real tests, of which the number in the file `failing` fail.
pub(crate) const CHECK: &str = "python3 -m unittest";
const TESTS: &str = "\
import unittest
class Shop(unittest.TestCase):
    pass
for number in range(70):
    setattr(Shop, f'test_{number:02}', lambda self, n=number: self.assertGreaterEqual(n, int(open('failing').read())))
";

pub(crate) fn plant_shop(folder: &std::path::Path, failing: u32) {
    write(folder.join("test_shop.py"), TESTS);
    write(folder.join("failing"), format!("{failing}\n"));
}

/// The failing tests go from 53 to 45, 42, 4, 12 and 61, and then the budget is spent. Gives the continuations.
pub(crate) fn play_the_night<H: Host>(w: &World<H>, agent: &lookout_tests::Agent, more: &[&str]) -> Vec<String> {
    plant_shop(&agent.folder, 53);
    w.set_on(agent, &[&["--check", CHECK, "--max-turns", "5"], more].concat());
    let turn = |failing: u32| {
        let prompt = w.host.turn(agent);
        w.host.shell(agent, &format!("echo {failing} >failing; echo note >try-{failing}.txt"));
        w.host.reply(agent, "I tried something.");
        prompt
    };
    let prompts = [45, 42, 4, 12, 61].map(turn).into();
    w.lookout.ends("g1", "limited");
    prompts
}

#[test]
fn a_night_is_recorded_turn_by_turn() {
    let w = W::start();
    let prompts = play_the_night(&w, &w.agent, &[]);
    prompts[0].has("53 failing.").has("test_00").has("0 not greater than or equal to 53").lacks("goal_report");
    prompts[2].has("42 failing, down from 45. Fixed: ").has("test_44");
    prompts[4].has("12 failing, up from 4. Newly failing: ").has("worse than turn 3");

    let start = json!({"tests": {"passed": 17, "failed": 53, "skipped": 0}, "score": null});
    let goal = w.lookout.show("g1").with("best_turn", 3).with("start", start);
    let column = |pointer| -> Value {
        goal["turn_log"].as_array().unwrap().iter().map(|row| row.pointer(pointer).unwrap().clone()).collect()
    };
    assert_eq!(column("/tests/failed"), json!([45, 42, 4, 12, 61]));
    assert_eq!([column("/lines_added"), column("/lines_removed")], [json!([2, 2, 2, 2, 2]), json!([1, 1, 1, 1, 1])]);

    w.lookout.run(&["show", "g1"]).ok().stdout.has("53 at the start, 4 at best (turn 3), 61 in the last turn");
    w.lookout.run(&["summary"]).ok().stdout.has("53").has("turn 3").has("lookout restore g1 best");
    w.lookout.run(&["logs", "g1", "--turn", "best"]).ok().stdout.has("failures=4)");
    w.lookout.run(&["logs", "g1", "--turn", "start"]).ok().stdout.has("failures=53)");
    w.lookout.run(&["logs", "g1", "--turn", "9"]).refused().has("no check for turn 9");
    w.lookout.run(&["diff", "g1", "--turn", "3"]).ok().stdout.has("-42\n+4\n").has("try-4.txt").lacks("try-42");
    w.lookout.run(&["diff", "g1", "--stat"]).ok().stdout.has("6 files changed");

    let back = w.lookout.run(&["diff", "g1", "--from", "last", "--to", "best"]).ok().stdout;
    write(w.scratch.path("back.patch"), back);
    let mut git = w.scratch.command("git");
    git.env("GIT_CEILING_DIRECTORIES", w.scratch.path("")).current_dir(&w.agent.folder);
    Process::start(git.args(["apply", "../back.patch"])).finish().ok();
    assert_eq!(read(w.agent.folder.join("failing")), "4\n");
}

#[test]
fn a_summary_puts_what_needs_a_person_first_and_text_stays_text() {
    let w = W::start();
    w.set_busy(&["--check", "true"]);
    w.work();
    w.lookout.ends("g1", "met");
    w.set_busy(&["--check", "false"]);
    w.reply("GOAL BLOCKED: see ![it](http://example.com/x) \x1b[2J");
    w.lookout.ends("g2", "blocked");
    let page = w.lookout.run(&["summary"]).ok().stdout;
    assert!(page.find("g2").unwrap() < page.find("g1").unwrap(), "{page}");
    page.has("work.txt").has("lookout resume g2").lacks("\x1b").lacks(" ![it](");
    w.lookout.run(&["summary", "g1"]).ok().stdout.lacks("g2");
    assert_eq!(w.lookout.list(&["summary"]).len(), 2);
}

#[test]
fn junit_files_count_only_if_the_check_wrote_them_in_this_run() {
    let w = W::start();
    let report = r#"<testsuite><testcase name="a"/><testcase name="refund"><failure message="got 1207"/></testcase></testsuite>"#;
    write(w.agent.folder.join("new.xml"), report);
    write(w.agent.folder.join("out/stale.xml"), report);
    let goal = w.set(&["--check", "cp new.xml out/report.xml; test -f done", "--junit", "out/*.xml"]);
    w.run_turn("echo '<testsuite><testcase' >new.xml").has("1 failing.").has("refund").has("got 1207");
    w.run_turn("rm new.xml; touch done").has("no test results");
    w.turn().has("now prints none");
    w.lookout.goal(&["accept", &goal]).warnings().has("--junit gave no results");
}

#[test]
fn a_person_is_told_once_of_ten_turns_with_the_same_output() {
    let w = W::configured("[notify]\ncommand = 'cat >>$HOME/notices'");
    let goal = w.set(&["--check", "echo cannot reach the sandbox; false"]);
    for _ in 0..10 {
        w.work().lacks("another approach");
    }
    w.work().has("another approach");
    w.turn();
    let line =
        eventually("a notice", || Some(read(w.scratch.path("user/notices"))).filter(|text| text.ends_with('\n')));
    let notice: Value = serde_json::from_str(&line).unwrap();
    assert_eq!((&notice["event"], &notice["folder"]), (&json!("attention"), &json!(w.agent.folder)));
    w.lookout.show(&goal).with("status", "active");
}

#[test]
fn work_in_a_worktree_or_a_tracked_file_is_progress_although_it_is_ignored() {
    for file in [".worktrees/x/part", "lib/a"] {
        let w = W::start();
        w.host.prompt(&w.agent, "prepare");
        let prepare = "git init -q; printf 'lib\\n.worktrees' >.gitignore; mkdir lib; touch lib/a; git add -f .; git init -q .worktrees/x";
        w.run_turn(prepare);
        let goal = w.set(&["--check", "false", "--max-turns", "5"]);
        for turn in 0..5 {
            w.run_turn(&format!("echo {turn} >{file}"));
        }
        w.lookout.ends(&goal, "limited");
    }
}

#[test]
fn a_goal_is_checked_recorded_and_protected_in_its_folder() {
    let w = W::start();
    let folder = w.scratch.folder("elsewhere");
    write(folder.join("gold"), "1");
    let set = |folder: &str| {
        w.lookout.run(&["set", &w.agent.id, "x", "--folder", folder, "--check", "test -f done", "--protect", "gold"])
    };
    set("missing").refused().has("is not a folder");
    set("../elsewhere").ok();
    w.run_turn("touch done");
    w.run_turn("touch ../elsewhere/done; rm ../elsewhere/gold").has("exited 1").has("elsewhere");
    w.run_turn("printf 1 >../elsewhere/gold").has("protected files");
    w.lookout.ends("g1", "met").with("folder", folder.to_str());
    w.lookout.run(&["diff", "g1", "--stat"]).ok().stdout.has("1 file changed");
}
