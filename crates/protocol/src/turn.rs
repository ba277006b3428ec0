//! How a person names one of a goal's recorded states.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A turn, in `diff`, `restore` and `logs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnName {
    /// 0 is the start.
    Number(u32),
    Best,
    Last,
}

impl TurnName {
    pub const START: Self = Self::Number(0);
}

impl FromStr for TurnName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "start" => Ok(Self::START),
            "best" => Ok(Self::Best),
            "last" => Ok(Self::Last),
            number => number.parse().map(Self::Number).map_err(|_| "give a turn's number, start, best or last".into()),
        }
    }
}

impl fmt::Display for TurnName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => f.write_str(&lookout_core::units::turn(*number)),
            Self::Best => f.write_str("the best turn"),
            Self::Last => f.write_str("the last turn"),
        }
    }
}

/// What `restore` goes back to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RestorePoint {
    Turn(TurnName),
    /// The state before the latest restore.
    Undo,
    /// The state before an earlier one. 1 is the latest.
    UndoNumber(u32),
}

impl FromStr for RestorePoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let point = match text.trim().to_lowercase().as_str() {
            "undo" => Some(Self::Undo),
            other => match other.strip_prefix("undo:") {
                Some(number) => number.parse().ok().filter(|&number| number > 0).map(Self::UndoNumber),
                None => other.parse().ok().map(Self::Turn),
            },
        };
        point.ok_or_else(|| "give a turn's number, start, best, last, undo or undo:N".into())
    }
}

/// What `diff` compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Span {
    Between {
        from: TurnName,
        to: TurnName,
    },
    /// The files that a turn began with, and those that it left.
    Turn(TurnName),
}
