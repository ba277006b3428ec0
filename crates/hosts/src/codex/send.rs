//! Gets each message into a thread exactly once, although Codex deduplicates nothing.
//!
//! A continuation goes through the thread's queue: that survives a crash, lets a person's turn go first, and can be
//! taken back. News for a busy lead is steered into its turn, because the queue would wait behind `wait_agent`.

use std::{cell::RefCell, collections::VecDeque, rc::Rc, time::Duration};

use lookout_core::{Body, News};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    Codex,
    replies::{Page, QueueAdded, QueueEntry, Status},
    rpc::{Error, Rpc},
    sandbox,
    thread::Thread,
};
use crate::driver::{Attempt, Undelivered};

/// While its turn starts, a message is in neither the queue nor the log, for up to 20 ms when measured.
const SECOND_LOOK_AFTER: Duration = Duration::from_millis(500);
const LOGGED_WITHIN: Duration = Duration::from_secs(5);
/// Codex logs the end of a task's turn a few milliseconds before it mails the answer. A lead that waits for the task
/// then logs the mail at once, and a busy one only at its next model call.
const ANSWER_MAILED_WITHIN: Duration = Duration::from_millis(500);
/// A steered message is read after the running tool call, which may be long. The attempt is then made again.
const STEER_READ_WITHIN: Duration = Duration::from_secs(600);
/// A Codex outside the daemon looks at the queue about every 12 s.
const READ_ELSEWHERE_WITHIN: Duration = Duration::from_secs(20);
/// How long one attempt waits for a person's `/review`, `/compact` or `!` command to end.
const SIDE_TURN_ENDS_WITHIN: Duration = Duration::from_secs(20);
const MAX_QUEUE_PAGE: usize = 100;
const REMEMBERED_SENDS: usize = 1024;

/// How far the latest messages of this run have come, oldest first.
#[derive(Default)]
pub(super) struct Sends(RefCell<VecDeque<(String, Stage)>>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Unwritten,
    /// The request is on its way, or its answer was lost.
    InDoubt,
    Queued,
}

impl Sends {
    fn stage(&self, id: &str) -> Option<Stage> {
        self.0.borrow().iter().rev().find(|(known, _)| known == id).map(|(_, stage)| *stage)
    }

    fn reach(&self, id: &str, stage: Stage) {
        let mut stages = self.0.borrow_mut();
        stages.retain(|(known, _)| known != id);
        if stages.len() >= REMEMBERED_SENDS {
            stages.pop_front();
        }
        stages.push_back((id.into(), stage));
    }
}

impl From<Error> for Undelivered {
    fn from(error: Error) -> Self {
        if error.says("direct app-server input is not allowed") {
            Self::Never(error.to_string())
        } else if error.says("model provider") && error.says("no longer configured") {
            Self::Never(format!("{error} The daemon knows only the providers in Codex's config.toml, not a profile's."))
        } else {
            Self::Later(error.to_string())
        }
    }
}

fn input(text: &str) -> Value {
    json!([{"type": "text", "text": text}])
}

impl Codex {
    pub(super) async fn deliver(self: &Rc<Self>, attempt: Attempt<'_>) -> Result<(), Undelivered> {
        let (id, thread) = (&attempt.message.id, attempt.message.agent.local());
        if self.sends.stage(id).is_none() {
            self.sends.reach(id, if attempt.in_doubt || attempt.is_retry { Stage::InDoubt } else { Stage::Unwritten });
        }
        if !self.threads.contains(thread) {
            self.adopt(thread, None).await;
        }
        match &attempt.message.body {
            Body::Continue { text } => self.enqueue(attempt, text).await,
            Body::News(news) => self.send_news(attempt, news).await,
            Body::Withdraw { message } => self.withdraw(thread, message).await,
            Body::Interrupt { turn } => self.interrupt(attempt, turn).await,
            Body::Notice(_) => Ok(()),
        }
    }

    /// This works on sub-agents too, even those that take no input.
    async fn interrupt(self: &Rc<Self>, attempt: Attempt<'_>, turn: &str) -> Result<(), Undelivered> {
        let thread = attempt.message.agent.local();
        let parameters = json!({"threadId": thread, "turnId": turn});
        let sent =
            async { self.rpc().await?.call_if::<IgnoredAny>(attempt.permit, "turn/interrupt", parameters).await };
        match sent.await {
            Ok(_) => Ok(()),
            // The turn runs in a process that cannot be asked.
            Err(error) if error.says("thread not found") => Ok(()),
            Err(error) => {
                // The daemon refuses both a turn that has ended and one that is still starting.
                self.read_logs().await;
                if self.running_turn(thread).as_deref() == Some(turn) { Err(error.into()) } else { Ok(()) }
            }
        }
    }

    /// Only the log shows whether a message has been taken, so nothing is sent while it cannot be read.
    fn require_log(&self, thread: &str) -> Result<(), Undelivered> {
        match self.threads.with(thread, |thread| thread.log_trouble.clone()).flatten() {
            Some(trouble) => Err(Undelivered::Later(trouble)),
            None => Ok(()),
        }
    }

    fn is_logged(&self, thread: &str, id: &str) -> bool {
        self.threads.is(thread, |thread| thread.messages.iter().any(|seen| seen == id))
    }

    fn running_turn(&self, thread: &str) -> Option<String> {
        self.threads.with(thread, |thread| thread.own_turn().map(String::from)).flatten()
    }

    /// The queue's own id for a message that waits in it.
    async fn queued(rpc: &Rpc, thread: &str, id: &str) -> Result<Option<Value>, Error> {
        let query = json!({"threadId": thread, "limit": MAX_QUEUE_PAGE});
        let queue: Page<QueueEntry> = rpc.call("thread/queue/list", query).await?;
        Ok(queue
            .data
            .into_iter()
            .find(|entry| entry.client_user_message_id.as_deref() == Some(id))
            .map(|entry| entry.id))
    }

    async fn enqueue(self: &Rc<Self>, attempt: Attempt<'_>, text: &str) -> Result<(), Undelivered> {
        let (id, thread, permit) = (&attempt.message.id, attempt.message.agent.local(), attempt.permit);
        let rpc = self.rpc().await?;
        // The core does not know of such a turn, and would take a message that waits behind it for lost.
        let is_free = || {
            permit.is_revoked()
                || !self.threads.is(thread, |thread| thread.state.side_turn.is_some() || thread.is_showing)
        };
        if !self.until(SIDE_TURN_ENDS_WITHIN, is_free).await {
            return Err(Undelivered::Later("its thread is busy with a /review, a /compact or a ! command".into()));
        }
        let mut entry = None;
        if self.sends.stage(id) != Some(Stage::Unwritten) {
            entry = Self::queued(&rpc, thread, id).await?;
            if entry.is_none() {
                sleep(SECOND_LOOK_AFTER).await;
                entry = Self::queued(&rpc, thread, id).await?;
                self.read_logs().await;
                let dequeuing = || self.threads.is(thread, |thread| thread.state.dequeuing);
                if !self.until(LOGGED_WITHIN, || !dequeuing()).await {
                    return Err(Undelivered::Later("a turn is starting, which may be this message's".into()));
                }
            }
        }
        if self.is_logged(thread, id) {
            return Ok(());
        }
        self.require_log(thread)?;
        // Asking first also keeps a message out of the socket of a hung daemon, where no pause could reach it.
        let Some(status) = self.status(thread).await? else {
            // The daemon says the same of a log that it cannot read. A deletion is found out by reading the logs.
            return Err(if self.threads.is(thread, Thread::has_had_log) {
                Undelivered::Later("Codex's daemon cannot find the thread".into())
            } else {
                Undelivered::Never("Codex has no such thread".into())
            });
        };
        let resumed = status == Status::NotLoaded && self.resume(&rpc, attempt).await?;
        let entry = match entry {
            Some(entry) => entry,
            None => {
                self.sends.reach(id, Stage::InDoubt);
                let parameters = json!({"threadId": thread, "clientUserMessageId": id, "input": input(text)});
                let added = rpc.call_if::<QueueAdded>(permit, "thread/queue/add", parameters).await;
                self.sends.reach(id, Stage::Queued);
                added?.queued_submission.id
            }
        };
        if status.is_active() {
            return Ok(());
        }
        if status == Status::NotLoaded && !resumed {
            // The process that has the thread may exit without reading the queue, as `codex exec` does.
            let is_settled = || self.is_logged(thread, id) || attempt.permit.is_revoked() || !self.has_writer(thread);
            self.until(READ_ELSEWHERE_WITHIN, is_settled).await;
            if self.is_logged(thread, id) {
                return Ok(());
            }
            return Err(Undelivered::Later("the Codex that has the thread open has not read it".into()));
        }
        if self.threads.is(thread, |thread| thread.state.queue_stalled) {
            let parameters = json!({"threadId": thread, "queuedSubmissionId": entry});
            // A refusal means that it has started by itself.
            let _ = rpc.call_if::<IgnoredAny>(permit, "thread/queue/start", parameters).await;
        }
        // A daemon that dies now keeps the entry, and would not run it until someone resumed the thread.
        self.until(LOGGED_WITHIN, || self.is_logged(thread, id) || attempt.permit.is_revoked() || rpc.is_closed())
            .await;
        if rpc.is_closed() && !self.is_logged(thread, id) {
            return Err(Undelivered::Later("Codex's daemon closed the connection".into()));
        }
        Ok(())
    }

    /// Loads a thread as it was. False if another process has it open; an idle one reads the queue too.
    async fn resume(&self, rpc: &Rpc, attempt: Attempt<'_>) -> Result<bool, Undelivered> {
        let thread = attempt.message.agent.local();
        let settings = self.threads.with(thread, |thread| thread.state.settings.clone()).flatten();
        let parameters = sandbox::resume_parameters(thread, settings.as_ref());
        match rpc.call_if::<IgnoredAny>(attempt.permit, "thread/resume", parameters).await {
            Ok(_) => Ok(true),
            Err(error) if error.says("active writer") && self.running_turn(thread).is_none() => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    async fn withdraw(self: &Rc<Self>, thread: &str, id: &str) -> Result<(), Undelivered> {
        let is_settled = || {
            let dequeuing = self.threads.is(thread, |thread| thread.state.dequeuing);
            self.is_logged(thread, id) || !(dequeuing || self.sends.stage(id) == Some(Stage::InDoubt))
        };
        self.until(SECOND_LOOK_AFTER, is_settled).await;
        if self.is_logged(thread, id) || self.sends.stage(id) == Some(Stage::Unwritten) {
            return Ok(());
        }
        let rpc = self.rpc().await?;
        let deleted = async {
            let Some(entry) = Self::queued(&rpc, thread, id).await? else { return Ok(IgnoredAny) };
            rpc.call("thread/queue/delete", json!({"threadId": thread, "queuedSubmissionId": entry})).await
        };
        match deleted.await {
            Ok(_) | Err(Error::Refused(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    async fn send_news(self: &Rc<Self>, attempt: Attempt<'_>, news: &News) -> Result<(), Undelivered> {
        let (id, lead) = (&attempt.message.id, attempt.message.agent.local());
        let answer_is_told = match (&news.about, &news.released_turn) {
            (Some(task), Some(turn)) => self.await_answer(lead, task.local(), turn).await,
            _ => false,
        };
        let rpc = self.rpc().await?;
        self.read_logs().await;
        self.require_log(lead)?;
        while let Some(turn) = self.running_turn(lead)
            && !self.is_logged(lead, id)
        {
            match self.sends.stage(id) {
                Some(Stage::Unwritten) => {
                    self.sends.reach(id, Stage::InDoubt);
                    let text = news.prompt(answer_is_told);
                    let parameters = json!({"threadId": lead, "expectedTurnId": turn, "clientUserMessageId": id, "input": input(&text)});
                    match rpc.call_if::<IgnoredAny>(attempt.permit, "turn/steer", parameters).await {
                        Ok(_) => {}
                        Err(Error::Refused(_)) => {
                            self.sends.reach(id, Stage::Unwritten);
                            break;
                        }
                        Err(error) => return Err(error.into()),
                    }
                }
                _ if Self::queued(&rpc, lead, id).await?.is_some() => return Ok(()),
                _ => self.await_steered(attempt, &turn).await?,
            }
        }
        if self.is_logged(lead, id) { Ok(()) } else { self.enqueue(attempt, &news.prompt(false)).await }
    }

    /// Lets a task's answer reach its lead first, since news would wake the lead without it. Says whether Codex gives
    /// the lead that answer.
    async fn await_answer(&self, lead: &str, task: &str, turn: &str) -> bool {
        let mails_read = || self.threads.with(lead, |lead| lead.mails_read);
        let mails_before = mails_read();
        if !self.until(LOGGED_WITHIN, || self.running_turn(task).as_deref() != Some(turn)).await {
            return false;
        }
        // Under v1, a lead is told only of a task's first answer.
        if !self.threads.is(task, |task| task.state.refuses_input) {
            return self.threads.is(task, |task| task.state.turns_ended == 1);
        }
        self.until(ANSWER_MAILED_WITHIN, || mails_read() != mails_before || self.running_turn(lead).is_none()).await;
        true
    }

    /// A steered message is only in the daemon's memory until the turn reads it, and is lost with the turn.
    async fn await_steered(&self, attempt: Attempt<'_>, turn: &str) -> Result<(), Undelivered> {
        let (id, lead) = (&attempt.message.id, attempt.message.agent.local());
        let model_calls = || self.threads.with(lead, |thread| thread.state.model_calls).unwrap_or(0);
        // The call that is running may end without it, but the one after cannot begin without it.
        let surely_read_by = model_calls() + 2;
        let is_over = || {
            self.is_logged(lead, id) || self.running_turn(lead).as_deref() != Some(turn) || attempt.permit.is_revoked()
        };
        if !self.until(STEER_READ_WITHIN, || is_over() || model_calls() >= surely_read_by).await
            || attempt.permit.is_revoked()
        {
            return Err(Undelivered::Later("the lead has not read its news yet".into()));
        }
        if !is_over() {
            self.sends.reach(id, Stage::Unwritten);
        }
        Ok(())
    }
}
