//! The speed table. Each ratio has both of its sides from this one run.

mod age;
mod evidence;
mod team;

use std::{
    fs::File,
    io::{BufWriter, Write},
    process::Command,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use lookout_tests::{Codex, Lookout, Process, Reply, Scratch, World, write};
use serde_json::json;

use self::team::{SPIN, Team, millis, percentile, spin, timed};

type Measure = fn(&Scratch);

const SAMPLES: usize = 300;
/// Long enough for the threads of finished checks to have gone, and for several of the slow polls.
const IDLE_FOR: Duration = Duration::from_secs(15);

fn main() {
    let rows: [(&str, Measure); 13] = [
        ("turn", turn),
        ("codex", codex),
        ("replay", replay),
        ("busy", busy),
        ("idle", idle),
        ("age", age::old_store),
        ("hook", hook),
        ("ready", ready),
        ("checkout", evidence::checkout),
        ("run", cold_run),
        ("snapshot", evidence::snapshot),
        ("output", evidence::output),
        ("continuations", evidence::continuations),
    ];
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!("| Measure | Result | Target | Met |\n|---|---|---|---|");
    for (_, measure) in rows.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name)) {
        measure(&Scratch::default());
    }
}

fn row(measure: &str, result: &str, target: &str, met: bool) {
    println!("| {measure} | {result} | {target} | {} |", if met { "yes" } else { "no" });
}

fn ratio(measure: &str, own: f64, other: f64, name: &str, at_most: f64) {
    let result = format!("{own:.2} ms against {other:.2} ms: {:.2}x", own / other);
    row(measure, &result, &format!("at most {at_most}x {name}"), own / other <= at_most);
}

fn started(scratch: &Scratch, agents: usize) -> Team {
    let mut team = Team::new(scratch);
    team.lookout.start();
    team.hire(agents, &scratch.folder("project"));
    team
}

fn turn(scratch: &Scratch) {
    let mut team = started(scratch, 1);
    let mut file = File::create(team.lookout.home.join("synced")).unwrap();
    let mut bare = || {
        let began = Instant::now();
        Command::new("/bin/sh").args(["-c", "false"]).env_clear().status().unwrap();
        file.write_all(&[b'x'; 900]).and_then(|()| file.sync_data()).unwrap();
        millis(began)
    };
    // A model's turn takes longer than this pause, in which lookout finishes its own bookkeeping.
    let sample = |_| (sleep(Duration::from_millis(10)), team.round_trip(), sleep(Duration::from_millis(10)), bare());
    let (own, other) = (0..SAMPLES).map(sample).map(|((), own, (), other)| (own, other)).unzip();
    ratio(
        "Turn's end to continuation delivered, median",
        percentile(own, 50),
        percentile(other, 50),
        "`sh -c false` and a synced append",
        8.0,
    );
}

fn codex(_: &Scratch) {
    const TURNS: usize = 60;
    let world = World::<Codex>::start();
    let native = world.another_agent("native");
    world.set(&["--check", "false", "--stuck-after", "0", "--max-turns", "1000"]);
    world.host.request("thread/goal/set", json!({"threadId": native.local(), "objective": "the tests pass"}));
    let gap = |agent| {
        spin(|| world.host.model.is_called_by(agent));
        let began = Instant::now();
        world.host.model.answer(agent, &Reply::text("Not yet."));
        spin(|| world.host.model.is_called_by(agent));
        millis(began)
    };
    let (own, other) = (0..TURNS).map(|_| (gap(&world.agent), gap(&native))).unzip();
    ratio(
        "Model request to model request, real Codex, median",
        percentile(own, 50),
        percentile(other, 50),
        "Codex's own `/goal`",
        1.25,
    );
}

/// Milliseconds and peak megabytes to replay that many events, and jq's milliseconds.
fn replayed(scratch: &Scratch, events: usize, with_jq: bool) -> (f64, f64, f64) {
    const AGENTS: usize = 1000;
    let team = Team::new(scratch);
    let mut log = BufWriter::new(&team.events);
    let reply = "I changed the parser, ran the tests again, and two of them still fail. ".repeat(4);
    for number in 0..events / 5 {
        let (agent, turn) = (number % AGENTS, number / AGENTS);
        let head = |event| format!(r#"{{"event":"{event}","agent":"a{agent}","turn":"{turn}""#);
        let (start, tool, usage, end) = (head("turn_started"), head("tool_called"), head("usage"), head("turn_ended"));
        writeln!(log, "{start},\"cwd\":\"/srv/shop\"}}\n{tool},\"tool\":\"shell\"}}\n{tool},\"tool\":\"edit\"}}")
            .unwrap();
        writeln!(log, r#"{usage},"input_tokens":900,"cached_tokens":800,"output_tokens":40,"cost_usd":0.01}}"#)
            .unwrap();
        writeln!(log, r#"{end},"status":"completed","reply":"{reply}"}}"#).unwrap();
    }
    writeln!(log, r#"{{"event":"agent_created","agent":"last"}}"#).unwrap();
    drop(log);
    team.events.sync_all().unwrap();
    let jq = if with_jq {
        timed(Command::new("jq").args(["-c", ".event"]).arg(team.lookout.home.join("events.jsonl")))
    } else {
        0.0
    };
    let began = Instant::now();
    team.lookout.start();
    team.lookout.run(&["set", "team:last", "it is known"]).ok();
    (millis(began), team.memory("VmHWM"), jq)
}

fn replay(scratch: &Scratch) {
    let (own, memory, jq) = replayed(scratch, 1_000_000, true);
    let result = format!("{own:.0} ms against {jq:.0} ms: {:.1}x, in {memory:.0} MB", jq / own);
    row(
        "Replaying 1,000,000 events",
        &result,
        "5x as fast as `jq -c .event`, in 32 MB",
        jq / own >= 5.0 && memory <= 32.0,
    );
    let (longer, memory, _) = replayed(&Scratch::default(), 10_000_000, false);
    let result = format!("{:.1}x the time, in {memory:.0} MB", longer / own);
    row(
        "Replaying 10,000,000 events",
        &result,
        "linear: at most 12x, in 32 MB",
        longer / own <= 12.0 && memory <= 32.0,
    );
}

fn busy(scratch: &Scratch) {
    const AGENTS: usize = 1000;
    const TURN_ENDS: usize = 3000;
    const EVERY: Duration = Duration::from_millis(5);
    let mut team = started(scratch, AGENTS + 1);
    let goal = format!("team:{AGENTS}");
    let (mut pause, mut resume) = (team.lookout.command(&["pause", &goal]), team.lookout.command(&["resume", &goal]));
    let pauser = thread::spawn(move || {
        let sample = |_| (sleep(EVERY * 40), timed(&mut pause), timed(&mut resume)).1;
        (0..TURN_ENDS / 50).map(sample).collect::<Vec<_>>()
    });
    let (began, mut ended_at, mut sent, mut delays) = (Instant::now(), vec![None; AGENTS], 0, Vec::new());
    while sent < TURN_ENDS || ended_at.iter().any(Option::is_some) {
        if sent < TURN_ENDS && began.elapsed() >= EVERY * sent as u32 {
            ended_at[sent % AGENTS].get_or_insert_with(Instant::now);
            team.end_turn(sent % AGENTS);
            sent += 1;
        }
        match team.continued() {
            Some(agent) => delays.extend(ended_at[agent].take().map(millis)),
            None => sleep(SPIN * 5),
        }
    }
    let (delay, pause) = (percentile(delays, 95), percentile(pauser.join().unwrap(), 95));
    row("1,000 goals, 200 turn ends a second: delivery, p95", &format!("{delay:.1} ms"), "100 ms", delay <= 100.0);
    row("The same: `lookout pause`, p95", &format!("{pause:.1} ms"), "20 ms", pause <= 20.0);
}

fn idle(scratch: &Scratch) {
    let mut team = started(scratch, 0);
    let (load, memory) = (team.load(IDLE_FOR), team.memory("VmRSS"));
    row("Idle", &format!("{memory:.1} MB, {load:.3}% of a core"), "20 MB, 0.1%", memory <= 20.0 && load <= 0.1);
    team.hire(10_000, &scratch.folder("project"));
    sleep(IDLE_FOR);
    let (load, memory) = (team.load(IDLE_FOR), team.memory("VmRSS"));
    team.lookout.restart();
    let memory = memory.max(team.memory("VmRSS"));
    row("Idle with 10,000 open goals", &format!("{memory:.1} MB, {load:.3}% of a core"), "64 MB", memory <= 64.0);
}

fn hook(scratch: &Scratch) {
    let lookout = Lookout::new(scratch, "");
    lookout.start();
    let input = scratch.path("input.json");
    write(
        &input,
        json!({"hook_event_name": "Stop", "session_id": "s", "turn_id": "t", "last_assistant_message": "Done."})
            .to_string(),
    );
    let run = |mut command: Command| timed(command.stdin(File::open(&input).unwrap()));
    let sample = |_| (run(lookout.command(&["hook", "--host", "codex"])), run(scratch.command("/bin/true")));
    let (own, other) = (0..SAMPLES).map(sample).unzip();
    let (own, other) = (percentile(own, 50), percentile(other, 50));
    let result = format!("{own:.2} ms, where `/bin/true` takes {other:.2} ms");
    row("`lookout hook` with no goal, median", &result, "5 ms", own <= 5.0);
}

fn ready(scratch: &Scratch) {
    for number in 0..20_000 {
        let (month, day) = (1 + number % 12, 1 + number % 28);
        let id = format!("0190{number:04x}-0000-7000-8000-000000000000");
        let log = format!(
            "user/.codex/sessions/2025/{month:02}/{day:02}/rollout-2025-{month:02}-{day:02}T00-00-00-{id}.jsonl"
        );
        let header =
            json!({"timestamp": "2025-01-01T00:00:00Z", "type": "session_meta", "payload": {"id": id, "cwd": "/srv"}});
        write(scratch.path(&log), format!("{header}\n"));
    }
    let lookout = Lookout::new(scratch, "");
    let began = Instant::now();
    let _service = Process::start(&mut lookout.command(&["serve"]));
    spin(|| lookout.command(&["agents"]).output().unwrap().status.success());
    let took = millis(began);
    row("Ready, and agents listed, beside 20,000 old Codex logs", &format!("{took:.0} ms"), "1 s", took < 1000.0);
}

/// From the command, in a home that has no store yet, to the start of the agent's process.
fn cold_run(scratch: &Scratch) {
    let first_turn = |number: usize| {
        let lookout = lookout_tests::Lookout::in_home(scratch, &format!("cold-{number}"), "");
        let project = scratch.folder(&format!("cold-{number}"));
        let mut run = lookout.command(&["run", "x", "--check", "test -f began", "--exec", "date +%s%N > began"]);
        let typed = std::time::SystemTime::now();
        assert!(run.current_dir(&project).output().unwrap().status.success());
        let began = Duration::from_nanos(lookout_tests::read(project.join("began")).trim().parse().unwrap());
        (std::time::UNIX_EPOCH + began).duration_since(typed).unwrap()
    };
    let mut times: Vec<Duration> = (0..11).map(first_turn).collect();
    times.sort();
    let median = times[5].as_millis();
    row("`run --exec`, from a cold start to its first turn", &format!("{median} ms"), "300 ms", median <= 300);
}
