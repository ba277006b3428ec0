//! Runs a job inside another program's sandbox, and proves that it got there.
//!
//! The wrapper itself runs unconfined, so it must not see the job's environment: a `PATH` or an `LD_PRELOAD` there may
//! point into the agent's folder. That environment travels as a script in one variable, since arguments are public.

use std::{collections::BTreeMap, fmt::Write};

use crate::{Error, Job, MARK_VARIABLE, SHELL, Wrapper, pipes, shell::Launch, tail::Tail};

const CARRIER: &str = "LOOKOUT_CHECK";
const MARKER: &[u8] = b"\x1elookout\x1e";
/// Spelt with escapes, so that a wrapper which prints its environment does not print the marker.
const PRINT_MARKER: &str = r"printf '\036lookout\036'";
/// The sandbox knows best which temporary folder is writable inside it.
const LEFT_TO_WRAPPER: &str = "TMPDIR";

pub(crate) struct Wrapped {
    pub(crate) program: String,
    pub(crate) arguments: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
}

pub(crate) fn wrap(wrapper: &Wrapper, job: &Job, launch: &Launch) -> Result<Wrapped, Error> {
    let (program, arguments) = wrapper.argv.split_first().ok_or_else(|| Error::Sandbox("it has no command".into()))?;
    let inner = [SHELL.into(), "-c".into(), format!("eval \"${CARRIER}\"")];
    let mut env = wrapper.env.clone();
    env.insert(CARRIER.into(), script(wrapper, job, launch));
    Ok(Wrapped { program: program.clone(), arguments: arguments.iter().cloned().chain(inner).collect(), env })
}

fn script(wrapper: &Wrapper, job: &Job, launch: &Launch) -> String {
    let mut script = format!("unset {CARRIER}\n");
    // After `command`, a variable that the shell holds read-only is no fatal error.
    for name in wrapper.env.keys().filter(|name| is_ours_to_set(name)) {
        let _ = writeln!(script, "command unset {name} 2>/dev/null");
    }
    for (name, value) in job.env.iter().filter(|(name, _)| is_ours_to_set(name)) {
        let _ = writeln!(script, "command export {name}={} 2>/dev/null", quoted(value));
    }
    let folder = quoted(&job.folder.to_string_lossy());
    let _ = writeln!(script, "cd -- {folder} && {PRINT_MARKER} || exit");
    if launch.is_bash {
        // The sandbox may hide the folder that bash is in.
        let bash = quoted(&launch.program);
        let arguments: Vec<String> = launch.arguments.iter().map(|argument| quoted(argument)).collect();
        let _ = writeln!(script, "[ -x {bash} ] && exec {bash} {} 2>&1", arguments.join(" "));
        if launch.may_hide_verdict_in_sh {
            let _ = writeln!(script, "{}", pipes::PRINT_MARKER);
        }
    }
    let _ = write!(script, "exec {SHELL} -c {} 2>&1", quoted(&job.script));
    script
}

fn is_ours_to_set(name: &str) -> bool {
    name != LEFT_TO_WRAPPER
        && name != MARK_VARIABLE
        && name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Holds back what the wrapper prints before the job starts.
#[derive(Default)]
pub(crate) struct Gate {
    before: Tail,
    open: bool,
}

impl Gate {
    pub(crate) fn pass(&mut self, bytes: &[u8], on_output: &mut dyn FnMut(&[u8])) {
        if self.open {
            return on_output(bytes);
        }
        let held = self.before.bytes();
        let joined = [&held[held.len().saturating_sub(MARKER.len())..], bytes].concat();
        match memchr::memmem::find(&joined, MARKER) {
            Some(at) => {
                self.open = true;
                on_output(&joined[at + MARKER.len()..]);
            }
            None => self.before.push(bytes),
        }
    }

    /// What the wrapper said, if the job never started.
    pub(crate) fn refusal(&self) -> Option<String> {
        (!self.open).then(|| self.before.text())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_marker_is_found_wherever_a_read_ends() {
        let stream = [b"warning\n", MARKER, b"output"].concat();
        for size in 1..=stream.len() {
            let (mut gate, mut seen) = (Gate::default(), Vec::new());
            stream.chunks(size).for_each(|chunk| gate.pass(chunk, &mut |bytes| seen.extend_from_slice(bytes)));
            assert_eq!((seen.as_slice(), gate.refusal()), (b"output".as_slice(), None));
        }
    }
}
