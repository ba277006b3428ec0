//! The lines of the `jsonl` format, in both directions.

use std::{borrow::Cow, fmt};

use lookout_core::{AgentId, Body, Event, Failure, Message, Outcome, Profile, Spend, Time, TurnId};
use serde::{Deserialize, Deserializer, de};
use serde_json::{json, value::RawValue};

use super::ids::AgentIds;
use crate::json::or_default;

const MAX_ID_BYTES: usize = 1024;
const KNOWN_EVENTS: [&str; 6] =
    ["agent_created", "turn_started", "tool_called", "usage", "turn_ended", "agent_deleted"];

/// Fields are parsed only by the event that uses them, so that another event may use the same name otherwise.
#[derive(Deserialize)]
struct Record<'a> {
    #[serde(borrow)]
    event: Id<'a>,
    #[serde(borrow)]
    agent: Id<'a>,
    #[serde(borrow)]
    turn: Option<&'a RawValue>,
    name: Option<&'a RawValue>,
    lead: Option<&'a RawValue>,
    cwd: Option<&'a RawValue>,
    message: Option<&'a RawValue>,
    tool: Option<&'a RawValue>,
    input_tokens: Option<&'a RawValue>,
    cached_tokens: Option<&'a RawValue>,
    output_tokens: Option<&'a RawValue>,
    cost_usd: Option<&'a RawValue>,
    status: Option<&'a RawValue>,
    reply: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

/// All that is asked of an event that lookout does not know.
#[derive(Deserialize)]
struct Kind {
    event: String,
}

/// The `error` of a failed turn, where it is an object. A field of another shape counts as absent.
#[derive(Default, Deserialize)]
#[serde(default)]
struct TurnError {
    #[serde(deserialize_with = "or_default")]
    kind: Option<String>,
    #[serde(deserialize_with = "or_default")]
    message: Option<String>,
    #[serde(deserialize_with = "or_default")]
    retry_at: Option<jiff::Timestamp>,
}

impl TurnError {
    fn parse(error: &RawValue) -> Self {
        let only_words = |_| Self { message: serde_json::from_str(error.get()).ok(), ..Self::default() };
        serde_json::from_str(error.get()).unwrap_or_else(only_words)
    }
}

/// A string or an integer: `7` is `"7"`.
struct Id<'a>(Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Id<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Cow<'de, str>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or an integer")
            }
            fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(text.into())
            }
            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(text.to_owned().into())
            }
            fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
                Ok(number.to_string().into())
            }
            fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
                Ok(number.to_string().into())
            }
        }
        deserializer.deserialize_any(Visitor).map(Id)
    }
}

fn text<'a, T: From<Cow<'a, str>>>(field: Option<&'a RawValue>) -> Option<T> {
    let raw = field?.get();
    // A string without escapes needs no second parse.
    let plain = raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let plain = plain.filter(|inner| memchr::memchr(b'\\', inner.as_bytes()).is_none()).map(Cow::Borrowed);
    plain.or_else(|| serde_json::from_str::<Id<'_>>(raw).ok().map(|id| id.0)).map(T::from)
}

fn number(field: Option<&RawValue>, name: &str) -> Result<Option<f64>, String> {
    let parse = |field: &RawValue| field.get().trim_matches('"').parse::<f64>().ok().filter(|number| *number >= 0.0);
    field.map(|field| parse(field).ok_or_else(|| format!("`{name}` is not a number of 0 or more"))).transpose()
}

fn checked_id<T: AsRef<str>>(id: Option<T>, name: &str) -> Result<T, String> {
    id.filter(|id| (1..=MAX_ID_BYTES).contains(&id.as_ref().len()))
        .ok_or_else(|| format!("`{name}` must be an integer, or a string of 1 to {MAX_ID_BYTES} bytes"))
}

/// The event on a line, nothing for an event that lookout does not know, or why the line is skipped.
pub(super) fn event(ids: &mut AgentIds, line: Option<&[u8]>) -> Result<Option<(AgentId, Event)>, String> {
    let line = line.ok_or("it is over 16 MiB")?;
    let line = str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::Borrowed);
    let record: Record<'_> = match serde_json::from_str(&line) {
        Ok(record) => record,
        Err(error) => {
            serde_json::from_str::<de::IgnoredAny>(&line).map_err(|_| format!("it is not JSON ({error})"))?;
            let unknown = serde_json::from_str::<Kind>(&line).is_ok_and(|kind| !KNOWN_EVENTS.contains(&&*kind.event));
            return if unknown { Ok(None) } else { Err(format!("it is not an event ({error})")) };
        }
    };
    let turn = || checked_id(text::<TurnId>(record.turn), "turn");
    let folder = || text::<String>(record.cwd).filter(|cwd| !cwd.is_empty());
    let event = match record.event.0.as_ref() {
        "agent_created" => Event::Seen(Box::new(Profile {
            name: text(record.name),
            lead: checked_id(text::<TurnId>(record.lead), "lead").ok().map(|lead| ids.get(&lead)),
            folder: folder(),
            ..Profile::default()
        })),
        "turn_started" => Event::TurnStarted { turn: turn()?, message: text(record.message), folder: folder() },
        "tool_called" => Event::ToolCalled { turn: turn()?, tool: text(record.tool).unwrap_or_default() },
        "usage" => {
            let count = |field, name| number(field, name).map(|count| count.unwrap_or(0.0) as u64);
            let spend = Spend::new(
                count(record.input_tokens, "input_tokens")?,
                count(record.cached_tokens, "cached_tokens")?,
                count(record.output_tokens, "output_tokens")?,
                number(record.cost_usd, "cost_usd")?,
            );
            Event::Usage { turn: turn()?, spend }
        }
        "turn_ended" => Event::TurnEnded { turn: turn()?, outcome: outcome(&record), reply: text(record.reply) },
        "agent_deleted" => Event::Deleted,
        _ => return Ok(None),
    };
    Ok(Some((ids.get(&checked_id(Some(record.agent.0), "agent")?), event)))
}

/// A turn with a status that lookout does not know has ended all the same, and has not completed.
fn outcome(record: &Record<'_>) -> Outcome {
    match text::<TurnId>(record.status).as_deref() {
        Some("completed") => Outcome::Completed,
        Some("interrupted") => Outcome::Interrupted,
        status => {
            let error = record.error.map(TurnError::parse).unwrap_or_default();
            let failure = match error.kind.as_deref() {
                Some("usage_limit") => Failure::UsageLimit { retry_at: error.retry_at.map(Time::from) },
                Some("permanent") => Failure::Permanent,
                _ => Failure::Unnamed,
            };
            let unknown = (status != Some("failed")).then_some("its `status` is not completed, failed or interrupted");
            let message = error.message.as_deref().or(unknown).unwrap_or_default().into();
            Outcome::Failed { failure, message }
        }
    }
}

/// The line for a message, unless the format has no such kind.
pub(super) fn line(message: &Message) -> Option<Vec<u8>> {
    let (id, agent, goal) = (&message.id, message.agent.local(), message.goal);
    let object = match &message.body {
        Body::Continue { text } => json!({"id": id, "kind": "continue", "agent": agent, "goal": goal, "text": text}),
        Body::Interrupt { turn } => json!({"id": id, "kind": "interrupt", "agent": agent, "goal": goal, "turn": turn}),
        Body::News(news) => json!({
            "id": id, "kind": "news", "agent": agent, "about": news.about.as_ref().map(AgentId::local), "goal": goal,
            "status": news.status, "text": news.line, "reply": news.reply,
        }),
        Body::Withdraw { .. } | Body::Notice(_) => return None,
    };
    Some(format!("{object}\n").into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_line_causes_a_panic_here_or_in_the_core() {
        let samples = [
            r#"{"event":"agent_created","agent":"a7","name":"shop.fix","lead":1,"cwd":"/srv/shop"}"#,
            r#"{"event":"turn_started","agent":"a7","turn":"5","message":"lookout-c3fea61c59b8-1"}"#,
            r#"{"event":"tool_called","agent":"a7","turn":5,"tool":"shell"}"#,
            r#"{"event":"usage","agent":"a7","turn":5,"input_tokens":9,"cached_tokens":8,"output_tokens":4,"cost_usd":0.1}"#,
            r#"{"event":"turn_ended","agent":"a7","turn":"5","status":"completed","reply":"Fixed."}"#,
            r#"{"event":"turn_ended","agent":"a7","turn":6,"error":{"kind":"usage_limit","retry_at":"2026-12-25T20:00:00Z"}}"#,
            r#"{"event":"agent_deleted","agent":"a7"}"#,
        ];
        let mut ids = AgentIds::new("team");
        let mut engine = lookout_core::Engine::default();
        lookout_fuzz::bytes(&samples, |line| {
            let Ok(Some((agent, event))) = event(&mut ids, Some(line)) else { return false };
            engine.observe(&agent, event);
            engine.finish();
            true
        });
    }
}
