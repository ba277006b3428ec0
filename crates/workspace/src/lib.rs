//! Lists an agent's folder, and records, compares and restores its snapshots. It knows no goals, and every call blocks.
//!
//! The folder is the agent's to write, so nothing in it is trusted: no program is run to read it, no link is followed,
//! and all reading is bounded.

pub mod content;
mod git;
pub mod glob;
mod ignored;
mod index;
mod matchers;
mod parallel;
pub mod pattern;
pub mod private;
pub mod protect;
pub mod scratch;
pub mod secret;
pub mod shortage;
pub mod snapshot;
pub mod walk;

pub use content::Deadline;
pub use index::{Changes, Index};
