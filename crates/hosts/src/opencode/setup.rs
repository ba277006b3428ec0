//! Installs and removes the plugin. It is one file of lookout's own, so no setting of OpenCode's is touched.

use std::path::PathBuf;

use serde_json::json;

use crate::{
    config::xdg_folder,
    setup::{self, Action, Changes, Invocation},
};

const PLUGIN: &str = include_str!("plugin/lookout.js");
/// The plugin's own text where its settings go.
const PLACEHOLDER: &str = r#"{ program: "lookout", options: [], host: "opencode" }"#;

pub(super) fn run(lookout: &Invocation, action: Action) -> Result<Changes, String> {
    let settings = json!({"program": lookout.program, "options": lookout.options, "host": lookout.host});
    setup::plugin(&plugin_path(), "plugin", &PLUGIN.replacen(PLACEHOLDER, &settings.to_string(), 1), action)
}

/// Where OpenCode looks for the plugins of every project.
fn plugin_path() -> PathBuf {
    xdg_folder("XDG_CONFIG_HOME", ".config").join("opencode/plugins/lookout.js")
}
