//! The judge, as a scripted endpoint and as a command.

use lookout_tests::{Exchange, Host, Jsonl, Server, TOKENS_PER_CALL, Text, World, quoted, read};
use serde_json::json;

type W = World<Jsonl>;

const JUDGE_TOKENS: u64 = 320;

fn with_endpoint(more: &str) -> (W, Server) {
    let judge = Server::start();
    (W::configured(&format!("[judge]\nurl = {:?}\nmodel = \"small\"\n{more}", judge.url())), judge)
}

fn answer(call: Exchange, text: &str) {
    let usage = json!({"prompt_tokens": 300, "completion_tokens": 20, "total_tokens": JUDGE_TOKENS});
    call.respond(200, &json!({"choices": [{"message": {"role": "assistant", "content": text}}], "usage": usage}));
}

#[test]
fn the_judge_sees_the_goal_the_reply_and_the_files_and_its_reason_is_passed_on() {
    let (w, judge) = with_endpoint("api_key_env = \"JUDGE_KEY\"");
    w.lookout.stop();
    w.lookout.start_with(w.lookout.command(&["serve"]).env("JUDGE_KEY", "made-up"));
    let goal = w.set(&["--judge", "--done", "it has an example"]);
    w.host.shell(&w.agent, "echo words >guide.md");
    w.reply("I wrote the guide.");

    let call = judge.request();
    assert_eq!((&*call.path, &*call.headers["authorization"]), ("/v1/chat/completions", "Bearer made-up"));
    assert_eq!(call.body["model"], "small");
    assert!([&call.body["max_tokens"], &call.body["max_completion_tokens"]].contains(&&json!(4096)), "{}", call.body);
    call.body.to_string().has("the tests pass").has("it has an example").has("I wrote the guide.").has("guide.md");
    answer(call, r#"{"verdict":"continue","reason":"the example is missing"}"#);

    w.work().has("the example is missing");
    answer(judge.request(), r#"{"verdict":"done","reason":"all there"}"#);
    w.lookout.ends(&goal, "met").with("decided_by", "judge").with("tokens", 4 * TOKENS_PER_CALL + 2 * JUDGE_TOKENS);
    w.lookout.log().lacks("made-up");
}

#[test]
fn fences_prose_and_letter_case_around_a_verdict_are_tolerated() {
    let (w, judge) = with_endpoint("");
    let goal = w.set(&["--judge"]);
    w.work();
    answer(
        judge.request(),
        "Here you go:\n```json\n{\"verdict\": \"BLOCKED\", \"reason\": \"no {access}\"}\n```\nBye.",
    );
    w.lookout.ends(&goal, "blocked").with("decided_by", "judge");
}

#[test]
fn unusable_answers_continue_and_the_third_pauses() {
    let (w, judge) = with_endpoint("max_tokens = 900\noptions = { reasoning = { effort = \"low\" } }");
    let goal = w.set(&["--judge"]);
    w.work();
    let call = judge.request();
    assert_eq!((&call.body["max_tokens"], &call.body["reasoning"]), (&json!(900), &json!({"effort": "low"})));
    answer(call, r#"{"verdict":"do"#);
    w.work();
    answer(judge.request(), r#"<think>Perhaps {"verdict":"done"}, but"#);
    w.work();
    judge.request().respond(403, &json!({"error": {"message": "flagged by moderation"}}));
    w.lookout.reaches(&goal, "paused").with("turns", 3).because("judge").text("last_error").has("moderation");
    w.assert_nothing_sent();
}

#[test]
fn a_judge_that_is_busy_failing_or_slow_is_asked_again_and_the_agent_is_not() {
    let (w, judge) = with_endpoint("timeout = \"5s\"");
    let goal = w.set(&["--judge"]);
    w.work();
    judge.request().respond(429, &json!({"error": {"message": "slow down"}}));
    judge.request().respond(500, &json!({"error": {"message": "overloaded"}}));
    let _never_answered = judge.request();
    answer(judge.request(), r#"{"verdict":"done","reason":"fine"}"#);
    w.lookout.ends(&goal, "met").with("turns", 1);
    w.assert_nothing_sent();
}

#[test]
fn the_judge_is_asked_only_after_the_checks_pass_and_never_about_an_empty_reply() {
    let (w, judge) = with_endpoint("");
    let goal = w.set(&["--judge", "--check", "test -f done"]);
    w.work();
    w.host.shell(&w.agent, "touch done");
    w.reply("");
    w.turn();
    assert!(judge.try_request().is_none());
    w.work();
    answer(judge.request(), r#"{"verdict":"done","reason":"fine"}"#);
    w.lookout.ends(&goal, "met").with("decided_by", "judge").with("turns", 3);
}

#[test]
fn a_verdict_that_comes_after_a_pause_changes_nothing() {
    let (w, judge) = with_endpoint("");
    let goal = w.set(&["--judge"]);
    w.work();
    let call = judge.request();
    w.lookout.run(&["pause", &goal]).ok();
    answer(call, r#"{"verdict":"done","reason":"fine"}"#);
    w.assert_nothing_sent();
    w.lookout.show(&goal).with("status", "paused");
}

#[test]
fn a_command_can_be_the_judge() {
    let w = W::start();
    let prompt = w.scratch.path("prompt");
    let command = format!(r#"cat >{}; echo thinking >&2; echo '{{"verdict":"done","reason":"ok"}}'"#, quoted(&prompt));
    w.lookout.configure(&format!("[judge]\ncommand = {command:?}"));
    w.lookout.restart();
    let goal = w.set(&["--judge"]);
    w.reply("I wrote the guide.");
    w.lookout.ends(&goal, "met").with("decided_by", "judge");
    read(prompt).has("the tests pass").has("I wrote the guide.");
}

#[test]
fn a_judge_command_that_fails_gives_no_verdict_whatever_it_prints() {
    let w = W::configured(
        r#"[judge]
command = '''echo '{"verdict":"done","reason":"ok"}'; exit 1'''"#,
    );
    let goal = w.set(&["--judge"]);
    for _ in 0..3 {
        w.work();
    }
    w.lookout.reaches(&goal, "paused").because("judge");
}

#[test]
fn judge_is_refused_when_none_is_configured() {
    let w = W::start();
    w.lookout.run(&["set", &w.agent.id, "it reads well", "--judge"]).refused().has("[judge]");
}

#[test]
fn the_judge_sees_a_bounded_diff_without_secrets_unless_that_is_turned_off() {
    let work = "echo 'a worked example' >guide.md; echo PASS=hunter2 >.env; seq 90000 >big.txt; \
                printf -- '-----BEGIN PRIVATE KEY-----\\nhunter2' >notes.txt";
    for (config, sees_diff) in [("", true), ("diff = false", false)] {
        let (w, judge) = with_endpoint(config);
        w.set(&["--judge"]);
        w.run_turn(work);
        let question = judge.request().body.to_string();
        assert_eq!(question.lacks("hunter2").contains("+a worked example"), sees_diff);
        assert!(question.len() < 40_000, "{}", question.len());
    }
}
