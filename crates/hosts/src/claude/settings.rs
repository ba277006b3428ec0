//! Claude Code's settings: what lookout puts there, and what there keeps its hooks from running.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    kind::Obstacle,
    thin::{
        self,
        hook_settings::{HookSettings, Variable, setting},
    },
};

/// A version that does not know an event skips the whole file, so the recent `Interrupt` is not among these.
pub(super) const HOOKS: HookSettings = HookSettings {
    events: &["SessionStart", "SessionEnd", "UserPromptSubmit", "PreToolUse", "StopFailure"],
    stop_event: "Stop",
    timeout_units_per_second: 1,
    variable: Some(Variable {
        name: "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP",
        value: "0",
        effect: "lifts the limit of 8 continuations in a row for all of your stop hooks, and not only for lookout's",
    }),
};

/// Where an administrator's settings are.
const MANAGED_FOLDER: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };
const DISABLE_ALL: &str = "disableAllHooks";
const MANAGED_ONLY: &str = "allowManagedHooksOnly";

pub(super) fn user_file() -> PathBuf {
    thin::settings_folder("CLAUDE_CONFIG_DIR", ".claude").join("settings.json")
}

/// Those of the user, of an administrator, and of the project in the current folder.
pub(super) fn obstacles() -> Vec<Obstacle> {
    let project = std::env::current_dir().unwrap_or_default().join(".claude");
    let own = [user_file(), project.join("settings.json"), project.join("settings.local.json")];
    obstacles_in(&own, Path::new(MANAGED_FOLDER))
}

/// Of `own`, a later file overrides an earlier one. An administrator's override them all.
fn obstacles_in(own: &[PathBuf], managed_folder: &Path) -> Vec<Obstacle> {
    let drop_ins = fs::read_dir(managed_folder.join("managed-settings.d")).into_iter().flatten().flatten();
    let mut managed: Vec<PathBuf> = drop_ins.map(|entry| entry.path()).collect();
    managed.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    managed.sort();
    managed.insert(0, managed_folder.join("managed-settings.json"));

    let mut found = Vec::new();
    for (key, files) in [(DISABLE_ALL, [own, &managed].concat()), (MANAGED_ONLY, managed.clone())] {
        let last_word = files.iter().rev().find_map(|file| Some((file, setting(file, &format!("/{key}"))?.as_bool()?)));
        let Some((file, true)) = last_word else { continue };
        let fix = if managed.contains(file) {
            format!("ask your administrator to remove `{key}`, or use `lookout run --exec 'claude -p'`")
        } else {
            format!("remove `{key}` from that file")
        };
        found.push(Obstacle {
            detail: format!("`{key}` in {} keeps lookout's hooks from running", file.display()),
            fix,
        });
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_with_the_last_word_decides() {
        let folder = tempfile::tempdir().unwrap();
        let own = ["user.json", "local.json"].map(|name| folder.path().join(name));
        let after_writing = |name: &str, text: &str| {
            fs::write(folder.path().join(name), text).unwrap();
            obstacles_in(&own, folder.path()).into_iter().map(|obstacle| obstacle.detail).collect::<String>()
        };
        assert!(after_writing("user.json", r#"{"disableAllHooks": true}"#).contains("user.json"));
        // Only an administrator can set the second key.
        assert_eq!(after_writing("local.json", r#"{"disableAllHooks": false, "allowManagedHooksOnly": true}"#), "");
        assert!(after_writing("managed-settings.json", r#"{"allowManagedHooksOnly": true}"#).contains(MANAGED_ONLY));
        fs::create_dir(folder.path().join("managed-settings.d")).unwrap();
        assert_eq!(after_writing("managed-settings.d/a.json", r#"{"allowManagedHooksOnly": false}"#), "");
    }
}
