//! `lookout setup`: has a host start lookout's hook and tools, and records the environment for agents' checks.

use std::fs;

use lookout_hosts::{
    registry,
    setup::{Action, Changes, Invocation, SettingsFile},
};
use lookout_protocol::{Client, Error, Home, Result, client, request::Command, view::StatusView};
use lookout_service::Config;

/// Returns what changed, a line each.
pub(crate) fn run(client: &Client, asked: &str, dry_run: bool, remove: bool) -> Result<Vec<String>> {
    let (name, changes) = change_host(&client.home, asked, Action { remove, dry_run })?;
    record_environment(client, &name, changes.lines, dry_run, remove)
}

/// Whether a set-up would leave the host's files as they are.
pub(crate) fn is_current(home: &Home, host: &str) -> Result<bool> {
    let (_, changes) = change_host(home, host, Action { remove: false, dry_run: true })?;
    Ok(!changes.any)
}

/// Returns the host's name too.
fn change_host(home: &Home, asked: &str, action: Action) -> Result<(String, Changes)> {
    let config = Config::load(&home.config)?;
    let (program, options) = home.program()?;
    let invocation = |host: &str| Invocation { program, options, host: host.into() };
    if !config.hosts.contains_key(asked)
        && let Some(kind) = registry::thin_kind(asked)
    {
        return Ok((asked.into(), kind.set_up(&invocation(asked), action)?));
    }
    let of_kind: Vec<_> = config.hosts.iter().filter(|(_, host)| host.kind() == asked).collect();
    let (name, host) = match (config.hosts.get_key_value(asked), &of_kind[..]) {
        (Some(host), _) | (None, &[host]) => host,
        _ => {
            let thin = registry::thin_kinds().filter(|kind| kind.has_setup());
            let mut names: Vec<&str> = config.hosts.keys().map(String::as_str).collect();
            names.extend(thin.map(|kind| kind.name()));
            return Err(Error::Usage(format!(
                "`{asked}` does not name one host; give one of: {}, or add it to {}",
                names.join(", "),
                home.config.display()
            )));
        }
    };
    Ok((name.clone(), host.set_up(&invocation(name), action).map_err(Error::Failed)?))
}

fn record_environment(
    client: &Client,
    host: &str,
    mut changes: Vec<String>,
    dry_run: bool,
    remove: bool,
) -> Result<Vec<String>> {
    let home = &client.home;
    let path = home.recorded_environment(host);
    if remove {
        if path.exists() {
            if !dry_run {
                fs::remove_file(&path).map_err(Error::cannot(format_args!("remove {}", path.display())))?;
            }
            changes.push(format!("{} the recorded environment.", if dry_run { "Would remove" } else { "Removed" }));
        }
        return Ok(changes);
    }
    let environment =
        serde_json::to_string(&client::environment(&[])).map_err(Error::cannot("record the environment"))?;
    let mut file = SettingsFile::read(&path).map_err(Error::Failed)?;
    if file.original() != Some(&environment) {
        if !dry_run {
            home.create()?;
            file.write(Some(&environment)).map_err(Error::Failed)?;
        }
        let verb = if dry_run { "Would record" } else { "Recorded" };
        changes.push(format!("{verb} this shell's environment, without secrets, for the checks that agents set."));
    }
    if client.ask::<StatusView>(Command::Status).is_err() {
        changes.push(format!("The service is not running; start it with `lookout serve{}`.", home.flag()));
    }
    Ok(changes)
}
