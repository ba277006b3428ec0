//! Colour and alignment. The colours are dropped on the way out unless that is a terminal which wants them.

use std::time::Duration;

use anstyle::{AnsiColor, Style};
use jiff::{Timestamp, tz::TimeZone};
use lookout_core::{Status, text, units};
use unicode_width::UnicodeWidthStr;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
const MAX_CELL_BYTES: usize = 400;
/// A column that is cut keeps at least this width, in which every status fits.
const MIN_CUT_WIDTH: usize = 8;
const GAP: &str = "  ";

/// Every text for a terminal goes through here or through [`cell`], and loses its own control codes.
pub fn paint(style: Style, text: impl ToString) -> String {
    format!("{style}{}{style:#}", text::printable(&text.to_string()))
}

pub fn of_status(status: Status) -> Style {
    match status {
        Status::Met => GOOD,
        Status::Active => AnsiColor::Cyan.on_default(),
        Status::Waiting | Status::Paused => CAUTION,
        Status::Cleared => FAINT,
        Status::Blocked | Status::Stuck | Status::Limited | Status::Broken => BAD,
    }
}

pub struct Cell(Style, String);

pub fn cell(style: Style, text: impl ToString) -> Cell {
    Cell(style, text::one_line(&text.to_string(), MAX_CELL_BYTES))
}

pub fn optional(text: Option<impl ToString>) -> Cell {
    text.map_or_else(|| cell(FAINT, "-"), |text| cell(PLAIN, text))
}

pub fn table<const N: usize>(heads: [&str; N], rows: impl Iterator<Item = [Cell; N]>) -> String {
    table_within(usize::MAX, heads, rows)
}

/// A table whose widest columns are cut until it fits. The first column is never cut, because people type it again.
pub fn table_within<const N: usize>(room: usize, heads: [&str; N], rows: impl Iterator<Item = [Cell; N]>) -> String {
    let rows: Vec<[Cell; N]> = std::iter::once(heads.map(|head| cell(FAINT, head))).chain(rows).collect();
    let mut widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].1.width()).max().unwrap_or(0));
    while widths.iter().sum::<usize>() + GAP.len() * (N - 1) > room {
        let Some(widest) = widths[1..].iter_mut().max().filter(|width| **width > MIN_CUT_WIDTH) else { break };
        *widest -= 1;
    }
    let line = |row: &[Cell; N]| {
        let padded = |(Cell(style, text), width): (&Cell, usize)| {
            let text = cut(text, width);
            paint(*style, &text) + &" ".repeat(width.saturating_sub(text.width()))
        };
        row.iter().zip(widths).map(padded).collect::<Vec<_>>().join(GAP).trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// A line in at most `width` columns of a terminal. A path keeps its end, and any other text its start.
pub fn cut(line: &str, width: usize) -> String {
    if line.width() <= width {
        return line.into();
    }
    let is_path = line.starts_with('/');
    let mut kept = line;
    while !kept.is_empty() && kept.width() >= width {
        let mut chars = kept.chars();
        if is_path {
            chars.next();
        } else {
            chars.next_back();
        }
        kept = chars.as_str();
    }
    if is_path { format!("…{kept}") } else { format!("{kept}…") }
}

/// A labelled value, whose further lines stand under its first.
pub fn field(label: &str, style: Style, value: impl ToString) -> String {
    const LABEL_WIDTH: usize = 9;
    let value = value.to_string().replace('\n', &format!("\n{}", " ".repeat(LABEL_WIDTH + 3)));
    format!("  {} {}\n", paint(FAINT, format!("{label:LABEL_WIDTH$}")), paint(style, value))
}

pub fn local(at: Timestamp, format: &str) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}

/// `5m ago`, `in 2h`.
pub fn relative(at: Timestamp) -> String {
    let now = Timestamp::now();
    let seconds = at.duration_since(now).as_secs().unsigned_abs();
    let gap = units::duration(Duration::from_secs(if seconds < 60 { seconds } else { seconds / 60 * 60 }));
    if at > now { format!("in {gap}") } else { format!("{gap} ago") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_fits_by_cutting_its_widest_columns_and_never_its_first() {
        let row = ["codex:0190aaaa-bbbb", "met", &"修".repeat(30), "/home/ann/projects/shop"].map(|it| cell(PLAIN, it));
        let table = table_within(50, ["A", "B", "C", "D"], [row].into_iter());
        let table = anstream::adapter::strip_str(&table).to_string();
        assert_eq!(table.lines().last(), Some("codex:0190aaaa-bbbb  met  修修修修修…  …jects/shop"));
    }
}
