//! `status`, `agents` and `list`, for people.

use std::io::IsTerminal;

use lookout_core::{AgentState, text, units};
use lookout_protocol::view::{AgentView, GoalView, StatusView};
use lookout_ui::style::{
    BAD, CAUTION, FAINT, GOOD, PLAIN, STRONG, cell, field, of_status, optional, paint, relative, table, table_within,
};

/// Where no terminal says how much room there is.
const MAX_GOAL_BYTES: usize = 48;
pub(super) const HOW_TO_SET: &str = "Set one with: lookout set . \"the tests pass\" --check \"cargo test\"";
pub(super) const WARNINGS_LEGEND: &str = "! has warnings, which `lookout show GOAL` gives.";

pub(super) fn status(status: &StatusView) -> String {
    let mut page = format!(
        "lookout {} is running (pid {}, started {}).\n",
        status.version,
        status.pid,
        relative(status.started_at)
    );
    page += &field("Store", PLAIN, status.store.display());
    if let Some(fault) = &status.fault {
        page += &field("Fault", BAD, format!("nothing can be saved: {fault}"));
    }
    if let Some(error) = &status.config_error {
        page += &field("Config", BAD, format!("the reload was refused, and the old config is in force: {error}"));
    }
    let goals = &status.goals;
    page += &field(
        "Goals",
        PLAIN,
        format!("{} active, {} waiting, {} paused, {} ended", goals.active, goals.waiting, goals.paused, goals.ended),
    );
    page += &field("Checks", PLAIN, format!("{} running", status.checks_running));
    page += &field("Outbox", PLAIN, units::count(status.outbox as u64, "undelivered message"));
    let rows = status.hosts.iter().map(|host| {
        let state = if host.reachable { cell(GOOD, "reachable") } else { cell(CAUTION, "away") };
        [cell(STRONG, &host.name), cell(PLAIN, &host.kind), state, cell(PLAIN, &host.detail)]
    });
    page + "\n" + &table(["HOST", "KIND", "STATE", "DETAIL"], rows)
}

pub(super) fn agents(agents: &[AgentView]) -> String {
    let rows = agents.iter().map(|agent| {
        let lead = agent.lead.as_ref().map(|lead| {
            let name = agents.iter().find(|other| other.id == *lead).and_then(|lead| lead.name.as_deref());
            name.unwrap_or(lead.as_str())
        });
        let state = match agent.state {
            AgentState::Idle => cell(PLAIN, "idle"),
            AgentState::Closed => cell(FAINT, "closed"),
            AgentState::Busy => cell(GOOD, "busy"),
            AgentState::Held => cell(CAUTION, "held"),
            AgentState::Approval => cell(CAUTION, "approval"),
        };
        let active = cell(PLAIN, relative(agent.active_at));
        [
            cell(STRONG, &agent.id),
            optional(agent.name.as_ref()),
            state,
            optional(agent.goal),
            active,
            optional(lead),
            optional(agent.folder.as_ref()),
        ]
    });
    let heads = ["AGENT", "NAME", "STATE", "GOAL", "ACTIVE", "LEAD", "FOLDER"];
    table_within(terminal_width().unwrap_or(usize::MAX), heads, rows)
}

pub(super) fn goals(goals: &[GoalView]) -> String {
    if goals.is_empty() {
        return format!("No goals yet.\n{HOW_TO_SET}");
    }
    let has_warnings = goals.iter().any(|goal| !goal.warnings.is_empty());
    goal_rows(goals) + &if has_warnings { paint(CAUTION, WARNINGS_LEGEND) } else { String::new() }
}

pub(super) fn goal_rows(goals: &[GoalView]) -> String {
    let width = terminal_width();
    let rows = goals.iter().map(|goal| {
        let flag = if goal.warnings.is_empty() { "" } else { "!" };
        [
            cell(STRONG, goal.id),
            optional(lookout_ui::page::agent_in_brief(goal)),
            cell(of_status(goal.status), format!("{}{flag}", goal.status)),
            cell(PLAIN, format!("{}/{}", goal.budget_used.turns, goal.limits.max_turns)),
            cell(PLAIN, goal.tokens),
            cell(PLAIN, text::one_line(&goal.done_when, width.unwrap_or(MAX_GOAL_BYTES))),
            cell(PLAIN, goal.reason.split(';').next().unwrap_or_default()),
        ]
    });
    table_within(width.unwrap_or(usize::MAX), ["GOAL", "AGENT", "STATUS", "TURNS", "TOKENS", "DONE WHEN", "WHY"], rows)
}

/// `None` for a pipe or a file, which gets whole lines, and for a terminal that does not know its size.
fn terminal_width() -> Option<usize> {
    if !std::io::stdout().is_terminal() {
        return None;
    }
    let size = ratatui::crossterm::terminal::window_size().ok()?;
    Some(size.columns.into()).filter(|&columns| columns > 0)
}
