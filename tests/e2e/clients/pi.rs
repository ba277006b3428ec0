use std::process::Command;

use lookout_tests::{Desk, Gate, Peer, Process, Screen, Text, read, write};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

/// Each model call costs a dollar.
fn desk() -> Desk {
    let desk = Desk::default();
    let model = json!({"id": "m", "cost": {"input": 10_000, "output": 0, "cacheRead": 0, "cacheWrite": 0}});
    let provider =
        json!({"baseUrl": desk.model.url(), "api": "openai-completions", "apiKey": "none", "models": [model]});
    write(desk.user(".pi/agent/models.json"), json!({"providers": {"mock": provider}}).to_string());
    let settings = json!({"enableAnalytics": false, "cacheWarming": "off", "retry": {"enabled": false}, "compaction": {"keepRecentTokens": 1}});
    write(desk.user(".pi/agent/settings.json"), settings.to_string());
    desk.lookout.run(&["setup", "pi"]).ok();
    desk
}

fn pi(desk: &Desk, args: &[&str]) -> Command {
    let mut command = desk.node("pi");
    command
        .env("PI_OFFLINE", "1")
        .env("PI_SKIP_VERSION_CHECK", "1")
        .args(["--provider", "mock", "--model", "m"])
        .args(args);
    command
}

fn prompted(desk: &Desk, text: &str) -> Peer {
    let mut pi = Peer::start(&mut pi(desk, &["--mode", "rpc"]));
    pi.send(&json!({"type": "prompt", "message": text}));
    pi
}

fn shell(desk: &Desk, command: &str) {
    desk.model.call("bash", json!({"command": command}));
}

fn notified(pi: &Peer, text: &str) {
    pi.hears(text, |message| message["method"] == "notify" && message["message"].as_str().unwrap().contains(text));
}

#[test]
fn in_print_mode_a_goal_starts_the_service_and_runs_to_its_end() {
    let desk = desk();
    let mut pi = Process::start(&mut pi(&desk, &["-p", "/goal it's there --check 'test -f done' --done 'no tricks'"]));
    desk.model.newest().has("test -f done");
    desk.model.call("goal_report", json!({"status": "progress", "note": "looked around"}));
    desk.model.newest().has("Noted");
    desk.model.say("Not yet.");
    let messages = desk.model.request()["messages"].clone();
    messages[0].to_string().has("it's there").has("no tricks").has("looked around").has("untrusted");
    messages.to_string().has_once("lookout ran the check").has_once("An earlier continuation");
    shell(&desk, "touch done");
    desk.model.say("Done.");
    pi.finish().ok().stderr.has("g1 is met");
    desk.lookout.show("g1").with("status", "met").with("turns", 2).with("tokens", 440).with("cost_usd", 4.0);
}

#[test]
fn an_abort_pauses_the_goal_and_resume_carries_on() {
    let desk = desk();
    let mut pi = prompted(&desk, "/goal finish it");
    desk.model.request();
    pi.send(&json!({"type": "abort"}));
    desk.lookout.reaches("g1", "paused");
    pi.send(&json!({"type": "prompt", "message": "/goal"}));
    notified(&pi, "Used 0 of 50 turns");
    pi.send(&json!({"type": "prompt", "message": "/goal resume"}));
    desk.lookout.reaches("g1", "active");
    desk.model.say("GOAL DONE");
    desk.lookout.ends("g1", "met");
}

/// The gate's second run, which checks the first turn, is still waiting when this returns.
fn aborted_during_the_check(desk: &Desk, gate: &Gate) -> Peer {
    gate.exit(1, 1);
    let mut pi = prompted(desk, &format!("/goal finish --check \"{}\"", gate.check));
    desk.model.say("Done?");
    gate.started(2);
    pi.send(&json!({"type": "abort"}));
    pi
}

#[test]
fn an_abort_during_the_check_pauses_the_goal() {
    let desk = desk();
    let gate = Gate::new(&desk.scratch, "gate");
    let mut pi = aborted_during_the_check(&desk, &gate);
    pi.send(&json!({"type": "get_state", "id": "barrier"}));
    pi.hears("the state", |message| message["id"] == "barrier");
    gate.exit(2, 1);
    desk.lookout.reaches("g1", "paused");
    assert!(!desk.model.is_called());
}

#[test]
fn a_cost_budget_stops_the_turn() {
    let desk = desk();
    let _pi = prompted(&desk, "/goal never --check false --budget $1.50");
    shell(&desk, "touch a");
    shell(&desk, "touch b");
    desk.lookout.ends("g1", "limited").because("$1.50");
}

#[test]
fn provider_errors_follow_the_usual_rules() {
    let desk = desk();
    let mut pi = prompted(&desk, "/goal never --check false");
    desk.model.refuse(500, "overloaded");
    desk.model.newest().has("did not finish");
    desk.model.refuse(401, "the login was revoked");
    desk.lookout.ends("g1", "broken").with("turns", 0);
    notified(&pi, "g1 is broken");
    pi.send(&json!({"type": "prompt", "message": "/goal resume"}));
    desk.model.refuse(429, "insufficient_quota");
    desk.lookout
        .until("g1", "out of credit", |goal| goal["status"] == "broken" && goal.text("reason").contains("credit"));
    pi.send(&json!({"type": "prompt", "message": "/goal resume"}));
    desk.model.refuse(400, "content_policy_violation");
    desk.lookout.reaches("g1", "paused").because("safety");
    pi.send(&json!({"type": "prompt", "message": "/goal resume"}));
    desk.model.throttle();
    let waiting = desk.lookout.reaches("g1", "waiting").because("outage");
    let until: jiff::Timestamp = waiting.text("waiting_until").parse().unwrap();
    assert!(until.duration_since(jiff::Timestamp::now()).as_mins() > 50, "{until}");
}

#[test]
fn the_usage_that_tools_and_extensions_record_counts() {
    let desk = desk();
    let extension = r#"export default function (pi) {
      const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 };
      const usage = (input) => ({ input, output: 0, cacheRead: 0, cacheWrite: 0, totalTokens: input, cost });
      pi.registerTool({ name: "nest", label: "Nest", description: "Nest", parameters: { type: "object", properties: {} },
        async execute() {
          pi.appendUsage({ kind: "subagent", provider: "mock", model: "m", usage: usage(1000) });
          return { content: [{ type: "text", text: "ok" }], usage: usage(20000) };
        } });
    }"#;
    write(desk.user(".pi/agent/extensions/nest.js"), extension);
    let _pi = prompted(&desk, "/goal finish it");
    desk.model.call("nest", json!({}));
    desk.model.say("GOAL DONE");
    desk.lookout.ends("g1", "met").with("tokens", 21_220);
}

#[test]
fn the_goal_survives_a_new_session_compaction_and_a_restart() {
    let desk = desk();
    let mut first = prompted(&desk, "/goal the famous goal --check 'test -f done' --stuck-after 0");
    desk.model.say("One.");
    desk.model.request();
    first.send(&json!({"type": "new_session", "id": "new"}));
    first.hears("the new session", |message| message["id"] == "new");
    desk.model.request().to_string().has("the famous goal").lacks("One.");
    desk.lookout.run(&["pause", "g1"]).ok();
    desk.model.say("Two.");
    desk.lookout.until("g1", "idle", |goal| desk.lookout.sees(goal.text("agent"))["state"] == "idle");
    first.send(&json!({"type": "compact", "id": "compact"}));
    lookout_tests::wait_until("compaction", || {
        !desk.model.is_called() && first.heard().iter().any(|message| message["id"] == "compact")
    });
    desk.lookout.run(&["resume", "g1"]).ok();
    desk.model.request()["messages"][0].to_string().has("the famous goal");
    drop(first);

    let _second = Peer::start(&mut pi(&desk, &["--mode", "rpc", "--continue"]));
    desk.lookout.until("g1", "told of the dead turn", |goal| goal["last_error"] != Value::Null);
    shell(&desk, "touch done");
    desk.model.say("Done.");
    desk.lookout.ends("g1", "met");
}

#[test]
fn the_agents_shell_cannot_clear_the_goal() {
    let desk = desk();
    let _pi = prompted(&desk, "/goal never --check false");
    shell(&desk, &format!("{} clear .", desk.lookout.in_shell()));
    desk.model.newest().has("someone else");
}

#[test]
fn a_disabled_pi_is_left_alone() {
    let desk = desk();
    let mut pi = Process::start(pi(&desk, &["-p", "hello"]).env("LOOKOUT_DISABLED", "1"));
    desk.model.request().to_string().lacks("goal_report");
    desk.model.say("Hi.");
    pi.finish().ok();
    desk.lookout.run(&["status"]).exits(1);
}

#[test]
fn setup_touches_only_its_own_file() {
    let desk = desk();
    let extension = desk.user(".pi/agent/extensions/lookout.js");
    desk.lookout.run(&["setup", "pi"]).ok().stdout.has("is up to date");
    desk.lookout.run(&["setup", "pi", "--remove", "--dry-run"]).ok();
    assert!(extension.exists());
    desk.lookout.run(&["setup", "pi", "--remove"]).ok();
    assert!(!extension.exists());
    write(&extension, "mine");
    desk.lookout.run(&["setup", "pi"]).refused().has("was not written by lookout");
    assert_eq!(read(&extension), "mine");
}

#[test]
fn a_turn_that_streams_is_not_silent() {
    let desk = desk();
    let _pi = prompted(&desk, "/goal finish --check 'test -f done' --max-silence 10s");
    desk.model.request();
    write(desk.project.join("done"), "");
    desk.model.say_slowly(std::time::Duration::from_secs(14));
    assert_eq!(desk.lookout.ends("g1", "met")["turn_log"][0]["status"], "completed");
}

#[test]
fn print_mode_is_an_agent_for_run() {
    let desk = desk();
    let mut run = desk.run_with(&pi(&desk, &["-p"]), &["it is done", "--check", "test -f done"]);
    desk.model.newest().has("test -f done");
    desk.model.say("I have looked.");
    desk.model.newest().has("I have looked.");
    shell(&desk, "touch done");
    desk.model.say("Done.");
    run.finish().ok().stderr.has("turn 2 completed").has("g1 is met");
}

#[test]
fn a_pi_that_quit_is_closed_even_if_the_service_was_not_there_to_see_it() {
    let desk = desk();
    desk.lookout.start();
    let first = prompted(&desk, "/goal finish it");
    desk.model.say("GOAL DONE");
    let agent = desk.lookout.ends("g1", "met").text("agent").to_owned();
    drop(first);
    desk.lookout.sees_as(&agent, "closed");

    let second = Peer::start(&mut pi(&desk, &["--mode", "rpc", "--continue"]));
    desk.lookout.sees_as(&agent, "idle");
    desk.lookout.signal(Signal::SIGSTOP);
    drop(second);
    desk.lookout.kill();
    desk.lookout.start();
    desk.lookout.sees_as(&agent, "closed");
}

#[test]
fn its_terminal_shows_a_long_check_and_escape_ends_that_at_once() {
    let desk = desk();
    let gate = Gate::new(&desk.scratch, "gate");
    write(desk.project.join("check.sh"), &gate.check);
    gate.exit(1, 1);
    let screen = Screen::open(&desk.scratch, &pi(&desk, &[]));
    // pi lists its agent only once its extensions are loaded.
    lookout_tests::wait_long_until("pi to start", || desk.lookout.run(&["agents"]).stdout.contains("pi:"));
    screen.enter("/goal finish --check 'sh check.sh' --verify off");
    desk.model.say("Everything passes now.");
    gate.started(2);
    screen.shows("lookout g1: its check is running");
    screen.press("Escape");
    gate.stopped(2);
    screen.shows("g1 is paused").has("/goal resume");

    screen.enter("what is left?");
    desk.model.newest().has("what is left?");
    desk.model.say("Only the check.");
    screen.shows("Only the check.").lacks("lookout g1: its check is running");
    gate.exit(3, 0);
    screen.enter("/goal resume");
    screen.shows("g1 is met");
}

#[test]
fn a_prompt_after_an_abort_during_the_check_does_not_stay_queued() {
    let desk = desk();
    let gate = Gate::new(&desk.scratch, "gate");
    let mut pi = aborted_during_the_check(&desk, &gate);
    pi.send(&json!({"type": "prompt", "message": "what is left?", "streamingBehavior": "steer"}));
    desk.model.newest().has("what is left?");
    desk.lookout.reaches("g1", "paused");
}
