//! A thread's folder and permissions: how to run a check under them, and how to resume a thread without widening them.

use std::path::PathBuf;

use lookout_check::Wrapper;
use lookout_core::{AgentSandbox, Event, Profile};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Config;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Settings {
    cwd: String,
    approval_policy: Value,
    profile: Value,
    profile_name: Option<String>,
}

impl Settings {
    pub(super) fn read(record: &Value) -> Option<Self> {
        Some(Self {
            cwd: record["cwd"].as_str()?.into(),
            approval_policy: record["approval_policy"].clone(),
            profile: record["permission_profile"].clone(),
            profile_name: record["active_permission_profile"]["id"].as_str().map(Into::into),
        })
    }

    pub(super) fn events(&self) -> [Event; 2] {
        let sandbox = match self.profile["type"].as_str() {
            None => AgentSandbox::Unknown,
            Some("disabled") => AgentSandbox::None,
            Some(_) => AgentSandbox::Host(self.profile.to_string()),
        };
        let profile = Profile { folder: Some(self.cwd.clone()), ..Profile::default() };
        [Event::Seen(Box::new(profile)), Event::Rights { sandbox, asks_first: self.approval_policy == "untrusted" }]
    }
}

/// The parameters of a `thread/resume`. Left to itself, Codex gives a `workspace-write` thread the config's default.
pub(super) fn resume_parameters(thread: &str, settings: Option<&Settings>) -> Value {
    let mut parameters = json!({"threadId": thread, "excludeTurns": true, "sandbox": "read-only"});
    let Some(settings) = settings else { return parameters };
    let entries = settings.profile["file_system"]["entries"].as_array().into_iter().flatten();
    let writable: Vec<&Value> =
        entries.filter(|entry| entry["access"] == "write").map(|entry| &entry["path"]).collect();
    if let Some(name) = &settings.profile_name {
        parameters["sandbox"] = Value::Null;
        parameters["permissions"] = json!(name);
    } else if settings.profile["type"] == "disabled" {
        parameters["sandbox"] = json!("danger-full-access");
    } else if writable.iter().any(|path| path["path"] == settings.cwd || path["value"]["kind"] == "project_roots") {
        let roots: Vec<&str> =
            writable.iter().filter_map(|path| path["path"].as_str()).filter(|root| *root != settings.cwd).collect();
        let lacks = |kind: &str| !writable.iter().any(|path| path["value"]["kind"] == kind);
        parameters["sandbox"] = json!("workspace-write");
        parameters["config"] = json!({"sandbox_workspace_write": {
            "writable_roots": roots,
            "network_access": settings.profile["network"] == "enabled",
            "exclude_slash_tmp": lacks("slash_tmp"),
            "exclude_tmpdir_env_var": lacks("tmpdir"),
        }});
    }
    parameters["cwd"] = json!(settings.cwd);
    parameters["approvalPolicy"] = settings.approval_policy.clone();
    parameters
}

impl Config {
    /// `running` is the binary of the daemon, if one has been seen.
    pub(crate) fn find_program(&self, running: Option<PathBuf>) -> Result<PathBuf, String> {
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
