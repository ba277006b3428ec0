//! `lookout service install|uninstall`: has the user's service manager run `lookout serve`.

mod health;
mod variables;

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use lookout_protocol::{Client, Error, Home, Result, request::Command, view::StatusView};
use lookout_service::{
    Config, Store,
    manager::{self, Launch, Manager, State},
};

pub(crate) use health::fault;

/// Returns what it did, a line each.
pub(crate) fn run(client: &Client, is_install: bool) -> Result<Vec<String>> {
    let manager = manager::of_this_system();
    if is_install { install(manager, client) } else { uninstall(manager, &client.home) }
}

fn install(manager: &dyn Manager, client: &Client) -> Result<Vec<String>> {
    let home = &client.home;
    require_sound_files(home)?;
    let was_installed = manager::installed_for(home).is_some();
    let clients_service = clients_service(manager, client, was_installed)?;
    let (program, options) = home.program()?;
    let variables = variables::choose(std::env::vars_os());
    let launch = Launch {
        words: [program, "serve".into()].into_iter().chain(options).collect(),
        variables: variables.kept,
        log: home.service_log(),
    };

    home.create()?;
    let path = manager.file();
    let file = path.display();
    let mut changes = vec![format!("Wrote {file}.")];
    if path.exists() && !was_installed {
        changes.push("It replaces the service of another home, since only one can be installed.".into());
    }
    write_privately(&path, &manager.contents(&launch)).map_err(Error::cannot(format_args!("write {file}")))?;
    let names: Vec<&str> = launch.variables.keys().map(String::as_str).collect();
    changes.push(format!("It keeps these variables of this shell: {}.", names.join(", ")));
    changes.extend(variables.not_text.iter().map(|name| format!("It leaves out {name}, which is not plain text.")));

    manager.enable().map_err(|why| {
        let flag = home.flag();
        Error::Failed(format!("wrote {file}, but {why}. Without a service manager, run `lookout serve{flag}` yourself"))
    })?;
    // Only now that the manager is known to be there.
    if let Some(pid) = clients_service {
        take_over(client, pid)?;
        changes.push(format!("Stopped the service that a client had started (pid {pid}). Its goals carry on."));
    }
    let log = manager.log_command(home);
    manager.restart(home).map_err(|refusal| {
        let why = match manager.state() {
            Ok(State::Failed(why) | State::Restarting(why)) => why,
            _ => refusal,
        };
        Error::Failed(format!("wrote {file}, but the service does not start: {why}; see `{log}`"))
    })?;
    changes.push("Started the service. It starts again at each login.".into());
    changes.extend([manager.advice().into(), format!("Read its log with `{log}`.")]);
    Ok(changes)
}

/// The service would not start on a bad config or a damaged store.
fn require_sound_files(home: &Home) -> Result<()> {
    let config = Config::load(&home.config)?;
    match Store::open_to_read(&home.store()).and_then(|store| store.examine(&config.hosts)) {
        Err(fault) if !fault.is_about_access() => Err(fault.into()),
        // There may be no store yet.
        _ => Ok(()),
    }
}

/// The id of a running service that a client started. One that a person started is theirs to stop.
fn clients_service(manager: &dyn Manager, client: &Client, is_installed: bool) -> Result<Option<u32>> {
    let Ok(StatusView { pid, .. }) = client.ask(Command::Status) else { return Ok(None) };
    if lookout_service::was_started_by_client(&client.home) {
        return Ok(Some(pid));
    }
    if is_installed && matches!(manager.state(), Ok(State::Running { .. }) | Err(_)) {
        return Ok(None);
    }
    Err(Error::Failed(format!(
        "a service is running already; stop it with `kill {pid}`, which loses nothing, and try again"
    )))
}

fn take_over(client: &Client, pid: u32) -> Result<()> {
    // A client may have started the installed service by now, which then holds the store.
    match lookout_service::take_over(&client.home) {
        Err(error) if lookout_service::was_started_by_client(&client.home) => {
            Err(Error::Failed(format!("the service that a client started (pid {pid}) does not stop: {error}")))
        }
        _ => Ok(()),
    }
}

/// Only this user can read the file, at any time, because a proxy's URL may hold a password.
fn write_privately(path: &Path, contents: &str) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

fn uninstall(manager: &dyn Manager, home: &Home) -> Result<Vec<String>> {
    let path = manager.file();
    let file = path.display();
    if !path.exists() {
        return Ok(vec![format!("The service is not installed: there is no {file}.")]);
    }
    if home.given.is_some() && manager::installed_for(home).is_none() {
        return Err(Error::Failed(format!(
            "{file} is the service of another home, and stays; to remove it, leave out --home and LOOKOUT_HOME"
        )));
    }
    let stopped = match manager.disable() {
        Ok(()) => "Stopped the service.".into(),
        Err(why) => format!("It may still be running: {why}"),
    };
    fs::remove_file(&path).map_err(Error::cannot(format_args!("remove {file}")))?;
    Ok(vec![stopped, format!("Removed {file}. Your goals stay in {}.", home.state.display())])
}
