//! The service, as a library: it feeds the core with events and commands, saves each step, and carries out its effects.

mod awake;
mod catch_up;
mod commands;
mod config;
mod connection;
mod crash;
mod detached;
mod effects;
mod folders;
mod lock;
mod log_queue;
mod lookup;
mod notify;
mod own_files;
mod recorded;
mod reports;
mod restore;
mod retention;
mod rounds;
mod serve;
mod set;
mod slots;
mod state;
mod store;
mod supervisor;
mod thin_clients;

pub use config::Config;
pub use detached::start_detached;
pub use serve::serve;
pub use store::{Store, StoreError, Unreadable, stop_matters};
