//! What a person touches: choosing an agent, seeing what needs them, and mending it.

mod choosing;
mod doctor;
mod listing;
mod mending;

use lookout_tests::{Jsonl, World};

type W = World<Jsonl>;
