//! Edits TOML as text, at the places that the parser reports.
//!
//! Printing a parsed document would change line endings and regroup dotted keys. Here no byte outside an edit moves,
//! and deleting what was added gives back the text as it was.

use std::ops::Range;

use toml_edit::{Document, InlineTable, Item, Key, Value};

const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Clone, Copy, Debug)]
pub(super) enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

/// Always valid TOML: an edit that would break it is refused.
pub(super) struct Toml {
    byte_order_mark: &'static str,
    document: Document<String>,
}

impl Toml {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let byte_order_mark = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK } else { "" };
        let text = &text[byte_order_mark.len()..];
        let document = Document::parse(text.to_owned()).map_err(|error| {
            let line = lookout_core::text::line_number(text, error.span().map_or(0, |span| span.start));
            format!("line {line}: {}", error.message().trim())
        })?;
        Ok(Self { byte_order_mark, document })
    }

    pub(super) fn text(&self) -> String {
        format!("{}{}", self.byte_order_mark, self.document.raw())
    }

    pub(super) fn get(&self, path: &[Step]) -> Option<&Item> {
        path.iter().try_fold(self.document.as_item(), |item, step| match *step {
            Step::Key(key) => item.get(key),
            Step::Index(index) => item.get(index),
        })
    }

    /// How many elements the array at `path` has, however it is written.
    pub(super) fn count(&self, path: &[Step]) -> usize {
        self.get(path).map_or(0, |item| (0..).map_while(|index: usize| item.get(index)).count())
    }

    /// Adds `table` under the new key that `path` ends in.
    pub(super) fn add(&mut self, path: &[&str], table: InlineTable) -> Result<(), String> {
        self.insert(path, table.into())
    }

    /// Adds `table` to the end of the array at `path`, which need not exist.
    pub(super) fn push(&mut self, path: &[&str], table: InlineTable) -> Result<(), String> {
        match self.get(&steps(path)) {
            Some(array) if array.is_array() => self.extend_inline(&steps(path), &table.to_string()),
            _ => self.insert(path, Value::from_iter([table])),
        }
    }

    /// Gives a key of an existing table this value, and says whether that changed anything.
    pub(super) fn set(&mut self, table: &[Step], key: &str, value: &Value) -> Result<bool, String> {
        let parent = self.get(table).ok_or_else(|| awkward(table))?;
        let entry = format!("{} = {}", Key::new(key), bare(value));
        match (parent.get(key), parent) {
            (Some(Item::Value(old)), _) if same(old, value) => return Ok(false),
            (Some(Item::Value(old)), _) => self.splice(table, old.span(), &bare(value))?,
            (None, Item::Value(Value::InlineTable(_))) => self.extend_inline(table, &entry)?,
            (None, Item::Table(header)) if !header.is_dotted() && !header.is_implicit() => {
                let end = header.span().map(|span| self.line_end(span.start));
                self.splice(table, end.map(|end| end..end), &format!("{}{entry}", self.newline()))?;
            }
            _ => return Err(awkward(table)),
        }
        Ok(true)
    }

    /// Renames a key wherever it is spelt. It must be one that no other text can be mistaken for.
    pub(super) fn rename(&mut self, table: &[Step], from: &str, to: &str) -> Result<(), String> {
        let key = self.get(table).and_then(Item::as_table_like).and_then(|table| table.key(from));
        let spelt = &self.document.raw()[key.and_then(Key::span).ok_or_else(|| awkward(table))?];
        self.replace(table, self.document.raw().replace(spelt, &Key::new(to).to_string()))
    }

    /// Comments on lines of their own stay.
    pub(super) fn delete(&mut self, path: &[Step]) -> Result<(), String> {
        let (Some(item), Some((_, above))) = (self.get(path), path.split_last()) else { return Ok(()) };
        if self.is_inline(above) {
            return self.delete_inline(path, above);
        }
        let mut lines = Vec::new();
        self.lines_of(item, &mut lines);
        lines.sort_by_key(|lines| std::cmp::Reverse(lines.start));
        let mut text = self.document.raw().to_owned();
        for Range { start, end } in lines {
            let rest = text.get(end..).ok_or_else(|| awkward(path))?;
            match ["\r\n", "\n"].into_iter().find(|newline| rest.starts_with(newline)) {
                Some(newline) => text.replace_range(start..end + newline.len(), ""),
                // A file that ends without a line break still does.
                None => text.truncate(without_newline(&text[..start]).len()),
            }
        }
        self.replace(path, text)
    }

    fn insert(&mut self, path: &[&str], value: Value) -> Result<(), String> {
        let all = steps(path);
        let known = (0..path.len()).rfind(|&depth| self.get(&all[..depth]).is_some()).unwrap_or(0);
        if self.is_inline(&all[..known]) {
            let nest = |inner: Value, key: &&str| InlineTable::from_iter([(*key, inner)]).into();
            let value = path[known + 1..].iter().rfold(value, nest);
            return self.extend_inline(&all[..known], &format!("{} = {}", Key::new(path[known]), bare(&value)));
        }
        let (text, newline) = (self.document.raw(), self.newline());
        let name: Vec<String> = path.iter().map(|key| Key::new(*key).to_string()).collect();
        let section = section(&name.join("."), &value).join(newline);
        let text = match text.chars().next_back() {
            None => format!("{section}{newline}"),
            Some('\n') => format!("{text}{newline}{section}{newline}"),
            Some(_) => format!("{text}{newline}{newline}{section}"),
        };
        self.replace(&all, text)
    }

    fn extend_inline(&mut self, container: &[Step], entry: &str) -> Result<(), String> {
        let item = self.get(container).filter(|item| item.is_array() || item.is_inline_table());
        let item = item.ok_or_else(|| awkward(container))?;
        match element_ends(item).into_iter().max() {
            Some(end) => self.splice(container, Some(end..end), &format!(", {entry}")),
            None => self.splice(container, item.span().map(|span| span.start + 1..span.start + 1), entry),
        }
    }

    fn delete_inline(&mut self, path: &[Step], above: &[Step]) -> Result<(), String> {
        let (container, span) =
            self.get(above).zip(self.get(path).and_then(Item::span)).ok_or_else(|| awkward(path))?;
        let ends = element_ends(container);
        // A container inside another was made for this entry, and goes with it.
        if ends.len() == 1 && above.split_last().is_some_and(|(_, outer)| self.is_inline(outer)) {
            return self.delete(above);
        }
        let range = match ends.into_iter().filter(|&end| end <= span.start).max() {
            Some(previous) => Some(previous..span.end),
            None => {
                let rest = &self.document.raw()[span.end..];
                let comma = rest.trim_start().strip_prefix(',').map_or(0, |after| rest.len() - after.len());
                container.span().map(|container| container.start + 1..span.end + comma)
            }
        };
        self.splice(path, range, "")
    }

    /// The lines that define `item`, each range without its last line break.
    fn lines_of(&self, item: &Item, lines: &mut Vec<Range<usize>>) {
        let text = self.document.raw();
        let line_start = |at: usize| text[..at].rfind('\n').map_or(0, |newline| newline + 1);
        match item {
            Item::None => {}
            Item::Value(value) => {
                lines.extend(value.span().map(|span| line_start(span.start)..self.line_end(span.end)))
            }
            Item::ArrayOfTables(_) => {
                (0..).map_while(|index: usize| item.get(index)).for_each(|table| self.lines_of(table, lines));
            }
            Item::Table(table) => {
                if !table.is_dotted()
                    && !table.is_implicit()
                    && let Some(header) = table.span()
                {
                    let start = line_start(header.start);
                    let above = without_newline(&text[..start]);
                    let follows_blank = above.is_empty() || above.ends_with('\n');
                    lines.push(if follows_blank { above.len() } else { start }..self.line_end(header.start));
                }
                table.iter().for_each(|(_, item)| self.lines_of(item, lines));
            }
        }
    }

    fn line_end(&self, at: usize) -> usize {
        let text = self.document.raw();
        text[at..].find(['\r', '\n']).map_or(text.len(), |length| at + length)
    }

    fn is_inline(&self, path: &[Step]) -> bool {
        self.get(path).is_some_and(Item::is_value)
    }

    fn newline(&self) -> &'static str {
        if self.document.raw().contains("\r\n") { "\r\n" } else { "\n" }
    }

    fn splice(&mut self, path: &[Step], range: Option<Range<usize>>, with: &str) -> Result<(), String> {
        let text = self.document.raw();
        let around = range.and_then(|range| text.get(..range.start).zip(text.get(range.end..)));
        let (before, after) = around.ok_or_else(|| awkward(path))?;
        self.replace(path, format!("{before}{with}{after}"))
    }

    fn replace(&mut self, path: &[Step], text: String) -> Result<(), String> {
        self.document = Document::parse(text).map_err(|_| awkward(path))?;
        Ok(())
    }
}

fn steps<'a>(keys: &[&'a str]) -> Vec<Step<'a>> {
    keys.iter().copied().map(Step::Key).collect()
}

fn awkward(path: &[Step]) -> String {
    let keys = path.iter().filter_map(|step| if let Step::Key(key) = step { Some(*key) } else { None });
    let name = keys.collect::<Vec<_>>().join(".");
    format!("cannot edit `{name}` as it is written; write it with [table] headers, then run setup again")
}

fn without_newline(text: &str) -> &str {
    text.strip_suffix("\r\n").or_else(|| text.strip_suffix('\n')).unwrap_or(text)
}

fn bare(value: &Value) -> String {
    value.clone().decorated("", "").to_string()
}

fn element_ends(container: &Item) -> Vec<usize> {
    let values: Vec<&Value> = match container.as_value() {
        Some(Value::Array(array)) => array.iter().collect(),
        Some(Value::InlineTable(table)) => table.get_values().into_iter().map(|(_, value)| value).collect(),
        _ => Vec::new(),
    };
    values.into_iter().filter_map(|value| Some(value.span()?.end)).collect()
}

/// Compares the kinds of value that lookout writes, however they are quoted and spaced.
fn same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::String(one), Value::String(other)) => one.value() == other.value(),
        (Value::Integer(one), Value::Integer(other)) => one.value() == other.value(),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| same(one, other))
        }
        _ => false,
    }
}

/// A table, or an array of tables, as lines under headers.
fn section(name: &str, value: &Value) -> Vec<String> {
    let (header, tables) = match value {
        Value::Array(array) => (format!("[[{name}]]"), array.iter().filter_map(Value::as_inline_table).collect()),
        _ => (format!("[{name}]"), Vec::from_iter(value.as_inline_table())),
    };
    let holds_tables = |value: &Value| value.as_array().is_some_and(|array| array.iter().any(Value::is_inline_table));
    let mut lines = Vec::new();
    for table in tables {
        let (nested, plain): (Vec<_>, Vec<_>) = table.iter().partition(|(_, value)| holds_tables(value));
        lines.push(header.clone());
        lines.extend(plain.into_iter().map(|(key, value)| format!("{key} = {}", bare(value))));
        lines.extend(nested.into_iter().flat_map(|(key, value)| section(&format!("{name}.{key}"), value)));
    }
    lines
}
