//! The programs that run agents. Each host's folder turns that host's formats into the core's events, and the core's
//! messages into that host's calls. None holds a goal rule.
//!
//! A host's folder implements the traits in [`kind`], and has one line in [`registry`]. It imports the shared modules,
//! and never another host or the registry.

// The hosts.
pub mod acp;
mod agent;
mod claude;
mod codex;
pub mod exec;
mod gemini;
mod jsonl;
mod opencode;
pub mod pi;

// What reaches every host through the registry.
pub mod caller;
pub mod hook;
pub mod registry;

// What the hosts share.
pub mod announce;
mod backoff;
mod claims;
pub mod config;
mod cursor;
mod driver;
mod followed;
mod handle;
pub mod hold;
mod json;
pub mod kind;
pub mod launch;
mod lines;
mod permit;
mod port;
mod provider_error;
mod pulse;
pub mod setup;
mod summary;
mod thin;
mod wake;

use lookout_core::Time;
use lookout_protocol::Home;

pub use crate::{
    backoff::Backoff,
    cursor::Cursors,
    handle::{Follow, HostHandle, Link},
    kind::HostConfig,
    permit::Permit,
    port::{Batch, Report},
    registry::cursor_schemas,
};

/// What a hook or a thin client needs when the service does not answer. The binary provides it.
#[derive(Clone, Copy)]
pub struct Offline {
    pub start_service: fn(&Home) -> lookout_protocol::Result<()>,
    /// Whether the store shows that this stop matters. `agent` and `lead` are the host's own ids.
    pub stop_matters: fn(home: &Home, agent: &str, lead: Option<&str>, stop: &str) -> bool,
}

/// The time as the core counts it.
pub fn now() -> Time {
    Time::from(jiff::Timestamp::now())
}
