//! Lets one service at a time use a store.
//!
//! The installed service has the first claim. While it waits for the store it holds a second lock, and a service that
//! a client started stops when it sees that. Unlike a signal to a stored id, this cannot reach the wrong process.

use std::{
    fs::{File, OpenOptions, TryLockError},
    io::{self, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use lookout_protocol::{Error, Home, Result};

use crate::starter::was_started_by_client;

/// A service that was just killed holds its lock until the system has torn it down.
const LOCK_FREED_WITHIN: Duration = Duration::from_millis(300);
/// A service that gives way stops its checks first.
const GIVES_WAY_WITHIN: Duration = Duration::from_secs(15);
const LOOK_FOR_CLAIM_EVERY: Duration = Duration::from_millis(500);
const TRY_EVERY: Duration = Duration::from_millis(10);
const CLAIM: &str = "wanted";

pub(crate) fn path(home: &Home) -> PathBuf {
    home.lock("service")
}

/// It is held for as long as the file is open.
pub(crate) fn take(home: &Home) -> Result<File> {
    take_within(home, || LOCK_FREED_WITHIN)
}

/// Takes the store's lock, from a service that a client started if need be. It is held for as long as the file is open.
pub fn take_over(home: &Home) -> Result<File> {
    let path = home.lock(CLAIM);
    let cannot = || Error::cannot(format!("lock {}", path.display()));
    let claim = open(&path).map_err(cannot())?;
    // If it stays held, another is making the same claim.
    wait_for(&claim, || LOCK_FREED_WITHIN).map_err(cannot())?;
    take_within(home, || if was_started_by_client(home) { GIVES_WAY_WITHIN } else { LOCK_FREED_WITHIN })
}

/// Returns once the installed service waits for the store.
pub(crate) async fn until_claimed(home: Home) {
    let path = home.lock(CLAIM);
    loop {
        // Shared, so that this look is not itself taken for a claim.
        if File::open(&path).is_ok_and(|claim| matches!(claim.try_lock_shared(), Err(TryLockError::WouldBlock))) {
            tracing::info!("the installed service is taking over");
            return;
        }
        tokio::time::sleep(LOOK_FOR_CLAIM_EVERY).await;
    }
}

fn take_within(home: &Home, patience: impl Fn() -> Duration) -> Result<File> {
    let path = path(home);
    let cannot = || Error::cannot(format!("lock {}", path.display()));
    let mut file = open(&path).map_err(cannot())?;
    if !wait_for(&file, patience).map_err(cannot())? {
        let mut holder = String::new();
        file.read_to_string(&mut holder).map_err(cannot())?;
        return Err(Error::Failed(format!(
            "another service (pid {holder}) is already running on {}; stop it, or give this one another --home",
            home.store().display()
        )));
    }
    // The pid is a courtesy to the next service, and a full disk is better reported by the store.
    let _ = file.set_len(0).and_then(|()| write!(file, "{}", std::process::id()));
    Ok(file)
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)
}

/// Whether it got the lock in time. `patience` is asked each time, since the holder may only just have started.
fn wait_for(file: &File, patience: impl Fn() -> Duration) -> io::Result<bool> {
    let began = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if began.elapsed() > patience() => return Ok(false),
            Err(TryLockError::WouldBlock) => std::thread::sleep(TRY_EVERY),
        }
    }
}
