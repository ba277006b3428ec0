//! Finding the daemon, losing it, and catching up.

use std::{io::Write, os::unix::net::UnixListener};

use lookout_tests::{
    Daemon, Host, Jsonl, Lookout, Mood, Scratch, TOKENS_PER_CALL, Text, World, eventually, wait_until, write,
};
use nix::sys::signal::Signal;
use serde_json::json;

use super::{W, in_both_shapes, link};

in_both_shapes! {
    a_command_acts_on_all_that_the_daemon_has_logged,
    a_turn_whose_end_was_pruned_is_still_checked,
    a_follower_that_is_dropped_for_lagging_misses_and_repeats_nothing,
}

#[test]
fn with_no_config_a_daemon_that_starts_later_is_found_beside_its_store() {
    let scratch = Scratch::default();
    let (user, real) = (scratch.short_path("user"), scratch.short_path("real/state.sqlite"));
    let lookout = Lookout::new(&scratch, "");
    lookout.start_with(lookout.command(&["serve"]).env("HOME", &user));
    assert_eq!(link(&lookout, "no daemon listens")["reachable"], false);

    write(&real, "");
    std::fs::create_dir_all(user.join(".agent")).unwrap();
    std::os::unix::fs::symlink(&real, user.join(".agent/state.sqlite")).unwrap();
    let daemon: Daemon = Daemon::at(&scratch, &scratch.short_path("real/state.sqlite.sock"));
    let bot = daemon.create_agent(scratch.folder("project"));
    daemon.listen();
    wait_until("lookout to attach unasked", || daemon.has_followers());
    lookout.goal(&["set", "project", "the tests pass", "--check", "false"]).with("agent", "agent:1");
    daemon.turn(&bot).has("the tests pass");
    lookout.log().lacks("WARN");
}

#[test]
fn a_daemon_that_is_starting_is_waited_for() {
    let w: W = W::start();
    let goal = w.set_busy(&["--check", "test -f work.txt"]);
    w.host.stop();
    w.work();
    w.host.set_mood(Mood::Starting);
    w.host.listen();
    assert_eq!(link(&w.lookout, "is starting")["reachable"], false);
    w.lookout.show(&goal).with("turns", 0);

    w.host.set_mood(Mood::Ready);
    w.lookout.ends(&goal, "met").with("turns", 1);
    assert_eq!(link(&w.lookout, "protocol 105")["reachable"], true);
}

fn a_command_acts_on_all_that_the_daemon_has_logged<const EARLIER: bool>() {
    let w = W::<EARLIER>::start();
    let goal = w.set_busy(&["--check", "false"]);
    w.host.delay_live_events();
    for calls in 1..=3 {
        w.host.spend(&w.agent, 0);
        w.lookout.show(&goal).with("tokens", calls * TOKENS_PER_CALL);
    }
}

fn a_turn_whose_end_was_pruned_is_still_checked<const EARLIER: bool>() {
    let w = W::<EARLIER>::start();
    let goal = w.set_busy(&[]);
    w.lookout.stop();
    w.reply("Verified.\nGOAL DONE");
    w.host.prune(&w.agent);
    w.lookout.start();
    w.lookout.ends(&goal, "met").with("turns", 1);
}

#[test]
fn a_bot_whose_creation_and_turns_start_were_pruned_is_known_and_busy() {
    let w: W = W::start();
    w.lookout.stop();
    let task = w.host.create_task(&w.agent, "shop.fix");
    w.host.prompt(&task, "get to work");
    w.host.prune(&task);
    w.lookout.start();
    let listed = w.lookout.sees(&task.id);
    assert_eq!((&listed["state"], &listed["lead"]), (&json!("busy"), &json!(w.agent.id)));
}

fn a_follower_that_is_dropped_for_lagging_misses_and_repeats_nothing<const EARLIER: bool>() {
    let w = W::<EARLIER>::start();
    let goal = w.set_busy(&["--check", "test -f work.txt"]);
    w.lookout.signal(Signal::SIGSTOP);
    let mut calls = 0;
    while w.host.has_followers() {
        assert!(calls < 1000, "the follower was never dropped");
        w.host.spend(&w.agent, 0);
        w.host.log_in_turn(&w.agent, "tool_started", json!({"name": "shell", "arguments": "x".repeat(100_000)}));
        calls += 1;
    }
    w.work();
    w.lookout.signal(Signal::SIGCONT);
    w.lookout.ends(&goal, "met").with("turns", 1).with("tokens", (calls + 2) * TOKENS_PER_CALL);
}

#[test]
fn a_turn_that_an_earlier_daemon_lost_in_a_crash_is_retried_and_is_no_interrupt() {
    let w = W::<true>::start();
    let goal = w.set_busy(&["--check", "test -f work.txt"]);
    w.host.stop();
    w.host.end(&w.agent, "interrupted", "process_interrupted");
    w.host.listen();
    w.work().has("the tests pass");
    w.lookout.ends(&goal, "met").with("turns", 1);
}

#[test]
fn a_socket_that_speaks_nonsense_is_named_and_given_up() {
    let w: W = W::start();
    w.host.stop();
    std::fs::remove_file(&w.host.socket).unwrap();
    let listener = UnixListener::bind(&w.host.socket).unwrap();
    listener.set_nonblocking(true).unwrap();
    let endless = vec![b'x'; 5 << 20];
    for (said, complaint) in [(&b"\xff\n"[..], "not JSON"), (b"[1]\n", "does not greet"), (&endless, "too long")] {
        let (mut stream, _) = eventually("lookout to connect", || listener.accept().ok());
        stream.set_nonblocking(false).unwrap();
        // lookout hangs up before the end of the longest.
        let _ = stream.write_all(said);
        wait_until(complaint, || w.lookout.log().contains(complaint));
    }
    drop(listener);
    w.host.listen();
    w.barrier();
}

/// A world on the `jsonl` host, whose service also follows a daemon.
fn beside_a_daemon() -> (World<Jsonl>, Daemon) {
    let scratch = Scratch::default();
    let (team, daemon) = (Jsonl::start(&scratch), Daemon::start(&scratch));
    let lookout = Lookout::new(&scratch, &format!("{}{}", team.config(), daemon.config()));
    let w = World::of(scratch, team, lookout);
    link(&w.lookout, "following");
    (w, daemon)
}

/// Ten commands that each waited out a hung host would take 15 s.
#[track_caller]
fn assert_commands_are_quick(lookout: &Lookout) {
    let began = std::time::Instant::now();
    (0..10).for_each(|_| drop(lookout.list(&["agents"])));
    assert!(began.elapsed().as_secs() < 7, "ten commands took {:?}", began.elapsed());
}

#[test]
fn a_dead_daemon_does_not_slow_another_host() {
    let (w, daemon) = beside_a_daemon();
    daemon.stop();
    assert_commands_are_quick(&w.lookout);
    let goal = w.set(&["--check", "test -f work.txt"]);
    w.work();
    w.lookout.ends(&goal, "met");
}

#[test]
fn a_hung_daemon_does_not_slow_another_host_and_is_followed_again_when_it_wakes() {
    let (w, daemon) = beside_a_daemon();
    daemon.set_mood(Mood::Hung);
    let connections = daemon.connections();
    let goal = w.set(&["--check", "test -f work.txt"]);
    w.work();
    w.lookout.ends(&goal, "met");
    assert_eq!(daemon.connections(), connections, "a command on another host's goal asked the hung one");

    assert_commands_are_quick(&w.lookout);
    assert_eq!(link(&w.lookout, "does not answer")["reachable"], false);

    let bot = daemon.create_agent(w.scratch.folder("bot"));
    daemon.set_mood(Mood::Ready);
    w.lookout.sees(&bot.id);
    assert_eq!(link(&w.lookout, "following")["reachable"], true);
}

#[test]
fn a_daemon_that_never_greets_does_not_slow_another_host() {
    let (w, daemon) = beside_a_daemon();
    daemon.set_mood(Mood::Hung);
    w.lookout.restart();
    assert_commands_are_quick(&w.lookout);
    w.barrier();
}

#[test]
fn a_goal_waits_while_its_daemon_is_away_and_outlasts_a_greeting_that_names_no_store() {
    let w: W = W::start();
    let goal = w.set_busy(&["--check", "true"]);
    w.host.stop();
    w.lookout.reaches(&goal, "waiting");
    w.host.greet_without_identity();
    w.host.listen();
    w.lookout.reaches(&goal, "active");
    w.reply("Done.");
    w.lookout.ends(&goal, "met");
}
