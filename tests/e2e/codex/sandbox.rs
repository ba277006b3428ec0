//! A check gets no more rights than its agent has.

use lookout_tests::{
    Agent, Codex, CodexOptions, Host, Lookout, MultiAgent, Process, Scratch, Text, World, read, write,
};
use serde_json::json;

use super::{W, delegate, set_up};

const WRITES: &str = "touch inside; touch ../outside; exit 7";

fn confined(w: &W, sandbox: &str) -> Agent {
    w.host.create_thread(w.scratch.folder("confined"), json!({"sandbox": sandbox}))
}

#[track_caller]
fn assert_written(w: &W, inside: bool, outside: bool) {
    assert_eq!([w.scratch.path("confined/inside").exists(), w.scratch.path("outside").exists()], [inside, outside]);
}

#[test]
fn a_check_under_workspace_write_cannot_write_outside_the_workspace() {
    let w = W::start();
    let agent = confined(&w, "workspace-write");
    w.set_on(&agent, &["--check", WRITES]);
    w.host.turn(&agent).has("exited 7").has("sandbox");
    assert_written(&w, true, false);
}

#[test]
fn a_person_can_lift_the_sandbox() {
    let w = W::start();
    let agent = confined(&w, "workspace-write");
    w.set_on(&agent, &["--check", WRITES, "--sandbox", "none"]);
    w.host.turn(&agent).has("exited 7");
    assert_written(&w, true, true);
}

#[test]
fn a_tasks_check_runs_under_the_sandbox_that_it_inherited() {
    let w = set_up(MultiAgent::V2);
    let lead = confined(&w, "workspace-write");
    w.host.prompt(&lead, "delegate the work");
    let (task, _) = delegate(&w, &lead, "fix", json!({"check": WRITES}));
    w.host.stop(&task, "Done.");
    w.host.turn(&task).has("exited 7");
    assert_written(&w, true, false);
}

#[test]
fn a_read_only_agents_own_check_writes_nothing_and_has_no_key_to_print() {
    let w = set_up(MultiAgent::V1);
    let mut setup = w.lookout.command(&["setup", "codex"]);
    Process::start(setup.env("SHOP_API_KEY", "hidden").env("FLAVOUR", "mint")).finish().ok();
    w.lookout.stop();
    w.lookout.start_with(w.lookout.command(&["serve"]).env("SHOP_API_KEY", "hidden"));
    let agent = confined(&w, "read-only");
    w.host.prompt(&agent, "set yourself a goal");
    let check = format!("echo \"key=$SHOP_API_KEY flavour=$FLAVOUR\"; {WRITES}");
    w.host.call_lookout(&agent, "goal", json!({"action": "set", "done_when": "it works", "check": check}));
    w.host.reply(&agent, "Set.");
    w.host.turn(&agent).has("key= flavour=mint").has("exited 7");
    assert_written(&w, false, false);
}

#[test]
fn an_agent_that_must_ask_before_a_command_cannot_have_a_check_run_unasked() {
    let w = set_up(MultiAgent::V1);
    let agent = w.host.create_thread(w.scratch.folder("asks"), json!({"approvalPolicy": "untrusted"}));
    w.host.prompt(&agent, "set yourself a goal");
    w.gate.exit(1, 0);
    w.host.call_lookout(&agent, "goal", json!({"action": "set", "done_when": "it works", "check": w.gate.check}));
    w.host.call_lookout(&agent, "goal", json!({"action": "resume"}));
    w.host.reply(&agent, "Set.");
    w.barrier();
    let goal = w.lookout.show(&agent.id).with("status", "paused").id();
    assert_eq!(w.gate.runs(), 0);
    w.lookout.run(&["resume", &goal]).ok();
    w.lookout.ends(&goal, "met");
}

#[test]
fn a_sandbox_that_cannot_be_enforced_breaks_the_goal_and_is_never_skipped() {
    let w = W::start();
    let config = format!("[hosts.codex]\nkind = \"codex\"\nhome = {:?}\nprogram = \"no-such-codex\"\n", w.host.home);
    write(w.lookout.home.join("config.toml"), config);
    w.lookout.restart();
    let agent = confined(&w, "workspace-write");
    let goal = w.set_on(&agent, &["--check", WRITES]).id();
    w.lookout.ends(&goal, "broken");
    assert_written(&w, false, false);
}

#[test]
fn an_agent_under_a_rule_that_forbids_a_command_cannot_have_a_check_run_unasked() {
    let w = set_up(MultiAgent::V1);
    write(w.host.home.join("rules/default.rules"), r#"prefix_rule(pattern=["rm"], decision="forbidden")"#);
    let agent = w.another_agent("ruled");
    write(agent.folder.join("keep"), "");
    w.host.prompt(&agent, "set yourself a goal");
    w.host.shell(&agent, "rm keep").has("forbids");
    w.host.call_lookout(&agent, "goal", json!({"action": "set", "done_when": "it is tidy", "check": "rm keep"}));
    w.host.reply(&agent, "Set.");
    w.barrier();
    w.lookout.show(&agent.id).with("status", "paused");
    assert!(agent.folder.join("keep").exists());
}

#[test]
fn a_check_has_the_network_only_under_a_profile_that_limits_no_domains() {
    const PROFILES: &str = r#"
        [permissions]
        open = { extends = ":workspace", network = { enabled = true } }
        listed = { extends = ":workspace", network = { enabled = true, domains = { "example.invalid" = "allow" } } }
    "#;
    let scratch = Scratch::default();
    let codex = Codex::install(&scratch, CodexOptions::default());
    let config = codex.home.join("config.toml");
    let settings =
        read(&config).replace("sandbox_mode = \"danger-full-access\"", "default_permissions = \":workspace\"");
    write(&config, settings + PROFILES);
    codex.launch();
    let lookout = Lookout::new(&scratch, &codex.config());
    let w = World::of(scratch, codex, lookout);

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let check = format!("bash -c ': </dev/tcp/127.0.0.1/{port}' && exit 7; exit 8");
    for (profile, result) in [("open", "exited 7"), ("listed", "exited 8")] {
        let agent = w.host.create_thread(w.scratch.folder(profile), json!({"permissions": profile}));
        w.set_on(&agent, &["--check", &check]);
        w.host.turn(&agent).has(result);
    }
}

#[test]
fn an_ending_says_what_the_sandbox_denied_and_its_advice_works() {
    let w = W::start();
    let listen = "python3 -c \"import socket; socket.socket().bind(('127.0.0.1', 0))\"";
    for (number, (check, denied)) in [(listen, "loopback ports"), ("touch ../cache", "a write")].into_iter().enumerate()
    {
        let agent = w.host.create_thread(w.scratch.folder(denied), json!({"sandbox": "workspace-write"}));
        let goal = format!("g{}", number + 1);
        w.set_on(&agent, &["--check", check, "--max-turns", "1"]);
        w.host.reply(&agent, "I cannot mend that.");
        let ended = w.lookout.ends(&goal, "limited").because(denied).because(&format!("edit {goal} --sandbox none"));
        ended.with("agent_sandbox", "writes only in its workspace, no network");
        w.lookout.run(&["edit", &goal, "--sandbox", "none"]).ok();
        w.lookout.run(&["resume", &goal, "--reset-budget"]).ok();
        w.lookout.ends(&goal, "met");
    }
}
