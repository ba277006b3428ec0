//! A bad config gets an error that names the cause and the fix.

use lookout_tests::{Lookout, Process, Scratch, Text};

#[track_caller]
fn complaint_about(config: &str) -> String {
    let complaint = Lookout::new(&Scratch::default(), config).run(&["serve"]).exits(2).stderr;
    complaint.has("config.toml");
    complaint
}

#[test]
fn an_unknown_key_gives_its_line_and_the_nearest_valid_key() {
    let complaint = complaint_about(&format!("{}[defaults]\nmax_turn = 5\n", "# note\n".repeat(40)));
    complaint.has("max_turns");
    assert!(complaint.contains(":42") || complaint.contains("line 42"), "{complaint}");
    complaint_about("[hosts.team]\nkind = \"jsonl\"\nevnts = \"e\"\ninbox = \"i\"\n").has("evnts").has("events");
}

#[test]
fn broken_toml_is_a_config_error() {
    complaint_about("[defaults\n");
}

#[test]
fn an_unknown_kind_of_host_names_the_known_ones() {
    complaint_about("[hosts.team]\nkind = \"jsnol\"\n").has("jsnol").has("jsonl");
}

#[test]
fn a_jsonl_host_needs_exactly_one_way_to_deliver() {
    let host = "[hosts.team]\nkind = \"jsonl\"\nevents = \"~/events\"\n";
    complaint_about(host).has("inbox").has("deliver");
    complaint_about(&format!("{host}inbox = \"~/inbox\"\ndeliver = \"cat\"\n")).has("inbox").has("deliver");
}

#[test]
fn a_bad_value_is_named() {
    complaint_about("[defaults]\nmax_time = \"soonish\"\n").has("soonish");
    complaint_about("[check]\nmax_parallel = 0\n").has("max_parallel");
    complaint_about("[judge]\nmodel = \"small\"\n").has("url").has("command");
}

#[test]
fn lookout_home_names_the_same_home_as_the_flag() {
    let scratch = Scratch::default();
    let lookout = Lookout::new(&scratch, "");
    lookout.start();
    Process::start(scratch.command(&lookout.program).arg("status").env("LOOKOUT_HOME", &lookout.home)).finish().ok();
}
