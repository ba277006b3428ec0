//! Nothing outside the service can keep it from answering.

use std::{
    fs::{self, File},
    io::Write,
};

use lookout_tests::{Process, quoted, read, wait_until};
use nix::{fcntl::OFlag, sys::stat::Mode, unistd::mkfifo};

use super::{W, serve_after};

#[test]
fn goals_go_on_while_the_log_is_blocked() {
    let w = W::start();
    let log = w.scratch.path("log");
    mkfifo(&log, Mode::S_IRWXU).unwrap();
    let flags = OFlag::O_RDWR | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    let mut pipe = File::from(nix::fcntl::open(&log, flags, Mode::empty()).unwrap());
    while pipe.write(b"x").is_ok() {}
    serve_after(&w, &format!("exec 2>{}", quoted(&log)));
    let goal = w.set(&["--check", "false"]);
    w.turn();
    w.lookout.goal(&["pause", &goal]).with("status", "paused");
    w.lookout.stop();
}

#[test]
fn a_secret_is_erased_as_soon_as_a_reader_of_the_store_has_left() {
    let w = W::start();
    let mut set = w.lookout.command(&["set", &w.agent.id, "it works", "--check", "false", "--env", "DEPLOY_TOKEN"]);
    Process::start(set.env("DEPLOY_TOKEN", "let-through")).finish().ok();
    w.turn();
    let reader = rusqlite::Connection::open(w.lookout.home.join("store.sqlite")).unwrap();
    reader.execute_batch("BEGIN").unwrap();
    reader.query_row("SELECT count(*) FROM goals", [], |_| Ok(())).unwrap();
    w.lookout.run(&["clear", "g1"]).ok();
    drop(reader);
    let has_secret = |name| read(w.lookout.home.join(name)).contains("let-through");
    wait_until("the secret to be erased", || !has_secret("store.sqlite-wal") && !has_secret("store.sqlite"));
}

#[test]
fn a_cleared_round_that_is_stuck_in_a_system_call_frees_its_slot() {
    let w = W::configured("[check]\nmax_parallel = 1");
    let goal = w.set(&["--check", "false"]);
    w.turn();
    // Opening a FIFO that nobody reads blocks, as any call does on a dead mount.
    let logs = w.lookout.home.join("logs").join(&goal);
    let first = fs::read_dir(&logs).unwrap().find_map(|entry| {
        entry.unwrap().file_name().to_str().unwrap().strip_suffix(".log").map(|it| it.parse::<u32>().unwrap())
    });
    let first = first.unwrap();
    mkfifo(&logs.join(format!("{}.log", first + 1)), Mode::S_IRWXU).unwrap();
    // A round deletes all but the newest hundred logs just before it opens its own, which shows how far it has come.
    for number in 1000..1100 {
        File::create(logs.join(format!("{number}.log"))).unwrap();
    }
    w.work();
    wait_until("the round to reach its log", || !logs.join(format!("{first}.log")).exists());
    w.lookout.run(&["clear", &goal]).ok();
    w.barrier();
    wait_until("the round to be given up", || w.lookout.log().contains("is given up"));
}
