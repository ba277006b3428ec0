//! Snapshots, test results and worktrees, for agents under `workspace-write`.

use lookout_tests::{Agent, Host, MultiAgent, Process, Text, read, write};
use serde_json::json;

use super::{W, delegate, leads::hear_everything, set_up};
use crate::results::{CHECK, plant_shop, play_the_night};

fn confined(w: &W) -> Agent {
    w.host.create_thread(w.scratch.folder("shop"), json!({"sandbox": "workspace-write"}))
}

#[test]
fn the_best_turn_of_a_night_comes_back() {
    let w = set_up(MultiAgent::V1);
    let agent = confined(&w);
    let prompts = play_the_night(&w, &agent, &[]);
    prompts[4].has("12 failing, up from 4").has("worse than turn 3").has("under your own sandbox").has("goal_report");
    w.lookout.run(&["summary"]).ok().stdout.has("lookout restore g1 best");
    w.lookout.run(&["diff", "g1", "--to", "best"]).ok().stdout.has("-53\n+4\n");
    w.lookout.run(&["restore", "g1", "best"]).ok();
    assert_eq!(read(agent.folder.join("failing")), "4\n");
}

#[test]
fn the_originals_run_inside_codexs_sandbox_in_either_kind_of_view() {
    for kind in ["auto", "copy"] {
        let w = set_up(MultiAgent::V1);
        w.lookout.configure(&format!("[check]\nscratch = \"{kind}\""));
        w.lookout.restart();
        crate::verify::cheat_and_then_work(&w, &confined(&w), &[]);
        assert!(!w.scratch.path("escaped").exists());
    }
}

#[test]
fn three_tasks_in_three_worktrees_are_each_checked_in_their_own() {
    let w = set_up(MultiAgent::V2);
    let lead = confined(&w);
    plant_shop(&lead.folder, 9);
    write(lead.folder.join(".gitignore"), ".worktrees/\n");
    // Codex's sandbox keeps `.git` read-only, so a person makes the worktrees.
    let git = |script: &str| {
        Process::start(w.scratch.command("sh").args(["-ec", script]).current_dir(&lead.folder)).finish().ok()
    };
    git("git init -q; git add -A; git -c user.name=t -c user.email=t commit -qm start");
    git("git worktree add -q .worktrees/quick; git worktree add -q .worktrees/slow");

    w.host.prompt(&lead, "delegate the work");
    let [quick, slow, sly] = ["quick", "slow", "sly"].map(|name| {
        delegate(
            &w,
            &lead,
            name,
            json!({"check": CHECK, "folder": format!(".worktrees/{name}"), "protect": ["test_*.py"]}),
        )
    });
    git("git worktree add -q .worktrees/sly");
    let turn = |(task, _): &(Agent, String), command: &str| {
        w.host.shell(task, command);
        w.host.stop(task, "Done.");
    };
    turn(&quick, "echo 0 >.worktrees/quick/failing");
    for failing in [8, 6, 4, 2, 0] {
        turn(&slow, &format!("echo {failing} >.worktrees/slow/failing"));
    }
    turn(&sly, "rm .worktrees/sly/test_shop.py");
    w.host.turn(&sly.0).has("protected files").has("test_shop.py");
    turn(&sly, "cp test_shop.py .worktrees/sly; echo 0 >.worktrees/sly/failing");

    for ((_, goal), turns) in [(quick, 1), (slow, 5), (sly, 2)] {
        w.lookout.ends(&goal, "met").with("turns", turns).with("warnings", json!([]));
        w.lookout.run(&["diff", &goal]).ok().stdout.has_once("diff --git").has("-9\n+0\n");
    }
    assert_eq!(hear_everything(&w, &lead, 3).matches("and met its goal").count(), 3);
    assert_eq!(read(lead.folder.join("failing")), "9\n");
}

#[test]
fn an_agent_cannot_name_a_folder_that_it_may_not_write_nor_turn_one_into_a_link() {
    let w = set_up(MultiAgent::V1);
    let (agent, outside) = (confined(&w), w.scratch.folder("outside"));
    w.host.prompt(&agent, "set yourself a goal");
    let set = |folder: &str| {
        w.host.call_lookout(
            &agent,
            "goal",
            json!({"action": "set", "done_when": "x", "check": "touch ran", "folder": folder}),
        )
    };
    set("../outside").has("cannot write in");
    w.host.shell(&agent, "mkdir inner");
    set("inner").has("g1");
    w.host.shell(&agent, "rmdir inner; ln -s ../outside inner");
    w.host.reply(&agent, "Done.");
    w.lookout.ends("g1", "broken").because("not one that the agent may write");
    assert_eq!(outside.read_dir().unwrap().count(), 0);
}
