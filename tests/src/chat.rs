//! What the scripted models of the chat-completions format share.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::Exchange;

const WORD_EVERY: Duration = Duration::from_millis(200);

/// Answers word by word for `length`.
pub(crate) fn stream_slowly(call: &Exchange, length: Duration) {
    let word = json!({"choices": [{"index": 0, "delta": {"role": "assistant", "content": "and "}}]});
    let end = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]});
    call.begin(200, "text/event-stream");
    let began = Instant::now();
    while began.elapsed() < length {
        call.send(&format!("data: {word}\n\n"));
        std::thread::sleep(WORD_EVERY);
    }
    call.send(&format!("data: {end}\n\ndata: [DONE]\n\n"));
}
