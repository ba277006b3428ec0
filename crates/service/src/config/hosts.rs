//! The `[hosts]` tables, whose keys depend on their `kind`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use lookout_hosts::{HostConfig, agent, codex, jsonl, opencode};
use toml::Spanned;

use super::{Fault, unknown};

const KINDS: [(&str, &[&str]); 4] = [
    ("agent", &["kind", "socket", "program", "task_updates", "unsandboxed_checks"]),
    ("codex", &["kind", "home", "program"]),
    ("jsonl", &["kind", "events", "inbox", "deliver", "task_updates"]),
    ("opencode", &["kind", "service", "url", "password_env"]),
];

pub(super) type Table = BTreeMap<Spanned<String>, Spanned<String>>;

/// With no hosts named, every host is looked for in its usual place.
pub(super) fn read(
    tables: BTreeMap<Spanned<String>, Table>,
    folder: &Path,
) -> Result<BTreeMap<String, HostConfig>, Fault> {
    if tables.is_empty() {
        return Ok([
            ("agent".into(), HostConfig::Agent(agent::Config::usual())),
            ("codex".into(), HostConfig::Codex(codex::Config { home: usual_codex_home(), program: None })),
            ("opencode".into(), HostConfig::OpenCode(opencode::Config::Service(usual_opencode_service()))),
        ]
        .into());
    }
    tables.into_iter().map(|(name, table)| Ok((name.get_ref().clone(), host(&name, &table, folder)?))).collect()
}

fn host(name: &Spanned<String>, table: &Table, folder: &Path) -> Result<HostConfig, Fault> {
    let fault = |why: &str| (name.span(), format!("the host `{}` {why}", name.get_ref()));
    if name.get_ref().is_empty() || !name.get_ref().chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) {
        return Err(fault("needs a name of letters, digits, `-`, `_` and `.`, because it prefixes agent ids"));
    }
    let kinds = KINDS.map(|(kind, _)| kind);
    let Some(kind) = table.get("kind") else {
        let misspelt = table.keys().find(|key| strsim::damerau_levenshtein(key.get_ref(), "kind") <= 2);
        let missing = || fault(&format!("needs a `kind`: {}", kinds.join(", ")));
        return Err(misspelt.map_or_else(missing, |key| (key.span(), unknown("key", key.get_ref(), &["kind"]))));
    };
    let Some((kind, keys)) = KINDS.into_iter().find(|(known, _)| known == kind.get_ref()) else {
        return Err((kind.span(), unknown("kind", kind.get_ref(), &kinds)));
    };
    if let Some(key) = table.keys().find(|key| !keys.contains(&key.get_ref().as_str())) {
        return Err((key.span(), unknown("key", key.get_ref(), keys)));
    }
    let text = |key: &str| table.get(key).map(|value| value.get_ref().as_str());
    let path = |key: &str| text(key).map(|text| expand(text, folder));
    let program =
        text("program").map(|program| if program.contains('/') { expand(program, folder) } else { program.into() });
    let task_updates = switch(table, "task_updates", ["all", "off"])?;
    if kind == "agent" {
        let usual = agent::Config::usual();
        return Ok(HostConfig::Agent(agent::Config {
            place: path("socket").map_or(usual.place, agent::Place::Socket),
            program: program.or(usual.program),
            allows_unsandboxed: switch(table, "unsandboxed_checks", ["allow", "ask"])?,
            task_updates,
        }));
    }
    if kind == "codex" {
        return Ok(HostConfig::Codex(codex::Config { home: path("home").unwrap_or_else(usual_codex_home), program }));
    }
    if kind == "opencode" {
        let password_env = text("password_env").map(String::from);
        return Ok(HostConfig::OpenCode(match (path("service"), table.get("url")) {
            (Some(_), Some(_)) => return Err(fault("takes either `service` or `url`, and not both")),
            (_, None) if password_env.is_some() => return Err(fault("takes `password_env` only together with `url`")),
            (service, None) => opencode::Config::Service(service.unwrap_or_else(usual_opencode_service)),
            (None, Some(url)) => {
                opencode::parse_url(url.get_ref()).map_err(|why| (url.span(), format!("`url` {why}")))?;
                opencode::Config::Url { url: url.get_ref().clone(), password_env }
            }
        }));
    }
    let events = path("events").ok_or_else(|| fault("needs `events`, the file that its daemon appends to"))?;
    let outlet = match (path("inbox"), text("deliver")) {
        (Some(inbox), None) if inbox == events => return Err(fault("needs different files for `events` and `inbox`")),
        (Some(inbox), None) => jsonl::Outlet::Inbox(inbox),
        (None, Some(command)) => jsonl::Outlet::Command(command.into()),
        _ => return Err(fault("needs either `inbox` or `deliver`, and not both")),
    };
    Ok(HostConfig::Jsonl(jsonl::Config { events, outlet, task_updates }))
}

/// Whether the key has the first of its two values. The second is the default.
fn switch(table: &Table, key: &str, values: [&str; 2]) -> Result<bool, Fault> {
    match table.get(key) {
        Some(value) if !values.contains(&value.get_ref().as_str()) => {
            Err((value.span(), unknown("value", value.get_ref(), &values)))
        }
        value => Ok(value.is_some_and(|value| value.get_ref() == values[0])),
    }
}

/// `~` is the user's home, and a relative path starts at the config's folder.
fn expand(text: &str, folder: &Path) -> PathBuf {
    match Path::new(text).strip_prefix("~") {
        Ok(rest) => std::env::home_dir().unwrap_or_default().join(rest),
        Err(_) => folder.join(text),
    }
}

fn usual_opencode_service() -> PathBuf {
    let given = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    given.unwrap_or_else(|| expand("~/.local/state", Path::new("/"))).join("opencode/service.json")
}

fn usual_codex_home() -> PathBuf {
    let given = std::env::var_os("CODEX_HOME").and_then(|home| std::path::absolute(home).ok());
    given.unwrap_or_else(|| expand("~/.codex", Path::new("/")))
}
