//! Runs the stages of a round, and reads what they printed. The core says what to run, and decides what follows.

pub mod access;
mod baseline;
mod excerpt;
mod folder;
pub mod judge;
mod logs;
pub mod restore;
pub mod round;
mod survey;
mod tally;
mod test_files;
#[cfg(test)]
mod tests;

pub use baseline::{Baseline, Watched};
pub use excerpt::OutputDigest;
pub use folder::Folder;
pub use logs::latest_log;
pub use survey::Survey;
