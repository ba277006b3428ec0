//! The stores of the full fixtures that need no real host: each opens whole, and each goal takes its next step.

use lookout_tests::{
    Agent, Host, Jsonl, Process, Scratch, Socket, TOKENS_PER_CALL, Text, append, eventually, quoted, read, write,
};
use serde_json::{Value, json};

use super::fixture::{Deadlines, RELEASES, Restored, notify_config, stored};

fn open(release: &'static str, name: &'static str, deadlines: Deadlines) -> (Restored, Jsonl) {
    let scratch = Scratch::default();
    let host = Jsonl::start(&scratch);
    // The judge keeps its prompt, and agrees once the test has made the file `agree`.
    let judge = format!(
        r#"cat >{}; until test -f {}; do sleep 0.1; done; echo '{{"verdict":"done","reason":"fine"}}'"#,
        quoted(scratch.path("prompt")),
        quoted(scratch.path("agree"))
    );
    let config = format!("{}{}[judge]\ncommand = {judge:?}\n", host.config(), notify_config(&scratch));
    let old = Restored::new(release, name, &scratch, &config, deadlines);
    if name != "hooks" {
        write(&host.events, old.text("events.jsonl"));
        write(&host.inbox, old.text("inbox.jsonl"));
        host.take_over_log();
    }
    old.lookout.start();
    (old, host)
}

/// The agent has been sent one continuation, and the turn that it starts meets the goal.
#[track_caller]
fn assert_continues(old: &Restored, host: &Jsonl, case: &str, turns: u64) {
    let agent = old.agent(case);
    host.turn(&agent).has(case);
    old.finish_work(case);
    host.reply(&agent, "Done.");
    let met = old.ends(case, "met").with("turns", turns).with("tokens", turns * TOKENS_PER_CALL);
    assert_eq!(met["turn_log"].as_array().unwrap().last().unwrap()["asked_by_goal"], true, "{case}");
    assert_eq!(host.messages(&agent, "continue").len(), 1, "{case}");
}

#[test]
fn open_goals_are_whole() {
    for release in RELEASES {
        let (old, _) = open(release, "open", Deadlines::Ahead);
        old.until_all_is_sent();
        old.assert_whole(&["sent-retrying", "sent-untaken", "checking", "polling", "judging", "no-folder"]);
    }
}

#[test]
fn running_turns_end_under_the_stored_terms() {
    for release in RELEASES {
        let (old, host) = open(release, "open", Deadlines::Ahead);
        let agent = old.agent("working");
        old.finish_work("working");
        write(agent.folder.join("spec.txt"), "an easier spec\n");
        host.reply(&agent, "Done.");
        host.turn(&agent).has("protected").has("spec.txt").has("found the cause");
        write(agent.folder.join("spec.txt"), "the spec\n");
        write(agent.folder.join("test_spec.py"), "assert True\n");
        host.reply(&agent, "Restored.");
        let met =
            old.ends("working", "met").with("turns", 3).with("tokens", 5 * TOKENS_PER_CALL).with("cost_usd", 0.25);
        met.warnings().has("test_spec.py");
        assert_eq!(met["budget_used"]["turns"], 2);

        host.reply(&old.agent("reported-done"), "That is all.");
        old.ends("reported-done", "met").with("decided_by", "report").with("note", "all written");
        host.reply(&old.agent("passed-already"), "Done.");
        old.ends("passed-already", "met").warnings().has("before any work");
        host.interrupted(&old.agent("stopping"));
        old.ends("stopping", "limited").because("token");
        old.assert_no_trouble();
    }
}

#[test]
fn rounds_that_were_cut_short_run_again() {
    for release in RELEASES {
        let (old, host) = open(release, "open", Deadlines::Ahead);
        old.lookout.until(old.id("polling"), "polling", |goal| goal.text("reason").contains("running again"));
        for case in ["checking", "polling"] {
            old.finish_work(case);
            old.ends(case, "met").with("turns", 1);
            assert!(!host.has_work(&old.agent(case)));
        }
        write(old.scratch.path("agree"), "");
        old.ends("judging", "met").with("decided_by", "judge").with("turns", 1);
        read(old.scratch.path("prompt")).has("judge-waits");
        host.turn(&old.agent("no-folder")).has("no-folder");
        old.assert_no_trouble();
    }
}

#[test]
fn a_round_that_was_due_runs() {
    for release in RELEASES {
        let (old, host) = open(release, "due", Deadlines::Ahead);
        old.assert_whole(&["due"]);
        host.turn(&old.agent("due")).has("not done");
        // The first comparison may have come before the round or after it.
        old.assert_whole(&["due"]);
        old.finish_work("due");
        host.reply(&old.agent("due"), "Done.");
        old.ends("due", "met").with("turns", 1);
        old.assert_no_trouble();
    }
}

#[test]
fn each_continuation_starts_one_turn() {
    for release in RELEASES {
        let (old, host) = open(release, "open", Deadlines::Ahead);
        for case in ["sent-untaken", "sent-retrying", "sent-taken"] {
            assert_continues(&old, &host, case, 2);
        }
        old.assert_no_trouble();
    }
}

#[test]
fn overdue_continuations_are_delivered_or_wait_for_a_person() {
    for release in RELEASES {
        let (old, host) = open(release, "overdue", Deadlines::Ahead);
        old.until_all_is_sent();
        old.assert_whole(&["sent-deferred"]);
        assert_eq!(old.notices().iter().map(|notice| &notice["event"]).collect::<Vec<_>>(), ["needs_person"; 2]);
        assert_continues(&old, &host, "sent-deferred", 2);

        old.lookout.run(&["resume", old.id("sent-ignored")]).ok();
        eventually("a second continuation", || host.messages(&old.agent("sent-ignored"), "continue").get(1).cloned());
        old.assert_no_trouble();
    }
}

#[test]
fn waits_end_with_what_they_wait_for() {
    for release in RELEASES {
        let (old, host) = open(release, "open", Deadlines::Ahead);
        let lead = old.agent("lead");
        assert!(!host.has_work(&lead));
        host.reply(&Agent { id: "team:busy-task".into(), folder: old.scratch.folder("busy-task") }, "Finished.");
        host.turn(&lead).has("not done");

        let task = host.create_task(&lead, "upcoming");
        host.prompt(&task, "get to work");
        host.reply(&task, "Begun.");
        host.turn(&task).has("not done");
        old.show("upcoming").with("agent", task.id).with("turns", 1);
        old.assert_no_trouble();
    }
}

#[test]
fn deadlines_that_passed_in_the_meantime_take_effect() {
    for release in RELEASES {
        let (old, host) = open(release, "open", Deadlines::Passed);
        old.ends("upcoming", "broken").because("no such task");
        old.ends("stopping", "limited").because("token");
        old.ends("wait-pending", "limited").because("not yet");
        old.lookout.reaches(old.id("sent-taken"), "waiting").with("needs_person", true).because("started no turn");
        assert_continues(&old, &host, "wait-usage-limit", 1);
        assert_continues(&old, &host, "wait-retry", 1);
        assert_continues(&old, &host, "sent-retrying", 2);
        host.turn(&old.agent("lead")).has("not done");
        old.assert_no_trouble();
    }
}

#[test]
fn a_pause_is_lifted_only_by_those_who_could_before() {
    for release in RELEASES {
        let (old, host) = open(release, "open", Deadlines::Passed);
        let resume_as_agent = |case| old.lookout.run(&["resume", old.id(case), "--as", &old.agent(case).id]);
        resume_as_agent("paused-by-agent").ok();
        host.turn(&old.agent("paused-by-agent")).has("not done");
        for case in ["paused-by-person", "paused-for-person", "paused-for-and-by-person"] {
            resume_as_agent(case).refused().has("person");
            assert!(!host.has_work(&old.agent(case)));
            old.lookout.run(&["resume", old.id(case)]).ok();
            host.turn(&old.agent(case)).has("not done");
        }
        old.assert_no_trouble();
    }
}

#[test]
fn ended_goals_are_whole_and_their_news_and_notices_arrive() {
    for release in RELEASES {
        let (old, host) = open(release, "ended", Deadlines::Ahead);
        old.until_all_is_sent();
        old.assert_whole(&[]);

        let lead = Agent { id: "team:lead".into(), folder: old.scratch.path("lead") };
        let news = host.messages(&lead, "news");
        let news: Vec<Value> = news.iter().map(|news| json!([news["about"], news["status"], news["reply"]])).collect();
        let expected = json!([
            ["met-task", "met", "Fixed."],
            [null, "cleared", null],
            ["goalless-task", "completed", "Looked."],
            ["held-task", "met", "Held."],
        ]);
        assert_eq!(json!(news), expected);
        let notices = old.notices();
        let waiting = stored(release, "ended", "SELECT json FROM outbox WHERE json -> '$.body.notice' IS NOT NULL");
        assert_eq!(notices.len(), waiting.len());
        for then in waiting {
            // A notice's stored `kind` is the `event` that the command gets.
            let text = old.with_own_paths(&then.to_string()).replace(r#""kind":"#, r#""event":"#);
            let then: Value = serde_json::from_str(&text).unwrap();
            let notice = notices.iter().find(|notice| notice["id"] == then["id"]).expect("the same id");
            super::assert_holds(notice, &then["body"]["notice"], "a notice");
        }
    }
}

#[test]
fn ended_goals_that_could_be_resumed_still_can() {
    for release in RELEASES {
        let (old, host) = open(release, "ended", Deadlines::Ahead);
        for case in ["blocked-by-report", "blocked-by-judge", "stuck", "broken"] {
            old.lookout.run(&["resume", old.id(case)]).ok();
            host.turn(&old.agent(case)).has(case);
        }
        old.lookout.run(&["resume", old.id("limited")]).refused().has("--max-turns");
        old.finish_work("limited");
        // Its two seconds are too few for a busy machine.
        old.lookout.run(&["edit", old.id("limited"), "--check-timeout", "1m"]).ok();
        old.lookout.run(&["resume", old.id("limited"), "--reset-budget"]).ok();
        old.ends("limited", "met");
        for case in ["met-task", "replaced", "cleared", "deleted"] {
            old.lookout.run(&["resume", old.id(case)]).refused();
        }
        old.assert_no_trouble();
    }
}

/// Runs Gemini CLI's hook, and gives its output.
fn hook(old: &Restored, session: &str, event: &str) -> Value {
    let folder = old.agent(session).folder;
    let input = json!({
        "hook_event_name": event, "session_id": session, "cwd": folder,
        "transcript_path": folder.join("transcript.jsonl"), "prompt_response": "Done.",
    });
    Process::with_input(&mut old.lookout.command(&["hook", "--host", "gemini"]), &input.to_string())
        .finish()
        .ok()
        .json()
}

/// Asks again for the answer to a stored stop, as the hook of 0.1 that made it does. `record` is where its id is.
fn ask_again(old: &Restored, session: &str, record: &str) -> Socket {
    let id = stored(
        old.release,
        "hooks",
        &format!("SELECT json -> '$.{record}.stop' FROM agents WHERE id = 'gemini:{session}'"),
    );
    let request = json!({
        "identity": {"claim": {"id": old.agent(session).id}, "folder": "/"},
        "command": {"stop": {"stop": {"id": id[0], "turn": "", "reply": "Done?"}, "log": null}},
    });
    Socket::ask(&old.lookout, &request.to_string())
}

#[test]
fn a_held_stop_is_answered_and_counts_once() {
    for release in RELEASES {
        let (old, _) = open(release, "hooks", Deadlines::Ahead);
        old.assert_whole(&["held"]);
        assert_eq!(old.lookout.sees("gemini:held")["state"], "held");
        let mut held = ask_again(&old, "held", "hold");
        std::fs::remove_file(old.agent("held").folder.join("hold")).unwrap();
        held.read()["Ok"].as_str().unwrap().has("not done");
        old.show("held").with("turns", 1).with("tokens", TOKENS_PER_CALL);
        old.assert_no_trouble();
    }
}

#[test]
fn an_answer_that_a_hook_missed_is_given_again_and_usage_counts_on_from_the_cursor() {
    for release in RELEASES {
        let (old, _) = open(release, "hooks", Deadlines::Ahead);
        let text =
            stored(release, "hooks", "SELECT json -> '$.answered.text' FROM agents WHERE id = 'gemini:answered'")
                .remove(0);
        let text = text.as_str().unwrap().replace("/scratch/", old.scratch.path("").to_str().unwrap());
        assert_eq!(ask_again(&old, "answered", "answered").read()["Ok"], text);

        let call = json!({"type": "gemini", "id": "second", "tokens": {"input": 5}});
        append(old.agent("answered").folder.join("transcript.jsonl"), format!("{call}\n"));
        old.finish_work("answered");
        assert_eq!(
            hook(&old, "answered", "AfterAgent"),
            json!({"systemMessage": "lookout: g1 is met: its check exits 0."})
        );
        old.ends("answered", "met").with("turns", 2).with("tokens", TOKENS_PER_CALL + 5);
        old.assert_no_trouble();
    }
}

#[test]
fn sessions_that_wait_for_a_person_go_on_when_one_acts() {
    for release in RELEASES {
        let (old, _) = open(release, "hooks", Deadlines::Passed);
        hook(&old, "wait-next-turn", "BeforeAgent");
        old.lookout.run(&["resume", old.id("paused-for-approval"), "--as", "gemini:paused-for-approval"]).refused();
        old.lookout.run(&["resume", old.id("paused-for-approval")]).ok();
        for case in ["wait-next-turn", "paused-for-approval"] {
            hook(&old, case, "AfterAgent")["reason"].as_str().unwrap().has("not done");
        }
        old.assert_no_trouble();
    }
}

#[test]
fn the_evidence_of_version_0_2_is_whole_and_can_be_acted_on() {
    assert_eq!(stored("0.2", "evidence", "SELECT format('%d', user_version) FROM pragma_user_version"), [3]);
    assert_eq!(
        stored("0.2", "evidence", "SELECT json -> '$.name' FROM idle_agents ORDER BY id"),
        ["refuted", "scored"]
    );
    let (old, host) = open("0.2", "evidence", Deadlines::Ahead);
    old.assert_whole(&[]);

    let (scored, agent) = (old.id("scored"), old.agent("scored"));
    old.lookout.run(&["diff", scored, "--turn", "2"]).ok().stdout.has("-5\n+7");
    // The state that the restore replaced is found. A snapshot names its folder, and this copy of it is elsewhere.
    old.lookout.run(&["restore", scored, "undo"]).refused().has("was recorded in");
    old.lookout.run(&["resume", scored, "--reset-budget"]).ok();
    host.shell(&agent, "echo 1 >size");
    host.reply(&agent, "Done.");
    old.ends("scored", "met").with("best_turn", 3);

    old.lookout.goal(&["accept", old.id("refuted")]).with("status", "met").warnings().has("test_two");

    let mut run = old.lookout.command(&["run", "interrupted", "--check", "test -f done", "--exec", "touch done"]);
    Process::start(run.current_dir(old.agent("interrupted").folder)).finish().ok().stderr.has("carries on");
    old.ends("interrupted", "met");
}
