//! Runs the `deliver` command, a bounded number at a time, so that those which hang hold up no other agent's.

use std::{sync::Arc, thread, time::Duration};

use lookout_check::Cancel;
use lookout_core::Delivery;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
    time::sleep,
};

use crate::{Report, driver::Attempt, port::Port};

const DELIVER_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_ATTEMPTS_AT_ONCE: usize = 32;
const RETRIES_AT_ONCE: usize = 16;
/// A message that has had no slot for this long is shown as held up. It keeps its place in the queue.
const TELL_OF_QUEUE_AFTER: Duration = Duration::from_secs(5);

/// The slots in which commands run. Retries have their own, since a command that hung once will likely hang again.
pub(super) struct Deliveries {
    first_attempts: Arc<Semaphore>,
    retries: Arc<Semaphore>,
}

impl Deliveries {
    pub(super) fn new() -> Self {
        Self {
            first_attempts: Arc::new(Semaphore::new(FIRST_ATTEMPTS_AT_ONCE)),
            retries: Arc::new(Semaphore::new(RETRIES_AT_ONCE)),
        }
    }

    /// Gives `line` to the command. A message that is revoked meanwhile is no error.
    pub(super) async fn run(
        &self,
        command: &str,
        line: Vec<u8>,
        attempt: Attempt<'_>,
        port: &Port,
    ) -> Result<(), String> {
        let slot = tokio::select! {
            slot = self.wait_for_slot(attempt, port) => slot?,
            () = attempt.permit.revoked() => return Ok(()),
        };
        if attempt.permit.is_revoked() {
            return Ok(());
        }
        let cancel = Cancel::new().map_err(|error| format!("cannot make a pipe: {error}"))?;
        let (command, stop) = (command.to_owned(), cancel.clone());
        let (finished, result) = oneshot::channel();
        let feed = move || {
            let _slot = slot;
            // Nobody listens if the message has been revoked.
            let _ = finished.send(lookout_check::feed(&command, line, DELIVER_TIMEOUT, &stop));
        };
        // tokio's `spawn_blocking` panics when the system has no thread to give.
        let thread = thread::Builder::new().name("deliver".into());
        thread.spawn(feed).map_err(|error| format!("cannot start a thread: {error}"))?;
        tokio::select! {
            result = result => result.map_err(|_| "its thread ended early")?.map(|_output| ()),
            () = attempt.permit.revoked() => {
                cancel.cancel();
                Ok(())
            }
        }
    }

    async fn wait_for_slot(&self, attempt: Attempt<'_>, port: &Port) -> Result<OwnedSemaphorePermit, String> {
        let slots = if attempt.is_retry { &self.retries } else { &self.first_attempts };
        let tell_of_queue = async {
            // A retry is shown already, with the reason why it failed.
            if !attempt.is_retry {
                sleep(TELL_OF_QUEUE_AFTER).await;
                let why = format!("{FIRST_ATTEMPTS_AT_ONCE} earlier `deliver` commands are still running");
                let (message, delivery) = (attempt.message.id.clone(), Delivery::Deferred(why));
                port.report(Report::Delivery { message, delivery }).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            slot = slots.clone().acquire_owned() => slot.map_err(|error| error.to_string()),
            never = tell_of_queue => never,
        }
    }
}
