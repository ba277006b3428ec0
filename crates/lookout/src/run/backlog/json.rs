//! A backlog in JSON: an array of items, by itself or under `userStories` or `tasks`.

use std::collections::BTreeMap;

use lookout_protocol::run::{Item, Stage};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{BYTE_ORDER_MARK, Entry};

/// The fields of an item that lookout reads. The raw ones borrow from the file, which tells where they are in it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Fields<'a> {
    title: Option<String>,
    description: Option<String>,
    #[serde(borrow)]
    passes: Option<&'a RawValue>,
    #[serde(borrow)]
    completed: Option<&'a RawValue>,
    acceptance_criteria: Option<Texts>,
    steps: Option<Texts>,
    check: Option<Texts>,
    priority: Option<Value>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`acceptanceCriteria`, `steps` and `check` must each be a text or an array of texts")]
enum Texts {
    One(String),
    Many(Vec<String>),
}

fn texts(field: Option<Texts>) -> Vec<String> {
    match field {
        None => Vec::new(),
        Some(Texts::One(text)) => vec![text],
        Some(Texts::Many(texts)) => texts,
    }
}

fn bullets(field: Option<Texts>) -> String {
    texts(field).iter().map(|text| format!("- {text}\n")).collect()
}

pub(super) fn parse(source: &str) -> Result<Vec<Entry>, String> {
    let mut entries = Vec::new();
    for (index, raw) in raw_items(source)?.into_iter().enumerate() {
        entries.push(entry(source, raw).map_err(|why| format!("item {}: {why}", index + 1))?);
    }
    let mut by_priority: Vec<&mut (Entry, f64)> = entries.iter_mut().collect();
    by_priority.sort_by(|(_, one), (_, other)| one.total_cmp(other));
    for (rank, (entry, _)) in by_priority.into_iter().enumerate() {
        entry.item.rank = rank;
    }
    Ok(entries.into_iter().map(|(entry, _)| entry).collect())
}

fn raw_items(source: &str) -> Result<Vec<&RawValue>, String> {
    let body = source.trim_start_matches(BYTE_ORDER_MARK);
    if body.trim().is_empty() {
        return Ok(Vec::new());
    }
    let whole: &RawValue =
        serde_json::from_str(body).map_err(|error| format!("it is not JSON ({error}); mend that"))?;
    let object: BTreeMap<String, &RawValue> = serde_json::from_str(whole.get()).unwrap_or_default();
    let list = object.get("userStories").or(object.get("tasks")).copied().unwrap_or(whole);
    serde_json::from_str(list.get())
        .map_err(|_| "it must be an array of items, or an object with one in `userStories` or `tasks`".into())
}

/// The entry and its priority. One that has none comes last.
fn entry(source: &str, raw: &RawValue) -> Result<(Entry, f64), String> {
    let fields: Fields<'_> = serde_json::from_str(raw.get()).map_err(|error| format!("{error} of the item"))?;
    let tick = fields.passes.or(fields.completed).map(RawValue::get).unwrap_or_default();
    let stage = match tick {
        "true" => Stage::Ticked,
        "false" => Stage::ToDo,
        _ => return Err("it needs `passes` or `completed`, set to true or false".into()),
    };
    let mut wording = [fields.title, fields.description].into_iter().flatten().filter(|text| !text.trim().is_empty());
    let title = wording.next().ok_or("it needs a `title` or a `description`")?.trim().into();
    let details = wording.next().map(|description| description + "\n").unwrap_or_default() + &bullets(fields.steps);
    let criteria = Some(bullets(fields.acceptance_criteria)).filter(|criteria| !criteria.is_empty());
    let item = Item { title, details, criteria, checks: texts(fields.check), rank: 0, stage };
    let priority = match fields.priority {
        None => Some(f64::INFINITY),
        Some(Value::String(number)) => number.trim().parse().ok(),
        Some(number) => number.as_f64(),
    };
    let priority = priority.ok_or("its `priority` must be a number; the lowest runs first")?;
    let at = tick.as_ptr().addr() - source.as_ptr().addr();
    Ok((Entry { item, tick: at..at + tick.len() }, priority))
}
