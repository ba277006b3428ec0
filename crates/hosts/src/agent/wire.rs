//! Reads the daemon's values, in both their earlier and their later shapes.

use lookout_core::{Failure, Outcome, Spend, Tokens};
use serde_json::Value;

/// Streamed text, which is most of the traffic, is left out.
pub(super) const KINDS: [&str; 13] = [
    "created",
    "forked",
    "deleted",
    "queued",
    "accepted",
    "steered",
    "message_ended",
    "tool_started",
    "usage",
    "turn_waiting",
    "turn_paced",
    "turn_resumed",
    "turn_finished",
];
/// The same words end a turn and refuse a submit.
const PERMANENT_ERRORS: [&str; 8] = [
    "budget_exhausted",
    "workspace_required",
    "provider_unavailable",
    "provider_family_mismatch",
    "provider_login_expired",
    "provider_login_unavailable",
    "provider_http_401",
    "provider_http_403",
];
const MAX_NAME_BYTES: usize = 128;

/// A bot, as a listing or its first event gives it.
pub(super) struct Entry {
    pub id: u64,
    pub name: String,
    pub creator: Option<u64>,
    pub folder: Option<String>,
    pub running: Option<u64>,
}

impl Entry {
    pub(super) fn read(name: &Value, fields: &Value) -> Option<Self> {
        Some(Self {
            id: fields["bot_id"].as_u64().or(fields["id"].as_u64())?,
            name: name.as_str().filter(|name| name.len() <= MAX_NAME_BYTES)?.into(),
            creator: fields["created_by_id"].as_u64(),
            folder: fields["workspace"].as_str().map(Into::into),
            running: fields["running_turn"].as_u64(),
        })
    }
}

/// The number of the submission that an event is about. Earlier daemons call it a turn even while it waits.
pub(super) fn submission(event: &Value) -> Option<u64> {
    event["message"].as_u64().or(event["turn"].as_u64())
}

pub(super) fn is_permanent(code: &str) -> bool {
    PERMANENT_ERRORS.contains(&code)
}

/// How a turn ended, from its last event or its view. `None` for a steer that was taken in, which was no turn.
pub(super) fn outcome(ending: &Value) -> Option<Outcome> {
    let code = ending["error"].as_str().unwrap_or_default();
    Some(match (ending["status"].as_str(), code) {
        (Some("steered"), _) => return None,
        (Some("completed"), _) => Outcome::Completed,
        (Some("interrupted"), "process_interrupted" | "daemon_shutdown") => Outcome::died(),
        (Some("interrupted"), _) => Outcome::Interrupted,
        _ => {
            let failure = match code {
                "provider_http_429" => Failure::UsageLimit { retry_at: None },
                _ if is_permanent(code) => Failure::Permanent,
                _ => Failure::Transient,
            };
            let message = ending["detail"].as_str().map_or_else(|| code.into(), |detail| format!("{code}: {detail}"));
            Outcome::Failed { failure, message }
        }
    })
}

pub(super) fn spend(usage: &Value) -> Spend {
    let count = |key: &str| usage[key].as_u64();
    let (input, cached) = (count("input_tokens").unwrap_or(0), count("cached_input_tokens").unwrap_or(0));
    let spend = Spend::new(input, cached, count("output_tokens").unwrap_or(0), None);
    match (count("output_tokens"), count("work_tokens")) {
        (None, Some(tokens)) => Spend { tokens: Tokens(tokens), ..spend },
        _ => spend,
    }
}

/// Appends the text of a stored reply, in either provider's format. The JSON parser bounds the depth.
pub(super) fn reply_text(item: &Value, text: &mut String) {
    match item {
        Value::Object(part) if matches!(item["type"].as_str(), Some("output_text" | "text")) => {
            text.push_str(part.get("text").and_then(Value::as_str).unwrap_or_default());
        }
        Value::Object(fields) => fields.values().for_each(|value| reply_text(value, text)),
        Value::Array(values) => values.iter().for_each(|value| reply_text(value, text)),
        _ => {}
    }
}
