//! What the conformance suite needs of a host. A new host implements [`Host`] and gets the whole suite.

use std::path::PathBuf;

use jiff::Timestamp;

use crate::Scratch;

pub(crate) const INPUT_TOKENS: u64 = 100;
pub(crate) const OUTPUT_TOKENS: u64 = 10;
pub const CACHED_TOKENS_PER_CALL: u64 = 40;
/// What one model call takes from a budget. A tool call and a reply are one model call each.
pub const TOKENS_PER_CALL: u64 = INPUT_TOKENS - CACHED_TOKENS_PER_CALL + OUTPUT_TOKENS;

#[derive(Clone, Debug)]
pub struct Agent {
    /// `HOST:ID`.
    pub id: String,
    pub folder: PathBuf,
}

#[derive(Clone, Copy, Debug)]
pub enum Failure {
    Overloaded,
    RevokedLogin,
    UsageLimit { resets: Timestamp },
}

/// Plays a host's agents, and the person who sits in front of them.
///
/// A method that acts in a turn first waits for the agent to be in one. One that ends a turn returns once the host has
/// logged the end.
pub trait Host {
    fn start(scratch: &Scratch) -> Self;
    /// Its section of lookout's config.
    fn config(&self) -> String;
    /// An idle agent that works in `folder`.
    fn create_agent(&self, folder: PathBuf) -> Agent;
    fn delete(&self, agent: &Agent);

    /// A person starts a turn.
    fn prompt(&self, agent: &Agent, text: &str);
    /// Waits for the agent to be in a turn, and gives the prompt of that turn.
    fn turn(&self, agent: &Agent) -> String;
    /// Whether the agent is in a turn, or has been sent anything that would start one.
    fn has_work(&self, agent: &Agent) -> bool;

    /// Calls the shell tool, and gives its output.
    fn shell(&self, agent: &Agent, command: &str) -> String;
    /// Makes a tool call that takes this many tokens more than usual.
    fn spend(&self, agent: &Agent, tokens: u64);
    fn reply(&self, agent: &Agent, text: &str);
    fn fail(&self, agent: &Agent, failure: Failure);
    /// A person interrupts the turn.
    fn interrupt(&self, agent: &Agent);
    /// Waits for lookout to interrupt the turn.
    fn interrupted(&self, agent: &Agent);
}

impl Agent {
    /// The host's own id for it.
    pub fn local(&self) -> &str {
        self.id.split_once(':').unwrap().1
    }
}
