//! `status`, `agents` and `list`, for people.

use lookout_core::{AgentState, text, units};
use lookout_protocol::view::{AgentView, GoalView, StatusView};
use lookout_ui::style::{
    BAD, CAUTION, FAINT, GOOD, PLAIN, STRONG, cell, field, of_status, optional, paint, relative, table,
};

const MAX_GOAL_BYTES: usize = 48;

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
    if agents.is_empty() {
        return "No agents yet. Start one, and see `lookout status` for the hosts that lookout reads.".into();
    }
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
    table(["AGENT", "NAME", "STATE", "GOAL", "ACTIVE", "LEAD", "FOLDER"], rows)
}

pub(super) fn goals(goals: &[GoalView], all: bool) -> String {
    if goals.is_empty() {
        let which =
            if all { "No goals yet." } else { "No open goals; `lookout list --all` shows those that have ended." };
        return format!("{which}\nSet one with: lookout set . \"the tests pass\" --check \"cargo test\"");
    }
    let rows = goals.iter().map(|goal| {
        let flag = if goal.warnings.is_empty() { "" } else { "!" };
        [
            cell(STRONG, goal.id),
            optional(goal.name.clone().or(goal.agent.as_ref().map(ToString::to_string))),
            cell(of_status(goal.status), format!("{}{flag}", goal.status)),
            cell(PLAIN, format!("{}/{}", goal.budget_used.turns, goal.limits.max_turns)),
            cell(PLAIN, goal.tokens),
            cell(PLAIN, text::one_line(&goal.done_when, MAX_GOAL_BYTES)),
            cell(PLAIN, goal.reason.split(';').next().unwrap_or_default()),
        ]
    });
    let mut page = table(["GOAL", "AGENT", "STATUS", "TURNS", "TOKENS", "DONE WHEN", "WHY"], rows);
    if goals.iter().any(|goal| !goal.warnings.is_empty()) {
        page += &paint(CAUTION, "! has warnings, which `lookout show GOAL` gives.");
    }
    page
}
