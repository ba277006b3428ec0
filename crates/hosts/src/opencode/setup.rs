//! Installs and removes the plugin. It is one file of lookout's own, so no setting of OpenCode's is touched.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use serde_json::json;

use crate::codex::setup::{Action, Invocation};

const PLUGIN: &str = include_str!("plugin/lookout.js");
/// The plugin's own text where its settings go.
const PLACEHOLDER: &str = r#"{ program: "lookout", options: [], host: "opencode" }"#;
/// How every version of the plugin begins.
const SIGNATURE: &str = "// Written by `lookout setup`";
const MAX_PLUGIN_BYTES: u64 = 1024 * 1024;

/// Where OpenCode looks for the plugins of every project.
pub fn plugin_path() -> PathBuf {
    let given = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    given
        .unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".config"))
        .join("opencode/plugins/lookout.js")
}

/// Returns what was changed, as lines for a person.
pub fn run(lookout: &Invocation, action: Action) -> Result<Vec<String>, String> {
    let path = plugin_path();
    let shown = path.display();
    let mut old = Vec::new();
    let exists = match File::open(&path).and_then(|file| file.take(MAX_PLUGIN_BYTES).read_to_end(&mut old)) {
        Ok(_) => true,
        Err(error) if error.kind() == io::ErrorKind::NotFound => false,
        Err(error) => return Err(format!("cannot read {shown}: {error}; mend that, then run setup again")),
    };
    if exists && !old.starts_with(SIGNATURE.as_bytes()) {
        return Err(format!("{shown} was not written by lookout; move it away, then run setup again"));
    }
    let wanted = if action.remove { None } else { Some(plugin(lookout)?) };
    let (verb, would) = match &wanted {
        None if !exists => return Ok(vec![format!("There is no plugin at {shown}.")]),
        Some(text) if text.as_bytes() == old => return Ok(vec![format!("The plugin at {shown} is up to date.")]),
        None => ("Removed", "remove"),
        Some(_) if exists => ("Updated", "update"),
        Some(_) => ("Installed", "install"),
    };
    if action.dry_run {
        return Ok(vec![format!("Would {would} the plugin at {shown}.")]);
    }
    wanted
        .map_or_else(|| fs::remove_file(&path), |text| replace(&path, &text))
        .map_err(|error| format!("cannot {would} {shown}: {error}; make its folder writable, then run setup again"))?;
    Ok(vec![format!("{verb} the plugin at {shown}.")])
}

fn plugin(lookout: &Invocation) -> Result<String, String> {
    let text = |path: &Path| {
        OsStr::to_str(path.as_os_str()).map(String::from).ok_or_else(|| format!("{} is not UTF-8", path.display()))
    };
    let options = match &lookout.home {
        Some(home) => vec!["--home".into(), text(home)?],
        None => Vec::new(),
    };
    let settings = json!({"program": text(&lookout.program)?, "options": options, "host": lookout.host});
    Ok(PLUGIN.replacen(PLACEHOLDER, &settings.to_string(), 1))
}

/// A running OpenCode loads the file as soon as it changes, so it must never see half of it.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let draft = path.with_added_extension(format!("new-{}", std::process::id()));
    fs::write(&draft, text).and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}
