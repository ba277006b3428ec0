//! What the plugin gives `lookout hook`, and what it takes for an answer.

use serde::Deserialize;
use serde_json::json;

/// Marks input that continues a held stop.
pub(super) const HELD_ID_PREFIX: &str = "msg_held-by-lookout-";

#[derive(Debug, Deserialize)]
pub struct Input {
    pub session: String,
    pub lead: Option<String>,
    pub reply: Option<String>,
}

/// The synthetic input with which the turn goes on. One stop has one id, however often it was asked about.
pub fn output(stop: &str, text: Option<&str>) -> String {
    text.map_or_else(|| json!({}), |text| json!({"id": format!("{HELD_ID_PREFIX}{stop}"), "text": text})).to_string()
}
