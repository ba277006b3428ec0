//! The limits on a thread's commands that are in Codex's config folders and not in its log.
//!
//! lookout cannot apply these limits to a check as Codex applies them to a command. So it only finds out whether there
//! are any, and then gives the check less: an agent's check waits for a person, or a check gets no network.

use std::{
    collections::HashSet,
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use toml_edit::{DocumentMut, Item};

use super::{locate, sandbox::Settings};

const SYSTEM_FOLDER: &str = "/etc/codex";
const MAX_FILE_BYTES: u64 = 4 * 1024 * 1024;

/// What Codex's config adds to a thread's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Limits {
    /// A `.rules` file forbids some command, or asks before it.
    pub on_commands: bool,
    /// The thread's permission profile may not allow the whole network, although its log says that it does.
    pub on_network: bool,
}

impl Limits {
    /// What is assumed of a config that cannot be read.
    pub(super) const ALL: Self = Self { on_commands: true, on_network: true };

    pub(super) fn read(home: &Path, settings: &Settings) -> io::Result<Self> {
        let mut on_commands = false;
        let mut configs = Vec::new();
        for folder in config_folders(home, Path::new(&settings.cwd)) {
            on_commands |= read_files(&folder.join("rules"), ".rules")?.iter().any(|rules| forbids_or_asks(rules));
            if settings.own_profile().is_some() {
                // This includes `NAME.config.toml`, since the log does not say which of those the thread uses.
                configs.extend(read_files(&folder, "config.toml")?);
            }
        }
        let on_network = settings.own_profile().is_some_and(|name| !has_open_network(name, &configs));
        Ok(Self { on_commands, on_network })
    }
}

/// The system's folder, the user's, and those of the project from the thread's folder up to the repository's root.
fn config_folders(home: &Path, cwd: &Path) -> Vec<PathBuf> {
    let levels_up = cwd.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    let mut folders = vec![SYSTEM_FOLDER.into(), home.into()];
    folders.extend(cwd.ancestors().take(levels_up + 1).map(|folder| folder.join(".codex")));
    folders
}

fn read_files(folder: &Path, name_ending: &str) -> io::Result<Vec<String>> {
    let mut texts = Vec::new();
    for path in locate::entries(folder)? {
        if !path.to_string_lossy().ends_with(name_ending) {
            continue;
        }
        let metadata = fs::metadata(&path)?;
        if metadata.len() > MAX_FILE_BYTES {
            return Err(ErrorKind::FileTooLarge.into());
        }
        if metadata.is_file() {
            texts.push(fs::read_to_string(&path)?);
        }
    }
    Ok(texts)
}

/// Rules are a Starlark program, which lookout does not run. Any decision that is not plainly `allow` counts.
fn forbids_or_asks(rules: &str) -> bool {
    let code = rules.lines().filter(|line| !line.trim_start().starts_with('#'));
    let code = code.flat_map(str::split_whitespace).collect::<String>().replace('\'', "\"");
    code.contains("\"forbidden\"")
        || code.contains("\"prompt\"")
        || code.split("decision=").skip(1).any(|value| !value.starts_with("\"allow\""))
}

/// Whether this profile and those that it extends are all known, and say nothing of the network but `enabled`.
fn has_open_network(name: &str, configs: &[String]) -> bool {
    let Ok(configs) = configs.iter().map(|text| text.parse()).collect::<Result<Vec<DocumentMut>, _>>() else {
        return false;
    };
    let mut to_read = vec![name];
    let mut seen = HashSet::new();
    while let Some(name) = to_read.pop() {
        if is_built_in(name) || !seen.insert(name) {
            continue;
        }
        let definitions: Vec<&Item> =
            configs.iter().filter_map(|config| config.get("permissions")?.get(name)).collect();
        if definitions.is_empty() {
            return false;
        }
        for profile in definitions {
            let network = profile.get("network").and_then(Item::as_table_like);
            if network.is_some_and(|network| network.iter().any(|(key, _)| key != "enabled")) {
                return false;
            }
            to_read.extend(profile.get("extends").and_then(Item::as_str));
        }
    }
    true
}

/// Codex's own profiles, such as `:workspace`, limit no domains.
pub(super) fn is_built_in(profile: &str) -> bool {
    profile.starts_with(':')
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn only_rules_that_plainly_allow_leave_a_check_free() {
        assert!(!forbids_or_asks("prefix_rule(pattern=[\"ls\"], decision = 'allow')\nprefix_rule(pattern=[\"cat\"])"));
        assert!(!forbids_or_asks("# prefix_rule(pattern=[\"rm\"], decision=\"forbidden\")"));
        assert!(forbids_or_asks("prefix_rule(\n  pattern = [\"rm\"],\n  decision = \"forbidden\",\n)"));
        assert!(forbids_or_asks("prefix_rule([\"git\", \"push\"], 'prompt')"));
        assert!(forbids_or_asks("prefix_rule(pattern=[\"rm\"], decision=STRICT)"));
    }

    #[test]
    fn a_projects_rules_count_up_to_the_root_of_its_repository() {
        let root = tempfile::tempdir().unwrap();
        for folder in ["project/.git", "project/.codex/rules", "project/src", "project/inner/.git"] {
            fs::create_dir_all(root.path().join(folder)).unwrap();
        }
        fs::write(root.path().join("project/.codex/rules/a.rules"), "prefix_rule(['rm'], decision='prompt')").unwrap();
        let is_limited = |cwd| {
            let cwd = root.path().join(cwd).display().to_string();
            let settings = Settings { cwd, approval_policy: Value::Null, profile: Value::Null, profile_name: None };
            Limits::read(&root.path().join("home"), &settings).unwrap().on_commands
        };
        assert_eq!(["project/src", "project/inner"].map(is_limited), [true, false]);
    }

    #[test]
    fn a_network_is_open_only_if_no_profile_in_the_chain_limits_it() {
        let config = r#"
            [permissions]
            open = { extends = ":workspace", network = { enabled = true } }
            listed = { network = { enabled = true, domains = { "example.invalid" = "allow" } } }
            heir = { extends = "listed" }
        "#;
        let is_open = |name| has_open_network(name, &[config.into()]);
        assert_eq!(["open", "listed", "heir", "unknown"].map(is_open), [true, false, false, false]);
    }
}
