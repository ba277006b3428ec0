//! Holds an agent's stop in a hook until the service says whether the agent goes on. Every host's hook uses this.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use lookout_core::{Stop, text};
use lookout_protocol::{
    Client, Error, Home, Result, client,
    request::{Claim, Command},
};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::Offline;

/// The output with which every host's hook lets its agent stop.
pub(crate) const LET_IT_STOP: &str = "{}";
/// The service keeps less than this of a reply, and reads its last line.
const MAX_REPLY_BYTES: usize = 64 * 1024;
const SERVICE_RETURNS_WITHIN: Duration = Duration::from_secs(120);
const RETRY_EVERY: Duration = Duration::from_millis(100);
/// A service that is stopped or hung accepts connections too, so a long wait is checked against the store.
const CHECK_STORE_EVERY: Duration = Duration::from_secs(15);

/// Answers one run of a host's hook with the text to print.
pub type Hook = fn(&HookCall<'_>) -> Result<String>;

/// One run of `lookout hook`.
pub struct HookCall<'a> {
    pub(crate) home: Home,
    pub(crate) offline: Offline,
    /// Its `--host`.
    pub(crate) host: Option<&'a str>,
    pub(crate) input: &'a [u8],
}

/// An agent that is about to stop, with as much as its host says of it. The ids are the host's own.
pub(crate) struct Stopping<'a> {
    pub claim: Claim,
    pub agent: &'a str,
    pub turn: Option<&'a str>,
    pub reply: Option<&'a str>,
    pub log: Option<&'a Path>,
    /// Called only while the service does not answer, since it may have to read a file.
    pub find_lead: &'a dyn Fn() -> Option<String>,
}

impl<'a> Stopping<'a> {
    pub(crate) fn new(claim: Claim, agent: &'a str) -> Self {
        Self { claim, agent, turn: None, reply: None, log: None, find_lead: &|| None }
    }
}

/// The service's answer that an agent is to go on.
pub(crate) struct Continuation {
    /// The id of the stop that it answers.
    pub stop: String,
    pub text: String,
}

impl HookCall<'_> {
    pub(crate) fn parse_input<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(self.input).map_err(Error::cannot("read the hook's input"))
    }

    /// Waits for the service's answer, through restarts of the service. `None` lets the agent stop.
    pub(crate) fn hold(&self, stopping: &Stopping<'_>) -> Result<Option<Continuation>> {
        let client = Client::new(self.home.clone(), Some(stopping.claim.clone()));
        let turn = stopping.turn.map(Into::into);
        let stop = Stop { id: client::unique_id(), turn, reply: stopping.reply.map(bounded_reply) };
        let request = Command::Stop { stop: stop.clone(), log: stopping.log.map(Into::into) };
        let matters =
            || (self.offline.stop_matters)(&self.home, stopping.agent, (stopping.find_lead)().as_deref(), &stop.id);
        let mut away_since = None;
        loop {
            let asked_at = Instant::now();
            let why = match ask(&client, request.clone(), matters) {
                Err(Error::Unavailable(why)) => why,
                answer => return Ok(answer?.map(|text| Continuation { stop: stop.id.clone(), text })),
            };
            if asked_at.elapsed() > CHECK_STORE_EVERY {
                away_since = None;
            }
            if !matters() {
                return Ok(None);
            }
            if away_since.get_or_insert_with(Instant::now).elapsed() > SERVICE_RETURNS_WITHIN {
                return Err(Error::Unavailable(why));
            }
            std::thread::sleep(RETRY_EVERY);
        }
    }
}

/// Asks over one connection, and waits for as long as the stop matters.
fn ask(client: &Client, request: Command, matters: impl Fn() -> bool) -> Result<Option<String>> {
    let mut answers = client.open(request)?;
    loop {
        match answers.next(Some(CHECK_STORE_EVERY))? {
            Some(text) => return Ok(text),
            None if matters() => {}
            None => return Ok(None),
        }
    }
}

/// The output of a stop hook in the form that most hosts take.
pub(crate) fn decision(answer: Option<Continuation>) -> String {
    match answer {
        Some(go_on) => json!({"decision": "block", "reason": go_on.text}).to_string(),
        None => LET_IT_STOP.into(),
    }
}

pub(crate) fn bounded_reply(reply: &str) -> String {
    text::clip_middle(reply, MAX_REPLY_BYTES).into()
}
