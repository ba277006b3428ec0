//! `lookout setup` for pi, Gemini CLI and Claude Code. Each changes one file.

use std::path::{Path, PathBuf};

use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstNode, CstRootNode},
};
use lookout_protocol::{Error, Result};
use lookout_ui::{slash, tools};
use serde_json::json;

use super::{Kind, hooks};
use crate::setup::{self, Action, Changes, Invocation, SettingsFile};

const EXTENSION: &str = include_str!("pi-extension/lookout.js");
const EXTENSION_SETTINGS: &str = "JSON.parse(\"{}\")";
/// In Gemini CLI a hook that fails sends its error to the model, for ever.
const HOOK_FALLBACK: &str = " || echo {}";
const BYTE_ORDER_MARK: char = '\u{feff}';
/// A held stop lasts as long as a check, or a wait for one.
const STOP_TIMEOUT_SECONDS: u64 = 7 * 24 * 3600;
const OTHER_TIMEOUT_SECONDS: u64 = 10;

pub fn run(kind: Kind, lookout: &Invocation, action: Action) -> Result<Changes> {
    let user = std::env::home_dir().unwrap_or_default();
    let folder =
        |variable: &str, usual: &str| std::env::var_os(variable).map_or_else(|| user.join(usual), PathBuf::from);
    let hooks = |path: PathBuf| change_hooks(kind, &path, lookout, action);
    let changes = match kind {
        Kind::Acp => {
            return Err(Error::Usage(
                "ACP needs no set-up; put `lookout acp --` before the agent's command in your editor".into(),
            ));
        }
        Kind::Pi => {
            let path = folder("PI_CODING_AGENT_DIR", ".pi/agent").join("extensions/lookout.js");
            setup::plugin(&path, "extension", &extension(lookout), action)
        }
        Kind::Gemini => hooks(folder("GEMINI_CLI_HOME", "").join(".gemini/settings.json")),
        Kind::Claude => hooks(folder("CLAUDE_CONFIG_DIR", ".claude").join("settings.json")),
    };
    let mut changes = changes.map_err(Error::Failed)?;
    if changes.any && !action.dry_run {
        changes.lines.push("Sessions that start from now on see that.".into());
    }
    Ok(changes)
}

fn extension(lookout: &Invocation) -> String {
    let [_, (_, description, parameters)] = tools::definitions();
    let report = json!({"description": description, "parameters": parameters});
    let settings = json!({"program": lookout.program, "args": lookout.options, "hint": slash::HINT, "report": report});
    EXTENSION.replacen(EXTENSION_SETTINGS, &settings.to_string(), 1)
}

fn change_hooks(kind: Kind, path: &Path, lookout: &Invocation, action: Action) -> Result<Changes, String> {
    let (mut file, shown) = (SettingsFile::read(path)?, path.display());
    let new = settings(kind, file.original(), (!action.remove).then_some(lookout))
        .map_err(|why| format!("{shown} is left as it is: {why}"))?;
    if new.as_deref() == file.original() {
        return Ok(Changes { any: false, lines: vec![format!("Nothing to change in {shown}.")] });
    }
    if !action.dry_run {
        file.write(new.as_deref())?;
    }
    let verb = match (action.remove, action.dry_run) {
        (false, false) => "Wrote",
        (false, true) => "Would write",
        (true, false) => "Removed",
        (true, true) => "Would remove",
    };
    Ok(Changes { any: true, lines: vec![format!("{verb} lookout's hooks: {shown}.")] })
}

/// The settings with hooks that run `lookout`, or else without them. Comments and layout are kept.
fn settings(kind: Kind, old: Option<&str>, lookout: Option<&Invocation>) -> Result<Option<String>, String> {
    let text = old.unwrap_or_default().trim_start_matches(BYTE_ORDER_MARK);
    let root =
        CstRootNode::parse(text, &ParseOptions::default()).map_err(|error| format!("{error}; correct that first"))?;
    let ending = format!(" hook --host {}{HOOK_FALLBACK}", kind.name());
    let command = lookout.map(|lookout| lookout.command("hook")).transpose()?.map(|command| command + HOOK_FALLBACK);
    let wrong_shape = || "its `hooks` is not an object of lists; correct that first".to_owned();
    let object = root.object_value_or_create().ok_or_else(wrong_shape)?;
    let hooks = object.object_value_or_create("hooks").ok_or_else(wrong_shape)?;
    let mut changed = false;
    for (index, event) in hooks::events(kind).iter().enumerate() {
        let groups = hooks.array_value_or_create(event).ok_or_else(wrong_shape)?;
        let mut present = false;
        for group in groups.elements() {
            let handlers = group.as_object().and_then(|group| group.array_value("hooks")).map(|list| list.elements());
            let command_of = |handler: &CstNode| Some(handler.to_serde_value()?["command"].as_str()?.to_owned());
            let (is_alone, handlers) =
                (handlers.as_ref().is_some_and(|list| list.len() == 1), handlers.unwrap_or_default());
            for handler in
                handlers.into_iter().filter(|handler| command_of(handler).is_some_and(|own| own.ends_with(&ending)))
            {
                if command_of(&handler) == command && !present {
                    present = true;
                } else {
                    changed = true;
                    if is_alone { group.clone().remove() } else { handler.remove() }
                }
            }
        }
        if let Some(command) = command.as_ref().filter(|_| !present) {
            let seconds =
                if index + 1 == hooks::events(kind).len() { STOP_TIMEOUT_SECONDS } else { OTHER_TIMEOUT_SECONDS };
            let timeout = if kind == Kind::Gemini { seconds * 1000 } else { seconds };
            let fields =
                [("type", "command".into()), ("command", command.as_str().into()), ("timeout", timeout.into())];
            let handler = CstInputValue::Object(fields.map(|(name, value)| (name.to_owned(), value)).into());
            groups.append(CstInputValue::Object(vec![("hooks".into(), CstInputValue::Array(vec![handler]))]));
            changed = true;
        }
        if let Some(emptied) = hooks.get(event).filter(|_| groups.elements().is_empty()) {
            emptied.remove();
        }
    }
    if let Some(emptied) = object.get("hooks").filter(|_| hooks.properties().is_empty()) {
        emptied.remove();
    }
    if !changed {
        return Ok(old.map(Into::into));
    }
    let mark = &old.unwrap_or_default()[..old.unwrap_or_default().len() - text.len()];
    let new = root.to_string();
    Ok(Some(format!("{mark}{new}")).filter(|_| new.split_whitespace().collect::<String>() != "{}"))
}
