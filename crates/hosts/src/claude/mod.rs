//! Claude Code, through its hooks. Usage is read from the session's transcript.

use std::path::Path;

use lookout_core::{Capabilities, Spend};
use lookout_protocol::{Home, Result, request::Claim};
use serde::{Deserialize, de::IgnoredAny};

use crate::{
    claims,
    hold::{Hook, HookCall, LET_IT_STOP},
    json::or_default,
    kind::{HostKind, ThinKind},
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
    background_tasks: Vec<IgnoredAny>,
    #[serde(default, deserialize_with = "or_default")]
    error: Option<String>,
}

fn answer_hook(call: &HookCall<'_>) -> Result<String> {
    let input: HookInput = call.parse_input()?;
    let event = match input.hook_event_name.as_str() {
        "SessionStart" => HookEvent::SessionStarted,
        "SessionEnd" => HookEvent::SessionEnded,
        "UserPromptSubmit" => HookEvent::TurnStarted,
        "PreToolUse" => HookEvent::ToolCalled(input.tool_name.unwrap_or_else(|| thin::UNNAMED_TOOL.into())),
        "StopFailure" => HookEvent::TurnFailed(thin::failed(&input.error.unwrap_or_default())),
        "Stop" if input.background_tasks.is_empty() => HookEvent::Stopping { reply: input.last_assistant_message },
        "Stop" => HookEvent::Waiting,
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

fn read_totals(transcript: &Path) -> Spend {
    transcript::totals(transcript, |TranscriptLine { message: Response { id, usage } }| {
        let input = thin::sum([usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens]);
        let cached = usage.cache_read_input_tokens.unwrap_or(0);
        Some((id, Spend::new(input, cached, usage.output_tokens.unwrap_or(0), None)))
    })
}
