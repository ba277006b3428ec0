//! The stores that need no real host.

use std::{
    fs,
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use lookout_tests::{Failure, Host, Jsonl, Lookout, Process, Scratch, append, read, wait_until, write};
use serde_json::json;

use crate::{save::Fixture, team::Team};

const UNTIL_DONE: [&str; 2] = ["--check", "echo not done; test -f done"];
/// Runs for as long as the workspace has a file named `hold`.
const SLOW: [&str; 2] = ["--check", "while test -f hold; do sleep 0.1; done; echo not done; test -f done"];
/// Says "not yet" once, and is slow from then on.
const SLOW_POLL: &str = "while test -f hold; do sleep 0.1; done; test -f done && exit; touch hold; exit 75";
/// Does what the agent's reply says.
const JUDGE: &str = r#"[judge]
command = '''case $(cat) in
    *judge-waits*) sleep 60 ;;
    *judge-agrees*) echo '{"verdict":"done","reason":"all there"}' ;;
    *judge-blocks*) echo '{"verdict":"blocked","reason":"no access"}' ;;
esac'''
"#;

/// Most phases of an open goal. Those that last only seconds come last.
pub(crate) fn open(folder: &Path) {
    let names = [
        "working",
        "reported-done",
        "passed-already",
        "sent-taken",
        "sent-retrying",
        "sent-untaken",
        "wait-pending",
        "wait-usage-limit",
        "wait-retry",
        "lead",
        "busy-task",
        "paused-by-person",
        "paused-by-agent",
        "paused-for-person",
        "paused-for-and-by-person",
        "checking",
        "polling",
        "judging",
        "no-folder",
        "stopping",
    ];
    let team = Team::start(&names, JUDGE);
    let (lookout, host) = (&team.lookout, &team.host);

    let working = team.agent("working");
    write(working.folder.join("spec.txt"), "the spec\n");
    write(working.folder.join("test_spec.py"), "assert works()\n");
    let terms = ["--protect", "spec.txt", "--done", "it is documented", "--env", "HOME", "--confirm", "2"];
    let limits = ["--max-turns", "9", "--max-tokens", "200k", "--max-cost", "5", "--stuck-after", "7"];
    let goal = team.set_busy("working", &[&UNTIL_DONE[..], &terms, &limits].concat());
    host.shell(working, &format!("{} report progress 'found the cause'", lookout.in_shell()));
    host.log_in_turn(working, "usage", json!({"cost_usd": 0.25}));
    host.reply(working, "Begun.");
    host.spend(working, 0);
    lookout.run(&["resume", &goal, "--reset-budget"]).ok();

    team.set_busy("reported-done", &[]);
    host.shell(team.agent("reported-done"), &format!("{} report done 'all written'", lookout.in_shell()));
    team.set("passed-already", &["--check", "true"]);
    host.turn(team.agent("passed-already"));
    team.set_and_reply("sent-taken", &UNTIL_DONE, "Begun.");
    team.until_taken("sent-taken");

    let pending = ["--check", "test -f done || exit 75", "--poll", "1h"];
    team.until_reason(&team.set_and_reply("wait-pending", &pending, "Pushed."), "not yet");
    team.set_busy("wait-usage-limit", &UNTIL_DONE);
    let resets = Timestamp::now() + SignedDuration::from_hours(1);
    host.fail(team.agent("wait-usage-limit"), Failure::UsageLimit { resets });
    host.prompt(team.agent("busy-task"), "get to work");
    team.until_reason(&team.set_and_reply("lead", &UNTIL_DONE, "Delegated."), "tasks are still running");
    lookout.run(&[&["--as", "team:lead", "set", "--upcoming", "upcoming", "upcoming"], &UNTIL_DONE[..]].concat()).ok();

    // Each agent sets its own goal, so that only the kind of pause decides whether it may resume it.
    let set_own = |name: &str| team.set_busy(name, &[&UNTIL_DONE[..], &["--as", &team.agent(name).id]].concat());
    lookout.run(&["pause", &set_own("paused-by-person")]).ok();
    host.reply(team.agent("paused-by-person"), "Stopped.");
    lookout.run(&["pause", &set_own("paused-by-agent"), "--as", "team:paused-by-agent"]).ok();
    host.reply(team.agent("paused-by-agent"), "Stopped.");
    for name in ["paused-for-person", "paused-for-and-by-person"] {
        let goal = set_own(name);
        host.interrupt(team.agent(name));
        lookout.reaches(&goal, "paused");
    }
    lookout.run(&["pause", "team:paused-for-and-by-person"]).ok();

    team.until_reason(&team.set_and_reply("sent-retrying", &UNTIL_DONE, "Begun."), "keeps trying");
    team.until_reason(&team.set_and_reply("sent-untaken", &UNTIL_DONE, "Begun."), "next turn is starting");
    let judging = team.set_and_reply("judging", &["--check", "echo fine", "--judge"], "judge-waits");
    team.until_reason(&judging, "judge is being asked");
    write(team.agent("checking").folder.join("hold"), "");
    team.until_reason(&team.set_and_reply("checking", &SLOW, "Begun."), "check is running");
    let polling = team.set_and_reply("polling", &["--check", SLOW_POLL, "--poll", "1s"], "Pushed.");
    team.until_reason(&polling, "running again");
    team.set("no-folder", &UNTIL_DONE);
    wait_until("its first continuation", || host.has_work(team.agent("no-folder")));

    // Each failure doubles the wait, and the fifth gives 16 seconds.
    let retry = team.set_busy("wait-retry", &UNTIL_DONE);
    for failures in 1..=5 {
        // A turn that fails before any work would count as an outage.
        host.log_in_turn(team.agent("wait-retry"), "tool_called", json!({"tool": "shell"}));
        host.fail(team.agent("wait-retry"), Failure::Overloaded);
        if failures < 5 {
            host.prompt(team.agent("wait-retry"), "try again");
        }
    }
    team.until_reason(&retry, "5 errors");
    let stopping = team.set_busy("stopping", &[&UNTIL_DONE[..], &["--max-tokens", "1000"]].concat());
    host.spend(team.agent("stopping"), 5000);
    team.until_reason(&stopping, "being stopped");
    team.save(folder);
}

/// Every ending, with its news and its notice still in the outbox.
pub(crate) fn ended(folder: &Path) {
    let names = [
        "lead",
        "met-task",
        "held-task",
        "goalless-task",
        "met-by-judge",
        "met-by-report",
        "blocked-by-report",
        "blocked-by-judge",
        "stuck",
        "limited",
        "broken",
        "replaced",
        "deleted",
    ];
    let team = Team::start(&names, JUDGE);
    let (lookout, host) = (&team.lookout, &team.host);
    let ends = |name: &str, options: &[&str], reply: &str, status: &str| {
        lookout.ends(&team.set_and_reply(name, options, reply), status);
    };
    ends("met-task", &["--check", "true", "--as", "team:lead"], "Fixed.", "met");
    ends("met-by-judge", &["--judge"], "judge-agrees", "met");
    ends("met-by-report", &[], "GOAL DONE: all written", "met");
    ends("blocked-by-report", &UNTIL_DONE, "GOAL BLOCKED: no key", "blocked");
    ends("blocked-by-judge", &["--judge"], "judge-blocks", "blocked");
    let times_out = ["--check", "test -f done || sleep 60", "--check-timeout", "2s", "--max-turns", "1"];
    ends("limited", &times_out, "Begun.", "limited");

    let stuck = team.set_and_reply("stuck", &["--check", "test -f done || kill -9 $$", "--sandbox", "none"], "One.");
    host.reply(team.agent("stuck"), "Two.");
    host.reply(team.agent("stuck"), "Three.");
    lookout.ends(&stuck, "stuck");
    let broken = team.set_busy("broken", &UNTIL_DONE);
    host.fail(team.agent("broken"), Failure::RevokedLogin);
    lookout.ends(&broken, "broken");
    team.set_busy("replaced", &UNTIL_DONE);
    lookout.run(&["clear", &lookout.goal(&["set", "team:replaced", "cleared"]).id()]).ok();
    let deleted = team.set_busy("deleted", &UNTIL_DONE);
    host.delete(team.agent("deleted"));
    lookout.ends(&deleted, "cleared");

    // News of a task that never was, of a turn without a goal, and of a turn that was held.
    let upcoming = lookout.goal(&["--as", "team:lead", "set", "--upcoming", "never-created", "never-created"]);
    lookout.run(&["clear", &upcoming.id()]).ok();
    host.prompt(team.agent("goalless-task"), "look around");
    host.reply(team.agent("goalless-task"), "Looked.");
    let held = team.set_busy("held-task", &["--check", "true"]);
    let stop =
        json!({"hook_event_name": "Stop", "session_id": "held-task", "turn_id": "", "last_assistant_message": "Held."});
    Process::with_input(&mut lookout.command(&["hook", "--host", "team"]), &stop.to_string()).finish().ok();
    lookout.ends(&held, "met");
    team.save(folder);
}

/// The two continuations that have waited so long that a person is needed.
pub(crate) fn overdue(folder: &Path) {
    let team = Team::start(&["sent-deferred", "sent-ignored"], "");
    let goals = ["sent-deferred", "sent-ignored"].map(|name| team.set_and_reply(name, &UNTIL_DONE, "Begun."));
    let began = Instant::now();
    while goals.iter().any(|goal| team.lookout.show(goal)["needs_person"] == false) {
        assert!(began.elapsed() < Duration::from_secs(600), "no person was asked for in ten minutes");
        sleep(Duration::from_secs(1));
    }
    team.save(folder);
}

/// A round that cannot start, because the host's log cannot be read.
pub(crate) fn due(folder: &Path) {
    let team = Team::start(&["due"], "");
    let goal = team.set_busy("due", &UNTIL_DONE);
    team.lookout.run(&["pause", &goal]).ok();
    team.host.reply(team.agent("due"), "Stopped.");
    team.lookout.show(&goal);
    team.lookout.stop();
    let log = read(&team.host.events);
    fs::remove_file(&team.host.events).unwrap();
    fs::create_dir(&team.host.events).unwrap();
    team.lookout.start();
    team.lookout.goal(&["resume", &goal]).because("about to run");
    team.save(folder).write("events.jsonl", &log);
}

/// Sessions of Gemini CLI's hook, each with a thin client's cursor.
pub(crate) fn hooks(folder: &Path) {
    let scratch = Scratch::default();
    let lookout = Lookout::new(&scratch, &Jsonl::start(&scratch).config());
    lookout.start();
    let hook = |session: &str, event: &str| {
        let workspace = scratch.folder(session);
        let input = json!({
            "hook_event_name": event, "session_id": session, "cwd": workspace,
            "transcript_path": workspace.join("transcript.jsonl"), "prompt_response": "Done?",
        });
        Process::with_input(&mut lookout.command(&["hook", "--host", "gemini"]), &input.to_string())
    };
    let begin = |session: &str, event: &str, options: &[&str]| {
        hook(session, event).finish().ok();
        lookout.goal(&[&["set", &format!("gemini:{session}"), session], options].concat()).id()
    };
    let call_model = |session: &str| {
        let call = json!({"type": "gemini", "id": "first", "tokens": {"input": 100, "cached": 40, "output": 10}});
        append(scratch.path(session).join("transcript.jsonl"), format!("{call}\n"));
    };

    begin("answered", "BeforeAgent", &UNTIL_DONE);
    call_model("answered");
    assert_eq!(hook("answered", "AfterAgent").finish().ok().json()["decision"], "block");
    lookout.reaches(&begin("wait-next-turn", "SessionStart", &UNTIL_DONE), "waiting");
    let own_check = [&UNTIL_DONE[..], &["--as", "gemini:paused-for-approval"]].concat();
    lookout.reaches(&begin("paused-for-approval", "BeforeAgent", &own_check), "paused");

    let held = begin("held", "BeforeAgent", &SLOW);
    write(scratch.path("held/hold"), "");
    call_model("held");
    let _still_waiting = hook("held", "AfterAgent");
    lookout.until(&held, "checking", |goal| goal["reason"] == "its check is running");
    Fixture::save(folder, &scratch, &lookout);
}
