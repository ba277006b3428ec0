//! Ctrl-C and its kin. The first asks the run to stop, and the second ends it at once.

use std::sync::atomic::{AtomicU8, Ordering};

use lookout_protocol::{Error, Result};
use tokio::signal::unix::{SignalKind, signal};

static EXIT_CODE: AtomicU8 = AtomicU8::new(0);

/// `SIGHUP` is left as it is, so that `nohup` works. The service stops the agent of a run that dies of it.
pub(super) fn listen() -> Result<()> {
    let start = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let (mut interrupt, mut terminate) = {
            let _inside = runtime.enter();
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
        };
        std::thread::Builder::new().spawn(move || {
            runtime.block_on(async {
                loop {
                    // As a shell would give them.
                    let code = tokio::select! {
                        _ = interrupt.recv() => 130,
                        _ = terminate.recv() => 143,
                    };
                    if EXIT_CODE.swap(code, Ordering::SeqCst) != 0 {
                        std::process::exit(code.into());
                    }
                }
            })
        })
    };
    start().map(drop).map_err(Error::cannot("handle signals"))
}

/// The exit code for the signal that has come, if one has.
pub(super) fn received() -> Option<u8> {
    Some(EXIT_CODE.load(Ordering::SeqCst)).filter(|&code| code != 0)
}
