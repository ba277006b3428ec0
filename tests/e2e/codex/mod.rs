//! What only Codex has, against the real `codex app-server`.

mod daemon;
mod errors;
mod evidence;
mod exec;
mod leads;
mod logs;
mod sandbox;
mod screen;
mod setup;
mod side_turns;
mod tasks;
mod threads;

use lookout_tests::{Agent, Codex, CodexOptions, Host, Lookout, MultiAgent, Scratch, World};
use serde_json::{Value, json};

type W = World<Codex>;

/// Makes two tests of each function that takes the multi-agent version.
macro_rules! under_both_versions {
    ($($scenario:ident,)*) => {
        mod v1 {$(
            #[test]
            fn $scenario() {
                super::$scenario(lookout_tests::MultiAgent::V1);
            }
        )*}
        mod v2 {$(
            #[test]
            fn $scenario() {
                super::$scenario(lookout_tests::MultiAgent::V2);
            }
        )*}
    };
}
use under_both_versions;

/// A running Codex on which `lookout setup codex` has been run.
fn set_up(multi_agent: MultiAgent) -> W {
    let scratch = Scratch::default();
    let codex = Codex::install(&scratch, CodexOptions { multi_agent, ..CodexOptions::default() });
    codex.launch();
    let lookout = Lookout::new(&scratch, &codex.config());
    lookout.run(&["setup", "codex"]).ok();
    World::of(scratch, codex, lookout)
}

/// The world's agent is the lead, and is in a turn.
pub(crate) fn team(multi_agent: MultiAgent) -> W {
    let w = set_up(multi_agent);
    w.host.prompt(&w.agent, "delegate the work");
    w
}

/// The lead sets a goal on its upcoming task and spawns it. Gives the task and the goal's id.
#[track_caller]
fn delegate(w: &W, lead: &Agent, name: &str, mut options: Value) -> (Agent, String) {
    (options["action"], options["upcoming"]) = (json!("set"), json!(true));
    options["done_when"] = format!("{name} works").into();
    let answer = w.host.call_lookout(lead, "goal", options.clone());
    let goals = w.lookout.list(&["list"]);
    let goal = goals.iter().find(|goal| goal["done_when"] == options["done_when"]);
    let goal = goal.unwrap_or_else(|| panic!("no goal was set: {answer}"))["id"].as_str().unwrap().into();
    (w.host.spawn(lead, name), goal)
}
