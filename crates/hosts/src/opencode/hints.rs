//! OpenCode's event stream. It replays nothing and drops slow readers, so it only says which session to read again.

use std::{rc::Rc, time::Duration};

use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::{OpenCode, session::Need};

/// Three of the server's heartbeats.
const DEAD_AFTER: Duration = Duration::from_secs(45);
const FIRST_RECONNECT: Duration = Duration::from_millis(100);
const LONGEST_RECONNECT: Duration = Duration::from_secs(2);
const MAX_EVENT_BYTES: usize = 1024 * 1024;
/// These come many times a second, and change nothing that lookout reads.
const CHATTER: [&str; 5] = ["text.", "reasoning.", "tool.", "step.streamed", "usage."];

impl OpenCode {
    /// Listens for as long as some session is followed.
    pub(super) async fn listen(self: Rc<Self>) {
        let mut pause = FIRST_RECONNECT;
        loop {
            while self.sessions.borrow().is_empty() {
                self.adopted.notified().await;
            }
            if self.hear_stream().await.is_some() {
                pause = FIRST_RECONNECT;
                self.hint_all(Need::Glance);
            }
            self.api.take();
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_RECONNECT);
        }
    }

    /// `None` if there was no stream to hear.
    async fn hear_stream(&self) -> Option<()> {
        let mut stream = self.api().await.ok()?.events().await.ok()?;
        self.hint_all(Need::Settings);
        self.worth_a_retry.notify_waiters();
        let (mut line, mut is_too_long) = (Vec::new(), false);
        while let Ok(Ok(Some(chunk))) = timeout(DEAD_AFTER, stream.chunk()).await
            && !self.sessions.borrow().is_empty()
        {
            for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                is_too_long |= line.len() + piece.len() > MAX_EVENT_BYTES;
                if !is_too_long {
                    line.extend_from_slice(piece);
                }
                if !piece.ends_with(b"\n") {
                    continue;
                }
                if std::mem::take(&mut is_too_long) {
                    self.hint_all(Need::Transcript);
                } else if let Some(Ok(event)) = line.strip_prefix(b"data:").map(serde_json::from_slice) {
                    self.hear(&event);
                }
                line.clear();
            }
        }
        Some(())
    }

    fn hear(&self, event: &Value) {
        let (kind, data) = (event["type"].as_str().unwrap_or_default(), &event["data"]);
        let need = match kind.strip_prefix("session.") {
            Some(kind) if CHATTER.iter().any(|chatter| kind.starts_with(chatter)) => return,
            None if kind == "agent.updated" => return self.hint_all(Need::Settings),
            None if kind == "rpc.opencode.goal.changed" => Need::Settings,
            _ => Need::Transcript,
        };
        if kind.starts_with("session.revert") {
            self.worth_a_retry.notify_waiters();
        }
        for session in [&data["sessionID"], &data["form"]["sessionID"], &data["parentID"]] {
            if let Some(session) = session.as_str() {
                self.hint(session, need);
            }
        }
    }
}
