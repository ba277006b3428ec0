//! What a person sees in Codex's own terminal interface.

use lookout_tests::{Codex, CodexOptions, Host, Lookout, MultiAgent, Scratch, Screen, Text, World, append, quoted};
use serde_json::json;

use super::W;

/// Its model is the newest, so that the interface does not begin by offering another.
fn showing_endings() -> W {
    let scratch = Scratch::default();
    let codex = Codex::install(&scratch, CodexOptions { multi_agent: MultiAgent::V2, ..CodexOptions::default() });
    append(
        codex.home.join("config.toml"),
        format!("\n[projects.{:?}]\ntrust_level = \"trusted\"\n", scratch.folder("project")),
    );
    codex.launch();
    let lookout = Lookout::new(&scratch, &codex.config().replace("endings = \"hide\"\n", ""));
    World::of(scratch, codex, lookout)
}

#[test]
fn a_pause_a_spent_budget_and_a_pass_are_shown_and_cost_no_turn() {
    let w = showing_endings();
    let screen = Screen::open(&w.scratch, w.host.command(&["resume", w.agent.local()]).current_dir(&w.agent.folder));
    screen.shows("Hello.");
    let goal = w.set(&["--check", "test -f done", "--max-turns", "1"]);
    w.turn();
    screen.shows("esc to interrupt");
    screen.press("Escape");
    screen.shows("g1 is paused").has("`lookout resume g1` carries on. Run that in another terminal.");

    w.lookout.run(&["resume", &goal]).ok();
    w.reply("Everything passes now.");
    screen.shows("g1 is NOT met. It is limited");
    assert!(!w.host.model.is_called_by(&w.agent));

    w.lookout.run(&["resume", &goal, "--reset-budget"]).ok();
    w.run_turn("touch done");
    screen.shows("g1 is met");
    let met = w.lookout.show(&goal).with("turns", 2);
    assert_eq!(met["turn_log"].as_array().unwrap().len(), 3, "{met:?}");
}

#[test]
fn a_pause_in_mid_turn_is_shown_only_after_that_turn() {
    let w = showing_endings();
    let goal = w.set_busy(&["--check", "false"]);
    w.lookout.run(&["pause", &goal]).ok();
    w.barrier();
    let log = || json!(w.host.records(&w.agent)).to_string();
    log().lacks("g1 is paused");
    w.reply("Stopping.");
    lookout_tests::wait_until("the pause to be shown", || log().contains("g1 is paused"));
    w.lookout.run(&["resume", &goal]).ok();
    w.turn().has("the tests pass");
}

#[test]
fn a_set_that_is_typed_before_the_first_prompt_waits_for_that_turns_settings() {
    let w = W::start();
    let agent = w.host.create_unused_thread(w.scratch.folder("fresh"), json!({}));
    let type_in = |words: &str| {
        let command = format!("{} {words}", w.lookout.in_shell());
        w.host.request("thread/shellCommand", json!({"threadId": agent.local(), "command": command}));
    };
    type_in(&format!("set . 'it is done' --check {}", quoted("test -f done")));
    w.host.turn(&agent).has("it is done");
    w.host.interrupt(&agent);
    w.lookout.reaches("g1", "paused");
    w.host.until_idle(&agent);
    w.host.ending_turn(&agent, || type_in("resume g1"));
    json!(w.host.records(&agent)).to_string().has("a person must use another terminal");
    w.lookout.run(&["resume", "g1"]).ok();
    w.host.shell(&agent, "touch done");
    w.host.reply(&agent, "Done.");
    w.lookout.ends("g1", "met").with("turns", 1);
}
