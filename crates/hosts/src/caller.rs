//! Tells whether an agent runs a command or calls a tool, and which, by asking every kind of host.

use lookout_protocol::{Home, client::AGENT_VARIABLE, request::Claim};
use serde_json::{Map, Value};

use crate::{claims, registry::kinds};

/// The agent that `--as` or the environment names, if any does.
pub fn claim(named: Option<String>, home: &Home) -> Option<Claim> {
    if let Some(id) = named.or_else(|| claims::variable(AGENT_VARIABLE)) {
        return Some(Claim::Id(id));
    }
    kinds().find_map(|kind| kind.caller(home)).or_else(|| kinds().find_map(|kind| kind.unnamed_caller(home)))
}

/// The agent that a host names in the metadata of an MCP call, which a model cannot write to.
pub fn of_tool_call(host: Option<&str>, metadata: &Map<String, Value>) -> Option<Claim> {
    kinds().find_map(|kind| kind.tool_caller(host, metadata))
}
