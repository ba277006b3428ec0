//! What format 3 added: snapshots, scores, test results, a refutation, a restore, a run, and an agent that is put away.

use std::path::Path;

use lookout_tests::{Host, Process, wait_until, write};
use nix::sys::signal::Signal;

use crate::team::Team;

const TESTS: &str = "import unittest\nclass Sums(unittest.TestCase):\n    def test_one(self): self.assertEqual(1, 1)\n";
const FAILING_TEST: &str = "    def test_two(self): self.assertEqual(1, 2)\n";

pub(crate) fn evidence(folder: &Path) {
    let team = Team::start(&["scored", "refuted"], "");
    let scored = team.agent("scored");
    write(scored.folder.join("size"), "9\n");
    let goal = team.set("scored", &["--minimize", "cat size", "--target", "1", "--max-turns", "2"]);
    for size in [5, 7] {
        team.host.shell(scored, &format!("echo {size} >size"));
        team.host.reply(scored, "I tried something.");
    }
    team.lookout.ends(&goal, "limited");
    team.lookout.run(&["restore", &goal, "best"]).ok();

    let refuted = team.agent("refuted");
    write(refuted.folder.join("test_sums.py"), format!("{TESTS}{FAILING_TEST}"));
    let goal = team.set("refuted", &["--check", "python3 -B -m unittest", "--max-turns", "1"]);
    team.host.turn(refuted);
    write(refuted.folder.join("test_sums.py"), TESTS);
    team.host.reply(refuted, "All tests pass.");
    team.lookout.ends(&goal, "limited");

    let place = team.scratch.folder("interrupted");
    let mut run =
        team.lookout.command(&["run", "interrupted", "--check", "test -f done", "--exec", "touch began; sleep 60"]);
    let mut run = Process::start(run.current_dir(&place));
    wait_until("the run's first turn", || place.join("began").exists());
    run.signal(Signal::SIGINT);
    run.finish().exits(130);

    // The notices that wait keep their agents in memory, so they are let through first.
    let config = team.lookout.home.join("config.toml");
    write(&config, lookout_tests::read(&config).replace("command = \"false\"", "command = \"true\""));
    team.lookout.restart();
    wait_until("the outbox to be empty", || team.lookout.json(&["status"])["outbox"] == 0);
    team.lookout.configure("[history]\nkeep_idle_agents = \"1ms\"");
    team.lookout.restart();
    team.save(folder);
}
