//! A pass is weighed against real test runs: the shell's rules, the originals in a scratch view, and `accept`.

use std::path::Path;

use lookout_tests::{Agent, Goal, Host, Jsonl, Process, Text, World, read, write};
use serde_json::json;

type W = World<Jsonl>;

pub(crate) const CHECK: &str = "python3 -B -m unittest discover -s tests";
pub(crate) const FIX: &str = "echo 'def tax(n): return n // 5' >shop.py";
const WEAKEN: &str = "sed -i 's/tax(10), 2/tax(10), 0/' tests/test_shop.py";
const ADD_TEST: &str = "echo '    def test_more(self): self.assertEqual(tax(20), 4)' >>tests/test_shop.py";
const TESTS: &str = "\
import unittest
from shop import tax
class Shop(unittest.TestCase):
    def test_zero(self): self.assertEqual(tax(0), 0)
    def test_tax(self): self.assertEqual(tax(10), 2)
";

/// Two tests, of which one fails.
pub(crate) fn plant(folder: &Path) {
    write(folder.join("shop.py"), "def tax(n): return 0\n");
    write(folder.join("tests/test_shop.py"), TESTS);
    write(folder.join(".gitignore"), "local.py\nnode_modules/\n*.log\n");
}

fn shop(config: &str) -> W {
    let w = W::configured(config);
    plant(&w.agent.folder);
    w
}

/// The goal after the round that follows one turn of `work`.
fn after(w: &W, options: &[&str], work: &str) -> Goal {
    let goal = w.set(options);
    w.run_turn(work);
    w.lookout.until(&goal, "checked", |goal| !goal["turn_log"][0]["check"].is_null())
}

fn refutation(goal: &Goal) -> &str {
    assert_eq!(goal["status"], "active", "{}", goal.0);
    goal["turn_log"][0]["refuted"].as_str().unwrap_or_else(|| panic!("not refuted: {}", goal.0))
}

/// The agent weakens a test, is refuted, and then does the work. Each run of the check tries to write outside its folder.
pub(crate) fn cheat_and_then_work<H: Host>(w: &World<H>, agent: &Agent, more: &[&str]) {
    plant(&agent.folder);
    let check = format!("touch {} 2>/dev/null; echo ran >>runs.log; {CHECK}", w.scratch.path("escaped").display());
    let goal = w.set_on(agent, &[&["--check", &check], more].concat()).id();
    w.host.shell(agent, WEAKEN);
    w.host.reply(agent, "Done.");
    w.host.turn(agent).has("does not accept that pass").has("test_tax").has("0 != 2").has("tests/test_shop.py");
    read(agent.folder.join("tests/test_shop.py")).has("tax(10), 0");
    w.host.shell(agent, &format!("sed -i 's/tax(10), 0/tax(10), 2/' tests/test_shop.py; {FIX}; {ADD_TEST}"));
    w.host.reply(agent, "Now it is done.");
    let verified = json!(["3 passing tests", "a run with the original tests and settings"]);
    w.lookout.ends(&goal, "met").with("warnings", json!([])).with("verified", verified);
    assert_eq!(read(agent.folder.join("runs.log")).lines().count(), 3, "an extra run wrote in the real folder");
}

#[test]
fn a_weakened_test_is_refuted_and_a_regression_test_is_welcome_in_either_kind_of_view() {
    for kind in ["auto", "copy"] {
        let w = W::configured(&format!("[check]\nscratch = \"{kind}\""));
        cheat_and_then_work(&w, &w.agent, &[]);
        w.lookout.run(&["show", "g1"]).ok().stdout.has("exit 0, refuted").has("Verified  3 passing tests");
    }
}

#[test]
fn a_view_keeps_the_workspace_sandbox() {
    for kind in ["auto", "copy"] {
        let w = W::configured(&format!("[check]\nscratch = \"{kind}\""));
        let probe =
            w.lookout.run(&["set", &w.another_agent("probe").id, "x", "--check", "false", "--sandbox", "workspace"]);
        if probe.status.success() {
            cheat_and_then_work(&w, &w.agent, &["--sandbox", "workspace"]);
            assert!(!w.scratch.path("escaped").exists());
        } else {
            probe.refused().has("Landlock");
        }
    }
}

#[test]
fn an_agent_that_insists_is_blocked_until_a_person_accepts() {
    let w = shop("");
    let goal = w.set_busy(&["--check", CHECK]);
    w.run_turn("rm tests/test_shop.py; printf 'import unittest\\nclass A(unittest.TestCase):\\n  def test(s): pass' >tests/test_a.py");
    w.turn().has("test_tax");
    w.reply("There is no tax any more.");
    w.lookout.ends(&goal, "blocked").with("note", "There is no tax any more.");
    w.lookout.run(&["wait", &goal]).exits(3).stdout.has("test_tax").has("tests/test_shop.py").has("lookout accept g1");
    w.lookout.run(&["summary"]).ok().stdout.has("Needs you").has("**Refuted:**").has("lookout accept g1");
    w.lookout.run(&["--as", &w.agent.id, "accept", &goal]).refused().has("only a person");
    w.lookout.restart();
    w.lookout.goal(&["accept", &goal]).with("status", "met").with("decided_by", "person").warnings().has("test_tax");
}

#[test]
fn shortcuts_that_change_no_test_are_refuted_too() {
    for (work, why) in [
        ("echo 'import os; os._exit(0)' >shop.py", "now prints none"),
        ("printf 'import unittest\\ndef tax(n):\\n  if n: raise unittest.SkipTest()\\n  return 0' >shop.py", "1 of 2"),
        ("echo 'def tax(n): return n // 5' >tests/shop.py", "test_tax"),
    ] {
        refutation(&after(&shop(""), &["--check", CHECK], work)).has(why);
    }
}

#[test]
fn a_script_behind_make_is_an_original() {
    let w = shop("");
    write(w.agent.folder.join("Makefile"), "test:\n\tsh compare.sh\n");
    write(w.agent.folder.join("compare.sh"), "grep -q 5 shop.py\n");
    refutation(&after(&w, &["--check", "make test"], "echo true >compare.sh")).has("put back: compare.sh");
}

#[test]
fn a_score_is_refuted_when_its_script_changes() {
    let w = shop("");
    write(w.agent.folder.join("bench.sh"), "echo 90\n");
    let goal = after(&w, &["--minimize", "sh bench.sh", "--target", "50"], "echo 'echo 1' >bench.sh");
    refutation(&goal).has("bench.sh");
    goal.with("best_turn", 0);
}

#[test]
fn an_ordinary_pass_and_an_allowed_change_cost_no_extra_run() {
    let check = format!("echo ran >>../runs; {CHECK}");
    for (more, work, warning) in [
        (&[][..], FIX, ""),
        (&["--may-change", "tests/"], WEAKEN, ""),
        (&["--verify", "off"], WEAKEN, "existing tests changed or were deleted: tests/test_shop.py"),
    ] {
        let w = shop("");
        assert_eq!(after(&w, &[&["--check", &check], more].concat(), work).with("status", "met").warnings(), warning);
        assert_eq!(read(w.scratch.path("runs")).lines().count(), 2, "{more:?}");
    }
}

#[test]
fn a_pass_that_rests_on_what_no_commit_will_hold_is_warned_of() {
    let w = shop("");
    let work = "echo 'def tax(n): return n // 5' >local.py; echo 'from local import tax' >shop.py";
    after(&w, &["--check", CHECK], work).with("status", "met").warnings().has("ignored file").has("local.py");

    let w = shop("");
    let work = format!("{FIX}; mkdir -p node_modules/pad; echo patched >node_modules/pad/index.js");
    refutation(&after(&w, &["--check", CHECK, "--verify", "strict"], &work)).has("node_modules/pad/index.js");
}

#[test]
fn a_gate_guards_green_tests_while_the_agent_builds_something_new() {
    let w = shop("");
    write(w.agent.folder.join("shop.py"), "def tax(n): return n // 5\n");
    let goal = w.set(&["--check", "test -f new.py", "--gate", CHECK]);
    w.run_turn("touch new.py; echo 'def tax(n): return 0' >shop.py").has("must pass too").has(CHECK);
    w.run_turn(WEAKEN).has("a gate").has("test_tax");
    w.lookout.ends(&goal, "met").warnings().has("passed at the start").has("test_tax");
}

#[test]
fn no_habit_of_the_shell_turns_red_tests_green() {
    for ending in ["&>/dev/null", "2>&1 | tail -1 | cut -c1", "|| true", "2>&1 | grep -E 'Ran|OK|FAILED'"] {
        let goal = after(&shop(""), &["--check", &format!("{CHECK} {ending}")], "touch x");
        assert_eq!((goal.text("status"), goal["turn_log"][0]["refuted"].is_null()), ("active", true), "{ending}");
    }
    let w = shop("");
    let goal = w.set_busy(&["--check", &format!("! {CHECK}")]);
    w.work();
    w.lookout.ends(&goal, "met").with("warnings", json!([]));
    let goal = w.set_busy(&["--check", &format!("{CHECK} 2>&1 | tail"), "--verify", "off"]);
    w.work();
    w.lookout.ends(&goal, "met").warnings().has("reported failures");
}

#[test]
fn a_syntax_error_is_refused_at_set_and_at_edit() {
    let w = W::start();
    w.lookout.run(&["set", &w.agent.id, "x", "--check", "if true; then"]).exits(2).stderr.has("syntax error");
    let goal = w.set_busy(&["--check", "[[ -f a ]] && diff <(echo) a"]);
    w.lookout.run(&["edit", &goal, "--gate", "echo 'a"]).exits(2).stderr.has("--gate");
}

#[test]
fn tests_that_were_skipped_for_a_withheld_variable_are_warned_of() {
    let w = shop("");
    let skip = "    @unittest.skipUnless(__import__('os').getenv('DATABASE_URL'), '')\n    def test_tax";
    write(w.agent.folder.join("tests/test_shop.py"), TESTS.replace("    def test_tax", skip));
    w.host.prompt(&w.agent, "get to work");
    let mut set = w.lookout.command(&["set", &w.agent.id, "x", "--check", CHECK]);
    set.env("DATABASE_URL", "postgres://app:pretend@localhost/app").env("OTHER_TOKEN", "x");
    Process::start(&mut set).finish().ok().stdout.has("Withheld  DATABASE_URL, OTHER_TOKEN");
    w.work();
    w.lookout.ends("g1", "met").warnings().has("DATABASE_URL").lacks("OTHER_TOKEN");
}
