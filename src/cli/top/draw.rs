//! How `seat top` looks.

use std::collections::VecDeque;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Cell, Paragraph, Row, Table, TableState};

use super::board::{Board, History, Place, SAMPLES, has_hit_a_limit, needs_a_person};
use crate::cli::output;
use crate::model::{Activity, Bytes, Gauge, Seat, State, printable, word};

const KEYS: &str = "↑↓ choose   enter attach   p pause or resume   s stop   q quit";
/// From this width on, memory has a sparkline too, and the last column has room for itself.
const WIDE: u16 = 120;

fn coloured(colour: Color) -> Style {
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        Style::new()
    } else {
        Style::new().fg(colour)
    }
}

fn sparkline(samples: &VecDeque<u64>, least_top: u64, width: usize) -> String {
    let top = samples.iter().copied().fold(least_top, u64::max);
    let bars =
        samples.iter().skip(samples.len().saturating_sub(width)).map(|sample| (sample * 7).div_ceil(top) as usize);
    format!("{:>width$}", bars.map(|height| ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][height]).collect::<String>())
}

/// Such as `1.2G/8G`, in red when that is nearly all.
fn against(used: Option<u64>, most: Option<u64>, show: fn(u64) -> String) -> Span<'static> {
    let is_near = used.zip(most).is_some_and(|(used, most)| Gauge { used, most }.is_nearly_full());
    let text = used
        .map_or("-".to_owned(), |used| show(used) + &most.map(|most| format!("/{}", show(most))).unwrap_or_default());
    Span::styled(text, if is_near { coloured(Color::Red).bold() } else { Style::new() })
}

fn size(bytes: u64) -> String {
    let unit = 1 << (bytes.max(1).ilog2() / 10 * 10);
    Bytes(if bytes < 10 * unit { bytes } else { bytes / unit * unit }).to_string()
}

fn summary(place: &Place) -> Line<'static> {
    let name = Span::from(format!("{}  ", place.host.as_ref().map_or("here".to_owned(), ToString::to_string))).bold();
    let health = match &place.health {
        None => return Line::from(vec![name, "connecting".into()]),
        Some(Err(error)) => {
            return Line::from(vec![
                name,
                Span::styled(format!("unreachable: {}", printable(&error.message)), coloured(Color::Red)),
            ]);
        }
        Some(Ok(health)) => health,
    };
    let count: fn(u64) -> String = |count| count.to_string();
    let mut spans = vec![name];
    for (label, gauge, show) in
        [("seats", Some(health.seats), count), ("mem", health.slice_memory, size), ("tasks", health.slice_tasks, count)]
    {
        spans.extend(gauge.into_iter().flat_map(|gauge| {
            [format!("{label} ").into(), against(Some(gauge.used), Some(gauge.most), show), "  ".into()]
        }));
    }
    spans.extend(health.draining.then(|| Span::styled("draining  ", coloured(Color::Yellow).bold())));
    spans.extend(
        (health.waiting > 0).then(|| Span::styled(format!("queue {}  ", health.waiting), coloured(Color::Yellow))),
    );
    let pressures = [("cpu", health.pressure.cpu), ("mem", health.pressure.memory), ("io", health.pressure.io)];
    let pressures: String =
        pressures.iter().filter_map(|(name, share)| Some(format!(" {name} {:.0}%", (*share)?))).collect();
    spans.extend((!pressures.is_empty()).then(|| format!("psi{pressures}").into()));
    Line::from(spans)
}

fn standing(seat: &Seat) -> Span<'static> {
    let (text, colour) = match (seat.state, seat.activity) {
        (State::Running, Activity::Blocked) => (word(seat.activity), Color::Red),
        (State::Running, _) if has_hit_a_limit(seat) => ("limit".to_owned(), Color::Red),
        (State::Running, Activity::Done) => (word(seat.activity), Color::Cyan),
        (State::Running, Activity::Working) => (word(seat.activity), Color::Green),
        (State::Running, activity) => (word(activity), Color::Reset),
        (state, _) => (word(state), Color::Yellow),
    };
    if needs_a_person(seat) {
        Span::styled(format!("! {text}"), coloured(colour).bold())
    } else {
        Span::styled(format!("  {text}"), coloured(colour))
    }
}

/// Why it waits, what it has said, or else what it is.
fn detail(seat: &Seat) -> String {
    let said = seat.waiting.as_ref().map(|waiting| waiting.reason.clone()).or_else(|| seat.message.clone());
    printable(&said.unwrap_or_else(|| output::command(&seat.command)))
}

fn row(seat: &Seat, history: Option<&History>, is_wide: bool) -> Row<'static> {
    let (usage, limits, name) = (&seat.usage, &seat.limits, output::name(seat));
    let (cpu, memory) = history.map(|history| (history.cpu.clone(), history.memory.clone())).unwrap_or_default();
    let spark = |text: String| Cell::from(Span::styled(text, coloured(Color::Blue)));
    let right = |span: Span<'static>| Cell::from(Line::from(span).right_aligned());
    let branch = seat.branch.as_deref().map(printable);
    let mut cells = vec![
        Cell::from(printable(name)),
        standing(seat).into(),
        right(against(cpu.back().copied(), limits.cpu_percent.map(u64::from), |percent| format!("{percent}%"))),
        spark(sparkline(&cpu, 100, if is_wide { SAMPLES } else { SAMPLES / 2 })),
        right(against(usage.memory_bytes, limits.memory_bytes, size)),
    ];
    cells.extend(is_wide.then(|| spark(sparkline(&memory, limits.memory_bytes.unwrap_or(1).max(1) / 4 + 1, SAMPLES))));
    cells.push(right(against(usage.tasks, limits.tasks.map(u64::from), |count| count.to_string())));
    cells.extend(is_wide.then(|| branch.clone().unwrap_or_default().into()));
    cells.push(branch.filter(|_| !is_wide && seat.waiting.is_none()).unwrap_or_else(|| detail(seat)).into());
    Row::new(cells)
}

fn table(frame: &mut Frame<'_>, area: Rect, board: &Board, rows: &[(usize, &Seat)]) {
    let (is_wide, chosen) = (area.width >= WIDE, board.position(rows));
    let longest = rows.iter().map(|(_, seat)| seat.handle.rfind('@').unwrap_or(0) as u16).max().unwrap_or(0);
    let (spark, name) = (if is_wide { SAMPLES } else { SAMPLES / 2 } as u16, longest.clamp(4, (area.width / 4).max(4)));
    let columns = [
        ("SEAT", name, true),
        ("  STATE", 10, true),
        ("      CPU", 9, true),
        ("", spark, true),
        ("   MEMORY", 9, true),
        ("", spark, is_wide),
        ("    TASKS", 9, true),
        ("BRANCH", 22, is_wide),
    ];
    let (mut titles, mut widths): (Vec<_>, Vec<_>) = columns
        .into_iter()
        .filter(|column| column.2)
        .map(|(title, width, _)| (title, Constraint::Length(width)))
        .unzip();
    titles.push(if is_wide { "DOING" } else { "BRANCH OR DOING" });
    widths.push(Constraint::Fill(1));
    // Only what shows is built, so that a long queue costs little.
    let room = usize::from(area.height.saturating_sub(1)).max(1);
    let first = chosen.map_or(0, |chosen| chosen / room * room);
    let shown = rows
        .iter()
        .skip(first)
        .take(room)
        .map(|&(index, seat)| row(seat, board.places[index].histories.get(&seat.handle), is_wide));
    // Only the name is marked: a sparkline in reverse would read as its opposite.
    let table = Table::new(shown, widths).header(Row::new(titles).bold()).cell_highlight_style(Style::new().reversed());
    frame.render_stateful_widget(
        table,
        area,
        &mut TableState::new().with_selected_cell(chosen.map(|chosen| (chosen - first, 0))),
    );
}

fn preview(frame: &mut Frame<'_>, area: Rect, board: &Board, seat: Option<&Seat>) {
    let Some(seat) = seat else {
        return frame
            .render_widget(Paragraph::new("no seat is running").block(Block::new().borders(Borders::TOP)), area);
    };
    let screen = board.screen.as_ref().filter(|(handle, _)| *handle == seat.handle).map_or(&[][..], |(_, lines)| lines);
    let used = &screen[..screen.iter().rposition(|line| !line.trim().is_empty()).map_or(0, |last| last + 1)];
    let last = used.iter().skip(used.len().saturating_sub(area.height.saturating_sub(1).into()));
    let lines: Vec<Line<'_>> = if let Some(waiting) = &seat.waiting {
        vec![printable(&output::waiting(waiting)).into()]
    } else {
        last.map(|line| printable(line).into()).collect()
    };
    let title =
        Line::from(vec![format!(" {} ", printable(&seat.handle)).bold(), format!("{:.100} ", detail(seat)).into()]);
    frame.render_widget(Paragraph::new(lines).block(Block::new().borders(Borders::TOP).title(title)), area);
}

pub fn draw(frame: &mut Frame<'_>, board: &Board) {
    let (rows, height) = (board.rows(), frame.area().height);
    let listed = (rows.len().min(1000) as u16 + 1).min(height * 3 / 5);
    let parts = [
        Constraint::Length(board.places.len() as u16),
        Constraint::Length(listed),
        Constraint::Fill(1),
        Constraint::Length(1),
    ];
    let [top, list, screen, bottom] = Layout::vertical(parts).areas(frame.area());
    frame.render_widget(Paragraph::new(board.places.iter().map(summary).collect::<Vec<_>>()), top);
    table(frame, list, board, &rows);
    preview(frame, screen, board, board.position(&rows).map(|at| rows[at].1));
    let place = board.position(&rows).map(|at| format!("   {}/{}", at + 1, rows.len())).unwrap_or_default();
    let footer = match (&board.doomed, &board.remark) {
        (Some(handle), _) => Span::styled(format!("stop {}? y/n", printable(handle)), coloured(Color::Red).bold()),
        (_, Some(remark)) => printable(remark).into(),
        _ => format!("{KEYS}{place}").dim(),
    };
    frame.render_widget(Line::from(footer), bottom);
}
