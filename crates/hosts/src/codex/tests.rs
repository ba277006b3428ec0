//! The Codex host against a stand-in daemon, for replies that no real Codex gives.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use futures_util::{SinkExt, StreamExt};
use lookout_core::{AgentId, Body, Delivery, Event, Message, Outcome};
use serde_json::{Value, json};
use tokio::{net::UnixListener, sync::mpsc, time::timeout};
use tokio_tungstenite::tungstenite::Message as Frame;

use super::Config;
use crate::{Cursors, HostHandle, Permit, Report, kind::DaemonConfig};

const THREAD: &str = "01a2ae2e-bb39-7693-8460-a7724d43a16d";
/// An id of the year 2527.
const LATE_TURN: &str = "10000000-0000-7000-8000-000000000000";

fn start(home: &Path, cursors: Cursors) -> (HostHandle, mpsc::Receiver<Report>) {
    let (reports, inbox) = mpsc::channel(64);
    (Config { home: home.into(), program: None, shows_endings: false }.start("codex", cursors, reports).unwrap(), inbox)
}

async fn next_report(inbox: &mut mpsc::Receiver<Report>) -> Report {
    timeout(Duration::from_secs(30), inbox.recv()).await.expect("the host reported nothing").unwrap()
}

async fn next_delivery(inbox: &mut mpsc::Receiver<Report>) -> Delivery {
    loop {
        if let Report::Delivery { delivery, .. } = next_report(inbox).await {
            return delivery;
        }
    }
}

/// Answers each request of one client with what `result` gives for its method.
fn serve(home: &Path, mut result: impl FnMut(&str) -> Value + Send + 'static) {
    let folder = home.join("app-server-control");
    std::fs::create_dir(&folder).unwrap();
    let listener = UnixListener::bind(folder.join("app-server-control.sock")).unwrap();
    tokio::spawn(async move {
        let mut socket = tokio_tungstenite::accept_async(listener.accept().await.unwrap().0).await.unwrap();
        while let Some(Ok(frame)) = socket.next().await {
            let request: Value = serde_json::from_slice(&frame.into_data()).unwrap();
            if let Some(id) = request.get("id") {
                let reply = json!({"id": id, "result": result(request["method"].as_str().unwrap())});
                socket.send(Frame::text(reply.to_string())).await.unwrap();
            }
        }
    });
}

#[tokio::test]
async fn a_reply_of_an_odd_shape_only_delays_a_continuation() {
    let home = tempfile::tempdir().unwrap();
    let (status, told_status) = tokio::sync::watch::channel(json!("active"));
    let (queue, mut queued) = mpsc::unbounded_channel();
    serve(home.path(), move |method| match method {
        "thread/read" => json!({"thread": {"id": THREAD, "status": *told_status.borrow()}}),
        "thread/queue/add" => {
            queue.send(()).unwrap();
            json!({"queuedSubmission": {"id": "q1"}})
        }
        _ => json!({"data": []}),
    });
    let (host, mut inbox) = start(home.path(), Cursors::new());
    let body = Body::Continue { text: "go on".into() };
    let message = Message { id: "lookout-1".into(), agent: AgentId::new("codex", THREAD), goal: None, body };
    host.send(message, Permit::default(), false).await;

    let first = next_delivery(&mut inbox).await;
    assert!(matches!(&first, Delivery::Deferred(why) if why.contains("thread/read")), "{first:?}");
    assert!(queued.is_empty());

    status.send_replace(json!({"type": "active"}));
    assert_eq!(next_delivery(&mut inbox).await, Delivery::Taken);
    assert!(queued.try_recv().is_ok() && queued.is_empty());
}

#[tokio::test]
async fn a_thread_whose_cursor_is_unreadable_is_still_followed_and_its_past_is_not_counted_again() {
    let home = tempfile::tempdir().unwrap();
    let archive = home.path().join(super::locate::ARCHIVE);
    std::fs::create_dir(&archive).unwrap();
    let records = [
        ("event_msg", json!({"type": "task_started", "turn_id": "t1"})),
        ("token_usage_record", json!({"turn_id": "t1", "usage": {"input_tokens": 9}})),
        ("event_msg", json!({"type": "task_complete", "turn_id": "t1"})),
        ("event_msg", json!({"type": "task_started", "turn_id": "t2"})),
        ("event_msg", json!({"type": "item_completed", "item": {"type": "UserMessage"}})),
    ];
    let line = |(kind, payload)| {
        format!("{}\n", json!({"timestamp": "2020-01-01T00:00:00Z", "type": kind, "payload": payload}))
    };
    let log = archive.join(format!("rollout-2020-01-01T00-00-00-{THREAD}.jsonl"));
    std::fs::write(log, records.map(line).concat()).unwrap();

    let (_host, mut inbox) = start(home.path(), [(THREAD.into(), r#"{"since":0}"#.into())].into());
    let mut events = Vec::new();
    while !events.iter().any(|event| matches!(event, Event::TurnStarted { turn, .. } if turn == "t2")) {
        if let Report::Batch(batch) = next_report(&mut inbox).await {
            events.extend(batch.events.into_iter().map(|(_, event)| event));
        }
    }
    assert!(!events.iter().any(|event| matches!(event, Event::Usage { .. } | Event::TurnEnded { .. })), "{events:?}");
}

fn line(kind: &str, payload: &Value) -> String {
    format!("{}\n", json!({"timestamp": jiff::Timestamp::now(), "type": kind, "payload": payload}))
}

/// A followed thread whose log shows a running turn, and the path of that log. The turn is newer than any daemon.
async fn follow_running_turn(home: &Path) -> (HostHandle, mpsc::Receiver<Report>, PathBuf) {
    let day = home.join("sessions/2027/01/01");
    std::fs::create_dir_all(&day).unwrap();
    let log = day.join(format!("rollout-2027-01-01T00-00-00-{THREAD}.jsonl"));
    let started = json!({"type": "task_started", "turn_id": LATE_TURN, "turn_attribution": {"turn_trigger": "queue"}});
    std::fs::write(&log, line("event_msg", &started)).unwrap();
    // A thread that has any cursor is followed from the start.
    let (host, mut inbox) = start(home, [(THREAD.into(), "{}".into())].into());
    events_until(&mut inbox, |event| matches!(event, Event::TurnStarted { .. })).await;
    (host, inbox, log)
}

/// The events up to the end of the batch that has the wanted one.
async fn events_until(inbox: &mut mpsc::Receiver<Report>, is_wanted: impl Fn(&Event) -> bool) -> Vec<Event> {
    let mut events = Vec::new();
    while !events.iter().any(&is_wanted) {
        if let Report::Batch(batch) = next_report(inbox).await {
            events.extend(batch.events.into_iter().map(|(_, event)| event));
        }
    }
    events
}

fn append(log: &Path, kind: &str, payload: &Value) {
    let mut file = std::fs::OpenOptions::new().append(true).open(log).unwrap();
    file.write_all(line(kind, payload).as_bytes()).unwrap();
}

#[tokio::test]
async fn a_turn_that_the_daemon_does_not_call_active_yet_is_not_taken_for_dead() {
    let home = tempfile::tempdir().unwrap();
    let (count, mut times_asked) = tokio::sync::watch::channel(0);
    serve(home.path(), move |method| {
        if method == "thread/read" {
            count.send_modify(|count| *count += 1);
        }
        json!({"thread": {"id": THREAD, "status": {"type": "idle"}}})
    });
    let (_host, mut inbox, log) = follow_running_turn(home.path()).await;
    timeout(Duration::from_secs(30), times_asked.wait_for(|count| *count >= 5)).await.unwrap().unwrap();

    append(&log, "response_item", &json!({"type": "reasoning"}));
    let events = events_until(&mut inbox, |event| *event == Event::Alive).await;
    assert!(!events.iter().any(|event| matches!(event, Event::Idle | Event::TurnEnded { .. })), "{events:?}");
}

#[tokio::test]
async fn a_turn_that_no_process_has_is_dead_until_its_log_says_otherwise() {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join("thread-writer-locks")).unwrap();
    let (_host, mut inbox, log) = follow_running_turn(home.path()).await;
    events_until(&mut inbox, |event| *event == Event::Idle).await;

    append(&log, "response_item", &json!({"type": "function_call", "name": "apply_patch"}));
    events_until(&mut inbox, |event| matches!(event, Event::ToolCalled { turn, .. } if turn == LATE_TURN)).await;
}

#[tokio::test]
async fn a_log_that_cannot_be_opened_is_away_and_not_deleted() {
    let home = tempfile::tempdir().unwrap();
    let (_host, mut inbox, log) = follow_running_turn(home.path()).await;
    // A link to itself gives an error even to root.
    let (day, aside) = (log.parent().unwrap(), home.path().join("aside"));
    std::fs::rename(day, &aside).unwrap();
    std::os::unix::fs::symlink(day, day).unwrap();
    let is_unreadable = |event: &Event| matches!(event, Event::Away(Some(why)) if why.contains("cannot be read"));
    let mut events = events_until(&mut inbox, is_unreadable).await;

    std::fs::remove_file(day).unwrap();
    std::fs::rename(&aside, day).unwrap();
    append(&log, "event_msg", &json!({"type": "task_complete", "turn_id": LATE_TURN, "error": "an odd shape"}));
    let has_failed = |event: &Event| matches!(event, Event::TurnEnded { outcome: Outcome::Failed { .. }, .. });
    events.extend(events_until(&mut inbox, has_failed).await);
    assert!(events.contains(&Event::Away(None)) && !events.contains(&Event::Deleted), "{events:?}");
}

#[tokio::test]
async fn a_daemon_that_is_too_old_bars_its_threads() {
    let home = tempfile::tempdir().unwrap();
    serve(home.path(), |_| json!({"userAgent": "codex-tui/0.150.1 (Debian 12.0.0; x86_64)"}));
    let (_host, mut inbox, _) = follow_running_turn(home.path()).await;
    events_until(&mut inbox, |event| matches!(event, Event::Barred(Some(why)) if why.contains("0.150.1"))).await;
}
