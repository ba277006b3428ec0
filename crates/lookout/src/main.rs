//! The program's code is in a library, because cargo compiles a library while its dependencies are still being optimised.
//! A binary has to wait for them, which leaves a core idle.

use std::process::ExitCode;

fn main() -> ExitCode {
    lookout::main()
}
