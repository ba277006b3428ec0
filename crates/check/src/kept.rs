//! Runs an agent or a daemon under a keeper, so that it stops when it is cancelled or its caller dies.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use crate::{Cancel, Ending, Error, SHELL, program, runner, wire::Order};

/// Its caller decides when it has run for long enough.
const NO_DEADLINE: Duration = Duration::from_hours(365 * 24);

/// A program of the person's own choosing. Unlike a check it has no sandbox, no deadline and no lower priority.
pub struct Kept {
    pub program: String,
    pub arguments: Vec<String>,
    pub folder: PathBuf,
    /// The whole environment: nothing is inherited.
    pub env: BTreeMap<String, String>,
    pub stdin: Option<Vec<u8>>,
    /// Marks its processes for [`descends_from_check`](crate::descends_from_check).
    pub tag: Option<String>,
}

/// How a kept program ended.
pub struct Stopped {
    pub ending: Ending,
    /// The ending and the end of standard error, on one line that begins with a verb.
    pub description: String,
}

impl Kept {
    pub fn shell(script: &str, folder: PathBuf, env: BTreeMap<String, String>) -> Self {
        Self { program: SHELL.into(), arguments: vec!["-c".into(), script.into()], folder, env, stdin: None, tag: None }
    }

    /// The first word of `script`, if it names a program that is not on the `PATH`.
    pub fn missing_program(script: &str, folder: &std::path::Path) -> Option<String> {
        program::missing(script, std::env::var("PATH").ok().as_deref(), folder, false)
    }

    /// `on_output` gets its standard output.
    pub fn run(self, cancel: &Cancel, on_output: &mut dyn FnMut(&[u8])) -> Result<Stopped, Error> {
        let plain = Order::plain(self.program, self.arguments, self.folder, NO_DEADLINE);
        let order = Order { env: Some(self.env), stdin: self.stdin, ..plain };
        let finished = runner::run_plain(&order, self.tag.as_deref(), cancel, on_output)?;
        let description = runner::with_last_words(runner::describe(finished.ending, NO_DEADLINE), &finished.stderr);
        Ok(Stopped { ending: finished.ending, description })
    }
}
