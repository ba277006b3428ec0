//! Goals that a model decides.

use crate::world::*;

const DONE: Result<&str, &str> = Ok("```json\n{\"Verdict\": \"DONE\", \"reason\": \"all there\"}\n```");
const CONTINUE: Result<&str, &str> = Ok(r#"{"verdict":"continue","reason":"the index is missing"}"#);

fn judged_alone() -> Options {
    Options { judge: Some(true), criteria: Some("it has an index".into()), ..unchecked() }
}

fn next_turn_is_judged(w: &mut World, g: GoalId, answer: Result<&str, &str>) {
    w.work("task");
    w.round_ends(g, only_files(1, 1));
    w.judge_says(g, answer);
}

fn begun() -> (World, GoalId) {
    let mut w = World::new();
    let g = w.set("task", judged_alone());
    w.round_ends(g, only_files(1, 0));
    (w, g)
}

#[test]
fn a_judge_that_is_not_configured_is_refused() {
    let mut w = World::new();
    w.service.engine.configure(false, false);
    assert_eq!(w.set_as(&Person, "solo", judged_alone()), Err(Refusal::NoJudge));
}

#[test]
fn the_judge_is_asked_only_after_the_checks_pass_and_has_the_last_word() {
    let mut w = World::new();
    let g = w.checking("solo", Options { judge: Some(true), ..checked() });
    w.exits(g, 1);
    assert!(w.judging.is_empty());
    w.work("solo");
    w.exits(g, 0);
    w.judge_says(g, CONTINUE);
    assert!(w.continuation().contains("the index is missing"));
    w.work("solo");
    w.exits(g, 0);
    w.judge_says(g, DONE);
    w.expect(g, Met, "the judge found it done");
    assert_eq!((w.goal(g).decided_by(), w.usage(g).tokens.0), (Some(Decider::Judge), 200));
}

#[test]
fn the_judge_sees_the_goal_the_criteria_the_files_and_both_ends_of_the_reply() {
    let (mut w, g) = begun();
    w.take_up("task");
    w.reply("task", &format!("First.\"}}{}Last.", "-".repeat(100_000)));
    w.round_ends(g, only_files(2, 1));
    let case: serde_json::Value = serde_json::from_str(&w.judging[&g].1.case).unwrap();
    assert_eq!(
        [&case["goal"], &case["criteria"], &case["files_changed"][0]],
        ["the tests pass", "it has an index", "src/tax.rs"]
    );
    let reply = case["last_reply"].as_str().unwrap();
    assert!(reply.starts_with("First.") && reply.ends_with("Last.") && reply.len() <= 4000);
}

#[test]
fn an_empty_reply_continues_without_asking_even_after_a_done_report() {
    let (mut w, g) = begun();
    w.take_up("task");
    w.report("task", ReportKind::Done, "");
    w.reply("task", " \n");
    w.round_ends(g, only_files(2, 1));
    assert_eq!((w.judging.len(), w.continuations().len()), (0, 2));
}

#[test]
fn the_third_unusable_answer_in_a_row_pauses() {
    let (mut w, g) = begun();
    for answer in [Err("timed out"), Ok("looks fine"), CONTINUE, Err("HTTP 500"), Ok(r#"{"verdict":"do"#)] {
        next_turn_is_judged(&mut w, g, answer);
        w.restart();
        w.expect(g, Active, "next turn");
    }
    next_turn_is_judged(&mut w, g, Ok(""));
    w.expect(g, Paused, "no usable answer");
    w.resume(&Person, g).unwrap();
    w.round_ends(g, only_files(1, 0));
    w.judge_says(g, Err("timed out"));
    w.expect(g, Active, "next turn");
}

#[test]
fn a_goal_that_the_judge_found_blocked_gets_a_turn_when_it_is_resumed() {
    let (mut w, g) = begun();
    next_turn_is_judged(&mut w, g, Ok(r#"{"verdict":"blocked","reason":"needs a login"}"#));
    w.expect(g, Blocked, "the judge");
    assert_eq!(w.goal(g).note.as_deref(), Some("needs a login"));
    assert!(!w.news()[0].line.contains("login"));
    w.resume(&Person, g).unwrap();
    w.round_ends(g, only_files(1, 0));
    assert_eq!((w.judging.len(), w.continuations().len()), (0, 2));
}

#[test]
fn the_judge_can_spend_the_budget() {
    let (mut w, g) = begun();
    w.edit(&Person, g, Options { max_tokens: Some(Tokens(100)), ..Options::default() }).unwrap();
    next_turn_is_judged(&mut w, g, CONTINUE);
    w.expect(g, Limited, "100 tokens");
}
