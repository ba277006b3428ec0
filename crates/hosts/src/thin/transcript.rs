//! Reads usage from the transcripts of Gemini CLI and Claude Code, whose hooks do not report it.

use std::{collections::HashMap, fs::File, io::BufReader, path::Path};

use lookout_core::Spend;
use serde_json::Value;

/// What a session has used so far. Both hosts write one response as several lines, so each id counts once.
pub(super) fn totals(transcript: &Path) -> Spend {
    let mut responses: HashMap<String, Spend> = HashMap::new();
    let lines = File::open(transcript).into_iter().flat_map(|file| super::lines(BufReader::new(file)));
    for line in lines.filter_map(|line| serde_json::from_slice::<Value>(&line).ok()) {
        let sum = |counts: &Value, names: &[&str]| {
            names.iter().filter_map(|name| counts[name].as_u64()).fold(0, u64::saturating_add)
        };
        let (id, spend) = if line["type"] == "gemini" {
            let sum = |names| sum(&line["tokens"], names);
            (&line["id"], Spend::new(sum(&["input", "tool"]), sum(&["cached"]), sum(&["output", "thoughts"]), None))
        } else {
            let sum = |names| sum(&line["message"]["usage"], names);
            let input = sum(&["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]);
            (
                &line["message"]["id"],
                Spend::new(input, sum(&["cache_read_input_tokens"]), sum(&["output_tokens"]), None),
            )
        };
        if let Some(id) = id.as_str() {
            let highest = responses.entry(id.into()).or_default();
            *highest = std::cmp::max_by_key(*highest, spend, |spend| spend.tokens);
        }
    }
    responses.values().fold(Spend::default(), |all, one| Spend {
        tokens: all.tokens + one.tokens,
        cached_tokens: all.cached_tokens + one.cached_tokens,
        cost: None,
    })
}
