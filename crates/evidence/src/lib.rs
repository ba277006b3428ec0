//! Runs the stages of a round, and reads what they printed. The core says what to run, and decides what follows.

mod baseline;
mod excerpt;
pub mod judge;
mod logs;
pub mod round;
mod survey;
mod tally;
mod test_files;
#[cfg(test)]
mod tests;

pub use baseline::{Baseline, Watched};
pub use excerpt::OutputDigest;
pub use logs::latest_log;
pub use survey::{Survey, survey};
