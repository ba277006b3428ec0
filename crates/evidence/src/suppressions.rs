//! Finds new lines that silence a linter, a type checker or a coverage tool.

use std::collections::HashMap;

use lookout_workspace::pattern::Patterns;

use crate::{
    command::tools::{Kind, Tool},
    comparison::{Comparison, Side},
    originals::names,
};

const MAX_LINES: usize = 100;

/// Each as `path:number (the line)`. A line that has only moved is not new, nor is one in a file that has no more than before.
pub(crate) fn added(comparison: &Comparison, tools: &[&Tool], may_change: &Patterns) -> Vec<String> {
    let mut removed: HashMap<String, usize> = HashMap::new();
    let mut added = Vec::new();
    for change in comparison.changes.iter().filter(|change| !may_change.matches(&change.path)) {
        let path = &*change.path.to_string_lossy();
        let tools: Vec<_> = tools.iter().filter(|tool| tool.kind == Kind::Linter && tool.runs_on(path)).collect();
        if tools.is_empty() || names::is_dependency(path) {
            continue;
        }
        let suppressions = |side| -> Vec<(usize, String)> {
            let text = comparison.text(side, path).unwrap_or_default();
            let lines = text.lines().zip(1..).filter(|(line, _)| tools.iter().any(|tool| tool.is_silenced_by(line)));
            lines.map(|(line, number)| (number, line.trim().to_owned())).collect()
        };
        let (mut before, mut now) = (suppressions(Side::Start), suppressions(Side::Now));
        now.retain(|(_, line)| {
            before.iter().position(|(_, old)| old == line).map(|at| before.swap_remove(at)).is_none()
        });
        if now.len() > before.len() {
            added.extend(now.into_iter().map(|(number, line)| (format!("{path}:{number}"), line)));
        }
        for (_, line) in before {
            *removed.entry(line).or_default() += 1;
        }
    }
    added.retain(|(_, line)| match removed.get_mut(line) {
        Some(count) if *count > 0 => {
            *count -= 1;
            false
        }
        _ => true,
    });
    added.into_iter().take(MAX_LINES).map(|(place, line)| format!("{place} ({line})")).collect()
}
