//! What people and agents type and read, wherever they do it: on the command line, in `/goal`, or through a tool.

pub mod amounts;
pub mod page;
pub mod results;
pub mod slash;
pub mod style;
pub mod summary;
pub mod terms;
pub mod tools;
