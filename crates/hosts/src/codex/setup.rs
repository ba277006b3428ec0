//! `lookout setup codex`: puts lookout's tools and stop hooks into Codex's `config.toml`, and takes them out again.

mod entries;
mod server;
mod splice;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use self::{entries::Settings, server::Server};
use super::Config;
use crate::{
    launch::block_on,
    setup::{Action, Changes, Invocation, SettingsFile},
};

/// It blocks, and must be called outside any async runtime.
pub(super) fn run(config: &Config, lookout: &Invocation, action: Action) -> Result<Changes, String> {
    // As Codex names it: links to its home are resolved, a link at the file itself is not.
    let mut file = SettingsFile::read(&resolved(&config.home).join("config.toml"))?;
    let done = change(config, lookout, action, &mut file);
    done.map_err(|cause| match file.restore() {
        Ok(()) => format!("{cause}; {} is as it was", file.path().display()),
        Err(also) => format!("{cause}; undoing the change failed too: {also}"),
    })
}

/// Resolves the links in as much of the path as exists.
fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let resolve = |existing: &Path| {
        let rest = path.strip_prefix(existing).ok()?;
        Some(existing.canonicalize().ok()?.components().chain(rest.components()).collect())
    };
    path.ancestors().find_map(resolve).unwrap_or(path)
}

fn change(config: &Config, lookout: &Invocation, action: Action, file: &mut SettingsFile) -> Result<Changes, String> {
    let mut settings = Settings::new(file.original(), file.path())?;
    if action.remove {
        settings.remove()?;
    } else {
        settings.install(lookout)?;
    }
    let notes = match action {
        Action { dry_run: true, remove: true } => Vec::new(),
        Action { dry_run: true, remove: false } => {
            // Codex is not asked, because starting it writes to its home.
            settings.foresee_trust();
            Vec::new()
        }
        Action { remove: true, .. } if settings.changes().is_empty() => Vec::new(),
        Action { remove: true, .. } => {
            file.write(settings.text().as_deref())?;
            block_on(async { Ok(reload_daemon(config).await) })?
        }
        Action { remove: false, .. } => block_on(write_and_trust(config, file, &mut settings))?,
    };
    let (path, changes) = (file.path().display(), settings.changes());
    let heading = match action {
        Action { remove: true, .. } if changes.is_empty() => format!("Nothing to remove: lookout is not in {path}."),
        _ if changes.is_empty() => format!("Nothing to change: lookout is already set up in {path}."),
        Action { dry_run: true, .. } => format!("Would change {path}:"),
        Action { dry_run: false, .. } => format!("Changed {path}:"),
    };
    let lines = changes.iter().map(|change| format!("  {}", change.words(action.dry_run)));
    Ok(Changes { any: !changes.is_empty(), lines: [heading].into_iter().chain(lines).chain(notes).collect() })
}

/// Only Codex can say what a hook's hash is, and only once the hook is in the file. Hence the two writes.
async fn write_and_trust(
    config: &Config,
    file: &mut SettingsFile,
    settings: &mut Settings,
) -> Result<Vec<String>, String> {
    file.write(settings.text().as_deref())?;
    let mut server = match Server::daemon(config).await? {
        Some(daemon) => daemon,
        None => Server::start(config).await?,
    };
    let trusted = trust(&mut server, file, settings).await;
    server.close().await;
    trusted
}

async fn trust(server: &mut Server, file: &mut SettingsFile, settings: &mut Settings) -> Result<Vec<String>, String> {
    let mut notes = settings.trust(&server.hooks(file.folder()).await?)?;
    file.write(settings.text().as_deref())?;
    if !settings.changes().is_empty() {
        notes.push(if server.is_daemon() {
            reloaded(server.reload().await)
        } else {
            "Codex reads this when it next starts.".into()
        });
    }
    Ok(notes)
}

async fn reload_daemon(config: &Config) -> Vec<String> {
    match Server::daemon(config).await {
        Ok(None) => Vec::new(),
        Ok(Some(mut daemon)) => {
            let outcome = daemon.reload().await;
            daemon.close().await;
            vec![reloaded(outcome)]
        }
        Err(cause) => vec![reloaded(Err(cause))],
    }
}

/// The file is right by now, so a daemon that does not reload is no reason to undo it.
fn reloaded(outcome: Result<(), String>) -> String {
    match outcome {
        Ok(()) => "Codex's running daemon has taken this up. A Codex outside the daemon needs a restart.".into(),
        Err(cause) => format!("Codex's running daemon has not taken this up: {cause}."),
    }
}
