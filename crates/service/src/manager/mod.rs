//! The user's service manager: systemd on Linux, and launchd on macOS. It has one lookout service, for one home.

mod launchd;
mod systemd;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use lookout_check::Cancel;
use lookout_protocol::Home;

/// Longer than a stop and a start together take.
const ANSWERS_WITHIN: Duration = Duration::from_secs(60);

/// What the service is started with.
pub struct Launch {
    pub words: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub log: PathBuf,
}

/// What a manager says of the service.
#[derive(Debug, PartialEq, Eq)]
pub enum State {
    /// It runs, or is starting or stopping in order. The count is of restarts after a failure.
    Running {
        restarts: u64,
    },
    Stopped,
    /// It has failed for this reason, and the manager keeps trying.
    Restarting(String),
    /// It has failed for this reason, and the manager has given up.
    Failed(String),
}

/// One service manager's way of doing it. An error is one line on the command that failed.
pub trait Manager {
    fn name(&self) -> &'static str;
    /// Where the unit or the launch agent is.
    fn file(&self) -> PathBuf;
    fn contents(&self, launch: &Launch) -> String;
    /// The value that these contents give to `--home`.
    fn home_option_in(&self, contents: &str) -> Option<String>;
    fn variable_in(&self, contents: &str, name: &str) -> Option<String>;

    /// Makes the manager take notice of the file. It fails where there is no manager to talk to.
    fn enable(&self) -> Result<(), String>;
    /// Stops the service, and keeps it from starting at the next login.
    fn disable(&self) -> Result<(), String>;
    /// Starts the service, unless it is running.
    fn start(&self) -> Result<(), String>;
    /// Starts the service as the file now says, and waits until it answers.
    fn restart(&self, home: &Home) -> Result<(), String>;
    /// An error means that the manager cannot be reached, or does not have the service.
    fn state(&self) -> Result<State, String>;

    /// The command that shows the service's log.
    fn log_command(&self, home: &Home) -> String;
    /// What a person should know after installing.
    fn advice(&self) -> &'static str;
}

pub fn of_this_system() -> &'static dyn Manager {
    if cfg!(target_os = "macos") { &launchd::Launchd } else { &systemd::Systemd }
}

/// The manager, if the service that is installed with it uses this home's store.
pub fn installed_for(home: &Home) -> Option<&'static dyn Manager> {
    let manager = of_this_system();
    // A file that this user cannot read is one that their manager cannot start.
    let contents = fs::read_to_string(manager.file()).ok()?;
    let state = state_folder_in(manager, &contents, &std::env::home_dir()?);
    let real = |folder: &Path| folder.canonicalize().unwrap_or_else(|_| folder.into());
    (real(&state) == real(&home.state)).then_some(manager)
}

fn state_folder_in(manager: &dyn Manager, contents: &str, users_home: &Path) -> PathBuf {
    if let Some(given) = manager.home_option_in(contents).or_else(|| manager.variable_in(contents, "LOOKOUT_HOME")) {
        return given.into();
    }
    let base = manager.variable_in(contents, "XDG_STATE_HOME").map(PathBuf::from).filter(|base| base.is_absolute());
    base.unwrap_or_else(|| users_home.join(".local/state")).join("lookout")
}

/// Runs one of a manager's own commands, and gives its output.
fn call(words: &[&str]) -> Result<String, String> {
    let line = shlex::try_join(words.iter().copied()).map_err(|error| error.to_string())?;
    let cancel = Cancel::new().map_err(|error| format!("`{line}` cannot run: {error}"))?;
    lookout_check::feed(&line, Vec::new(), ANSWERS_WITHIN, &cancel).map_err(|why| format!("`{line}` failed: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_state_folder_is_read_back_from_what_each_manager_writes() {
        let odd = "/50% of $HOME/\"a\" 'b' \\x0a <c> &amp; é\nExecStart=/bin/false";
        for manager in [&systemd::Systemd as &dyn Manager, &launchd::Launchd] {
            let state_of = |options: &[&str], variables: &[(&str, &str)]| {
                let launch = Launch {
                    words: ["/bin/lookout", "serve"].iter().chain(options).map(|word| word.to_string()).collect(),
                    variables: variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
                    log: "/log".into(),
                };
                state_folder_in(manager, &manager.contents(&launch), Path::new("/user"))
            };
            assert_eq!(state_of(&[], &[("TZ", "XDG_STATE_HOME=/x")]), Path::new("/user/.local/state/lookout"));
            assert_eq!(state_of(&[], &[("XDG_STATE_HOME", odd)]), Path::new(odd).join("lookout"));
            assert_eq!(state_of(&["--home", odd], &[("XDG_STATE_HOME", "/x")]), Path::new(odd));
        }
    }
}
