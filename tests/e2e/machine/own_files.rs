//! The service's own files are deleted, or put back from a backup.

use std::fs;

use lookout_tests::{Host, Text, wait_until};

use super::W;

#[test]
fn a_service_whose_state_folder_has_gone_exits_and_starts_no_turn() {
    let w = W::start();
    w.set_and_reach_check(&[]);
    fs::rename(&w.lookout.home, w.scratch.short_path("moved")).unwrap();
    w.gate.exit(1, 1);
    w.lookout.exited().refused().has("store.sqlite was deleted or replaced");
    assert!(!w.host.has_work(&w.agent));
}

#[test]
fn a_deleted_socket_and_lock_are_made_again() {
    let w = W::start();
    let goal = w.set_busy(&["--check", "false"]);
    fs::remove_file(w.lookout.home.join("locks/service")).unwrap();
    fs::remove_file(w.lookout.home.join("control.sock")).unwrap();
    wait_until("the service to answer", || w.lookout.run(&["pause", &goal]).status.success());
    w.lookout.run(&["serve"]).refused().has("already running");
}

#[test]
fn a_store_from_a_backup_repeats_no_message_id() {
    let w = W::start();
    let other = w.another_agent("other");
    let (store, backup) = (w.lookout.home.join("store.sqlite"), w.scratch.path("backup"));
    w.lookout.stop();
    fs::copy(&store, &backup).unwrap();
    let mut ids = Vec::new();
    for agent in [&w.agent, &other] {
        fs::copy(&backup, &store).unwrap();
        w.lookout.start();
        w.set_on(agent, &["--check", "false"]).with("id", "g1");
        w.host.turn(agent);
        ids.push(w.host.messages(agent, "continue")[0]["id"].clone());
        w.lookout.stop();
    }
    assert_ne!(ids[0], ids[1]);
}
