//! Goals with a score, and `--keep`.

use lookout_tests::{Host, Jsonl, Text, World, read, write};
use serde_json::json;

use crate::results::play_the_night;

type W = World<Jsonl>;

const SCORE: &str = "echo METRIC ms=$(cat time); echo 3 runs";

#[test]
fn a_goal_is_met_when_its_checks_pass_and_its_score_reaches_the_target() {
    let w = W::start();
    write(w.agent.folder.join("time"), "90");
    let goal = w.set(&["--check", "test ! -f broken", "--minimize", SCORE, "--target", "50"]);
    w.run_turn("echo 1 >time; touch broken").has("The score is 90; the target is 50 or lower.");
    w.run_turn("rm broken time").has("exited 1");
    w.run_turn("echo 49.5 >time");
    let goal = w.lookout.ends(&goal, "met").because("49.5").with("best_turn", 3).with("target", 50.0);
    assert_eq!(goal["start"]["score"], 90.0);
}

#[test]
fn no_number_or_a_failing_exit_is_no_score() {
    for command in ["echo none", "echo METRIC ms=NaN", "echo 1; false"] {
        let w = W::start();
        w.set(&["--minimize", command, "--target", "50"]);
        w.turn().has("There is no score");
    }
}

#[test]
fn keep_improvements_takes_back_every_turn_that_is_no_better() {
    let w = W::start();
    write(w.agent.folder.join("time"), "90");
    let goal = w.set(&["--minimize", SCORE, "--keep", "improvements", "--plateau", "2"]);
    w.run_turn("echo 70 >time");
    w.run_turn("echo 80 >time; touch experiment");
    w.turn().has("put back the files of turn 1");
    assert!(!w.agent.folder.join("experiment").exists());
    w.run_turn("echo 75 >time");
    let goal = w.lookout.ends(&goal, "stuck").because("2 turns in a row brought no new best");
    assert_eq!(read(w.agent.folder.join("time")), "70\n");
    assert_eq!(goal["turn_log"][1]["score"], json!(80.0));
    w.lookout.run(&["diff", "g1", "--turn", "3"]).ok().stdout.has("-70\n+75");
}

#[test]
fn keep_best_leaves_the_best_turn_and_can_be_undone() {
    let w = W::start();
    play_the_night(&w, &w.agent, &["--keep", "best"]);
    assert_eq!(read(w.agent.folder.join("failing")), "4\n");
    w.lookout.run(&["restore", "g1", "undo"]).ok();
    assert_eq!(read(w.agent.folder.join("failing")), "61\n");
}

#[test]
fn keep_is_skipped_while_another_agent_is_in_a_turn_there() {
    let w = W::start();
    let other = w.another_agent("project");
    w.host.prompt(&other, "work here too");
    play_the_night(&w, &w.agent, &["--keep", "best"]);
    w.lookout.show("g1").warnings().has("were not put back").has(&other.id);
    assert_eq!(read(w.agent.folder.join("failing")), "61\n");
}

#[test]
fn terms_that_cannot_work_are_refused() {
    let w = W::start();
    for (options, why) in [
        (&["--target", "5"][..], "--target needs a score"),
        (&["--minimize", "a", "--maximize", "b"], "cannot be used with"),
        (&["--minimize", "a", "--target", "NaN"], "number"),
        (&["--keep", "best"], "--keep needs"),
        (&["--check", "a", "--junit", "[z-a]"], "malformed"),
    ] {
        let outcome = w.lookout.run(&[&["set", &w.agent.id, "x"], options].concat());
        assert!(!outcome.status.success());
        outcome.stderr.has(why);
    }
}
