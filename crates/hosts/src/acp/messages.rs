//! The parts of ACP messages that lookout reads. Messages are relayed from their own text, never from these.
//!
//! A field of an unexpected shape counts as absent, so that the proxy still pairs that message with its answer.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::json::or_default;

/// A request, a notification or an answer, from either side.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Message {
    /// Null in a notification.
    pub id: Value,
    #[serde(deserialize_with = "or_default")]
    pub method: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub params: Params,
    #[serde(deserialize_with = "or_default")]
    pub result: Answer,
    pub error: Option<Value>,
}

impl Message {
    /// A line that is no message gives one with nothing in it.
    pub(super) fn parse(line: &[u8]) -> Self {
        serde_json::from_slice(line).unwrap_or_default()
    }
}

/// The parameters of all the methods that lookout looks into.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Params {
    #[serde(deserialize_with = "or_default")]
    pub session_id: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub cwd: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub prompt: Vec<Content>,
    #[serde(deserialize_with = "or_default")]
    pub update: Option<SessionUpdate>,
    #[serde(rename = "_meta", deserialize_with = "or_default")]
    meta: Option<Meta>,
    /// Of `_lody/session/goal`.
    #[serde(deserialize_with = "or_default")]
    pub action: Option<String>,
}

#[derive(Deserialize)]
struct Meta {
    lody: LodyMeta,
}

#[derive(Deserialize)]
struct LodyMeta {
    #[serde(rename = "goalControl")]
    goal_control: GoalControl,
}

/// A goal command that Lody attaches to a prompt.
#[derive(Deserialize)]
pub(super) struct GoalControl {
    pub version: u64,
    pub action: String,
    #[serde(default, deserialize_with = "or_default")]
    pub objective: Option<String>,
}

impl Params {
    pub(super) fn goal_control(&self) -> Option<&GoalControl> {
        Some(&self.meta.as_ref()?.lody.goal_control)
    }
}

/// One block of a prompt or a reply.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Content {
    #[serde(deserialize_with = "or_default")]
    pub text: Option<String>,
}

/// What the agent tells the editor in `session/update`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SessionUpdate {
    #[serde(rename = "sessionUpdate", deserialize_with = "or_default")]
    pub kind: UpdateKind,
    #[serde(deserialize_with = "or_default")]
    pub content: Content,
    pub message_id: Option<Value>,
    /// Of a tool call. Agents give the tool's name in this, or somewhere in `title`.
    #[serde(deserialize_with = "or_default")]
    pub name: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub title: Option<String>,
    #[serde(deserialize_with = "or_default")]
    cost: Option<Cost>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum UpdateKind {
    UserMessageChunk,
    AgentMessageChunk,
    ToolCall,
    AvailableCommandsUpdate,
    SessionInfoUpdate,
    #[default]
    Other,
}

#[derive(Deserialize)]
struct Cost {
    amount: f64,
    currency: String,
}

impl SessionUpdate {
    /// What the whole session has cost so far.
    pub(super) fn dollars(&self) -> Option<f64> {
        self.cost.as_ref().filter(|cost| cost.currency == "USD").map(|cost| cost.amount)
    }
}

/// The results of all the methods that lookout looks into.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Answer {
    #[serde(deserialize_with = "or_default")]
    pub protocol_version: Option<u64>,
    #[serde(deserialize_with = "or_default")]
    pub session_id: Option<String>,
    #[serde(deserialize_with = "or_default")]
    stop_reason: Option<String>,
    /// `None` only if the field is missing. An agent that gives null says that the turn used nothing.
    #[serde(deserialize_with = "null_as_nothing_used")]
    pub usage: Option<Usage>,
}

impl Answer {
    pub(super) fn is_cancelled(&self) -> bool {
        self.stop_reason.as_deref() == Some("cancelled")
    }

    pub(super) fn is_refusal(&self) -> bool {
        self.stop_reason.as_deref() == Some("refusal")
    }
}

/// The tokens of one turn.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Usage {
    pub total_tokens: Option<u64>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub thought_tokens: Option<u64>,
    pub cached_read_tokens: Option<u64>,
    pub cached_write_tokens: Option<u64>,
}

fn null_as_nothing_used<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Usage>, D::Error> {
    Ok(Some(match Value::deserialize(deserializer)? {
        Value::Null => Usage { total_tokens: Some(0), ..Usage::default() },
        usage => Usage::deserialize(usage).unwrap_or_default(),
    }))
}
