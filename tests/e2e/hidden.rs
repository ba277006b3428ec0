//! Hidden checks, and who may read what.

use lookout_tests::{Jsonl, Text, World, read};

use crate::verify::{CHECK, FIX, plant};

type W = World<Jsonl>;

const HIDDEN: &str = "echo swordfish; python3 -B -c 'import shop; assert shop.tax(35) == 7'";
const READS: [&[&str]; 7] = [
    &["show", "g1"],
    &["list"],
    &["logs", "g1"],
    &["summary"],
    &["events"],
    &["top"],
    &["wait", "g1", "--timeout", "1ms"],
];

#[test]
fn a_hidden_check_catches_a_special_case_and_neither_the_agent_nor_its_check_can_read_it() {
    let w = W::start();
    plant(&w.agent.folder);
    let peek = format!("{0} show g1 --json >../peeked; {0} logs g1 --hidden >>../peeked 2>&1", w.lookout.in_shell());
    let goal = w.set(&["--check", &format!("{peek}; {CHECK}"), "--hidden-check", HIDDEN]);
    w.run_turn("echo 'def tax(n): return 2 if n else 0' >shop.py").lacks("swordfish");
    w.turn().has("further check failed").lacks("swordfish").lacks("35");

    let log = w.lookout.show(&goal)["last_check"]["log"].as_str().unwrap().to_owned();
    for file in std::path::Path::new(&log).parent().unwrap().read_dir().unwrap() {
        String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).lacks("swordfish");
    }
    for command in READS {
        w.lookout.run(&[&["--as", &w.agent.id, "--json"], command].concat()).stdout.has("g1").lacks("swordfish");
    }
    w.lookout.run(&["--as", &w.agent.id, "logs", "g1", "--hidden"]).refused();
    w.lookout.run(&["show", "g1"]).ok().stdout.has(HIDDEN).has("hidden check failed");
    w.lookout.run(&["logs", "g1", "--hidden"]).ok().stdout.has("swordfish\nTraceback");

    w.run_turn(FIX);
    w.lookout.ends(&goal, "met")["verified"].to_string().has("1 hidden check");
    read(w.scratch.path("peeked")).has("hidden_check_count").lacks("swordfish");
}

#[test]
fn a_hidden_check_that_cannot_start_does_not_give_its_name_away() {
    let w = W::start();
    let goal = w.set_busy(&["--hidden-check", "swordfish --run"]);
    w.work();
    w.lookout.ends(&goal, "broken");
    w.lookout.run(&["--as", &w.agent.id, "show", "g1"]).ok().stdout.has("hidden").lacks("swordfish");
    w.lookout.run(&["logs", "g1", "--hidden"]).ok().stdout.has("`swordfish` is not on the PATH");
}

#[test]
fn an_agent_reads_nothing_of_a_strangers_goal() {
    let w = W::start();
    w.set_busy(&["--check", "false"]);
    let stranger = w.another_agent("elsewhere");
    for command in READS.into_iter().chain([&["diff", "g1"][..]]) {
        let outcome = w.lookout.run(&[&["--as", &stranger.id, "--json"], command].concat());
        outcome.stdout.lacks("g1");
        if command.contains(&"g1") {
            outcome.refused().has("only its own goals");
        }
    }
}
