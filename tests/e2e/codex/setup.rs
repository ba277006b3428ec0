//! `lookout setup codex`.

use std::fs;

use lookout_tests::{
    Codex, CodexOptions, Host, Lookout, MultiAgent, Process, Scratch, Text, World, append, read, write,
};
use serde_json::json;

use super::{W, delegate};

const USERS_OWN: &str = r#"
# My own hook.
[[hooks.Stop]]
[[hooks.Stop.hooks]]
type = "command"
command = "echo mine"   # oddly spaced
"#;

/// Codex is installed and not running.
fn installed() -> (Scratch, Codex, Lookout) {
    let scratch = Scratch::default();
    let codex = Codex::install(&scratch, CodexOptions::default());
    let lookout = Lookout::new(&scratch, &codex.config());
    (scratch, codex, lookout)
}

fn config(codex: &Codex) -> String {
    read(codex.home.join("config.toml"))
}

/// The tool and the hook both work for the world's agent.
#[track_caller]
fn assert_a_task_is_held(w: &W) {
    w.host.prompt(&w.agent, "delegate the work");
    let (task, _) = delegate(w, &w.agent, "fix", json!({"check": "false"}));
    w.host.stop(&task, "Done.");
    w.host.turn(&task).has("fix works");
}

#[test]
fn a_dry_run_says_what_it_would_do_and_changes_nothing() {
    let (_scratch, codex, lookout) = installed();
    let before = config(&codex);
    lookout.run(&["setup", "codex", "--dry-run"]).ok().stdout.has("config.toml").has("hook");
    assert_eq!(config(&codex), before);
    assert_eq!(fs::read_dir(&codex.home).unwrap().count(), 1);
    assert_eq!(fs::read_dir(&lookout.home).unwrap().count(), 1);
}

#[test]
fn setup_keeps_the_users_settings_and_comments_and_is_safe_to_repeat() {
    let (_scratch, codex, lookout) = installed();
    append(codex.home.join("config.toml"), USERS_OWN);
    let before = config(&codex);
    lookout.run(&["setup", "codex"]).ok().stdout.has("config.toml");
    let after = config(&codex);
    for line in before.lines() {
        after.has(line);
    }
    after.has_once("[mcp_servers.lookout]");
    lookout.run(&["setup", "codex"]).ok();
    assert_eq!(config(&codex), after);
}

#[test]
fn setup_trusts_its_own_hooks_and_no_other() {
    let (scratch, codex, lookout) = installed();
    append(codex.home.join("config.toml"), USERS_OWN);
    lookout.run(&["setup", "codex"]).ok();
    codex.launch();
    let listed = codex.request("hooks/list", json!({"cwds": [scratch.folder("project")]}));
    let hooks = listed["data"][0]["hooks"].as_array().unwrap();
    assert_eq!(hooks.len(), 3, "{listed:#}");
    for hook in hooks {
        assert_eq!(hook["trustStatus"] == "trusted", hook["command"] != "echo mine", "{hook:#}");
    }
}

#[test]
fn remove_leaves_no_trace() {
    for (users_own, running) in [("", false), (USERS_OWN, false), (USERS_OWN, true)] {
        let (_scratch, codex, lookout) = installed();
        append(codex.home.join("config.toml"), users_own);
        if running {
            codex.launch();
        }
        let before = config(&codex);
        lookout.run(&["setup", "codex"]).ok();
        let set_up = config(&codex);
        lookout.run(&["setup", "codex", "--remove", "--dry-run"]).ok();
        assert_eq!(config(&codex), set_up);
        for _ in 0..2 {
            lookout.run(&["setup", "codex", "--remove"]).ok();
            assert_eq!(config(&codex), before);
        }
    }
}

#[test]
fn a_config_that_does_not_parse_is_reported_and_left_alone() {
    let (_scratch, codex, lookout) = installed();
    write(codex.home.join("config.toml"), "[features\n");
    let outcome = lookout.run(&["setup", "codex"]);
    assert!(!outcome.status.success());
    outcome.stderr.has("config.toml");
    assert_eq!(config(&codex), "[features\n");
}

#[test]
fn a_config_that_is_a_link_stays_one() {
    let (scratch, codex, lookout) = installed();
    let (link, dotfile) = (codex.home.join("config.toml"), scratch.path("dotfile.toml"));
    fs::rename(&link, &dotfile).unwrap();
    std::os::unix::fs::symlink(&dotfile, &link).unwrap();
    lookout.run(&["setup", "codex"]).ok();
    assert!(link.is_symlink());
    read(dotfile).has("mcp_servers.lookout");
}

#[test]
fn with_no_config_of_its_own_setup_uses_codex_home() {
    let scratch = Scratch::default();
    let codex = Codex::install(&scratch, CodexOptions { home: Some("elsewhere"), ..CodexOptions::default() });
    let lookout = Lookout::new(&scratch, "");
    let path = format!("{}:/usr/bin:/bin", codex.program.parent().unwrap().display());
    Process::start(lookout.command(&["setup", "codex"]).env("CODEX_HOME", &codex.home).env("PATH", path)).finish().ok();
    config(&codex).has("mcp_servers.lookout");
}

#[test]
fn an_unknown_host_is_named_with_the_known_ones() {
    let (_scratch, _codex, lookout) = installed();
    lookout.run(&["setup", "cdoex"]).exits(2).stderr.has("cdoex").has("codex");
}

#[test]
fn setup_reaches_a_thread_that_is_open_already() {
    let w = W::start();
    w.lookout.run(&["setup", "codex"]).ok();
    assert_a_task_is_held(&w);
}

#[test]
fn setup_before_codex_starts_works_with_spaces_and_quotes_in_every_path() {
    let scratch = Scratch::default();
    let codex = Codex::install(&scratch, CodexOptions { multi_agent: MultiAgent::V2, home: Some("ann's codex") });
    let mut lookout = Lookout::in_home(&scratch, "ann's $home", &codex.config());
    let program = scratch.folder("ann's tools").join("lookout");
    fs::hard_link(&lookout.program, &program).unwrap();
    lookout.program = program;
    lookout.run(&["setup", "codex"]).ok();
    codex.launch();
    assert_a_task_is_held(&World::of(scratch, codex, lookout));
}
