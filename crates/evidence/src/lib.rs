//! Runs the stages of a round, and reads what they printed. The core says what to run, and decides what follows.

pub mod access;
mod baseline;
mod command;
mod comparison;
mod diagnostics;
mod excerpt;
mod folder;
mod ignored;
pub mod judge;
pub mod junit;
mod logs;
mod message;
mod originals;
mod pattern;
pub mod restore;
pub mod round;
mod runners;
mod score;
mod skim;
mod suppressions;
mod survey;
mod tally;
#[cfg(test)]
mod tests;
mod volatile;
mod watched;

pub use baseline::{Baseline, Watched};
pub use excerpt::OutputDigest;
pub use folder::Folder;
pub use logs::{earlier_logs, latest_log};
pub use score::ScoreReader;
pub use survey::Survey;
pub use tally::add_results;
