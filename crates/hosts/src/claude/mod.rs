//! Claude Code, through its hooks. Usage is read from the transcripts of the session and its sub-agents.

mod settings;

use std::{io, path::Path};

use lookout_core::{Capabilities, Failure, Outcome, Spend};
use lookout_protocol::{
    Home, Result,
    request::{Claim, TranscriptEnd},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    claims,
    hold::{Hook, HookCall, LET_IT_STOP},
    json::or_default,
    kind::{HostKind, Obstacle, ThinKind},
    provider_error,
    setup::{Action, Changes, Invocation},
    thin::{
        self,
        hooks::{self, HookEvent, Session},
        transcript,
    },
};

/// How the line begins that Claude Code adds to its transcript, as if from the person, when they interrupt a turn.
const INTERRUPTED: &str = "[Request interrupted by user";
/// Background tasks of these types end, and then wake the session. A shell may be a server, which never does.
const TASKS_TO_WAIT_FOR: [&str; 3] = ["subagent", "workflow", "teammate"];

pub(crate) struct Kind;

impl HostKind for Kind {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn as_thin(&self) -> Option<&dyn ThinKind> {
        Some(self)
    }

    fn hook(&self) -> Option<Hook> {
        Some(answer_hook)
    }

    fn caller(&self, home: &Home) -> Option<Claim> {
        hooks::caller(self, home, &claims::variable("CLAUDE_CODE_SESSION_ID")?)
    }
}

impl ThinKind for Kind {
    fn capabilities(&self) -> Capabilities {
        Capabilities { tokens: true, only_holds: true, ..Capabilities::default() }
    }

    fn set_up(&self, lookout: &Invocation, action: Action) -> Result<Changes> {
        thin::finish_setup(settings::HOOKS.change(&settings::user_file(), lookout, action), action)
    }

    fn obstacles(&self) -> Vec<Obstacle> {
        settings::obstacles()
    }

    /// Only the last message counts. The file lags, so the interrupt of an earlier turn may be written after `end`.
    fn was_interrupted(&self, end: &TranscriptEnd) -> io::Result<bool> {
        let Some(MessageLine { message }) = transcript::tail(end)?.pop() else { return Ok(false) };
        let text = message.content.pointer("/0/text").unwrap_or(&message.content).as_str();
        Ok(message.role == "user" && text.is_some_and(|text| text.starts_with(INTERRUPTED)))
    }
}

#[derive(Deserialize)]
struct MessageLine {
    message: Said,
}

#[derive(Deserialize)]
struct Said {
    role: String,
    /// Text, or a list of blocks.
    content: Value,
}

#[derive(Deserialize)]
struct HookInput {
    #[serde(flatten)]
    session: Session,
    tool_name: Option<String>,
    /// Only in a sub-agent.
    agent_id: Option<String>,
    last_assistant_message: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    background_tasks: Vec<BackgroundTask>,
    #[serde(default, deserialize_with = "or_default")]
    error: String,
    #[serde(default, deserialize_with = "or_default")]
    error_details: String,
}

#[derive(Deserialize)]
struct BackgroundTask {
    #[serde(rename = "type", default, deserialize_with = "or_default")]
    kind: String,
}

impl HookInput {
    fn waits_for_task(&self) -> bool {
        self.background_tasks.iter().any(|task| TASKS_TO_WAIT_FOR.contains(&task.kind.as_str()))
    }

    /// In `StopFailure`, the last message is the error as the person saw it.
    fn failed_turn(&self) -> Outcome {
        let parts = [&self.error_details, self.last_assistant_message.as_deref().unwrap_or_default()];
        let words = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ");
        let message = if words.is_empty() { self.error.clone() } else { format!("{}: {words}", self.error) };
        thin::failed(classify(&self.error, &words), &message)
    }
}

fn classify(error: &str, words: &str) -> Failure {
    let by_words = provider_error::classify(words);
    match error {
        "authentication_failed" | "oauth_org_not_allowed" => Failure::Login,
        "account_on_hold" => Failure::Permanent,
        "model_not_found" => Failure::UnknownModel,
        "billing_error" if by_words == Failure::SpendCap => by_words,
        "billing_error" => Failure::NoCredit,
        // A plan's limit has the same name as a plain rate limit.
        "rate_limit" if matches!(by_words, Failure::UsageLimit { .. } | Failure::SpendCap | Failure::NoCredit) => {
            by_words
        }
        "rate_limit" | "overloaded" | "server_error" => Failure::Outage { retry_at: None },
        "max_output_tokens" => Failure::FailedWork,
        "invalid_request" if by_words == Failure::Unnamed => Failure::FailedWork,
        _ => by_words,
    }
}

fn answer_hook(call: &HookCall<'_>) -> Result<String> {
    let input: HookInput = call.parse_input()?;
    let event = match input.session.hook_event_name.as_str() {
        "SessionStart" => HookEvent::SessionStarted,
        "SessionEnd" => HookEvent::SessionEnded,
        "UserPromptSubmit" => HookEvent::TurnStarted,
        "PreToolUse" if input.agent_id.is_some() => HookEvent::SubAgentAtWork,
        "PreToolUse" => HookEvent::ToolCalled(input.tool_name.unwrap_or_else(|| thin::UNNAMED_TOOL.into())),
        "StopFailure" => HookEvent::TurnLost(input.failed_turn()),
        "Interrupt" if input.agent_id.is_none() => HookEvent::TurnLost(Outcome::Interrupted),
        "Stop" if input.waits_for_task() => HookEvent::Waiting,
        "Stop" => HookEvent::Stopping { reply: input.last_assistant_message },
        _ => return Ok(LET_IT_STOP.into()),
    };
    hooks::answer(call, &Kind, &input.session, event, "CLAUDE_PROJECT_DIR", read_totals)
}

#[derive(Deserialize)]
struct TranscriptLine {
    message: Response,
}

#[derive(Deserialize)]
struct Response {
    id: String,
    usage: TokenCounts,
}

/// `input_tokens` leaves out what was read from the cache or written to it.
#[derive(Deserialize)]
struct TokenCounts {
    input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

fn read_totals(transcript: &Path) -> io::Result<Spend> {
    let sub_agents = transcript.with_extension("").join("subagents");
    transcript::totals(transcript, &sub_agents, |TranscriptLine { message: Response { id, usage } }| {
        let input = thin::sum([usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens]);
        let cached = usage.cache_read_input_tokens.unwrap_or(0);
        Some((id, Spend::new(input, cached, usage.output_tokens.unwrap_or(0), None)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_documented_error_has_its_class() {
        let outage = Failure::Outage { retry_at: None };
        for (error, words, expected) in [
            ("rate_limit", "429 Too Many Requests", outage),
            ("rate_limit", "You've hit your limit, resets 3pm", Failure::UsageLimit { retry_at: None }),
            ("overloaded", "", outage),
            ("server_error", "", outage),
            ("authentication_failed", "", Failure::Login),
            ("oauth_org_not_allowed", "", Failure::Login),
            ("account_on_hold", "", Failure::Permanent),
            ("billing_error", "", Failure::NoCredit),
            ("model_not_found", "", Failure::UnknownModel),
            ("max_output_tokens", "", Failure::FailedWork),
            ("invalid_request", "", Failure::FailedWork),
            ("invalid_request", "this request appears to violate our Usage Policy", Failure::Safety),
            ("unknown", "", Failure::Unnamed),
        ] {
            assert_eq!(classify(error, words), expected, "{error}: {words}");
        }
    }
}
