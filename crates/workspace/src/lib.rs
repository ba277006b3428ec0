//! Lists and compares the files of an agent's folder. It knows no goals, and every call blocks.
//!
//! The folder is the agent's to write, so nothing in it is trusted: no program is run to read it, no link is followed,
//! and all reading is bounded.

pub mod content;
mod ignored;
mod index;
pub mod private;
pub mod protect;
pub mod walk;

pub use content::Deadline;
pub use index::{Changes, Index};
