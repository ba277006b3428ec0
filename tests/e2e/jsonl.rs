//! The `jsonl` host's files and its `deliver` command.

use std::fs;

use lookout_tests::{
    Agent, Gate, Host, Jsonl, Lookout, Scratch, TOKENS_PER_CALL, Text, World, append, quoted, read, wait_until, write,
};
use serde_json::json;

type W = World<Jsonl>;

/// A world whose messages go through `script`, which runs in the daemon's folder.
fn delivering(script: impl FnOnce(&Scratch) -> String) -> W {
    let scratch = Scratch::default();
    let host = Jsonl::start(&scratch);
    let deliver = format!("cd {} && {}", quoted(scratch.path("daemon")), script(&scratch));
    let config = format!("[hosts.team]\nkind = \"jsonl\"\nevents = {:?}\ndeliver = {deliver:?}\n", host.events);
    let lookout = Lookout::new(&scratch, &config);
    World::of(scratch, host, lookout)
}

const ACCEPT: &str = r#"printf '%s\n' "$(cat)" >>inbox.jsonl"#;

#[test]
fn a_continuation_has_the_documented_fields() {
    let w = W::start();
    let goal = w.set(&["--check", "false"]);
    w.turn();
    let message = &w.host.messages(&w.agent, "continue")[0];
    assert!(message["id"].as_str().unwrap().starts_with("lookout-"), "{message}");
    assert_eq!(message["goal"], goal);
}

#[test]
fn deliver_gets_each_message_on_stdin() {
    let w = delivering(|_| ACCEPT.into());
    let goal = w.set(&["--check", "test -f work.txt"]);
    w.work().has("the tests pass");
    w.lookout.ends(&goal, "met");
}

#[test]
fn a_failed_delivery_is_retried_with_the_same_message() {
    let w = delivering(|_| format!("if [ -e refused ]; then {ACCEPT}; else cat >refused; exit 1; fi"));
    w.set(&["--check", "false"]);
    w.turn();
    assert_eq!(read(w.scratch.path("daemon/refused")).trim(), read(&w.host.inbox).trim());
}

#[test]
fn pause_withdraws_a_continuation_that_is_not_yet_delivered() {
    let w = delivering(|_| format!("if [ -e open ]; then {ACCEPT}; else touch refused; exit 1; fi"));
    let goal = w.set(&["--check", "false"]);
    w.lookout.until(&goal, "retrying", |goal| goal.text("reason").contains("not taken"));
    w.lookout.run(&["pause", &goal]).ok();
    w.lookout.stop();
    write(w.scratch.path("daemon/open"), "");
    w.lookout.start();
    w.assert_nothing_sent();
}

#[test]
fn pause_answers_while_deliver_hangs() {
    let w = delivering(|scratch| Gate::new(scratch, "gate").check);
    let goal = w.set(&["--check", "false"]);
    w.gate.started(1);
    let start = std::time::Instant::now();
    w.lookout.goal(&["pause", &goal]).with("status", "paused");
    assert!(start.elapsed().as_secs() < 10, "pause waited for the delivery");
}

#[test]
fn half_a_line_waits_for_its_rest_even_across_a_restart() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "true"]);
    let line = w.host.unlogged_ending(&w.agent, "Voilà.");
    let (start, rest) = line.as_bytes().split_at(line.find('à').unwrap() + 1);
    append(&w.host.events, start);
    w.lookout.show(&goal).with("turns", 0);
    w.lookout.restart();
    w.lookout.show(&goal).with("turns", 0);
    append(&w.host.events, [rest, b"\n"].concat());
    w.lookout.ends(&goal, "met").with("turns", 1);
}

#[test]
fn a_bom_crlf_blank_lines_and_integer_ids_are_fine() {
    let scratch = Scratch::default();
    let host = Jsonl::start(&scratch);
    let lookout = Lookout::new(&scratch, &host.config());
    lookout.start();
    let created = json!({"event": "agent_created", "agent": 7, "cwd": scratch.folder("project"), "colour": "red"});
    let started = json!({"event": "turn_started", "agent": "7", "turn": 5});
    append(&host.events, format!("\u{feff}{created}\r\n\r\n\n{started}\r\n"));
    let goal = lookout.goal(&["set", "7", "it works", "--check", "true"]).with("agent", "team:7").id();
    host.log(&json!({"event": "sneezed", "agent": 7}));
    host.log(&json!({"event": "turn_ended", "agent": 7, "turn": "5", "status": "completed"}));
    lookout.ends(&goal, "met").with("turns", 1);
    lookout.log().lacks("events.jsonl:").lacks("skipp");
}

#[test]
fn a_bad_line_is_skipped_with_a_warning_that_gives_its_place() {
    let huge = format!(r#"{{"event":"agent_deleted","agent":"a1","pad":"{}"}}"#, "x".repeat(17 << 20));
    let lines: [&[u8]; 4] = [b"{not json", b"\xff\xfe\x00", br#"{"event":"turn_ended"}"#, huge.as_bytes()];
    for line in lines {
        let w = W::start();
        let goal = w.set_busy(&["--check", "true"]);
        let logged_before = w.lookout.log().len();
        append(&w.host.events, [line, b"\n"].concat());
        w.work();
        w.lookout.ends(&goal, "met");
        w.lookout.log()[logged_before..].has("WARN").has("events.jsonl");
    }
}

#[test]
fn a_command_acts_on_all_that_was_logged_before_it() {
    let w = W::start();
    for number in 0..20 {
        let agent = w.host.create_agent(w.scratch.folder(&format!("new-{number}")));
        w.set_on(&agent, &[]);
    }
}

#[test]
fn a_check_runs_in_the_folder_of_the_turn() {
    let w = W::start();
    let moved = Agent { id: w.agent.id.clone(), folder: w.scratch.folder("worktree") };
    write(moved.folder.join("done"), "");
    w.host.log(&json!({"event": "turn_started", "agent": moved.local(), "turn": "t", "cwd": moved.folder}));
    let goal = w.set(&["--check", "test -f done"]);
    w.host.log(&json!({"event": "turn_ended", "agent": moved.local(), "turn": "t", "status": "completed"}));
    w.lookout.ends(&goal, "met");
}

#[test]
fn a_replayed_turn_end_counts_once() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "false"]);
    let line = w.host.unlogged_ending(&w.agent, "Done.");
    append(&w.host.events, format!("{line}\n"));
    w.turn();
    append(&w.host.events, format!("{line}\n"));
    w.barrier();
    w.lookout.show(&goal).with("turns", 1);
    assert_eq!(w.host.messages(&w.agent, "continue").len(), 1);
}

/// `disturb` runs between the two model calls of one turn, and the log must give each exactly once.
fn loses_nothing(disturb: impl FnOnce(&W)) {
    let w = W::start();
    let goal = w.set_busy(&["--check", "true"]);
    disturb(&w);
    w.lookout.ends(&goal, "met").with("turns", 1).with("tokens", 2 * TOKENS_PER_CALL);
}

fn rotate(w: &W) {
    fs::rename(&w.host.events, w.host.events.with_extension("jsonl.1")).unwrap();
}

#[test]
fn rotation_loses_nothing() {
    loses_nothing(|w| {
        w.host.spend(&w.agent, 0);
        rotate(w);
        w.reply("Done.");
    });
}

#[test]
fn the_rest_of_a_file_rotated_while_down_is_read_first() {
    loses_nothing(|w| {
        w.lookout.kill();
        w.host.spend(&w.agent, 0);
        rotate(w);
        w.reply("Done.");
        w.lookout.start();
    });
}

#[test]
fn a_truncated_file_is_read_from_its_start() {
    loses_nothing(|w| {
        w.host.spend(&w.agent, 0);
        w.lookout.show(&w.agent.id).with("tokens", TOKENS_PER_CALL);
        write(&w.host.events, "");
        w.reply("Done.");
    });
}

#[test]
fn a_file_truncated_while_down_is_noticed_though_it_has_grown_past_the_cursor() {
    loses_nothing(|w| {
        w.host.spend(&w.agent, 0);
        w.lookout.show(&w.agent.id).with("tokens", TOKENS_PER_CALL);
        w.lookout.stop();
        write(&w.host.events, "");
        w.reply("Done.");
        w.host.log(&json!({"event": "noise", "agent": w.agent.local(), "pad": "x".repeat(10_000)}));
        w.lookout.start();
    });
}

#[test]
fn a_host_that_cannot_be_read_affects_only_itself() {
    let w = W::start();
    let folder = w.scratch.folder("not-a-file");
    w.lookout.configure(&format!("[hosts.bad]\nkind = \"jsonl\"\nevents = {folder:?}\ndeliver = \"false\""));
    w.lookout.restart();
    let goal = w.set(&["--check", "test -f work.txt"]);
    w.work();
    w.lookout.ends(&goal, "met");
    wait_until("a word on the bad host", || w.lookout.log().contains("not-a-file"));
}

#[test]
fn a_goal_waits_while_its_log_cannot_be_read() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "true"]);
    let kept = w.scratch.path("kept");
    fs::rename(&w.host.events, &kept).unwrap();
    fs::create_dir(&w.host.events).unwrap();
    w.lookout.reaches(&goal, "waiting");
    fs::remove_dir(&w.host.events).unwrap();
    fs::rename(&kept, &w.host.events).unwrap();
    w.reply("Done.");
    w.lookout.ends(&goal, "met").with("turns", 1);
}

#[test]
fn a_quota_in_a_usage_event_ends_the_goal_at_its_limit() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "false", "--max-quota", "80"]);
    w.host.log_in_turn(&w.agent, "usage", json!({"input_tokens": 1, "quota_percent": 80.5}));
    w.host.interrupted(&w.agent);
    w.lookout.ends(&goal, "limited");
}

#[test]
fn deliveries_that_hang_hold_up_no_other_agents() {
    let hang = r#"read -r line; case $line in *frozen*) echo >>hung; sleep 100;; esac"#;
    let w = delivering(|_| format!(r#"{hang}; printf '%s\n' "$line" >>inbox.jsonl"#));
    let hung = w.scratch.path("daemon/hung");
    write(&hung, "");
    for number in 0..10 {
        let agent = w.another_agent(&format!("other-{number}"));
        w.lookout.run(&["set", &agent.id, "it is frozen"]).ok();
    }
    wait_until("ten commands to hang", || read(&hung).len() == 10);
    w.set(&["--check", "false"]);
    w.turn();
    assert_eq!(read(&hung).len(), 10, "the others had to time out first");
}
