//! The goal rules, told as stories on simulated time, and a random simulation of them.

mod authority;
mod best;
mod budgets;
mod cases;
mod continuations;
mod deciding;
mod errors;
mod holds;
mod judge;
mod keep;
mod news;
mod night;
mod races;
mod refuting;
mod rounds;
mod service;
mod setting;
mod simulation;
mod stuck;
mod tree;
mod upcoming;
mod verdicts;
mod waits;
mod wording;
mod world;
