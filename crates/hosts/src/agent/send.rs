//! Turns the core's messages into the daemon's requests.

use std::rc::Rc;

use lookout_core::Body;
use serde_json::json;
use tokio::time::timeout;

use super::{
    Daemon, PATIENCE,
    calls::Calls,
    wire::{self, Refused},
};
use crate::driver::{Attempt, Undelivered};

/// Without one, the daemon takes a prompt for its owner's own words, and an approver may take those for consent.
const ORIGIN: &str = "lookout";

impl Daemon {
    pub(super) async fn deliver(&self, attempt: Attempt<'_>) -> Result<(), Undelivered> {
        let message = attempt.message;
        let calls = self.calls().await?;
        let id = message.agent.local().parse().ok();
        let Some((id, name)) = id.and_then(|id| Some((id, self.bots.borrow().name(id)?))) else {
            // If its deletion is on its way to the service, that must arrive first.
            self.caught_up().await;
            return Err(Undelivered::Never("the daemon has no such bot".into()));
        };
        let submit = |prompt: &str, delivery: &str| {
            json!({
                "op": "submit", "bot": name, "bot_id": id, "request_id": message.id,
                "prompt": prompt, "delivery": delivery, "origin": ORIGIN,
            })
        };
        // Turns are numbered across the store, so this cannot reach a namesake.
        let interrupt = |turn: u64| json!({"op": "interrupt", "bot": name, "turn": turn});
        let request = match &message.body {
            Body::Continue { text } => Some(submit(text, "queue")),
            Body::News(news) => Some(submit(&news.prompt(false), "steer")),
            Body::Interrupt { turn } => turn.parse().ok().map(interrupt),
            Body::Withdraw { message } => {
                // The submit may still be on its way, and only the log says whether it waits or has started.
                calls.settle().await;
                if !self.caught_up().await {
                    return Err(Undelivered::Later(self.trouble()));
                }
                self.bots.borrow_mut().withdraw(id, message).map(interrupt)
            }
            Body::Notice(_) => None,
        };
        let Some(request) = request else { return Ok(()) };
        let is_submit = matches!(message.body, Body::Continue { .. } | Body::News(_));
        match calls.call(request, attempt.permit).await.map_err(|why| Undelivered::Later(why.to_string()))? {
            Ok(_) => Ok(()),
            Err(refused) => meaning_of(&refused, is_submit),
        }
    }

    /// The service starts to send a moment before the session that it has heard from is open for it.
    async fn calls(&self) -> Result<Rc<Calls>, Undelivered> {
        let mut state = self.state.subscribe();
        let open = timeout(PATIENCE, state.wait_for(|state| state.calls.is_some())).await;
        open.ok().and_then(|state| state.ok()?.calls.clone()).ok_or_else(|| Undelivered::Later(self.trouble()))
    }
}

fn meaning_of(refused: &Refused, is_submit: bool) -> Result<(), Undelivered> {
    match &*refused.code {
        // The request id is known to the daemon, so it has the message.
        "idempotency_conflict" => Ok(()),
        "bot_not_found" | "turn_not_found" | "stale_turn" if !is_submit => Ok(()),
        code if code.starts_with("invalid_") || code == "prompt_limit" || wire::is_permanent(code) => {
            Err(Undelivered::Never(refused.to_string()))
        }
        // `bot_not_found` among them: the deletion follows, and clears the goal.
        _ => Err(Undelivered::Later(refused.to_string())),
    }
}
