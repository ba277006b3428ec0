//! `lookout hook`: hands a hook's input to the host whose dialect it is in, and prints the answer.
//!
//! Only the service can make an agent go on. Whatever fails here lets the agent stop, so nothing here can loop.

use std::{
    io::{Read, Write},
    process::ExitCode,
    sync::LazyLock,
};

use clap::builder::PossibleValue;
use lookout_protocol::{Error, Home, Result};

use crate::{
    Offline,
    hold::{Hook, HookCall, LET_IT_STOP},
    registry,
};

const MAX_INPUT_BYTES: u64 = 64 * 1024 * 1024;

/// The form of a daemon's hook input and output. It needs a flag, because the user chooses a daemon's `--host`.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    name: &'static str,
    hook: Hook,
}

static DIALECTS: LazyLock<Vec<Dialect>> = LazyLock::new(|| {
    let daemons = registry::kinds().filter(|kind| kind.as_daemon().is_some());
    daemons.filter_map(|kind| Some(Dialect { name: kind.name(), hook: kind.hook()? })).collect()
});

impl Default for Dialect {
    fn default() -> Self {
        DIALECTS[0]
    }
}

impl clap::ValueEnum for Dialect {
    fn value_variants<'a>() -> &'a [Self] {
        &DIALECTS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name))
    }
}

pub fn run(home: Result<Home>, offline: Offline, host: Option<&str>, dialect: Dialect) {
    let output = home.and_then(|home| {
        let mut input = Vec::new();
        let read = std::io::stdin().take(MAX_INPUT_BYTES).read_to_end(&mut input);
        read.map_err(Error::cannot("read the hook's input"))?;
        hook_for(host, dialect)(&HookCall { home, offline, host, input: &input })
    });
    match output {
        Ok(output) => print(&output),
        Err(error) => {
            let_go(&error.to_string());
        }
    }
}

/// A thin client's hooks give no dialect, since their `--host` says what they are.
fn hook_for(host: Option<&str>, dialect: Dialect) -> Hook {
    match host.and_then(registry::thin_kind).and_then(|kind| kind.hook()) {
        Some(hook) if dialect.name == Dialect::default().name => hook,
        _ => dialect.hook,
    }
}

/// Lets the agent stop without having asked the service, and says why.
pub fn let_go(why: &str) -> ExitCode {
    let _ = writeln!(std::io::stderr(), "lookout lets the agent stop, unchecked: {why}");
    print(LET_IT_STOP);
    ExitCode::SUCCESS
}

fn print(output: &str) {
    let _ = writeln!(std::io::stdout(), "{output}");
}
