//! Draws the pipelines as columns of cards, which are as large as the screen allows.

use fanpipe_report::Kind;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::canvas::Canvas;
use super::card::{self, Card};
use super::wires::{GAP, Wires};
use crate::board::Board;
use crate::layout::{Layout, Pipeline};
use crate::tool::{State, Tool};

const MIN_CARD_WIDTH: usize = 18;
const MAX_CARD_WIDTH: usize = 36;

pub struct Diagram<'a> {
    board: &'a Board,
    layout: &'a Layout,
    columns: usize,
    card_width: usize,
    card_height: usize,
    /// Whether the whole height fits.
    fits: bool,
}

impl<'a> Diagram<'a> {
    pub fn new(board: &'a Board, layout: &'a Layout, room: Size) -> Self {
        let columns =
            layout.pipelines.iter().map(|pipeline| pipeline.columns.len()).max().unwrap_or(1);
        let card_width = ((usize::from(room.width) + GAP) / columns).saturating_sub(GAP);
        let card_width = card_width.clamp(MIN_CARD_WIDTH, MAX_CARD_WIDTH);
        let mut diagram =
            Self { board, layout, columns, card_width, card_height: card::MAX_HEIGHT, fits: true };
        while diagram.height() > room.height.into() && diagram.card_height > 1 {
            diagram.card_height -= 1;
        }
        diagram.fits = diagram.height() <= room.height.into();
        diagram
    }

    pub fn size(&self) -> Size {
        let limited = |length: usize| length.try_into().unwrap_or(u16::MAX);
        Size::new(limited(self.left_of(self.columns) - GAP), limited(self.height()))
    }

    /// Draws the diagram, and clamps `scroll` to its size. Returns whether part of it is off the
    /// screen.
    pub fn draw(&self, window: Rect, scroll: &mut Position, buffer: &mut Buffer) -> bool {
        let hidden = Position::new(
            self.size().width.saturating_sub(window.width),
            self.size().height.saturating_sub(window.height),
        );
        *scroll = Position::new(scroll.x.min(hidden.x), scroll.y.min(hidden.y));
        let mut canvas = Canvas { buffer, window, scroll: *scroll };

        let tools = self.board.tools();
        let (mut corners, mut top) = (vec![(0, 0); tools.len()], 0);
        for pipeline in &self.layout.pipelines {
            for (column, members) in pipeline.columns.iter().enumerate() {
                let x = self.left_of(column);
                canvas.write(x, top, &self.heading(pipeline, members), self.card_width + GAP - 1);
                // Short columns are centred only if everything fits. Otherwise they could be off
                // the screen.
                let spare = if self.fits { rows_of(pipeline) - members.len() } else { 0 };
                let first = top + 1 + spare * self.card_height / 2;
                for (row, &tool) in members.iter().enumerate() {
                    corners[tool] = (x, first + row * self.card_height);
                }
            }
            top += self.height_of(pipeline);
        }

        Wires::between(&corners, &self.layout.feeds, self.card_width, canvas.visible_rows())
            .draw(&mut canvas);
        let shares = self.layout.shares(tools);
        let consumers = tools.iter().filter(|tool| tool.report.kind == Kind::Consumer);
        let longest_number = consumers.map(|tool| tool.tag.len()).max().unwrap_or(0);
        for ((tool, (x, y)), share) in tools.iter().zip(corners).zip(shares) {
            let has_faded = self.board.has_faded(tool);
            let tag_width = if tool.report.kind == Kind::Consumer { longest_number } else { 0 };
            let card = Card { tool, share, has_faded, width: self.card_width, tag_width };
            for (row, line) in card.lines(self.card_height).iter().enumerate() {
                canvas.write(x, y + row, line, self.card_width);
            }
        }
        hidden != Position::ORIGIN
    }

    /// The heading of a column, such as "4 consumers, 3 busy".
    fn heading(&self, pipeline: &Pipeline, members: &[usize]) -> Line<'static> {
        let tools = self.board.tools();
        let Some(&first) = members.first() else { return Line::default() };
        let kind = tools[first].report.kind;
        let alive: Vec<_> =
            members.iter().map(|&tool| &tools[tool]).filter(|tool| tool.is_alive()).collect();
        let is_mixed = members.iter().any(|&tool| tools[tool].report.kind != kind);
        let noun = if is_mixed { "tool" } else { kind.name() };
        let programs: usize = alive.iter().map(|tool| tool.program_count()).sum();
        let mut heading = format!("{programs} {noun}{}", if programs == 1 { "" } else { "s" });
        let count = |wanted: fn(&Tool) -> bool| {
            members.iter().filter(|&&tool| wanted(&tools[tool])).count()
        };
        // If the diagram scrolls, the card with a problem may be off the screen, so the heading
        // names the problem too.
        let troubles = [
            (count(|tool| tool.state == State::Died), "died"),
            (count(|tool| tool.state == State::Silent), "silent"),
            (count(|tool| tool.failed() > 0), "failing"),
        ];
        if let Some((count, word)) = troubles.iter().find(|(count, _)| !self.fits && *count > 0) {
            return Line::from(format!("{heading}, {count} {word}")).red().bold().underlined();
        }
        if pipeline.members().next() == Some(first) {
            heading = format!("{}: {heading}", card::sanitize(&pipeline.modes(tools)));
        } else if kind == Kind::Consumer && self.card_height < 3 {
            heading +=
                &format!(", {} busy", alive.iter().filter(|tool| tool.report.figures.busy).count());
        }
        Line::from(heading).underlined()
    }

    fn left_of(&self, column: usize) -> usize {
        column * (self.card_width + GAP)
    }

    fn height_of(&self, pipeline: &Pipeline) -> usize {
        1 + rows_of(pipeline) * self.card_height + usize::from(self.card_height < card::MAX_HEIGHT)
    }

    fn height(&self) -> usize {
        self.layout.pipelines.iter().map(|pipeline| self.height_of(pipeline)).sum()
    }
}

fn rows_of(pipeline: &Pipeline) -> usize {
    pipeline.columns.iter().map(Vec::len).max().unwrap_or(0)
}
