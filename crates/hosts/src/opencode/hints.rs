//! OpenCode's event stream. It replays nothing and drops slow readers, so it only says which session to read again.

use std::{cell::Cell, io, pin::pin, rc::Rc, time::Duration};

use futures_util::{StreamExt, stream};
use serde::Deserialize;
use sse_stream::SseByteStream;
use tokio::time::{sleep, timeout};

use super::{OpenCode, session::Need};
use crate::{Backoff, json::or_default};

/// Three of the server's heartbeats.
const DEAD_AFTER: Duration = Duration::from_secs(45);
const RECONNECTS: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
/// A longer event ends the stream. Every session is read again on the next one, so nothing is lost.
const MAX_EVENT_BYTES: usize = 1024 * 1024;
/// These come many times a second, and are only signs of life.
const CHATTER: [&str; 5] = ["text.", "reasoning.", "tool.", "step.streamed", "usage."];

/// One event of the stream.
#[derive(Deserialize)]
struct Hint {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default, deserialize_with = "or_default")]
    data: About,
}

/// The sessions that an event names.
#[derive(Default, Deserialize)]
struct About {
    #[serde(rename = "sessionID")]
    session: Option<String>,
    #[serde(rename = "parentID")]
    lead: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    form: Option<Box<About>>,
}

impl OpenCode {
    /// Listens for as long as some session is followed.
    pub(super) async fn listen(self: Rc<Self>) {
        let mut backoff = RECONNECTS;
        loop {
            while self.sessions.is_empty() {
                self.adopted.notified().await;
            }
            if let Ok(api) = self.api().await
                && let Ok(response) = api.events().await
            {
                self.hint_all(Need::Settings);
                self.worth_a_retry.notify_waiters();
                self.read_stream(response).await;
                backoff.reset();
                self.hint_all(Need::Glance);
            }
            self.api.take();
            sleep(backoff.next_pause()).await;
        }
    }

    async fn read_stream(&self, response: reqwest::Response) {
        // The decoder has no bound on an event and hides heartbeats, so both are watched on the bytes that it is fed.
        let bytes_since_event = Cell::new(0);
        let chunks = stream::unfold(response, async |mut response| {
            let chunk = timeout(DEAD_AFTER, response.chunk()).await.ok()?.ok()??;
            if self.sessions.is_empty() || bytes_since_event.get() > MAX_EVENT_BYTES {
                return None;
            }
            bytes_since_event.set(bytes_since_event.get() + chunk.len());
            Some((io::Result::Ok(chunk), response))
        });
        let mut events = pin!(SseByteStream::new(chunks));
        while let Some(Ok(event)) = events.next().await {
            bytes_since_event.set(0);
            if let Some(Ok(hint)) = event.data.as_deref().map(serde_json::from_str) {
                self.take_hint(hint);
            }
        }
    }

    fn take_hint(&self, Hint { kind, data }: Hint) {
        if kind.starts_with("session.")
            && let Some(session) = &data.session
        {
            self.heard_from(session);
        }
        let need = match kind.strip_prefix("session.") {
            Some(kind) if CHATTER.iter().any(|chatter| kind.starts_with(chatter)) => return,
            None if kind == "agent.updated" => return self.hint_all(Need::Settings),
            None if kind == "rpc.opencode.goal.changed" => Need::Settings,
            _ => Need::Transcript,
        };
        if kind.starts_with("session.revert") {
            self.worth_a_retry.notify_waiters();
        }
        for session in [data.session, data.form.and_then(|form| form.session), data.lead].into_iter().flatten() {
            self.hint(&session, need);
        }
    }
}
