//! Where goals show in the messages of ACP v1 and of Lody's goal extension.
//!
//! Messages that are changed on their way are edited as plain JSON, which keeps the fields that lookout does not know.

use lookout_core::{MESSAGE_MARK, Status};
use lookout_protocol::{Error, Home, Result, client::AGENT_VARIABLE, view::GoalView};
use lookout_ui::slash::{self, Slash};
use serde_json::{Value, json};

use super::{
    Kind,
    messages::{Params, SessionUpdate, UpdateKind},
};
use crate::kind::HostKind;

/// How a goal command came, which decides how it is answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    Typed,
    PromptMetadata,
    Request,
}

/// A goal command from the editor, or why it is not a valid one.
pub(super) type GoalCommand = (Route, Result<Slash>);

/// The command of a `_lody/session/goal` request.
pub(super) fn command_in_request(params: &Params) -> GoalCommand {
    let command = match params.action.as_deref() {
        Some("pause") => Ok(Slash::Pause),
        Some("clear") => Ok(Slash::Clear),
        _ => Err(Error::Usage("this request takes `pause` or `clear`; `set` and `resume` ride a prompt".into())),
    };
    (Route::Request, command)
}

/// The goal command in a prompt, if it has one.
pub(super) fn command_in_prompt(params: &Params) -> Option<GoalCommand> {
    if let Some(command) = command_in_metadata(params) {
        return Some((Route::PromptMetadata, command));
    }
    let texts: Vec<&str> = params.prompt.iter().filter_map(|block| block.text.as_deref()).collect();
    let text = texts.join("\n");
    let rest =
        text.trim_start().strip_prefix("/goal").filter(|rest| rest.chars().next().is_none_or(char::is_whitespace))?;
    Some((Route::Typed, Slash::parse(rest)))
}

/// Malformed metadata is no command, as in Lody's own adapter.
fn command_in_metadata(params: &Params) -> Option<Result<Slash>> {
    let control = params.goal_control().filter(|control| control.version == 1)?;
    match control.action.as_str() {
        "set" => control.objective.as_deref().filter(|text| !text.trim().is_empty()).map(Slash::objective),
        "resume" => Some(Ok(Slash::Resume { reset_budget: false })),
        "pause" => Some(Ok(Slash::Pause)),
        "clear" => Some(Ok(Slash::Clear)),
        _ => None,
    }
}

/// The line with one of its objects changed. `None` if it has no object at that JSON pointer, or `change` says that it
/// changed nothing.
pub(super) fn edit(line: &[u8], pointer: &str, change: impl FnOnce(&mut Value) -> bool) -> Option<Value> {
    let mut message: Value = serde_json::from_slice(line).ok()?;
    change(message.pointer_mut(pointer).filter(|part| part.is_object())?).then_some(message)
}

fn is_named(item: &Value, name: &str) -> bool {
    item.get("name").is_some_and(|own| own == name)
}

/// The object under `key`, which is made one if it is not.
fn object<'a>(parent: &'a mut Value, key: &str) -> &'a mut Value {
    if !parent[key].is_object() {
        parent[key] = json!({});
    }
    &mut parent[key]
}

/// Removes the agent's own goal loop from metadata, in each dialect, and says whether it was there.
pub(super) fn remove_agents_goal(holder: &mut Value) -> bool {
    let mut removed = false;
    for place in ["/_meta", "/_meta/lody", "/_meta/jetbrains/air"] {
        if let Some(Value::Object(meta)) = holder.pointer_mut(place) {
            removed |= meta.remove("goal").is_some();
        }
    }
    removed
}

/// Offers goals in the answer to `initialize`.
pub(super) fn add_capability(result: &mut Value) -> bool {
    remove_agents_goal(result);
    object(object(object(result, "agentCapabilities"), "_meta"), "lody")["goal"] = json!({
        "version": 1,
        "actions": ["set", "pause", "resume", "clear"],
        "controlActions": ["pause", "clear"],
        "promptActions": ["set", "pause", "resume", "clear"],
    });
    true
}

/// Puts lookout's `/goal` in the place of the agent's own in a list of commands, and says whether there was a list.
pub(super) fn add_command(update: &mut Value) -> bool {
    let Some(commands) = update.get_mut("availableCommands").and_then(Value::as_array_mut) else { return false };
    commands.retain(|command| !is_named(command, "goal"));
    commands.push(
        json!({"name": "goal", "description": "Keep working until a goal is met", "input": {"hint": slash::HINT}}),
    );
    true
}

/// A loaded session replays continuations as if the user had typed them.
pub(super) fn is_replayed_continuation(update: &SessionUpdate) -> bool {
    update.kind == UpdateKind::UserMessageChunk
        && update.content.text.as_ref().is_some_and(|text| text.starts_with(MESSAGE_MARK))
}

/// A new session has no id yet, so its tool server gets an alias that the session takes on.
pub(super) fn add_tool_server(params: &mut Value, home: &Home, alias: &str) -> bool {
    let Ok(program) = std::env::current_exe() else { return false };
    let server = json!({
        "name": "lookout",
        "command": program.to_string_lossy(),
        "args": ["--home", home.state.to_string_lossy(), "mcp", "--host", Kind.name()],
        "env": [{"name": AGENT_VARIABLE, "value": alias}],
    });
    let mut servers = params.get("mcpServers").and_then(Value::as_array).cloned().unwrap_or_default();
    servers.retain(|server| !is_named(server, "lookout"));
    servers.push(server);
    params["mcpServers"] = servers.into();
    true
}

/// The goal as Lody shows it.
pub(super) fn snapshot(goal: Option<&GoalView>) -> Value {
    let Some(goal) = goal else { return Value::Null };
    let status = match goal.status {
        Status::Cleared => return Value::Null,
        Status::Active | Status::Waiting => "active",
        Status::Paused => "paused",
        Status::Met => "complete",
        Status::Limited => "limited",
        Status::Blocked | Status::Stuck | Status::Broken => "blocked",
    };
    json!({
        "objective": goal.done_when,
        "status": status,
        "iterations": goal.turns,
        "lastReason": goal.reason,
        "tokenBudget": goal.limits.max_tokens,
        "tokensUsed": goal.budget_used.tokens,
        "timeUsedSeconds": goal.working.as_secs(),
        "createdAtEpochSeconds": goal.created_at.as_second(),
        "updatedAtEpochSeconds": goal.updated_at.as_second(),
    })
}

#[cfg(test)]
mod tests {
    use super::{super::messages::Message, *};

    /// Each function gets what the proxy would give it.
    #[test]
    fn no_message_causes_a_panic() {
        let samples = [
            r#"{"method":"session/prompt","params":{"sessionId":"s","prompt":[{"text":"/goal green --turns 3"}]}}"#,
            r#"{"method":"session/prompt","params":{"_meta":{"lody":{"goalControl":{"version":1,"action":"set","objective":"x"}}}}}"#,
            r#"{"method":"_lody/session/goal","params":{"sessionId":"s","action":"pause"}}"#,
            r#"{"method":"session/new","params":{"cwd":"/srv","mcpServers":[{"name":"lookout"}]}}"#,
            r#"{"result":{"protocolVersion":1,"_meta":{"goal":{}},"agentCapabilities":{"_meta":{"lody":{}}}}}"#,
            r#"{"params":{"update":{"availableCommands":[{"name":"goal"}],"content":{"text":"[lookout] go on"}}}}"#,
            r#"{"params":{"update":{"sessionUpdate":"session_info_update","_meta":{"lody":{"goal":1}}}}}"#,
        ];
        let home = Home::new(Some("/srv/lookout".as_ref())).unwrap();
        lookout_fuzz::bytes(&samples, |line| {
            let params = Message::parse(line).params;
            let _ = (command_in_prompt(&params), command_in_request(&params));
            params.update.as_ref().map(is_replayed_continuation);
            edit(line, "/params/update", |update| add_command(update) | remove_agents_goal(update));
            edit(line, "/params", |params| add_tool_server(params, &home, "acp:1"));
            edit(line, "/result", add_capability);
            serde_json::from_slice::<Value>(line).is_ok()
        });
    }
}
