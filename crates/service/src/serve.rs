//! `lookout serve`: start-up, the clock, and a clean stop.
//!
//! Everything runs on one thread, and no task holds the state across an await, so a step is never interleaved with
//! another. Hosts and checks have threads of their own.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    rc::Rc,
    time::Duration,
};

use lookout_hosts::now;
use lookout_protocol::{Error, Home, Result};
use tokio::{
    net::UnixListener,
    signal::unix::{SignalKind, signal},
    task::{LocalSet, spawn_local},
};

use crate::{config::Config, connection, lock, retention, state::Service, store::Store, supervisor};

/// A check gets 2 s between TERM and KILL.
const CHECKS_STOP_WITHIN: Duration = Duration::from_secs(5);
const TIDY_EVERY: Duration = Duration::from_secs(60);
const RETRY_STORE_EVERY: Duration = Duration::from_secs(1);

pub fn serve(home: Home) -> Result<()> {
    let config = Config::load(&home.config)?;
    home.create()?;
    let _only_service = lock::take(&home)?;
    let store = Store::open(&home.store())?;
    supervisor::start_logging();
    lookout_check::adopt_orphans().map_err(Error::cannot("become a subreaper"))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::cannot("start"))?;
    let served = LocalSet::new().block_on(&runtime, run(home, config, store));
    // Dropping the tasks has cancelled every check, and this waits for their keepers.
    runtime.shutdown_timeout(CHECKS_STOP_WITHIN);
    served
}

async fn run(home: Home, config: Config, store: Store) -> Result<()> {
    let listen = |kind| signal(kind).map_err(Error::cannot("handle signals"));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let mut hangup = listen(SignalKind::hangup())?;
    // A limit on file size then fails the write, as a full disk does, and does not kill the service.
    let _file_too_large = listen(SignalKind::from_raw(nix::sys::signal::Signal::SIGXFSZ as i32))?;
    let service = Service::new(home, config, store);
    service.attach()?;
    let socket = service.home.socket();
    // The lock shows that a socket left here is a dead service's.
    let _ = fs::remove_file(&socket);
    let listener = service.home.with_socket(|path| UnixListener::bind(path));
    let listener =
        listener.and_then(|listener| fs::set_permissions(&socket, Permissions::from_mode(0o600)).map(|()| listener));
    let listener = listener.map_err(Error::cannot(format_args!("listen on {}", socket.display())))?;
    spawn_local(connection::accept(service.clone(), listener));
    spawn_local(keep_time(service.clone()));
    spawn_local(service.clone().give_up_on_absent_clients());
    spawn_local(tidy(service.clone()));
    spawn_local(retention::enforce(service.clone()));
    spawn_local(supervisor::feed_watchdog());
    let hosts: Vec<String> = service.hosts().into_keys().collect();
    tracing::info!("ready, with the store {} and the hosts: {}", service.home.store().display(), hosts.join(", "));
    tracing::info!(
        "in an agent's folder, give it a goal with: lookout set . \"the tests pass\" --check \"cargo test\""
    );

    supervisor::ready();
    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hangup.recv() => match Config::load(&service.home.config) {
                Ok(config) => {
                    service.reconfigure(config);
                    tracing::info!("reloaded the config");
                }
                Err(error) => tracing::error!("{error}; the old config stays in force"),
            },
        }
    }
    supervisor::stopping();
    tracing::info!("stopping; open goals carry on when the service runs again");
    let _ = fs::remove_file(&socket);
    // This saves the work clock. If it cannot, the time since the last step is not counted.
    let _ = service.step(|_, _| ());
    service.detach();
    Ok(())
}

/// Takes a step at each of the core's deadlines, and gets going again after a failure to save.
async fn keep_time(service: Rc<Service>) {
    loop {
        if service.fault().is_some() {
            tokio::time::sleep(RETRY_STORE_EVERY).await;
            service.recover();
            continue;
        }
        let pause = service.engine(|engine| engine.next_deadline()).map(|at| at.since(now()));
        tokio::select! {
            // A failure to save is logged by the step, and dealt with above.
            () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => drop(service.step(|_, _| ())),
            () = service.stepped.notified() => {}
        }
    }
}

/// Lets hosts stop reading logs that no goal needs any more.
async fn tidy(service: Rc<Service>) {
    loop {
        tokio::time::sleep(TIDY_EVERY).await;
        let watched = service.engine(lookout_core::Engine::watched);
        for (name, host) in service.hosts() {
            host.keep(watched.iter().filter(|agent| agent.host() == name).map(|agent| agent.local().into()).collect());
        }
    }
}
