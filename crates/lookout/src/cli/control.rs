//! `pause`, `resume` and `clear`, on one goal or on several.

use lookout_core::{Status, environment::Environment};
use lookout_protocol::{Client, Result, client, request::Command, view::GoalView};
use lookout_ui::page;

use super::{Printer, print_error};

/// Acts on each goal, even if another was refused, and gives the exit code.
pub(super) fn each(goals: Vec<String>, printer: Printer, act: impl Fn(String) -> Result<GoalView>) -> Result<u8> {
    if let [only] = &goals[..] {
        printer.print(&act(only.clone())?, page::outcome);
        return Ok(0);
    }
    Ok(print_all(goals.into_iter().map(act), printer))
}

fn print_all(results: impl Iterator<Item = Result<GoalView>>, printer: Printer) -> u8 {
    let (mut changed, mut exit_code) = (Vec::new(), 0);
    for result in results {
        match result {
            Ok(goal) => changed.push(goal),
            Err(error) => exit_code = exit_code.max(print_error(&error)),
        }
    }
    if printer.json || !changed.is_empty() {
        printer.print(&changed, |goals| goals.iter().map(page::headline).collect());
    }
    exit_code
}

pub(super) fn pause_all(client: &Client, printer: Printer) -> Result<u8> {
    let mut open = Vec::new();
    client.each_page(&[Status::Active, Status::Waiting, Status::Paused], |goals| {
        open.extend(goals.iter().map(|goal| goal.id.to_string()));
        true
    })?;
    if open.is_empty() {
        printer.print(&open, |_| "No goal is open.".into());
        return Ok(0);
    }
    let pause = |goal: String| {
        client.ask(Command::Pause { goal: goal.clone() }).or_else(|refusal| {
            // One that has ended since it was listed is at rest too.
            let now: GoalView = client.ask(Command::Show { goal })?;
            if now.status.is_open() { Err(refusal) } else { Ok(now) }
        })
    };
    Ok(print_all(open.into_iter().map(pause), printer))
}

pub(super) fn resume(client: &Client, goal: String, reset_budget: bool, refresh_env: bool) -> Result<GoalView> {
    let environment = if refresh_env { environment_for(client, &goal)? } else { client::environment(&[]) };
    client.ask(Command::Resume { goal, reset_budget, environment: Some(environment), refresh_env })
}

/// This shell's environment, with the secrets that the goal's `--env` lets through.
pub(super) fn environment_for(client: &Client, goal: &str) -> Result<Environment> {
    let goal: GoalView = client.ask(Command::Show { goal: goal.into() })?;
    Ok(client::environment(&goal.env))
}
