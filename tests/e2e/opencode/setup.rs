//! `lookout setup opencode`, and a plugin whose lookout is not there.

use std::fs;

use lookout_tests::{Host, Lookout, OpenCode, Scratch, Text, World, read, write};
use serde_json::json;

use super::set_up;

#[test]
fn setup_can_be_tried_repeated_and_undone() {
    let scratch = Scratch::default();
    let (plugin, lookout) = (OpenCode::install(&scratch, json!({})).plugin.clone(), Lookout::new(&scratch, ""));
    let setup = |flags: &[&str]| lookout.run(&[&["setup", "opencode"], flags].concat()).ok().stdout;
    setup(&["--dry-run"]).has("Would install");
    assert!(!plugin.parent().unwrap().exists());
    setup(&[]).has("Installed");
    let installed = read(&plugin);
    setup(&[]).has("up to date");
    write(&plugin, format!("{installed}// edited"));
    setup(&[]).has("Updated");
    setup(&["--remove", "--dry-run"]).has("Would remove");
    assert_eq!(read(&plugin), installed);
    setup(&["--remove"]).has("Removed the plugin");
    setup(&["--remove"]).has("no plugin");
    assert_eq!(fs::read_dir(plugin.parent().unwrap()).unwrap().count(), 0);
}

#[test]
fn a_plugin_that_someone_else_wrote_is_left_alone() {
    let scratch = Scratch::default();
    let (plugin, lookout) = (scratch.path("elsewhere/opencode/plugins/lookout.js"), Lookout::new(&scratch, ""));
    write(&plugin, "export default {}");
    for args in [&["setup", "opencode"][..], &["setup", "opencode", "--remove"]] {
        let mut setup = lookout.command(args);
        setup.env("XDG_CONFIG_HOME", scratch.path("elsewhere"));
        lookout_tests::Process::start(&mut setup).finish().refused().has("was not written by lookout");
    }
    assert_eq!(read(&plugin), "export default {}");
}

#[test]
fn the_tools_work_from_paths_with_spaces_and_quotes_and_a_lost_binary_fails_no_turn() {
    let scratch = Scratch::default();
    let opencode = OpenCode::start(&scratch);
    let mut lookout = Lookout::in_home(&scratch, "it's \"my\" home", &opencode.config());
    let program = scratch.folder("my $tools").join("look out");
    fs::hard_link(&lookout.program, &program).unwrap();
    let original = std::mem::replace(&mut lookout.program, program.clone());
    lookout.run(&["setup", "opencode"]).ok();
    lookout.program = original;
    let w = World::of(scratch, opencode, lookout);

    w.host.prompt(&w.agent, "set yourself a goal");
    w.host.call(&w.agent, "goal", json!({"action": "set", "done_when": "it is built"})).has("The goal is set");
    w.host.call(&w.agent, "goal_report", json!({"status": "done", "note": "built"})).has("ends as met");
    w.reply("Built.");
    w.lookout.ends(&w.agent.id, "met").with("decided_by", "report");

    fs::remove_file(program).unwrap();
    w.host.prompt(&w.agent, "delegate");
    w.host.call(&w.agent, "goal", json!({"action": "list"})).has("Refused");
    let task = w.host.spawn(&w.agent, "fix", false);
    w.host.reply(&task, "Fixed.");
    assert_eq!(w.host.endings(&task), ["succeeded"]);
}

#[test]
fn with_the_service_down_the_tools_say_so_and_a_task_without_a_goal_is_not_held() {
    let w = set_up(json!({}));
    w.lookout.stop();
    w.host.prompt(&w.agent, "delegate");
    w.host.call(&w.agent, "goal", json!({"action": "list"})).has("Refused: the service is not running");
    let task = w.host.spawn(&w.agent, "fix", false);
    w.host.reply(&task, "Fixed.");
    w.host.model.news(&w.agent).has("Fixed.");
}
