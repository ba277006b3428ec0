//! Answers Codex's `Stop` and `SubagentStop` hooks.

use std::path::PathBuf;

use lookout_protocol::Result;
use serde::Deserialize;

use super::{CALLER_VARIABLE, rollout};
use crate::{
    claims,
    hold::{self, HookCall, LET_IT_STOP, Stopping},
};

#[derive(Deserialize)]
struct Input {
    hook_event_name: String,
    /// For a sub-agent, this is its root thread.
    session_id: String,
    agent_id: Option<String>,
    transcript_path: Option<PathBuf>,
    agent_transcript_path: Option<PathBuf>,
    turn_id: String,
    last_assistant_message: Option<String>,
}

pub(super) fn answer(call: &HookCall<'_>) -> Result<String> {
    let input: Input = call.parse_input()?;
    let (thread, log) = match (input.hook_event_name.as_str(), input.agent_id) {
        ("Stop", _) => (input.session_id, input.transcript_path),
        ("SubagentStop", Some(agent)) => (agent, input.agent_transcript_path),
        _ => return Ok(LET_IT_STOP.into()),
    };
    let held = call.hold(&Stopping {
        turn: Some(&input.turn_id),
        reply: input.last_assistant_message.as_deref(),
        log: log.as_deref(),
        find_lead: &|| rollout::header(log.as_ref()?)?.parent_thread_id,
        ..Stopping::new(claims::on_host(call.host, CALLER_VARIABLE, &thread), &thread)
    })?;
    Ok(hold::decision(held))
}
