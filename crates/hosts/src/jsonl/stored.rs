//! The one cursor of a `jsonl` host, as it is stored.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{cursor::required, lines::Position};

pub(super) const CURSOR_KEY: &str = "events";

/// A place in the event log, and how to know the file that it is in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(super) struct TailRecord {
    pub position: Position,
    /// A hash of the file's first bytes and of those before the position. It has no meaning at offset 0.
    pub mark: String,
    /// Tells files apart while nothing has been read of this one.
    #[serde(deserialize_with = "required")]
    pub inode: Option<u64>,
    /// Fingerprints of the last lines before the position, oldest first. A cursor of an earlier format has none.
    #[serde(default)]
    pub last_lines: Vec<u32>,
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cursor_of_format_1_is_read_whole_and_remembers_no_lines() {
        let stored = r#"{"position":{"offset":9,"line":1,"skipping":false},"mark":"af13","inode":7}"#;
        let cursor: super::TailRecord = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&cursor).unwrap(), stored.replace("7}", r#"7,"last_lines":[]}"#));
        assert!(crate::cursor::check::<super::TailRecord>(&stored.replace(r#","inode":7"#, "")).is_err());
    }
}
