//! The failures that a user sees, and their exit codes.

use lookout_core::Refusal;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Error {
    /// Refused or failed: exit 1.
    #[error("{0}")]
    Failed(String),
    /// Bad usage or config: exit 2.
    #[error("{0}")]
    Usage(String),
    /// The service is away or cannot save, and the same request may work later: exit 1.
    #[error("{0}")]
    Unavailable(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn exit_code(&self) -> u8 {
        if matches!(self, Self::Usage(_)) { 2 } else { 1 }
    }

    /// For `map_err`: what could not be done, then why.
    pub fn cannot<E: std::fmt::Display>(what: impl std::fmt::Display) -> impl FnOnce(E) -> Self {
        move |why| Self::Failed(format!("cannot {what}: {why}"))
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid(why) => Self::Usage(why),
            refusal => Self::Failed(refusal.to_string()),
        }
    }
}
