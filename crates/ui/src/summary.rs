//! One page of Markdown on several goals, for the morning after. What needs a person comes first.

use std::fmt::Write;

use lookout_core::{Status, text, units};
use lookout_protocol::view::GoalView;

use crate::{page, results::Plotted};

const MAX_TITLE_BYTES: usize = 120;
const MAX_LINE_BYTES: usize = 600;
const CHART_TURNS: usize = 30;
const SECTIONS: [&str; 4] = ["Needs you", "Still running", "Met", "Cleared"];

/// One goal of a summary.
pub struct Item {
    pub goal: GoalView,
    /// What changed from its start to its last turn, or why that is not known.
    pub files: Result<FilesChanged, String>,
    /// The summary ends a `lookout run`.
    pub is_of_run: bool,
}

/// The size of a diff.
#[derive(serde::Serialize)]
pub struct FilesChanged {
    pub paths: Vec<String>,
    pub lines_added: u64,
    pub lines_removed: u64,
}

/// An index into [`SECTIONS`].
pub fn section(goal: &GoalView) -> usize {
    match goal.status {
        Status::Active | Status::Waiting if !goal.needs_person => 1,
        Status::Met if goal.warnings.is_empty() => 2,
        Status::Cleared => 3,
        _ => 0,
    }
}

/// `scope` says which goals these are, such as `the last 24h`.
pub fn markdown(items: &[Item], scope: &str) -> String {
    let mut page = format!("# lookout: {scope}\n\n");
    if items.is_empty() {
        return page + "No goal was open in that time. `--since 7d` looks further back.\n";
    }
    let mut statuses: Vec<Status> = Vec::new();
    for item in items {
        if !statuses.contains(&item.goal.status) {
            statuses.push(item.goal.status);
        }
    }
    let count =
        |status: &Status| format!("{} {status}", items.iter().filter(|item| item.goal.status == *status).count());
    let counts: Vec<String> = statuses.iter().map(count).collect();
    let _ = writeln!(page, "{}: {}.", units::count(items.len() as u64, "goal"), counts.join(", "));
    for (number, title) in SECTIONS.iter().enumerate() {
        let entries: String = items.iter().filter(|item| section(&item.goal) == number).map(entry).collect();
        if !entries.is_empty() {
            let _ = write!(page, "\n## {title}\n{entries}");
        }
    }
    page
}

fn entry(Item { goal, files, is_of_run }: &Item) -> String {
    let mut lines = vec![format!("**{}**: {}.", goal.status, with_commands(&goal.reason))];
    lines.extend(page::verified(goal).map(|what| format!("Verified against: {}", escaped(&what, MAX_LINE_BYTES))));
    lines.extend(goal.refuted.iter().map(|why| format!("**Refuted:** {}", escaped(why, MAX_LINE_BYTES))));
    lines.extend(goal.warnings.iter().map(|warning| format!("**Warning:** {}", escaped(warning, MAX_LINE_BYTES))));
    lines.extend(goal.note.iter().map(|note| format!("Note: {}", escaped(note, MAX_LINE_BYTES))));
    if let Some(error) = &goal.last_error
        && goal.status != Status::Met
    {
        lines.push(format!("Error: {}", with_commands(error)));
    }
    if let Some(plotted) = Plotted::of(goal) {
        let label = if plotted == Plotted::Score { "Score" } else { "Failing tests" };
        lines.push(format!("{label}: {} {}", plotted.course(goal), plotted.chart(goal, CHART_TURNS)));
    }
    lines.push(match files {
        Ok(files) if files.paths.is_empty() => "Files: none changed".into(),
        Ok(FilesChanged { paths, lines_added, lines_removed }) => {
            let names = escaped(&text::some_of(paths), MAX_LINE_BYTES);
            format!("Files: {} changed, +{lines_added} -{lines_removed}: {names}", paths.len())
        }
        Err(why) => format!("Files: not known ({})", with_commands(why)),
    });
    lines.extend(goal.unrecorded.iter().map(|what| format!("Not recorded: {}", escaped(what, MAX_LINE_BYTES))));
    let folder = goal.folder.as_ref().map(|folder| format!(" in {folder}")).unwrap_or_default();
    lines.push(format!("Agent: {}", escaped(&(page::agent(goal) + &folder), MAX_LINE_BYTES)));
    lines.push(format!("Used: {}", page::totals(goal)));
    let next = match goal.status {
        Status::Met => format!("{}`lookout diff {}` shows the work.", page::next_step(goal), goal.id),
        Status::Paused if *is_of_run => "The same `lookout run` command carries on.".into(),
        Status::Paused if page::is_of_exec(goal) => {
            format!("{}If its run has stopped, the same `lookout run` carries on.", page::next_step(goal))
        }
        Status::Paused => format!("{}`lookout resume {}` carries on.", page::next_step(goal), goal.id),
        _ => page::next_step(goal),
    };
    if !next.is_empty() {
        lines.push(format!("Next: {}", text::one_line(&next, MAX_LINE_BYTES)));
    }
    let list: String = lines.iter().map(|line| format!("- {line}\n")).collect();
    format!("\n### {}: {}\n\n{list}", goal.id, escaped(&goal.done_when, MAX_TITLE_BYTES))
}

/// Text as one line in which Markdown finds no markup.
fn escaped(line: &str, bytes: usize) -> String {
    let mut plain = String::new();
    let line = text::one_line(line, bytes);
    for (at, c) in line.char_indices() {
        // Inside a word an underscore is no emphasis, and file names are full of them.
        let is_in_word =
            || line[..at].ends_with(char::is_alphanumeric) && line[at + 1..].starts_with(char::is_alphanumeric);
        if "\\`*[]<>|#&~".contains(c) || (c == '_' && !is_in_word()) {
            plain.push('\\');
        }
        plain.push(c);
    }
    plain
}

/// A sentence of lookout's own, which may quote its commands, and may hold a host's words too.
fn with_commands(sentence: &str) -> String {
    escaped(sentence, MAX_LINE_BYTES).replace("\\`", "`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_become_markup() {
        assert_eq!(
            escaped("ok\n## Met\n![a](b) <img> `x` _y_ test_a.py \u{1b}[2J", 200),
            r"ok \#\# Met !\[a\](b) \<img\> \`x\` \_y\_ test_a.py \[2J"
        );
    }
}
