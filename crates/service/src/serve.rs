//! `lookout serve`: start-up, the clock, and a clean stop.
//!
//! Everything runs on one thread, and no task holds the state across an await, so a step is never interleaved with
//! another. Hosts and checks have threads of their own.

use std::{rc::Rc, time::Duration};

use lookout_check::on_thread;
use lookout_hosts::now;
use lookout_protocol::{Error, Home, Result};
use tokio::{
    signal::unix::{SignalKind, signal},
    task::{LocalSet, spawn_local},
};

use crate::{
    awake,
    config::Config,
    lock,
    on_demand::{self, Lifetime},
    own_files::OwnFiles,
    retention,
    starter::Starter,
    state::Service,
    store::Store,
    supervisor,
};

/// A check gets 2 s between TERM and KILL.
const CHECKS_STOP_WITHIN: Duration = Duration::from_secs(5);
const TIDY_EVERY: Duration = Duration::from_secs(60);
const RETRY_STORE_EVERY: Duration = Duration::from_secs(1);
const LOOK_AFTER_FILES_EVERY: Duration = Duration::from_secs(1);

pub fn serve(home: Home, lifetime: Lifetime) -> Result<()> {
    let starter = Starter::of_this_process();
    start_and_run(home, lifetime, starter).or_else(|error| starter.end_with(error))
}

fn start_and_run(home: Home, lifetime: Lifetime, starter: Starter) -> Result<()> {
    let config = Config::load(&home.config)?;
    home.create()?;
    let lock = if starter.is_manager() { lock::take_over(&home)? } else { lock::take(&home)? };
    starter.record(&home)?;
    let store = Store::open(&home.store()).map_err(|fault| starter.error_for(fault))?;
    on_demand::record(&home, lifetime)?;
    let own_files = OwnFiles::new(&home, lock)?;
    let log = supervisor::start_logging().map_err(Error::cannot("start the log"))?;
    if let Err(error) = lookout_check::raise_open_file_limit() {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
    lookout_check::adopt_orphans().map_err(Error::cannot("become a subreaper"))?;
    let runtime = lookout_check::start_runtime().map_err(Error::cannot("start"))?;
    let service = Service::new(home, config, store, own_files);
    let served = LocalSet::new().block_on(&runtime, run(service.clone(), lifetime, starter));
    // Dropping the tasks has cancelled every check, and this waits for their keepers.
    lookout_check::wait_for_threads(CHECKS_STOP_WITHIN);
    runtime.shutdown_background();
    log.wait_until_written();
    served
}

async fn run(service: Rc<Service>, lifetime: Lifetime, starter: Starter) -> Result<()> {
    let listen = |kind| signal(kind).map_err(Error::cannot("handle signals"));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let mut hangup = listen(SignalKind::hangup())?;
    // A limit on file size then fails the write, as a full disk does, and does not kill the service.
    let _file_too_large = listen(SignalKind::from_raw(nix::sys::signal::Signal::SIGXFSZ as i32))?;
    let mut fatal = service.fatal.subscribe();
    // Some damage shows only when the store's contents are loaded.
    service.attach().map_err(|error| match service.store.examine(&service.config().hosts) {
        Err(fault) => starter.error_for(fault),
        Ok(_) => error,
    })?;
    service.listen()?;
    spawn_local(look_after_files(service.clone()));
    spawn_local(awake::keep_awake(service.clone()));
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
    let mut idle = std::pin::pin!(on_demand::until_idle(service.clone()));
    let mut claimed = std::pin::pin!(lock::until_claimed(service.home.clone()));
    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            () = &mut idle, if lifetime == Lifetime::UntilIdle => break,
            () = &mut claimed, if starter == Starter::Client => break,
            _ = fatal.changed() => break,
            _ = hangup.recv() => drop(spawn_local(reload(service.clone()))),
        }
    }
    supervisor::stopping();
    service.stop_listening();
    if let Some(error) = fatal.borrow().clone() {
        return Err(error);
    }
    tracing::info!("stopping; open goals carry on when the service runs again");
    // This saves the work clock. If it cannot, the time since the last step is not counted.
    let _ = service.step(|_, _| ());
    service.detach();
    Ok(())
}

async fn reload(service: Rc<Service>) {
    let path = service.home.config.clone();
    match on_thread(move || Config::load(&path)).await.map_err(Error::cannot("read the config")).flatten() {
        Ok(config) => {
            service.reconfigure(config);
            service.config_error.take();
            tracing::info!("reloaded the config");
        }
        Err(error) => {
            tracing::error!("{error}; the old config stays in force");
            service.config_error.replace(Some(error.to_string()));
        }
    }
}

async fn look_after_files(service: Rc<Service>) {
    while service.require_own_files().is_ok() {
        service.store.erase_secrets_from_log();
        tokio::time::sleep(LOOK_AFTER_FILES_EVERY).await;
    }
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

/// Lets go of the keepers and the hosts' logs that no goal needs any more.
async fn tidy(service: Rc<Service>) {
    loop {
        tokio::time::sleep(TIDY_EVERY).await;
        service.folders.tidy();
        if service.engine(|engine| engine.open_goals().next().is_none()) {
            service.keepers.dismiss_idle();
        }
        let watched = service.engine(lookout_core::Engine::watched);
        for (name, host) in service.hosts() {
            host.keep(watched.iter().filter(|agent| agent.host() == name).map(|agent| agent.local().into()).collect());
        }
    }
}
