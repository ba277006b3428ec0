//! Sends messages as synthetic input. OpenCode drops an id that it has seen, so a repeat is safe.

use std::rc::Rc;

use lookout_core::{Body, News};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{
    ID_PREFIX, OpenCode,
    api::{Api, Error},
    info::Info,
    session::Need,
    transcript,
};
use crate::driver::{Attempt, Undelivered};

impl OpenCode {
    pub(super) async fn deliver(self: &Rc<Self>, attempt: Attempt<'_>) -> Result<(), Undelivered> {
        let session = attempt.message.agent.local();
        // A withdrawal must not overtake the message that it takes back.
        let _in_order = self.sending.lock().await;
        let api = self.api().await?;
        if !self.sessions.contains(session) {
            self.adopt(session).await?;
        }
        match &attempt.message.body {
            Body::Continue { text } => {
                // Queued, so that a person's turn that has just begun is not steered.
                let description = "lookout: the goal is not met yet";
                submit(&api, attempt, json!({"text": text, "description": description, "delivery": "queue"})).await
            }
            Body::News(news) => {
                // The task's own answer follows and wakes the lead, which then reads both in one model call.
                let answer_follows = self.answer_follows(&api, news);
                let text = news.prompt(answer_follows);
                let description = format!("lookout {}", news.line);
                submit(&api, attempt, json!({"text": text, "description": description, "resume": !answer_follows}))
                    .await
            }
            Body::Withdraw { message } => {
                match api.delete(&["api", "session", session, "inbox", &[ID_PREFIX, message].concat()]).await {
                    Err(away @ Error::Away(_)) => Err(away.into()),
                    // A refusal means that it has been read.
                    _ => Ok(()),
                }
            }
            Body::Interrupt { turn } => {
                // OpenCode interrupts whichever turn is running.
                self.hint(session, Need::Transcript);
                self.read_hinted().await;
                let running = self.sessions.with(session, |session| session.cursor.turn.clone()).flatten();
                if running.is_some_and(|running| running.id == *turn) && !attempt.permit.is_revoked() {
                    api.post::<IgnoredAny>(&["api", "session", session, "interrupt"], &[], &json!({})).await?;
                }
                Ok(())
            }
            Body::Notice(_) => Ok(()),
        }
    }

    /// OpenCode tells a lead of its task's first ending only, and not of a turn that died with an earlier server.
    fn answer_follows(&self, api: &Api, news: &News) -> bool {
        let Some(task) = &news.about else { return false };
        self.sessions.is(task.local(), |task| {
            let held = task.cursor.turn.as_ref().filter(|turn| news.released_turn.as_ref() == Some(&turn.id));
            held.is_some_and(|turn| !turn.is_lookouts && turn.server == api.pid)
                && task.info.as_ref().is_some_and(|info| info.time.idle.is_none())
        })
    }
}

async fn submit(api: &Api, attempt: Attempt<'_>, mut input: Value) -> Result<(), Undelivered> {
    let (session, id) = (attempt.message.agent.local(), [ID_PREFIX, &attempt.message.id].concat());
    // A repeat adds nothing, but would wake the session for an empty turn.
    if (attempt.in_doubt || attempt.is_retry) && transcript::has_message(api, session, &id).await? {
        return Ok(());
    }
    // Asking first also keeps a message out of the socket of a hung server, where no pause could reach it.
    if Info::of(api, session).await?.revert.is_some() {
        return Err(Undelivered::Later("an undo is pending in OpenCode; redo it, or send a prompt".into()));
    }
    input["id"] = id.into();
    input["metadata"] = json!({"lookout": attempt.message.goal});
    if let Some(_writing) = attempt.permit.begin_write() {
        api.post::<IgnoredAny>(&["api", "session", session, "synthetic"], &[], &input).await?;
    }
    Ok(())
}
