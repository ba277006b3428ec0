//! Faults of the machine: queues, shortages, things that block, files that vanish, and sleep.

mod awake;
mod blocking;
mod own_files;
mod queues;
mod shortages;

type W = lookout_tests::World<lookout_tests::Jsonl>;

/// Restarts the service from a shell that first runs `setup`.
fn serve_after(w: &W, setup: &str) {
    w.lookout.stop();
    let serve = format!("{setup}; exec {} serve", w.lookout.in_shell());
    w.lookout.start_with(w.scratch.command("sh").args(["-c", &serve]));
}
