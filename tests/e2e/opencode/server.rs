//! Finding the server, losing it, and finding it again.

use lookout_tests::{Host, Lookout, OpenCode, Scratch, Server, TOKENS_PER_CALL, Text, World, read, write};
use nix::sys::signal::Signal;
use serde_json::json;

use super::W;

fn status(lookout: &Lookout) -> String {
    lookout.json(&["status"]).to_string()
}

#[test]
fn with_no_config_it_is_found_when_it_starts_later_and_never_through_a_proxy() {
    let (scratch, proxy) = (Scratch::default(), Server::start());
    let (opencode, lookout) = (OpenCode::install(&scratch, json!({})), Lookout::new(&scratch, ""));
    lookout.start_with(lookout.command(&["serve"]).env("http_proxy", proxy.url()).env("ALL_PROXY", proxy.url()));
    status(&lookout).has("codex").has("no service file");

    opencode.launch();
    status(&lookout).has("OpenCode 2.2.5").lacks(opencode.password());
    let agent = opencode.create_agent(scratch.folder("project"));
    let goal = lookout.goal(&["set", &agent.id, "it is built", "--check", "test -f built"]).id();
    opencode.shell(&agent, "touch built");
    opencode.reply(&agent, "Built.");
    lookout.ends(&goal, "met");
    assert!(proxy.try_request().is_none());
}

#[test]
fn a_url_is_used_with_the_password_that_its_variable_holds() {
    let scratch = Scratch::default();
    let opencode = OpenCode::start(&scratch);
    let config = format!("[hosts.opencode]\nkind = 'opencode'\nurl = '{}'\npassword_env = 'OC'\n", opencode.url());
    let lookout = Lookout::new(&scratch, &config);
    for (variable, password, expected) in [("OTHER", "", "OC, its `password_env`, is not set"), ("OC", "x", "refuses")]
    {
        lookout.start_with(lookout.command(&["serve"]).env(variable, password));
        status(&lookout).has(expected);
        lookout.stop();
    }
    lookout.start_with(lookout.command(&["serve"]).env("OC", opencode.password()));
    lookout.sees(&opencode.create_agent(scratch.folder("project")).id);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let scratch = Scratch::default();
    for (keys, expected) in [
        ("url = 'localhost:4096'", "must be like"),
        ("url = 'http://opencode:secret@127.0.0.1'", "password_env"),
        ("url = 'http://127.0.0.1'\nservice = 'service.json'", "not both"),
        ("password_env = 'OC'", "only together with `url`"),
    ] {
        let lookout = Lookout::new(&scratch, &format!("[hosts.oc]\nkind = 'opencode'\n{keys}\n"));
        lookout.run(&["serve"]).exits(2).stderr.has(expected);
    }
}

/// The answers are those of `opencode serve` 1.19.5.
#[test]
fn a_1x_server_is_refused_by_name() {
    let (scratch, server) = (Scratch::default(), Server::start());
    let url = server.url().replace("/v1", "");
    let lookout = Lookout::new(&scratch, &format!("[hosts.old]\nkind = 'opencode'\nurl = '{url}'\n"));
    std::thread::spawn(move || {
        while let Some(exchange) = server.next_request() {
            if exchange.path == "/global/health" {
                exchange.respond(200, &json!({"healthy": true, "version": "1.19.5"}));
            } else {
                exchange.begin(200, "text/html");
                exchange.send("<!doctype html>");
            }
        }
    });
    lookout.start();
    status(&lookout).has("is OpenCode 1.19.5").has("does not work with 1.x").has("install OpenCode 2");
}

#[test]
fn a_service_file_that_is_broken_or_another_servers_is_not_trusted() {
    let w = W::start();
    let mut service: serde_json::Value = serde_json::from_str(&read(&w.host.service_file)).unwrap();
    service["pid"] = 1.into();
    let elsewhere = w.scratch.path("service.json");
    let other =
        Lookout::in_home(&w.scratch, "other", &format!("[hosts.oc]\nkind = 'opencode'\nservice = {elsewhere:?}"));
    other.start();
    for (content, expected) in [(service.to_string(), "left by another server"), ("{\"url\":".into(), "cannot use")] {
        write(&elsewhere, content);
        status(&other).has(expected);
        assert!(other.list(&["agents"]).is_empty());
    }
}

fn a_turn_is_resumed_after(stop: fn(&OpenCode)) {
    let w = W::start();
    let goal = w.set(&["--check", "test -f done"]);
    w.host.shell(&w.agent, "echo step >>work.txt");
    stop(&w.host);
    w.host.launch();
    w.run_turn("touch done").lacks("the tests pass");
    w.lookout.ends(&goal, "met").with("turns", 1).with("tokens", 3 * TOKENS_PER_CALL);
    w.assert_nothing_sent();
}

#[test]
fn a_turn_that_a_restarted_server_resumes_is_one_turn() {
    a_turn_is_resumed_after(OpenCode::stop);
}

#[test]
fn a_turn_that_a_killed_server_resumes_is_one_turn() {
    a_turn_is_resumed_after(OpenCode::kill);
}

#[test]
fn a_check_that_fails_while_both_sides_are_killed_gives_one_continuation() {
    let w = W::start();
    let goal = w.set_and_reach_check(&[]);
    w.host.kill();
    w.gate.exits(&[1, 1, 0]);
    w.gate.stopped(1);
    w.lookout.kill();
    w.lookout.start();
    w.lookout.show(&goal).with("turns", 1);
    w.host.launch();
    w.turn().has("output of run");
    w.gate.exit(w.gate.runs() + 1, 0);
    w.work();
    w.lookout.ends(&goal, "met").with("turns", 2).with("tokens", 4 * TOKENS_PER_CALL);
    w.assert_nothing_sent();
}

#[test]
fn a_hung_server_holds_up_neither_a_pause_nor_another_host() {
    let scratch = Scratch::default();
    let (opencode, jsonl) = (OpenCode::start(&scratch), lookout_tests::Jsonl::start(&scratch));
    let lookout = Lookout::new(&scratch, &format!("{}\n{}", opencode.config(), jsonl.config()));
    let w = World::of(scratch, opencode, lookout);
    let goal = w.set_and_reach_check(&[]);
    let other = jsonl.create_agent(w.scratch.folder("other"));
    w.lookout.sees(&other.id);

    w.host.signal(Signal::SIGSTOP);
    w.gate.exit(1, 1);
    w.lookout.goal(&["pause", &goal]).with("status", "paused");
    w.set_on(&other, &["--check", "echo elsewhere; false"]);
    jsonl.turn(&other).has("elsewhere");
    w.host.signal(Signal::SIGCONT);
    w.assert_nothing_sent();
}

#[test]
fn a_goal_waits_while_its_server_is_away() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "test -f done"]);
    w.host.kill();
    w.lookout.reaches(&goal, "waiting");
    w.host.launch();
    w.lookout.reaches(&goal, "active");
    w.run_turn("touch done");
    w.lookout.ends(&goal, "met").with("turns", 1);
}
