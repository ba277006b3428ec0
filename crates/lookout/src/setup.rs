//! `lookout setup`: has a host start lookout's hook and tools, and records the environment for agents' checks.

use std::{fs, io::Write, os::unix::fs::OpenOptionsExt, path::Path};

use lookout_hosts::{
    HostConfig,
    codex::setup::{self, Action, Invocation},
};

use crate::{
    client::{self, Client},
    config::Config,
    error::{Error, Result},
    protocol::Command,
    view::StatusView,
};

/// Returns what changed, a line each.
pub(crate) fn run(client: &Client, asked: &str, dry_run: bool, remove: bool) -> Result<Vec<String>> {
    let home = &client.home;
    let config = Config::load(&home.config)?;
    let of_kind: Vec<_> = config.hosts.iter().filter(|(_, host)| host.kind() == asked).collect();
    let (name, host) = match (config.hosts.get_key_value(asked), &of_kind[..]) {
        (Some(host), _) | (None, &[host]) => host,
        _ => {
            let names: Vec<&str> = config.hosts.keys().map(String::as_str).collect();
            return Err(Error::Usage(format!(
                "`{asked}` does not name one host; give one of: {}, or add it to {}",
                names.join(", "),
                home.config.display()
            )));
        }
    };
    let mut changes = match host {
        HostConfig::Codex(codex) => {
            let program = std::env::current_exe().map_err(Error::cannot("find lookout's own path"))?;
            let lookout = Invocation { program, home: home.given.clone(), host: name.clone() };
            setup::run(codex, &lookout, Action { remove, dry_run }).map_err(Error::Failed)?
        }
        HostConfig::Agent(_) | HostConfig::Jsonl(_) => Vec::new(),
    };
    let path = home.recorded_environment(name);
    if remove {
        if path.exists() {
            if !dry_run {
                fs::remove_file(&path).map_err(Error::cannot(format_args!("remove {}", path.display())))?;
            }
            changes.push(format!("{} the recorded environment.", if dry_run { "Would remove" } else { "Removed" }));
        }
        return Ok(changes);
    }
    let environment = serde_json::to_vec(&client::environment(&[])).map_err(Error::cannot("record the environment"))?;
    if fs::read(&path).ok().as_ref() != Some(&environment) {
        if !dry_run {
            home.create()?;
            replace(&path, &environment).map_err(Error::cannot(format_args!("write {}", path.display())))?;
        }
        let verb = if dry_run { "Would record" } else { "Recorded" };
        changes.push(format!("{verb} this shell's environment, without secrets, for the checks that agents set."));
    }
    if client.ask::<StatusView>(Command::Status).is_err() {
        changes.push(format!("The service is not running; start it with `lookout serve{}`.", home.flag()));
    }
    Ok(changes)
}

fn replace(path: &Path, contents: &[u8]) -> std::io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = fs::OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(contents)?;
    file.sync_all()?;
    fs::rename(draft, path)
}
