//! Bad input gets an error that names the fix, and changes nothing.

use lookout_tests::{Process, Text, write};

use super::Project;

#[test]
fn bad_input_is_refused_before_anything_starts() {
    let project = Project::new();
    let many = "- [ ] a\n".repeat(1001);
    for (name, text) in [
        ("empty.md", "# Nothing\n"),
        ("bad.json", "[{"),
        ("syntax.md", "- [ ] a\n- [ ] b\n  check: `if`"),
        ("many.md", &many),
        ("large.md", &"x".repeat(1024 * 1024 + 1)),
        ("lookout.toml", "[goals.green]\ntext = 'x'"),
    ] {
        write(project.folder.join(name), text);
    }
    let before = project.shell("ls -lR");
    let refusals: [(&[&str], i32, &str); 13] = [
        (&["x"], 1, "install `codex` or `opencode`"),
        (&["x", "--agent", "vim"], 2, "choose `codex` or `opencode`"),
        (&["x", "--exec", "nonesuch -p"], 1, "`nonesuch` is not on the PATH"),
        (&["x", "--exec", "true", "--worktree"], 1, "--worktree needs a git repository"),
        (&["x", "--exec", "true", "--max-tokens", "1k"], 1, "use --max-turns or --max-time"),
        (&["x", "--exec", "true", "--judge"], 1, "judge"),
        (&["--goal", "gren", "--exec", "true"], 2, "has no [goals.gren]; it has green"),
        (&["--backlog", "none.md", "--exec", "true"], 2, "cannot read none.md"),
        (&["--backlog", "empty.md", "--exec", "true"], 2, "write one like `- [ ] What to do`"),
        (&["--backlog", "bad.json", "--exec", "true"], 2, "it is not JSON"),
        (&["--backlog", "syntax.md", "--exec", "true"], 2, "the item `b`: `if` has a syntax error"),
        (&["--backlog", "many.md", "--exec", "true"], 2, "over 1000 items"),
        (&["--backlog", "large.md", "--exec", "true"], 2, "1 MiB at most"),
    ];
    for (args, code, fix) in refusals {
        project.run(args).exits(code).stderr.has(fix);
    }
    let as_agent = Process::start(project.command(&["x", "--exec", "true"]).env("LOOKOUT_AGENT", "team:a1")).finish();
    as_agent.refused().has("only a person");
    assert_eq!(project.shell("ls -lR"), before);
    assert!(!project.lookout.home.join("store.sqlite").exists());
}

#[test]
fn set_takes_a_named_goal_too() {
    let w = lookout_tests::World::<lookout_tests::Jsonl>::start();
    write(w.agent.folder.join("lookout.toml"), "[goals.green]\ntext = 'it is done'\ncheck = 'false'\nconfirm = 2");
    let mut set = w.lookout.command(&["set", &w.agent.id, "--goal", "green", "--confirm", "3"]);
    Process::start(set.current_dir(&w.agent.folder)).finish().ok().stderr.has("From lookout.toml: false");
    assert_eq!(w.lookout.show("g1").with("done_when", "it is done")["limits"]["confirm"], 3);
}
