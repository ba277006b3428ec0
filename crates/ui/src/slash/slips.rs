//! Tells a slip in `/goal` from the text of a goal. Taken as text, a slip would replace the running goal.

use lookout_core::{GoalId, text};
use lookout_protocol::{Error, Result};
use unicode_width::UnicodeWidthChar;

/// What people type when they mean to control a goal, whether or not `/goal` has that command.
const VERBS: [&str; 18] = [
    "abort", "accept", "cancel", "clear", "continue", "delete", "diff", "edit", "end", "help", "list", "logs", "pause",
    "remove", "resume", "show", "status", "stop",
];
/// After a verb, these add nothing that could be a goal.
const FILLERS: [&str; 15] = [
    "all",
    "current",
    "everything",
    "for",
    "goal",
    "goals",
    "it",
    "me",
    "my",
    "now",
    "please",
    "that",
    "the",
    "this",
    "working",
];
/// Chinese and Japanese have no spaces, so there a longer run of characters is a sentence.
const MAX_WIDE_CHARS_IN_WORD: usize = 4;
/// An editor may turn two hyphens into one of the longer dashes.
const DASHES: [char; 3] = ['-', '–', '—'];
const MAX_QUOTED_BYTES: usize = 60;

fn refuse(why: &str) -> Result<()> {
    Err(Error::Usage(format!("{why}. Nothing was changed")))
}

/// Refuses a line such as `pause g1`.
pub(super) fn refuse_goal_id(line: &str) -> Result<()> {
    let line = line.to_lowercase();
    let words: Vec<&str> = line.split_whitespace().collect();
    let is_id = |word: &str| word.parse::<GoalId>().is_ok();
    let (verb, id) = match words[..] {
        [verb, id, ..] if is_id(id) && VERBS.contains(&verb) => (verb, id),
        [id, verb, ..] if is_id(id) && VERBS.contains(&verb) => (verb, id),
        _ => return Ok(()),
    };
    let verb = match verb {
        "pause" | "resume" | "clear" | "edit" => verb,
        "stop" => "pause",
        _ => "show",
    };
    refuse(&format!(
        "`/goal` takes no goal id: `/goal {verb}` is for this session's goal, and `lookout {verb} {id}` in a terminal is for any"
    ))
}

/// Refuses one word, and a verb with nothing but fillers after it.
pub(super) fn refuse_command(line: &str) -> Result<()> {
    let lowered = line.to_lowercase();
    let words: Vec<&str> =
        lowered.split_whitespace().map(|word| word.trim_matches(|c: char| c.is_ascii_punctuation())).collect();
    let is_command = match words[..] {
        [] => false,
        [word] => word.chars().filter(|c| c.width() == Some(2)).count() <= MAX_WIDE_CHARS_IN_WORD,
        [verb, ref rest @ ..] => VERBS.contains(&verb) && rest.iter().all(|word| FILLERS.contains(word)),
    };
    if !is_command {
        return Ok(());
    }
    let line = text::one_line(line, MAX_QUOTED_BYTES);
    refuse(&format!("`/goal {line}` is no command; `/goal help` lists those, and `/goal set {line}` makes it a goal"))
}

/// Refuses a word that is nearly the name of an option, such as `--chek`.
pub(super) fn refuse_misspelt_option<'a>(words: impl Iterator<Item = &'a str>, names: &[String]) -> Result<()> {
    for word in words.filter(|word| word.starts_with(DASHES)).filter_map(|word| word.split('=').next()) {
        let typed = word.trim_start_matches(DASHES).to_lowercase();
        let allowed_slips = if typed.len() > 6 { 2 } else { 1 };
        let nearest = names.iter().map(|name| (strsim::damerau_levenshtein(&typed, name), name)).min();
        if let Some((slips, name)) = nearest
            && slips <= allowed_slips
            && word != format!("--{name}")
        {
            let word = text::one_line(word, MAX_QUOTED_BYTES);
            return refuse(&format!(
                "there is no option `{word}`; did you mean `--{name}`? If it is part of the goal's text, put it in backticks"
            ));
        }
    }
    Ok(())
}

/// Refuses any word that looks like an option, unless the whole text is in quotes.
pub(super) fn refuse_unknown_option(line: &str, names: &[String]) -> Result<()> {
    if super::unquoted(line) != line {
        return Ok(());
    }
    refuse_misspelt_option(line.split_whitespace(), names)?;
    let is_option = |word: &&str| word.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic));
    match line.split_whitespace().find(is_option) {
        Some(word) => refuse(&format!(
            "there is no option `{}`; if it is part of the goal's text, put it in backticks or begin with `/goal set`",
            text::one_line(word, MAX_QUOTED_BYTES)
        )),
        None => Ok(()),
    }
}
