//! News reaches a lead exactly once, whatever the lead is doing.

use lookout_tests::{Agent, Host, MultiAgent, Reply, Text, wait_until};
use serde_json::json;

use super::{W, delegate, team, under_both_versions};

const NEWS: &str = "[lookout] News";
const MET: &str = "and met its goal";

under_both_versions! {
    an_idle_lead_is_woken_by_the_news,
    a_busy_lead_hears_once,
    a_waiting_lead_has_the_news_in_the_first_call_that_it_completes_with_the_answer,
    an_unloaded_lead_is_woken_by_the_news,
    a_lead_whose_turn_is_interrupted_still_hears,
    a_crash_before_the_news_is_sent_loses_nothing,
    a_crash_after_the_news_is_sent_repeats_nothing,
    a_lead_that_is_itself_a_sub_agent_hears_once,
}

/// Lets the lead answer until it has been sent this much news and is idle. Gives all that its last call heard.
#[track_caller]
fn answer_until_idle(w: &W, lead: &Agent, pieces: usize) -> String {
    let mut heard = String::new();
    // Codex's own notice of a task's end can come late, and cost one more call.
    wait_until("the lead to have its news and be idle", || {
        if w.host.model.is_called_by(lead) {
            heard = w.host.model.answer_slowly(lead, &Reply::text("Noted.")).heard();
        }
        heard.matches(NEWS).count() >= pieces && w.host.status(lead) != "active"
    });
    heard
}

/// All that the lead's model has heard by a person's turn that comes after this much news.
#[track_caller]
pub(super) fn hear_everything(w: &W, lead: &Agent, pieces: usize) -> String {
    answer_until_idle(w, lead, pieces);
    w.barrier();
    w.host.prompt(lead, "anything else?");
    let request = w.host.model.request(lead);
    request.prompt().has("anything else?");
    request.heard()
}

fn passing_task(w: &W) -> (Agent, String) {
    delegate(w, &w.agent, "fix", json!({"check": "true"}))
}

fn an_idle_lead_is_woken_by_the_news(version: MultiAgent) {
    let w = team(version);
    let (task, _) = passing_task(&w);
    w.reply("Delegated.");
    w.host.reply(&task, "FINAL");
    w.host.model.request(&w.agent).heard().has(MET).has("FINAL");
    hear_everything(&w, &w.agent, 1).has_once(MET);
}

fn a_busy_lead_hears_once(version: MultiAgent) {
    let w = team(version);
    let (task, goal) = passing_task(&w);
    w.host.model.answer(&w.agent, &Reply::shell(&w.gate.check));
    w.gate.started(1);
    w.host.reply(&task, "FINAL");
    w.lookout.ends(&goal, "met");
    w.barrier();
    w.gate.exit(1, 0);
    hear_everything(&w, &w.agent, 1).has_once(MET).has("FINAL");
}

fn a_waiting_lead_has_the_news_in_the_first_call_that_it_completes_with_the_answer(version: MultiAgent) {
    let w = team(version);
    let (task, _) = delegate(&w, &w.agent, "fix", json!({"check": "test -f fixed"}));
    w.host.wait_for(&w.agent, &task);
    w.host.stop(&task, "PREMATURE");
    w.host.shell(&task, "touch fixed");
    assert!(!w.host.model.is_called_by(&w.agent), "the lead was woken early");
    w.host.stop(&task, "FINAL");

    // Codex may cut this call short and make it again, but the news must not wake the lead before the answer does.
    w.host.model.request(&w.agent).heard().has("FINAL");
    w.host.model.answer_slowly(&w.agent, &Reply::shell("true")).heard().has("FINAL").has(MET);
    hear_everything(&w, &w.agent, 1).has_once(MET).lacks("PREMATURE");
}

fn an_unloaded_lead_is_woken_by_the_news(version: MultiAgent) {
    let w = team(version);
    let (task, goal) = delegate(&w, &w.agent, "fix", json!({"check": w.gate.check}));
    w.reply("Delegated.");
    w.host.stop(&task, "FINAL");
    w.gate.started(1);
    w.host.kill();
    w.lookout.run(&["clear", &goal]).ok();
    w.lookout.restart();
    w.host.launch();
    hear_everything(&w, &w.agent, 1).has_once("a person cleared it");
}

fn a_lead_whose_turn_is_interrupted_still_hears(version: MultiAgent) {
    let w = team(version);
    let (task, goal) = passing_task(&w);
    // Input that joins a turn during a tool call is acknowledged, and is lost if the turn is then interrupted.
    w.host.model.answer(&w.agent, &Reply::shell(&w.gate.check));
    w.gate.started(1);
    w.host.reply(&task, "FINAL");
    w.lookout.ends(&goal, "met");
    w.barrier();
    w.host.request("turn/interrupt", json!({"threadId": w.agent.local(), "turnId": w.host.last_turn(&w.agent)}));
    w.gate.exit(1, 0);

    // lookout may wake the lead, or leave the news for the person's next turn.
    let input = json!([{"type": "text", "text": "carry on"}]);
    w.host.request("turn/start", json!({"threadId": w.agent.local(), "input": input}));
    hear_everything(&w, &w.agent, 1).has_once(MET);
}

fn hears_once_despite_a_crash_at(version: MultiAgent, point: &str) {
    let w = team(version);
    let (task, _) = passing_task(&w);
    w.reply("Delegated.");
    w.lookout.crash_at(point);
    w.host.stop(&task, "FINAL");
    w.lookout.crashed();
    w.lookout.start();
    hear_everything(&w, &w.agent, 1).has_once(MET);
}

fn a_crash_before_the_news_is_sent_loses_nothing(version: MultiAgent) {
    hears_once_despite_a_crash_at(version, "before-send");
}

fn a_crash_after_the_news_is_sent_repeats_nothing(version: MultiAgent) {
    hears_once_despite_a_crash_at(version, "after-send");
}

fn a_lead_that_is_itself_a_sub_agent_hears_once(version: MultiAgent) {
    let w = team(version);
    let lead = w.host.spawn(&w.agent, "manager");
    let (task, goal) = delegate(&w, &lead, "fix", json!({"check": "true"}));
    w.host.reply(&task, "FINAL");
    w.lookout.ends(&goal, "met").with("lead", lead.id.as_str());

    answer_until_idle(&w, &lead, 1).has_once(MET);
    w.barrier();
    assert!(!w.host.model.is_called_by(&lead));
    w.host.model.answer(&w.agent, &Reply::shell("true"));
    w.host.model.request(&w.agent).heard().lacks(MET);
}
