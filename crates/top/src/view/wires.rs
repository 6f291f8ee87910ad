//! The lines between cards.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use ratatui::text::Line;

use super::canvas::Canvas;

/// The space between two columns of cards.
pub const GAP: usize = 6;

const LEFT: usize = 1;
const RIGHT: usize = 2;
const UP: usize = 4;
const DOWN: usize = 8;

/// Indexed by the bit set of the directions in which a line leaves the cell.
const BOX_CHARACTERS: [&str; 16] =
    [" ", "─", "─", "─", "│", "╯", "╰", "┴", "│", "╮", "╭", "┬", "│", "┤", "├", "┼"];

#[derive(Default)]
pub struct Wires {
    joints: HashMap<(usize, usize), usize>,
    arrows: Vec<(usize, usize, &'static str)>,
}

impl Wires {
    /// Senders with the same receivers share one vertical line, called a bus. Others get their own.
    pub fn between(
        corners: &[(usize, usize)],
        feeds: &[BTreeSet<usize>],
        card_width: usize,
        visible: Range<usize>,
    ) -> Self {
        let mut buses: Vec<(&BTreeSet<usize>, usize, Vec<usize>)> = Vec::new();
        for (sender, receivers) in feeds.iter().enumerate().filter(|(_, to)| !to.is_empty()) {
            let (x, y) = corners[sender];
            match buses.iter_mut().find(|bus| (bus.0, bus.1) == (receivers, x + card_width)) {
                Some((_, _, rows)) => rows.push(y),
                None => buses.push((receivers, x + card_width, vec![y])),
            }
        }

        let mut wires = Self::default();
        let mut taken: Vec<(usize, Range<usize>)> = Vec::new();
        for (receivers, edge, senders) in buses {
            let (ahead, behind): (Vec<_>, Vec<_>) =
                receivers.iter().map(|&to| corners[to]).partition(|&(x, _)| x > edge);
            let rows = senders.iter().copied().chain(ahead.iter().map(|&(_, y)| y));
            let (top, bottom) = (rows.clone().min().unwrap_or(0), rows.max().unwrap_or(0));
            let is_free = |&x: &usize| {
                !taken
                    .iter()
                    .any(|(other, rows)| *other == x && rows.start <= bottom && top < rows.end)
            };
            let bus = [edge + 2, edge + 3, edge + 1].into_iter().find(is_free).unwrap_or(edge + 2);
            taken.push((bus, top..bottom + 1));

            for y in (top.max(visible.start.saturating_sub(1))..bottom.min(visible.end))
                .filter(|_| !ahead.is_empty())
            {
                wires.join((bus, y), DOWN, (bus, y + 1), UP);
            }
            for y in senders {
                wires.across(edge + 1..bus, y);
                *wires.joints.entry((edge + 1, y)).or_default() |= LEFT;
                wires.arrows.extend((!behind.is_empty()).then_some((edge + 1, y, "↩")));
            }
            for (x, y) in ahead {
                wires.across(bus..x - 2, y);
                wires.arrows.push((x - 2, y, "▶"));
            }
        }
        wires
    }

    pub fn draw(&self, canvas: &mut Canvas<'_>) {
        let joints =
            self.joints.iter().map(|(&(x, y), &directions)| (x, y, BOX_CHARACTERS[directions]));
        for (x, y, symbol) in joints.chain(self.arrows.iter().copied()) {
            canvas.write(x, y, &Line::from(symbol), 1);
        }
    }

    fn across(&mut self, columns: Range<usize>, y: usize) {
        columns.for_each(|x| self.join((x, y), RIGHT, (x + 1, y), LEFT));
    }

    fn join(&mut self, from: (usize, usize), out: usize, to: (usize, usize), back: usize) {
        *self.joints.entry(from).or_default() |= out;
        *self.joints.entry(to).or_default() |= back;
    }
}
