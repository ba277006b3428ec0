//! One turn of an ACP agent: its reply, as the chunks come, and how it ended.

use lookout_core::{Failure, Outcome, Spend};
use serde_json::Value;

use super::messages::{Message, SessionUpdate, Usage};
use crate::{hold, provider_error, thin};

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
        if answer.result.is_refusal() {
            thin::failed(Failure::Safety, "the agent refused to go on")
        } else if self.interrupted || answer.result.is_cancelled() {
            Outcome::Interrupted
        } else if let Some(error) = &answer.error {
            // Each agent puts the cause somewhere else in the error's message or its data.
            let error = error.to_string();
            thin::failed(provider_error::classify(&error), &error)
        } else if used_nothing && !self.used_tool && (reports_usage || self.reply.trim().is_empty()) {
            // Some agents end a turn normally when the model has refused the request, with the error for a reply.
            thin::failed(provider_error::classify(&self.reply), &self.reply)
        } else {
            Outcome::Completed
        }
    }
}

impl Usage {
    pub(super) fn spend(self) -> Spend {
        let cached = self.cached_read_tokens.unwrap_or(0);
        // Agents differ in whether the output includes the thoughts. Their total counts nothing twice.
        let total = self.total_tokens.filter(|total| *total > 0).unwrap_or_else(|| {
            let input = thin::sum([self.input_tokens, self.cached_write_tokens, self.cached_read_tokens]);
            thin::sum([Some(input), self.output_tokens, self.thought_tokens])
        });
        Spend::new(total, cached, 0, None)
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[test]
    fn thoughts_count_once() {
        for usage in [
            json!({"inputTokens": 100, "outputTokens": 10, "thoughtTokens": 50, "cachedReadTokens": 7}),
            json!({"inputTokens": 100, "outputTokens": 60, "thoughtTokens": 50, "cachedReadTokens": 7, "totalTokens": 167}),
        ] {
            assert_eq!(Usage::deserialize(usage).unwrap().spend(), Spend::new(107, 7, 60, None));
        }
    }

    #[test]
    fn each_failed_answer_has_its_class() {
        let internal = |data: Value| json!({"error": {"code": -32603, "message": "Internal error", "data": data}});
        for (answer, expected) in [
            (json!({"result": {"stopReason": "refusal"}}), Failure::Safety),
            (json!({"error": {"code": -32000, "message": "Authentication required"}}), Failure::Login),
            (internal(json!({"codexErrorInfo": "usageLimitExceeded"})), Failure::UsageLimit { retry_at: None }),
            (internal(json!({"codexErrorInfo": "serverOverloaded"})), Failure::Outage { retry_at: None }),
            (internal(json!({"codexErrorInfo": "cyberPolicy"})), Failure::Safety),
            (internal(json!({"errorName": "APIError"})), Failure::Unnamed),
        ] {
            let outcome = Turn::default().outcome(&Message::parse(answer.to_string().as_bytes()), false);
            assert!(matches!(outcome, Outcome::Failed { failure, .. } if failure == expected), "{answer}: {outcome:?}");
        }
    }
}
