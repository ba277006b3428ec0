//! Keeps the machine from idle sleep while a goal is open and not paused.
//!
//! The system's inhibitor holds for as long as the command that it runs. That command is `cat`, reading a pipe from the
//! service, so it ends when the service does, even by `kill -9`.

use std::{
    io,
    process::{Child, Command, Stdio},
    rc::Rc,
    time::Duration,
};

use lookout_check::{SLEEP_INHIBITOR, on_thread};
use lookout_core::Status;
use tokio::time::{Instant, sleep};

use crate::state::Service;

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// After a failure. Machines sleep after some minutes at the soonest.
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(30);
/// An inhibitor that outlasts its command by this much is killed.
const ENDS_WITHIN: Duration = Duration::from_secs(2);
const REAP_EVERY: Duration = Duration::from_millis(50);

pub(crate) async fn keep_awake(service: Rc<Service>) {
    let mut is_logged = false;
    loop {
        sleep(LOOK_EVERY).await;
        if is_wanted(&service)
            && let Err(error) = inhibit(&service).await
        {
            if !is_logged {
                // No warning, since servers and containers have no inhibitor and never sleep.
                tracing::info!("the machine may go to sleep under open goals: {}: {error}", SLEEP_INHIBITOR[0]);
                is_logged = true;
            }
            sleep(TRY_AGAIN_AFTER).await;
        }
    }
}

fn is_wanted(service: &Service) -> bool {
    service.config().keep_awake
        && service.engine(|engine| engine.open_goals().any(|goal| goal.status() != Status::Paused))
}

/// Runs the inhibitor for as long as it is wanted.
async fn inhibit(service: &Service) -> io::Result<()> {
    // The search of the PATH may meet a dead mount.
    let mut inhibitor = on_thread(start).await??;
    while is_wanted(service) {
        if let Some(status) = inhibitor.try_wait()? {
            return Err(io::Error::other(format!("it ended with {status}")));
        }
        sleep(LOOK_EVERY).await;
    }
    drop(inhibitor.stdin.take());
    let closed_at = Instant::now();
    while inhibitor.try_wait()?.is_none() {
        if closed_at.elapsed() > ENDS_WITHIN {
            inhibitor.kill()?;
        }
        sleep(REAP_EVERY).await;
    }
    Ok(())
}

fn start() -> io::Result<Child> {
    let mut command = Command::new(SLEEP_INHIBITOR[0]);
    command.args(&SLEEP_INHIBITOR[1..]).arg("cat").current_dir("/");
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}
