//! Which record each table holds, and how a row's JSON is written and read.

use lookout_core::{Agent, Goal, HistoryEntry, Message, Meta, Round, TurnRow, environment::Environment};
use lookout_evidence::Baseline;
use lookout_protocol::run::RunState;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    ClientCursor,
    convert::Record,
    migrations::{self, FORMAT},
    records::*,
};

/// A value that fills one row.
pub(super) trait Stored: Sized {
    const TABLE: &'static str;
    type Record: Record<Self> + Serialize + DeserializeOwned;
}

macro_rules! tables {
    ($($table:literal: $value:ty => $record:ty,)*) => {
        $(impl Stored for $value {
            const TABLE: &'static str = $table;
            type Record = $record;
        })*

        #[cfg(test)]
        fn record_schemas() -> Vec<(&'static str, schemars::Schema)> {
            vec![$(($table, schemars::schema_for!($record)),)*]
        }
    };
}

tables! {
    "meta": Meta => MetaRecord,
    "agents": Agent => AgentRecord,
    "cursors": ClientCursor => ClientCursorRecord,
    "goals": Goal => GoalRecord,
    "environments": Environment => EnvironmentRecord,
    "baselines": Baseline => BaselineRecord,
    "turns": TurnRow => TurnRowRecord,
    "rounds": Round => RoundRecord,
    "history": HistoryEntry => HistoryEntryRecord,
    "outbox": Message => MessageRecord,
    "runs": RunState => RunRecord,
}

pub(super) fn encode<T: Stored>(value: &T) -> serde_json::Result<String> {
    serde_json::to_string(&T::Record::from_value(value))
}

/// Reads a row of a store that has this format. Only the service migrates, so a hook or `doctor` may meet an old one.
pub(super) fn decode<T: Stored>(json: &[u8], format: u32) -> serde_json::Result<T> {
    let record: T::Record = if format == FORMAT {
        serde_json::from_slice(json)?
    } else {
        let mut row = serde_json::from_slice(json)?;
        migrations::upgrade_row(T::TABLE, &mut row, format);
        // `from_value` would compile a second reader for every record, which is a tenth of this crate's code.
        serde_json::from_slice(&serde_json::to_vec(&row)?)?
    };
    Ok(record.into_value())
}

#[cfg(test)]
mod tests {
    use std::{fmt::Write, fs, path::Path};

    use serde_json::Value;

    use super::*;
    use crate::Store;

    /// One line for each fact of a schema, by its path in the JSON. The names of types and comments play no part.
    fn describe(schema: &Value, root: &Value, path: &str, lines: &mut String) {
        for (key, value) in schema.as_object().into_iter().flatten() {
            match (key.as_str(), value) {
                ("$schema" | "$defs" | "title" | "description" | "minimum" | "maximum", _) => {}
                ("$ref", Value::String(place)) => describe(root.pointer(&place[1..]).unwrap(), root, path, lines),
                ("properties", Value::Object(fields)) => {
                    let mut fields = Vec::from_iter(fields);
                    fields.sort_by_key(|(name, _)| *name);
                    fields.iter().for_each(|(name, field)| describe(field, root, &format!("{path}.{name}"), lines));
                }
                ("oneOf" | "anyOf", Value::Array(forms)) => {
                    forms.iter().for_each(|form| describe(form, root, path, lines))
                }
                ("items" | "additionalProperties", Value::Object(_)) => {
                    describe(value, root, &format!("{path}[]"), lines)
                }
                _ => writeln!(lines, "{path} {key} {value}").unwrap(),
            }
        }
    }

    fn whole_format() -> String {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("store.sqlite")).unwrap();
        let mut query =
            store.connection.prepare("SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY name").unwrap();
        let mut lines = String::new();
        for sql in query.query_map([], |row| row.get::<_, String>(0)).unwrap() {
            writeln!(lines, "{}", Vec::from_iter(sql.unwrap().split_whitespace()).join(" ")).unwrap();
        }
        for (name, schema) in record_schemas().into_iter().chain(lookout_hosts::cursor_schemas()) {
            describe(schema.as_value(), schema.as_value(), name, &mut lines);
        }
        lines
    }

    /// A format's description is written once, by the first run of this test, and then committed and never changed.
    #[test]
    fn the_schema_changes_only_with_the_format_number() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("formats/{FORMAT}.txt"));
        let now = whole_format();
        let Ok(pinned) = fs::read_to_string(&path) else {
            fs::write(&path, now).unwrap();
            panic!("wrote {}; commit it", path.display());
        };
        let only_in = |one: &str, other: &str| {
            Vec::from_iter(one.lines().filter(|line| !other.lines().any(|it| it == *line))).join("\n")
        };
        assert!(
            now == pinned,
            "the schema is no longer that of format {FORMAT}; add a migration\nadded:\n{}\nremoved:\n{}",
            only_in(&now, &pinned),
            only_in(&pinned, &now)
        );
    }

    #[test]
    fn a_field_that_is_missing_or_unknown_makes_a_record_unreadable() {
        let whole: Value = serde_json::from_str(&encode(&Agent::default()).unwrap()).unwrap();
        let is_readable = |row: &Value| decode::<Agent>(row.to_string().as_bytes(), FORMAT).is_ok();
        assert!(is_readable(&whole));
        for field in whole.as_object().unwrap().keys() {
            let mut row = whole.clone();
            row.as_object_mut().unwrap().remove(field);
            assert!(!is_readable(&row), "{field} has a default");
        }
        let mut row = whole;
        row["extra"] = true.into();
        assert!(!is_readable(&row));
    }
}
