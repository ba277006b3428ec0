//! The lines that the daemon sends, in both their earlier and their later shapes.

use std::fmt;

use lookout_core::{Failure, Outcome, Spend, Time, Tokens};
use serde::Deserialize;
use serde_json::Value;

use crate::{json::or_default, provider_error};

/// The events that lookout asks for. Streamed text, which is most of the traffic, is left out.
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
const MAX_REFUSAL_BYTES: usize = 300;

/// One line from the daemon.
pub(super) enum Line {
    /// It is opening its store, and greets afterwards.
    Starting,
    Ready(Greeting),
    /// A request that the daemon could not parse is refused with no id.
    Reply {
        id: Option<u64>,
        reply: Reply,
    },
    /// The replay is over, at this cursor.
    Live(u64),
    /// Some of the events that were asked for have been removed from the log.
    Pruned,
    /// `event` is `None` for one that lookout does not need or cannot read.
    Event {
        cursor: Option<u64>,
        event: Option<BotEvent>,
    },
    Unknown,
}

pub(super) type Reply = Result<Value, Refused>;

/// The daemon's refusal of one request.
#[derive(Debug)]
pub(super) struct Refused {
    pub code: String,
    detail: Option<String>,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = format!("{} {}", self.code, self.detail.as_deref().unwrap_or_default());
        write!(f, "the daemon answered `{}`", lookout_core::text::one_line(&words, MAX_REFUSAL_BYTES).trim_end())
    }
}

/// What the daemon says of itself on a new connection.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Greeting {
    pub protocol: u64,
    #[serde(deserialize_with = "or_default")]
    store: Store,
}

#[derive(Default, Deserialize)]
struct Store {
    identity: Option<String>,
}

impl Greeting {
    /// An earlier daemon gives its store no identity.
    pub(super) fn store(&self) -> Option<&str> {
        self.store.identity.as_deref()
    }
}

/// One thing that happened to the bot of this name.
pub(super) struct BotEvent {
    pub bot: String,
    pub kind: EventKind,
}

/// Submissions and turns are numbered by one counter. A turn has the number of the submission that started it.
pub(super) enum EventKind {
    Created {
        entry: Entry,
        at: Option<Time>,
    },
    Deleted,
    Queued {
        submission: u64,
        request_id: Option<String>,
    },
    /// It joined a running turn, was withdrawn, or failed before it started.
    Dequeued {
        submission: u64,
    },
    TurnStarted {
        turn: u64,
        request_id: Option<String>,
        folder: Option<String>,
    },
    ToolStarted {
        turn: u64,
        tool: String,
    },
    Usage {
        turn: u64,
        spend: Spend,
    },
    AwaitsApproval,
    Paced {
        until: Time,
    },
    Resumed,
    TurnFinished {
        turn: u64,
        ending: Ending,
    },
}

/// What tells the kinds of line apart.
#[derive(Deserialize)]
struct Head {
    event: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    cursor: Option<u64>,
}

#[derive(Deserialize)]
struct ReplyLine {
    id: Option<u64>,
    result: Option<Value>,
    error: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    detail: Option<String>,
}

#[derive(Deserialize)]
struct EventLine {
    bot: String,
    turn: Option<u64>,
    /// The submission that the event is about. Earlier daemons call it a turn even while it waits.
    message: Option<u64>,
    written_ms: Option<Time>,
    #[serde(default)]
    data: Value,
}

impl Line {
    pub(super) fn parse(line: &Value) -> Self {
        let Ok(head) = Head::deserialize(line) else { return Self::Unknown };
        match head.event.as_deref() {
            None => ReplyLine::deserialize(line).map_or(Self::Unknown, ReplyLine::into_line),
            Some("starting") => Self::Starting,
            Some("ready") => Greeting::deserialize(line).map_or(Self::Unknown, Self::Ready),
            Some("follow_live") => Self::Live(head.cursor.unwrap_or(0)),
            Some("pruned") => Self::Pruned,
            Some(kind) if KINDS.contains(&kind) => {
                let event =
                    EventLine::deserialize(line).and_then(|line| line.into_event(kind)).unwrap_or_else(|error| {
                        tracing::warn!("skipped a `{kind}` event of the agent daemon: {error}");
                        None
                    });
                Self::Event { cursor: head.cursor, event }
            }
            Some(_) => Self::Event { cursor: head.cursor, event: None },
        }
    }
}

impl ReplyLine {
    fn into_line(self) -> Line {
        let reply = match self.error {
            Some(code) => Err(Refused { code, detail: self.detail }),
            None if self.id.is_none() && self.result.is_none() => return Line::Unknown,
            None => Ok(self.result.unwrap_or_default()),
        };
        Line::Reply { id: self.id, reply }
    }
}

#[derive(Default, Deserialize)]
struct Submission {
    request_id: Option<String>,
    workspace: Option<String>,
    message: Option<u64>,
}

#[derive(Deserialize)]
struct ToolStarted {
    name: String,
}

#[derive(Deserialize)]
struct Usage {
    input_tokens: Option<u64>,
    cached_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    work_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct Waiting {
    /// A flag, or a description of what is to be approved.
    approval: Option<Value>,
}

#[derive(Deserialize)]
struct Paced {
    resume_at_ms: Option<Time>,
}

impl EventLine {
    fn into_event(self, kind: &str) -> serde_json::Result<Option<BotEvent>> {
        Ok(self.read_data(kind)?.map(|kind| BotEvent { bot: self.bot, kind }))
    }

    fn read_data(&self, kind: &str) -> serde_json::Result<Option<EventKind>> {
        let data = &self.data;
        let no_turn = || serde::de::Error::missing_field("turn");
        let turn = || self.turn.ok_or_else(no_turn);
        let submission = || self.message.or(self.turn).ok_or_else(no_turn);
        let submitted = || Option::<Submission>::deserialize(data).map(Option::unwrap_or_default);
        Ok(match kind {
            "created" | "forked" => {
                let entry = BotFields::deserialize(data)?.into_entry(self.bot.clone());
                entry.map(|entry| EventKind::Created { entry, at: self.written_ms })
            }
            "deleted" => Some(EventKind::Deleted),
            "queued" => Some(EventKind::Queued { submission: submission()?, request_id: submitted()?.request_id }),
            "steered" => submitted()?.message.map(|submission| EventKind::Dequeued { submission }),
            "message_ended" => Some(EventKind::Dequeued { submission: submission()? }),
            "accepted" => {
                let Submission { request_id, workspace, .. } = submitted()?;
                Some(EventKind::TurnStarted { turn: turn()?, request_id, folder: workspace })
            }
            "tool_started" => {
                Some(EventKind::ToolStarted { turn: turn()?, tool: ToolStarted::deserialize(data)?.name })
            }
            "usage" => Some(EventKind::Usage { turn: turn()?, spend: Usage::deserialize(data)?.spend() }),
            "turn_waiting" => match Waiting::deserialize(data)?.approval {
                None | Some(Value::Bool(false)) => None,
                Some(_) => Some(EventKind::AwaitsApproval),
            },
            "turn_paced" => Paced::deserialize(data)?.resume_at_ms.map(|until| EventKind::Paced { until }),
            "turn_resumed" => Some(EventKind::Resumed),
            "turn_finished" => Some(EventKind::TurnFinished { turn: turn()?, ending: Ending::deserialize(data)? }),
            _ => None,
        })
    }
}

impl Usage {
    fn spend(&self) -> Spend {
        let input = self.input_tokens.unwrap_or(0);
        let spend = Spend::new(input, self.cached_input_tokens.unwrap_or(0), self.output_tokens.unwrap_or(0), None);
        match (self.output_tokens, self.work_tokens) {
            (None, Some(tokens)) => Spend { tokens: Tokens(tokens), ..spend },
            _ => spend,
        }
    }
}

/// A bot, as a listing or its first event gives it.
pub(super) struct Entry {
    pub id: u64,
    pub name: String,
    pub creator: Option<u64>,
    pub folder: Option<String>,
    pub running: Option<u64>,
}

/// The fields of an [`Entry`] as the daemon names them.
#[derive(Deserialize)]
pub(super) struct BotFields {
    bot_id: Option<u64>,
    /// The earlier name of `bot_id`.
    #[serde(default, deserialize_with = "or_default")]
    id: Option<u64>,
    /// Only in a listing.
    pub name: Option<String>,
    created_by_id: Option<u64>,
    workspace: Option<String>,
    running_turn: Option<u64>,
}

impl BotFields {
    pub(super) fn into_entry(self, name: String) -> Option<Entry> {
        if name.len() > MAX_NAME_BYTES {
            return None;
        }
        let id = self.bot_id.or(self.id)?;
        Some(Entry { id, name, creator: self.created_by_id, folder: self.workspace, running: self.running_turn })
    }
}

/// How a turn ended, from its last event or from the answer to `wait`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Ending {
    status: Option<String>,
    // The rest is read leniently, since a turn has ended whatever is said about it.
    #[serde(deserialize_with = "or_default")]
    pub error: Option<String>,
    #[serde(deserialize_with = "or_default")]
    detail: Option<String>,
    /// Names the stored reply. lookout only hands it back.
    pub checkpoint: Value,
    /// The start of the reply. Only `wait` gives it.
    #[serde(deserialize_with = "or_default")]
    pub text: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub text_truncated: bool,
}

impl Ending {
    pub(super) fn of_error(code: String) -> Self {
        Self { error: Some(code), ..Self::default() }
    }

    /// False where the daemon no longer knows the turn, or describes it in an unknown way.
    pub(super) fn is_known(&self) -> bool {
        self.status.is_some()
    }

    /// `None` for a steer that was taken in, which was no turn.
    pub(super) fn outcome(&self) -> Option<Outcome> {
        let code = self.error.as_deref();
        Some(match (self.status.as_deref(), code) {
            (Some("steered"), _) => return None,
            (Some("completed"), _) => Outcome::Completed,
            (Some("interrupted"), Some("process_interrupted" | "daemon_shutdown")) => Outcome::died(),
            (Some("interrupted"), _) => Outcome::Interrupted,
            _ => {
                let words: Vec<&str> = code.into_iter().chain(self.detail.as_deref()).collect();
                let message = words.join(": ");
                Outcome::Failed { failure: classify(code.unwrap_or_default(), &message), message }
            }
        })
    }
}

/// `message` holds the code, and with it any HTTP status. Only its words tell a rate limit from an empty account.
fn classify(code: &str, message: &str) -> Failure {
    if !code.starts_with("provider_") {
        return if is_permanent(code) { Failure::Permanent } else { Failure::Unnamed };
    }
    match code {
        "provider_login_expired" | "provider_login_unavailable" | "provider_http_401" => Failure::Login,
        "provider_unavailable" | "provider_family_mismatch" => Failure::Permanent,
        _ => provider_error::classify(message),
    }
}

pub(super) fn is_permanent(code: &str) -> bool {
    PERMANENT_ERRORS.contains(&code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_error_has_its_class() {
        let outage = Failure::Outage { retry_at: None };
        for (code, detail, expected) in [
            ("provider_http_429", "", outage),
            ("provider_http_529", "", outage),
            ("provider_http_429", "usage_limit_reached", Failure::UsageLimit { retry_at: None }),
            ("provider_http_429", "insufficient_quota", Failure::NoCredit),
            ("provider_http_402", "", Failure::NoCredit),
            ("provider_http_403", "", Failure::Login),
            ("provider_http_403", "content_policy_violation", Failure::Safety),
            ("provider_http_404", "model_not_found", Failure::UnknownModel),
            ("provider_login_expired", "", Failure::Login),
            ("budget_exhausted", "", Failure::Permanent),
            ("storage_error", "disk quota exceeded", Failure::Unnamed),
        ] {
            let ending = Ending { detail: Some(detail.into()), ..Ending::of_error(code.into()) };
            assert_eq!(
                ending.outcome(),
                Some(Outcome::Failed { failure: expected, message: format!("{code}: {detail}") })
            );
        }
    }

    #[test]
    fn no_line_causes_a_panic() {
        let samples = [
            r#"{"event":"ready","protocol":105,"store":{"identity":"ab"}}"#,
            r#"{"id":7,"error":"bot_not_found","detail":"gone"}"#,
            r#"{"event":"created","cursor":1,"bot":"a","written_ms":5,"data":{"bot_id":1,"workspace":"/srv"}}"#,
            r#"{"event":"usage","cursor":2,"bot":"a","turn":4,"data":{"input_tokens":9,"work_tokens":3}}"#,
            r#"{"event":"turn_finished","cursor":3,"bot":"a","turn":4,"data":{"status":"failed","error":"x"}}"#,
        ];
        lookout_fuzz::bytes(&samples, |line| {
            let line = serde_json::from_slice(line).map_or(Line::Unknown, |line| Line::parse(&line));
            !matches!(line, Line::Unknown | Line::Event { event: None, .. })
        });
    }
}
