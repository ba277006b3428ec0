//! The Codex host against a stand-in daemon, for replies that no real Codex gives.

use std::{path::Path, time::Duration};

use futures_util::{SinkExt, StreamExt};
use lookout_core::{AgentId, Body, Delivery, Event, Message};
use serde_json::{Value, json};
use tokio::{net::UnixListener, sync::mpsc, time::timeout};
use tokio_tungstenite::tungstenite::Message as Frame;

use super::Config;
use crate::{Cursors, HostHandle, Permit, Report, kind::DaemonConfig};

const THREAD: &str = "01a2ae2e-bb39-7693-8460-a7724d43a16d";

fn start(home: &Path, cursors: Cursors) -> (HostHandle, mpsc::Receiver<Report>) {
    let (reports, inbox) = mpsc::channel(64);
    (Config { home: home.into(), program: None }.start("codex", cursors, reports).unwrap(), inbox)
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
