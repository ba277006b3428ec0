//! Draws the board. Nothing is told by colour alone.

use lookout_core::{Status, text, units};
use lookout_protocol::{
    Error,
    view::{GoalView, TurnView},
};
use lookout_ui::{page, results::Plotted, style::cut};
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Color, Style, Stylize},
    text::{Line, Span},
    widgets::{Block, Borders, Paragraph, Row, Table, TableState, Wrap},
};

use super::{Board, Mode, detail::Detail, keys};

const BAR_CELLS: usize = 8;
const STRIP_TURNS: usize = 10;
const CHART_TURNS: usize = 30;
const MAX_TEXT_BYTES: usize = 400;
const STATUS_CELLS: usize = 8;
/// The bar, and the name of its budget.
const BUDGET_CELLS: usize = BAR_CELLS + 7;
/// One between any two columns.
const GAPS: usize = 7;
/// With less room than this for it and the goal's text, the folder is shown only for the selected goal.
const ROOM_FOR_FOLDER: usize = 40;
const SELECTION_MARK: &str = "> ";

fn safe(text: &str) -> String {
    text::one_line(text, MAX_TEXT_BYTES)
}

fn coloured(colour: Color) -> Style {
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        Style::new()
    } else {
        Style::new().fg(colour)
    }
}

fn of_status(status: Status) -> Style {
    match status {
        Status::Met => coloured(Color::Green),
        Status::Active => coloured(Color::Cyan),
        Status::Waiting | Status::Paused => coloured(Color::Yellow),
        Status::Cleared => Style::new().dim(),
        Status::Blocked | Status::Stuck | Status::Limited | Status::Broken => coloured(Color::Red),
    }
}

/// The list takes half of the screen, with its heading.
pub(super) fn rows_per_page(height: u16) -> usize {
    usize::from(height / 2).saturating_sub(1).max(1)
}

pub(super) fn board(frame: &mut Frame<'_>, board: &Board) {
    let rows = board.overview.order.len().min(board.rows_per_page) as u16 + 1;
    let heights = [Constraint::Length(1), Constraint::Length(rows), Constraint::Fill(1), Constraint::Length(1)];
    let [head, list, detail, foot] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(Line::from(vec!["lookout  ".bold(), summary(board).into()]), head);
    if board.mode == Mode::ShowingHelp {
        return frame.render_widget(Paragraph::new(keys::HELP), list.union(foot));
    }
    goal_list(frame, list, board);
    match board.selected_goal() {
        Some(goal) => selected(frame, detail, goal, &board.detail),
        None if board.filter.is_empty() => frame.render_widget("No goals yet. Set one with `lookout set`.", detail),
        None => frame.render_widget("No goal on the board fits the filter. Esc drops it.", detail),
    }
    frame.render_widget(footer(board), foot);
}

/// The counts of all goals in the store, whatever the board has room for.
fn summary(board: &Board) -> String {
    match &board.trouble {
        Some(Error::Unavailable(_)) => return "the service is not running; this is how things last stood".into(),
        Some(error) => return safe(&error.to_string()),
        None => {}
    }
    let counts = &board.overview.counts;
    let open: u32 = counts.iter().filter(|(status, _)| status.is_open()).map(|(_, goals)| goals).sum();
    let mut parts = vec![format!("{open} open")];
    for ending in Status::ALL.into_iter().filter(|status| !status.is_open()) {
        let counted = counts.iter().find(|(status, goals)| *status == ending && *goals > 0);
        parts.extend(counted.map(|(_, goals)| format!("{goals} {ending}")));
    }
    match board.overview.needing_person {
        0 => parts.join(", "),
        1 => format!("1 needs you; {}", parts.join(", ")),
        urgent => format!("{urgent} need you; {}", parts.join(", ")),
    }
}

fn footer(board: &Board) -> Line<'static> {
    let rows = board.overview.order.len();
    let place = format!("{}/{rows}", rows.min(board.position() + 1));
    let message = match (board.mode, &board.notice) {
        (Mode::Clearing(id), _) => format!("Clear {id} for good? y clears it, and any other key keeps it."),
        (Mode::TypingFilter, _) => format!("Filter: {}_   Enter keeps it, Esc drops it", safe(&board.filter)),
        (_, Some(notice)) => safe(notice),
        _ if !board.filter.is_empty() => {
            format!("{place} with \"{}\"; Esc drops the filter  ? help", safe(&board.filter))
        }
        _ => return Line::from(format!("{place}  {}", keys::IN_BRIEF)).dim(),
    };
    Line::styled(message, coloured(Color::Yellow))
}

fn agent_name(goal: &GoalView) -> String {
    safe(page::agent_in_brief(goal).unwrap_or("(upcoming)"))
}

fn turns(goal: &GoalView) -> String {
    format!("{}/{}", goal.budget_used.turns, goal.limits.max_turns)
}

fn folder(goal: &GoalView) -> String {
    safe(goal.folder.as_deref().unwrap_or("-"))
}

/// The agent, the folder and the goal's text share what room the other columns leave.
fn goal_list(frame: &mut Frame<'_>, area: Rect, board: &Board) {
    let goals = &board.overview.goals;
    let widest = |head: &str, text: fn(&GoalView) -> String| {
        goals.iter().map(|goal| Line::from(text(goal)).width()).fold(head.len(), usize::max)
    };
    let (id, turns_width) = (widest("GOAL", |goal| format!("{} *", goal.id)), widest("TURNS", turns));
    let fixed = SELECTION_MARK.len() + id + STATUS_CELLS + turns_width + BUDGET_CELLS + STRIP_TURNS + GAPS;
    let spare = usize::from(area.width).saturating_sub(fixed);
    let agent = widest("AGENT", agent_name).min(spare / 2);
    let place = if spare - agent < ROOM_FOR_FOLDER { 0 } else { widest("FOLDER", folder).min((spare - agent) / 2) };
    let widths = [id, agent, STATUS_CELLS, turns_width, BUDGET_CELLS, STRIP_TURNS, place];
    let widths = widths.map(|width| Constraint::Length(width as u16)).into_iter().chain([Constraint::Fill(1)]);

    let row = |(index, goal): (usize, &GoalView)| {
        let urgent = if board.first_row + index < board.overview.needing_person { " *" } else { "" };
        let warned = if goal.warnings.is_empty() { "" } else { "!" };
        Row::new([
            Line::from(format!("{}{urgent}", goal.id)),
            Line::from(cut(&agent_name(goal), agent)),
            Line::styled(format!("{}{warned}", goal.status), of_status(goal.status)),
            Line::from(turns(goal)),
            bar(goal),
            strip(goal),
            Line::from(cut(&folder(goal), place)),
            Line::from(safe(&goal.done_when)),
        ])
    };
    let heads = Row::new(["GOAL", "AGENT", "STATUS", "TURNS", "FULLEST BUDGET", "CHECKS", "FOLDER", "DONE WHEN"]).dim();
    let table = Table::new(goals.iter().enumerate().map(row), widths)
        .header(heads)
        .highlight_symbol(SELECTION_MARK)
        .row_highlight_style(Style::new().bold());
    let selected = goals.iter().position(|goal| Some(goal.id) == board.selected);
    frame.render_stateful_widget(table, area, &mut TableState::new().with_selected(selected));
}

/// The failing tests or the score over the latest turns, and their latest value. Without those, how each check ended.
fn strip(goal: &GoalView) -> Line<'static> {
    if let Some(plotted) = Plotted::of(goal) {
        let last = plotted.text(goal.last).map(|value| format!(" {value}")).filter(|text| text.len() < STRIP_TURNS - 2);
        let last = last.unwrap_or_default();
        let chart = Span::styled(plotted.chart(goal, STRIP_TURNS - last.len()), coloured(Color::Cyan));
        return Line::from(vec![chart, last.into()]);
    }
    let turns = goal.turn_log.as_deref().unwrap_or_default();
    turns[turns.len().saturating_sub(STRIP_TURNS)..].iter().map(|turn| mark(turn, goal)).collect()
}

/// The budget that is nearest to being spent.
fn bar(goal: &GoalView) -> Line<'static> {
    let (used, limits) = (&goal.budget_used, &goal.limits);
    let shares = [
        ("turns", Some(used.turns as f64 / limits.max_turns as f64)),
        ("time", Some(used.working.div_duration_f64(limits.max_time))),
        ("tokens", limits.max_tokens.map(|max| used.tokens.0 as f64 / max.0 as f64)),
        ("cost", limits.max_cost_usd.map(|max| used.cost_usd.unwrap_or(0.0) / max)),
    ];
    let (name, share) = shares
        .into_iter()
        .filter_map(|(name, share)| Some((name, share?)))
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .unwrap_or_default();
    let filled = ((share * BAR_CELLS as f64).round() as usize).min(BAR_CELLS);
    let colour = if share >= 0.8 { Color::Red } else { Color::Cyan };
    Line::from(vec![
        Span::styled("█".repeat(filled), coloured(colour)),
        "░".repeat(BAR_CELLS - filled).dim(),
        format!(" {name}").into(),
    ])
}

fn mark(turn: &TurnView, goal: &GoalView) -> Span<'static> {
    match turn.check.as_ref().map(|check| check.exit_code) {
        None => "·".dim(),
        Some(Some(0)) => Span::styled("✓", coloured(Color::Green)),
        Some(code) if code == Some(goal.limits.pending_exit.into()) => Span::styled("~", coloured(Color::Yellow)),
        Some(_) => Span::styled("✗", coloured(Color::Red)),
    }
}

fn selected(frame: &mut Frame<'_>, area: Rect, goal: &GoalView, detail: &Detail) {
    let block = Block::new().borders(Borders::TOP).title(format!(" {}: {} ", goal.id, safe(&goal.done_when)));
    let mut lines = vec![
        Line::from(vec![
            Span::styled(goal.status.to_string(), of_status(goal.status)),
            format!(": {}", safe(&goal.reason)).into(),
        ]),
        Line::from(format!("{} in {}", agent_name(goal), folder(goal))),
        Line::from(page::used(goal)),
    ];
    if let Some(plotted) = Plotted::of(goal) {
        let label = plotted.label().to_lowercase();
        lines.push(Line::from(format!("{label}: {} {}", plotted.chart(goal, CHART_TURNS), plotted.course(goal))));
    }
    lines.extend(
        goal.warnings
            .iter()
            .map(|warning| Line::styled(format!("warning: {}", safe(warning)), coloured(Color::Yellow))),
    );
    lines.extend(goal.note.as_ref().map(|note| Line::from(format!("note: {}", safe(note)))));
    let height: usize = lines.iter().map(|line| line.width().div_ceil(area.width.max(1).into())).sum();
    let [facts, log] = Layout::vertical([Constraint::Max(height as u16 + 1), Constraint::Fill(1)]).areas(area);
    frame.render_widget(Paragraph::new(lines).wrap(Wrap { trim: true }).block(block), facts);
    let took =
        goal.last_check.as_ref().map(|check| format!(", last run {}", units::duration(check.took))).unwrap_or_default();
    let title = if detail.shows_diff {
        " diff from the start (J and K scroll) ".into()
    } else {
        format!(" check output{took} ")
    };
    let block = Block::new().borders(Borders::TOP).border_style(Style::new().dim()).title(title);
    let styled = |line: &str| match line.chars().next() {
        Some('+') if detail.shows_diff => Line::styled(line.to_owned(), coloured(Color::Green)),
        Some('-') if detail.shows_diff => Line::styled(line.to_owned(), coloured(Color::Red)),
        _ => Line::from(line.to_owned()),
    };
    let lines: Vec<Line<'_>> = detail.visible(block.inner(log).height.into()).into_iter().map(styled).collect();
    frame.render_widget(Paragraph::new(lines).block(block), log);
}
