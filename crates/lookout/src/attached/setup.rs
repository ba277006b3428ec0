//! `lookout setup` for pi, Gemini CLI and Claude Code. Each changes one file.

use std::{fs, io, path::PathBuf};

use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstNode, CstRootNode},
};
use lookout_hosts::codex::setup::Action;
use serde_json::json;

use super::{Kind, hooks};
use crate::{
    cli::slash,
    error::{Error, Result},
    home::Home,
    mcp,
};

const EXTENSION: &str = include_str!("../../pi/lookout.js");
const EXTENSION_MARK: &str = "// Written by `lookout setup pi`";
const EXTENSION_SETTINGS: &str = "JSON.parse(\"{}\")";
const BYTE_ORDER_MARK: char = '\u{feff}';
/// A held stop lasts as long as a check, or a wait for one.
const STOP_TIMEOUT_SECONDS: u64 = 7 * 24 * 3600;
const OTHER_TIMEOUT_SECONDS: u64 = 10;

pub(crate) fn run(kind: Kind, home: &Home, Action { remove, dry_run }: Action) -> Result<Vec<String>> {
    let user = std::env::home_dir().unwrap_or_default();
    let folder =
        |variable: &str, usual: &str| std::env::var_os(variable).map_or_else(|| user.join(usual), PathBuf::from);
    let (path, what) = match kind {
        Kind::Acp => {
            return Err(Error::Usage(
                "ACP needs no set-up; put `lookout acp --` before the agent's command in your editor".into(),
            ));
        }
        Kind::Pi => (folder("PI_CODING_AGENT_DIR", ".pi/agent").join("extensions/lookout.js"), "the extension"),
        Kind::Gemini => (folder("GEMINI_CLI_HOME", "").join(".gemini/settings.json"), "lookout's hooks"),
        Kind::Claude => (folder("CLAUDE_CONFIG_DIR", ".claude").join("settings.json"), "lookout's hooks"),
    };
    // A settings file is often a link into a folder of dotfiles.
    let path = path.canonicalize().unwrap_or(path);
    let old = match fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        read => Some(read.map_err(Error::cannot(format_args!("read {}", path.display())))?),
    };
    let program = std::env::current_exe().map_err(Error::cannot("find lookout's own path"))?;
    let given = home.given.iter().flat_map(|home| ["--home".into(), home.to_string_lossy().into()]);
    let invocation: Vec<String> = std::iter::once(program.to_string_lossy().into()).chain(given).collect();
    let invocation = Some(&invocation[..]).filter(|_| !remove);
    let new = if kind == Kind::Pi {
        extension(old.as_deref(), invocation)
    } else {
        settings(kind, old.as_deref(), invocation)
    };
    let new = new.map_err(|why| Error::Failed(format!("{} is left as it is: {why}", path.display())))?;
    if new == old {
        return Ok(vec![format!("Nothing to change in {}.", path.display())]);
    }
    let write = || match &new {
        None => fs::remove_file(&path),
        Some(text) => {
            path.parent().map(fs::create_dir_all).transpose()?;
            let mode = fs::metadata(&path).map(|file| file.permissions());
            crate::setup::replace(&path, text.as_bytes())?;
            mode.map_or(Ok(()), |mode| fs::set_permissions(&path, mode))
        }
    };
    if !dry_run {
        write().map_err(Error::cannot(format_args!("write {}", path.display())))?;
    }
    let verb = [["Wrote", "Would write"], ["Removed", "Would remove"]][usize::from(remove)][usize::from(dry_run)];
    Ok(vec![format!("{verb} {what}: {}. Sessions that start from now on see that.", path.display())])
}

fn extension(old: Option<&str>, invocation: Option<&[String]>) -> Result<Option<String>, String> {
    if old.is_some_and(|old| !old.starts_with(EXTENSION_MARK)) {
        return Err("lookout did not write it; move it away first".into());
    }
    let [_, (_, description, parameters)] = mcp::definitions();
    Ok(invocation.and_then(<[String]>::split_first).map(|(program, args)| {
        let report = json!({"description": description, "parameters": parameters});
        let settings = json!({"program": program, "args": args, "hint": slash::HINT, "report": report});
        EXTENSION.replacen(EXTENSION_SETTINGS, &settings.to_string(), 1)
    }))
}

/// The settings with lookout's hooks, or with no `invocation` without them. Comments and layout are kept.
fn settings(kind: Kind, old: Option<&str>, invocation: Option<&[String]>) -> Result<Option<String>, String> {
    let text = old.unwrap_or_default().trim_start_matches(BYTE_ORDER_MARK);
    let root =
        CstRootNode::parse(text, &ParseOptions::default()).map_err(|error| format!("{error}; correct that first"))?;
    // In Gemini CLI a hook that fails sends its error to the model, for ever.
    let ending = format!(" hook --host {} || echo {{}}", kind.name());
    let quoted = invocation.map(|words| shlex::try_join(words.iter().map(String::as_str))).transpose();
    let command = quoted.map_err(|error| error.to_string())?.map(|words| words + &ending);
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
