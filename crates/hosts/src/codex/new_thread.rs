//! Starts a thread with the user's own sandbox, and without a change to their settings.
//!
//! When a thread that may write starts in a folder on whose trust the user has not decided, Codex records that folder as
//! trusted. The repository's own `.codex/config.toml` then applies, and that can switch the sandbox off. So such a
//! thread starts read-only, and gets the user's sandbox afterwards.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::rpc::{Error, Rpc};

/// The result of `config/read`.
#[derive(Deserialize)]
struct ConfigRead {
    config: Settings,
}

#[derive(Deserialize)]
struct Settings {
    projects: Option<BTreeMap<PathBuf, Project>>,
    sandbox_mode: Option<IgnoredAny>,
    default_permissions: Option<String>,
}

#[derive(Deserialize)]
struct Project {
    trust_level: Option<IgnoredAny>,
}

/// The result of `thread/start`.
#[derive(Deserialize)]
pub(super) struct Started {
    pub thread: Thread,
    sandbox: Value,
}

#[derive(Deserialize)]
pub(super) struct Thread {
    pub id: String,
}

impl Started {
    pub(super) fn is_read_only(&self) -> bool {
        self.sandbox.get("type").is_some_and(|kind| kind == "readOnly")
    }
}

pub(super) async fn start(rpc: &Rpc, folder: &Path, model: Option<&str>) -> Result<Started, Error> {
    let cwd = folder.to_string_lossy();
    let ConfigRead { config } = rpc.call("config/read", json!({"cwd": cwd})).await?;
    let projects = config.projects.unwrap_or_default();
    let has_level = |folder: &Path| projects.get(folder).is_some_and(|project| project.trust_level.is_some());
    if has_level(folder) || main_repository(folder).is_some_and(|root| has_level(&root)) {
        return rpc.call("thread/start", json!({"cwd": cwd, "model": model})).await;
    }
    let started: Started =
        rpc.call("thread/start", json!({"cwd": cwd, "model": model, "sandbox": "read-only"})).await?;
    if config.sandbox_mode.is_none() && config.default_permissions.is_none() {
        return Ok(started);
    }
    // Only Codex can turn its settings into a sandbox. A thread that is never saved, and trusts nothing, shows that.
    let distrust = json!({"projects": {cwd.as_ref(): {"trust_level": "untrusted"}}});
    let example: Started = rpc.call("thread/start", json!({"cwd": cwd, "ephemeral": true, "config": distrust})).await?;
    rpc.call::<IgnoredAny>("thread/unsubscribe", json!({"threadId": example.thread.id})).await?;
    let update = match config.default_permissions {
        Some(name) => json!({"threadId": started.thread.id, "permissions": name}),
        None => json!({"threadId": started.thread.id, "sandboxPolicy": example.sandbox}),
    };
    rpc.call::<IgnoredAny>("thread/settings/update", update).await?;
    Ok(Started { sandbox: example.sandbox, ..started })
}

/// The folder whose trust covers this one. For a linked worktree, that is the repository that it was made from.
fn main_repository(folder: &Path) -> Option<PathBuf> {
    let root = folder.ancestors().find(|folder| folder.join(".git").exists())?;
    if !root.join(".git").is_file() {
        return Some(root.into());
    }
    let link = std::fs::read_to_string(root.join(".git")).ok()?;
    // It leads to `MAIN/.git/worktrees/NAME`.
    let own_git_folder = root.join(link.strip_prefix("gitdir:")?.trim());
    let worktrees = own_git_folder.parent().filter(|folder| folder.ends_with("worktrees"))?;
    Some(worktrees.parent()?.parent()?.into())
}
