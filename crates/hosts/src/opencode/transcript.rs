//! Reads the rows that a session's transcript has gained. It is the only log that OpenCode stores.
//!
//! Pages are read from the newest back, because a forward cursor whose row an undo removed gives empty pages for ever.

use lookout_core::{Outcome, Spend, Time, text};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    api::{Api, Error},
    failure::RowError,
};
use crate::json::{known_items, or_default};

/// Most readings find a row or two.
const FIRST_PAGE_ROWS: &str = "4";
const PAGE_ROWS: &str = "50";
/// Of a longer backlog, the oldest rows are skipped.
const MAX_UNREAD_ROWS: usize = 20_000;
/// The core keeps less than this of a reply, and reads its last line.
const MAX_REPLY_BYTES: usize = 8 * 1024;
const MAX_ERROR_BYTES: usize = 1024;

/// Names a row, and says where it was if it is gone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Mark {
    pub id: String,
    pub created: Time,
}

/// One row of a transcript.
#[derive(Debug, Deserialize)]
#[serde(from = "RawRow")]
pub(super) struct Row {
    pub mark: Mark,
    pub kind: Kind,
}

/// What a row stands for.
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

/// One call of the model.
#[derive(Debug)]
pub(super) struct Call {
    /// Until then the row changes in place.
    pub completed: Option<Time>,
    pub spend: Option<Spend>,
    pub tools: Vec<String>,
    pub text: String,
    pub aborted: bool,
}

#[derive(Deserialize)]
struct Page {
    #[serde(deserialize_with = "known_items")]
    data: Vec<Row>,
    cursor: Option<PageCursor>,
}

#[derive(Deserialize)]
struct PageCursor {
    next: Option<String>,
}

/// A row as the server gives it. Kinds of row use the same names for different shapes, hence the lenient fields.
#[derive(Deserialize)]
struct RawRow {
    id: String,
    #[serde(rename = "type")]
    kind: String,
    time: RowTimes,
    #[serde(default, deserialize_with = "or_default")]
    metadata: Metadata,
    #[serde(default, deserialize_with = "or_default")]
    status: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    outcome: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    content: Vec<Part>,
    #[serde(default, deserialize_with = "or_default")]
    tokens: Option<TokenCounts>,
    #[serde(default, deserialize_with = "or_default")]
    cost: Option<f64>,
    #[serde(default, deserialize_with = "or_default")]
    error: RowError,
}

#[derive(Deserialize)]
struct RowTimes {
    created: Time,
    completed: Option<Time>,
}

#[derive(Default, Deserialize)]
struct Metadata {
    notice: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Part {
    Text {
        text: Option<String>,
    },
    Tool {
        name: Option<String>,
    },
    #[serde(other)]
    Other,
}

/// `input` leaves out what was read from the cache or written to it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenCounts {
    input: u64,
    output: u64,
    reasoning: u64,
    cache: CacheCounts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CacheCounts {
    read: u64,
    write: u64,
}

impl From<RawRow> for Row {
    fn from(row: RawRow) -> Self {
        let created = row.time.created;
        let kind = match row.kind.as_str() {
            "synthetic" if row.metadata.notice.as_deref() == Some("restart") => Kind::Restart,
            "user" | "synthetic" => Kind::Input,
            "assistant" => Kind::Step(row.call(row.time.completed)),
            "compaction" => Kind::Compaction(row.call((row.status.as_deref() != Some("running")).then_some(created))),
            "idle" => Kind::Ending(row.outcome(created)),
            _ => Kind::Other,
        };
        Self { mark: Mark { id: row.id, created }, kind }
    }
}

impl Row {
    /// A refused permission ends a turn with an aborted step, and no row of its own.
    fn ends_a_turn(&self) -> bool {
        matches!(self.kind, Kind::Ending(_) | Kind::Step(Call { aborted: true, .. }))
    }
}

impl RawRow {
    fn call(&self, completed: Option<Time>) -> Call {
        let mut tools = Vec::new();
        let mut texts = Vec::new();
        for part in &self.content {
            match part {
                Part::Tool { name } => tools.extend(name.clone()),
                Part::Text { text } => texts.extend(text.as_deref()),
                Part::Other => {}
            }
        }
        let spend = self.tokens.as_ref().map(|tokens| {
            let input = tokens.input.saturating_add(tokens.cache.read).saturating_add(tokens.cache.write);
            Spend::new(input, tokens.cache.read, tokens.output.saturating_add(tokens.reasoning), self.cost)
        });
        let text = text::clip_middle(&texts.join("\n"), MAX_REPLY_BYTES).into();
        Call { completed, spend, tools, text, aborted: self.error.kind.as_deref() == Some("aborted") }
    }

    fn outcome(&self, at: Time) -> Outcome {
        match self.outcome.as_deref() {
            Some("succeeded") => Outcome::Completed,
            Some("interrupted") => Outcome::Interrupted,
            _ => Outcome::Failed {
                failure: self.error.failure(at),
                message: text::one_line(&self.error.message, MAX_ERROR_BYTES),
            },
        }
    }
}

/// The rows after `read`, oldest first. With nothing read yet, they start at the last ending before `since`.
pub(super) async fn unread(api: &Api, session: &str, read: Option<&Mark>, since: Time) -> Result<Vec<Row>, Error> {
    let mut rows = Vec::new();
    let mut is_undone = None;
    let path = ["api", "session", session, "message"];
    let mut page: Page = api.get(&path, &[("limit", FIRST_PAGE_ROWS)]).await?;
    'pages: loop {
        let had = rows.len();
        for row in page.data {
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
        let Some(next) = page.cursor.and_then(|cursor| cursor.next) else { break };
        if rows.len() == had {
            break;
        }
        if rows.len() >= MAX_UNREAD_ROWS {
            tracing::warn!(session, "only the last {MAX_UNREAD_ROWS} unread rows of a transcript are counted");
            break;
        }
        page = api.get(&path, &[("limit", PAGE_ROWS), ("cursor", &next)]).await?;
    }
    rows.reverse();
    Ok(rows)
}

/// Input that still waits in the inbox is no message yet.
pub(super) async fn has_message(api: &Api, session: &str, id: &str) -> Result<bool, Error> {
    match api.of_session::<IgnoredAny>(session, &["message", id]).await {
        Ok(_) => Ok(true),
        Err(Error::NoMessage) => Ok(false),
        Err(error) => Err(error),
    }
}
