//! `doctor` tells how things stand in the service, whatever the shell that asks has.

use lookout_tests::{Lookout, Process, Scratch, Text, wait_until};
use nix::sys::signal::Signal;

use crate::operating::with_agents;

/// One line for each fault, from a shell that has these variables.
fn faults(lookout: &Lookout, variables: &[(&str, &str)]) -> String {
    let outcome = Process::start(lookout.command(&["doctor", "--json"]).envs(variables.iter().copied())).finish();
    let findings = outcome.json();
    let faults = findings.as_array().unwrap().iter().filter(|finding| finding["state"] == "fault");
    let lines: String =
        faults.map(|fault| format!("{} {} {}\n", fault["subject"], fault["detail"], fault["fix"])).collect();
    outcome.exits(i32::from(!lines.is_empty()));
    lines
}

#[test]
fn the_judge_is_asked_with_the_services_key() {
    let scratch = Scratch::default();
    let lookout = with_agents(&scratch);
    lookout.configure("[judge]\ncommand = 'test -n \"$JUDGE_KEY\" && echo verdict'");
    lookout.start();
    faults(&lookout, &[("JUDGE_KEY", "k")]).has("judge");
    lookout.stop();
    lookout.start_with(lookout.command(&["serve"]).env("JUDGE_KEY", "k"));
    assert_eq!(faults(&lookout, &[]), "");
}

#[test]
fn a_notify_command_that_cannot_start_is_a_fault_before_any_notice() {
    for (command, expected) in
        [("notify-sned hi", "`notify-sned`"), ("/no/such/script", "/no/such/script"), ("echo 'open", "syntax")]
    {
        let scratch = Scratch::default();
        let lookout = with_agents(&scratch);
        lookout.configure(&format!("[notify]\ncommand = {command:?}"));
        lookout.start();
        faults(&lookout, &[]).has("notify").has(expected);
    }
}

#[test]
fn a_notify_command_that_has_failed_is_a_fault() {
    let scratch = Scratch::default();
    let lookout = with_agents(&scratch);
    lookout.configure("[notify]\ncommand = 'echo no display >&2; false'");
    lookout.start();
    assert_eq!(faults(&lookout, &[]), "");
    lookout.run(&["set", "a1", "x"]).ok();
    lookout.run(&["clear", "g1"]).ok();
    wait_until("the fault", || faults(&lookout, &[]).contains("no display"));
}

#[test]
fn a_config_that_was_not_reloaded_is_a_fault_and_status_tells_of_a_refused_reload() {
    let scratch = Scratch::default();
    let lookout = with_agents(&scratch);
    lookout.start();
    lookout.configure("# Only a comment.");
    assert_eq!(faults(&lookout, &[]), "");
    lookout.configure("[defaults]\nmax_turns = 7");
    faults(&lookout, &[]).has("not reloaded").has(&format!("kill -HUP {}", lookout.pid()));
    lookout.signal(Signal::SIGHUP);
    wait_until("the reload", || faults(&lookout, &[]).is_empty());
    lookout.configure("max_turn = 9");
    lookout.signal(Signal::SIGHUP);
    wait_until("the refusal", || lookout.run(&["status"]).stdout.contains("did you mean `max_turns`"));
}
