//! What thin clients share. They serve agents that have no daemon for the service to connect to.

mod folder;
pub(crate) mod hook_settings;
pub(crate) mod hooks;
pub(crate) mod link;
pub(crate) mod transcript;
mod update;

use std::{
    io::{BufRead, Read},
    path::PathBuf,
};

use lookout_core::{AgentSandbox, Event, Failure, Outcome, Profile};
use lookout_protocol::{Error, Result, request::ClientEvent};

use crate::{
    config::in_home,
    hold,
    kind::ThinKind,
    setup::{Action, Changes},
};

/// The longest line of a protocol that a client relays. Prompts carry images.
const MAX_LINE_BYTES: u64 = 256 * 1024 * 1024;
const MAX_ERROR_BYTES: usize = 2000;
/// Stands for a tool whose host gives no name.
pub(crate) const UNNAMED_TOOL: &str = "tool";

/// The events that make a session known.
pub(crate) fn introduce(kind: &dyn ThinKind, folder: Option<String>) -> Vec<ClientEvent> {
    let rights = Event::Rights { sandbox: AgentSandbox::None, asks_first: !kind.runs_commands_unasked() };
    vec![Event::Seen(Box::new(Profile { folder, ..Profile::default() })).into(), rights.into()]
}

pub(crate) fn turn_ended(outcome: Outcome, reply: Option<String>) -> ClientEvent {
    ClientEvent::TurnEnded { outcome, reply: reply.as_deref().map(hold::bounded_reply) }
}

/// Adds up the token counts that a host gives.
pub(crate) fn sum<const N: usize>(counts: [Option<u64>; N]) -> u64 {
    counts.into_iter().flatten().fold(0, u64::saturating_add)
}

/// The folder that a variable names, or else the usual one below the user's home.
pub(crate) fn settings_folder(variable: &str, usual: &str) -> PathBuf {
    std::env::var_os(variable).map_or_else(|| in_home(usual), PathBuf::from)
}

/// Adds that a change reaches only new sessions, since these hosts read their settings when they start.
pub(crate) fn finish_setup(changes: Result<Changes, String>, action: Action) -> Result<Changes> {
    let mut changes = changes.map_err(Error::Failed)?;
    if changes.any && !action.dry_run {
        changes.lines.push("Sessions that start from now on see that.".into());
    }
    Ok(changes)
}

pub(crate) fn failed(failure: Failure, message: &str) -> Outcome {
    Outcome::Failed { failure, message: lookout_core::text::clip(message, MAX_ERROR_BYTES).into() }
}

/// The lines of a stream, with their endings, up to its end or a line that is too long.
pub(crate) fn lines(mut reader: impl BufRead) -> impl Iterator<Item = Vec<u8>> {
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let read = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).ok()?;
        (1..MAX_LINE_BYTES).contains(&(read as u64)).then_some(line)
    })
}
