//! Adds up the usage in a transcript, for hosts whose hooks do not report it.

use std::{collections::HashMap, fs::File, io::BufReader, path::Path};

use lookout_core::Spend;
use serde::de::DeserializeOwned;

/// What a session has used so far. `response` gives the id and the usage of the model response on a line, if any.
///
/// A host writes one response as several lines, so each id counts once, with its highest usage.
pub(crate) fn totals<Line: DeserializeOwned>(
    transcript: &Path,
    response: fn(Line) -> Option<(String, Spend)>,
) -> Spend {
    let mut responses: HashMap<String, Spend> = HashMap::new();
    let lines = File::open(transcript).into_iter().flat_map(|file| super::lines(BufReader::new(file)));
    for (id, spend) in lines.filter_map(|line| response(serde_json::from_slice(&line).ok()?)) {
        let highest = responses.entry(id).or_default();
        *highest = std::cmp::max_by_key(*highest, spend, |spend| spend.tokens);
    }
    responses.values().fold(Spend::default(), |all, one| Spend {
        tokens: all.tokens + one.tokens,
        cached_tokens: all.cached_tokens + one.cached_tokens,
        cost: None,
    })
}
