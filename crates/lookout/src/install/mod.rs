//! `lookout service install|uninstall`: has the user's service manager run `lookout serve`.

mod launchd;
mod systemd;

use std::{fs, path::PathBuf, process::Command};

use lookout_protocol::{Client, Error, Result, request, view::StatusView};
use lookout_service::Config;

/// What the service needs of this shell: where the files are, and where the hosts' and the config's programs are.
const KEPT_VARIABLES: [&str; 4] = ["PATH", "CODEX_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"];

/// What the service is started with.
struct Launch {
    words: Vec<String>,
    variables: Vec<(&'static str, String)>,
    log: PathBuf,
}

/// One service manager's way of doing it.
struct Manager {
    file: PathBuf,
    contents: String,
    start: Vec<Vec<String>>,
    stop: Vec<String>,
    advice: String,
}

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(Into::into).collect()
}

fn call(words: &[String]) -> Result<(), String> {
    let output = Command::new(&words[0]).args(&words[1..]).output();
    match output.map_err(|error| format!("`{}` cannot run: {error}", words[0]))? {
        output if output.status.success() => Ok(()),
        output => Err(format!("`{}` failed: {}", words.join(" "), String::from_utf8_lossy(&output.stderr).trim())),
    }
}

/// Returns what it did, a line each.
pub(crate) fn run(client: &Client, install: bool) -> Result<Vec<String>> {
    let home = &client.home;
    let (program, options) = home.program()?;
    let launch = Launch {
        words: [program, "serve".into()].into_iter().chain(options).collect(),
        variables: KEPT_VARIABLES.into_iter().filter_map(|name| Some((name, std::env::var(name).ok()?))).collect(),
        log: home.service_log(),
    };
    let manager = if cfg!(target_os = "macos") { launchd::manager(&launch) } else { systemd::manager(&launch) };
    let file = manager.file.display();
    if !install {
        if !manager.file.exists() {
            return Ok(vec![format!("The service is not installed: there is no {file}.")]);
        }
        let stopped = call(&manager.stop)
            .map_or_else(|why| format!("It may still be running: {why}"), |()| "Stopped the service.".into());
        fs::remove_file(&manager.file).map_err(Error::cannot(format_args!("remove {file}")))?;
        return Ok(vec![stopped, format!("Removed {file}. Your goals stay in {}.", home.state.display())]);
    }
    Config::load(&home.config)?;
    if let Ok(running) = client.ask::<StatusView>(request::Command::Status)
        && !manager.file.exists()
    {
        return Err(Error::Failed(format!(
            "a service is running already; stop it with `kill {}`, which loses nothing, and try again",
            running.pid
        )));
    }
    home.create()?;
    let write = || {
        manager
            .file
            .parent()
            .map(fs::create_dir_all)
            .transpose()
            .and_then(|_| fs::write(&manager.file, &manager.contents))
    };
    write().map_err(Error::cannot(format_args!("write {file}")))?;
    manager.start.iter().try_for_each(|step| call(step)).map_err(|why| {
        Error::Failed(format!(
            "wrote {file}, but {why}. Without a service manager, run `lookout serve{}` yourself",
            home.flag()
        ))
    })?;
    Ok(vec![format!("Wrote {file}."), "Started the service. It starts again at each login.".into(), manager.advice])
}
