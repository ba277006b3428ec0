//! A backlog in Markdown: each box is an item, and the lines that are indented below it belong to it.

use lookout_protocol::run::{Item, Stage};

use super::{BYTE_ORDER_MARK, Entry};

const TAB_COLUMNS: usize = 4;

struct Line<'a> {
    number: usize,
    /// Where `text` begins in the file.
    at: usize,
    indent: usize,
    /// Without the space around it.
    text: &'a str,
}

/// Text in which a box is no item.
#[derive(Clone, Copy)]
enum Block<'a> {
    FrontMatter,
    Comment,
    /// It has these backticks or tildes.
    Code(&'a str),
}

impl<'a> Block<'a> {
    fn opened_by(line: &'a str) -> Option<Self> {
        let fence = ['`', '~'].map(|mark| &line[..line.len() - line.trim_start_matches(mark).len()]);
        match fence.into_iter().find(|fence| fence.len() >= 3) {
            // With more backticks on the line, it is code inside a sentence.
            Some(fence) if !line[fence.len()..].contains('`') => Some(Self::Code(fence)),
            _ => (line.starts_with("<!--") && !line.contains("-->")).then_some(Self::Comment),
        }
    }

    fn is_closed_by(self, line: &str) -> bool {
        match self {
            Self::FrontMatter => line == "---" || line == "...",
            Self::Comment => line.contains("-->"),
            Self::Code(fence) => line.starts_with(fence) && line.trim_start_matches(['`', '~']).is_empty(),
        }
    }
}

/// The item whose lines are being read.
struct Open {
    indent: usize,
    /// That of its first line of details.
    details_indent: Option<usize>,
}

pub(super) fn parse(source: &str) -> Result<Vec<Entry>, String> {
    let lines = lines(source);
    let mut entries: Vec<Entry> = Vec::new();
    let (mut open, mut block): (Option<Open>, Option<(Block<'_>, usize)>) = (None, None);
    for line in &lines {
        let fault = |why: &str| format!("line {}: {why}", line.number);
        let is_in_block = block.is_some();
        block = match block {
            Some((inside, _)) if inside.is_closed_by(line.text) => None,
            None if line.number == 1 && has_front_matter(&lines) => Some((Block::FrontMatter, 1)),
            None => Block::opened_by(line.text).map(|opened| (opened, line.number)),
            inside => inside,
        };
        if !is_in_block {
            open.take_if(|open| line.indent <= open.indent);
        }
        if let (Some(open), Some(entry)) = (&mut open, entries.last_mut()) {
            match check_in(line.text).filter(|_| !is_in_block) {
                Some(check) => entry.item.checks.push(check.map_err(fault)?.into()),
                None => {
                    let extra = line.indent.saturating_sub(*open.details_indent.get_or_insert(line.indent));
                    entry.item.details += &format!("{}{}\n", " ".repeat(extra), line.text);
                }
            }
        } else if !is_in_block && let Some(entry) = entry_in(line, entries.len()).map_err(fault)? {
            entries.push(entry);
            open = Some(Open { indent: line.indent, details_indent: None });
        } else if !is_in_block && !entries.is_empty() && check_in(line.text).is_some_and(|_| line.text.contains('`')) {
            // Skipped in silence, it would leave the item to the agent's word.
            return Err(fault("this check belongs to no item; indent it below its item"));
        }
    }
    match block {
        Some((_, line)) => Err(format!("line {line}: this code block or comment is never closed; close it")),
        None => Ok(entries),
    }
}

/// The lines that are not blank, whatever ends them.
fn lines(source: &str) -> Vec<Line<'_>> {
    let body = source.trim_start_matches(BYTE_ORDER_MARK);
    let (mut at, mut number, mut lines) = (source.len() - body.len(), 0, Vec::new());
    for raw in body.split_inclusive(['\n', '\r']) {
        number += usize::from(!(raw == "\n" && source[..at].ends_with('\r')));
        let space = &raw[..raw.len() - raw.trim_start().len()];
        let indent = space.chars().map(|c| if c == '\t' { TAB_COLUMNS } else { 1 }).sum();
        if !raw.trim().is_empty() {
            lines.push(Line { number, at: at + space.len(), indent, text: raw.trim() });
        }
        at += raw.len();
    }
    lines
}

/// A rule at the top of a file looks the same, but no `key:` follows it.
fn has_front_matter(lines: &[Line<'_>]) -> bool {
    let [first, second, rest @ ..] = lines else { return false };
    first.text == "---"
        && second.text.contains(':')
        && after_bullet(second.text).is_none()
        && rest.iter().any(|line| Block::FrontMatter.is_closed_by(line.text))
}

fn after_bullet(line: &str) -> Option<&str> {
    let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let rest =
        if after_number == line { line.strip_prefix(['-', '*', '+']) } else { after_number.strip_prefix(['.', ')']) };
    rest.map(str::trim_start)
}

fn entry_in(line: &Line<'_>, rank: usize) -> Result<Option<Entry>, &'static str> {
    let Some(rest) = after_bullet(line.text) else { return Ok(None) };
    let stage = match rest.get(..3) {
        Some("[ ]") => Stage::ToDo,
        Some("[x]" | "[X]") if !rest[3..].starts_with('(') => Stage::Ticked,
        _ if rest.starts_with("[] ") => return Err("a box needs a space in it; write `[ ]`"),
        _ => return Ok(None),
    };
    let title = rest[3..].trim();
    if title.is_empty() {
        return Err("this box has no text; say what is to be done, or remove it");
    }
    let tick = line.at + (line.text.len() - rest.len()) + 1;
    let item = Item { title: title.into(), details: String::new(), criteria: None, checks: Vec::new(), rank, stage };
    Ok(Some(Entry { item, tick: tick..tick + 1 }))
}

/// The command of a line such as ``check: `cargo test` ``.
fn check_in(line: &str) -> Option<Result<&str, &'static str>> {
    let (key, value) = after_bullet(line).unwrap_or(line).split_once(':')?;
    if !key.trim_matches(['*', '_', ' ']).eq_ignore_ascii_case("check") {
        return None;
    }
    let value = value.trim_start_matches(['*', '_']).trim();
    let quote = &value[..value.len() - value.trim_start_matches('`').len()];
    let command = match value[quote.len()..].strip_suffix(quote) {
        Some(command) if quote.is_empty() || !command.contains(quote) => command.trim(),
        _ => "",
    };
    Some(if command.is_empty() { Err("write one command on this line, like check: `cargo test`") } else { Ok(command) })
}
