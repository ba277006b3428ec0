//! Installing the service, leaving it running, and seeing what it does.

use std::{
    fs,
    os::unix::{fs::PermissionsExt, net::UnixDatagram},
    time::Duration,
};

use lookout_tests::{Lookout, Process, Scratch, Text, append, quoted, read, wait_until, write};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

const HOST: &str = "[hosts.team]\nkind = \"jsonl\"\nevents = \"events.jsonl\"\ninbox = \"inbox.jsonl\"\n";

/// A lookout that knows the idle agents `a1` to `a4`, each in a folder of its own.
pub(crate) fn with_agents(scratch: &Scratch) -> Lookout {
    let lookout = Lookout::new(scratch, HOST);
    for agent in ["a1", "a2", "a3", "a4"] {
        log(&lookout, json!({"event": "agent_created", "agent": agent, "cwd": scratch.folder(agent)}));
    }
    lookout
}

pub(crate) fn log(lookout: &Lookout, event: Value) {
    append(lookout.home.join("events.jsonl"), format!("{event}\n"));
}

#[test]
fn systemd_hears_of_readiness_of_the_turning_loop_and_of_the_stop() {
    let scratch = Scratch::default();
    let lookout = with_agents(&scratch);
    let manager = UnixDatagram::bind(scratch.short_path("notify")).unwrap();
    manager.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let hear = || {
        let mut message = [0; 64];
        let length = manager.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).trim().to_owned()
    };
    let script = format!("WATCHDOG_PID=$$ exec {} serve", lookout.in_shell());
    let mut serve = scratch.command("sh");
    let mut service = Process::start(
        serve.args(["-c", &script]).env("NOTIFY_SOCKET", scratch.short_path("notify")).env("WATCHDOG_USEC", "300000"),
    );
    assert_eq!(hear(), "READY=1");
    lookout.run(&["status"]).ok();
    assert_eq!([hear(), hear()], ["WATCHDOG=1"; 2]);
    service.signal(Signal::SIGTERM);
    while hear() != "STOPPING=1" {}
    service.finish().ok();
}

#[test]
fn install_writes_a_unit_that_systemd_accepts_and_uninstall_removes_it() {
    let scratch = Scratch::default();
    let lookout = Lookout::in_home(&scratch, "50% of $HOME \"x\"", "");
    let (calls, systemctl) = (scratch.path("calls"), scratch.path("bin/systemctl"));
    // A test has no session for a real `systemctl --user`.
    write(&systemctl, format!("#!/bin/sh\necho \"$*\" >>{}\n", quoted(&calls)));
    fs::set_permissions(&systemctl, fs::Permissions::from_mode(0o755)).unwrap();
    let service =
        |action| Process::start(lookout.command(&["service", action]).env("PATH", scratch.path("bin"))).finish().ok();
    service("install").stdout.has("enable-linger");
    read(&calls).has("--user enable lookout.service").has("--user restart lookout.service");
    let unit = scratch.path("user/.config/systemd/user/lookout.service");
    read(&unit).has("Type=notify").has(r#"50%% of $$HOME \"x\"""#).has(lookout.program.to_str().unwrap());
    let verify =
        Process::start(scratch.command("systemd-analyze").args(["verify", "--recursive-errors=no"]).arg(&unit))
            .finish()
            .ok();
    verify.stderr.lacks("lookout.service");
    service("uninstall");
    read(&calls).has("disable --now");
    assert!(!unit.exists());
}

#[test]
fn a_reload_takes_a_good_config_and_keeps_the_old_one_over_a_bad_one() {
    let scratch = Scratch::default();
    let lookout = with_agents(&scratch);
    lookout.start();
    lookout
        .configure(&format!("{}[defaults]\nmax_turns = 7", HOST.replace("team", "more").replace("inbox.", "other.")));
    lookout.signal(Signal::SIGHUP);
    lookout.sees("more:a1");
    lookout.configure("max_turn = 9");
    lookout.signal(Signal::SIGHUP);
    wait_until("the bad config to be reported", || lookout.log().contains("old config stays"));
    assert_eq!(lookout.goal(&["set", "team:a1", "x", "--check", "false"])["limits"]["max_turns"], 7);
    wait_until("a continuation", || read(lookout.home.join("inbox.jsonl")).contains("continue"));
}

#[test]
fn checks_still_run_after_the_binary_is_replaced() {
    let scratch = Scratch::default();
    let lookout = with_agents(&scratch);
    let installed = scratch.path("lookout");
    fs::hard_link(&lookout.program, &installed).unwrap();
    lookout.start_with(scratch.command(&installed).arg("serve").arg("--home").arg(&lookout.home));
    fs::remove_file(&installed).unwrap();
    write(&installed, "another version");
    lookout.run(&["set", "a1", "x", "--check", "echo the check ran; false"]).ok();
    wait_until("a continuation", || read(lookout.home.join("inbox.jsonl")).contains("exited 1"));
}

#[test]
fn events_follow_through_a_restart_and_a_failed_notification_comes_again_with_its_id() {
    let scratch = Scratch::default();
    let lookout = with_agents(&scratch);
    let told = scratch.path("told");
    lookout.configure(&format!("[notify]\ncommand = \"cat >>{0}; test $(wc -l <{0}) -gt 1\"", quoted(&told)));
    lookout.start();
    let following = lookout.spawn(&["events", "--follow", "--json"]);
    lookout.run(&["set", "a1", "x"]).ok();
    wait_until("the first event", || following.stdout().contains("\"set\""));
    lookout.restart();
    log(&lookout, json!({"event": "turn_ended", "agent": "a1", "turn": 1, "status": "interrupted"}));
    wait_until("the retry", || read(&told).lines().count() == 2);
    lookout.run(&["clear", "g1"]).ok();
    wait_until("the last event", || {
        following.stdout().contains("\"cleared\"") && read(&told).ends_with("}\n") && read(&told).lines().count() == 3
    });
    let parsed = |text: String| text.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
    assert_eq!(
        parsed(following.stdout()).iter().map(|event| &event["event"]).collect::<Vec<_>>(),
        ["set", "paused", "cleared"]
    );
    let told = parsed(read(&told));
    assert_eq!(
        told.iter().map(|notice| &notice["event"]).collect::<Vec<_>>(),
        ["needs_person", "needs_person", "ended"]
    );
    assert!(told[0] == told[1] && told[1]["id"] != told[2]["id"]);
    lookout.run(&["events"]).ok().stdout.has("its turn was interrupted");
}

#[test]
fn old_and_surplus_logs_go_and_their_goals_stay() {
    let scratch = Scratch::default();
    let lookout = with_agents(&scratch);
    lookout.start();
    for (agent, goal) in [("a1", "g1"), ("a2", "g2"), ("a3", "g3")] {
        lookout.run(&["set", agent, "x", "--check", "head -c 1000000 /dev/zero; false"]).ok();
        lookout.until(goal, "checked", |goal| !goal["last_check"].is_null());
    }
    for goal in ["g2", "g3"] {
        lookout.run(&["clear", goal]).ok();
    }
    let kept = || ["g1", "g2", "g3"].map(|goal| lookout.home.join("logs").join(goal).exists());
    // The open goal's log counts too, so there is room for one of the others.
    for (limit, expected) in
        [("[logs]\nmax_size = \"2.8 MB\"", [true, false, true]), ("keep = \"1ms\"", [true, false, false])]
    {
        lookout.configure(limit);
        lookout.restart();
        wait_until(limit, || kept() == expected);
    }
    lookout.show("g2").with("status", "cleared");
}

#[test]
fn the_doctor_gives_a_fix_with_each_fault() {
    let scratch = Scratch::default();
    let lookout = with_agents(&scratch);
    let faults = |code| {
        let findings = lookout.run(&["doctor", "--json"]).exits(code).json();
        let faults = findings.as_array().unwrap().iter().filter(|finding| finding["state"] == "fault");
        faults
            .map(|fault| format!("{}: {}\n", fault["subject"].as_str().unwrap(), fault["fix"].as_str().unwrap()))
            .collect::<String>()
    };
    faults(1).has("service: lookout service install");
    lookout.start();
    lookout.run(&["setup", "pi"]).ok();
    assert_eq!(faults(0), "");
    fs::remove_file(scratch.path("user/.pi/agent/extensions/lookout.js")).unwrap();
    lookout.configure("[judge]\ncommand = \"false\"");
    lookout.stop();
    write(lookout.home.join("store.sqlite"), "not a database, and long enough to be read as one".repeat(20));
    faults(1).has("pi set-up: lookout setup pi").has("judge: ").has("store: mv ");
}

#[test]
fn the_demo_shows_three_endings_and_leaves_nothing_behind() {
    let scratch = Scratch::default();
    let program = Lookout::new(&scratch, "").program.clone();
    let demo =
        Process::start(scratch.command(program).arg("demo").env("TMPDIR", scratch.folder("temporary"))).finish().ok();
    demo.stdout
        .has("scripted")
        .has("- shop.fix: turn 3 completed, asked by goal, and met its goal")
        .has("is blocked")
        .has("no progress");
    assert_eq!(["temporary", "user"].map(|folder| fs::read_dir(scratch.path(folder)).unwrap().count()), [0, 0]);
}
