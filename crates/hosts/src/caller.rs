//! Tells from a command's environment whether an agent runs it.

use lookout_protocol::{client::AGENT_VARIABLE, request::Claim};

use crate::{agent, codex, opencode};

const HOST_VARIABLES: [&str; 4] =
    [codex::CALLER_VARIABLE, opencode::CALLER_VARIABLE, agent::CALLER_VARIABLE, agent::NAME_VARIABLE];

/// The agent that `--as` or the environment names, if any does.
pub fn claim(named: Option<String>) -> Option<Claim> {
    let variable =
        |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned()).filter(|value| !value.is_empty());
    let of_host = || {
        HOST_VARIABLES.into_iter().find_map(|name| Some(Claim::Variable { name: name.into(), value: variable(name)? }))
    };
    named.or_else(|| variable(AGENT_VARIABLE)).map(Claim::Id).or_else(of_host)
}
