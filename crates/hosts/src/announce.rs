//! The line with which a host's own interface shows that a goal has ended or paused. Without it, the last thing on the
//! screen is the agent's reply, which may claim a success that no check bore out.

use lookout_core::{Status, text, units};
use lookout_protocol::view::GoalView;

const MAX_REASON_BYTES: usize = 400;

/// What came of asking a daemon to show a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shown {
    /// It is shown, or nobody has the session open to see it.
    Done,
    /// A turn is running, which would take the line for input.
    Busy,
}

/// It names another terminal, because a command inside the session counts as the agent's.
pub fn line(goal: &GoalView) -> String {
    let (id, status) = (goal.id, goal.status);
    let reason = text::one_line(&goal.reason, MAX_REASON_BYTES);
    match status {
        Status::Met if !goal.warnings.is_empty() => {
            let warnings = units::count(goal.warnings.len() as u64, "warning");
            format!("lookout: {id} is met, with {warnings}: {reason}. See `lookout show {id}`.")
        }
        // The reason of a pause ends with the command that resumes it.
        Status::Paused => format!("lookout: {id} is paused: {reason}. Run that in another terminal."),
        Status::Met | Status::Active | Status::Waiting | Status::Cleared => {
            format!("lookout: {id} is {status}: {reason}.")
        }
        Status::Blocked | Status::Stuck | Status::Limited | Status::Broken => format!(
            "lookout: {id} is NOT met. It is {status}: {reason}. For what to do next, run `lookout show {id}` in another terminal."
        ),
    }
}

/// A shell command that only shows the line. The host runs it outside any sandbox, and a reason can quote an agent's file
/// names. Only a line's end ends a comment.
pub(crate) fn as_comment(line: &str) -> String {
    format!("# {}", line.replace(|c: char| c.is_control() || c.is_whitespace(), " "))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    #[test]
    fn no_text_gets_out_of_the_comment() {
        let hostile = "a\necho 1\recho 2\u{2028}echo 3 $(echo 4) `echo 5` ' \\\necho 6\0; echo 7 \\";
        let ran = Command::new("sh").args(["-c", &super::as_comment(hostile)]).output().unwrap();
        assert!(ran.status.success() && ran.stdout.is_empty() && ran.stderr.is_empty(), "{ran:?}");
    }
}
