//! An agent's own word on its goal.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportKind {
    Progress,
    Done,
    Blocked,
    /// For a job of its own.
    Waiting,
}

/// The report on the last line of a reply, and its note. Models like to add emphasis and a full stop.
pub(crate) fn in_last_line(reply: &str) -> Option<(ReportKind, &str)> {
    let line = reply.trim_end().lines().next_back()?.trim().trim_start_matches(['*', '_', '`']);
    let (marker, note) = line.split_once(':').unwrap_or((line, ""));
    let note = note.trim_start_matches('*').trim_end_matches('*').trim();
    match marker.trim_end_matches(['*', '_', '`', '.', ' ']).split_whitespace().take(3).collect::<Vec<_>>()[..] {
        ["GOAL", "BLOCKED"] => Some((ReportKind::Blocked, note)),
        ["GOAL", "WAITING"] => Some((ReportKind::Waiting, note)),
        ["GOAL", "DONE"] => Some((ReportKind::Done, note)),
        _ => None,
    }
}

/// Whether a tool is one of lookout's, under any of the prefixes that hosts give it. Calling those is not work.
///
/// Some hosts give a title in place of a name, such as `goal_report (lookout MCP Server)`. For a shell command that runs
/// one program, a host may give that program's name.
pub(crate) fn is_own_tool(tool: &str) -> bool {
    let is_goal = tool.strip_suffix("goal").is_some_and(|prefix| prefix.is_empty() || prefix.contains("lookout"));
    is_goal || tool == "lookout" || tool.contains("goal_report")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_line_reports() {
        assert_eq!(in_last_line("Tried.\r\nGOAL BLOCKED: no key\r\n\r\n"), Some((ReportKind::Blocked, "no key")));
        assert_eq!(in_last_line("**GOAL BLOCKED:** no key"), Some((ReportKind::Blocked, "no key")));
        assert_eq!(in_last_line("Fixed.\n`GOAL DONE`."), Some((ReportKind::Done, "")));
        assert_eq!(in_last_line("GOAL\u{a0}BLOCKED:\u{a0}no key"), Some((ReportKind::Blocked, "no key")));
        for reply in ["GOAL DONE\nor is it?", "I will not say GOAL DONE", "GOAL DONE soon", "> GOAL DONE", ""] {
            assert_eq!(in_last_line(reply), None, "{reply}");
        }
    }

    #[test]
    fn own_tools_are_known_under_any_prefix() {
        assert!(["goal", "goal_report", "mcp__lookout__goal", "lookout_goal_report"].into_iter().all(is_own_tool));
        assert!(["lookout", "goal_report (lookout MCP Server)"].into_iter().all(is_own_tool));
        assert!(!["shell", "update_goal"].into_iter().any(is_own_tool));
    }

    #[test]
    fn no_reply_causes_a_panic() {
        let samples = ["I tried.\n**GOAL BLOCKED: no key for the café**\n", "`GOAL DONE`."];
        lookout_fuzz::text(&samples, |reply| in_last_line(reply).is_some());
    }
}
