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
/// Python's `json` module writes these for numbers that JSON cannot hold.
const NON_NUMBERS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// What is wrong with a line.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// Why the whole line is skipped.
    Line(String),
    /// The field that is left out. The rest of the line counts.
    Number(&'static str),
}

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
    quota_percent: Option<&'a RawValue>,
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

fn checked_id<T: AsRef<str>>(id: Option<T>, name: &str) -> Result<T, Fault> {
    id.filter(|id| (1..=MAX_ID_BYTES).contains(&id.as_ref().len()))
        .ok_or_else(|| Fault::Line(format!("`{name}` must be an integer, or a string of 1 to {MAX_ID_BYTES} bytes")))
}

/// Whether a second line like this one can only be a copy of it.
pub(super) fn is_logged_once(line: &[u8]) -> bool {
    let kind = serde_json::from_slice::<Kind>(line);
    kind.is_ok_and(|kind| matches!(&*kind.event, "turn_started" | "turn_ended" | "agent_deleted"))
}

/// Gives the events on a line to `emit`. A line of a kind that lookout does not know has none.
pub(super) fn events(ids: &mut AgentIds, line: Option<&[u8]>, emit: impl FnMut(AgentId, Event)) -> Result<(), Fault> {
    let line = line.ok_or_else(|| Fault::Line("it is over 16 MiB".into()))?;
    let line = str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::Borrowed);
    if let Ok(record) = serde_json::from_str(&line) {
        return translate(ids, &record, emit);
    }
    let line = quote_non_numbers(&line);
    match serde_json::from_str(&line) {
        Ok(record) => translate(ids, &record, emit),
        Err(error) if serde_json::from_str::<de::IgnoredAny>(&line).is_err() => {
            Err(Fault::Line(format!("it is not JSON ({error})")))
        }
        Err(_) if serde_json::from_str::<Kind>(&line).is_ok_and(|kind| !KNOWN_EVENTS.contains(&&*kind.event)) => Ok(()),
        Err(error) => Err(Fault::Line(format!("it is not an event ({error})"))),
    }
}

/// Makes a string of each of the [`NON_NUMBERS`] that is outside one, so that the rest of the line can be read.
fn quote_non_numbers(line: &str) -> String {
    let mut quoted = String::with_capacity(line.len());
    let mut in_string = false;
    let mut is_escaped = false;
    let mut rest = line;
    while let Some(next) = rest.chars().next() {
        if !in_string && let Some(word) = NON_NUMBERS.iter().find(|word| rest.starts_with(**word)) {
            quoted.extend(["\"", word, "\""]);
            rest = &rest[word.len()..];
            continue;
        }
        if next == '"' && !is_escaped {
            in_string = !in_string;
        }
        is_escaped = next == '\\' && !is_escaped;
        quoted.push(next);
        rest = &rest[next.len_utf8()..];
    }
    quoted
}

fn translate(ids: &mut AgentIds, record: &Record<'_>, mut emit: impl FnMut(AgentId, Event)) -> Result<(), Fault> {
    let mut bad_number = None;
    let mut number = |field: Option<&RawValue>, name| {
        let parsed = field?.get().trim_matches('"').parse::<f64>().ok();
        let number = parsed.filter(|number| number.is_finite() && *number >= 0.0);
        if number.is_none() {
            bad_number = Some(name);
        }
        number
    };
    let mut quota = None;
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
            let spend = Spend::new(
                number(record.input_tokens, "input_tokens").unwrap_or(0.0) as u64,
                number(record.cached_tokens, "cached_tokens").unwrap_or(0.0) as u64,
                number(record.output_tokens, "output_tokens").unwrap_or(0.0) as u64,
                number(record.cost_usd, "cost_usd"),
            );
            quota = number(record.quota_percent, "quota_percent");
            Event::Usage { turn: turn()?, spend }
        }
        "turn_ended" => Event::TurnEnded { turn: turn()?, outcome: outcome(record), reply: text(record.reply) },
        "agent_deleted" => Event::Deleted,
        _ => return Ok(()),
    };
    let agent = checked_id(Some(record.agent.0.as_ref()), "agent")?;
    emit(ids.get(agent), event);
    if let Some(percent) = quota {
        emit(ids.get(agent), Event::Quota(percent.min(100.0) as u8));
    }
    bad_number.map_or(Ok(()), |field| Err(Fault::Number(field)))
}

/// A turn with a status that lookout does not know has ended all the same, and has not completed.
fn outcome(record: &Record<'_>) -> Outcome {
    match text::<TurnId>(record.status).as_deref() {
        Some("completed") => Outcome::Completed,
        Some("interrupted") => Outcome::Interrupted,
        status => {
            let error = record.error.map(TurnError::parse).unwrap_or_default();
            let retry_at = error.retry_at.map(Time::from);
            let failure = match error.kind.as_deref() {
                Some("usage_limit") => Failure::UsageLimit { retry_at },
                Some("safety") => Failure::Safety,
                Some("permanent") => Failure::Permanent,
                // Only an error that will pass has a time at which to try again.
                _ if retry_at.is_some() => Failure::Outage { retry_at },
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

    fn read(fields: &str) -> (Vec<Event>, Result<(), Fault>) {
        let line = format!(r#"{{"agent":"a","turn":1,{fields}}}"#);
        let mut found = Vec::new();
        let result = events(&mut AgentIds::new("team"), Some(line.as_bytes()), |_, event| found.push(event));
        (found, result)
    }

    #[test]
    fn a_bad_number_loses_only_itself() {
        for cost in ["NaN", "Infinity", "-Infinity", "-1", "1e999", r#""free""#, "{}"] {
            let fields =
                format!(r#""event":"usage","x":"\"NaN\\","cost_usd":{cost},"input_tokens":9,"quota_percent":79.9"#);
            let usage = Event::Usage { turn: "1".into(), spend: Spend::new(9, 0, 0, None) };
            assert_eq!(read(&fields), (vec![usage, Event::Quota(79)], Err(Fault::Number("cost_usd"))), "{cost}");
        }
    }

    #[test]
    fn each_kind_of_error_has_its_class() {
        let retry_at = Some(Time::from_millis(1000));
        for (error, expected) in [
            (r#"{"kind":"usage_limit","retry_at":"1970-01-01T00:00:01Z"}"#, Failure::UsageLimit { retry_at }),
            (r#"{"kind":"transient","retry_at":"1970-01-01T00:00:01Z"}"#, Failure::Outage { retry_at }),
            (r#"{"kind":"transient"}"#, Failure::Unnamed),
            (r#"{"kind":"safety"}"#, Failure::Safety),
            (r#"{"kind":"permanent"}"#, Failure::Permanent),
            ("{}", Failure::Unnamed),
        ] {
            let (found, _) = read(&format!(r#""event":"turn_ended","status":"failed","error":{error}"#));
            let outcome = Outcome::Failed { failure: expected, message: String::new() };
            assert_eq!(found, [Event::TurnEnded { turn: "1".into(), outcome, reply: None }]);
        }
    }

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
            let mut has_event = false;
            let read = events(&mut ids, Some(line), |agent, event| {
                engine.observe(&agent, event);
                has_event = true;
            });
            engine.finish();
            read.is_ok() && has_event
        });
    }
}
