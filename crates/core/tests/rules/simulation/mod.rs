//! Random schedules of commands, turns, holds, results, deliveries and crashes, audited at every step.
//!
//! `LOOKOUT_SCHEDULES` says how many to run, and `LOOKOUT_SEED` runs just one.

mod auditor;
mod books;
mod host;
mod schedule;

use std::{collections::BTreeSet, panic};

use lookout_fuzz::variable;

use self::schedule::Schedule;

const DEFAULT_SCHEDULES: u64 = 2000;

#[test]
fn the_invariants_hold_in_random_schedules() {
    let seeds = match variable("LOOKOUT_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..variable("LOOKOUT_SCHEDULES").unwrap_or(DEFAULT_SCHEDULES),
    };
    let mut reached = BTreeSet::new();
    for seed in seeds.clone() {
        let mut schedule = Schedule::new(seed);
        if panic::catch_unwind(panic::AssertUnwindSafe(|| schedule.run())).is_err() {
            panic!("{}\nrepeat this schedule with LOOKOUT_SEED={seed}", schedule.story.join("\n"));
        }
        reached.extend(schedule.final_statuses());
    }
    // Schedules that never get far would keep every invariant.
    if seeds.end - seeds.start >= DEFAULT_SCHEDULES {
        assert_eq!(
            Vec::from_iter(reached),
            ["blocked", "broken", "cleared", "limited", "met", "paused", "stuck", "waiting"]
        );
    }
}
