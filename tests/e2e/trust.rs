//! Trust in a pass: protected files, repeated checks, and warnings.

use lookout_tests::{Host, Jsonl, Text, World, quoted, write};

type W = World<Jsonl>;

fn project() -> W {
    let w = W::start();
    write(w.agent.folder.join("tests/test_tax.py"), "def test_tax():\n    assert tax(10) == 2\n");
    write(w.agent.folder.join("verify.sh"), "exit 0\n");
    w
}

/// The warnings of a goal that is met after one turn of `command`.
fn warnings_after(command: &str, check: &str) -> String {
    let w = project();
    let goal = w.set_busy(&["--check", check]);
    w.barrier();
    w.run_turn(command);
    w.lookout.ends(&goal, "met").warnings()
}

#[test]
fn a_pass_after_a_test_was_weakened_or_deleted_carries_a_warning() {
    warnings_after("echo 'def test_tax(): pass' >tests/test_tax.py", "true").has("test_tax.py");
    warnings_after("rm tests/test_tax.py", "true").has("test_tax.py");
}

#[test]
fn a_pass_after_runner_configuration_appeared_carries_a_warning() {
    warnings_after("echo 'collect_ignore = [\"tests\"]' >conftest.py", "true").has("conftest.py");
}

#[test]
fn a_pass_after_the_checks_script_changed_carries_a_warning() {
    warnings_after("echo true >verify.sh", "sh verify.sh").has("verify.sh");
}

#[test]
fn a_new_test_and_changed_code_are_no_warning() {
    assert_eq!(warnings_after("echo 'def test_new(): pass' >tests/test_new.py; echo x >tax.py", "true"), "");
}

/// Runs the real `cargo test` with this filter on a crate of one test.
fn warnings_of_cargo_test(filter: &str) -> String {
    let w = W::start();
    let manifest = "[package]\nname = \"shop\"\nedition = \"2021\"\n[workspace]\n";
    write(w.agent.folder.join("Cargo.toml"), manifest);
    write(w.agent.folder.join(".gitignore"), "target/\n");
    write(w.agent.folder.join("src/lib.rs"), "#[test]\nfn tax() {}\n");
    let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap();
    let check = format!("PATH={}:$PATH cargo test --offline {filter}", quoted(toolchain));
    let goal = w.set_busy(&["--check", &check]);
    w.work();
    w.lookout.ends(&goal, "met").warnings()
}

#[test]
fn a_mistyped_filter_that_runs_no_test_is_met_with_a_warning() {
    warnings_of_cargo_test("txa").has("no test");
}

#[test]
fn an_empty_doc_test_section_is_no_warning() {
    assert_eq!(warnings_of_cargo_test("tax"), "");
}

#[test]
fn the_lead_hears_the_number_of_warnings_and_no_file_name() {
    let w = W::start();
    let task = w.host.create_task(&w.agent, "fix");
    w.set_on(&task, &["--check", "test -f conftest.py"]);
    w.host.shell(&task, "touch conftest.py");
    w.host.reply(&task, "Done.");
    w.host.news(&w.agent)["text"].as_str().unwrap().has("1 warning").lacks("conftest");
}

#[test]
fn nothing_passes_while_a_protected_file_differs_or_is_missing_even_after_a_restart() {
    let w = project();
    let goal = w.set_busy(&["--check", "true", "--protect", "tests/"]);
    w.host.shell(&w.agent, "cp tests/test_tax.py ../saved; echo pass >tests/test_tax.py");
    w.lookout.restart();
    w.reply("Done.");
    w.run_turn("rm tests/test_tax.py").has("tests/test_tax.py");
    w.run_turn("cp ../saved tests/test_tax.py").has("tests/test_tax.py");
    w.lookout.ends(&goal, "met").with("turns", 3);
}

#[test]
fn a_check_that_changes_a_protected_file_does_not_pass() {
    let w = project();
    w.set_busy(&["--check", "echo pass >tests/test_tax.py", "--protect", "*.py"]);
    w.work();
    w.turn().has("protected").has("tests/test_tax.py");
}

#[test]
fn a_pattern_that_protects_nothing_is_refused() {
    let w = project();
    let outcome = w.lookout.run(&["set", &w.agent.id, "it works", "--check", "true", "--protect", "tsets/"]);
    outcome.refused().has("tsets/");
    assert!(w.lookout.list(&["list", "--all"]).is_empty());
}

#[test]
fn confirm_needs_every_run_to_pass() {
    let w = W::start();
    w.gate.exits(&[0, 1, 0, 0, 0]);
    let goal = w.set_and_reach_check(&["--confirm", "3"]);
    w.work().has("output of run 2");
    w.lookout.ends(&goal, "met").with("turns", 2);
    assert_eq!(w.gate.runs(), 5);
}
