//! Codex starts late, hangs, dies and comes back.

use std::time::Instant;

use lookout_tests::{Codex, CodexOptions, Host, Lookout, Process, Scratch, Text, World, write};
use nix::sys::signal::Signal;
use serde_json::json;

use super::W;

#[test]
fn with_no_config_lookout_finds_a_codex_that_is_installed_and_started_later() {
    let scratch = Scratch::default();
    let lookout = Lookout::new(&scratch, "");
    std::fs::remove_file(lookout.home.join("config.toml")).unwrap();
    lookout.start();

    let codex = Codex::start(&scratch);
    let agent = codex.create_agent(scratch.folder("project"));
    lookout.sees(&agent.id);
    let mut set = lookout.command(&["set", ".", "the tests pass", "--check", "test -f done", "--wait"]);
    let mut waiting = Process::start(set.current_dir(&agent.folder));
    codex.shell(&agent, "touch done");
    codex.reply(&agent, "Done.");
    waiting.finish().ok();
}

#[test]
fn a_thread_from_before_lookout_started_can_be_given_a_goal() {
    let scratch = Scratch::default();
    let codex = Codex::install(&scratch, CodexOptions::default());
    codex.launch();
    let old = codex.create_agent(scratch.folder("old"));
    let lookout = Lookout::new(&scratch, &codex.config());
    let w = World::of(scratch, codex, lookout);
    let goal = w.set_on(&old, &["--check", "test -f done"]).id();
    w.host.shell(&old, "touch done");
    w.host.reply(&old, "Done.");
    w.lookout.ends(&goal, "met").with("turns", 1);
}

#[test]
fn a_restart_between_turns_keeps_the_model_the_folder_and_the_sandbox() {
    let w = W::start();
    let settings = json!({"sandbox": "workspace-write", "model": "gpt-5.6-luna"});
    let agent = w.host.create_thread(w.scratch.folder("confined"), settings);
    w.host.prompt(&agent, "get to work");
    let goal = w.set_on(&agent, &["--check", "until [ -e go ]; do sleep 0.02; done; test -f done"]).id();
    w.host.reply(&agent, "Half done.");
    w.lookout.until(&goal, "counted", |goal| goal["turns"] == 1);
    w.host.kill();
    write(agent.folder.join("go"), "");
    w.host.launch();

    assert_eq!(w.host.model.request(&agent).0["model"], "gpt-5.6-luna");
    w.host.shell(&agent, "touch ../outside; touch done");
    w.host.reply(&agent, "Done.");
    w.lookout.ends(&goal, "met").with("turns", 2);
    assert!(!w.scratch.path("outside").exists(), "the resume widened the sandbox");
}

#[test]
fn a_turn_that_dies_with_codex_is_followed_by_a_check_and_the_whole_goal() {
    let w = W::start();
    w.gate.exits(&[1, 0]);
    let goal = w.set_busy(&["--check", &w.gate.check]);
    w.host.kill();
    w.host.launch();
    w.work().has("did not finish").has("the tests pass").has(&w.gate.check);
    w.lookout.ends(&goal, "met").with("turns", 1);
    assert_eq!(w.gate.runs(), 2);
    w.assert_nothing_sent();
}

#[test]
fn a_turn_that_died_while_lookout_was_down_too_is_continued() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "test -f work.txt"]);
    w.lookout.kill();
    w.host.kill();
    w.lookout.start();
    w.host.launch();
    w.work().has("the tests pass");
    w.lookout.ends(&goal, "met");
}

#[test]
fn pause_answers_at_once_while_codex_hangs_and_no_turn_follows() {
    let w = W::start();
    let goal = w.set_and_reach_check(&[]);
    w.host.signal(Signal::SIGSTOP);
    let start = Instant::now();
    w.lookout.goal(&["pause", &goal]).with("status", "paused");
    assert!(start.elapsed().as_secs() < 3, "pause took {:?}", start.elapsed());
    w.gate.exit(1, 1);
    w.host.signal(Signal::SIGCONT);
    w.assert_nothing_sent();
}

#[test]
fn a_goal_paused_while_codex_is_away_gets_no_turn_when_it_is_back() {
    let w = W::start();
    let goal = w.set_and_reach_check(&[]);
    w.host.kill();
    w.gate.exits(&[1, 1]);
    w.gate.stopped(1);
    w.lookout.run(&["pause", &goal]).ok();
    w.lookout.restart();
    w.host.launch();
    w.assert_nothing_sent();
}

#[test]
fn a_turn_whose_daemon_hangs_is_away_and_not_dead() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "test -f work.txt"]);
    w.host.signal(Signal::SIGSTOP);
    w.lookout.reaches(&goal, "waiting").because("does not answer");
    w.host.signal(Signal::SIGCONT);
    w.lookout.reaches(&goal, "active");
    w.work();
    let met = w.lookout.ends(&goal, "met").with("turns", 1);
    assert_eq!(met["turn_log"].as_array().unwrap().len(), 1, "{met:?}");
}

#[test]
fn a_dead_turn_is_found_out_in_a_thread_that_someone_else_has_resumed() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "test -f work.txt"]);
    w.lookout.stop();
    w.host.kill();
    w.host.launch();
    w.host.on_thread("thread/resume", &w.agent);
    w.lookout.start();
    w.work().has("the tests pass");
    w.lookout.ends(&goal, "met");
}

#[test]
fn a_thread_whose_provider_the_daemon_does_not_know_goes_to_a_person() {
    let w = W::start();
    let provider = json!({"name": "other", "base_url": w.host.model.url(), "wire_api": "responses"});
    let settings = json!({"modelProvider": "other", "config": {"model_providers": {"other": provider}}});
    let agent = w.host.create_thread(w.scratch.folder("other"), settings);
    w.host.kill();
    w.host.launch();
    let goal = w.set_on(&agent, &["--check", "false"]).id();
    w.lookout.ends(&goal, "broken").text("last_error").has("model provider").has("config.toml");
}
