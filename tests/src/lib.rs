//! The rig of the end-to-end tests: the real binary, its hosts, and stand-ins for the models behind them.
//!
//! Nothing here acts by itself. A model call, a turn or a check stays open until the test says how it ends, so a race
//! is an order of statements and no test waits for a fixed time.

mod agent;
mod chat;
mod clients;
mod codex;
mod expect;
mod gate;
mod host;
mod http;
mod jsonl;
mod lookout;
mod mcp;
mod opencode;
mod process;
mod scratch;
mod screen;
mod socket;
mod store;
mod world;

pub use agent::{Daemon, Mood};
pub use clients::{Desk, Peer, SoloModel};
pub use codex::{Codex, CodexOptions, Model, MultiAgent, Reply, Request};
pub use expect::{Text, eventually, wait_long_until, wait_until};
pub use gate::Gate;
pub use host::{Agent, CACHED_TOKENS_PER_CALL, Failure, Host, TOKENS_PER_CALL};
pub use http::{Exchange, Server};
pub use jsonl::Jsonl;
pub use lookout::{Goal, Lookout};
pub use mcp::Mcp;
pub use opencode::{ChatModel, OpenCode};
pub use process::{Outcome, Process, is_alive};
pub use scratch::{Scratch, append, quoted, read, write};
pub use screen::Screen;
pub use socket::{Listener, Socket};
pub use store::replace_in_store;
pub use world::World;
