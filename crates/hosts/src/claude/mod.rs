//! Claude Code, through its hooks. Usage is read from the transcripts of the session and its sub-agents.

use std::{io, path::Path};

use lookout_core::{Capabilities, Failure, Outcome, Spend};
use lookout_protocol::{Home, Result, request::Claim};
use serde::Deserialize;

use crate::{
    claims,
    hold::{Hook, HookCall, LET_IT_STOP},
    json::or_default,
    kind::{HostKind, ThinKind},
    provider_error,
    setup::{Action, Changes, Invocation},
    thin::{
        self,
        hook_settings::HookSettings,
        hooks::{self, HookEvent, Session},
        transcript,
    },
};

const SETTINGS: HookSettings = HookSettings {
    events: &["SessionStart", "SessionEnd", "UserPromptSubmit", "PreToolUse", "StopFailure"],
    stop_event: "Stop",
    timeout_units_per_second: 1,
};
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
        Capabilities { tokens: true, ..Capabilities::default() }
    }

    fn set_up(&self, lookout: &Invocation, action: Action) -> Result<Changes> {
        let path = thin::settings_folder("CLAUDE_CONFIG_DIR", ".claude").join("settings.json");
        thin::finish_setup(SETTINGS.change(&path, lookout, action), action)
    }
}

#[derive(Deserialize)]
struct HookInput {
    hook_event_name: String,
    #[serde(flatten)]
    session: Session,
    tool_name: Option<String>,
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
    let event = match input.hook_event_name.as_str() {
        "SessionStart" => HookEvent::SessionStarted,
        "SessionEnd" => HookEvent::SessionEnded,
        "UserPromptSubmit" => HookEvent::TurnStarted,
        "PreToolUse" => HookEvent::ToolCalled(input.tool_name.unwrap_or_else(|| thin::UNNAMED_TOOL.into())),
        "StopFailure" => HookEvent::TurnFailed(input.failed_turn()),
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
