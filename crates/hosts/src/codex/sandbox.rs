//! A thread's folder and permissions: how to run a check under them, and how to resume a thread without widening them.

use std::path::PathBuf;

use lookout_check::Wrapper;
use lookout_core::{AgentSandbox, Event, Profile};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Config,
    rights::{self, Limits},
};
use crate::json::known_items;

/// A thread's folder and permissions. Its policy and its profile are kept whole, because they are handed back to Codex.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Settings {
    pub cwd: String,
    pub approval_policy: Value,
    pub profile: Value,
    pub profile_name: Option<String>,
}

/// Whether a permission profile confines the thread at all.
#[derive(Deserialize)]
struct ProfileKind {
    #[serde(rename = "type")]
    kind: String,
}

/// What a confining profile allows.
#[derive(Deserialize)]
struct Permissions {
    file_system: FileSystem,
    /// Only the word `enabled` allows it.
    #[serde(default)]
    network: Value,
}

#[derive(Deserialize)]
struct FileSystem {
    #[serde(deserialize_with = "known_items")]
    entries: Vec<FileEntry>,
}

#[derive(Deserialize)]
struct FileEntry {
    access: String,
    path: Place,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Place {
    Path { path: String },
    Special { value: SpecialPlace },
}

#[derive(Deserialize)]
struct SpecialPlace {
    kind: String,
}

impl Settings {
    fn profile_kind(&self) -> Option<String> {
        ProfileKind::deserialize(&self.profile).ok().map(|profile| profile.kind)
    }

    /// The config that recreates a `workspace-write` sandbox. `None` if the thread cannot write in its folder.
    fn workspace_write_config(&self) -> Option<Value> {
        let permissions = Permissions::deserialize(&self.profile).ok()?;
        let mut roots = Vec::new();
        let mut special = Vec::new();
        for entry in permissions.file_system.entries.into_iter().filter(|entry| entry.access == "write") {
            match entry.path {
                Place::Path { path } => roots.push(path),
                Place::Special { value } => special.push(value.kind),
            }
        }
        let can_write = |kind: &str| special.iter().any(|writable| writable == kind);
        if !roots.contains(&self.cwd) && !can_write("project_roots") {
            return None;
        }
        roots.retain(|root| *root != self.cwd);
        Some(json!({"sandbox_workspace_write": {
            "writable_roots": roots,
            "network_access": permissions.network == "enabled",
            "exclude_slash_tmp": !can_write("slash_tmp"),
            "exclude_tmpdir_env_var": !can_write("tmpdir"),
        }}))
    }

    /// The name of its permission profile, if that is one from a config.
    pub(super) fn own_profile(&self) -> Option<&str> {
        self.profile_name.as_deref().filter(|name| !rights::is_built_in(name))
    }

    pub(super) fn events(&self, limits: Limits) -> [Event; 2] {
        let mut for_checks = self.profile.clone();
        if limits.on_network
            && let Some(network) = for_checks.get_mut("network")
        {
            *network = json!("restricted");
        }
        let sandbox = match self.profile_kind().as_deref() {
            None => AgentSandbox::Unknown,
            Some("disabled") => AgentSandbox::None,
            Some(_) => AgentSandbox::Host(for_checks.to_string()),
        };
        let asks_first = self.approval_policy == "untrusted" || limits.on_commands;
        let profile = Profile { folder: Some(self.cwd.clone()), ..Profile::default() };
        [Event::Seen(Box::new(profile)), Event::Rights { sandbox, asks_first }]
    }
}

/// The parameters of a `thread/resume`. Left to itself, Codex gives a `workspace-write` thread the config's default.
pub(super) fn resume_parameters(thread: &str, settings: Option<&Settings>) -> Value {
    let mut parameters = json!({"threadId": thread, "excludeTurns": true, "sandbox": "read-only"});
    let Some(settings) = settings else { return parameters };
    if let Some(name) = &settings.profile_name {
        parameters["sandbox"] = Value::Null;
        parameters["permissions"] = json!(name);
    } else if settings.profile_kind().as_deref() == Some("disabled") {
        parameters["sandbox"] = json!("danger-full-access");
    } else if let Some(config) = settings.workspace_write_config() {
        parameters["sandbox"] = json!("workspace-write");
        parameters["config"] = config;
    }
    parameters["cwd"] = json!(settings.cwd);
    parameters["approvalPolicy"] = settings.approval_policy.clone();
    parameters
}

impl Config {
    /// `running` is the binary of the daemon, if one has been seen.
    pub(super) fn find_program(&self, running: Option<PathBuf>) -> Result<PathBuf, String> {
        let running = running.filter(|program| self.program.is_none() && program.is_file());
        let named = self.program.clone().unwrap_or_else(|| "codex".into());
        running.or_else(|| which::which(&named).ok()).ok_or_else(|| {
            format!(
                "cannot find the program `{}`; give its path as `program` of the host in config.toml",
                named.display()
            )
        })
    }
}

/// What a permission profile allows, in a few words.
pub(super) fn describe(profile: &str) -> String {
    let Ok(permissions) = serde_json::from_str::<Permissions>(profile) else { return "a Codex profile".into() };
    let can_write = permissions.file_system.entries.iter().any(|entry| entry.access == "write");
    let files = if can_write { "writes only in its workspace" } else { "read-only" };
    let network = if permissions.network == "enabled" { "with the network" } else { "no network" };
    format!("{files}, {network}")
}

pub(super) fn wrapper(
    config: &Config,
    running: Option<PathBuf>,
    profile: &str,
    folder: &str,
) -> Result<Wrapper, String> {
    let program = config.find_program(running)?;
    let profile: Value = serde_json::from_str(profile).map_err(|error| error.to_string())?;
    let cwd = url::Url::from_file_path(folder).map_err(|()| format!("{folder} is not an absolute path"))?;
    let state = json!({"permissionProfile": profile, "sandboxCwd": cwd.as_str()}).to_string();
    let argv = [&*program.to_string_lossy(), "sandbox", "--sandbox-state-json", &state, "--"].map(String::from).into();
    Ok(Wrapper::new(argv, [("CODEX_HOME", config.home.to_string_lossy().into())]))
}
