//! An upgrade replaces the binary while hooks, tool servers and the service still run, so old and new must get along.
//!
//! The tests have no old binary. They play its part from the lines and the query in `version_1`.

mod version_1;

use std::{fs, path::Path};

use jiff::Timestamp;
use lookout_tests::{Gate, Host, Jsonl, Listener, Lookout, Process, Scratch, Socket, Text, eventually, write};
use rusqlite::{Connection, OpenFlags, params};
use serde_json::{Value, json};

use self::version_1::{EXPECTS_STOP, Request, recorded};

const CHECK: &str = "echo not done; test -f done";

/// Fields that differ from run to run, or whose wording may change. An old client needs only their type to stay.
const VARYING_FIELDS: [&str; 7] = ["id", "turn", "working_ms", "took_ms", "log", "reason", "text"];

/// A home and a project as in the recording, with a lead whose task is in a turn.
struct Setting {
    lookout: Lookout,
    host: Jsonl,
    scratch: Scratch,
}

impl Setting {
    fn without_service() -> Self {
        let scratch = Scratch::default();
        let (host, project) = (Jsonl::start(&scratch), scratch.folder("project"));
        host.log(&json!({"event": "agent_created", "agent": "lead", "cwd": project}));
        host.log(&json!({"event": "agent_created", "agent": "task", "name": "task", "lead": "lead", "cwd": project}));
        host.log(&json!({"event": "turn_started", "agent": "task", "turn": "1"}));
        Self { lookout: Lookout::new(&scratch, &host.config()), host, scratch }
    }

    fn with_service() -> Self {
        let setting = Self::without_service();
        setting.lookout.start();
        setting.lookout.sees("team:task");
        setting
    }

    fn set(&self, agent: &str, check: &str) -> String {
        self.lookout.goal(&["set", agent, "it works", "--check", check]).id()
    }

    fn finish_work(&self) {
        write(self.scratch.path("project/done"), "");
    }

    /// Sends the recorded request of an old client.
    fn send(&self, exchange: &str) -> Socket {
        Socket::ask(&self.lookout, &recorded(&self.scratch, exchange).request)
    }

    /// Sends the recorded request, and gives an answer that the old client could have read.
    #[track_caller]
    fn ask(&self, exchange: &str) -> Value {
        self.readable(self.send(exchange).read(), exchange, 0)
    }

    #[track_caller]
    fn readable(&self, mut answer: Value, exchange: &str, number: usize) -> Value {
        let then: Value = serde_json::from_str(&recorded(&self.scratch, exchange).answers[number]).unwrap();
        assert_eq!(answer.as_object().unwrap().keys().collect::<Vec<_>>(), ["Ok"], "{exchange}: {answer}");
        if then["Ok"].is_string() {
            assert!(answer["Ok"].is_string(), "{exchange}: {answer}");
        } else {
            assert_has_fields(&answer["Ok"], &then["Ok"], exchange);
        }
        answer["Ok"].take()
    }

    fn hook(&self, options: &[&str], input: &Value) -> Process {
        let mut command = self.lookout.command(&[&["hook"], options].concat());
        command.env("GEMINI_PROJECT_DIR", self.scratch.path("project"));
        Process::with_input(command.current_dir(self.scratch.path("project")), &input.to_string())
    }

    fn codex_hook(&self, options: &[&str]) -> Process {
        let input = json!({
            "hook_event_name": "SubagentStop", "session_id": "lead", "agent_id": "task", "turn_id": "1",
            "agent_transcript_path": self.scratch.path("rollout.jsonl"), "last_assistant_message": "Done?",
        });
        self.hook(options, &input)
    }

    fn gemini_hook(&self, session: &str, event: &str, reply: &str) -> Process {
        let input = json!({
            "hook_event_name": event, "session_id": session, "cwd": self.scratch.path("project"),
            "transcript_path": self.scratch.path("transcript.jsonl"),
            "prompt_response": reply, "tool_name": "run_shell_command",
        });
        self.hook(&["--host", "gemini"], &input)
    }

    /// Plays the old service for one request, which must mean to it what the recorded one meant. Gives the answer.
    #[track_caller]
    fn serve(&self, service: &Listener, exchange: &str) -> Value {
        let (mut socket, then) = (service.accept(), recorded(&self.scratch, exchange));
        let mut request = read_request(&mut socket);
        let mut expected: Request = serde_json::from_str(&then.request).unwrap();
        assert_ne!(request.take_id(), expected.take_id());
        assert_eq!(request, expected);
        socket.write(&then.answers[0]);
        serde_json::from_str::<Value>(&then.answers[0]).unwrap()["Ok"].take()
    }

    /// What an old hook would find in the store.
    fn expects_stop(&self, agent: &str, lead: Option<&str>, stop: &str) -> bool {
        let store =
            Connection::open_with_flags(self.lookout.home.join("store.sqlite"), OpenFlags::SQLITE_OPEN_READ_ONLY);
        store.unwrap().prepare(EXPECTS_STOP).unwrap().exists(params![agent, lead, stop]).unwrap()
    }
}

#[track_caller]
fn read_request(socket: &mut Socket) -> Request {
    let line = socket.read();
    serde_json::from_str(&line.to_string()).unwrap_or_else(|error| panic!("0.1 cannot read {line}: {error}"))
}

/// `now` has every field of `then`, with the same value unless that varies. It may have more.
#[track_caller]
fn assert_has_fields(now: &Value, then: &Value, place: &str) {
    let field = place.rsplit('.').next().unwrap();
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            // A message's body is an enum, which has room for no second key.
            assert!(field != "body" || now.len() == 1, "{place} is {now:?}");
            for (key, then) in then {
                let now = now.get(key).unwrap_or_else(|| panic!("{place}.{key} is missing"));
                assert_has_fields(now, then, &format!("{place}.{key}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_has_fields(now, then, place));
        }
        (Value::String(now), Value::String(_)) if field.ends_with("_at") => {
            assert!(now.parse::<Timestamp>().is_ok(), "{place} is {now}");
        }
        // A goal's id depends on the goals before it, and an old client parses it.
        (Value::String(now), Value::String(then)) if is_goal_id(then) => assert!(is_goal_id(now), "{place} is {now}"),
        (Value::String(_), Value::String(_)) if VARYING_FIELDS.contains(&field) => {}
        (Value::Number(now), Value::Number(_)) if VARYING_FIELDS.contains(&field) && now.is_u64() => {}
        _ => assert_eq!(now, then, "{place}"),
    }
}

fn is_goal_id(text: &str) -> bool {
    text.strip_prefix('g').is_some_and(|number| number.parse::<u32>().is_ok())
}

#[test]
fn an_old_tool_server_sets_a_goal_that_an_old_hook_holds_and_an_old_wait_watches() {
    let s = Setting::with_service();
    assert_eq!(s.ask("mcp set")["id"], "g1");
    let mut watch = s.send("watch");
    s.readable(watch.read(), "watch", 0);
    s.ask("codex stop, held").as_str().unwrap().has("not done");
    s.finish_work();
    s.ask("codex stop, let go");
    let ended = eventually("the ending", || Some(watch.read()).filter(|answer| answer["Ok"]["status"] != "active"));
    s.readable(ended, "watch", 1);
    s.ask("codex stop, no host named");
}

#[test]
fn an_old_gemini_hook_tells_of_its_turn_and_is_held() {
    let s = Setting::with_service();
    s.ask("gemini turn starts");
    let goal = s.set("gemini:session", CHECK);
    s.ask("gemini tool");
    s.ask("gemini before stop");
    s.ask("gemini stop").as_str().unwrap().has("not done");
    s.lookout.show(&goal).with("turns", 1).with("tokens", 70).with("cached_tokens", 40);
    for exchange in
        ["gemini before stop, no goal", "gemini turn ends, no goal", "gemini turn fails", "gemini session ends"]
    {
        s.ask(exchange);
    }
}

#[test]
fn an_old_pi_helper_attends_and_fetches_its_continuation() {
    let s = Setting::with_service();
    let mut attending = s.send("pi attend");
    s.readable(attending.read(), "pi attend", 0);
    s.ask("pi starts");
    s.ask("pi takes input");
    let goal = s.set("pi:session", CHECK);
    s.readable(attending.read(), "pi attend", 0);
    eventually("a continuation", || s.send("pi fetches").read()["Ok"]["messages"].get(0).cloned());
    let message = s.ask("pi fetches")["messages"][0].take();
    message["body"]["continue"]["text"].as_str().unwrap().has("not done");

    let mut start: Value = serde_json::from_str(&recorded(&s.scratch, "pi turn starts").request).unwrap();
    start["command"]["tell"]["events"][0]["turn_started"]["message"] = message["id"].clone();
    s.readable(Socket::ask(&s.lookout, &start.to_string()).read(), "pi turn starts", 0);
    s.ask("pi usage");
    s.finish_work();
    s.ask("pi turn ends");
    let met = s.lookout.ends(&goal, "met").with("turns", 1).with("tokens", 70).with("cost_usd", 0.25);
    assert_eq!(met["turn_log"][0]["asked_by_goal"], true);
}

#[test]
fn an_old_hook_that_is_held_through_a_restart_counts_once() {
    let s = Setting::with_service();
    let gate = Gate::new(&s.scratch, "gate");
    let goal = s.set("team:task", &gate.check);
    let _cut_off = s.send("codex stop, held");
    gate.started(1);
    s.lookout.kill();
    assert!(s.expects_stop("task", Some("lead"), "any"));
    s.lookout.start();
    gate.exit(2, 1);
    s.ask("codex stop, held").as_str().unwrap().has("output of run 2");
    s.lookout.show(&goal).with("turns", 1);
}

#[test]
fn an_old_client_can_read_a_refusal() {
    let s = Setting::with_service();
    s.host.log(&json!({"event": "agent_deleted", "agent": "task"}));
    for exchange in ["mcp set", "unreadable request"] {
        let answer = s.send(exchange).read();
        assert_eq!(answer, json!({"Err": {"failed": answer["Err"]["failed"].as_str().expect(exchange)}}));
    }
}

#[test]
fn the_codex_hook_is_understood_by_an_old_service() {
    let s = Setting::without_service();
    let service = Listener::bind(&s.lookout);
    let mut hook = s.codex_hook(&["--host", "team"]);
    let text = s.serve(&service, "codex stop, held");
    assert_eq!(hook.finish().ok().json(), json!({"decision": "block", "reason": text}));

    for (options, exchange) in [(&["--host", "team"][..], "codex stop, let go"), (&[], "codex stop, no host named")] {
        let mut hook = s.codex_hook(options);
        s.serve(&service, exchange);
        assert_lets_go(&mut hook);
    }
}

/// A hook that fails lets its agent go as well, but says why.
#[track_caller]
fn assert_lets_go(hook: &mut Process) {
    let outcome = hook.finish().ok();
    assert_eq!((outcome.json(), outcome.stderr.as_str()), (json!({}), ""));
}

#[test]
fn the_gemini_hook_is_understood_by_an_old_service() {
    let s = Setting::without_service();
    let service = Listener::bind(&s.lookout);
    let lets_go = |session, event, reply, exchanges: &[&str]| {
        let mut hook = s.gemini_hook(session, event, reply);
        for exchange in exchanges {
            s.serve(&service, exchange);
        }
        assert_lets_go(&mut hook);
    };
    lets_go("session", "BeforeAgent", "", &["gemini turn starts"]);
    lets_go("session", "BeforeTool", "", &["gemini tool"]);

    let call = json!({"type": "gemini", "id": "1", "tokens": {"input": 100, "cached": 40, "output": 10}});
    write(s.scratch.path("transcript.jsonl"), format!("{call}\n"));
    let mut hook = s.gemini_hook("session", "AfterAgent", "Done?");
    s.serve(&service, "gemini before stop");
    let text = s.serve(&service, "gemini stop");
    assert_eq!(hook.finish().ok().json(), json!({"decision": "block", "reason": text}));

    lets_go("other", "AfterAgent", "Done?", &["gemini before stop, no goal", "gemini turn ends, no goal"]);
    lets_go("other", "AfterAgent", "[no response text]", &["gemini turn fails"]);

    // 0.1 knows no closed session, and refuses the request. The hook then says it in the old words.
    let mut hook = s.gemini_hook("other", "SessionEnd", "");
    let mut refused = service.accept();
    assert!(serde_json::from_value::<Request>(refused.read()).is_err());
    refused.write(r#"{"Err":{"failed":"the service cannot read this request"}}"#);
    s.serve(&service, "gemini session ends");
    assert_lets_go(&mut hook);
}

#[test]
fn an_old_hook_finds_in_the_store_whether_to_wait() {
    let s = Setting::with_service();
    let request: Value = serde_json::from_str(&recorded(&s.scratch, "codex stop, held").request).unwrap();
    let stop = request["command"]["stop"]["stop"]["id"].as_str().unwrap();
    assert!(!s.expects_stop("task", Some("lead"), stop));

    // The agent has an open goal.
    let goal = s.set("team:task", CHECK);
    assert!(s.expects_stop("task", None, "another"));
    assert!(!s.expects_stop("lead", None, "another"));

    // It has no goal any more, but this very stop was given a text.
    s.ask("codex stop, held");
    s.lookout.run(&["clear", &goal]).ok();
    assert!(s.expects_stop("task", None, stop));
    assert!(!s.expects_stop("task", None, "another"));

    // It may be the task that its lead has announced.
    s.lookout.run(&["--as", "team:lead", "set", "--upcoming", "next", "it works", "--check", CHECK]).ok();
    s.lookout.stop();
    assert!(s.expects_stop("new", Some("lead"), "another"));
    assert!(!s.expects_stop("new", Some("stranger"), "another"));
    assert!(!s.expects_stop("new", None, "another"));
}

#[test]
fn with_the_service_away_a_hook_waits_on_an_old_store_that_has_its_goal() {
    let s = Setting::without_service();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/store-0.1-full/open/store.sqlite");
    let store = s.lookout.home.join("store.sqlite");
    fs::copy(&fixture, &store).unwrap();
    let hook = |agent: &str| {
        s.hook(&["--host", "team"], &json!({"hook_event_name": "Stop", "session_id": agent, "turn_id": "1"}))
    };
    let mut waiting = hook("working");
    assert_lets_go(&mut hook("stranger"));

    // A service that dies under the hook makes it look in the store for certain, and only a hook that waits calls again.
    let service = Listener::bind(&s.lookout);
    let first_id = read_request(&mut service.accept()).take_id();
    let mut second_call = service.accept();
    assert_eq!(read_request(&mut second_call).take_id(), first_id);
    second_call.write(&recorded(&s.scratch, "codex stop, held").answers[0]);
    assert_eq!(waiting.finish().ok().json()["decision"], "block");
    assert!(fs::read(store).unwrap() == fs::read(fixture).unwrap(), "a hook changed the store of an old service");
}
