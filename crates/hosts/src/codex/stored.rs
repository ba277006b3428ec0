//! The cursor of one Codex thread as it is stored, under the thread's id.

use std::path::PathBuf;

use lookout_core::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    sandbox::Settings,
    thread::{SideTurn, State},
};
use crate::{cursor::required, lines::Position};

/// The stored form of [`State`], which explains the fields.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct ThreadRecord {
    #[serde(deserialize_with = "required")]
    log: Option<PathBuf>,
    position: Position,
    /// In milliseconds since the Unix epoch.
    since: u64,
    announced: bool,
    first_own_ordinal: u64,
    #[serde(deserialize_with = "required")]
    lead: Option<String>,
    #[serde(deserialize_with = "required")]
    name: Option<String>,
    refuses_input: bool,
    elsewhere: bool,
    #[serde(deserialize_with = "required")]
    settings: Option<SettingsRecord>,
    #[serde(deserialize_with = "required")]
    running: Option<String>,
    dequeuing: bool,
    queue_stalled: bool,
    turns_ended: u64,
    model_calls: u64,
    has_own_goal: bool,
    awaits_person: bool,
    unknown_to_daemon: bool,
    #[serde(deserialize_with = "required")]
    barred: Option<String>,
    // Cursors of formats 1 and 2 lack the rest.
    #[serde(default)]
    side_turn: Option<SideTurnRecord>,
    #[serde(default)]
    in_plan_mode: bool,
    #[serde(default)]
    is_review: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum SideTurnRecord {
    Undecided,
    Unattributed,
    ReviewStarting,
    Review,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct SettingsRecord {
    cwd: String,
    approval_policy: Value,
    profile: Value,
    #[serde(deserialize_with = "required")]
    profile_name: Option<String>,
}

impl From<State> for ThreadRecord {
    fn from(state: State) -> Self {
        Self {
            log: state.log,
            position: state.position,
            since: state.since.as_millis(),
            announced: state.announced,
            first_own_ordinal: state.first_own_ordinal,
            lead: state.lead,
            name: state.name,
            refuses_input: state.refuses_input,
            elsewhere: state.elsewhere,
            settings: state.settings.map(|Settings { cwd, approval_policy, profile, profile_name }| SettingsRecord {
                cwd,
                approval_policy,
                profile,
                profile_name,
            }),
            running: state.running,
            dequeuing: state.dequeuing,
            queue_stalled: state.queue_stalled,
            turns_ended: state.turns_ended,
            model_calls: state.model_calls,
            has_own_goal: state.has_own_goal,
            awaits_person: state.awaits_person,
            unknown_to_daemon: state.unknown_to_daemon,
            barred: state.barred,
            side_turn: state.side_turn.map(|turn| match turn {
                SideTurn::Undecided => SideTurnRecord::Undecided,
                SideTurn::Unattributed => SideTurnRecord::Unattributed,
                SideTurn::ReviewStarting => SideTurnRecord::ReviewStarting,
                SideTurn::Review => SideTurnRecord::Review,
            }),
            in_plan_mode: state.in_plan_mode,
            is_review: state.is_review,
        }
    }
}

impl From<ThreadRecord> for State {
    fn from(record: ThreadRecord) -> Self {
        Self {
            log: record.log,
            position: record.position,
            since: Time::from_millis(record.since),
            announced: record.announced,
            first_own_ordinal: record.first_own_ordinal,
            lead: record.lead,
            name: record.name,
            refuses_input: record.refuses_input,
            elsewhere: record.elsewhere,
            settings: record.settings.map(|SettingsRecord { cwd, approval_policy, profile, profile_name }| Settings {
                cwd,
                approval_policy,
                profile,
                profile_name,
            }),
            running: record.running,
            dequeuing: record.dequeuing,
            queue_stalled: record.queue_stalled,
            turns_ended: record.turns_ended,
            model_calls: record.model_calls,
            has_own_goal: record.has_own_goal,
            awaits_person: record.awaits_person,
            unknown_to_daemon: record.unknown_to_daemon,
            barred: record.barred,
            side_turn: record.side_turn.map(|turn| match turn {
                SideTurnRecord::Undecided => SideTurn::Undecided,
                SideTurnRecord::Unattributed => SideTurn::Unattributed,
                SideTurnRecord::ReviewStarting => SideTurn::ReviewStarting,
                SideTurnRecord::Review => SideTurn::Review,
            }),
            in_plan_mode: record.in_plan_mode,
            is_review: record.is_review,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cursor_of_format_1_is_read_whole() {
        let stored = concat!(
            r#"{"log":"/c/rollout.jsonl","position":{"offset":9,"line":2,"skipping":false},"since":5,"announced":true,"#,
            r#""first_own_ordinal":0,"lead":null,"name":null,"refuses_input":false,"elsewhere":false,"#,
            r#""settings":{"cwd":"/srv","approval_policy":"never","profile":{"type":"disabled"},"profile_name":null},"#,
            r#""running":"t1","dequeuing":false,"queue_stalled":false,"turns_ended":1,"model_calls":2,"#,
            r#""has_own_goal":false,"awaits_person":false,"unknown_to_daemon":false,"barred":null}"#,
        );
        let added = r#","side_turn":null,"in_plan_mode":false,"is_review":false"#;
        crate::cursor::assert_strict_and_adds::<super::ThreadRecord>(stored, added);
    }
}
