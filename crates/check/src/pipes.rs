//! Keeps a pipe such as `pytest | tail` from hiding the verdict of what comes before it.
//!
//! `pipefail` would also change `cmd | grep -q ok`, so single pipelines are rewritten instead. `a | tail` becomes
//! `{ a | tail; __lookout_verdict ... "${PIPESTATUS[@]}"; }`, which can stand wherever the pipeline stood. The
//! functions are in `pipes.bash`. When they cannot tell the verdict they print a marker, which [`MarkerFilter`] takes
//! out again.

use std::time::Duration;

use crate::script::{self, Pipeline, Role, Simple};

const FUNCTIONS: &str = include_str!("pipes.bash");
const MARKER: &[u8] = b"\x1elookout-pipe\x1e";
/// Spelt with escapes, so that `set -x` does not print the marker.
pub(crate) const PRINT_MARKER: &str = r"printf '\036lookout-pipe\036'";
/// A copy of the job's output, which the script's own redirections leave alone.
const MARKER_FD: u8 = 97;
/// The exit code of a stage that gave up on its producer. No viewer exits with it.
const CUT_OFF: u8 = 213;
/// After `head` has left, its producer is cut off once it has written this much more.
const MAX_DRAIN_BYTES: usize = 16 << 20;
/// It is also cut off after this time, or after half of the job's if that is less.
const MAX_DRAIN_TIME: Duration = Duration::from_secs(120);
/// Linux refuses an argument of 128 KiB, and a wrapper's quotes add to the script.
const MAX_REWRITTEN_BYTES: usize = 64 << 10;
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "ksh"];
/// How many shells within shells are looked into. A pipe that lies deeper is taken to hide its verdict.
const MAX_INNER_SHELLS: usize = 3;

pub(crate) struct Plan {
    /// What bash runs.
    pub(crate) script: String,
    /// That script still has a pipe which could hide a failure without printing the marker.
    pub(crate) may_hide_in_bash: bool,
    /// The script as it was written has one.
    pub(crate) may_hide_in_sh: bool,
}

impl Plan {
    pub(crate) fn unchanged(script: &str) -> Self {
        Self { script: script.into(), may_hide_in_bash: false, may_hide_in_sh: false }
    }
}

pub(crate) fn plan(script: &str, timeout: Duration) -> Plan {
    if !script.contains('|') {
        return Plan::unchanged(script);
    }
    let outline = script::outline(script);
    let may_hide_in_sh = may_hide(script, MAX_INNER_SHELLS);
    let as_written = Plan { script: script.into(), may_hide_in_bash: may_hide_in_sh, may_hide_in_sh };
    // An exported function would run in a shell that lacks ours.
    let exports_functions = outline.commands.iter().any(|command| is_call(command, "export", "-f"));
    if outline.is_odd || exports_functions || minds_its_pipes(script, &outline.commands) {
        return as_written;
    }
    let mut insertions: Vec<_> = outline.pipelines.iter().flat_map(insertions_for).collect();
    if insertions.is_empty() {
        return as_written;
    }
    // The sort is stable, and keeps the order of what goes in at the same place.
    insertions.sort_by_key(|(at, _)| *at);
    let mut rewritten = prelude(timeout);
    let mut copied = 0;
    for (at, text) in insertions {
        let Some(before) = script.get(copied..at) else { return as_written };
        rewritten.push_str(before);
        rewritten.push_str(&text);
        copied = at;
    }
    rewritten.push_str(&script[copied..]);
    if rewritten.len() > MAX_REWRITTEN_BYTES {
        return as_written;
    }
    let may_hide_in_bash = inner_shell_may_hide(&outline.commands, MAX_INNER_SHELLS);
    Plan { script: rewritten, may_hide_in_bash, may_hide_in_sh }
}

/// Whether the script, run as it is, has a pipe that could hide a failure.
fn may_hide(script: &str, shells_left: usize) -> bool {
    if !script.contains('|') {
        return false;
    }
    let outline = script::outline(script);
    let has_viewer = outline.pipelines.iter().any(Pipeline::ends_in_viewer);
    outline.is_odd
        || (has_viewer && !minds_its_pipes(script, &outline.commands))
        || inner_shell_may_hide(&outline.commands, shells_left)
}

/// Looks into `sh -c '...'` and `eval '...'`, whose pipes are not rewritten.
fn inner_shell_may_hide(commands: &[Simple], shells_left: usize) -> bool {
    let mut scripts = commands.iter().filter(|command| !command.is_negated).filter_map(inner_script);
    scripts.any(|script| match shells_left.checked_sub(1) {
        Some(left) => may_hide(&script, left),
        None => script.contains('|'),
    })
}

fn inner_script(command: &Simple) -> Option<String> {
    let (program, arguments) = command.words.split_first()?;
    if program == "eval" {
        return Some(arguments.join(" "));
    }
    if arguments.iter().any(|argument| argument == "pipefail") {
        return None;
    }
    // The shell may come after another program, as in `timeout 60 sh -c`.
    let is_shell = |word: &String| word.rsplit('/').next().is_some_and(|name| SHELLS.contains(&name));
    let from_shell = command.words.iter().skip_while(|word| !is_shell(word));
    let is_command_option = |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    from_shell.skip_while(|word| !is_command_option(word)).nth(1).cloned()
}

/// Its author has said what its pipes mean, and a rewrite would change what `PIPESTATUS` holds.
fn minds_its_pipes(script: &str, commands: &[Simple]) -> bool {
    script.contains("${PIPESTATUS")
        || script.contains("$PIPESTATUS")
        || commands.iter().any(|command| is_call(command, "set", "pipefail"))
}

fn is_call(command: &Simple, program: &str, argument: &str) -> bool {
    command.words.first().is_some_and(|first| first == program) && command.words.iter().any(|word| word == argument)
}

/// The texts to put into the script, each with its place.
fn insertions_for(pipeline: &Pipeline) -> Vec<(usize, String)> {
    let [first, .., last] = &pipeline.stages[..] else { return Vec::new() };
    let decider = pipeline.decider();
    // Nobody can say whether such a stage is meant to overrule a failure before it. It does, and the caller is told.
    let is_watched = match pipeline.stages[decider].role {
        Role::Unknown => true,
        Role::Searches => pipeline.ends_in_viewer(),
        _ => false,
    };
    if !pipeline.ends_in_viewer() && !is_watched {
        return Vec::new();
    }
    let mut insertions = vec![(first.span.start, " { ".into())];
    for stage in pipeline.stages[decider + 1..].iter().filter(|stage| stage.role == Role::CutsOff) {
        insertions.push((stage.span.start, " { ".into()));
        insertions.push((stage.span.end, " && __lookout_drain; }".into()));
    }
    if last.role == Role::CutsOff {
        // As the last stage, its `CUT_OFF` would end a script under `set -e` before the verdict is given.
        insertions.push((last.span.end, " | cat".into()));
    }
    let arguments = format!("{decider} {} {}", pipeline.stages.len() - 1, u8::from(is_watched));
    insertions.push((last.span.end, format!("; __lookout_verdict {arguments} \"${{PIPESTATUS[@]}}\"; }} ")));
    insertions
}

fn prelude(timeout: Duration) -> String {
    let code: Vec<&str> = FUNCTIONS.lines().map(str::trim).filter(|line| !line.starts_with('#')).collect();
    let seconds = MAX_DRAIN_TIME.min(timeout / 2).as_secs().max(1);
    format!("{} exec {MARKER_FD}>&2; ", code.join(" "))
        .replace("@CUT_OFF@", &CUT_OFF.to_string())
        .replace("@PRINT_MARKER@", PRINT_MARKER)
        .replace("@MARKER_FD@", &MARKER_FD.to_string())
        .replace("@SECONDS@", &seconds.to_string())
        .replace("@BYTES@", &MAX_DRAIN_BYTES.to_string())
}

/// Takes the markers out of a job's output.
#[derive(Default)]
pub(crate) struct MarkerFilter {
    /// The end of the last read, which may be the start of a marker.
    held: Vec<u8>,
    has_seen_marker: bool,
}

impl MarkerFilter {
    pub(crate) fn pass(&mut self, bytes: &[u8], on_output: &mut dyn FnMut(&[u8])) {
        let joined;
        let mut rest = bytes;
        if !self.held.is_empty() {
            joined = [&self.held, bytes].concat();
            rest = &joined;
        }
        while let Some(at) = memchr::memmem::find(rest, MARKER) {
            self.has_seen_marker = true;
            on_output(&rest[..at]);
            rest = &rest[at + MARKER.len()..];
        }
        let held = (1..MARKER.len()).rev().find(|&length| rest.ends_with(&MARKER[..length])).unwrap_or(0);
        let (clear, doubtful) = rest.split_at(rest.len() - held);
        on_output(clear);
        self.held = doubtful.to_vec();
    }

    /// Whether there was a marker.
    pub(crate) fn finish(self, on_output: &mut dyn FnMut(&[u8])) -> bool {
        if !self.held.is_empty() {
            on_output(&self.held);
        }
        self.has_seen_marker
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_are_taken_out_wherever_a_read_ends() {
        let stream = [b"a\x1e", MARKER, MARKER, b"b\x1elook"].concat();
        for size in 1..=stream.len() {
            let (mut filter, mut seen) = (MarkerFilter::default(), Vec::new());
            let mut keep = |bytes: &[u8]| seen.extend_from_slice(bytes);
            stream.chunks(size).for_each(|chunk| filter.pass(chunk, &mut keep));
            assert!(filter.finish(&mut keep));
            assert_eq!(seen, b"a\x1eb\x1elook");
        }
    }
}
