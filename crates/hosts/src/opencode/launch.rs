//! Starts OpenCode's service and new sessions. It names no agent and no permissions, so the user's own apply.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use lookout_core::text;
use lookout_protocol::{client, run::Daemon};
use serde::Deserialize;
use serde_json::json;

use super::{
    Config,
    api::{Api, Data, Error},
    info::Info,
};
use crate::launch::{Created, Launcher, NewAgent, block_on};

/// OpenCode answers 503 while it loads a folder.
const FOLDER_LOADS_WITHIN: Duration = Duration::from_secs(60);
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(100);

#[derive(Deserialize)]
struct Model {
    id: String,
    #[serde(rename = "providerID")]
    provider: String,
}

impl Model {
    fn name(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }
}

impl Launcher for Config {
    fn daemon(&self) -> Result<Daemon, String> {
        let super::Server::Service(file) = &self.server else {
            return Err("lookout cannot start an OpenCode that the config gives by its `url`; start it first".into());
        };
        let program = which::which("opencode").map_err(|_| "`opencode` is not on the PATH; install OpenCode 2")?;
        let mut environment = client::whole_environment();
        if let Some(state) = file.ancestors().nth(2) {
            environment.insert("XDG_STATE_HOME".into(), state.to_string_lossy().into());
        }
        Ok(Daemon { program, arguments: vec!["serve".into(), "--service".into()], environment })
    }

    fn require_login(&self, agent: &NewAgent<'_>) -> Result<(), String> {
        block_on(async {
            let api = Api::connect(self).await.map_err(|error| error.to_string())?;
            let names: Vec<String> = models(&api, agent.folder).await?.iter().map(Model::name).collect();
            match agent.model {
                _ if names.is_empty() => Err("OpenCode has no model to use; log in with `opencode auth login`".into()),
                Some(wanted) if !names.iter().any(|name| name == wanted) => {
                    Err(format!("OpenCode has no model `{wanted}`; it has {}", text::some_of(&names)))
                }
                _ => Ok(()),
            }
        })
    }

    fn create_agent(&self, agent: &NewAgent<'_>) -> Result<Created, String> {
        // With a title, OpenCode spends no model call on making one up.
        let mut session = json!({"title": agent.name, "location": {"directory": agent.folder.to_string_lossy()}});
        if let Some((provider, id)) = agent.model.and_then(|model| model.split_once('/')) {
            session["model"] = json!({"providerID": provider, "id": id});
        }
        block_on(async {
            let api = Api::connect(self).await.map_err(|error| error.to_string())?;
            models(&api, agent.folder).await?;
            let created: Data<Info> =
                api.post(&["api", "session"], &[], &session).await.map_err(|error| error.to_string())?;
            Ok(Created { id: created.data.id, dropped: Arc::default() })
        })
    }

    fn command_to_open(&self, id: &str) -> String {
        format!("opencode --session {id}")
    }

    fn advice_on_approvals(&self) -> &'static str {
        "For unattended runs, change each `ask` among the permissions in opencode.json to `allow` or `deny`."
    }
}

/// The models that a session in this folder can use. It returns once OpenCode has loaded the folder.
async fn models(api: &Api, folder: &Path) -> Result<Vec<Model>, String> {
    let (folder, began) = (folder.to_string_lossy(), Instant::now());
    loop {
        match api.get::<Data<Vec<Model>>>(&["api", "model"], &[("location[directory]", &folder)]).await {
            Err(Error::Away(_)) if began.elapsed() < FOLDER_LOADS_WITHIN => tokio::time::sleep(ASK_AGAIN_AFTER).await,
            answer => return answer.map(|models| models.data).map_err(|error| error.to_string()),
        }
    }
}
