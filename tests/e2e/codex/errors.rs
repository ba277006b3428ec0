//! The errors and the quota that the real Codex logs. The class of every single name is tested in the host itself.

use std::collections::BTreeSet;

use lookout_tests::{Codex, CodexOptions, Process, Reply, Scratch, read};
use serde_json::{Value, json};

use super::W;

const MAPPED: &str = include_str!("../../../crates/hosts/src/codex/error_names.txt");

/// The schema has the names in camel case, and the log in snake case.
fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        if letter.is_ascii_uppercase() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

#[test]
fn every_error_in_codexs_schema_is_mapped() {
    let scratch = Scratch::default();
    let codex = Codex::install(&scratch, CodexOptions::default());
    let folder = scratch.folder("schema");
    let mut generate = codex.command(&["app-server", "generate-json-schema", "--experimental", "--out"]);
    Process::start(generate.arg(&folder)).finish().ok();
    let schema: Value = serde_json::from_str(&read(folder.join("codex_app_server_protocol.v2.schemas.json"))).unwrap();

    let mut named = BTreeSet::new();
    for variant in schema["definitions"]["CodexErrorInfo"]["anyOf"].as_array().expect("a list of errors") {
        // An error is a word, or an object whose one key is that word.
        let names = [&variant["enum"], &variant["required"]].into_iter().filter_map(Value::as_array).flatten();
        named.extend(names.map(|name| snake_case(name.as_str().unwrap())));
    }
    let mapped: BTreeSet<String> = MAPPED.lines().map(String::from).collect();
    assert_eq!(named, mapped, "bring error_names.txt and errors.rs in crates/hosts/src/codex up to date");
}

fn refuse(w: &W, status: u16, code: &str) {
    w.turn();
    let error = json!({"message": "scripted", "code": code, "type": code});
    w.host.ending_turn(&w.agent, || w.host.model.refuse_with(&w.agent, status, &error));
}

#[test]
fn a_model_at_capacity_is_an_outage() {
    let w = W::start();
    let goal = w.set(&["--check", "false", "--max-wait", "1s"]);
    refuse(&w, 503, "server_is_overloaded");
    refuse(&w, 503, "server_is_overloaded");
    w.lookout.ends(&goal, "broken").because("outage");
}

#[test]
fn errors_that_need_a_person_are_named_and_not_retried() {
    let w = W::start();
    let errors = [
        (429, "insufficient_quota", "no credit"),
        (429, "project_spend_limit_exceeded", "spend cap"),
        (404, "model_not_found", "model is not known"),
    ];
    for (status, code, cause) in errors {
        let goal = w.set(&["--check", "false"]);
        refuse(&w, status, code);
        w.lookout.ends(&goal, "broken").because(cause);
    }
    w.assert_nothing_sent();
}

#[test]
fn a_safety_stop_pauses_for_a_person() {
    let w = W::start();
    let goal = w.set(&["--check", "false"]);
    for code in ["cyber_policy", "inference_hook_denied"] {
        refuse(&w, 400, code);
        w.lookout.reaches(&goal, "paused").because("safety");
        w.assert_nothing_sent();
        w.lookout.run(&["resume", &goal]).ok();
    }
}

#[test]
fn the_plans_quota_ends_a_goal_at_max_quota() {
    let w = W::start();
    let goal = w.set(&["--check", "false", "--max-quota", "80%"]);
    w.host.model.answer_at_quota(&w.agent, &Reply::text("So far."), 79.9);
    w.lookout.until(&goal, "counted", |goal| goal["turns"] == 1);
    w.host.model.answer_at_quota(&w.agent, &Reply::shell("true"), 80.0);
    w.lookout.ends(&goal, "limited");
}
