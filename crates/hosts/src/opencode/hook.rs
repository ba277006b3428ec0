//! Answers the plugin, which runs `lookout hook` when a session is about to go idle.

use lookout_protocol::Result;
use serde::Deserialize;
use serde_json::json;

use super::CALLER_VARIABLE;
use crate::{
    claims,
    hold::{HookCall, LET_IT_STOP, Stopping},
};

/// Marks input that continues a held stop.
pub(super) const HELD_ID_PREFIX: &str = "msg_held-by-lookout-";

/// OpenCode has no id for a turn, so the stop names none.
#[derive(Deserialize)]
struct Input {
    session: String,
    lead: Option<String>,
    reply: Option<String>,
}

/// Gives the synthetic input with which the turn goes on. One stop has one id, however often it was asked about.
pub(super) fn answer(call: &HookCall<'_>) -> Result<String> {
    let Input { session, lead, reply } = call.parse_input()?;
    let held = call.hold(&Stopping {
        reply: reply.as_deref(),
        find_lead: &|| lead.clone(),
        ..Stopping::new(claims::on_host(call.host, CALLER_VARIABLE, &session), &session)
    })?;
    Ok(match held {
        Some(go_on) => json!({"id": format!("{HELD_ID_PREFIX}{}", go_on.stop), "text": go_on.text}).to_string(),
        None => LET_IT_STOP.into(),
    })
}
