//! Serde helpers for the JSON that other programs write.

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

/// For a field that has several shapes, or that is not worth losing its whole message for.
/// Any other shape than `T`'s gives the default.
pub(crate) fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned + Default,
{
    Ok(T::deserialize(Value::deserialize(deserializer)?).unwrap_or_default())
}

/// For a list in which an item of an unknown shape must not hide the others.
pub(crate) fn known_items<'de, D, T>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned,
{
    let items = Vec::<Value>::deserialize(deserializer)?;
    Ok(items.into_iter().filter_map(|item| T::deserialize(item).ok()).collect())
}
