//! How a client talks to the service: where its socket is, what can be asked, and what the answers look like.

pub mod client;
pub mod diagnosis;
mod error;
mod home;
pub mod listing;
pub mod request;
pub mod run;
mod short_path;
pub mod turn;
pub mod view;

pub use client::Client;
pub use error::{Error, Result};
pub use home::Home;
