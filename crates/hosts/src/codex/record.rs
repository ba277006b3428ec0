//! The lines of a rollout file that matter to lookout.

use std::collections::BTreeMap;

use jiff::{Timestamp, civil, tz::TimeZone};
use lookout_core::{Failure, Outcome, Spend, Time, units};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, from_str, value::RawValue};

use super::sandbox::Settings;
use crate::json::or_default;

/// A record, with its time and its number in the thread.
pub(super) struct Stamped {
    pub at: Time,
    pub ordinal: u64,
    pub record: Record,
}

/// What one line says.
pub(super) enum Record {
    Header(Header),
    Settings(Settings),
    TurnStarted { turn: String, from_queue: bool },
    Message { id: String },
    ToolsCalled(Vec<String>),
    Usage { turn: String, spend: Spend },
    Tasks(Vec<Task>),
    TurnEnded { turn: String, outcome: Outcome, reply: Option<String> },
}

/// The first line of a file.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Header {
    pub id: String,
    pub cwd: Option<String>,
    pub parent_thread_id: Option<String>,
    pub agent_nickname: Option<String>,
    /// Only under multi-agent v2.
    pub agent_path: Option<String>,
    /// The records before this one are a copy of the parent's history.
    pub subagent_history_start_ordinal: u64,
}

/// A sub-agent that a lead's log names.
#[derive(Clone, Debug)]
pub(super) struct Task {
    pub id: String,
    pub path: Option<String>,
    pub just_spawned: bool,
}

/// A lead knows its task as `/root/worker`, and named it `worker`.
pub(super) fn task_name(path: &str) -> String {
    path.rsplit('/').next().unwrap_or(path).into()
}

impl Header {
    pub(super) fn name(&self) -> Option<String> {
        self.agent_path.as_deref().map(task_name).or(self.agent_nickname.clone())
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    timestamp: Timestamp,
    #[serde(default)]
    ordinal: u64,
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    payload: &'a RawValue,
}

#[derive(Deserialize)]
struct Tag<'a> {
    #[serde(rename = "type")]
    kind: Option<&'a str>,
}

#[derive(Deserialize)]
struct TurnContext {
    cwd: String,
    #[serde(default)]
    approval_policy: Value,
    #[serde(default)]
    permission_profile: Value,
    #[serde(default, deserialize_with = "or_default")]
    active_permission_profile: Option<NamedProfile>,
}

#[derive(Deserialize)]
struct NamedProfile {
    id: String,
}

#[derive(Deserialize)]
struct SettingsApplied {
    thread_settings: TurnContext,
}

#[derive(Deserialize)]
struct TokenUsage {
    turn_id: String,
    usage: TokenCounts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenCounts {
    input_tokens: u64,
    cached_input_tokens: u64,
    output_tokens: u64,
}

#[derive(Deserialize)]
struct ToolCall {
    #[serde(rename = "type")]
    kind: String,
    namespace: Option<String>,
    name: Option<String>,
    /// JSON as text, for a function. Other kinds of call have an object here.
    #[serde(default, deserialize_with = "or_default")]
    arguments: Option<String>,
    /// The program of a code-mode cell.
    #[serde(default, deserialize_with = "or_default")]
    input: Option<String>,
}

#[derive(Deserialize)]
struct ShellArguments {
    cmd: String,
}

#[derive(Deserialize)]
struct ItemCompleted {
    item: Item,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Item {
    UserMessage {
        client_id: Option<String>,
    },
    SubAgentActivity {
        agent_thread_id: String,
        agent_path: Option<String>,
        kind: Option<String>,
    },
    CollabAgentToolCall {
        tool: String,
        #[serde(default)]
        receiver_thread_ids: Vec<String>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct TurnStart {
    turn_id: String,
    #[serde(default, deserialize_with = "or_default")]
    turn_attribution: Attribution,
}

#[derive(Default, Deserialize)]
struct Attribution {
    turn_trigger: Option<String>,
}

#[derive(Deserialize)]
struct TurnEnd {
    turn_id: String,
    started_at: Option<IgnoredAny>,
    last_agent_message: Option<String>,
    error: Option<TurnError>,
}

#[derive(Deserialize)]
struct TurnError {
    message: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    codex_error_info: Option<ErrorInfo>,
}

/// The kind of an error: a word, or an object whose one key is that word.
#[derive(Deserialize)]
#[serde(untagged)]
enum ErrorInfo {
    Word(String),
    Http(BTreeMap<String, HttpError>),
}

#[derive(Deserialize)]
struct HttpError {
    http_status_code: Option<u64>,
}

impl Record {
    /// `None` for a line that says nothing that lookout needs.
    pub(super) fn parse(line: &[u8]) -> serde_json::Result<Option<Stamped>> {
        let envelope: Envelope<'_> = serde_json::from_slice(line)?;
        let payload = envelope.payload.get();
        let record = match envelope.kind {
            "session_meta" => Some(Self::Header(from_str(payload)?)),
            "turn_context" => Some(from_str::<TurnContext>(payload)?.into_record()),
            "token_usage_record" => {
                let TokenUsage { turn_id, usage } = from_str(payload)?;
                let spend = Spend::new(usage.input_tokens, usage.cached_input_tokens, usage.output_tokens, None);
                Some(Self::Usage { turn: turn_id, spend })
            }
            "response_item" if from_str::<Tag<'_>>(payload)?.kind.is_some_and(|kind| kind.ends_with("_call")) => {
                Some(Self::ToolsCalled(from_str::<ToolCall>(payload)?.into_names()))
            }
            "event_msg" => Self::parse_event(payload, envelope.timestamp)?,
            _ => None,
        };
        Ok(record.map(|record| Stamped { at: Time::from(envelope.timestamp), ordinal: envelope.ordinal, record }))
    }

    fn parse_event(payload: &str, at: Timestamp) -> serde_json::Result<Option<Self>> {
        Ok(match from_str::<Tag<'_>>(payload)?.kind {
            Some("thread_settings_applied") => {
                Some(from_str::<SettingsApplied>(payload)?.thread_settings.into_record())
            }
            Some("item_completed") => from_str::<ItemCompleted>(payload)?.item.into_record(),
            Some("task_started") => {
                let start: TurnStart = from_str(payload)?;
                let from_queue = start.turn_attribution.turn_trigger.as_deref() == Some("queue");
                Some(Self::TurnStarted { turn: start.turn_id, from_queue })
            }
            Some("task_complete") => {
                let end: TurnEnd = from_str(payload)?;
                let outcome = end.error.map_or(Outcome::Completed, |error| error.into_outcome(at));
                Some(Self::TurnEnded { turn: end.turn_id, outcome, reply: end.last_agent_message })
            }
            Some("turn_aborted") => {
                let end: TurnEnd = from_str(payload)?;
                // A restarted daemon closes the turns that it lost with the same reason as a person's interrupt.
                let outcome = if end.started_at.is_some() { Outcome::Interrupted } else { Outcome::died() };
                Some(Self::TurnEnded { turn: end.turn_id, outcome, reply: end.last_agent_message })
            }
            _ => None,
        })
    }
}

impl TurnContext {
    fn into_record(self) -> Record {
        Record::Settings(Settings {
            cwd: self.cwd,
            approval_policy: self.approval_policy,
            profile: self.permission_profile,
            profile_name: self.active_permission_profile.map(|profile| profile.id),
        })
    }
}

impl ToolCall {
    /// What the call really runs, so that the core can tell work from talk with lookout: the tools that a code-mode cell
    /// calls, the program of a shell command that has only one, or else the tool itself.
    fn into_names(self) -> Vec<String> {
        if let Some(program) = self.only_program() {
            return vec![program];
        }
        let name_at_start = |code: &str| code.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
        let in_cell: Vec<String> =
            self.input.iter().flat_map(|code| code.split("tools.").skip(1)).map(name_at_start).collect();
        if !in_cell.is_empty() {
            return in_cell;
        }
        vec![match (self.namespace, self.name) {
            (Some(namespace), Some(name)) => format!("{namespace}__{name}"),
            (_, name) => name.unwrap_or(self.kind),
        }]
    }

    fn only_program(&self) -> Option<String> {
        let words = shlex::split(&from_str::<ShellArguments>(self.arguments.as_ref()?).ok()?.cmd)?;
        if words.iter().any(|word| ["&&", "||", "|"].contains(&word.as_str()) || word.ends_with(';')) {
            return None;
        }
        words.first()?.rsplit('/').next().map(Into::into)
    }
}

impl Item {
    fn into_record(self) -> Option<Record> {
        match self {
            Self::UserMessage { client_id } => Some(Record::Message { id: client_id? }),
            Self::SubAgentActivity { agent_thread_id, agent_path, kind } => {
                let just_spawned = kind.as_deref() == Some("started");
                Some(Record::Tasks(vec![Task { id: agent_thread_id, path: agent_path, just_spawned }]))
            }
            Self::CollabAgentToolCall { tool, receiver_thread_ids } if tool == "spawn_agent" => {
                let tasks = receiver_thread_ids.into_iter().map(|id| Task { id, path: None, just_spawned: true });
                Some(Record::Tasks(tasks.collect()))
            }
            Self::CollabAgentToolCall { .. } | Self::Other => None,
        }
    }
}

impl TurnError {
    fn into_outcome(self, at: Timestamp) -> Outcome {
        let message = self.message.unwrap_or_default();
        let failure = match self.codex_error_info {
            Some(ErrorInfo::Word(word)) if word == "usage_limit_exceeded" => {
                Failure::UsageLimit { retry_at: reset_time(&message, at, TimeZone::system()) }
            }
            Some(ErrorInfo::Word(word)) if word == "unauthorized" => Failure::Permanent,
            Some(ErrorInfo::Http(errors)) => match errors.values().find_map(|error| error.http_status_code) {
                Some(429) => Failure::Outage { retry_at: None },
                Some(401 | 403) => Failure::Permanent,
                _ => Failure::Unnamed,
            },
            _ => Failure::Unnamed,
        };
        Outcome::Failed { failure, message }
    }
}

/// Reads `Try again at 6:10 PM.` and `Try again at Dec 26th, 2026 6:10 PM.` The seconds are cut off, so it gives the
/// end of that minute.
fn reset_time(message: &str, at: Timestamp, zone: TimeZone) -> Option<Time> {
    let when = message.rsplit_once("again at ")?.1.trim_end_matches('.');
    let local = match when.split_once(", ") {
        Some((day, rest)) => {
            let day = day.trim_end_matches(char::is_alphabetic);
            civil::DateTime::strptime("%b %d %Y %I:%M %p", format!("{day} {rest}")).ok()?
        }
        None => zone.to_datetime(at).date().to_datetime(civil::Time::strptime("%I:%M %p", when).ok()?),
    };
    Some(Time::from(zone.to_timestamp(local).ok()?) + units::MINUTE)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reset_time_is_read_in_the_local_zone_and_rounded_up() {
        let (at, zone) = ("2026-12-25T17:10:28Z".parse().unwrap(), TimeZone::fixed(jiff::tz::offset(1)));
        let read = |message| reset_time(message, at, zone.clone()).map(|at| at.timestamp().to_string());
        assert_eq!(read("Limit. Try again at 7:10 PM.").unwrap(), "2026-12-25T18:11:00Z");
        assert_eq!(read("Upgrade or try again at Jan 2nd, 2027 12:05 AM.").unwrap(), "2027-01-01T23:06:00Z");
        assert_eq!(read("Try again later."), None);
    }

    #[test]
    fn a_call_is_named_by_what_it_runs() {
        let names = |call| serde_json::from_value::<ToolCall>(call).unwrap().into_names();
        let shell = |cmd: &str| {
            names(
                json!({"type": "function_call", "name": "exec_command", "arguments": json!({"cmd": cmd}).to_string()}),
            )
        };
        assert_eq!(shell("/bin/lookout report done"), ["lookout"]);
        assert_eq!(shell("lookout list && make"), ["exec_command"]);
        let code = "await tools.mcp__lookout__goal({}); await tools.exec_command({})";
        assert_eq!(names(json!({"type": "custom_tool_call", "input": code})), ["mcp__lookout__goal", "exec_command"]);
    }

    #[test]
    fn no_line_causes_a_panic() {
        let records = [
            ("session_meta", r#"{"id":"t2","cwd":"/srv","parent_thread_id":"t1","agent_path":"/root/fix"}"#),
            ("turn_context", r#"{"cwd":"/srv","approval_policy":"never","permission_profile":{"type":"disabled"}}"#),
            (
                "token_usage_record",
                r#"{"turn_id":"5","usage":{"input_tokens":9,"cached_input_tokens":8,"output_tokens":4}}"#,
            ),
            (
                "response_item",
                r#"{"type":"function_call","name":"exec_command","arguments":"{\"cmd\":\"lookout list\"}"}"#,
            ),
            ("event_msg", r#"{"type":"task_started","turn_id":"5","turn_attribution":{"turn_trigger":"queue"}}"#),
            ("event_msg", r#"{"type":"item_completed","item":{"type":"SubAgentActivity","agent_thread_id":"t2"}}"#),
            (
                "event_msg",
                r#"{"type":"task_complete","turn_id":"5","error":{"codex_error_info":{"x":{"http_status_code":429}}}}"#,
            ),
        ];
        let lines = records.map(|(kind, payload)| {
            format!(r#"{{"timestamp":"2026-12-25T17:10:28.5Z","ordinal":3,"type":"{kind}","payload":{payload}}}"#)
        });
        lookout_fuzz::bytes(&lines.each_ref().map(String::as_str), |line| matches!(Record::parse(line), Ok(Some(_))));
    }

    #[test]
    fn no_reset_time_causes_a_panic() {
        let samples = ["Try again at 7:10 PM.", "Try again at Dec 30th, 2027 12:05 AM."];
        lookout_fuzz::text(&samples, |message| reset_time(message, Timestamp::UNIX_EPOCH, TimeZone::UTC).is_some());
    }
}
