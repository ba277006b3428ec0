//! End-to-end tests of the real binary. `tests/run` installs the hosts, builds the binary and runs them.
//!
//! `conformance` runs against every host, and `codex` holds what only Codex has. The other modules test what does not
//! depend on the host, through the `jsonl` one.

mod age;
mod agent;
mod authority;
mod budgets;
mod checks;
mod clients;
mod codex;
mod commands;
mod config;
mod conformance;
mod hidden;
mod installed;
mod jsonl;
mod judge;
mod kills;
mod machine;
mod macos;
mod manual;
mod news;
mod old_stores;
mod opencode;
mod operating;
mod people;
mod restore;
mod results;
mod run;
mod sandbox;
mod scores;
mod stalls;
mod store;
mod stuck;
mod task_updates;
mod terminal;
mod top;
mod trust;
mod upgrades;
mod verify;
mod waiting;
