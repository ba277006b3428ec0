//! `lookout list` and `lookout agents`. They print each page as it comes, so that a long history takes no more memory than a short one.

use std::{
    io::{self, Write},
    path::Path,
};

use lookout_core::Status;
use lookout_protocol::{Client, Result, request::Command, view::GoalView};
use lookout_ui::style::{BAD, CAUTION, paint};
use serde::Serialize;

use super::{Printer, has_reader, tables};

const LISTED_FAILURES: usize = 10;

/// Which goals to list.
pub(super) struct Choice {
    pub all: bool,
    pub statuses: Vec<Status>,
    pub here: bool,
}

pub(super) fn run(client: &Client, choice: &Choice, printer: Printer) -> Result<()> {
    let is_wanted = |status: &Status| match &choice.statuses[..] {
        [] => choice.all || status.is_open(),
        statuses => statuses.contains(status),
    };
    let statuses: Vec<Status> = Status::ALL.into_iter().filter(is_wanted).collect();
    let is_in_place = |goal: &GoalView| !choice.here || is_near(goal, client.identity.folder.as_deref());
    let (mut listed, mut has_warnings) = (0, false);
    client.each_page(&statuses, |mut goals| {
        goals.retain(is_in_place);
        let printed = print_page(&goals, listed, printer, tables::goal_rows);
        listed += goals.len();
        has_warnings |= goals.iter().any(|goal| !goal.warnings.is_empty());
        has_reader(printed)
    })?;
    if printer.json {
        end_json(listed);
        return Ok(());
    }
    let mut failed: Vec<GoalView> = Vec::new();
    if !choice.all && choice.statuses.is_empty() {
        failed = client.ask(Command::Failed)?;
        failed.retain(is_in_place);
    }
    let mut ending = if listed == 0 { nothing_listed(choice, !failed.is_empty()) } else { String::new() };
    if has_warnings {
        ending += &format!("{}\n", paint(CAUTION, tables::WARNINGS_LEGEND));
    }
    has_reader(write!(anstream::stdout(), "{ending}{}", failures(&failed)));
    Ok(())
}

pub(super) fn agents(client: &Client, printer: Printer) -> Result<()> {
    let mut listed = 0;
    client.each_page_of_agents(|agents| {
        let printed = print_page(&agents, listed, printer, tables::agents);
        listed += agents.len();
        has_reader(printed)
    })?;
    if printer.json {
        end_json(listed);
    } else if listed == 0 {
        let advice = "Start one, and see `lookout status` for the hosts that lookout reads.";
        has_reader(writeln!(io::stdout(), "No agents yet. {advice}"));
    }
    Ok(())
}

/// Whether the goal's folder is this one, is inside it or holds it.
fn is_near(goal: &GoalView, here: Option<&Path>) -> bool {
    let (Some(folder), Some(here)) = (goal.folder.as_deref().map(Path::new), here) else { return false };
    // A folder that is gone can still be told by its name.
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
    folder.starts_with(here) || here.starts_with(&folder)
}

/// Goes on with an array or a table that has `before` rows.
fn print_page<T: Serialize>(rows: &[T], before: usize, printer: Printer, table: fn(&[T]) -> String) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    if !printer.json {
        let text: String = table(rows).split_inclusive('\n').skip(usize::from(before > 0)).collect();
        return write!(anstream::stdout(), "{text}");
    }
    let mut text = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        text.push(if before + index == 0 { b'[' } else { b',' });
        serde_json::to_writer(&mut text, row)?;
    }
    io::stdout().write_all(&text)
}

fn end_json(rows: usize) {
    has_reader(writeln!(io::stdout(), "{}]", if rows == 0 { "[" } else { "" }));
}

fn nothing_listed(choice: &Choice, has_failures: bool) -> String {
    let place = if choice.here { " in this folder" } else { "" };
    if !choice.statuses.is_empty() {
        let statuses: Vec<String> = choice.statuses.iter().map(ToString::to_string).collect();
        format!("No goal{place} is {}.\n", statuses.join(" or "))
    } else if has_failures {
        format!("No open goals{place}.\n")
    } else if choice.all {
        format!("No goals{place} yet.\n{}\n", tables::HOW_TO_SET)
    } else {
        format!("No open goals{place}; `lookout list --all` shows those that have ended.\n{}\n", tables::HOW_TO_SET)
    }
}

fn failures(failed: &[GoalView]) -> String {
    if failed.is_empty() {
        return String::new();
    }
    let mut part = format!("\n{}\n", paint(BAD, "These ended in the last week, and need you:"));
    part += &tables::goal_rows(&failed[..failed.len().min(LISTED_FAILURES)]);
    if failed.len() > LISTED_FAILURES {
        part += "There are more, which `lookout top` shows.\n";
    }
    part + "`lookout show GOAL` says what to do; `lookout clear GOAL` dismisses one.\n"
}
