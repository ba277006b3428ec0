//! Damages a sample: its bytes, or for JSON also its values, so that the mutant gets past the syntax.

use serde_json::{Value, json};

use crate::Dice;

const MAX_MUTANT_BYTES: usize = 64 * 1024;
const MARKS: [&str; 32] = [
    "\"",
    "'",
    "\\",
    "{",
    "}",
    "[",
    "]",
    ",",
    ":",
    "=",
    ".",
    "-",
    "--",
    "$",
    "*",
    "`",
    "#",
    " ",
    "\n",
    "\r\n",
    "\t",
    "\0",
    "é",
    "İ",
    "🦀",
    "\u{a0}",
    "\u{feff}",
    "\u{2028}",
    "\u{1b}[31m",
    "\\ud800",
    "null",
    "</think>",
];
const NUMBERS: [&str; 12] = [
    "0",
    "-1",
    "0.5",
    "256",
    "9999",
    "4294967296",
    "9223372036854775807",
    "18446744073709551615",
    "99999999999999999999999",
    "1e308",
    "inf",
    "nan",
];

pub(crate) fn mutant(dice: &mut Dice, samples: &[&str]) -> Vec<u8> {
    let sample = dice.pick(samples);
    let changes = 1 + dice.below(3);
    if let Some(mut value) = serde_json::from_str::<Value>(sample).ok().filter(|it| it.is_object() && dice.one_in(2)) {
        (0..changes).for_each(|_| change_value(dice, &mut value));
        return value.to_string().into_bytes();
    }
    let mut bytes = sample.as_bytes().to_vec();
    (0..changes).for_each(|_| change_bytes(dice, &mut bytes, samples));
    bytes
}

fn change_bytes(dice: &mut Dice, bytes: &mut Vec<u8>, samples: &[&str]) {
    let at = dice.below(bytes.len() + 1);
    let end = bytes.len().min(at + dice.below(12));
    let (range, new) = match dice.below(8) {
        0 => (at..end, Vec::new()),
        1 => (at..bytes.len(), Vec::new()),
        2 => (at..end.min(at + 1), vec![dice.below(256) as u8]),
        3 => (at..at, bytes[at..end].repeat(dice.pick(&[1, 2, 300]))),
        4 => (at..at, dice.pick(&MARKS).repeat(dice.pick(&[1, 1, 1, 1100])).into()),
        5 => {
            let other = dice.pick(samples).as_bytes();
            (at..bytes.len(), other[dice.below(other.len() + 1)..].into())
        }
        _ => {
            let start = bytes[at..].iter().position(u8::is_ascii_digit).map_or(at, |found| at + found);
            let digits = bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            (start..start + digits, dice.pick(&NUMBERS).into())
        }
    };
    bytes.splice(range, new);
    bytes.truncate(MAX_MUTANT_BYTES);
}

fn change_value(dice: &mut Dice, value: &mut Value) {
    match value {
        Value::Object(fields) if !fields.is_empty() && !dice.one_in(8) => {
            let key = fields.keys().nth(dice.below(fields.len())).unwrap().clone();
            if dice.one_in(6) { drop(fields.remove(&key)) } else { change_value(dice, &mut fields[&key]) }
        }
        Value::Array(items) if !items.is_empty() && !dice.one_in(4) => {
            let at = dice.below(items.len());
            change_value(dice, &mut items[at]);
        }
        Value::String(text) if !dice.one_in(3) => *text = String::from_utf8_lossy(&mutant(dice, &[text])).into(),
        _ => {
            let number = serde_json::from_str(dice.pick(&NUMBERS)).unwrap_or_default();
            *value = dice.pick(&[number, json!(u64::MAX), json!(null), json!(true), json!(""), json!([7]), json!({})]);
        }
    }
}
