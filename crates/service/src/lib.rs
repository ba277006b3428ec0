//! The service, as a library: it feeds the core with events and commands, saves each step, and carries out its effects.

mod announcements;
mod awake;
mod catch_up;
mod commands;
mod config;
mod connection;
mod crash;
mod daemons;
mod detached;
mod effects;
mod folders;
mod hook_sessions;
mod lock;
mod log_queue;
mod lookup;
mod notify;
mod on_demand;
mod own_files;
mod recorded;
mod reports;
mod restore;
mod retention;
mod rounds;
mod runs;
mod serve;
mod set;
mod slots;
mod state;
mod store;
mod supervisor;
mod thin_clients;

pub use config::Config;
pub use detached::start_detached;
pub use on_demand::{Lifetime, is_on_demand, keep_running, start_on_demand};
pub use serve::serve;
pub use store::{Store, StoreError, Unreadable, stop_matters};
