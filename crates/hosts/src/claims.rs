//! How a hook, a tool or a command says which agent it speaks for.

use lookout_protocol::request::Claim;

/// The value of an environment variable, unless it is unset or empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

/// The agent that this variable names, on whichever host sets it.
pub(crate) fn from_variable(name: &str) -> Option<Claim> {
    Some(Claim::Variable { name: name.into(), value: variable(name)? })
}

/// An agent of the named host. Without a name, it is looked for on each host that sets `variable`.
pub(crate) fn on_host(host: Option<&str>, variable: &str, agent: &str) -> Claim {
    match host {
        Some(host) => Claim::Id(format!("{host}:{agent}")),
        None => Claim::Variable { name: variable.into(), value: agent.into() },
    }
}
