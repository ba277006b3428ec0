//! Draws the board. Nothing is told by colour alone.

use lookout_core::{Status, text, units};
use lookout_protocol::view::{GoalView, TurnView};
use lookout_ui::{page, results::Plotted};
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Color, Style, Stylize},
    text::{Line, Span},
    widgets::{Block, Borders, Paragraph, Row, Table, Wrap},
};

use super::Board;

const BAR_CELLS: usize = 8;
const STRIP_TURNS: usize = 10;
const CHART_TURNS: usize = 30;
const MAX_TEXT_BYTES: usize = 400;
const KEYS: &str = "↑↓ select   p pause   r resume   c clear   q quit";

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

pub(super) fn board(frame: &mut Frame<'_>, board: &mut Board) {
    let rows = (board.goals.len() as u16 + 1).min(frame.area().height / 2);
    let heights = [Constraint::Length(1), Constraint::Length(rows), Constraint::Fill(1), Constraint::Length(1)];
    let [head, list, detail, foot] = Layout::vertical(heights).areas(frame.area());
    let count = |wanted: fn(Status) -> bool| board.goals.iter().filter(|goal| wanted(goal.status)).count();
    let summary = match board.service_is_away {
        true => "  the service is not running; this is how things last stood".into(),
        false => format!(
            "  {} open, {} met, {} ended otherwise",
            count(Status::is_open),
            count(|status| status == Status::Met),
            count(|status| !status.is_open() && status != Status::Met)
        ),
    };
    frame.render_widget(Line::from(vec!["lookout".bold(), summary.into()]), head);
    let widths = [5, 14, 8, 6, BAR_CELLS as u16 + 7, STRIP_TURNS as u16]
        .map(Constraint::Length)
        .into_iter()
        .chain([Constraint::Fill(1)]);
    let heads = Row::new(["GOAL", "AGENT", "STATUS", "TURNS", "FULLEST BUDGET", "CHECKS", "DONE WHEN"]).dim();
    let table = Table::new(board.goals.iter().map(row), widths)
        .header(heads)
        .highlight_symbol("> ")
        .row_highlight_style(Style::new().bold());
    frame.render_stateful_widget(table, list, &mut board.table);
    match board.goals.get(board.position()) {
        Some(goal) => selected(frame, detail, goal, &board.output),
        None => frame.render_widget("No goals yet. Set one with `lookout set`.", detail),
    }
    let question = board.clearing.map(|id| format!("Clear {id} for good? y clears it, and any other key keeps it."));
    let notice = question.or(board.notice.as_deref().map(safe));
    frame.render_widget(
        notice.map_or(Line::from(KEYS).dim(), |notice| Line::styled(notice, coloured(Color::Yellow))),
        foot,
    );
}

fn row(goal: &GoalView) -> Row<'static> {
    let agent = goal.name.as_deref().or(goal.agent.as_ref().map(lookout_core::AgentId::as_str)).unwrap_or("(upcoming)");
    let flag = if goal.warnings.is_empty() { "" } else { "!" };
    Row::new([
        Line::from(goal.id.to_string()),
        Line::from(safe(agent)),
        Line::styled(format!("{}{flag}", goal.status), of_status(goal.status)),
        Line::from(format!("{}/{}", goal.budget_used.turns, goal.limits.max_turns)),
        bar(goal),
        strip(goal),
        Line::from(safe(&goal.done_when)),
    ])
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

fn selected(frame: &mut Frame<'_>, area: Rect, goal: &GoalView, output: &str) {
    let block = Block::new().borders(Borders::TOP).title(format!(" {}: {} ", goal.id, safe(&goal.done_when)));
    let mut lines = vec![
        Line::from(vec![
            Span::styled(goal.status.to_string(), of_status(goal.status)),
            format!(": {}", safe(&goal.reason)).into(),
        ]),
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
    let block =
        Block::new().borders(Borders::TOP).border_style(Style::new().dim()).title(format!(" check output{took} "));
    let output: Vec<&str> = output.lines().collect();
    let shown = output[output.len().saturating_sub(block.inner(log).height.into())..].join("\n");
    frame.render_widget(Paragraph::new(shown).block(block), log);
}
