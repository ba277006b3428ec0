//! One turn of an ACP agent: its reply, as the chunks come, and how it ended.

use lookout_core::{Failure, Outcome, Spend};
use serde_json::Value;

use super::messages::{Message, SessionUpdate, Usage};
use crate::{hold, thin};

/// Past this, the middle of a reply is dropped.
const MAX_REPLY_BYTES: usize = 1024 * 1024;

/// What has been seen of the running turn.
#[derive(Default)]
pub(super) struct Turn {
    /// The text since its last tool call.
    pub reply: String,
    message_id: Option<Value>,
    used_tool: bool,
    pub has_cost: bool,
    /// The editor or lookout has asked the agent to cancel it.
    pub interrupted: bool,
}

impl Turn {
    pub(super) fn called_tool(&mut self) {
        self.reply.clear();
        self.used_tool = true;
    }

    pub(super) fn add_to_reply(&mut self, chunk: &SessionUpdate) {
        // An agent's own warnings come without a message id, and are no part of a reply that has one.
        if chunk.message_id.is_none() && self.message_id.is_some() {
            return;
        }
        if chunk.message_id != self.message_id {
            self.reply.clear();
            self.message_id.clone_from(&chunk.message_id);
        }
        self.reply.extend(chunk.content.text.as_deref());
        if self.reply.len() > MAX_REPLY_BYTES {
            self.reply = hold::bounded_reply(&self.reply);
        }
    }

    /// `reports_usage`: an earlier turn of this agent came with token counts.
    pub(super) fn outcome(&self, answer: &Message, reports_usage: bool) -> Outcome {
        let used_nothing = answer.result.usage.is_some_and(|usage| usage.total_tokens == Some(0));
        if self.interrupted || answer.result.is_cancelled() {
            Outcome::Interrupted
        } else if let Some(error) = &answer.error {
            thin::failed(&error.to_string())
        } else if used_nothing && !self.used_tool && (reports_usage || self.reply.trim().is_empty()) {
            // Some agents end a turn normally when the model has refused the request, with the error for a reply.
            Outcome::Failed { failure: Failure::Unnamed, message: self.reply.clone() }
        } else {
            Outcome::Completed
        }
    }
}

impl Usage {
    pub(super) fn spend(self) -> Spend {
        let input = thin::sum([self.input_tokens, self.cached_write_tokens, self.cached_read_tokens]);
        Spend::new(input, self.cached_read_tokens.unwrap_or(0), self.output_tokens.unwrap_or(0), None)
    }
}
