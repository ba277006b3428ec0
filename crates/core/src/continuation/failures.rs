//! The part of a continuation that shows why the check failed, without repeating what the agent was sent before.

use std::collections::VecDeque;

use super::MIN_PART_BYTES;
use crate::{
    CheckRun, Output, Problem, Round,
    text::{self, fenced, fenced_within},
    units,
};

const REMEMBERED_FAILURES: usize = 512;
/// An agent can work on only so many at once. The others come in later continuations.
const MAX_PROBLEMS_BYTES: usize = 5000;
const MAX_NAME_BYTES: usize = 200;
const MAX_MESSAGE_BYTES: usize = 700;
/// For the headings and fences around a list of problems.
const FRAME_BYTES: usize = 160;
/// For the raw end of an output whose problems are listed too.
const MAX_TAIL_AFTER_PROBLEMS_BYTES: usize = 1500;

/// The fingerprints of the failures that an agent has been sent.
#[derive(Clone, Debug, Default)]
pub struct Shown {
    /// Newest first.
    pub sent: VecDeque<u64>,
    /// Those in the latest continuation, which may yet be withdrawn.
    pub offered: Vec<u64>,
}

impl Shown {
    pub(super) fn has(&self, fingerprint: u64) -> bool {
        self.sent.contains(&fingerprint)
    }

    /// The agent has the latest continuation.
    pub(crate) fn confirm(&mut self) {
        for fingerprint in std::mem::take(&mut self.offered) {
            if !self.has(fingerprint) {
                self.sent.truncate(REMEMBERED_FAILURES - 1);
                self.sent.push_front(fingerprint);
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Failures {
    pub text: String,
    pub shows: Vec<u64>,
}

/// What an output has to show, and in which form.
struct Contents<'a> {
    /// What each of the problems is.
    noun: &'static str,
    problems: &'a [Problem],
    /// The problems alone may not explain the failure.
    needs_tail: bool,
}

fn contents<'a>(round: &'a Round, run: &'a CheckRun) -> Contents<'a> {
    let runs = round.gates().or(round.checks()).filter(|_| round.score_run().is_none());
    let tests = runs.and_then(|runs| runs.tests.as_ref());
    match tests.map(|tests| tests.failing.as_slice()).unwrap_or_default() {
        [] => Contents { noun: "error", problems: &run.output.diagnostics, needs_tail: true },
        failing => {
            let is_unexplained = failing.iter().all(|test| test.message.is_empty());
            let was_cut_short = !matches!(run.summary.end, crate::CheckEnd::Exited(_));
            Contents { noun: "failing test", problems: failing, needs_tail: is_unexplained || was_cut_short }
        }
    }
}

pub(super) fn has_unseen(round: &Round, run: &CheckRun, shown: &Shown) -> bool {
    let Contents { problems, needs_tail, .. } = contents(round, run);
    // Of a long list, only as many are shown as can be remembered. The rest would push those out, and never end.
    let mut rememberable = problems.iter().take(REMEMBERED_FAILURES / 2);
    rememberable.any(|problem| !shown.has(problem.fingerprint)) || (needs_tail && !shown.has(run.output.fingerprint))
}

/// In at most `room` bytes.
pub(super) fn describe(round: &Round, run: &CheckRun, shown: &Shown, room: usize) -> Failures {
    const NOTHING_NEW: &str = "It shows no failure that you have not been sent already.\n";
    if !has_unseen(round, run, shown) {
        return Failures { text: if room < NOTHING_NEW.len() { "" } else { NOTHING_NEW }.into(), shows: Vec::new() };
    }
    let Contents { noun, problems, needs_tail } = contents(round, run);
    let mut part = list(noun, problems, shown, room.min(MAX_PROBLEMS_BYTES));
    if needs_tail && !shown.has(run.output.fingerprint) {
        let room = room - part.text.len();
        let tail = if problems.is_empty() {
            excerpt(&run.output, room)
        } else {
            // The lines that the list was made from would only repeat it.
            let is_listed = |line: &&String| {
                problems.iter().any(|problem| line.contains(&problem.name) || problem.message.contains(line.trim()))
            };
            let tail: Vec<String> = run.output.tail.iter().filter(|line| !is_listed(line)).cloned().collect();
            if tail.is_empty() {
                String::new()
            } else {
                excerpt(&Output { tail, ..Output::default() }, room.min(MAX_TAIL_AFTER_PROBLEMS_BYTES))
            }
        };
        part.text += &tail;
        part.shows.push(run.output.fingerprint);
    }
    part
}

/// The problems that the agent has not seen, each with its message.
fn list(noun: &str, problems: &[Problem], shown: &Shown, room: usize) -> Failures {
    let unseen: Vec<&Problem> = problems.iter().filter(|problem| !shown.has(problem.fingerprint)).collect();
    let (mut entries, mut shows) = (String::new(), Vec::new());
    for problem in &unseen {
        let message = text::clip(&problem.message, MAX_MESSAGE_BYTES);
        let indented: String = message.lines().map(|line| format!("    {line}\n")).collect();
        let entry = format!("{}\n{indented}", text::one_line(&problem.name, MAX_NAME_BYTES));
        if entries.len() + entry.len() + FRAME_BYTES > room {
            break;
        }
        entries += &entry;
        shows.push(problem.fingerprint);
    }
    if shows.is_empty() {
        return Failures::default();
    }
    let all = units::count(problems.len() as u64, noun);
    let mut heading =
        if shows.len() == problems.len() { format!("Its {all}") } else { format!("{} of its {all}", shows.len()) };
    if unseen.len() < problems.len() {
        heading += &format!(" (you were sent {} before)", problems.len() - unseen.len());
    }
    let entries = fenced_within(&entries, room - heading.len() - 2);
    Failures { text: format!("{heading}:\n{entries}"), shows }
}

/// As much of the first failure and of the end as fits in `room` bytes.
fn excerpt(output: &Output, room: usize) -> String {
    const FIRST: &str = "Its first failure lines:\n";
    const END: &str = "The end of its output:\n";
    if room < MIN_PART_BYTES {
        return String::new();
    }
    let Some(last) = output.tail.last() else { return "It printed nothing.\n".into() };
    let mut shown = output.tail.len();
    loop {
        let first_shown = output.lines.saturating_sub(shown as u64);
        let earlier = output.failures.iter().filter(|(number, _)| *number < first_shown);
        let earlier: Vec<&str> = earlier.map(|(_, line)| line.as_str()).collect();
        let mut part = String::new();
        if !earlier.is_empty() {
            part = format!("{FIRST}{}", fenced_within(&earlier.join("\n"), room / 2 - FIRST.len()));
        }
        part.push_str(END);
        let end = fenced(&output.tail[output.tail.len() - shown..].join("\n"));
        if part.len() + end.len() <= room {
            return part + &end;
        }
        if shown == 1 {
            let end = fenced_within(last, room - part.len());
            return part + &end;
        }
        shown -= 1;
    }
}
