//! What the installed service keeps of the installing shell's environment. A manager gives it next to nothing.

use std::{collections::BTreeMap, ffi::OsString};

use lookout_core::environment::Environment;

/// Kept as they are. The time zone matters because hosts give the ends of usage limits in local time.
const SETTINGS: [&str; 7] =
    ["PATH", "TZ", "SSL_CERT_DIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"];
/// Programs differ in whether they read these in upper or lower case. A value may hold a password.
const PROXIES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];
/// Each is one path, which may be relative to a folder that the service is not in.
const PATHS: [&str; 12] = [
    "TZDIR",
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "CODEX_HOME",
    "CLAUDE_CONFIG_DIR",
    "GEMINI_CLI_HOME",
    "PI_CODING_AGENT_DIR",
    "OPENCODE_CONFIG_DIR",
    "AGENT_SOCKET",
    "AGENT_STORE",
];
const HOST_PREFIX: &str = "AGENT_";
/// These say which agent a shell belongs to, and the service is none.
const IDENTITY_PREFIX: &str = "AGENT_BOT";

#[derive(Default)]
pub(super) struct Variables {
    pub(super) kept: BTreeMap<String, String>,
    /// Those that are wanted, but whose values not every manager's file can hold.
    pub(super) not_text: Vec<String>,
}

pub(super) fn choose(all: impl IntoIterator<Item = (OsString, OsString)>) -> Variables {
    let mut chosen = Variables::default();
    for (name, mut value) in all {
        let Some(name) = name.to_str().filter(|name| is_wanted(name, &value.to_string_lossy())) else { continue };
        if PATHS.contains(&name)
            && let Ok(path) = std::path::absolute(&value)
        {
            value = path.into();
        }
        match value.into_string() {
            Ok(value) if !value.contains(|c: char| c.is_control() && c != '\n' && c != '\t') => {
                chosen.kept.insert(name.into(), value);
            }
            _ => chosen.not_text.push(name.into()),
        }
    }
    chosen
}

fn is_wanted(name: &str, value: &str) -> bool {
    if SETTINGS.contains(&name) || PATHS.contains(&name) || PROXIES.contains(&name.to_ascii_uppercase().as_str()) {
        return true;
    }
    name.starts_with(HOST_PREFIX)
        && !name.starts_with(IDENTITY_PREFIX)
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && Environment::filtered([(name.into(), value.into())], &[]).withheld.is_empty()
}
