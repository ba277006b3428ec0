//! The cursor of one OpenCode session as it is stored, under the session's id. Times are in milliseconds since the
//! Unix epoch.

use lookout_core::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    cursor::{Cursor, Turn},
    transcript::Mark,
};
use crate::cursor::required;

/// The stored form of [`Cursor`], which explains the fields.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct SessionRecord {
    since: u64,
    #[serde(deserialize_with = "required")]
    lead: Option<String>,
    #[serde(deserialize_with = "required")]
    read: Option<MarkRecord>,
    #[serde(deserialize_with = "required")]
    turn: Option<TurnRecord>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct MarkRecord {
    id: String,
    created: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct TurnRecord {
    id: String,
    server: u64,
    awaits_person: bool,
    is_lookouts: bool,
    #[serde(deserialize_with = "required")]
    reply: Option<String>,
    aborted: bool,
}

impl From<Cursor> for SessionRecord {
    fn from(cursor: Cursor) -> Self {
        Self {
            since: cursor.since.as_millis(),
            lead: cursor.lead,
            read: cursor.read.map(|mark| MarkRecord { id: mark.id, created: mark.created.as_millis() }),
            turn: cursor.turn.map(|turn| TurnRecord {
                id: turn.id,
                server: turn.server,
                awaits_person: turn.awaits_person,
                is_lookouts: turn.is_lookouts,
                reply: turn.reply,
                aborted: turn.aborted,
            }),
        }
    }
}

impl From<SessionRecord> for Cursor {
    fn from(record: SessionRecord) -> Self {
        Self {
            since: Time::from_millis(record.since),
            lead: record.lead,
            read: record.read.map(|mark| Mark { id: mark.id, created: Time::from_millis(mark.created) }),
            turn: record.turn.map(|turn| Turn {
                id: turn.id,
                server: turn.server,
                awaits_person: turn.awaits_person,
                is_lookouts: turn.is_lookouts,
                reply: turn.reply,
                aborted: turn.aborted,
            }),
            presumed_dead: None,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cursor_of_format_1_is_read_whole() {
        crate::cursor::assert_strict::<super::SessionRecord>(concat!(
            r#"{"since":5,"lead":null,"read":{"id":"msg_1","created":6},"#,
            r#""turn":{"id":"msg_1","server":7,"awaits_person":false,"is_lookouts":true,"reply":null,"aborted":false}}"#,
        ));
    }
}
