//! The lines of a rollout file that matter to lookout.

use jiff::Timestamp;
use lookout_core::Spend;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, from_str, value::RawValue};

use super::{
    errors::{RateLimits, TurnError},
    locate,
    sandbox::Settings,
};
use crate::json::or_default;

const PLAN_MODE: &str = "plan";

/// A record, with its time and its number in the thread.
pub(super) struct Stamped {
    pub at: Timestamp,
    pub ordinal: u64,
    pub record: Record,
}

/// What one line says.
pub(super) enum Record {
    Header(Header),
    /// `for_turn`: these are the settings with which a turn calls the model.
    Settings {
        settings: Settings,
        in_plan_mode: Option<bool>,
        for_turn: bool,
    },
    TurnStarted {
        turn: String,
        cause: Cause,
        in_plan_mode: Option<bool>,
    },
    /// A person has asked for a `/review`. Its end record has this id, and its start record another.
    ReviewEntered {
        turn: String,
    },
    /// Input for the model. During a `/review`, `thread` is the thread that does the reviewing.
    Message {
        id: Option<String>,
        thread: Option<String>,
    },
    ToolsCalled(Vec<String>),
    Usage {
        turn: String,
        spend: Spend,
    },
    /// What auto-review spent on deciding whether a command of this turn may run.
    AutoReviewUsage {
        turn: String,
        spend: Spend,
    },
    RateLimits(RateLimits),
    Tasks(Vec<Task>),
    /// Under multi-agent v2, the model was given another agent's message, such as a task's answer.
    Mail,
    TurnEnded {
        turn: String,
        ending: Ending,
        reply: Option<String>,
    },
}

/// What started a turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    Queue,
    /// Another turn, or something of Codex's own, such as its goal.
    Automatic,
    /// A prompt or a `!` command.
    Person,
    /// A `/compact` does not say. Neither may an older Codex, of any turn.
    Unstated,
}

/// How a turn ended.
pub(super) enum Ending {
    Completed,
    Failed(TurnError),
    Interrupted,
    /// A restarted daemon closed a turn that it had lost.
    Lost,
}

/// The first line of a file.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Header {
    pub id: String,
    pub cwd: Option<String>,
    pub parent_thread_id: Option<String>,
    pub agent_nickname: Option<String>,
    /// Only under multi-agent v2.
    pub agent_path: Option<String>,
    /// The records before this one are a copy of the parent's history.
    pub subagent_history_start_ordinal: u64,
    source: Value,
}

/// A sub-agent that a lead's log names.
#[derive(Clone, Debug)]
pub(super) struct Task {
    pub id: String,
    pub path: Option<String>,
    pub just_spawned: bool,
    /// It is the thread that Codex makes for a `/review`.
    pub is_review: bool,
}

/// A lead knows its task as `/root/worker`, and named it `worker`.
pub(super) fn task_name(path: &str) -> String {
    path.rsplit('/').next().unwrap_or(path).into()
}

/// Whether a thread with this `source` is one that Codex keeps for itself, as for auto-review or a `/review`.
/// Such a thread is no agent. The daemon and the log spell the key differently.
pub(super) fn is_internal(source: &Value) -> bool {
    match source.get("subagent").or(source.get("subAgent")) {
        Some(kind) => kind.get("thread_spawn").is_none(),
        None => source.get("internal").is_some(),
    }
}

impl Task {
    /// Under multi-agent v1, which gives it no path.
    fn spawned(id: String) -> Self {
        Self { id, path: None, just_spawned: true, is_review: false }
    }
}

impl Header {
    pub(super) fn is_internal(&self) -> bool {
        is_internal(&self.source)
    }

    pub(super) fn name(&self) -> Option<String> {
        self.agent_path.as_deref().map(task_name).or(self.agent_nickname.clone())
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    timestamp: Timestamp,
    #[serde(default)]
    ordinal: u64,
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    payload: &'a RawValue,
}

#[derive(Deserialize)]
struct Tag<'a> {
    #[serde(rename = "type")]
    kind: Option<&'a str>,
}

#[derive(Deserialize)]
struct TurnContext {
    cwd: String,
    #[serde(default)]
    approval_policy: Value,
    #[serde(default)]
    permission_profile: Value,
    #[serde(default, deserialize_with = "or_default")]
    active_permission_profile: Option<NamedProfile>,
    #[serde(default, deserialize_with = "or_default")]
    collaboration_mode: Option<CollaborationMode>,
}

#[derive(Deserialize)]
struct CollaborationMode {
    mode: String,
}

#[derive(Deserialize)]
struct NamedProfile {
    id: String,
}

#[derive(Deserialize)]
struct SettingsApplied {
    thread_settings: TurnContext,
}

#[derive(Deserialize)]
struct TokenUsage {
    turn_id: String,
    usage: TokenCounts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenCounts {
    input_tokens: u64,
    cached_input_tokens: u64,
    output_tokens: u64,
}

/// A model response that has no usage record in this log.
#[derive(Deserialize)]
struct RawResponse {
    guardian: Option<AutoReview>,
    token_usage: Option<TokenCounts>,
}

#[derive(Deserialize)]
struct AutoReview {
    parent_turn_id: String,
}

#[derive(Deserialize)]
struct TokenCount {
    rate_limits: Option<RateLimits>,
}

#[derive(Deserialize)]
struct ToolCall {
    #[serde(rename = "type")]
    kind: String,
    namespace: Option<String>,
    name: Option<String>,
    /// JSON as text, for a function. Other kinds of call have an object here.
    #[serde(default, deserialize_with = "or_default")]
    arguments: Option<String>,
    /// The program of a code-mode cell.
    #[serde(default, deserialize_with = "or_default")]
    input: Option<String>,
}

#[derive(Deserialize)]
struct ToolOutput {
    #[serde(default, deserialize_with = "or_default")]
    output: String,
}

/// The output of `spawn_agent` under multi-agent v1.
#[derive(Deserialize)]
struct Spawned {
    agent_id: String,
    #[serde(rename = "nickname")]
    _nickname: IgnoredAny,
}

#[derive(Deserialize)]
struct ShellArguments {
    cmd: String,
}

#[derive(Deserialize)]
struct ItemCompleted {
    thread_id: Option<String>,
    turn_id: Option<String>,
    item: Item,
}

/// A thread with legacy history has no items, and logs the same things as events with other names.
#[derive(Deserialize)]
#[serde(tag = "type")]
enum Item {
    #[serde(alias = "user_message")]
    UserMessage { client_id: Option<String> },
    #[serde(alias = "entered_review_mode")]
    EnteredReviewMode { turn_id: Option<String> },
    #[serde(alias = "sub_agent_activity")]
    SubAgentActivity { agent_thread_id: String, agent_path: Option<String>, kind: Option<String> },
    CollabAgentToolCall {
        tool: String,
        #[serde(default)]
        receiver_thread_ids: Vec<String>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct TurnStart {
    turn_id: String,
    #[serde(default, deserialize_with = "or_default")]
    turn_attribution: Option<Attribution>,
    #[serde(default, deserialize_with = "or_default")]
    collaboration_mode_kind: Option<String>,
}

#[derive(Deserialize)]
struct Attribution {
    turn_trigger: Option<String>,
    parent_turn_id: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct TurnEnd {
    turn_id: String,
    started_at: Option<IgnoredAny>,
    #[serde(default, deserialize_with = "or_default")]
    last_agent_message: Option<String>,
    error: Option<Value>,
}

impl Record {
    /// `None` for a line that says nothing that lookout needs.
    pub(super) fn parse(line: &[u8]) -> serde_json::Result<Option<Stamped>> {
        let envelope: Envelope<'_> = serde_json::from_slice(line)?;
        let payload = envelope.payload.get();
        let record = match envelope.kind {
            "session_meta" => Some(Self::Header(from_str(payload)?)),
            "turn_context" => Some(from_str::<TurnContext>(payload)?.into_record(true)),
            "token_usage_record" => {
                let TokenUsage { turn_id, usage } = from_str(payload)?;
                Some(Self::Usage { turn: turn_id, spend: usage.spend() })
            }
            "response_item" => match from_str::<Tag<'_>>(payload)?.kind {
                Some(kind) if kind.ends_with("_call") => {
                    Some(Self::ToolsCalled(from_str::<ToolCall>(payload)?.into_names()))
                }
                Some("agent_message") => Some(Self::Mail),
                // Only legacy history has no ordinals.
                _ if envelope.ordinal == 0 => from_str::<ToolOutput>(payload)?.into_record(),
                _ => None,
            },
            "event_msg" => Self::parse_event(payload)?,
            _ => None,
        };
        Ok(record.map(|record| Stamped { at: envelope.timestamp, ordinal: envelope.ordinal, record }))
    }

    fn parse_event(payload: &str) -> serde_json::Result<Option<Self>> {
        Ok(match from_str::<Tag<'_>>(payload)?.kind {
            Some("thread_settings_applied") => {
                Some(from_str::<SettingsApplied>(payload)?.thread_settings.into_record(false))
            }
            Some("item_completed") => {
                let ItemCompleted { thread_id, turn_id, item } = from_str(payload)?;
                item.into_record(thread_id, turn_id)
            }
            Some("user_message" | "entered_review_mode" | "sub_agent_activity") => {
                from_str::<Item>(payload)?.into_record(None, None)
            }
            Some("token_count") => from_str::<TokenCount>(payload)?.rate_limits.map(Self::RateLimits),
            Some("raw_response_completed") => match from_str(payload)? {
                RawResponse { guardian: Some(review), token_usage: Some(usage) } => {
                    Some(Self::AutoReviewUsage { turn: review.parent_turn_id, spend: usage.spend() })
                }
                _ => None,
            },
            Some("task_started") => Some(from_str::<TurnStart>(payload)?.into_record()),
            Some("task_complete") => {
                let end: TurnEnd = from_str(payload)?;
                let ending = end.error.map_or(Ending::Completed, |error| Ending::Failed(TurnError::read(&error)));
                Some(Self::TurnEnded { turn: end.turn_id, ending, reply: end.last_agent_message })
            }
            Some("turn_aborted") => {
                let end: TurnEnd = from_str(payload)?;
                // A restarted daemon closes the turns that it lost with the same reason as a person's interrupt.
                let ending = if end.started_at.is_some() { Ending::Interrupted } else { Ending::Lost };
                Some(Self::TurnEnded { turn: end.turn_id, ending, reply: end.last_agent_message })
            }
            _ => None,
        })
    }
}

impl TokenCounts {
    /// The output includes the reasoning.
    fn spend(&self) -> Spend {
        Spend::new(self.input_tokens, self.cached_input_tokens, self.output_tokens, None)
    }
}

impl TurnStart {
    fn into_record(self) -> Record {
        let cause = match self.turn_attribution {
            None => Cause::Unstated,
            Some(Attribution { turn_trigger: None, parent_turn_id: None }) => Cause::Person,
            Some(Attribution { turn_trigger: Some(trigger), .. }) if trigger == "queue" => Cause::Queue,
            Some(_) => Cause::Automatic,
        };
        let in_plan_mode = self.collaboration_mode_kind.map(|mode| mode == PLAN_MODE);
        Record::TurnStarted { turn: self.turn_id, cause, in_plan_mode }
    }
}

impl TurnContext {
    fn into_record(self, for_turn: bool) -> Record {
        let settings = Settings {
            cwd: self.cwd,
            approval_policy: self.approval_policy,
            profile: self.permission_profile,
            profile_name: self.active_permission_profile.map(|profile| profile.id),
        };
        let in_plan_mode = self.collaboration_mode.map(|collaboration| collaboration.mode == PLAN_MODE);
        Record::Settings { settings, in_plan_mode, for_turn }
    }
}

impl ToolCall {
    /// What the call really runs, so that the core can tell work from talk with lookout: the tools that a code-mode cell
    /// calls, the program of a shell command that has only one, or else the tool itself.
    fn into_names(self) -> Vec<String> {
        if let Some(program) = self.only_program() {
            return vec![program];
        }
        let name_at_start = |code: &str| code.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
        let in_cell: Vec<String> =
            self.input.iter().flat_map(|code| code.split("tools.").skip(1)).map(name_at_start).collect();
        if !in_cell.is_empty() {
            return in_cell;
        }
        vec![match (self.namespace, self.name) {
            (Some(namespace), Some(name)) => format!("{namespace}__{name}"),
            (_, name) => name.unwrap_or(self.kind),
        }]
    }

    fn only_program(&self) -> Option<String> {
        let words = shlex::split(&from_str::<ShellArguments>(self.arguments.as_ref()?).ok()?.cmd)?;
        if words.iter().any(|word| ["&&", "||", "|"].contains(&word.as_str()) || word.ends_with(';')) {
            return None;
        }
        words.first()?.rsplit('/').next().map(Into::into)
    }
}

impl ToolOutput {
    /// With legacy history and multi-agent v1, a lead's log names a new task nowhere else.
    fn into_record(self) -> Option<Record> {
        let Spawned { agent_id, .. } = from_str(&self.output).ok()?;
        // Any tool may print anything, and only a thread's id has a time in it.
        locate::created_at(&agent_id)?;
        Some(Record::Tasks(vec![Task::spawned(agent_id)]))
    }
}

impl Item {
    fn into_record(self, thread: Option<String>, turn: Option<String>) -> Option<Record> {
        match self {
            Self::UserMessage { client_id } => Some(Record::Message { id: client_id, thread }),
            Self::EnteredReviewMode { turn_id } => Some(Record::ReviewEntered { turn: turn.or(turn_id)? }),
            Self::SubAgentActivity { agent_thread_id, agent_path, kind } => {
                let just_spawned = kind.as_deref() == Some("started");
                Some(Record::Tasks(vec![Task {
                    id: agent_thread_id,
                    path: agent_path,
                    just_spawned,
                    is_review: false,
                }]))
            }
            Self::CollabAgentToolCall { tool, receiver_thread_ids } if tool == "spawn_agent" => {
                Some(Record::Tasks(receiver_thread_ids.into_iter().map(Task::spawned).collect()))
            }
            Self::CollabAgentToolCall { .. } | Self::Other => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_is_named_by_what_it_runs() {
        let names = |call| serde_json::from_value::<ToolCall>(call).unwrap().into_names();
        let shell = |cmd: &str| {
            names(
                json!({"type": "function_call", "name": "exec_command", "arguments": json!({"cmd": cmd}).to_string()}),
            )
        };
        assert_eq!(shell("/bin/lookout report done"), ["lookout"]);
        assert_eq!(shell("lookout list && make"), ["exec_command"]);
        let code = "await tools.mcp__lookout__goal({}); await tools.exec_command({})";
        assert_eq!(names(json!({"type": "custom_tool_call", "input": code})), ["mcp__lookout__goal", "exec_command"]);
    }

    #[test]
    fn no_line_causes_a_panic() {
        let records = [
            ("session_meta", r#"{"id":"t2","cwd":"/srv","parent_thread_id":"t1","agent_path":"/root/fix"}"#),
            ("turn_context", r#"{"cwd":"/srv","approval_policy":"never","permission_profile":{"type":"disabled"}}"#),
            (
                "token_usage_record",
                r#"{"turn_id":"5","usage":{"input_tokens":9,"cached_input_tokens":8,"output_tokens":4}}"#,
            ),
            (
                "response_item",
                r#"{"type":"function_call","name":"exec_command","arguments":"{\"cmd\":\"lookout list\"}"}"#,
            ),
            ("event_msg", r#"{"type":"token_count","rate_limits":{"primary":{"used_percent":6.5,"resets_at":9}}}"#),
            ("event_msg", r#"{"type":"user_message","client_id":"lookout-1"}"#),
            ("event_msg", r#"{"type":"task_started","turn_id":"5","turn_attribution":{"turn_trigger":"queue"}}"#),
            ("event_msg", r#"{"type":"item_completed","item":{"type":"SubAgentActivity","agent_thread_id":"t2"}}"#),
            (
                "event_msg",
                r#"{"type":"task_complete","turn_id":"5","error":{"codex_error_info":{"x":{"http_status_code":429}}}}"#,
            ),
        ];
        let lines = records.map(|(kind, payload)| {
            format!(r#"{{"timestamp":"2026-12-25T17:10:28.5Z","ordinal":3,"type":"{kind}","payload":{payload}}}"#)
        });
        lookout_fuzz::bytes(&lines.each_ref().map(String::as_str), |line| matches!(Record::parse(line), Ok(Some(_))));
    }
}
