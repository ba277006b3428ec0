//! Cursors: a host's places in its logs, which the service stores as JSON.
//!
//! Each host declares its records in its `stored.rs`. They are part of the store's format, so they hold no type of the
//! core. A field has a default only where an older format lacks it.

use std::collections::HashMap;

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};

/// One host's stored cursors, by keys of its own choosing.
pub type Cursors = HashMap<String, String>;

/// What the store had under a key.
pub(crate) enum Stored<T> {
    Missing,
    Unreadable,
    Found(T),
}

/// For an `Option` field of a record. Left to itself, serde reads a missing one as `None`.
pub(crate) fn required<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    Option::deserialize(deserializer)
}

/// Says why a stored value is not a `T`.
pub(crate) fn check<T: DeserializeOwned>(value: &str) -> Result<(), String> {
    serde_json::from_str::<T>(value).map(|_| ()).map_err(|error| error.to_string())
}

/// The schema of a record, without the doc comments, which are no part of the format.
pub(crate) fn schema<T: JsonSchema>() -> Schema {
    let strip_comments = RecursiveTransform(|schema: &mut Schema| {
        schema.remove("description");
    });
    let settings = SchemaSettings::default().for_serialize().with_transform(strip_comments);
    settings.into_generator().into_root_schema_for::<T>()
}

/// Asserts that `stored` is written back as it was read, and that it is unreadable without any one of its fields.
#[cfg(test)]
#[track_caller]
pub(crate) fn assert_strict<T: DeserializeOwned + serde::Serialize>(stored: &str) {
    assert_strict_and_adds::<T>(stored, "");
}

/// The same for a cursor of an older format. `added` are the fields that it gains, each after a comma.
#[cfg(test)]
pub(crate) fn assert_strict_and_adds<T: DeserializeOwned + serde::Serialize>(stored: &str, added: &str) {
    assert_eq!(
        serde_json::to_string(&serde_json::from_str::<T>(stored).unwrap()).unwrap(),
        format!("{}{added}}}", &stored[..stored.len() - 1])
    );
    let fields: serde_json::Map<String, serde_json::Value> = serde_json::from_str(stored).unwrap();
    for name in fields.keys() {
        let mut others = fields.clone();
        others.remove(name);
        assert!(check::<T>(&serde_json::to_string(&others).unwrap()).is_err(), "`{name}` has a default");
    }
}
