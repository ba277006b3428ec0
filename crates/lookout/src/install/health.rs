//! What `doctor` says of an installed service that has failed, or keeps failing.

use std::time::Duration;

use lookout_core::Time;
use lookout_protocol::{Client, request::Command, view::StatusView};
use lookout_service::manager::{self, State};

/// A service that has been restarted so often, and is younger than [`STEADY_AFTER`], is taken to be in a loop.
const LOOP_RESTARTS: u64 = 3;
const STEADY_AFTER: Duration = Duration::from_secs(60);

pub(crate) struct Fault {
    pub(crate) detail: String,
    pub(crate) fix: String,
}

/// `None` too if nothing is installed for this home, or its manager cannot be asked.
pub(crate) fn fault(client: &Client) -> Option<Fault> {
    let manager = manager::installed_for(&client.home)?;
    let name = manager.name();
    let detail = match manager.state().ok()? {
        State::Failed(why) => format!("the installed service has failed, and {name} has given up on it: {why}"),
        State::Restarting(why) => format!("the installed service is in a restart loop: {why}"),
        State::Running { restarts } if restarts >= LOOP_RESTARTS && !is_steady(client) => format!(
            "the installed service is in a restart loop: {name} has restarted it {restarts} times, the last just now"
        ),
        State::Running { .. } | State::Stopped => return None,
    };
    let (log, flag) = (manager.log_command(&client.home), client.home.flag());
    Some(Fault { detail, fix: format!("mend the cause, which `{log}` shows, and run: lookout service install{flag}") })
}

fn is_steady(client: &Client) -> bool {
    let status = client.ask::<StatusView>(Command::Status);
    status.is_ok_and(|status| lookout_hosts::now().since(Time::from(status.started_at)) > STEADY_AFTER)
}
