use lookout_tests::{Desk, Gate, Outcome, Process, Text, append, read, write};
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
    let mut command = desk.node("gemini");
    command
        .env("GEMINI_API_KEY", "none")
        .env("GEMINI_CLI_TRUST_WORKSPACE", "true")
        .env("GEMINI_CLI_NO_RELAUNCH", "true");
    command.env("GOOGLE_GEMINI_BASE_URL", desk.model.url().trim_end_matches("/v1"));
    command.args(["-m", "gemini-2.5-flash", "--yolo", "-p", prompt]);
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
    desk.model.newest().has("unknown to lookout");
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
    assert_eq!(claude(&desk, "s1", "Stop", json!({"stop_hook_active": true})).json(), json!({}));
    desk.lookout.show("g1").with("status", "met").with("turns", 2).with("tokens", 120).with("cached_tokens", 900);
}

#[test]
fn claudes_documented_failure_waits_and_a_hold_survives_a_killed_service() {
    let desk = desk("claude");
    let gate = Gate::new(&desk.scratch, "gate");
    desk.lookout.start();
    claude(&desk, "s1", "UserPromptSubmit", json!({}));
    set_here(&desk, &["--check", &gate.check]);
    claude(&desk, "s1", "StopFailure", json!({"error": "rate_limit", "error_details": "usage limit reached"}));
    desk.lookout.show("g1").with("status", "waiting").because("usage limit");
    claude(&desk, "s1", "UserPromptSubmit", json!({}));
    let mut held = claude_hook(&desk, "s1", "Stop", json!({}));
    gate.started(1);
    desk.lookout.kill();
    desk.lookout.start();
    gate.exit(2, 1);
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
