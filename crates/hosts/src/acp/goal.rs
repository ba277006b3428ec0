//! Where goals show in the messages of ACP v1 and of Lody's goal extension.

use lookout_core::{MESSAGE_MARK, Status};
use lookout_protocol::{Error, Home, Result, client::AGENT_VARIABLE, view::GoalView};
use lookout_ui::slash::{self, Slash};
use serde_json::{Value, json};

use crate::thin::Kind;

/// How a goal command came, which decides how it is answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    Typed,
    PromptMetadata,
    Request,
}

pub(super) fn session_of(message: &Value) -> String {
    message["params"]["sessionId"].as_str().unwrap_or_default().into()
}

/// The goal command in a prompt or a control request. Malformed metadata is no command, as in Lody's own adapter.
pub(super) fn goal_command(message: &Value) -> Option<(Route, Result<Slash>)> {
    let params = &message["params"];
    let action = |control: &Value| match control["action"].as_str()? {
        "set" => control["objective"].as_str().filter(|text| !text.trim().is_empty()).map(Slash::objective),
        "resume" => Some(Ok(Slash::Resume { reset_budget: false })),
        "pause" => Some(Ok(Slash::Pause)),
        "clear" => Some(Ok(Slash::Clear)),
        _ => None,
    };
    if message["method"] != "session/prompt" {
        let command = action(params).filter(|command| command.as_ref().is_ok_and(|slash| !slash.starts_work()));
        let refusal =
            || Err(Error::Usage("this request takes `pause` or `clear`; `set` and `resume` ride a prompt".into()));
        return Some((Route::Request, command.unwrap_or_else(refusal)));
    }
    let control = &params["_meta"]["lody"]["goalControl"];
    if let Some(command) = action(control).filter(|_| control["version"] == 1) {
        return Some((Route::PromptMetadata, command));
    }
    let texts: Vec<&str> = params["prompt"].as_array()?.iter().filter_map(|block| block["text"].as_str()).collect();
    let text = texts.join("\n");
    let rest =
        text.trim_start().strip_prefix("/goal").filter(|rest| rest.chars().next().is_none_or(char::is_whitespace))?;
    Some((Route::Typed, Slash::parse(rest)))
}

/// The object under `key`, which is made one if it is not.
fn object<'a>(parent: &'a mut Value, key: &str) -> &'a mut Value {
    if !parent[key].is_object() {
        parent[key] = json!({});
    }
    &mut parent[key]
}

/// Removes the agent's own goal loop from metadata, in each dialect, and says whether it was there.
fn remove_agents_goal(holder: &mut Value) -> bool {
    let places = ["/_meta", "/_meta/lody", "/_meta/jetbrains/air"];
    places
        .map(|place| {
            holder.pointer_mut(place).and_then(Value::as_object_mut).and_then(|meta| meta.remove("goal")).is_some()
        })
        .contains(&true)
}

pub(super) fn add_capability(result: &mut Value) {
    remove_agents_goal(result);
    object(object(object(result, "agentCapabilities"), "_meta"), "lody")["goal"] = json!({
        "version": 1,
        "actions": ["set", "pause", "resume", "clear"],
        "controlActions": ["pause", "clear"],
        "promptActions": ["set", "pause", "resume", "clear"],
    });
}

/// Puts lookout's goal in the place of the agent's own in an update, and says whether that changed it.
pub(super) fn put_our_goal_in(update: &mut Value) -> bool {
    if update["sessionUpdate"] == "session_info_update" {
        return remove_agents_goal(update);
    }
    let Some(commands) = update.get_mut("availableCommands").and_then(Value::as_array_mut) else { return false };
    commands.retain(|command| command["name"] != "goal");
    commands.push(
        json!({"name": "goal", "description": "Keep working until a goal is met", "input": {"hint": slash::HINT}}),
    );
    true
}

/// A loaded session replays continuations as if the user had typed them.
pub(super) fn is_replayed_continuation(update: &Value) -> bool {
    update["sessionUpdate"] == "user_message_chunk"
        && update["content"]["text"].as_str().is_some_and(|text| text.starts_with(MESSAGE_MARK))
}

/// A new session has no id yet, so its tool server gets an alias that the session takes on.
pub(super) fn add_tool_server(params: &mut Value, home: &Home, alias: &str) {
    let Ok(program) = std::env::current_exe() else { return };
    let server = json!({
        "name": "lookout",
        "command": program.to_string_lossy(),
        "args": ["--home", home.state.to_string_lossy(), "mcp", "--host", Kind::Acp.name()],
        "env": [{"name": AGENT_VARIABLE, "value": alias}],
    });
    let mut servers = params["mcpServers"].as_array().cloned().unwrap_or_default();
    servers.retain(|server| server["name"] != "lookout");
    servers.push(server);
    params["mcpServers"] = servers.into();
}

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
    use super::*;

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
            let Ok(mut message) = serde_json::from_slice::<Value>(line) else { return false };
            drop((session_of(&message), goal_command(&message)));
            if message["params"]["update"].is_object() {
                is_replayed_continuation(&message["params"]["update"]);
                put_our_goal_in(&mut message["params"]["update"]);
            }
            if message["params"].is_object() {
                add_tool_server(&mut message["params"], &home, "acp:1");
            }
            if message["result"]["protocolVersion"] == 1 {
                add_capability(&mut message["result"]);
            }
            true
        });
    }
}
