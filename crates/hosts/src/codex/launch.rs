//! Starts Codex's daemon and new threads.

use std::{
    rc::Rc,
    sync::{Arc, mpsc},
};

use lookout_protocol::{client, run::Daemon};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use tokio::sync::Notify;

use super::{Config, new_thread, rpc::Rpc};
use crate::launch::{Created, Launcher, NewAgent, block_on};

/// The result of `account/read`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Login {
    account: Option<IgnoredAny>,
    requires_openai_auth: bool,
}

impl Launcher for Config {
    fn daemon(&self) -> Result<Daemon, String> {
        let program = self.find_program(None)?;
        if !self.home.is_dir() {
            return Err(format!("Codex has no folder {} yet; run `codex login` first", self.home.display()));
        }
        let mut environment = client::whole_environment();
        environment.insert("CODEX_HOME".into(), self.home.to_string_lossy().into());
        Ok(Daemon { program, arguments: ["app-server", "--listen", "unix://"].map(String::from).into(), environment })
    }

    fn require_login(&self, _agent: &NewAgent<'_>) -> Result<(), String> {
        block_on(async {
            let rpc = self.connect().await?;
            let login: Login = rpc.call("account/read", json!({})).await.map_err(|error| error.to_string())?;
            if login.requires_openai_auth && login.account.is_none() {
                return Err("Codex is not logged in; run `codex login`".into());
            }
            Ok(())
        })
    }

    /// Codex drops a thread that has had no turn a minute after its last client leaves. So a thread stays connected.
    fn create_agent(&self, agent: &NewAgent<'_>) -> Result<Created, String> {
        let (folder, model) = (agent.folder.to_owned(), agent.model.map(String::from));
        let (config, dropped) = (self.clone(), Arc::new(Notify::new()));
        let (until_dropped, (answer, answered)) = (dropped.clone(), mpsc::channel());
        let stay_connected = move || {
            let stayed = block_on(async {
                let rpc = config.connect().await?;
                let started =
                    new_thread::start(&rpc, &folder, model.as_deref()).await.map_err(|error| error.to_string())?;
                // The caller waits for this answer, so it is there to take it.
                let _ = answer.send(Ok(started));
                until_dropped.notified().await;
                Ok(())
            });
            if let Err(why) = stayed {
                let _ = answer.send(Err(why));
            }
        };
        std::thread::Builder::new().spawn(stay_connected).map_err(|error| error.to_string())?;
        let started = answered.recv().map_err(|error| error.to_string())??;
        let created = Created { id: started.thread.id.clone(), dropped };
        if started.is_read_only() {
            return Err(format!(
                "Codex gives this folder a read-only sandbox, so its agent could change nothing; open `codex` here \
                 and trust the folder, or put sandbox_mode = \"workspace-write\" in {}",
                self.home.join("config.toml").display()
            ));
        }
        Ok(created)
    }

    fn command_to_open(&self, id: &str) -> String {
        format!("codex resume {id}")
    }

    fn advice_on_approvals(&self) -> &'static str {
        "For unattended runs, put approval_policy = \"never\" in Codex's config.toml. Its sandbox still applies."
    }
}

impl Config {
    async fn connect(&self) -> Result<Rc<Rpc>, String> {
        Rpc::connect(&self.home, |_| {}).await.map_err(|error| error.to_string())
    }
}
