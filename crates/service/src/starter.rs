//! Who started this service. That decides which of two services gets the store, and how a lasting fault ends one.

use std::{fs, io::ErrorKind};

use lookout_protocol::{Error, Home, Result};

use crate::{StoreError, supervisor};

/// Set by the unit, by the launch agent, and by a client that starts a service.
pub(crate) const VARIABLE: &str = "LOOKOUT_STARTED_BY";
pub(crate) const CLIENT: &str = "client";
const CLIENT_FLAG: &str = "started-by-client";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Starter {
    Person,
    /// Such a service only fills a gap, and gives way to an installed one.
    Client,
    Systemd,
    Launchd,
}

impl Starter {
    pub(crate) fn of_this_process() -> Self {
        match std::env::var(VARIABLE).as_deref() {
            Ok(CLIENT) => Self::Client,
            Ok("systemd") => Self::Systemd,
            Ok("launchd") => Self::Launchd,
            _ => Self::Person,
        }
    }

    pub(crate) fn is_manager(self) -> bool {
        matches!(self, Self::Systemd | Self::Launchd)
    }

    /// For the service that holds the lock.
    pub(crate) fn record(self, home: &Home) -> Result<()> {
        set_flag(home, CLIENT_FLAG, self == Self::Client)
    }

    /// No restart mends a damaged store, so to a manager it is what a bad config is. A full disk may pass.
    pub(crate) fn error_for(self, fault: StoreError) -> Error {
        if self.is_manager() && !fault.is_about_access() { Error::Usage(fault.to_string()) } else { fault.into() }
    }

    /// How the service ends after this error.
    pub(crate) fn end_with(self, error: Error) -> Result<()> {
        match (self, &error) {
            (Self::Systemd, _) => supervisor::failing(&error),
            // launchd starts it again after every exit but 0.
            (Self::Launchd, Error::Usage(_)) => {
                supervisor::log_last_words(&error);
                return Ok(());
            }
            _ => {}
        }
        Err(error)
    }
}

/// Whether a client started the latest service on this home.
pub fn was_started_by_client(home: &Home) -> bool {
    home.lock(CLIENT_FLAG).exists()
}

/// A flag is an empty file beside the locks.
pub(crate) fn set_flag(home: &Home, name: &str, is_set: bool) -> Result<()> {
    let path = home.lock(name);
    match if is_set { fs::write(&path, "") } else { fs::remove_file(&path) } {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(Error::cannot(format!("write {}", path.display()))(error))
        }
        _ => Ok(()),
    }
}
