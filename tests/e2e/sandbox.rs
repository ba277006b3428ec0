//! `--sandbox workspace`, which is lookout's own.

use lookout_tests::{Goal, Host, Jsonl, Server, Text, World};

type W = World<Jsonl>;

/// Sets a sandboxed goal, and says whether its check ran. On a kernel without Landlock, it asserts the refusal.
fn is_enforced(w: &W, check: &str) -> bool {
    let set = w.lookout.run(&["set", &w.agent.id, "it works", "--sandbox", "workspace", "--check", check]);
    if !set.status.success() {
        set.refused().has("Landlock");
        return false;
    }
    let decided = |goal: &Goal| goal["status"] == "broken" || !goal["last_check"].is_null();
    let goal = w.lookout.until("g1", "checked or broken", decided);
    if goal["status"] == "broken" {
        goal.0.to_string().has("Landlock");
    }
    goal["status"] != "broken"
}

#[test]
fn a_check_writes_only_in_the_folder_and_its_own_temporary_one_or_does_not_run() {
    let w = W::start();
    let check = "touch ../outside; touch inside; mktemp >/dev/null && touch made-temporary; false";
    let enforced = is_enforced(&w, check);
    assert!(!w.scratch.path("outside").exists());
    assert_eq!(w.agent.folder.join("inside").exists(), enforced);
    assert_eq!(w.agent.folder.join("made-temporary").exists(), enforced);
}

#[test]
fn a_check_has_no_network() {
    let (w, server) = (W::start(), Server::start());
    let port = server.url().rsplit(':').next().unwrap().trim_end_matches("/v1").to_string();
    let check = format!("bash -c ': </dev/tcp/127.0.0.1/{port}'; echo status=$?; false");
    if is_enforced(&w, &check) {
        w.turn().has("status=1").has("sandbox");
    }
    let unconfined = w.another_agent("unconfined");
    w.set_on(&unconfined, &["--check", &check]);
    w.host.turn(&unconfined).has("status=0");
}
