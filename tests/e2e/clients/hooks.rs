use lookout_tests::{Desk, Gate, Outcome, Process, Screen, Text, append, read, write};
use serde_json::{Value, json};

const GEMINI_SETTINGS: &str = r#"{
  // Nothing leaves this machine.
  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
  "privacy": {"usageStatisticsEnabled": false},
  "telemetry": {"enabled": false},
  "security": {"auth": {"selectedType": "gemini-api-key"}}
}
"#;

fn desk(host: &str) -> Desk {
    let desk = Desk::default();
    write(desk.user(".gemini/settings.json"), GEMINI_SETTINGS);
    desk.lookout.run(&["setup", host]).ok();
    desk
}

fn gemini(desk: &Desk) -> Process {
    Process::start(&mut gemini_command(desk, "fix it"))
}

fn gemini_command(desk: &Desk, prompt: &str) -> std::process::Command {
    let mut command = interactive_gemini(desk);
    command.args(["-p", prompt]);
    command
}

fn interactive_gemini(desk: &Desk) -> std::process::Command {
    let mut command = desk.node("gemini");
    command
        .env("GEMINI_API_KEY", "none")
        .env("GEMINI_CLI_TRUST_WORKSPACE", "true")
        .env("GEMINI_CLI_NO_RELAUNCH", "true");
    command.env("GOOGLE_GEMINI_BASE_URL", desk.model.url().trim_end_matches("/v1"));
    command.args(["-m", "gemini-2.5-flash", "--yolo"]);
    command
}

fn set_here(desk: &Desk, options: &[&str]) {
    Process::start(desk.lookout.command(&[&["set", ".", "it is done"], options].concat()).current_dir(&desk.project))
        .finish()
        .ok();
}

#[test]
fn a_gemini_session_is_held_until_its_check_passes() {
    let desk = desk("gemini");
    desk.lookout.start();
    let mut gemini = gemini(&desk);
    desk.model.request();
    set_here(&desk, &["--check", "test -f done"]);
    desk.model.say("I think so.");
    desk.model.newest().has("test -f done");
    desk.model
        .call("run_shell_command", json!({"command": format!("{} clear g1; touch done", desk.lookout.in_shell())}));
    desk.model.newest().has("unknown to lookout").has("use another terminal");
    desk.model.say("Now it is.");
    gemini.finish().ok();
    let goal = desk.lookout.show("g1").with("status", "met").with("turns", 2).with("tokens", 330);
    desk.lookout.sees_as(goal.text("agent"), "closed");
}

#[test]
fn a_gemini_session_that_only_answers_is_stuck_and_let_go() {
    let desk = desk("gemini");
    desk.lookout.start();
    let mut gemini = gemini(&desk);
    desk.model.request();
    set_here(&desk, &["--check", "false"]);
    ["One.", "Two.", "Three."].into_iter().for_each(|reply| desk.model.say(reply));
    gemini.finish().ok();
    desk.lookout.show("g1").with("status", "stuck");
}

#[test]
fn gemini_stops_when_lookout_is_missing_and_the_goal_is_not_met() {
    let desk = desk("gemini");
    let (link, settings) = (desk.scratch.path("lookout"), desk.user(".gemini/settings.json"));
    std::os::unix::fs::symlink(&desk.lookout.program, &link).unwrap();
    write(&settings, read(&settings).replace(desk.lookout.program.to_str().unwrap(), link.to_str().unwrap()));
    desk.lookout.start();
    let mut gemini = gemini(&desk);
    desk.model.request();
    set_here(&desk, &["--check", "true"]);
    std::fs::remove_file(link).unwrap();
    desk.model.say("Done.");
    gemini.finish().ok();
    desk.lookout.show("g1").with("status", "active").with("turns", 0);
}

#[test]
fn setup_keeps_the_users_settings_and_removes_without_a_trace() {
    let desk = Desk::default();
    let own = "{\r\n  \"model\": \"x\", // mine\r\n  \"hooks\": {\r\n    \"Stop\": [\r\n      {\"hooks\": [{\"type\": \"command\", \"command\": \"mine\"}]}\r\n    ]\r\n  }\r\n}\r\n";
    for (host, file, before) in
        [("gemini", ".gemini/settings.json", GEMINI_SETTINGS), ("claude", ".claude/settings.json", own)]
    {
        let settings = desk.user(file);
        write(&settings, before);
        desk.lookout.run(&["setup", host, "--dry-run"]).ok().stdout.has("Would write");
        assert_eq!(read(&settings), before);
        desk.lookout.run(&["setup", host]).ok();
        let once = read(&settings);
        once.has("|| echo {}").has("//");
        desk.lookout.run(&["setup", host]).ok();
        assert_eq!(read(&settings), once);
        desk.lookout.run(&["setup", host, "--remove"]).ok();
        assert_eq!(read(&settings), before);
    }
    write(desk.user(".claude/settings.json"), "{\"a\": ");
    desk.lookout.run(&["setup", "claude"]).refused().has("left as it is");
}

/// Runs the hook that `setup` installed for an event, as Claude Code's documentation says that it is run.
fn claude_hook(desk: &Desk, session: &str, event: &str, more: Value) -> Process {
    let settings: Value = serde_json::from_str(&read(desk.user(".claude/settings.json"))).unwrap();
    let mut input = json!({"hook_event_name": event, "session_id": session, "cwd": desk.project, "transcript_path": desk.scratch.path(session)});
    input.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    let command = settings["hooks"][event][0]["hooks"][0]["command"].as_str().unwrap();
    Process::with_input(desk.scratch.command("sh").args(["-c", command]), &input.to_string())
}

fn claude(desk: &Desk, session: &str, event: &str, more: Value) -> Outcome {
    claude_hook(desk, session, event, more).finish().ok()
}

#[test]
fn claudes_documented_stop_is_held_by_session_and_counts_each_response_once() {
    let desk = desk("claude");
    desk.lookout.start();
    claude(&desk, "s1", "UserPromptSubmit", json!({}));
    set_here(&desk, &["--check", "test -f done"]);
    assert_eq!(claude(&desk, "s2", "Stop", json!({})).json(), json!({}));
    assert_eq!(
        claude(&desk, "s1", "Stop", json!({"background_tasks": [{"id": "t", "type": "subagent"}]})).json(),
        json!({})
    );
    for output in [5, 20] {
        let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": output});
        append(desk.scratch.path("s1"), format!("{}\n", json!({"message": {"id": "m1", "usage": usage}})));
    }
    let answer = claude(&desk, "s1", "Stop", json!({"last_assistant_message": "Done?"})).json();
    assert_eq!(answer["decision"], "block");
    answer["reason"].as_str().unwrap().has("test -f done");
    let mut in_its_shell = desk.lookout.command(&["clear", "."]);
    Process::start(in_its_shell.env("CLAUDE_CODE_SESSION_ID", "s1")).finish().refused().has("someone else");
    write(desk.project.join("done"), "");
    let answer = claude(&desk, "s1", "Stop", json!({"stop_hook_active": true})).json();
    assert_eq!(answer, json!({"systemMessage": "lookout: g1 is met: its check exits 0."}));
    desk.lookout.show("g1").with("status", "met").with("turns", 2).with("tokens", 120).with("cached_tokens", 900);
}

#[test]
fn claudes_documented_failure_waits_and_a_hold_survives_a_killed_service() {
    let desk = desk("claude");
    let gate = Gate::new(&desk.scratch, "gate");
    gate.exit(1, 1);
    desk.lookout.start();
    claude(&desk, "s1", "UserPromptSubmit", json!({}));
    set_here(&desk, &["--check", &gate.check]);
    claude(&desk, "s1", "StopFailure", json!({"error": "rate_limit", "error_details": "usage limit reached"}));
    // Nothing of lookout's can start the next turn, so no time is promised for it.
    let waiting = desk.lookout.reaches("g1", "waiting").because("any prompt").with("needs_person", true);
    waiting.with("waiting_until", Value::Null).text("last_error").has("usage limit");
    claude(&desk, "s1", "UserPromptSubmit", json!({}));
    let mut held = claude_hook(&desk, "s1", "Stop", json!({}));
    gate.started(2);
    desk.lookout.kill();
    desk.lookout.start();
    gate.exit(3, 1);
    assert_eq!(held.finish().ok().json()["decision"], "block");
    desk.lookout.show("g1").with("turns", 1);
}

#[test]
fn the_check_of_a_session_does_not_follow_its_cd() {
    let desk = desk("claude");
    desk.lookout.start();
    claude(&desk, "s1", "UserPromptSubmit", json!({}));
    set_here(&desk, &["--check", "test -f done"]);
    write(desk.project.join("api/done"), "");
    let moved = json!({"cwd": desk.project.join("api")});
    claude(&desk, "s1", "PreToolUse", moved.clone());
    assert_eq!(claude(&desk, "s1", "Stop", moved).json()["decision"], "block");
    desk.lookout.show("g1").with("folder", desk.project.to_str().unwrap());
}

#[test]
fn claudes_sub_agents_count_and_its_stop_is_checked_beside_a_dev_server() {
    let desk = desk("claude");
    desk.lookout.start();
    claude(&desk, "s1", "UserPromptSubmit", json!({"transcript_path": desk.scratch.path("s1.jsonl")}));
    set_here(&desk, &["--check", "false"]);
    let response = |id, tokens| format!("{}\n", json!({"message": {"id": id, "usage": {"input_tokens": tokens}}}));
    write(desk.scratch.path("s1.jsonl"), response("m1", 1));
    write(desk.scratch.path("s1/subagents/agent-a.jsonl"), response("m1", 1) + &response("m2", 20));
    write(desk.scratch.path("s1/subagents/workflows/w/agent-b.jsonl"), response("m3", 300));
    let stop =
        json!({"transcript_path": desk.scratch.path("s1.jsonl"), "background_tasks": [{"id": "b", "type": "shell"}]});
    assert_eq!(claude(&desk, "s1", "Stop", stop).json()["decision"], "block");
    desk.lookout.show("g1").with("tokens", 321);
}

#[test]
fn gemini_is_an_agent_for_run() {
    let desk = desk("gemini");
    let mut run = desk.run_with(&gemini_command(&desk, "Do that."), &["it is done", "--check", "test -f done"]);
    desk.model.newest().has("test -f done");
    desk.model.call("run_shell_command", json!({"command": "touch done"}));
    desk.model.say("Done.");
    run.finish().ok().stderr.has("g1 is met");
}

#[test]
fn a_session_that_ended_is_closed_until_it_is_heard_from_and_a_dot_prefers_an_open_one() {
    let desk = desk("claude");
    desk.lookout.start();
    claude(&desk, "open", "SessionStart", json!({"source": "startup"}));
    claude(&desk, "ended", "UserPromptSubmit", json!({}));
    claude(&desk, "ended", "SessionEnd", json!({"reason": "prompt_input_exit"}));
    desk.lookout.restart();
    assert_eq!(desk.lookout.sees("claude:ended")["state"], "closed");
    set_here(&desk, &["--check", "false"]);
    desk.lookout.show("g1").with("agent", "claude:open");
    claude(&desk, "ended", "SessionStart", json!({"source": "resume"}));
    assert_eq!(desk.lookout.sees("claude:ended")["state"], "idle");
}

#[test]
fn setup_lifts_claudes_cap_on_blocks_and_leaves_a_cap_of_the_users_own() {
    let desk = Desk::default();
    let settings = desk.user(".claude/settings.json");
    let cap =
        || serde_json::from_str::<Value>(&read(&settings)).unwrap()["env"]["CLAUDE_CODE_STOP_HOOK_BLOCK_CAP"].take();
    desk.lookout.run(&["setup", "claude"]).ok().stdout.has("BLOCK_CAP=0").has("all of your stop hooks");
    assert_eq!(cap(), "0");
    desk.lookout.run(&["setup", "claude", "--remove"]).ok().stdout.has("Removed CLAUDE_CODE_STOP_HOOK_BLOCK_CAP");
    assert!(!settings.exists());

    write(&settings, r#"{"env": {"CLAUDE_CODE_STOP_HOOK_BLOCK_CAP": "20"}}"#);
    desk.lookout.run(&["setup", "claude"]).ok().stdout.has("stays as it is");
    desk.lookout.run(&["setup", "claude", "--remove"]).ok();
    assert_eq!(cap(), "20");
}

#[test]
fn doctor_finds_settings_that_switch_hooks_off() {
    let desk = Desk::default();
    write(desk.user(".claude/settings.json"), r#"{"disableAllHooks": true}"#);
    write(desk.user(".gemini/settings.json"), r#"{"hooksConfig": {"enabled": false}}"#);
    desk.lookout.start();
    for (host, key) in [("claude", "disableAllHooks"), ("gemini", "hooksConfig.enabled")] {
        desk.lookout.run(&["setup", host]).ok();
        let findings = desk.lookout.run(&["doctor", "--json"]).exits(1).json();
        let found = findings.as_array().unwrap().iter().find(|finding| finding["subject"] == format!("{host} hooks"));
        assert_eq!(found.unwrap()["state"], "fault");
        found.unwrap()["detail"].as_str().unwrap().has(key);
    }
}

#[test]
fn an_interrupt_in_claudes_transcript_pauses_the_goal_and_the_next_prompt_says_so() {
    let desk = desk("claude");
    desk.lookout.start();
    let interrupt =
        json!({"message": {"role": "user", "content": [{"type": "text", "text": "[Request interrupted by user]"}]}});
    claude(&desk, "s1", "UserPromptSubmit", json!({}));
    set_here(&desk, &["--check", "false"]);
    append(desk.scratch.path("s1"), format!("{interrupt}\n"));
    desk.lookout.reaches("g1", "paused").because("interrupted");
    let answer = claude(&desk, "s1", "UserPromptSubmit", json!({"prompt": "go on"})).json();
    answer["systemMessage"].as_str().unwrap().has("lookout resume g1").has("another terminal");
    claude(&desk, "s1", "Stop", json!({}));

    desk.lookout.run(&["resume", "g1"]).ok();
    let answer = claude(&desk, "s1", "UserPromptSubmit", json!({"prompt": "go on"})).json();
    assert_eq!(answer["hookSpecificOutput"]["hookEventName"], "UserPromptSubmit");
    answer["hookSpecificOutput"]["additionalContext"].as_str().unwrap().has("it is done").lacks("goal_report");
}

#[test]
fn a_clear_carries_the_goal_to_the_new_session_in_that_folder_only() {
    let desk = desk("claude");
    desk.lookout.start();
    claude(&desk, "old", "UserPromptSubmit", json!({}));
    set_here(&desk, &["--check", "false", "--max-turns", "2"]);
    assert_eq!(claude(&desk, "old", "Stop", json!({})).json()["decision"], "block");
    claude(&desk, "old", "SessionEnd", json!({"reason": "clear"}));
    claude(&desk, "elsewhere", "SessionStart", json!({"source": "clear", "cwd": desk.scratch.folder("other")}));
    claude(&desk, "unrelated", "SessionStart", json!({"source": "startup"}));
    desk.lookout.show("g1").with("agent", "claude:old");
    claude(&desk, "new", "SessionStart", json!({"source": "clear"}));
    desk.lookout.restart();
    desk.lookout.show("g1").with("agent", "claude:new");
    assert_eq!(desk.lookout.sees("claude:old")["goal"], Value::Null);
    claude(&desk, "new", "UserPromptSubmit", json!({})).stdout.has("it is done");
    claude(&desk, "new", "Stop", json!({})).stdout.has("g1 is NOT met. It is limited").lacks("decision");
}

#[test]
fn a_spent_budget_stops_claude_and_its_sub_agents_at_their_next_tool_call() {
    let desk = desk("claude");
    desk.lookout.start();
    let call_tool = |more| claude(&desk, "s1", "PreToolUse", more).json();
    claude(&desk, "s1", "UserPromptSubmit", json!({}));
    set_here(&desk, &["--check", "false", "--max-tokens", "1000"]);
    assert_eq!(call_tool(json!({})), json!({}));
    append(desk.scratch.path("s1"), format!("{}\n", json!({"message": {"id": "m", "usage": {"input_tokens": 1001}}})));
    assert_eq!(call_tool(json!({}))["continue"], false);
    desk.lookout.ends("g1", "limited");
    assert_eq!(call_tool(json!({"agent_id": "a1"}))["continue"], false);

    claude(&desk, "s1", "UserPromptSubmit", json!({})).stdout.has("g1 is NOT met");
    assert_eq!(call_tool(json!({})), json!({}));
    assert_eq!(claude(&desk, "s1", "Stop", json!({})).json(), json!({}));
}

#[test]
fn a_spent_budget_stops_gemini_before_its_next_tool_runs() {
    let desk = desk("gemini");
    desk.lookout.start();
    let mut gemini = gemini(&desk);
    desk.model.request();
    set_here(&desk, &["--check", "false", "--max-tokens", "150"]);
    desk.model.call("run_shell_command", json!({"command": "touch first"}));
    desk.model.call("run_shell_command", json!({"command": "touch second"}));
    gemini.finish().stderr.has("a budget of g1 is spent");
    desk.lookout.ends("g1", "limited");
    assert!(desk.project.join("first").exists() && !desk.project.join("second").exists());
}

#[test]
fn geminis_terminal_shows_a_pause_and_an_ending_and_a_clear_keeps_the_goal() {
    let desk = desk("gemini");
    desk.lookout.start();
    let screen = Screen::open(&desk.scratch, &interactive_gemini(&desk));
    screen.shows("Type your message");
    lookout_tests::wait_until("its session", || desk.lookout.run(&["agents"]).stdout.contains("gemini:"));
    set_here(&desk, &["--check", "false", "--max-turns", "2"]);
    let prompt = |line: &str| screen.enter_until(line, || desk.model.is_called());
    prompt("get to work");
    desk.model.newest().has("get to work").has("it is done");
    screen.shows("esc to cancel");
    screen.press("Escape");
    let first = desk.lookout.reaches("g1", "paused").because("interrupted");

    // A `?` may open Gemini's list of shortcuts.
    screen.enter_until("say what is left", || desk.model.is_called() && desk.model.newest().contains("what is left"));
    desk.model.say("The check.");
    screen.shows("g1 is paused").has("another terminal");
    screen.until("the end of the turn", |text| text.contains("The check.") && !text.contains("esc to cancel"));
    screen.enter_until("/clear", || desk.lookout.show("g1")["agent"] != first["agent"]);
    desk.lookout.run(&["resume", "g1"]).ok();
    screen.until("an empty screen", |text| !text.contains("The check."));
    prompt("carry on");
    desk.model.say("Nearly.");
    desk.model.newest().has("[lookout]").lacks("You have a goal");
    desk.model.say("Everything passes now.");
    screen.shows("g1 is NOT met. It is limited");
}
