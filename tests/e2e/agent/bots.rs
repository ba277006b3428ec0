//! Which bot is which, who is calling, and what confines a check.

use lookout_tests::{Daemon, Host, Lookout, Process, Scratch, Text, read};
use serde_json::json;

use super::{W, in_both_shapes, without_program};

in_both_shapes! {
    a_bot_that_is_deleted_while_disconnected_leaves_its_namesake_nothing,
    a_long_reply_is_read_to_its_last_line,
}

fn a_bot_that_is_deleted_while_disconnected_leaves_its_namesake_nothing<const EARLIER: bool>() {
    let w = W::<EARLIER>::start();
    let goal = w.set_and_reach_check(&[]);
    let others: Vec<_> = (0..7).map(|number| w.another_agent(&format!("other-{number}"))).collect();
    w.host.stop();
    w.host.delete(&w.agent);
    let namesake = w.host.create_agent(w.agent.folder.clone());
    w.host.prompt(&namesake, "something else");
    w.host.reply(&namesake, "Done.");
    w.host.listen();

    w.lookout.ends(&goal, "cleared").because("deleted").with("turns", 1);
    w.gate.stopped(1);
    assert_eq!(w.lookout.list(&["agents"]).len(), others.len() + 1);
    w.barrier();
    assert!(w.host.submits(&namesake).is_empty());
}

#[test]
fn a_reused_name_has_neither_the_goal_nor_the_tasks_of_the_bot_that_had_it() {
    let w: W = W::start();
    let task = w.host.create_task(&w.agent, "shop.fix");
    let goal = w.set_and_reach_check(&[]);
    w.host.delete(&w.agent);
    let namesake = w.host.create_agent(w.agent.folder.clone());
    w.lookout.ends(&goal, "cleared");

    w.host.prompt(&namesake, "take over");
    let set = format!("{} set shop.fix done --check true; echo status=$?", w.lookout.in_shell());
    w.host.shell(&namesake, &set).has("status=1").has(&task.id);
    w.lookout.goal(&["set", "project", "a new goal"]).with("agent", namesake.id);
}

#[test]
fn a_bot_of_another_store_inherits_nothing_from_the_one_that_had_its_id_and_name() {
    let w: W = W::start();
    let other = w.another_agent("other");
    let ended = w.set_on(&other, &["--check", "false"]).id();
    w.host.reply(&other, "GOAL BLOCKED: no key");
    w.lookout.ends(&ended, "blocked");
    // Its continuation is still in the outbox when the store changes.
    (0..100).for_each(|_| w.host.refuse_next_submit("pending_limit"));
    let open = w.set(&["--check", "false"]);
    w.lookout.until(&open, "deferred", |goal| goal.to_string().contains("pending_limit"));

    w.host.replace_store();
    let heirs = [&w.agent, &other].map(|old| w.host.create_agent(old.folder.clone()));
    assert_eq!([&heirs[0].id, &heirs[1].id], [&w.agent.id, &other.id]);
    w.host.listen();
    w.lookout.ends(&open, "cleared");
    w.lookout.run(&["resume", &ended]).exits(1).stderr.has("deleted");
    w.barrier();
    assert!(heirs.iter().all(|heir| !w.host.has_work(heir)));

    // The new log is read from its start, although the old cursor lay further on.
    let goal = w.set(&["--check", "test -f work.txt"]);
    w.work();
    w.lookout.ends(&goal, "met").with("turns", 1);
}

#[test]
fn another_store_without_an_identity_is_known_by_a_renamed_id() {
    let scratch = Scratch::default();
    let host = Daemon::<true>::start(&scratch);
    host.greet_without_identity();
    let lookout = Lookout::new(&scratch, &host.config());
    let w = W::of(scratch, host, lookout);
    let goal = w.set_and_reach_check(&[]);
    w.host.replace_store();
    let heir = w.host.create_agent(w.scratch.folder("heir"));
    w.host.listen();
    w.lookout.ends(&goal, "cleared");
    assert_eq!(w.lookout.sees(&heir.id)["name"], "heir");
}

fn a_long_reply_is_read_to_its_last_line<const EARLIER: bool>() {
    let w = W::<EARLIER>::start();
    let goal = w.set_busy(&[]);
    // What the daemon gives at first ends in a report that the bot never made.
    w.reply(&format!("{}\nGOAL DONE is far off.\nGOAL BLOCKED: no key", "x".repeat(16 * 1024 - "\nGOAL DONE".len())));
    w.lookout.ends(&goal, "blocked").with("note", "no key");
}

#[test]
fn a_turn_that_waits_for_an_approval_makes_its_goal_wait() {
    let w: W = W::start();
    let goal = w.set_busy(&["--check", "true"]);
    w.host.log_in_turn(&w.agent, "turn_waiting", json!({"call_id": "c1", "handles": ["other/1"]}));
    w.lookout.show(&goal).with("status", "active");
    w.host.log_in_turn(&w.agent, "turn_waiting", json!({"call_id": "c2", "approval": true}));
    w.lookout.show(&goal).with("status", "waiting");
    w.host.log_in_turn(&w.agent, "turn_resumed", json!({}));
    w.lookout.show(&goal).with("status", "active");
}

#[test]
fn a_paced_turn_is_not_checked_when_its_time_has_come() {
    let w: W = W::start();
    let goal = w.set_busy(&["--check", &w.gate.check]);
    w.host.log_in_turn(&w.agent, "turn_paced", json!({"resume_at_ms": 1}));
    w.barrier();
    w.lookout.show(&goal).with("status", "active");
    assert_eq!(w.gate.runs(), 0);
}

#[test]
fn a_caller_with_a_bots_variables_is_never_a_person() {
    let w: W = W::start();
    let goal = w.set_busy(&["--check", "false"]);
    for variable in [("AGENT_BOT_ID", "1"), ("AGENT_BOT_ID", "99"), ("AGENT_BOT_ID", "x"), ("AGENT_BOT", "project")] {
        Process::start(w.lookout.command(&["clear", &goal]).envs([variable])).finish().exits(1);
    }
    w.lookout.show(&goal).with("status", "active");
}

#[test]
fn a_bot_id_that_two_daemons_share_is_not_guessed_at() {
    let w: W = W::start();
    let second: Daemon = Daemon::at(&w.scratch, &w.scratch.short_path("second.sock"));
    let bot = second.create_agent(w.scratch.folder("elsewhere"));
    second.listen();
    w.lookout.configure(&second.config_without_program("second"));
    w.lookout.restart();
    w.lookout.sees("second:1");
    second.prompt(&bot, "get to work");
    let set = format!("{} set . 'the tests pass' --json", w.lookout.in_shell());
    second.shell(&bot, &set).has("agent:1 or second:1");
    second.shell(&bot, &format!("{set} --as second:$AGENT_BOT_ID"));
    w.lookout.show("g1").with("agent", "second:1");
}

fn set_own_goal(w: &W, check: &str) {
    w.host.prompt(&w.agent, "get to work");
    let set = format!("{} set . 'the tests pass' --check '{check}'; echo status=$?", w.lookout.in_shell());
    w.host.shell(&w.agent, &set).has("status=0");
    w.reply("Done.");
}

#[test]
fn a_bots_own_check_runs_unasked_in_its_sandbox() {
    let w: W = W::start();
    set_own_goal(&w, "echo $CONFINED_AS >where");
    w.lookout.ends("g1", "met").with("agent", "agent:1");
    assert_eq!(read(w.agent.folder.join("where")), "project/1\n");
}

#[test]
fn a_sandbox_that_fails_or_is_missing_breaks_the_goal_and_runs_nothing() {
    let w: W = W::start();
    std::fs::write(&w.host.program, "#!/bin/sh\nexit 125\n").unwrap();
    w.lookout.ends(&w.set(&["--check", "touch ran"]), "broken").because("sandbox");
    std::fs::remove_file(&w.host.program).unwrap();
    w.lookout.ends(&w.set(&["--check", "touch ran"]), "broken").to_string().has("cannot find the program");
    assert!(!w.agent.folder.join("ran").exists());
}

#[test]
fn without_the_program_a_bots_own_goal_waits_for_a_person() {
    let w = without_program("");
    set_own_goal(&w, "touch ran");
    w.barrier();
    w.lookout.show("g1").with("status", "paused");
    w.lookout.run(&["resume", "g1", "--as", &w.agent.id]).exits(1);
    assert!(!w.agent.folder.join("ran").exists());
    w.lookout.run(&["resume", "g1"]).ok();
    w.lookout.ends("g1", "met");
}

#[test]
fn the_config_can_allow_unsandboxed_checks() {
    let w = without_program("unsandboxed_checks = \"allow\"\n");
    set_own_goal(&w, "true");
    w.lookout.ends("g1", "met");
}

#[test]
fn the_program_is_taken_from_agent_bin_and_never_from_the_path() {
    let w = without_program("");
    let path = format!("{}:/usr/bin:/bin", w.host.program.parent().unwrap().display());
    for (variable, confined) in
        [(("PATH", &*path), "\n"), (("AGENT_BIN", w.host.program.to_str().unwrap()), "project/1\n")]
    {
        w.lookout.stop();
        w.lookout.start_with(w.lookout.command(&["serve"]).envs([variable]));
        let goal = w.set_busy(&["--check", "echo $CONFINED_AS >where"]);
        w.reply("Done.");
        w.lookout.ends(&goal, "met");
        assert_eq!(read(w.agent.folder.join("where")), confined);
    }
}

#[test]
fn a_spent_budget_interrupts_a_task_that_has_no_goal() {
    let w: W = W::start();
    let goal = w.set_busy(&["--check", "false", "--max-tokens", "20k"]);
    let task = w.host.create_task(&w.agent, "help");
    w.host.prompt(&task, "help out");
    w.host.spend(&task, 30_000);
    w.host.interrupted(&task);
    w.lookout.ends(&goal, "limited");
}
