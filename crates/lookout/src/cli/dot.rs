//! Makes sure that `lookout set .` takes the agent that the person means.

use std::io::{IsTerminal, Write};

use lookout_core::{AgentState, text};
use lookout_protocol::{Client, Error, Result, request::Command, view::AgentHere};
use lookout_ui::style::relative;

const MAX_NAME_BYTES: usize = 200;

/// Gives the agent's id. If it is closed or in another folder, a person is asked, and a script gets a notice.
pub(super) fn choose(client: &Client, may_ask: bool) -> Result<String> {
    let AgentHere { agent, is_in_this_folder } = client.ask(Command::AgentHere)?;
    let mut doubts = Vec::new();
    if agent.state == AgentState::Closed {
        doubts.push(format!("is closed (last active {})", relative(agent.active_at)));
    }
    if !is_in_this_folder {
        let folder = text::one_line(agent.folder.as_deref().unwrap_or_default(), MAX_NAME_BYTES);
        doubts.push(format!("works in {folder}, where its checks run too"));
    }
    if doubts.is_empty() {
        return Ok(agent.id.to_string());
    }
    let name = agent.name.map(|name| format!(" ({name})")).unwrap_or_default();
    let who = text::one_line(&format!("{}{name}", agent.id), MAX_NAME_BYTES);
    let doubt = format!("No agent is open in this folder. The nearest is {who}, which {}.", doubts.join(" and "));
    let mut terminal = std::io::stderr();
    if !(may_ask && std::io::stdin().is_terminal() && terminal.is_terminal()) {
        // Nobody may be reading, which is no reason to stop.
        let _ = writeln!(terminal, "notice: {doubt}");
        return Ok(agent.id.to_string());
    }
    let mut answer = String::new();
    write!(terminal, "{doubt}\nGive it the goal? [y/N] ")
        .and_then(|()| std::io::stdin().read_line(&mut answer))
        .map_err(Error::cannot("ask on the terminal"))?;
    if matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        Ok(agent.id.to_string())
    } else {
        Err(Error::Failed("no goal was set; open an agent in this folder, or let `lookout run` start one".into()))
    }
}
