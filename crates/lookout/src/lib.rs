//! The `lookout` program. It parses the command line, calls the other crates, and prints.

mod cli;
mod goal_file;
mod install;
mod mcp;
mod run;
mod setup;

use std::process::ExitCode;

/// Runs the command that this process was started with.
pub fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|word| word == lookout_check::KEEPER_ARG) {
        return lookout_check::keeper_main();
    }
    exit_on_panic();
    cli::main()
}

/// A task that panics would otherwise die alone, and leave its goal hanging. A restart recovers it.
fn exit_on_panic() {
    const EXIT_PANIC: i32 = 101;
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        std::process::exit(EXIT_PANIC);
    }));
}
