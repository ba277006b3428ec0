//! Where lookout keeps its files.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use etcetera::{BaseStrategy, base_strategy::Xdg};
use lookout_core::GoalId;

use crate::{
    error::{Error, Result},
    short_path,
};

const SOCKET: &str = "control.sock";
/// The shortest limit on a socket's address among the systems that lookout runs on.
const MAX_SOCKET_PATH_BYTES: usize = 100;
const STICKY: u32 = 0o1000;

/// The config file and the state folder of one service.
#[derive(Clone, Debug)]
pub struct Home {
    /// The folder that `--home` or `LOOKOUT_HOME` named.
    pub given: Option<PathBuf>,
    pub config: PathBuf,
    /// The socket is here too: hooks and tool servers get too little environment to find a runtime folder.
    pub state: PathBuf,
}

impl Home {
    pub fn new(given: Option<&Path>) -> Result<Self> {
        if let Some(given) = given {
            let state = std::path::absolute(given).map_err(|error| Error::Usage(format!("bad --home: {error}")))?;
            return Ok(Self { config: state.join("config.toml"), given: Some(state.clone()), state });
        }
        let xdg = Xdg::new().map_err(|_| Error::Usage("there is no home folder; set HOME or give --home".into()))?;
        let state = xdg.state_dir().unwrap_or_else(|| xdg.data_dir()).join("lookout");
        Ok(Self { given: None, config: xdg.config_dir().join("lookout/config.toml"), state })
    }

    /// Makes the state folder, for this user only. A folder that all users share, as `/tmp`, keeps its mode.
    pub fn create(&self) -> Result<()> {
        let create = || {
            for folder in [&self.state, &self.logs(), &self.state.join("locks")] {
                DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
                if fs::metadata(folder)?.permissions().mode() & STICKY == 0 {
                    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
                }
            }
            io::Result::Ok(())
        };
        create().map_err(Error::cannot(format_args!("create {}", self.state.display())))
    }

    pub fn store(&self) -> PathBuf {
        self.state.join("store.sqlite")
    }

    pub fn snapshots(&self) -> PathBuf {
        self.state.join("snapshots.sqlite")
    }

    /// The log of a service that a thin client or `lookout run` started.
    pub fn service_log(&self) -> PathBuf {
        self.state.join("service.log")
    }

    pub fn socket(&self) -> PathBuf {
        self.state.join(SOCKET)
    }

    /// Calls `open` with an address for the socket, which is a short way round if its path is too long to be one.
    pub fn with_socket<T>(&self, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let socket = self.socket();
        if socket.as_os_str().len() <= MAX_SOCKET_PATH_BYTES {
            return open(&socket);
        }
        short_path::to_folder(&self.state, |folder| open(&folder.join(SOCKET)))
    }

    pub fn goal_folder(&self, goal: GoalId) -> PathBuf {
        self.logs().join(goal.to_string())
    }

    /// The output of a goal's hidden checks. It is not in the goal's folder, which the agent is told of.
    pub fn hidden_log(&self, goal: GoalId) -> PathBuf {
        self.state.join("hidden").join(format!("{goal}.log"))
    }

    pub fn logs(&self) -> PathBuf {
        self.state.join("logs")
    }

    pub fn lock(&self, name: &str) -> PathBuf {
        self.state.join("locks").join(name)
    }

    /// Where `setup` records the environment for the checks of goals that this host's agents set.
    pub fn recorded_environment(&self, host: &str) -> PathBuf {
        self.state.join(format!("environment-{host}.json"))
    }

    /// This program, and the options with which it reaches the same service, for a file that starts it.
    pub fn program(&self) -> Result<(String, Vec<String>)> {
        let text = |path: &Path| {
            let not_text = || Error::Failed(format!("{} is not UTF-8; use another path", path.display()));
            path.to_str().map(String::from).ok_or_else(not_text)
        };
        let program = std::env::current_exe().map_err(Error::cannot("find lookout's own path"))?;
        let given = self.given.as_deref().map(text).transpose()?;
        Ok((text(&program)?, given.into_iter().flat_map(|home| ["--home".into(), home]).collect()))
    }

    /// The ` --home DIR` that another command needs to reach the same service.
    pub fn flag(&self) -> String {
        let quoted = self.given.as_ref().and_then(|home| shlex::try_quote(home.to_str()?).ok());
        quoted.map(|home| format!(" --home {home}")).unwrap_or_default()
    }
}
