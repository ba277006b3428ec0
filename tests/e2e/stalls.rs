//! One side stops for a while: a client, a host or the service itself. The others go on, and nothing is lost.

use std::{
    io::{Read, Write},
    os::unix::net::UnixStream,
};

use lookout_tests::{Host, Jsonl, TOKENS_PER_CALL, Text, World, quoted, read, wait_until, write};
use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::signal::Signal,
};
use serde_json::json;

type W = World<Jsonl>;

fn has_event(stream: &UnixStream, event: PollFlags) -> bool {
    let mut watched = [PollFd::new(std::os::fd::AsFd::as_fd(stream), event)];
    poll(&mut watched, PollTimeout::ZERO).unwrap();
    watched[0].revents().unwrap().contains(event)
}

#[test]
fn a_client_that_never_reads_holds_up_nothing_and_is_dropped() {
    let w = W::start();
    // The list of these goals is far more than a socket holds.
    let long = format!("false # {}", "x".repeat(16_000));
    for n in 0..4 {
        let agent = w.another_agent(&format!("p{n}"));
        w.host.prompt(&agent, "get to work");
        w.set_on(&agent, &["--check", &long].repeat(20));
    }
    let mut deaf = UnixStream::connect(w.lookout.home.join("control.sock")).unwrap();
    writeln!(deaf, "{}", json!({"identity": {}, "command": {"list": {"all": true}}})).unwrap();
    wait_until("the answer to begin", || has_event(&deaf, PollFlags::POLLIN));

    let goal = w.set(&["--check", "test -f done"]);
    w.run_turn("touch done");
    w.lookout.ends(&goal, "met");
    assert!(!has_event(&deaf, PollFlags::POLLHUP), "the goal was met only once the client had been dropped");

    wait_until("the client to be dropped", || has_event(&deaf, PollFlags::POLLHUP));
    let mut answer = String::new();
    deaf.read_to_string(&mut answer).unwrap();
    answer.has("the tests pass").lacks("\n");
}

#[test]
fn a_hung_deliver_holds_up_no_other_host_and_its_message_outlives_a_kill() {
    let w = W::start();
    let [events, inbox] = ["slow-events", "slow-inbox"].map(|name| w.scratch.path(name));
    let deliver = format!("{} && cat >>{}", w.gate.check, quoted(&inbox));
    let created = json!({"event": "agent_created", "agent": "s", "cwd": w.scratch.folder("slow")});
    write(&events, format!("{created}\n"));
    w.lookout.configure(&format!("[hosts.slow]\nkind = \"jsonl\"\nevents = {events:?}\ndeliver = {deliver:?}"));
    w.lookout.restart();
    let held_up = w.lookout.goal(&["set", "slow:s", "it works", "--check", "false"]).id();
    w.gate.started(1);

    let goal = w.set(&["--check", "test -f done"]);
    w.run_turn("touch done");
    w.lookout.ends(&goal, "met");
    w.lookout.show(&held_up).with("status", "active");
    assert_eq!((w.gate.runs(), w.lookout.json(&["status"])["outbox"].as_u64()), (1, Some(1)));

    w.lookout.kill();
    w.gate.stopped(1);
    w.gate.exit(2, 0);
    w.lookout.start();
    wait_until("the outbox to be empty", || w.lookout.json(&["status"])["outbox"] == 0);
    read(&inbox).has_once("\"kind\":\"continue\"");
}

#[test]
fn a_suspended_service_catches_up_and_answers_the_command_that_waited() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "test -f done"]);
    w.lookout.signal(Signal::SIGSTOP);
    w.work();
    let mut shown = w.lookout.spawn(&["show", &goal, "--json"]);
    w.lookout.signal(Signal::SIGCONT);
    assert_eq!(shown.finish().ok().json()["turns"], 1);
    w.run_turn("touch done");
    w.lookout.ends(&goal, "met").with("turns", 2).with("tokens", 4 * TOKENS_PER_CALL);
    w.assert_nothing_sent();
}

#[test]
fn a_pass_that_was_overtaken_while_the_service_was_suspended_does_not_count() {
    let w = W::start();
    let goal = w.set_and_reach_check(&[]);
    w.lookout.signal(Signal::SIGSTOP);
    w.gate.exits(&[0, 1]);
    w.gate.stopped(1);
    w.host.prompt(&w.agent, "undo that");
    w.work();
    w.lookout.signal(Signal::SIGCONT);
    w.turn().has("output of run 2");
    w.lookout.show(&goal).with("status", "active").with("turns", 2);
}
