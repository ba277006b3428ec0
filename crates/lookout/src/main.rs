//! The service, and its thin clients: the command line, the tools for agents and the stop hook.

mod amounts;
mod attached;
mod cli;
mod client;
mod config;
mod crash;
mod error;
mod home;
mod hook;
mod install;
mod judge;
mod mcp;
mod protocol;
mod round;
mod service;
mod setup;
mod store;
mod view;

use std::process::ExitCode;

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|word| word == lookout_check::KEEPER_ARG) {
        return lookout_check::keeper_main();
    }
    cli::main()
}
