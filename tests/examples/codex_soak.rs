//! Many goals on the real Codex, on a loaded machine, through model outages and killed daemons. Run it with
//! `tests/soak [THREADS [BUSY_LOOPS]]`.
//!
//! The scripted model keeps its own books, and lookout's must match them to the turn and the token.

use std::{
    collections::{HashSet, VecDeque},
    thread::{available_parallelism, sleep},
    time::{Duration, Instant},
};

use lookout_tests::{Agent, Codex, Host, Reply, TOKENS_PER_CALL, World, wait_long_until};
use serde_json::json;

const USUAL_THREADS: usize = 50;
const TURNS_PER_GOAL: u64 = 6;
const OUTAGE_LASTS: Duration = Duration::from_secs(5);
const LOOK_AT_GOALS_EVERY: Duration = Duration::from_secs(1);
/// The soak fails if goals are open and the model has not been called for this long.
const STALLED_AFTER: Duration = Duration::from_mins(3);

#[derive(Clone, Copy, Debug)]
enum Fault {
    Outage,
    KillDaemon,
    KillService,
}

/// Each comes when this many percent of all turns have been played.
const FAULTS: [(u64, Fault); 5] = [
    (15, Fault::Outage),
    (30, Fault::KillDaemon),
    (45, Fault::KillService),
    (60, Fault::Outage),
    (75, Fault::KillDaemon),
];

/// One thread, and what the model has served it since its goal was set.
struct Books {
    agent: Agent,
    goal: String,
    turns: u64,
    calls: u64,
    tokens: u64,
}

fn main() {
    let mut numbers = std::env::args().skip(1).map(|word| word.parse().expect("usage: [THREADS [BUSY_LOOPS]]"));
    let threads = numbers.next().unwrap_or(USUAL_THREADS);
    let busy_loops = numbers.next().unwrap_or_else(|| available_parallelism().unwrap().get());

    let w = World::<Codex>::start();
    let agents: Vec<Agent> = (0..threads).map(|n| w.host.create_agent(w.scratch.folder(&format!("p{n}")))).collect();
    for _ in 0..busy_loops {
        std::thread::spawn(|| {
            loop {
                std::hint::spin_loop();
            }
        });
    }
    let began = Instant::now();
    let mut all_books = Vec::new();
    for agent in agents {
        let goal = w.set_on(&agent, &["--check", "test -f done", "--stuck-after", "20"]).id();
        all_books.push(Books { agent, goal, turns: 0, calls: 0, tokens: 0 });
    }
    play(&w, &mut all_books);

    let mismatches: Vec<String> = all_books.iter().flat_map(|books| audit(&w, books)).collect();
    assert!(mismatches.is_empty(), "the books differ:\n{}", mismatches.join("\n"));
    let turns: u64 = all_books.iter().map(|books| books.turns).sum();
    let tokens: u64 = all_books.iter().map(|books| books.tokens).sum();
    println!("{threads} goals met in {:.0?}; the books agree on {turns} turns and {tokens} tokens", began.elapsed());
}

/// Answers model calls, and brings about the faults, until no goal is open.
fn play(w: &World<Codex>, all_books: &mut [Books]) {
    let mut faults = VecDeque::from(FAULTS);
    let [mut outage_ends, mut called_at, mut looked_at] = [Instant::now(); 3];
    loop {
        let callers = w.host.model.callers();
        for books in all_books.iter_mut().filter(|books| callers.iter().any(|id| id == books.agent.local())) {
            called_at = Instant::now();
            if called_at < outage_ends {
                w.host.model.refuse_with(&books.agent, 503, &json!({"code": "server_is_overloaded"}));
            } else {
                answer(w, books);
            }
        }
        let played: u64 = all_books.iter().map(|books| books.turns).sum();
        let percent = 100 * played / (TURNS_PER_GOAL * all_books.len() as u64);
        if let Some((_, fault)) = faults.pop_front_if(|(due, _)| percent >= *due) {
            println!("after {played} turns: {fault:?}");
            match fault {
                Fault::Outage => outage_ends = Instant::now() + OUTAGE_LASTS,
                Fault::KillDaemon => kill_daemon(w, all_books),
                Fault::KillService => {
                    w.lookout.kill();
                    w.lookout.start();
                }
            }
        }
        if looked_at.elapsed() > LOOK_AT_GOALS_EVERY {
            // This also reads the daemon's notifications, which would otherwise pile up.
            w.host.status(&w.agent);
            let goals = w.lookout.list(&["list"]);
            let open: Vec<_> = goals.iter().filter(|goal| goal["ended_at"].is_null()).collect();
            if open.is_empty() {
                return assert!(faults.is_empty(), "the goals ended before {faults:?}: {goals:#?}");
            }
            assert!(called_at.elapsed() < STALLED_AFTER, "nothing happens any more: {open:#?}");
            looked_at = Instant::now();
        }
        sleep(Duration::from_millis(20));
    }
}

/// A turn is one command and one reply. A thread's calls differ in cost, so errors in the books do not cancel out.
fn answer(w: &World<Codex>, books: &mut Books) {
    let reply = if w.host.model.request(&books.agent).follows_tool_call() {
        books.turns += 1;
        Reply::text("That is one more step.")
    } else if books.turns + 1 < TURNS_PER_GOAL {
        Reply::shell("echo step >>work.txt")
    } else {
        Reply::shell("touch done")
    };
    books.calls += 1;
    let more_tokens = 1 << books.calls.min(20);
    books.tokens += TOKENS_PER_CALL + more_tokens;
    w.host.model.answer(&books.agent, &reply.spending(more_tokens));
}

/// What Codex has been served and has not logged yet would be lost to any reader, so that is waited for. The turns that
/// wait for the model die.
fn kill_daemon(w: &World<Codex>, all_books: &[Books]) {
    for books in all_books {
        wait_long_until("Codex to log what it was served", || {
            let records = w.host.records(&books.agent);
            let calls = records.iter().filter(|record| record["type"] == "token_usage_record").count();
            // One of each is from before the goal.
            calls as u64 == books.calls + 1 && completed_turns(w, &books.agent) == books.turns + 1
        });
    }
    w.host.kill();
    w.host.launch();
}

fn completed_turns(w: &World<Codex>, agent: &Agent) -> u64 {
    w.host.events(agent, "task_complete").iter().filter(|end| end["error"].is_null()).count() as u64
}

/// How lookout's books on one goal differ from the model's.
fn audit(w: &World<Codex>, books: &Books) -> Vec<String> {
    let goal = w.lookout.show(&books.goal);
    let items = w.host.events(&books.agent, "item_completed");
    let messages: Vec<&str> = items.iter().filter_map(|event| event["item"]["client_id"].as_str()).collect();
    let distinct: HashSet<&str> = messages.iter().copied().collect();
    let turns_begun = w.host.events(&books.agent, "task_started").len() - 1;
    let comparisons = [
        ("status", goal["status"].clone(), json!("met")),
        ("turns", goal["turns"].clone(), json!(books.turns)),
        ("tokens", goal["tokens"].clone(), json!(books.tokens)),
        ("turns, with the failed ones", json!(goal["turn_log"].as_array().unwrap().len()), json!(turns_begun)),
        ("messages", json!(messages.len()), json!(distinct.len())),
        ("turns after the work was done", json!(books.turns.saturating_sub(TURNS_PER_GOAL)), json!(0)),
        ("work that is still going on", json!(w.host.has_work(&books.agent)), json!(false)),
    ];
    let mut mismatches = Vec::new();
    for (what, found, expected) in comparisons {
        if found != expected {
            mismatches.push(format!("{} on {}: {what}: {found}, and not {expected}", books.goal, books.agent.id));
        }
    }
    mismatches
}
