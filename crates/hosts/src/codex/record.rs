//! The lines of a rollout file that matter to lookout.

use jiff::{Timestamp, civil, tz::TimeZone};
use lookout_core::{Failure, Outcome, Spend, Time, units};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::sandbox::Settings;

pub(super) struct Stamped {
    pub at: Time,
    pub ordinal: u64,
    pub record: Record,
}

pub(super) enum Record {
    Header(Header),
    Settings(Settings),
    TurnStarted { turn: String, from_queue: bool },
    Message { id: String },
    ToolCalled { tool: String },
    Usage { turn: String, spend: Spend },
    Tasks(Vec<Task>),
    TurnEnded { turn: String, outcome: Outcome, reply: Option<String> },
}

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
    #[serde(rename = "type", default)]
    kind: &'a str,
}

impl Record {
    pub(super) fn parse(line: &[u8]) -> serde_json::Result<Option<Stamped>> {
        let envelope: Envelope<'_> = serde_json::from_slice(line)?;
        let (payload, at) = (envelope.payload.get(), envelope.timestamp);
        let value = || serde_json::from_str::<Value>(payload);
        let record = match envelope.kind {
            "session_meta" => Some(Self::Header(serde_json::from_str(payload)?)),
            "turn_context" => Settings::read(&value()?).map(Self::Settings),
            "token_usage_record" => usage(&value()?),
            "response_item" if serde_json::from_str::<Tag<'_>>(payload)?.kind.ends_with("_call") => {
                Some(tool(&value()?))
            }
            "event_msg" => match serde_json::from_str::<Tag<'_>>(payload)?.kind {
                "thread_settings_applied" => Settings::read(&value()?["thread_settings"]).map(Self::Settings),
                "item_completed" => item(&value()?["item"]),
                kind @ ("task_started" | "task_complete" | "turn_aborted") => turn(kind, &value()?, at),
                _ => None,
            },
            _ => None,
        };
        Ok(record.map(|record| Stamped { at: Time::from(at), ordinal: envelope.ordinal, record }))
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(Into::into)
}

fn usage(payload: &Value) -> Option<Record> {
    let count = |name| payload["usage"][name].as_u64().unwrap_or(0);
    let spend = Spend::new(count("input_tokens"), count("cached_input_tokens"), count("output_tokens"), None);
    Some(Record::Usage { turn: text(&payload["turn_id"])?, spend })
}

/// A shell command that only runs `lookout`, and a code-mode cell that only calls its tools, are given as its own tool.
fn tool(call: &Value) -> Record {
    let arguments: Value =
        call["arguments"].as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let words = arguments["cmd"].as_str().and_then(shlex::split).unwrap_or_default();
    let runs_only_lookout = words.first().is_some_and(|program| program.rsplit('/').next() == Some("lookout"))
        && !words.iter().any(|word| ["&&", "||", "|"].contains(&word.as_str()) || word.ends_with(';'));
    let in_cell: Vec<&str> = call["input"].as_str().unwrap_or_default().split("tools.").skip(1).collect();
    let calls_only_lookout = !in_cell.is_empty() && in_cell.iter().all(|call| call.starts_with("mcp__lookout__"));
    let name = [&call["namespace"], &call["name"]].into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join("__");
    Record::ToolCalled { tool: if runs_only_lookout || calls_only_lookout { "lookout".into() } else { name } }
}

fn item(item: &Value) -> Option<Record> {
    match item["type"].as_str()? {
        "UserMessage" => Some(Record::Message { id: text(&item["client_id"])? }),
        "SubAgentActivity" => Some(Record::Tasks(vec![Task {
            id: text(&item["agent_thread_id"])?,
            path: text(&item["agent_path"]),
            just_spawned: item["kind"] == "started",
        }])),
        "CollabAgentToolCall" if item["tool"] == "spawn_agent" => {
            let ids = item["receiver_thread_ids"].as_array()?.iter().filter_map(text);
            Some(Record::Tasks(ids.map(|id| Task { id, path: None, just_spawned: true }).collect()))
        }
        _ => None,
    }
}

fn turn(kind: &str, payload: &Value, at: Timestamp) -> Option<Record> {
    let turn = text(&payload["turn_id"])?;
    let outcome = match kind {
        "task_started" => {
            return Some(Record::TurnStarted {
                turn,
                from_queue: payload["turn_attribution"]["turn_trigger"] == "queue",
            });
        }
        // A restarted daemon closes the turns that it lost with the same reason as a person's interrupt.
        "turn_aborted" if payload["started_at"].is_null() => Outcome::died(),
        "turn_aborted" => Outcome::Interrupted,
        _ if payload["error"].is_null() => Outcome::Completed,
        _ => failed(&payload["error"], at),
    };
    Some(Record::TurnEnded { turn, outcome, reply: text(&payload["last_agent_message"]) })
}

fn failed(error: &Value, at: Timestamp) -> Outcome {
    let message = text(&error["message"]).unwrap_or_default();
    let info = &error["codex_error_info"];
    let status = info.as_object().and_then(|info| info.values().next()?["http_status_code"].as_u64());
    let failure = match (info.as_str(), status) {
        (Some("usage_limit_exceeded"), _) => {
            Failure::UsageLimit { retry_at: reset_time(&message, at, TimeZone::system()) }
        }
        // A rate limit names no time, and usually lifts within seconds.
        (_, Some(429)) => Failure::UsageLimit { retry_at: Some(Time::from(at)) },
        (Some("unauthorized"), _) | (_, Some(401 | 403)) => Failure::Permanent,
        _ => Failure::Transient,
    };
    Outcome::Failed { failure, message }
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
