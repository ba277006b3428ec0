use std::{fs, path::Path};

use super::{
    server::{Hook, Listing},
    *,
};

const SOURCE: &str = "/codex/config.toml";
const USERS_HOOK: &str = "[[hooks.Stop]]\n[[hooks.Stop.hooks]]\ntype = \"command\"\ncommand = \"notify\"\n";

fn lookout(program: &str) -> Invocation {
    Invocation { program: program.into(), options: Vec::new(), host: "codex".into() }
}

/// What Codex would list for this text. A hook's hash is its command.
fn listing(text: &str) -> Listing {
    let document: toml_edit::DocumentMut = text.trim_start_matches('\u{feff}').parse().unwrap();
    let mut hooks = Vec::new();
    for (event, name) in [("Stop", "stop"), ("SubagentStop", "subagent_stop")] {
        for (g, group) in (0..).map_while(|g: usize| Some((g, document["hooks"][event].get(g)?))) {
            for (h, hook) in (0..).map_while(|h: usize| Some((h, group["hooks"].get(h)?))) {
                let command = hook["command"].as_str().unwrap().to_owned();
                let key = format!("{SOURCE}:{name}:{g}:{h}");
                hooks.push(Hook { key, current_hash: format!("of {command}"), command: Some(command), enabled: true });
            }
        }
    }
    Listing { hooks, complaints: Vec::new() }
}

fn said(settings: &Settings) -> Vec<String> {
    settings.changes().iter().map(|change| change.words(false)).collect()
}

fn install(text: Option<&str>, lookout: &Invocation) -> Result<(String, Vec<String>), String> {
    let mut settings = Settings::new(text, Path::new(SOURCE))?;
    settings.install(lookout)?;
    settings.trust(&listing(&settings.text().unwrap()))?;
    Ok((settings.text().unwrap(), said(&settings)))
}

fn installed(text: &str) -> String {
    install(Some(text), &lookout("/bin/lookout")).unwrap().0
}

fn removed(text: &str) -> Option<String> {
    let mut settings = Settings::new(Some(text), Path::new(SOURCE)).unwrap();
    settings.remove().unwrap();
    settings.text()
}

fn trusted(position: &str, hash: &str) -> String {
    format!("[hooks.state.\"{SOURCE}:stop:{position}\"]\ntrusted_hash = \"{hash}\"\n")
}

#[test]
fn writes_the_server_the_hooks_and_their_trust() {
    let lookout = Invocation { options: vec!["--home".into(), "/my state".into()], ..lookout("/my bin/lookout") };
    let expected = r#"model = "m" # mine

[mcp_servers.lookout]
command = "/my bin/lookout"
args = ["--home", "/my state", "mcp", "--host", "codex"]
default_tools_approval_mode = "approve"
omit_tools_from = ["deferred"]
env_vars = ["CODEX_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME"]

[[hooks.Stop]]
[[hooks.Stop.hooks]]
type = "command"
command = "'/my bin/lookout' --home '/my state' hook --host codex || echo {}"
timeout = 604800

[[hooks.SubagentStop]]
[[hooks.SubagentStop.hooks]]
type = "command"
command = "'/my bin/lookout' --home '/my state' hook --host codex || echo {}"
timeout = 604800

[hooks.state."/codex/config.toml:stop:0:0"]
trusted_hash = "of '/my bin/lookout' --home '/my state' hook --host codex || echo {}"

[hooks.state."/codex/config.toml:subagent_stop:0:0"]
trusted_hash = "of '/my bin/lookout' --home '/my state' hook --host codex || echo {}"
"#;
    assert_eq!(install(Some("model = \"m\" # mine\n"), &lookout).unwrap().0, expected);
}

#[test]
fn repeating_changes_nothing_and_removing_restores_every_byte() {
    let with_trust = format!("{USERS_HOOK}\n{}\n[tui]\nx = 1\n# the end\n", trusted("0:0", "h"));
    for original in [
        "",
        "\n",
        "\u{feff}",
        "# only a comment",
        "model = 'm'",
        "model = 'm'\n\n\n",
        "\u{feff}model = 'm'\r\n\r\n[tui] # é\r\nx = 1\r\n",
        "a = 1\r\nb = 2\nc = '''\r\n\n'''",
        "features.a = true\nmodel = 'm'\nfeatures . b = false\n",
        "[mcp_servers]\n[hooks]\n[hooks.state]\n",
        "mcp_servers.other.command = 'x'\nhooks.state.k.enabled = false\n",
        "mcp_servers = { other = { command = 'x' } }\nhooks = {}\n",
        "mcp_servers = { other.command = 'x' }\nhooks = { state = { k = { enabled = false } } }\n",
        "[hooks]\nSubagentStop = []\nStop = [\n  { hooks = [{ type = 'command', command = 'x' }] }, # mine\n]\n",
        "[[hooks.Stop]]\nhooks = [{ type = 'command', command = 'other hook --host x' }]\n",
        &with_trust,
    ] {
        let lookout = lookout("/it's \"here\"/lookout-2");
        let (text, changes) = install(Some(original), &lookout).unwrap();
        assert_eq!(changes.len(), 5, "{original:?}: {changes:?}");
        assert_eq!(install(Some(&text), &lookout).unwrap(), (text.clone(), Vec::new()), "{original:?}");
        assert_eq!(removed(&text).as_deref(), Some(original), "{text}");
    }
}

#[test]
fn new_lines_end_as_the_files_own_do() {
    let text = installed("a = 1\r\n");
    assert_eq!(text.matches('\n').count(), text.matches("\r\n").count());
}

#[test]
fn a_created_file_goes_unless_it_holds_something_else() {
    let (text, _) = install(None, &lookout("/bin/lookout")).unwrap();
    assert_eq!(removed(&text), None);
    assert_eq!(removed(&format!("{text}\n[tui]\nx = 1\n")).as_deref(), Some("[tui]\nx = 1\n"));
}

#[test]
fn a_moved_program_is_updated_in_place_beside_the_users_additions() {
    let edited = |text: String| text.replace("\"XDG_CONFIG_HOME\"]", "\"XDG_CONFIG_HOME\", \"MINE\"] # why\nx = 1");
    let (text, changes) = install(Some(&edited(installed(USERS_HOOK))), &lookout("/opt/lookout")).unwrap();
    assert_eq!(text, edited(installed(USERS_HOOK)).replace("/bin/lookout", "/opt/lookout"));
    assert_eq!(changes[0], "updated the MCP server `lookout`");
    assert_eq!(changes[3..], ["trusted the Stop hook", "trusted the SubagentStop hook"]);
}

#[test]
fn entries_written_by_hand_are_completed_and_not_doubled() {
    let hook = USERS_HOOK.replace("notify", "lookout hook");
    let text = installed(&format!("[mcp_servers.lookout]\ncommand = 'lookout'\nargs = ['mcp']\n{hook}{hook}"));
    assert_eq!(text.matches("[[hooks.Stop]]").count(), 1);
    assert_eq!(text.matches("timeout = 604800").count(), 2);
    assert!(text.contains("omit_tools_from"), "{text}");
}

#[test]
fn the_users_hook_is_not_trusted_for_them() {
    assert!(!installed(USERS_HOOK).contains("of notify"));
}

#[test]
fn later_hooks_keep_their_trust_when_they_move_up() {
    let later = format!("{USERS_HOOK}{USERS_HOOK}");
    let text = format!("{}{later}{}{}", installed("a = 1\n"), trusted("1:0", "one"), trusted("2:0", "two"));
    assert_eq!(removed(&text).unwrap(), format!("a = 1\n{later}{}{}", trusted("0:0", "one"), trusted("1:0", "two")));
}

#[test]
fn a_hook_that_shares_lookouts_group_stays_and_keeps_its_trust() {
    let own = "[[hooks.Stop.hooks]]\ncommand = \"lookout hook\"\n";
    let theirs = "[[hooks.Stop.hooks]]\ncommand = \"notify\"\n";
    let text = format!("[[hooks.Stop]]\n{own}{theirs}{}{}", trusted("0:0", "ours"), trusted("0:1", "theirs"));
    assert_eq!(removed(&text).unwrap(), format!("[[hooks.Stop]]\n{theirs}{}", trusted("0:0", "theirs")));
}

#[test]
fn the_state_of_a_hook_that_is_gone_is_not_inherited() {
    assert!(!installed(&format!("{}enabled = false\n", trusted("0:0", "old"))).contains("enabled"));
}

#[test]
fn what_cannot_be_edited_is_refused_with_its_cause() {
    let foreign = "[mcp_servers.lookout]\nurl = 'http://localhost'\n";
    for (text, cause) in [
        ("a = 1\nb = \n", "not valid TOML (line 2"),
        (foreign, "another MCP server"),
        ("hooks = 'é'\n", "cannot edit `hooks`"),
        ("hooks = []\n", "cannot edit `hooks`"),
        ("[hooks.Stop]\n", "cannot edit `hooks.Stop`"),
    ] {
        let error = install(Some(text), &lookout("/bin/lookout")).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(removed(foreign).as_deref(), Some(foreign));
}

#[test]
fn a_dry_run_and_a_failure_leave_the_file_as_it_was() {
    let home = tempfile::tempdir().unwrap();
    let (path, lookout) = (home.path().join("config.toml"), lookout("/bin/lookout"));
    let config = Config { home: home.path().into(), program: Some("false".into()), shows_endings: false };
    let lines = run(&config, &lookout, Action { dry_run: true, remove: false }).unwrap().lines;
    assert!(lines[0].starts_with("Would change") && lines.len() == 6, "{lines:?}");
    assert!(run(&config, &lookout, Action::default()).unwrap_err().contains("ended without an answer"));
    assert!(!path.exists());
    fs::write(&path, "a = 1").unwrap();
    assert!(run(&config, &lookout, Action::default()).unwrap_err().ends_with("is as it was"));
    assert_eq!(fs::read_to_string(&path).unwrap(), "a = 1");
}
