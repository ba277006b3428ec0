//! Shows a line in Codex's interface. Codex has no call for that, but it shows a shell command that a client runs in a
//! thread, and calls no model for it. So the line is sent as a command that is only a comment.

use std::{rc::Rc, time::Duration};

use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    Codex,
    replies::{Page, QueueEntry, Status},
    rpc::Error,
    thread::Thread,
};
use crate::announce::{self, Shown};

/// The shell reads the person's profile first, which may hang.
const COMMENT_ENDS_WITHIN: Duration = Duration::from_secs(3);

impl Codex {
    pub(super) async fn show_line(self: &Rc<Self>, id: &str, line: &str) -> Result<Shown, Error> {
        let rpc = self.rpc().await?;
        self.adopt(id, None).await;
        // After an interrupt the queue stalls, and the end of any turn would start what a person left in it.
        let queue: Page<QueueEntry> = rpc.call("thread/queue/list", json!({"threadId": id, "limit": 1})).await?;
        match self.describe(id).await?.map(|thread| thread.status) {
            None | Some(Status::NotLoaded) => return Ok(Shown::Done),
            Some(status) if status.is_active() || !queue.data.is_empty() => return Ok(Shown::Busy),
            Some(_) => {}
        }
        let offset = |thread: &Thread| thread.state.position.offset;
        let before = self.threads.with(id, |thread| offset(thread));
        // Input that joins the command's turn gets no answer, so lookout's own waits until that has ended.
        self.threads.with(id, |thread| thread.is_showing = true);
        let parameters = json!({"threadId": id, "command": announce::as_comment(line), "timeoutMs": COMMENT_ENDS_WITHIN.as_millis() as u64});
        let sent = rpc.call::<IgnoredAny>("thread/shellCommand", parameters).await;
        if sent.is_ok() {
            let has_ended = |thread: &Thread| Some(offset(thread)) != before && thread.state.running.is_none();
            self.until(COMMENT_ENDS_WITHIN, || self.threads.is(id, has_ended)).await;
        }
        self.threads.with(id, |thread| thread.is_showing = false);
        self.progress.notify_waiters();
        sent.map(|_| Shown::Done)
    }
}
