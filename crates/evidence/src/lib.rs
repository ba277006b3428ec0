//! Runs the stages of a round, and reads what they printed. The core says what to run, and decides what follows.

mod baseline;
pub mod judge;
mod logs;
pub mod round;
#[cfg(test)]
mod tests;

pub use baseline::Baseline;
pub use logs::latest_log;
