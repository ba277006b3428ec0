//! What a person sees in OpenCode's own terminal interface.

use lookout_tests::{Host, Lookout, OpenCode, Scratch, Screen, Text, World, wait_until};

#[test]
fn a_pause_a_spent_budget_and_a_pass_are_shown_and_cost_no_turn() {
    let scratch = Scratch::default();
    let opencode = OpenCode::start(&scratch);
    let lookout = Lookout::new(&scratch, &opencode.config().replace("endings = \"hide\"\n", ""));
    let w = World::of(scratch, opencode, lookout);
    let screen = Screen::open(&w.scratch, &w.host.interface(&w.agent));
    let goal = w.set(&["--check", "test -f done", "--max-turns", "1"]);
    w.turn();
    screen.shows("lookout: the goal is not met yet");
    w.host.interrupt(&w.agent);
    screen.shows("g1 is paused").has("`lookout resume g1` carries on. Run that in another terminal.");

    w.lookout.run(&["resume", &goal]).ok();
    w.turn().has("the tests pass");
    w.reply("Everything passes now.");
    screen.shows("g1 is NOT met. It is limited");
    assert!(!w.host.is_active(&w.agent));

    wait_until("nothing to wait in the inbox", || !w.host.has_work(&w.agent));

    w.host.prompt(&w.agent, "try once more");
    w.host.model.news(&w.agent).has("try once more");
    w.lookout.run(&["resume", &goal, "--reset-budget"]).ok();
    w.run_turn("touch done");
    screen.shows("g1 is met");
    let met = w.lookout.show(&goal).with("turns", 2);
    assert_eq!(met["turn_log"].as_array().unwrap().len(), 3, "{met:?}");
}
