//! Reads the rows that a session's transcript has gained. It is the only log that OpenCode stores.
//!
//! Pages are read from the newest back, because a forward cursor whose row an undo removed gives empty pages for ever.

use std::time::Duration;

use lookout_core::{Failure, Outcome, Spend, Time, text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::api::{Api, Error, items};

/// Most readings find a row or two.
const FIRST_PAGE_ROWS: &str = "4";
const PAGE_ROWS: &str = "50";
/// Of a longer backlog, the oldest rows are skipped.
const MAX_UNREAD_ROWS: usize = 20_000;
/// The core keeps less than this of a reply, and reads its last line.
const MAX_REPLY_BYTES: usize = 8 * 1024;
const MAX_ERROR_BYTES: usize = 1024;

/// Names a row, and says where it was if it is gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub id: String,
    pub created: Time,
}

#[derive(Debug)]
pub(super) struct Row {
    pub mark: Mark,
    pub kind: Kind,
}

#[derive(Debug)]
pub(super) enum Kind {
    Input,
    /// The input with which a restarted server resumes a turn.
    Restart,
    /// One model call, with its tool calls.
    Step(Call),
    Compaction(Call),
    Ending(Outcome),
    Other,
}

#[derive(Debug)]
pub(super) struct Call {
    /// Until then the row changes in place.
    pub completed: Option<Time>,
    pub spend: Option<Spend>,
    pub tools: Vec<String>,
    pub text: String,
    pub aborted: bool,
}

impl Row {
    pub(super) fn parse(row: &Value) -> Option<Self> {
        let mark =
            Mark { id: row["id"].as_str()?.into(), created: Time::from_millis(row["time"]["created"].as_u64()?) };
        let kind = match row["type"].as_str()? {
            "synthetic" if row["metadata"]["notice"] == "restart" => Kind::Restart,
            "user" | "synthetic" => Kind::Input,
            "assistant" => Kind::Step(call(row, row["time"]["completed"].as_u64().map(Time::from_millis))),
            "compaction" => Kind::Compaction(call(row, (row["status"] != "running").then_some(mark.created))),
            "idle" => Kind::Ending(outcome(row, mark.created)),
            _ => Kind::Other,
        };
        Some(Self { mark, kind })
    }

    /// A refused permission ends a turn with an aborted step, and no row of its own.
    fn ends_a_turn(&self) -> bool {
        matches!(self.kind, Kind::Ending(_) | Kind::Step(Call { aborted: true, .. }))
    }
}

fn call(row: &Value, completed: Option<Time>) -> Call {
    let parts = |kind: &'static str, field: &'static str| {
        items(&row["content"])
            .iter()
            .filter(move |part| part["type"] == kind)
            .filter_map(move |part| part[field].as_str())
    };
    let count = |paths: &[&str]| {
        paths.iter().filter_map(|path| row["tokens"].pointer(path)?.as_u64()).fold(0, u64::saturating_add)
    };
    let spend = row["tokens"].is_object().then(|| {
        let input = count(&["/input", "/cache/read", "/cache/write"]);
        Spend::new(input, count(&["/cache/read"]), count(&["/output", "/reasoning"]), row["cost"].as_f64())
    });
    Call {
        completed,
        spend,
        tools: parts("tool", "name").map(Into::into).collect(),
        text: text::clip_middle(&parts("text", "text").collect::<Vec<_>>().join("\n"), MAX_REPLY_BYTES).into(),
        aborted: row["error"]["type"] == "aborted",
    }
}

fn outcome(row: &Value, at: Time) -> Outcome {
    let error = &row["error"];
    let failure = match (row["outcome"].as_str(), error["type"].as_str()) {
        (Some("succeeded"), _) => return Outcome::Completed,
        (Some("interrupted"), _) => return Outcome::Interrupted,
        (_, Some("provider.quota" | "provider.rate-limit")) => Failure::UsageLimit {
            retry_at: error["retryAfterMs"].as_u64().map(|wait| at + Duration::from_millis(wait)),
        },
        (_, Some("provider.auth")) => Failure::Permanent,
        _ => Failure::Transient,
    };
    Outcome::Failed { failure, message: text::one_line(error["message"].as_str().unwrap_or(""), MAX_ERROR_BYTES) }
}

/// The rows after `read`, oldest first. With nothing read yet, they start at the last ending before `since`.
pub(super) async fn unread(api: &Api, session: &str, read: Option<&Mark>, since: Time) -> Result<Vec<Row>, Error> {
    let (mut rows, mut is_undone) = (Vec::new(), None);
    let path = ["api", "session", session, "message"];
    let mut page = api.get(&path, &[("limit", FIRST_PAGE_ROWS)]).await?;
    'pages: loop {
        let had = rows.len();
        for row in items(&page["data"]).iter().filter_map(Row::parse) {
            if let Some(read) = read.filter(|read| row.mark.id == read.id || row.mark.created <= read.created) {
                // Times alone cannot be trusted: rows share milliseconds, and clocks are set back.
                if row.mark.id != read.id && is_undone.is_none() {
                    is_undone = Some(!has_message(api, session, &read.id).await?);
                }
                if row.mark.id == read.id || is_undone == Some(true) {
                    break 'pages;
                }
            }
            if read.is_none() && row.mark.created < since && row.ends_a_turn() {
                rows.push(Row { kind: Kind::Other, ..row });
                break 'pages;
            }
            rows.push(row);
        }
        let Some(next) = page["cursor"]["next"].as_str().filter(|_| rows.len() > had) else { break };
        if rows.len() >= MAX_UNREAD_ROWS {
            tracing::warn!(session, "only the last {MAX_UNREAD_ROWS} unread rows of a transcript are counted");
            break;
        }
        page = api.get(&path, &[("limit", PAGE_ROWS), ("cursor", next)]).await?;
    }
    rows.reverse();
    Ok(rows)
}

/// Input that still waits in the inbox is no message yet.
pub(super) async fn has_message(api: &Api, session: &str, id: &str) -> Result<bool, Error> {
    match api.of_session(session, &["message", id]).await {
        Ok(_) => Ok(true),
        Err(Error::NoMessage) => Ok(false),
        Err(error) => Err(error),
    }
}
