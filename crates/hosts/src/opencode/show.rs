//! Shows a line in OpenCode's interface, as input that wakes nobody. It waits in the session's inbox, where the person
//! sees it, and the model reads it only with that person's next prompt.

use lookout_protocol::client;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use super::{
    OpenCode,
    api::{Api, Error},
    info::Active,
};
use crate::announce::Shown;

/// Marks such input, which starts no turn.
pub(super) const SHOWN_ID_PREFIX: &str = "msg_shown-by-lookout-";

#[derive(Deserialize)]
struct Waiting {
    id: String,
}

impl OpenCode {
    pub(super) async fn show_line(&self, session: &str, line: &str) -> Result<Shown, Error> {
        let _in_order = self.sending.lock().await;
        let api = self.fresh_api().await?;
        if Active::now(&api).await?.has(session) {
            return Ok(Shown::Busy);
        }
        take_back(&api, session).await?;
        let id = format!("{SHOWN_ID_PREFIX}{}", client::unique_id());
        let input = json!({"id": id, "text": line, "description": line, "resume": false});
        api.post::<IgnoredAny>(&["api", "session", session, "synthetic"], &[], &input).await?;
        // A turn that began meanwhile would make one more model call for it.
        if Active::now(&api).await?.has(session) && take_back(&api, session).await? {
            return Ok(Shown::Busy);
        }
        Ok(Shown::Done)
    }
}

/// Removes the lines that still wait, and says whether there were any. They are out of date once the goal goes on.
pub(super) async fn take_back(api: &Api, session: &str) -> Result<bool, Error> {
    let inbox: Vec<Waiting> = api.of_session(session, &["inbox"]).await?;
    let mut any = false;
    for waiting in inbox.iter().filter(|waiting| waiting.id.starts_with(SHOWN_ID_PREFIX)) {
        match api.delete(&["api", "session", session, "inbox", &waiting.id]).await {
            Ok(_) => any = true,
            Err(away @ Error::Away(_)) => return Err(away),
            // A refusal means that it has been read.
            Err(_) => {}
        }
    }
    Ok(any)
}
