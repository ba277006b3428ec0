//! `lookout summary`: gathers the goals, and the size of each one's diff.

use std::time::Duration;

use lookout_core::{text, units};
use lookout_protocol::{
    Client, Result,
    request::Command,
    turn::{Span, TurnName},
    view::GoalView,
};
use lookout_ui::summary::{self, FilesChanged, Item};
use serde_json::{Value, json};

use super::{Printer, diff::Diff};

pub(super) fn run(client: &Client, named: Vec<String>, since: Duration, printer: Printer) -> Result<()> {
    let is_of_recent = named.is_empty();
    let mut goals: Vec<GoalView> = if is_of_recent {
        client.ask(Command::Recent { since })?
    } else {
        named.into_iter().map(|goal| client.ask(Command::Show { goal })).collect::<Result<_>>()?
    };
    goals.sort_by_key(|goal| (summary::section(goal), goal.id));
    goals.dedup_by_key(|goal| goal.id);
    let ids: Vec<String> = goals.iter().map(|goal| goal.id.to_string()).collect();
    let scope = if is_of_recent { format!("the last {}", units::duration(since)) } else { text::some_of(&ids) };
    let item = |goal: GoalView| Item {
        files: files_changed(client, &goal).map_err(|error| error.to_string()),
        goal,
        is_of_run: false,
    };
    let items: Vec<Item> = goals.into_iter().map(item).collect();
    let object = |item: &Item| {
        let mut object = json!(item.goal);
        object["files"] = json!(item.files.as_ref().ok());
        object
    };
    printer.print(&items.iter().map(object).collect::<Vec<Value>>(), |_| summary::markdown(&items, &scope));
    Ok(())
}

/// The end of `lookout run`. Its JSON is the goal, or for a backlog an array of them.
pub(super) fn of_run(client: &Client, goals: &[GoalView], is_backlog: bool, printer: Printer) {
    if !printer.json && goals.is_empty() {
        return;
    }
    let page = || {
        let files = |goal: &GoalView| files_changed(client, goal).map_err(|error| error.to_string());
        let items: Vec<Item> =
            goals.iter().map(|goal| Item { files: files(goal), goal: goal.clone(), is_of_run: true }).collect();
        summary::markdown(&items, &text::some_of(&goals.iter().map(|goal| goal.id.to_string()).collect::<Vec<_>>()))
    };
    if is_backlog {
        printer.print(&goals, |_| page());
    } else if let Some(goal) = goals.last() {
        printer.print(goal, |_| page());
    }
}

pub(crate) fn files_changed(client: &Client, goal: &GoalView) -> Result<FilesChanged> {
    let span = Span::Between { from: TurnName::START, to: TurnName::Last };
    let stats = Diff::open(client, goal.id.to_string(), span)?.stats()?;
    Ok(FilesChanged {
        lines_added: stats.iter().filter_map(|stat| stat.lines_added).sum(),
        lines_removed: stats.iter().filter_map(|stat| stat.lines_removed).sum(),
        paths: stats.into_iter().map(|stat| stat.path).collect(),
    })
}
