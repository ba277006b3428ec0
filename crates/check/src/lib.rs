//! Runs one shell command so that nothing it starts outlives it.
//!
//! [`Keepers`] starts this same program again as a keeper, which starts the command, owns its deadline and stops whatever
//! is left when the command exits, when the job is cancelled, or when the caller dies. A program that uses it or
//! [`feed`] must therefore call [`keeper_main`] when its first argument is [`KEEPER_ARG`].
//!
//! Every call blocks. [`on_thread`] runs such a call for a caller that must not.

mod cancel;
mod job;
mod keeper;
mod keepers;
mod kept;
mod limits;
mod lines;
mod log;
mod orphans;
mod pipes;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod platform;
mod private_folder;
mod program;
mod readable;
mod runner;
pub mod script;
mod session;
mod shell;
mod shortage;
mod signals;
mod tail;
mod threads;
mod wire;
mod wrapper;

/// The parts of the code for macOS that call nothing of macOS, so that Linux can run their tests.
#[cfg(all(test, target_os = "linux"))]
mod macos {
    mod launch;
    mod seatbelt;
    mod strays;
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("lookout runs on Linux and macOS only");

pub use cancel::Cancel;
pub use job::{Ending, Error, Finished, Isolation, Job, Overlay, Pipes, Sandbox, Wrapper};
pub use keeper::{KEEPER_ARG, keeper_main};
pub use keepers::Keepers;
pub use kept::{Kept, Stopped};
pub use limits::raise_open_file_limit;
pub use lines::Lines;
pub use log::Log;
pub use orphans::{adopt_orphans, descends_from_check};
pub use platform::{SANDBOX_ADVICE, SLEEP_INHIBITOR, program_of, workspace_sandbox_available};
pub use private_folder::PrivateFolder;
pub use program::can_be_fed;
pub use runner::feed;
pub use shortage::Shortage;
pub use threads::{on_thread, start_runtime, wait_for_threads};

/// The shell where there is no bash. By its full path, because a job's `PATH` may hold folders that an agent can write.
const SHELL: &str = "/bin/sh";
/// The variable by which a keeper knows its processes where it cannot inherit them. Only a keeper sets it.
const MARK_VARIABLE: &str = "LOOKOUT_KEPT_BY";
