//! The cursors of an `agent` host as they are stored: one for the daemon's log, and one for each bot.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::bots::{Bot, Log};
use crate::cursor::required;

pub(super) const LOG_KEY: &str = "log";
const BOT_KEY_PREFIX: &str = "bot:";

pub(super) fn bot_key(id: u64) -> String {
    format!("{BOT_KEY_PREFIX}{id}")
}

pub(super) fn bot_of_key(key: &str) -> Option<u64> {
    key.strip_prefix(BOT_KEY_PREFIX)?.parse().ok()
}

/// The stored form of [`Log`].
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct LogRecord {
    /// Empty where the daemon gives its store no identity.
    store: String,
    cursor: u64,
    attached: bool,
}

/// The stored form of [`Bot`].
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct BotRecord {
    name: String,
    last_turn: u64,
    #[serde(deserialize_with = "required")]
    running: Option<u64>,
    waiting: BTreeMap<u64, Option<String>>,
    #[serde(deserialize_with = "required")]
    withdrawn: Option<u64>,
}

impl From<Log> for LogRecord {
    fn from(Log { store, cursor, attached }: Log) -> Self {
        Self { store: store.unwrap_or_default(), cursor, attached }
    }
}

impl From<LogRecord> for Log {
    fn from(LogRecord { store, cursor, attached }: LogRecord) -> Self {
        Self { store: if store.is_empty() { None } else { Some(store) }, cursor, attached }
    }
}

impl From<Bot> for BotRecord {
    fn from(Bot { name, last_turn, running, waiting, withdrawn }: Bot) -> Self {
        Self { name, last_turn, running, waiting, withdrawn }
    }
}

impl From<BotRecord> for Bot {
    fn from(BotRecord { name, last_turn, running, waiting, withdrawn }: BotRecord) -> Self {
        Self { name, last_turn, running, waiting, withdrawn }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cursor::assert_strict;

    #[test]
    fn cursors_of_format_1_are_read_whole() {
        assert_strict::<LogRecord>(r#"{"store":"","cursor":9,"attached":true}"#);
        assert_strict::<BotRecord>(r#"{"name":"a","last_turn":4,"running":4,"waiting":{"5":null},"withdrawn":null}"#);
    }
}
