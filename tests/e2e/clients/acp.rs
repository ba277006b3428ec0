use std::process::Command;

use lookout_tests::{Desk, Gate, Peer, Process, Text, quoted, read, write};
use nix::{sys::signal, unistd::Pid};
use serde_json::{Value, json};

/// Each model call costs a dollar. The agent's script records its process id.
fn desk() -> Desk {
    let desk = Desk::default();
    let model = json!({"tool_call": true, "limit": {"context": 100_000, "output": 4000}, "cost": {"input": 10_000, "output": 0}});
    let provider =
        json!({"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": desk.model.url()}, "models": {"m": model}});
    let config = json!({
        "autoupdate": false, "share": "disabled", "snapshot": false, "model": "mock/m", "small_model": "mock/m",
        "enabled_providers": ["mock"], "provider": {"mock": provider}, "permission": {"bash": {"*": "allow", "echo risky": "ask"}},
    });
    write(desk.user(".config/opencode/opencode.json"), config.to_string());
    let script = format!(
        "echo $$ >{}\nfor off in AUTOUPDATE MODELS_FETCH DEFAULT_PLUGINS LSP_DOWNLOAD CLAUDE_CODE; do export OPENCODE_DISABLE_$off=1; done\n\
         OPENCODE_PURE=1 npm_config_offline=true exec {} acp\n",
        quoted(desk.scratch.path("agent.pid")),
        quoted(Desk::installed("opencode-linux-x64/bin/opencode"))
    );
    write(desk.scratch.path("agent.sh"), script);
    desk
}

struct Editor {
    peer: Peer,
    session: String,
    last_id: u64,
}

impl Editor {
    fn launch(command: &mut Command) -> Self {
        Self { peer: Peer::start(command), session: String::new(), last_id: 0 }
    }

    fn start(desk: &Desk) -> Self {
        let mut command = desk.lookout.command(&["acp", "--", "sh", desk.scratch.path("agent.sh").to_str().unwrap()]);
        let mut editor = Self::launch(command.current_dir(&desk.project));
        let hello = editor.ask("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}}));
        assert_eq!(hello["agentCapabilities"]["_meta"]["lody"]["goal"]["controlActions"], json!(["pause", "clear"]));
        editor
    }

    fn with_session(desk: &Desk) -> Self {
        let mut editor = Self::start(desk);
        editor.session = editor.ask("session/new", json!({"cwd": desk.project, "mcpServers": []}))["sessionId"]
            .as_str()
            .unwrap()
            .into();
        editor
    }

    /// The agent says back whatever reaches it, so that a request returns as the agent's, and so does an answer to it.
    fn with_echoing_agent(desk: &Desk, session: &str) -> Self {
        let mut editor = Self::launch(desk.lookout.command(&["acp", "--", "cat"]).current_dir(&desk.project));
        editor.send("initialize", json!({"protocolVersion": 1}));
        editor.answer_as_agent("initialize", json!({"protocolVersion": 1}));
        editor.answer(1);
        editor.send("session/new", json!({"cwd": desk.project, "mcpServers": []}));
        editor.answer_as_agent("session/new", json!({"sessionId": session}));
        editor.answer(2);
        editor.session = session.into();
        editor
    }

    fn answer_as_agent(&mut self, method: &str, result: Value) {
        let id = self.peer.hears(method, |message| message["method"] == method)["id"].take();
        self.peer.send(&json!({"jsonrpc": "2.0", "id": id, "result": result}));
    }

    fn send(&mut self, method: &str, mut params: Value) -> u64 {
        self.last_id += 1;
        if !self.session.is_empty() {
            params["sessionId"] = json!(self.session);
        }
        self.peer.send(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    #[track_caller]
    fn answer(&self, id: u64) -> Value {
        self.peer
            .hears(&format!("the answer to {id}"), |message| message["id"] == id && message.get("method").is_none())
    }

    fn is_open(&self, id: u64) -> bool {
        !self.peer.heard().iter().any(|message| message["id"] == id && message.get("method").is_none())
    }

    #[track_caller]
    fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.answer(id)["result"].take()
    }

    fn prompt(&mut self, text: &str) -> u64 {
        self.send("session/prompt", json!({"prompt": [{"type": "text", "text": text}]}))
    }

    fn control(&mut self, action: &str, objective: &str) -> u64 {
        let control = json!({"version": 1, "action": action, "objective": objective});
        self.send(
            "session/prompt",
            json!({"prompt": [{"type": "text", "text": "FALLBACK"}], "_meta": {"lody": {"goalControl": control}}}),
        )
    }

    #[track_caller]
    fn ends(&self, id: u64, stop_reason: &str) {
        assert_eq!(self.answer(id)["result"]["stopReason"], stop_reason);
    }

    fn snapshot(&self) -> Value {
        let mut snapshots = self
            .peer
            .heard()
            .into_iter()
            .filter_map(|message| message.pointer("/params/update/_meta/lody/goal").cloned());
        snapshots.next_back().unwrap_or_default()
    }
}

fn shell(desk: &Desk, command: &str) {
    desk.model.call("bash", json!({"command": command, "description": "work"}));
}

#[test]
fn a_real_client_gets_one_prompt_across_all_continuations() {
    let desk = desk();
    let proxy = format!("{} acp -- sh {}", desk.lookout.in_shell(), quoted(desk.scratch.path("agent.sh")));
    let goal = "/goal it's done --check 'test -f done'";
    let mut client = Process::start(desk.node("acpx").args(["--approve-all", "--agent", &proxy, "exec", goal]));
    desk.model.request().to_string().has("it's done").lacks("/goal");
    desk.model.call("lookout_goal_report", json!({"status": "progress", "note": "looked around"}));
    desk.model.newest().has("Noted");
    desk.model.say("I think so.");
    desk.model.newest().has("looked around");
    shell(&desk, "touch done");
    desk.model.say("Now it is.");
    client.finish().ok().stdout.has("g1 is met");
    desk.lookout.show("g1").with("status", "met").with("turns", 2).with("cost_usd", 4.0);
}

#[test]
fn pause_is_answered_in_mid_prompt_and_the_running_turn_finishes() {
    let desk = desk();
    let mut editor = Editor::with_session(&desk);
    let prompt = editor.control("set", "the famous goal --check 'test -f done'");
    desk.model.request().to_string().has("the famous goal").lacks("FALLBACK").lacks("--check");
    assert_eq!(editor.snapshot()["status"], "active");
    for _ in 0..2 {
        assert_eq!(editor.ask("_lody/session/goal", json!({"action": "pause"}))["goal"]["status"], "paused");
    }
    assert!(editor.is_open(prompt) && desk.model.is_called());
    desk.model.say("Stopping.");
    editor.ends(prompt, "end_turn");

    write(desk.project.join("done"), "");
    let prompt = editor.control("resume", "");
    editor.ends(prompt, "end_turn");
    assert_eq!(editor.snapshot()["status"], "complete");
    editor.peer.process.stdout().has(r#""name":"goal""#);
}

#[test]
fn of_the_goals_set_while_a_turn_drains_the_newest_wins() {
    let desk = desk();
    let mut editor = Editor::with_session(&desk);
    let plain = editor.prompt("hello");
    desk.model.request();
    let (older, newer) = (editor.control("set", "the older goal"), editor.prompt("/goal the newer goal"));
    editor.ends(older, "cancelled");
    desk.model.say("Hi.");
    editor.ends(plain, "end_turn");
    desk.model.newest().has("the newer goal");
    desk.model.say("GOAL BLOCKED: no");
    editor.ends(newer, "end_turn");
    assert_eq!(editor.snapshot()["status"], "blocked");
    assert_eq!(desk.lookout.list(&["list", "--all"]).len(), 1);
}

#[test]
fn cancel_pauses_the_goal_in_a_check_and_in_a_turn() {
    let desk = desk();
    let gate = Gate::new(&desk.scratch, "gate");
    let mut editor = Editor::with_session(&desk);
    let cancel = json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": editor.session}});
    let prompt = editor.prompt(&format!("/goal finish --check \"{}\"", gate.check));
    gate.started(1);
    editor.peer.send(&cancel);
    editor.ends(prompt, "cancelled");
    gate.stopped(1);
    desk.lookout.show("g1").with("status", "paused");

    gate.exit(2, 1);
    let prompt = editor.prompt("/goal resume");
    desk.model.request();
    editor.peer.send(&cancel);
    editor.ends(prompt, "cancelled");
    desk.lookout.show("g1").with("status", "paused");
}

#[test]
fn a_goal_from_the_command_line_waits_for_a_prompt_and_an_approval_waits_for_the_person() {
    let desk = desk();
    desk.lookout.start();
    let mut editor = Editor::with_session(&desk);
    let agent = format!("acp:{}", editor.session);
    desk.lookout.sees(&agent);
    desk.lookout.run(&["set", &agent, "finish", "--check", "false", "--max-cost", "1.5"]).ok();
    desk.lookout.reaches("g1", "waiting").because("prompt");
    assert!(!desk.model.is_called());
    let prompt = editor.prompt("go on");
    shell(&desk, "echo risky");
    let asked = editor.peer.hears("a permission request", |message| message["method"] == "session/request_permission");
    desk.lookout.until("g1", "waiting for approval", |goal| goal.text("reason").contains("approval"));
    let outcome = json!({"outcome": "selected", "optionId": asked["params"]["options"][0]["optionId"]});
    editor.peer.send(&json!({"jsonrpc": "2.0", "id": asked["id"], "result": {"outcome": outcome}}));
    desk.model.say("Tried.");
    editor.ends(prompt, "end_turn");
    desk.lookout.show("g1").with("status", "limited").because("$1.50");
}

#[test]
fn a_goal_survives_a_killed_service_a_crashed_agent_and_a_new_editor() {
    let desk = desk();
    desk.lookout.start();
    let mut first = Editor::with_session(&desk);
    let prompt = first.prompt("/goal the famous goal --check 'test -f done' --stuck-after 0");
    desk.model.request();
    desk.lookout.kill();
    desk.model.say("One.");
    // The proxy starts a service of its own.
    desk.model.newest().has("not met yet");
    let agent = read(desk.scratch.path("agent.pid")).trim().parse().unwrap();
    signal::kill(Pid::from_raw(agent), signal::SIGKILL).unwrap();
    first.answer(prompt)["error"]["message"].as_str().unwrap().has("agent has exited");
    first.peer.process.finish().exits(1);

    let mut second = Editor::start(&desk);
    second.session = first.session;
    assert_eq!(second.ask("_lody/session/goal", json!({"action": "pause"}))["goal"]["status"], "paused");
    for load in [(); 2].map(|()| second.send("session/load", json!({"cwd": desk.project, "mcpServers": []}))) {
        second.answer(load);
    }
    second.peer.process.stdout().has("One.").lacks("[lookout]");
    let prompt = second.prompt("/goal resume");
    shell(&desk, "touch done");
    desk.model.say("Done.");
    second.ends(prompt, "end_turn");
    desk.lookout.show("g1").with("status", "met").with("turns", 2);
}

/// `cat` is an agent that says back whatever reaches it, so that the test plays both sides.
#[test]
fn lines_are_relayed_untouched_and_version_2_has_no_goals() {
    let desk = Desk::default();
    let lines = [
        r#"{"jsonrpc":"2.0", "id":0, "method":"initialize", "params":{"protocolVersion":2}}"#,
        r#"{"jsonrpc":"2.0", "id":0, "result":{"protocolVersion":2, "z":1.0, "a":12345678901234567890123}}"#,
        r#"{"jsonrpc":"2.0", "method":"session/prompt", "params":{"sessionId":"s", "prompt":[{"text":"/goal x"}]}}"#,
        "not json",
    ];
    let input = lines.join("\n") + "\n";
    let relayed = Process::with_input(&mut desk.lookout.command(&["acp", "--", "cat"]), &input).finish().ok();
    assert_eq!(relayed.stdout, input);
    desk.lookout.run(&["acp", "--", "no-such-agent"]).refused().has("no-such-agent");
}

#[test]
fn a_question_makes_the_goal_wait_a_refusal_pauses_it_and_a_deletion_clears_it() {
    let desk = Desk::default();
    let mut editor = Editor::with_echoing_agent(&desk, "s");
    let prompt = editor.prompt("/goal finish it");
    editor.peer.hears("the first turn", |message| message["method"] == "session/prompt");

    editor.send("elicitation/create", json!({"mode": "form", "message": "Which one?"}));
    desk.lookout.reaches("g1", "waiting").because("approval");
    editor.answer_as_agent("elicitation/create", json!({"action": "accept"}));
    desk.lookout.reaches("g1", "active");

    editor.answer_as_agent("session/prompt", json!({"stopReason": "refusal"}));
    editor.ends(prompt, "refusal");
    desk.lookout.reaches("g1", "paused").because("safety");

    editor.send("session/delete", json!({}));
    editor.answer_as_agent("session/delete", json!({}));
    desk.lookout.ends("g1", "cleared").because("deleted");
}

#[test]
fn a_session_is_closed_by_its_editor_and_by_the_end_of_its_proxy() {
    let desk = Desk::default();
    desk.lookout.start();
    let mut editor = Editor::with_echoing_agent(&desk, "s");
    desk.lookout.sees_as("acp:s", "idle");
    editor.send("session/close", json!({}));
    editor.answer_as_agent("session/close", json!({}));
    desk.lookout.sees_as("acp:s", "closed");
    editor.send("session/load", json!({"cwd": desk.project, "mcpServers": []}));
    editor.answer_as_agent("session/load", json!({}));
    desk.lookout.sees_as("acp:s", "idle");
    drop(editor);
    desk.lookout.sees_as("acp:s", "closed");
}

/// OpenCode's plugin names its session as OpenCode does, whoever drives it.
#[test]
fn a_call_under_the_name_of_the_sessions_own_host_reaches_its_goal() {
    for (session, is_same) in [("ses_0123456789abcdefghijklmnop", true), ("1", false)] {
        let desk = Desk::default();
        let mut editor = Editor::with_echoing_agent(&desk, session);
        editor.prompt("/goal finish it");
        editor.peer.hears("the first turn", |message| message["method"] == "session/prompt");
        let reported = desk.lookout.run(&["--as", &format!("opencode:{session}"), "report", "progress", "halfway"]);
        assert_eq!(reported.status.success(), is_same, "{}", reported.stderr);
        assert_eq!(desk.lookout.show("g1")["note"] == "halfway", is_same);
    }
}
