//! The goal rules, told as stories on simulated time, and a random simulation of them.

mod authority;
mod budgets;
mod cases;
mod deciding;
mod errors;
mod holds;
mod judge;
mod news;
mod races;
mod service;
mod setting;
mod simulation;
mod stuck;
mod upcoming;
mod waits;
mod wording;
mod world;
