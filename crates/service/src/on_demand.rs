//! A service that `lookout run` starts where there is none, and that stops once nothing needs it.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use lookout_core::{Engine, Goal, Status};
use lookout_protocol::{Client, Error, Home, Result, client::Answers, request::Command};

use crate::{detached, manager, starter, state::Service};

const FLAG: &str = "on-demand";
const STARTS_WITHIN: Duration = Duration::from_secs(15);
/// A service that is just stopping still holds the store, and a new one then gives up.
const START_AGAIN_AFTER: Duration = Duration::from_secs(1);
const CONNECT_EVERY: Duration = Duration::from_millis(3);
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Long enough for the next command of a script to find it running.
const STOP_WHEN_IDLE_FOR: Duration = Duration::from_secs(2);
/// Messages that cannot be delivered keep it no longer than this. They stay in the store.
const DELIVER_WITHIN: Duration = Duration::from_secs(60);

/// How long a service runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    UntilStopped,
    UntilIdle,
}

/// Starts a service if none is running. It keeps running for as long as the result is kept.
///
/// `grace` is how long a supervisor gets to bring its own service back first.
pub fn keep_running(client: &Client, grace: Duration) -> Result<Answers> {
    let began = Instant::now();
    let mut start_at = began + grace;
    let mut last_failure = None;
    loop {
        let stay = client.open(Command::Stay).and_then(|mut answers| {
            let answer = answers.next::<()>(Some(STARTS_WITHIN))?;
            answer.map(|()| answers).ok_or_else(|| Error::Unavailable("the service does not answer".into()))
        });
        match stay {
            Err(Error::Unavailable(_)) if began.elapsed() > grace + STARTS_WITHIN => {
                let log = match manager::installed_for(&client.home) {
                    Some(manager) => format!("`{}`", manager.log_command(&client.home)),
                    None => client.home.service_log().display().to_string(),
                };
                let why = last_failure.unwrap_or_else(|| format!("the service does not start; {log} says why"));
                return Err(Error::Failed(why));
            }
            Err(Error::Unavailable(_)) if Instant::now() >= start_at => {
                match start_on_demand(&client.home) {
                    Ok(()) => {}
                    Err(Error::Unavailable(why)) => last_failure = Some(why),
                    Err(error) => return Err(error),
                }
                start_at = Instant::now() + START_AGAIN_AFTER;
            }
            Err(Error::Unavailable(_)) => std::thread::sleep(CONNECT_EVERY),
            stay => return stay,
        }
    }
}

pub fn start_on_demand(home: &Home) -> Result<()> {
    detached::start(home, Lifetime::UntilIdle)
}

/// Whether the latest service was one that stops by itself. Commands such as `diff` then start one again.
pub fn is_on_demand(home: &Home) -> bool {
    home.lock(FLAG).exists()
}

pub(crate) fn record(home: &Home, lifetime: Lifetime) -> Result<()> {
    starter::set_flag(home, FLAG, lifetime == Lifetime::UntilIdle)
}

/// Returns once nothing has needed the service for a while.
pub(crate) async fn until_idle(service: Rc<Service>) {
    let mut needed_at = Instant::now();
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let has_work = service.engine(|engine| engine.open_goals().any(|goal| can_go_on(engine, goal)));
        if has_work || Rc::strong_count(&service.connections) > 1 || !service.daemons.are_all_stopped() {
            needed_at = Instant::now();
        }
        let patience = if service.engine(Engine::outbox_len) == 0 { STOP_WHEN_IDLE_FOR } else { DELIVER_WITHIN };
        if needed_at.elapsed() > patience {
            return;
        }
    }
}

/// A paused goal cannot, nor one whose client has left. A command or a client starts a service for those.
fn can_go_on(engine: &Engine, goal: &Goal) -> bool {
    let agent = goal.agent.as_ref().and_then(|agent| engine.agent(agent));
    let client_has_left = goal.needs_person() && agent.is_some_and(|agent| !agent.takes_input());
    goal.status() != Status::Paused && !client_has_left
}
