//! A `jsonl` daemon that answers at once, and the means to measure a service.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use lookout_tests::{Lookout, Scratch, read};
use serde_json::{Value, json};

/// Short enough not to show in a measurement, and long enough to leave the cores to the service.
pub(crate) const SPIN: Duration = Duration::from_micros(100);
const GIVES_UP_AFTER: Duration = Duration::from_secs(120);
const CONFIG: &str = "[hosts.team]\nkind = \"jsonl\"\nevents = \"events.jsonl\"\ninbox = \"inbox.jsonl\"\n\
                      [defaults]\nmax_turns = 1000000\nstuck_after = 0\n";

pub(crate) struct Team {
    pub lookout: Lookout,
    pub events: File,
    inbox: BufReader<File>,
    line: String,
    turns: u64,
}

impl Team {
    pub(crate) fn new(scratch: &Scratch) -> Self {
        let lookout = Lookout::new(scratch, CONFIG);
        let create = |name| File::options().read(true).append(true).create(true).open(lookout.home.join(name)).unwrap();
        let (events, inbox) = (create("events.jsonl"), BufReader::new(create("inbox.jsonl")));
        Self { lookout, events, inbox, line: String::new(), turns: 0 }
    }

    pub(crate) fn log(&mut self, event: &Value) {
        self.events.write_all(format!("{event}\n").as_bytes()).unwrap();
    }

    /// Creates agents `0` and up, each in mid-turn and with a goal whose check is `false`. Gives the time of `set`.
    pub(crate) fn hire(&mut self, count: usize, folder: &Path) -> f64 {
        let mut took = 0.0;
        for agent in 0..count {
            self.log(&json!({"event": "agent_created", "agent": agent, "cwd": folder}));
            self.log(&json!({"event": "turn_started", "agent": agent, "turn": format!("first-{agent}")}));
            took += timed(&mut self.lookout.command(&[
                "set",
                &format!("team:{agent}"),
                "the tests pass",
                "--check",
                "false",
            ]));
        }
        took
    }

    /// A whole turn, which takes the place of any that was running.
    pub(crate) fn end_turn(&mut self, agent: usize) {
        self.turns += 1;
        let start = json!({"event": "turn_started", "agent": agent, "turn": self.turns});
        let end =
            json!({"event": "turn_ended", "agent": agent, "turn": self.turns, "status": "completed", "reply": "Done."});
        self.events.write_all(format!("{start}\n{end}\n").as_bytes()).unwrap();
    }

    /// The agent of the next continuation, if one has come.
    pub(crate) fn continued(&mut self) -> Option<usize> {
        self.inbox.read_line(&mut self.line).unwrap();
        let line = self.line.ends_with('\n').then(|| std::mem::take(&mut self.line))?;
        serde_json::from_str::<Value>(&line).unwrap()["agent"].as_str()?.parse().ok()
    }

    /// From a turn's end to its continuation.
    pub(crate) fn round_trip(&mut self) -> f64 {
        let began = Instant::now();
        self.end_turn(0);
        spin(|| self.continued().is_some());
        millis(began)
    }

    /// A field of the service's `/proc` status, in megabytes.
    pub(crate) fn memory(&self, field: &str) -> f64 {
        let status = read(format!("/proc/{}/status", self.lookout.pid()));
        let kibibytes =
            status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1)?.parse::<f64>().ok());
        kibibytes.unwrap() * 1024.0 / 1e6
    }

    /// The share of one core that the service uses over some time, in percent.
    pub(crate) fn load(&self, over: Duration) -> f64 {
        let nanoseconds = || {
            let threads = fs::read_dir(format!("/proc/{}/task", self.lookout.pid())).unwrap().flatten();
            threads
                .filter_map(|thread| read(thread.path().join("schedstat")).split(' ').next()?.parse::<f64>().ok())
                .sum::<f64>()
        };
        let before = nanoseconds();
        sleep(over);
        (nanoseconds() - before) / over.as_nanos() as f64 * 100.0
    }
}

pub(crate) fn spin(mut done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !done() {
        assert!(began.elapsed() < GIVES_UP_AFTER, "the benchmark is stuck");
        sleep(SPIN);
    }
}

pub(crate) fn millis(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1000.0
}

/// Milliseconds from start to a successful exit.
pub(crate) fn timed(command: &mut Command) -> f64 {
    let began = Instant::now();
    assert!(command.stdout(Stdio::null()).status().unwrap().success(), "{command:?} failed");
    millis(began)
}

pub(crate) fn percentile(mut samples: Vec<f64>, percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() - 1) * percent / 100]
}
