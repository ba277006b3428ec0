//! Hands a notice to the `[notify]` command, and tries again until it takes it or the core withdraws it.

use std::{rc::Rc, time::Duration};

use lookout_check::Shortage;
use lookout_core::{Delivery, Message, Notice};
use lookout_hosts::{Backoff, Permit};
use serde_json::json;

use crate::{effects::cancellable, state::Service};

const NOTIFY_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_NOTIFY_RETRY: Duration = Duration::from_secs(1);
const LONGEST_NOTIFY_RETRY: Duration = Duration::from_secs(600);
const RETRY_AFTER_SHORTAGE: Duration = Duration::from_secs(15);

impl Service {
    pub(crate) async fn notify(self: Rc<Self>, message: Message, notice: Notice, permit: Permit) {
        let object = json!({
            "id": message.id, "event": notice.kind,
            "goal": message.goal, "agent": message.agent, "name": notice.name, "status": notice.status,
            "reason": notice.reason, "done_when": notice.done_when, "warnings": notice.warnings, "text": notice.text,
            "note": notice.note, "folder": notice.folder,
        });
        let mut backoff = Backoff::new(FIRST_NOTIFY_RETRY, LONGEST_NOTIFY_RETRY);
        loop {
            let slot = tokio::select! {
                biased;
                slot = self.queues.notices.take() => slot,
                () = permit.revoked() => return,
            };
            let Some(command) = self.config().notify.clone() else { break };
            let line = format!("{object}\n").into_bytes();
            let script = command.clone();
            let fed = cancellable(move |cancel| lookout_check::feed(&script, line, NOTIFY_TIMEOUT, cancel)).await;
            drop(slot);
            let failure = fed.flatten().err();
            self.notify_failure.replace(failure.clone().map(|why| (command, why)));
            let Some(why) = failure else { break };
            let pause = match Shortage::named_in(&why) {
                Some(_) => RETRY_AFTER_SHORTAGE,
                None => backoff.next_pause(),
            };
            let goal = message.goal.map(|goal| format!("{goal}: ")).unwrap_or_default();
            tracing::warn!("{goal}the notify command failed, and is tried again in {pause:?}: {why:?}");
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                () = permit.revoked() => return,
            }
        }
        // A failure to save is logged by the step, and the notice is sent again afterwards.
        let _ = self.step(|engine, _| engine.delivered(&message.id, Delivery::Taken));
    }
}
