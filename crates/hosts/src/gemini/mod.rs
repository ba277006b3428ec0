//! Gemini CLI, through its hooks. Usage is read from the session's transcript.

use std::{
    io,
    path::{Path, PathBuf},
};

use lookout_core::{Capabilities, Failure, Outcome, Spend};
use lookout_protocol::{
    Home, Result,
    request::{Claim, TranscriptEnd},
};
use serde::Deserialize;

use crate::{
    hold::{Hook, HookCall, LET_IT_STOP},
    kind::{HostKind, Obstacle, ThinKind},
    setup::{Action, Changes, Invocation},
    thin::{
        self,
        hook_settings::{HookSettings, setting},
        hooks::{self, HookEvent, Session},
        transcript,
    },
};

/// Its terminal runs the stop hook after an API error too, with this for the answer.
const NO_RESPONSE: &str = "[no response text]";
/// Its terminal adds this to the transcript when the person presses Escape.
const CANCELLED: &str = "Request cancelled.";
const SETTINGS: HookSettings = HookSettings {
    events: &["SessionStart", "SessionEnd", "BeforeAgent", "BeforeTool"],
    stop_event: "AfterAgent",
    timeout_units_per_second: 1000,
    variable: None,
};

pub(crate) struct Kind;

impl HostKind for Kind {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn as_thin(&self) -> Option<&dyn ThinKind> {
        Some(self)
    }

    fn hook(&self) -> Option<Hook> {
        Some(answer_hook)
    }

    /// Its shell is not told its session, so it is an agent that lookout does not know.
    fn unnamed_caller(&self, home: &Home) -> Option<Claim> {
        std::env::var_os("GEMINI_CLI")?;
        hooks::caller(self, home, "shell")
    }
}

impl ThinKind for Kind {
    fn capabilities(&self) -> Capabilities {
        Capabilities { tokens: true, only_holds: true, ..Capabilities::default() }
    }

    fn set_up(&self, lookout: &Invocation, action: Action) -> Result<Changes> {
        thin::finish_setup(SETTINGS.change(&settings_file(), lookout, action), action)
    }

    fn obstacles(&self) -> Vec<Obstacle> {
        let file = settings_file();
        if setting(&file, "/hooksConfig/enabled") != Some(false.into()) {
            return Vec::new();
        }
        let detail = format!("`hooksConfig.enabled` is false in {}, so no hook runs", file.display());
        vec![Obstacle { detail, fix: "remove that setting".into() }]
    }

    fn was_interrupted(&self, end: &TranscriptEnd) -> io::Result<bool> {
        Ok(transcript::tail(end)?.iter().any(|line: &Remark| line.kind == "info" && line.content == CANCELLED))
    }
}

fn settings_file() -> PathBuf {
    thin::settings_folder("GEMINI_CLI_HOME", "").join(".gemini/settings.json")
}

/// A line of the transcript that is plain text.
#[derive(Deserialize)]
struct Remark {
    #[serde(rename = "type")]
    kind: String,
    content: String,
}

#[derive(Deserialize)]
struct HookInput {
    #[serde(flatten)]
    session: Session,
    tool_name: Option<String>,
    prompt_response: Option<String>,
}

fn answer_hook(call: &HookCall<'_>) -> Result<String> {
    let input: HookInput = call.parse_input()?;
    let has_no_answer = input.prompt_response.as_ref().is_some_and(|reply| reply.trim_end().ends_with(NO_RESPONSE));
    let event = match input.session.hook_event_name.as_str() {
        "SessionStart" => HookEvent::SessionStarted,
        "SessionEnd" => HookEvent::SessionEnded,
        "BeforeAgent" => HookEvent::TurnStarted,
        "BeforeTool" => HookEvent::ToolCalled(input.tool_name.unwrap_or_else(|| thin::UNNAMED_TOOL.into())),
        "AfterAgent" if has_no_answer => HookEvent::TurnLost(Outcome::Failed {
            failure: Failure::Unnamed,
            message: "the model gave no answer".into(),
        }),
        "AfterAgent" => HookEvent::Stopping { reply: input.prompt_response },
        _ => return Ok(LET_IT_STOP.into()),
    };
    let totals = |transcript: &Path| read_totals(transcript, &input.session.session_id);
    hooks::answer(call, &Kind, &input.session, event, "GEMINI_PROJECT_DIR", totals)
}

#[derive(Deserialize)]
struct TranscriptLine {
    #[serde(rename = "type")]
    kind: String,
    id: String,
    tokens: TokenCounts,
}

/// `input` includes `cached`.
#[derive(Deserialize)]
struct TokenCounts {
    input: Option<u64>,
    tool: Option<u64>,
    cached: Option<u64>,
    output: Option<u64>,
    thoughts: Option<u64>,
}

/// Sub-agents' transcripts are in a folder beside the session's own, which has the session's id for a name.
fn read_totals(transcript: &Path, session: &str) -> io::Result<Spend> {
    transcript::totals(transcript, &transcript.with_file_name(session), |TranscriptLine { kind, id, tokens }| {
        let input = thin::sum([tokens.input, tokens.tool]);
        let spend = Spend::new(input, tokens.cached.unwrap_or(0), thin::sum([tokens.output, tokens.thoughts]), None);
        (kind == "gemini").then_some((id, spend))
    })
}
