//! Lets one service at a time use a store.

use std::{
    fs::{File, OpenOptions, TryLockError},
    io::{Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
    time::{Duration, Instant},
};

use lookout_protocol::{Error, Home, Result};

/// A service that was just killed holds its lock until the system has torn it down.
const LOCK_FREED_WITHIN: Duration = Duration::from_millis(300);

pub(crate) fn path(home: &Home) -> PathBuf {
    home.lock("service")
}

/// It is held for as long as the file is open.
pub(crate) fn take(home: &Home) -> Result<File> {
    let path = path(home);
    let cannot = || Error::cannot(format!("lock {}", path.display()));
    let mut file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(&path).map_err(cannot())?;
    let began = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => break,
            Err(TryLockError::Error(error)) => return Err(cannot()(error)),
            Err(TryLockError::WouldBlock) if began.elapsed() < LOCK_FREED_WITHIN => {
                std::thread::sleep(LOCK_FREED_WITHIN / 30)
            }
            Err(TryLockError::WouldBlock) => {
                let mut holder = String::new();
                file.read_to_string(&mut holder).map_err(cannot())?;
                return Err(Error::Failed(format!(
                    "another service (pid {holder}) is already running on {}; stop it, or give this one another --home",
                    home.store().display()
                )));
            }
        }
    }
    // The pid is a courtesy to the next service, and a full disk is better reported by the store.
    let _ = file.set_len(0).and_then(|()| write!(file, "{}", std::process::id()));
    Ok(file)
}
