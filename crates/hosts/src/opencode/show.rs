//! Shows a line in OpenCode's interface. As on Codex, it is sent as a shell command that is only a comment.
//!
//! OpenCode then leaves a notice of that command in the session's inbox, for the model. That is taken out again, so that
//! nothing of lookout's waits there after a pause.

use std::time::Duration;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    OpenCode,
    api::{Api, Error},
    info::{Active, Info},
};
use crate::announce::{self, Shown};

const NOTICE_COMES_WITHIN: Duration = Duration::from_secs(3);
const LOOK_FOR_NOTICE_EVERY: Duration = Duration::from_millis(20);
/// How the notice quotes a command of lookout's.
const OWN_COMMAND: &str = "command=\"# lookout: ";

#[derive(Deserialize)]
struct Waiting {
    id: String,
    #[serde(default)]
    payload: Value,
}

impl Waiting {
    fn is_notice_of_own_command(&self) -> bool {
        let text = |pointer| self.payload.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        text("/metadata/source") == "shell" && text("/text").contains(OWN_COMMAND)
    }
}

impl OpenCode {
    pub(super) async fn show_line(&self, session: &str, line: &str) -> Result<Shown, Error> {
        let _in_order = self.sending.lock().await;
        let api = self.fresh_api().await?;
        // A command might make a pending undo permanent, as a prompt does.
        if Active::now(&api).await?.has(session) || Info::of(&api, session).await?.revert.is_some() {
            return Ok(Shown::Busy);
        }
        let command = json!({"command": announce::as_comment(line)});
        api.post::<IgnoredAny>(&["api", "session", session, "shell"], &[], &command).await?;
        // If a turn has begun meanwhile and has read the notice, that does no harm.
        let began = Instant::now();
        while !remove_notices(&api, session).await? && began.elapsed() < NOTICE_COMES_WITHIN {
            sleep(LOOK_FOR_NOTICE_EVERY).await;
        }
        Ok(Shown::Done)
    }
}

/// Says whether there were any.
async fn remove_notices(api: &Api, session: &str) -> Result<bool, Error> {
    let mut notices: Vec<Waiting> = api.of_session(session, &["inbox"]).await?;
    notices.retain(Waiting::is_notice_of_own_command);
    for notice in &notices {
        api.delete(&["api", "session", session, "inbox", &notice.id]).await?;
    }
    Ok(!notices.is_empty())
}
