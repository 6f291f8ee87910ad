//! Draws the screen: a title, the diagram, the strips, a few lines of notes, and the keys. A strip
//! is a row of tags that shows which tool sent or received each of the latest messages.

mod canvas;
mod card;
mod diagram;
#[cfg(test)]
mod tests;
mod wires;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout as Split, Position, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Paragraph, Widget, Wrap};

use crate::board::Board;
use crate::jobs;
use crate::layout::Layout;
use crate::tool::{State, Tool};
use canvas::Canvas;
use diagram::Diagram;

const MAX_STRIPS: usize = 3;

/// This is enough for ten columns of cards. Without a limit, the buffer for a long chain of tools
/// would take gigabytes.
const MAX_TEXT_WIDTH: u16 = 240;

const NO_TOOLS_HELP: &str = "No fanpipe tool is running yet. Start these in other terminals:

    fanpipe-device
    fanpipe-consumer
    fanpipe-producer --counter -i 350ms

Or let `fanpipe demo` do it.";

/// The text that is shown around the diagram.
#[derive(Clone, Debug)]
pub struct Caption {
    pub title: String,
    /// The text under the diagram. If it is `None`, the advice of a waiting tool is shown there.
    pub explanation: Option<String>,
    /// A status line under the explanation.
    pub aside: Option<String>,
    /// Each key and its label, for the bottom line.
    pub keys: &'static [(&'static str, &'static str)],
}

impl Default for Caption {
    fn default() -> Self {
        Self { title: "fanpipe top".into(), explanation: None, aside: None, keys: &[("q", "quit")] }
    }
}

pub fn draw(board: &Board, caption: &Caption, scroll: &mut Position, buffer: &mut Buffer) {
    let (tools, area) = (board.tools(), buffer.area);
    let layout = Layout::of(tools);
    let strips = strips(tools, &layout, area.width);
    let rows = [
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(strips.len().max(1) as u16),
        Constraint::Length(2),
        Constraint::Length(caption.aside.is_some().into()),
        Constraint::Length(1),
    ];
    let [title, middle, strip_area, notes, aside, keys] = Split::vertical(rows).areas(area);

    let diagram = Diagram::new(board, &layout, middle.as_size());
    let is_cut = diagram.draw(middle, scroll, buffer);
    if tools.is_empty() && caption.explanation.is_none() {
        Paragraph::new(format!("\n{NO_TOOLS_HELP}")).render(middle, buffer);
    }
    Line::from(caption.title.as_str()).bold().render(title, buffer);
    Text::from(strips).render(strip_area, buffer);
    let note = caption.explanation.clone().map(|text| Line::from(text).bold());
    let note = note.or_else(|| advice(tools)).or_else(|| legend(tools)).unwrap_or_default();
    Paragraph::new(note).wrap(Wrap { trim: true }).render(notes, buffer);
    let status = caption.aside.as_deref().unwrap_or_default();
    Line::from(card::truncate(status, area.width.into())).render(aside, buffer);
    key_line(caption.keys).render(keys, buffer);
    if is_cut {
        scroll_hint().render(title, buffer);
    }
}

/// Draws the list of running jobs, in place of the diagram.
pub fn draw_jobs(board: &Board, scroll: &mut Position, buffer: &mut Buffer) {
    let rows =
        [Constraint::Length(2), Constraint::Fill(1), Constraint::Length(1), Constraint::Length(1)];
    let [title, window, note, keys] = Split::vertical(rows).areas(buffer.area);
    Line::from("fanpipe top: running jobs, longest first").bold().render(title, buffer);
    Line::from(jobs::note(board).unwrap_or_default()).render(note, buffer);
    key_line(&[("j", "tools"), ("q", "quit")]).render(keys, buffer);

    let list = Text::from_iter(jobs::lines(board));
    let hidden =
        |size: usize, shown: u16| u16::try_from(size).unwrap_or(u16::MAX).saturating_sub(shown);
    let most =
        Position::new(hidden(list.width(), window.width), hidden(list.height(), window.height));
    *scroll = Position::new(scroll.x.min(most.x), scroll.y.min(most.y));
    if most != Position::ORIGIN {
        scroll_hint().render(title, buffer);
    }
    let mut canvas = Canvas { buffer, window, scroll: *scroll };
    list.iter().enumerate().for_each(|(y, line)| canvas.write(0, y, line, usize::MAX));
}

fn key_line(keys: &[(&'static str, &'static str)]) -> Line<'static> {
    Line::from_iter(keys.iter().flat_map(|&(key, effect)| {
        [Span::from(key).bold().reversed(), Span::from(format!(" {effect}  "))]
    }))
}

fn scroll_hint() -> Line<'static> {
    Line::from(" arrow keys show more ").reversed().right_aligned()
}

/// Renders all tools as plain text, for a file or a pipe.
pub fn as_text(board: &Board) -> String {
    let (tools, width) = (board.tools(), 80);
    if tools.is_empty() {
        return NO_TOOLS_HELP.into();
    }
    let layout = Layout::of(tools);
    let diagram = Diagram::new(board, &layout, (width, u16::MAX).into());
    let mut buffer = Buffer::empty(Rect::new(
        0,
        0,
        diagram.size().width.min(MAX_TEXT_WIDTH),
        diagram.size().height,
    ));
    diagram.draw(buffer.area, &mut Position::default(), &mut buffer);
    let strips = strips(tools, &layout, width);
    let strips = strips.iter().map(|line| line.to_string());
    lines_of(&buffer).chain(strips).collect::<Vec<_>>().join("\n").trim_end().into()
}

pub fn remove_colour(buffer: &mut Buffer) {
    for cell in &mut buffer.content {
        cell.set_fg(Color::Reset).set_bg(Color::Reset);
    }
}

fn lines_of(buffer: &Buffer) -> impl Iterator<Item = String> {
    let rows = buffer.content.chunks(buffer.area.width.max(1).into());
    rows.map(|row| {
        let mut line = String::new();
        let mut cells = row.iter();
        while let Some(cell) = cells.next() {
            line += cell.symbol();
            if Span::raw(cell.symbol()).width() > 1 {
                cells.next();
            }
        }
        line.trim_end().into()
    })
}

/// Builds the strips. Each has a tag for each of the latest messages, with the newest on the right.
fn strips(tools: &[Tool], layout: &Layout, width: u16) -> Vec<Line<'static>> {
    let longest = layout.pipelines.iter().map(|pipeline| pipeline.modes(tools).len()).max();
    let mode_width = longest.unwrap_or(0).clamp("reliable".len(), "auto+plain+reliable".len());
    let mut strips = Vec::new();
    for pipeline in &layout.pipelines {
        let mode = if layout.pipelines.len() > 1 {
            format!("{:<mode_width$.mode_width$} ", card::sanitize(&pipeline.modes(tools)))
        } else {
            String::new()
        };
        let (senders, receivers) =
            (pipeline.latest_senders(tools), pipeline.latest_receivers(tools));
        let is_redundant =
            !senders.is_empty() && pipeline.columns.last().is_some_and(|last| last.len() == 1);
        let receivers = if is_redundant { Vec::new() } else { receivers };
        for (label, latest) in [("latest came from ", senders), ("latest taken by  ", receivers)] {
            let mut spans = vec![Span::from(format!("{mode}{label}"))];
            let mut room = usize::from(width).saturating_sub(spans[0].width());
            for tag in latest.iter().rev().map(|&tool| card::tag(&tools[tool])) {
                let Some(left) = room.checked_sub(tag.width()) else { break };
                room = left;
                spans.insert(1, tag);
            }
            strips.extend((spans.len() > 1).then(|| Line::from(spans)));
        }
    }
    strips.truncate(MAX_STRIPS);
    strips
}

/// The advice of the first running tool that is waiting for something.
fn advice(tools: &[Tool]) -> Option<Line<'static>> {
    tools.iter().filter(|tool| tool.state == State::Running).find_map(|tool| {
        let advice = card::sanitize(tool.report.figures.advice.as_ref()?);
        Some(
            Line::from(format!("{} {}: {advice}", tool.tag, card::sanitize(&tool.name()))).yellow(),
        )
    })
}

/// Explains the stand-ins, whose cards may be too small to do so, or off the screen.
fn legend(tools: &[Tool]) -> Option<Line<'static>> {
    let peers = match tools.iter().filter(|tool| tool.is_stand_in).map(Tool::program_count).sum() {
        0_usize => return None,
        1 => "1 peer that does".into(),
        count => format!("{count} peers that do"),
    };
    Some(format!("? stands for {peers} not report; the figures there are estimates").into())
}
