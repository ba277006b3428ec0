//! The rows on a store that has been in use for years.

use std::{
    io::{BufWriter, Write},
    thread::sleep,
};

use lookout_tests::Scratch;
use rusqlite::Connection;
use serde_json::json;

use crate::{
    IDLE_FOR, ratio, row,
    team::{Team, percentile, timed},
};

const ENDED_GOALS: u32 = 50_000;
const OLD_AGENTS: u32 = 100_000;

/// Copies of the ended goal g1, each with an agent of its own. Setting so many one by one would take ten minutes.
const COPY_GOAL: &str = "
    WITH RECURSIVE numbers(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1)
    INSERT INTO goals SELECT
        n, 'team:old' || n, 'shop.old' || n, lead, folder, open,
        json_set(json, '$.id', 'g' || n, '$.agent', 'team:old' || n, '$.name', 'shop.old' || n), ending, updated_at
    FROM numbers, goals WHERE goals.id = 1";
const COPY_ITS_RECORDS: &str = "
    INSERT INTO turns SELECT goals.id, number, turns.json FROM goals, turns WHERE goals.id > 1 AND turns.goal = 1;
    INSERT INTO history (goal, json) SELECT goals.id, json_set(history.json, '$.goal', 'g' || goals.id)
        FROM goals, history WHERE goals.id > 1 AND history.goal = 1;
    UPDATE meta SET json = json_set(json, '$.last_goal', (SELECT max(id) FROM goals));";

fn add_history(team: &mut Team, scratch: &Scratch) {
    team.hire(1, &scratch.folder("project"));
    team.round_trip();
    team.lookout.run(&["clear", "g1"]).ok();
    let mut log = BufWriter::new(&team.events);
    for number in 0..OLD_AGENTS {
        let (agent, name) = (format!("old{number}"), format!("shop.old{number}"));
        let created = json!({"event": "agent_created", "agent": agent, "name": name, "cwd": scratch.path("project")});
        let ended = json!({"event": "turn_ended", "agent": agent, "turn": "1", "status": "completed"});
        writeln!(log, "{created}\n{ended}").unwrap();
    }
    drop(log);
    // A command waits until the log has been read.
    team.lookout.run(&["status"]).ok();
    team.lookout.stop();
    let store = Connection::open(team.lookout.home.join("store.sqlite")).unwrap();
    store.execute(COPY_GOAL, [ENDED_GOALS]).unwrap();
    store.execute_batch(COPY_ITS_RECORDS).unwrap();
    drop(store);
    team.lookout.start();
    assert_eq!(team.lookout.json(&["status"])["goals"]["ended"], ENDED_GOALS);
    assert_eq!(team.lookout.list(&["agents"]).len(), OLD_AGENTS as usize + 1);
    team.lookout.show("shop.old777").with("id", "g777");
}

pub(crate) fn old_store(scratch: &Scratch) {
    let other = Scratch::default();
    let (mut old, mut young) = (Team::new(scratch), Team::new(&other));
    old.lookout.start();
    add_history(&mut old, scratch);
    young.lookout.start();
    for team in [&mut old, &mut young] {
        team.log(&json!({"event": "agent_created", "agent": "last", "name": "shop.last"}));
        team.log(&json!({"event": "turn_started", "agent": "last", "turn": "1"}));
        team.lookout.run(&["set", "team:last", "the work is done"]).ok();
        team.lookout.restart();
    }
    sleep(IDLE_FOR);
    let memory = old.memory("VmRSS");
    row("Idle with 50,000 ended goals and 100,000 old agents", &format!("{memory:.1} MB"), "30 MB", memory <= 30.0);
    let pause = |team: &Team| {
        let took = timed(&mut team.lookout.command(&["pause", "shop.last"]));
        team.lookout.run(&["resume", "shop.last"]).ok();
        took
    };
    let (own, other) = (0..100).map(|_| (pause(&old), pause(&young))).unzip();
    ratio("The same: `pause NAME`, median", percentile(own, 50), percentile(other, 50), "an empty store", 2.0);
}
