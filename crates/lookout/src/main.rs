//! The service, and its thin clients: the command line, the tools for agents and the stop hook.

mod cli;
mod install;
mod mcp;
mod setup;

use std::process::ExitCode;

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|word| word == lookout_check::KEEPER_ARG) {
        return lookout_check::keeper_main();
    }
    cli::main()
}
