//! A window onto a picture that may be larger than the screen.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::Line;

pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub window: Rect,
    /// The point of the picture that is in the window's top left corner.
    pub scroll: Position,
}

impl Canvas<'_> {
    pub fn visible_rows(&self) -> Range<usize> {
        self.scroll.y.into()..usize::from(self.scroll.y) + usize::from(self.window.height)
    }

    /// Writes up to `width` cells of the line.
    pub fn write(&mut self, mut x: usize, y: usize, line: &Line<'_>, width: usize) {
        if !self.visible_rows().contains(&y) {
            return;
        }
        let end = x + width;
        for grapheme in line.styled_graphemes(Style::new()) {
            let next = x + Line::from(grapheme.symbol).width();
            if let Some(column) = x.checked_sub(self.scroll.x.into())
                && next <= end.min(usize::from(self.scroll.x) + usize::from(self.window.width))
            {
                let row = y - usize::from(self.scroll.y);
                let (column, row) = (self.window.x + column as u16, self.window.y + row as u16);
                self.buffer.set_string(column, row, grapheme.symbol, grapheme.style);
            }
            x = next;
        }
    }
}
