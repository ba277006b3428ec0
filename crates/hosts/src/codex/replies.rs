//! The replies and notifications of Codex's daemon, as far as lookout reads them.

use std::path::PathBuf;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::json::{known_items, or_default};

/// Any JSON-RPC message from Codex.
#[derive(Deserialize)]
pub(super) struct Incoming {
    pub id: Option<Value>,
    pub method: Option<String>,
    #[serde(default)]
    pub params: Value,
    #[serde(default)]
    result: Value,
    error: Option<Value>,
}

/// An error or a warning. Codex gives some as objects and some as plain text.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Complaint {
    Text(String),
    Object { message: String },
}

impl Complaint {
    pub(super) fn into_text(self) -> String {
        let (Self::Text(text) | Self::Object { message: text }) = self;
        text
    }
}

impl Incoming {
    /// The id of the request that this answers. Codex's own requests have ids too, which overlap with lookout's.
    pub(super) fn reply_to(&self) -> Option<u64> {
        if self.method.is_some() { None } else { self.id.as_ref()?.as_u64() }
    }

    /// A reply's result, or the words of its refusal.
    pub(super) fn into_result(self) -> Result<Value, String> {
        match self.error {
            Some(error) => Err(Complaint::deserialize(&error).map_or_else(|_| error.to_string(), Complaint::into_text)),
            None => Ok(self.result),
        }
    }
}

/// The result of `initialize`.
#[derive(Deserialize)]
pub(super) struct Greeting {
    #[serde(default, rename = "userAgent", deserialize_with = "or_default")]
    pub user_agent: String,
}

/// The result of any method that lists something.
#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
pub(super) struct Page<T> {
    #[serde(deserialize_with = "known_items")]
    pub data: Vec<T>,
}

/// The result of `thread/read`.
#[derive(Deserialize)]
pub(super) struct ThreadRead {
    pub thread: ThreadInfo,
}

/// The daemon's description of a thread.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ThreadInfo {
    pub id: String,
    pub status: Status,
    pub cwd: Option<String>,
    /// Its rollout file.
    pub path: Option<PathBuf>,
    /// It has no rollout file, and so cannot be followed.
    #[serde(default)]
    pub ephemeral: bool,
    pub parent_thread_id: Option<String>,
    pub agent_nickname: Option<String>,
    name: Option<String>,
    /// For a top-level thread, Codex gives a word here.
    #[serde(default)]
    source: Value,
}

impl ThreadInfo {
    /// Codex names a thread after its first message, which may be a continuation.
    pub(super) fn given_name(&self) -> Option<&str> {
        self.name.as_deref().filter(|name| !name.starts_with("[lookout]"))
    }

    /// Only a sub-agent under multi-agent v2 has one.
    pub(super) fn agent_path(&self) -> Option<&str> {
        self.source.pointer("/subAgent/thread_spawn/agent_path")?.as_str()
    }

    pub(super) fn is_internal(&self) -> bool {
        super::record::is_internal(&self.source)
    }
}

/// What a thread is doing on the daemon.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub(super) enum Status {
    Idle,
    Active {
        #[serde(default, rename = "activeFlags")]
        flags: Vec<String>,
    },
    /// Idle after a failed turn.
    SystemError,
    /// Closed, or open in another process.
    NotLoaded,
    #[serde(other)]
    Unknown,
}

impl Status {
    pub(super) fn is_active(&self) -> bool {
        matches!(self, Self::Active { .. })
    }

    pub(super) fn awaits_person(&self) -> bool {
        matches!(self, Self::Active { flags } if flags.iter().any(|flag| flag.starts_with("waitingOn")))
    }
}

/// Codex's own goal on a thread: the result of `thread/goal/get`, and a part of the notifications about it.
#[derive(Deserialize)]
pub(super) struct OwnGoal {
    goal: Option<GoalStatus>,
}

#[derive(Deserialize)]
struct GoalStatus {
    status: String,
}

impl OwnGoal {
    pub(super) fn is_active(&self) -> bool {
        self.goal.as_ref().is_some_and(|goal| goal.status == "active")
    }
}

/// A message that waits in a thread's queue.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct QueueEntry {
    /// The queue's own id, which lookout only hands back.
    pub id: Value,
    pub client_user_message_id: Option<String>,
}

/// The result of `thread/queue/add`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct QueueAdded {
    pub queued_submission: QueueEntry,
}

/// What the connection to the daemon tells unasked.
pub(super) enum Notification {
    Thread {
        id: String,
        change: Change,
    },
    /// One that may still mean that a log has grown.
    Other,
    /// The connection ended, or a notification could not be read, so what the daemon said before may be stale.
    Missed,
}

/// What a notification says about one thread.
pub(super) enum Change {
    Status(Status),
    OwnGoal(OwnGoal),
    LogMoved,
    Deleted,
    TurnCompleted,
}

impl Notification {
    pub(super) fn parse(method: &str, parameters: &Value) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct About {
            #[serde(rename = "threadId")]
            id: String,
        }
        #[derive(Deserialize)]
        struct StatusChanged {
            status: Status,
        }
        let change = match method {
            "thread/status/changed" => Change::Status(StatusChanged::deserialize(parameters)?.status),
            "thread/goal/updated" | "thread/goal/cleared" => Change::OwnGoal(OwnGoal::deserialize(parameters)?),
            "thread/reverted" | "thread/archived" | "thread/unarchived" => Change::LogMoved,
            "thread/deleted" => Change::Deleted,
            "turn/completed" => Change::TurnCompleted,
            _ => return Ok(Self::Other),
        };
        Ok(Self::Thread { id: About::deserialize(parameters)?.id, change })
    }
}
