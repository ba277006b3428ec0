//! Runs the stages of a round, and reads what they printed. The core says what to run, and decides what follows.

pub mod access;
mod baseline;
mod diagnostics;
mod excerpt;
mod folder;
pub mod judge;
pub mod junit;
mod logs;
mod message;
mod pattern;
pub mod restore;
pub mod round;
mod runners;
mod score;
mod skim;
mod survey;
mod tally;
mod test_files;
#[cfg(test)]
mod tests;
mod volatile;

pub use baseline::{Baseline, Watched};
pub use excerpt::OutputDigest;
pub use folder::Folder;
pub use logs::latest_log;
pub use score::ScoreReader;
pub use survey::Survey;
pub use tally::add_results;
