//! Puts lookout's hooks into a JSON settings file, and takes them out again. Comments and layout are kept.

use std::path::Path;

use jsonc_parser::{
    ParseOptions,
    cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode},
};
use serde::Deserialize;
use serde_json::Value;

use crate::setup::{Action, Changes, Invocation, SettingsFile};

/// Some hosts send the error of a hook that fails to the model, for ever.
const HOOK_FALLBACK: &str = " || echo {}";
const BYTE_ORDER_MARK: char = '\u{feff}';
/// A held stop lasts as long as a check, or a wait for one.
const STOP_TIMEOUT_SECONDS: u64 = 7 * 24 * 3600;
const OTHER_TIMEOUT_SECONDS: u64 = 10;

/// Which hooks a host needs, in a file of the form `{"hooks": {EVENT: [{"hooks": [HANDLER]}]}}`.
pub(crate) struct HookSettings {
    /// The events whose hooks answer at once.
    pub events: &'static [&'static str],
    /// The event whose hook holds a stop.
    pub stop_event: &'static str,
    /// 1 where a handler's `timeout` is in seconds, and 1000 where it is in milliseconds.
    pub timeout_units_per_second: u64,
    pub variable: Option<Variable>,
}

/// A variable that the hooks need under `env` in the same file. A value that the user gave it stays.
pub(crate) struct Variable {
    pub name: &'static str,
    pub value: &'static str,
    /// What it does, worded to follow "which".
    pub effect: &'static str,
}

#[derive(Deserialize)]
struct Handler {
    command: String,
}

impl HookSettings {
    pub(crate) fn change(&self, path: &Path, lookout: &Invocation, action: Action) -> Result<Changes, String> {
        let mut file = SettingsFile::read(path)?;
        let (shown, file_before) = (path.display(), file.original().map(String::from));
        let new =
            self.edit(file.original(), lookout, action).map_err(|why| format!("{shown} is left as it is: {why}"))?;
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
        let mut lines = vec![format!("{verb} lookout's hooks: {shown}.")];
        if let Some(Variable { name, value, effect }) = &self.variable {
            let value_in = |text: Option<&str>| value_at(text?, &format!("/env/{name}"));
            match (value_in(file_before.as_deref()), value_in(new.as_deref())) {
                (None, Some(_)) => lines.push(format!("{verb} {name}={value} there too, which {effect}.")),
                (Some(_), None) => lines.push(format!("{verb} {name}={value} too.")),
                (_, Some(own)) if own != *value && !action.remove => {
                    lines.push(format!(
                        "Your own {name} stays as it is. lookout works best with {value}, which {effect}."
                    ));
                }
                _ => {}
            }
        }
        Ok(Changes { any: true, lines })
    }

    /// The file's new text. `None` stands for no file.
    fn edit(&self, old: Option<&str>, lookout: &Invocation, action: Action) -> Result<Option<String>, String> {
        let whole = old.unwrap_or_default();
        let text = whole.trim_start_matches(BYTE_ORDER_MARK);
        let root = CstRootNode::parse(text, &ParseOptions::default())
            .map_err(|error| format!("{error}; correct that first"))?;
        let ending = format!(" hook --host {}{HOOK_FALLBACK}", lookout.host);
        let wanted = if action.remove { None } else { Some(lookout.command("hook")? + HOOK_FALLBACK) };
        let wrong_shape = || "its `hooks` is not an object of lists; correct that first".to_owned();
        let object = root.object_value_or_create().ok_or_else(wrong_shape)?;
        let hooks = object.object_value_or_create("hooks").ok_or_else(wrong_shape)?;
        let mut changed = false;
        for &event in self.events.iter().chain([&self.stop_event]) {
            let groups = hooks.array_value_or_create(event).ok_or_else(wrong_shape)?;
            let seconds = if event == self.stop_event { STOP_TIMEOUT_SECONDS } else { OTHER_TIMEOUT_SECONDS };
            changed |= set_handler(&groups, &ending, wanted.as_deref(), seconds * self.timeout_units_per_second);
            if groups.elements().is_empty()
                && let Some(emptied) = hooks.get(event)
            {
                emptied.remove();
            }
        }
        if hooks.properties().is_empty()
            && let Some(emptied) = object.get("hooks")
        {
            emptied.remove();
        }
        // Where lookout has no hooks to remove, the variable is the user's.
        if let Some(variable) = &self.variable
            && (changed || !action.remove)
        {
            changed |= variable.set(&object, !action.remove)?;
        }
        if !changed {
            return Ok(old.map(Into::into));
        }
        let new = root.to_string();
        if new.split_whitespace().collect::<String>() == "{}" {
            return Ok(None);
        }
        let mark = &whole[..whole.len() - text.len()];
        Ok(Some(format!("{mark}{new}")))
    }
}

impl Variable {
    /// Adds or removes it, and says whether that is a change.
    fn set(&self, settings: &CstObject, is_wanted: bool) -> Result<bool, String> {
        let entry = settings.object_value("env").and_then(|env| env.get(self.name));
        match entry {
            None if is_wanted => {
                let env =
                    settings.object_value_or_create("env").ok_or("its `env` is not an object; correct that first")?;
                env.append(self.name, self.value.into());
            }
            Some(entry)
                if !is_wanted && entry.value().and_then(|value| value.to_serde_value()) == Some(self.value.into()) =>
            {
                entry.remove();
                if settings.object_value("env").is_some_and(|env| env.properties().is_empty())
                    && let Some(emptied) = settings.get("env")
                {
                    emptied.remove();
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// The value at a JSON pointer in a settings file. A file that cannot be read has none, since its host skips it too.
pub(crate) fn setting(path: &Path, pointer: &str) -> Option<Value> {
    value_at(SettingsFile::read(path).ok()?.original()?, pointer)
}

fn value_at(text: &str, pointer: &str) -> Option<Value> {
    let root = CstRootNode::parse(text.trim_start_matches(BYTE_ORDER_MARK), &ParseOptions::default()).ok()?;
    root.value()?.to_serde_value()?.pointer(pointer).cloned()
}

/// Leaves `wanted` as the only handler of one event whose command has lookout's `ending`. Says whether that is a change.
fn set_handler(groups: &CstArray, ending: &str, wanted: Option<&str>, timeout: u64) -> bool {
    let mut changed = false;
    let mut missing = wanted;
    for group in groups.elements() {
        let Some(list) = group.as_object().and_then(|group| group.array_value("hooks")) else { continue };
        let handlers = list.elements();
        let is_alone = handlers.len() == 1;
        for handler in handlers {
            let Some(command) = command_of(&handler).filter(|command| command.ends_with(ending)) else { continue };
            if missing == Some(&command) {
                missing = None;
            } else {
                changed = true;
                if is_alone { group.clone().remove() } else { handler.remove() }
            }
        }
    }
    let Some(command) = missing else { return changed };
    let fields = [("type", "command".into()), ("command", command.into()), ("timeout", timeout.into())];
    let handler = CstInputValue::Object(fields.map(|(name, value)| (name.to_owned(), value)).into());
    groups.append(CstInputValue::Object(vec![("hooks".into(), CstInputValue::Array(vec![handler]))]));
    true
}

fn command_of(handler: &CstNode) -> Option<String> {
    Some(Handler::deserialize(handler.to_serde_value()?).ok()?.command)
}
