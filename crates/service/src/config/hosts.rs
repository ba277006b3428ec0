//! The `[hosts]` tables, whose keys depend on their `kind`.

use std::{collections::BTreeMap, path::Path};

use lookout_hosts::{
    HostConfig,
    config::{self, ConfigError},
    registry,
};
use toml::Spanned;

use super::{Fault, unknown};

pub(super) type Table = BTreeMap<Spanned<String>, Spanned<String>>;

/// With no hosts named, every host is looked for in its usual place.
pub(super) fn read(
    tables: BTreeMap<Spanned<String>, Table>,
    folder: &Path,
) -> Result<BTreeMap<String, HostConfig>, Fault> {
    if tables.is_empty() {
        let kinds = registry::daemon_kinds().into_iter();
        return Ok(kinds.filter_map(|(name, kind)| Some((name.into(), kind.default_config()?))).collect());
    }
    tables.into_iter().map(|(name, table)| Ok((name.get_ref().clone(), host(&name, &table, folder)?))).collect()
}

fn host(name: &Spanned<String>, table: &Table, folder: &Path) -> Result<HostConfig, Fault> {
    let fault = |why: &str| (name.span(), format!("the host `{}` {why}", name.get_ref()));
    if name.get_ref().is_empty() || !name.get_ref().chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) {
        return Err(fault("needs a name of letters, digits, `-`, `_` and `.`, because it prefixes agent ids"));
    }
    let kinds: Vec<&str> = registry::daemon_kinds().into_keys().collect();
    let Some(kind) = table.get("kind") else {
        let misspelt = table.keys().find(|key| strsim::damerau_levenshtein(key.get_ref(), "kind") <= 2);
        let missing = || fault(&format!("needs a `kind`: {}", kinds.join(", ")));
        return Err(misspelt.map_or_else(missing, |key| (key.span(), unknown("key", key.get_ref(), &["kind"]))));
    };
    let Some(kind) = registry::daemon_kinds().remove(kind.get_ref().as_str()) else {
        return Err((kind.span(), unknown("kind", kind.get_ref(), &kinds)));
    };
    let keys = [&["kind"], kind.config_keys()].concat();
    if let Some(key) = table.keys().find(|key| !keys.contains(&key.get_ref().as_str())) {
        return Err((key.span(), unknown("key", key.get_ref(), &keys)));
    }
    let values = table.iter().map(|(key, value)| (key.get_ref().as_str(), value.get_ref().as_str())).collect();
    let given = config::Table { values, folder };
    let span_of = |key: &str| table.get(key).map_or(name.span(), Spanned::span);
    kind.read_config(&given).map_err(|error| match error {
        ConfigError::Table(why) => fault(why),
        ConfigError::Value { key, why } => (span_of(key), format!("`{key}` {why}")),
        ConfigError::UnknownWord { key, word, valid } => (span_of(key), unknown("value", &word, &valid)),
    })
}
