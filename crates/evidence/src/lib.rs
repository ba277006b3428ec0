//! Runs the stages of a round, and reads what they printed. The core says what to run, and decides what follows.

mod baseline;
mod diagnostics;
mod excerpt;
pub mod judge;
pub mod junit;
mod logs;
mod message;
mod pattern;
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
pub use logs::latest_log;
pub use score::ScoreReader;
pub use survey::{Survey, survey};
pub use tally::add_results;
