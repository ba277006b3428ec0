//! The list of every kind of host. Nothing else names a host's folder.

use std::collections::BTreeMap;

use crate::kind::{DaemonKind, HostKind, ThinKind};

/// The order matters twice. Where hosts run inside one another, the first to find its variable in a command's
/// environment names the caller. And the first with a hook is the default `--dialect`.
static KINDS: &[&dyn HostKind] = &[
    &crate::codex::Kind,
    &crate::opencode::Kind,
    &crate::agent::Kind,
    &crate::jsonl::Kind,
    &crate::acp::Kind,
    &crate::pi::Kind,
    &crate::gemini::Kind,
    &crate::claude::Kind,
    &crate::exec::Kind,
];

pub fn kinds() -> impl Iterator<Item = &'static dyn HostKind> {
    KINDS.iter().copied()
}

pub fn kind(name: &str) -> Option<&'static dyn HostKind> {
    kinds().find(|kind| kind.name() == name)
}

/// The kinds that `config.toml` can name, by name.
pub fn daemon_kinds() -> BTreeMap<&'static str, &'static dyn DaemonKind> {
    kinds().filter_map(|kind| Some((kind.name(), kind.as_daemon()?))).collect()
}

pub fn thin_kinds() -> impl Iterator<Item = &'static dyn ThinKind> {
    kinds().filter_map(HostKind::as_thin)
}

pub fn thin_kind(name: &str) -> Option<&'static dyn ThinKind> {
    kind(name)?.as_thin()
}

/// The schema of each record that a host stores as a cursor.
pub fn cursor_schemas() -> BTreeMap<&'static str, schemars::Schema> {
    daemon_kinds().into_values().flat_map(DaemonKind::cursor_schemas).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_has_a_name_of_its_own_and_is_either_a_daemon_or_a_thin_client() {
        for kind in kinds() {
            assert_eq!(kinds().filter(|other| other.name() == kind.name()).count(), 1, "{}", kind.name());
            assert_ne!(kind.as_daemon().is_some(), kind.as_thin().is_some(), "{}", kind.name());
        }
    }

    #[test]
    fn configs_are_equal_only_if_their_kinds_and_settings_are() {
        let read = |kind, key, value| {
            let table = crate::config::Table { values: [(key, value)].into(), folder: "/etc".as_ref() };
            daemon_kinds()[kind].read_config(&table).unwrap()
        };
        assert_eq!(&read("codex", "program", "a"), &read("codex", "program", "a"));
        assert_ne!(&read("codex", "program", "a"), &read("codex", "program", "b"));
        assert_ne!(&read("codex", "program", "a"), &read("agent", "program", "a"));
    }

    #[test]
    fn a_cursors_schema_requires_every_field_and_holds_no_comment() {
        for (name, schema) in cursor_schemas() {
            let (fields, required) = (schema.get("properties").unwrap(), schema.get("required").unwrap());
            assert_eq!(fields.as_object().unwrap().len(), required.as_array().unwrap().len(), "{name}");
            assert!(!schema.as_value().to_string().contains("description"), "{name}");
        }
    }
}
