//! `lookout hook`: asks the service about a stop, and waits for the answer.
//!
//! Only the service can make an agent go on. Whatever fails here lets the agent stop, so nothing here can loop.

use std::{
    io::{Read, Write},
    path::PathBuf,
    process::ExitCode,
    time::{Duration, Instant},
};

use lookout_core::{Stop, TurnId, text};
use lookout_protocol::{
    Client, Error, Home, Result, client,
    request::{Claim, Command},
};

use crate::{
    Offline,
    codex::{self, hook::Input},
    opencode,
    thin::{self, Kind},
};

const MAX_INPUT_BYTES: u64 = 64 * 1024 * 1024;
/// The service keeps less than this of a reply, and reads its last line.
const MAX_REPLY_BYTES: usize = 64 * 1024;
const SERVICE_RETURNS_WITHIN: Duration = Duration::from_secs(120);
const RETRY_EVERY: Duration = Duration::from_millis(100);
/// A service that is stopped or hung accepts connections too, so a long wait is checked against the store.
const CHECK_STORE_EVERY: Duration = Duration::from_secs(15);

/// The form of a hook's input and output. In each, `{}` lets the agent stop.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Dialect {
    #[default]
    Codex,
    Opencode,
}

pub fn run(home: Result<Home>, offline: Offline, host: Option<&str>, dialect: Dialect) {
    let asked = home.and_then(|home| {
        let mut input = Vec::new();
        let read = std::io::stdin().take(MAX_INPUT_BYTES).read_to_end(&mut input);
        read.map_err(Error::cannot("read the hook's input"))?;
        let text = match (dialect, host.and_then(Kind::named)) {
            (Dialect::Opencode, _) => return ask_for_opencode(home, offline, host, &input),
            (_, Some(kind)) => thin::hooks::handle(home, offline, kind, &input)?,
            (_, None) => ask(home, offline, host, &input)?,
        };
        Ok(codex::hook::output(text.as_deref()))
    });
    match asked {
        Ok(output) => answer(&output),
        Err(error) => drop(let_go(&error.to_string())),
    }
}

pub fn let_go(why: &str) -> ExitCode {
    let _ = writeln!(std::io::stderr(), "lookout lets the agent stop, unchecked: {why}");
    answer(&codex::hook::output(None));
    ExitCode::SUCCESS
}

fn answer(output: &str) {
    let _ = writeln!(std::io::stdout(), "{output}");
}

/// The caller that a Codex thread is, on the named host or on any.
pub fn thread_claim(host: Option<&str>, thread: &str) -> Claim {
    claim(host, codex::CALLER_VARIABLE, thread)
}

fn claim(host: Option<&str>, variable: &str, agent: &str) -> Claim {
    match host {
        Some(host) => Claim::Id(format!("{host}:{agent}")),
        None => Claim::Variable { name: variable.into(), value: agent.into() },
    }
}

fn ask(home: Home, offline: Offline, host: Option<&str>, input: &[u8]) -> Result<Option<String>> {
    let input: Input = serde_json::from_slice(input).map_err(Error::cannot("read the hook's input"))?;
    let Some(thread) = input.thread() else { return Ok(None) };
    let stop = new_stop(Some(input.turn_id.as_str().into()), input.last_assistant_message.as_deref());
    hold(&Client::new(home, Some(thread_claim(host, thread))), offline, thread, &stop, input.log(), || input.lead())
}

/// Returns the hook's output. OpenCode has no id for a turn, so the stop names none.
fn ask_for_opencode(home: Home, offline: Offline, host: Option<&str>, input: &[u8]) -> Result<String> {
    let opencode::hook::Input { session, lead, reply } =
        serde_json::from_slice(input).map_err(Error::cannot("read the hook's input"))?;
    let stop = new_stop(None, reply.as_deref());
    let client = Client::new(home, Some(claim(host, opencode::CALLER_VARIABLE, &session)));
    let text = hold(&client, offline, &session, &stop, None, || lead.clone())?;
    Ok(opencode::hook::output(&stop.id, text.as_deref()))
}

pub fn new_stop(turn: Option<TurnId>, reply: Option<&str>) -> Stop {
    Stop { id: client::unique_id(), turn, reply: reply.map(bounded_reply) }
}

pub fn bounded_reply(reply: &str) -> String {
    text::clip_middle(reply, MAX_REPLY_BYTES).into()
}

/// Waits for the service's answer to a stop. `agent` and `lead` are the host's own ids.
pub fn hold(
    client: &Client,
    offline: Offline,
    agent: &str,
    stop: &Stop,
    log: Option<PathBuf>,
    lead: impl Fn() -> Option<String>,
) -> Result<Option<String>> {
    let is_expected = || (offline.stop_matters)(&client.home, agent, lead().as_deref(), &stop.id);
    let mut away_since = None;
    loop {
        let asked_at = Instant::now();
        let held = client.open(Command::Stop { stop: stop.clone(), log: log.clone() }).and_then(|mut answers| {
            loop {
                match answers.next(Some(CHECK_STORE_EVERY))? {
                    Some(text) => return Ok(text),
                    None if is_expected() => {}
                    None => return Ok(None),
                }
            }
        });
        let Err(Error::Unavailable(why)) = held else { return held };
        if asked_at.elapsed() > CHECK_STORE_EVERY {
            away_since = None;
        }
        if !is_expected() {
            return Ok(None);
        }
        if away_since.get_or_insert_with(Instant::now).elapsed() > SERVICE_RETURNS_WITHIN {
            return Err(Error::Unavailable(why));
        }
        std::thread::sleep(RETRY_EVERY);
    }
}
