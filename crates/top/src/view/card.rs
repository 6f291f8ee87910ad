//! Draws a card, which is the summary of one tool in one to four lines.

use fanpipe_net::WaitKind;
use fanpipe_report::{Figures, Kind, SpoolCounts};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};

use crate::tool::{State, Tool, confirms_jobs};

pub const MAX_HEIGHT: usize = 4;

/// The width kept for the name on a one-line card. The share bar gets the rest.
const NAME_WIDTH: usize = 17;

/// Red is missing here because it is reserved for problems.
const COLOURS: [Color; 5] =
    [Color::Cyan, Color::Green, Color::Yellow, Color::Magenta, Color::LightBlue];

pub struct Card<'a> {
    pub tool: &'a Tool,
    pub share: f64,
    pub has_faded: bool,
    pub width: usize,
    /// The width of the longest tag on the screen, so that names line up.
    pub tag_width: usize,
}

impl Card<'_> {
    /// Renders the card. On a short card, a problem or a backlog is shown instead of the usual
    /// figures.
    pub fn lines(&self, height: usize) -> Vec<Line<'static>> {
        let (state, is_trouble) = self.state();
        let losses = self.losses();
        let backlog = (self.figures().queue > 1).then(|| self.queue(self.width / 2));
        let trouble = if is_trouble { Some(state.clone()) } else { losses.clone().or(backlog) };
        let indicator = match (height, self.figures().busy) {
            _ if is_trouble || height > 2 => "".into(),
            _ if self.tool.is_stand_in => " ".into(),
            (_, true) => "●".green(),
            (_, false) => "○".into(),
        };
        let indent = " ".repeat(self.tag_width.saturating_sub(self.tool.tag.len())).into();
        let name = vec![
            tag(self.tool),
            indent,
            indicator,
            format!(" {}", sanitize(&self.tool.name())).bold(),
        ];
        let rate = self.rate();
        let lines = match (height, self.tool.report.spool) {
            (1, Some(spool)) if self.tool.state == State::Running => {
                let room = self.width.saturating_sub(width_of(&name[..3]) + 1);
                vec![self.justify(name, vec![spool_counts(spool, room)])]
            }
            (2, Some(spool)) => {
                let corner = if is_trouble { state } else { losses.unwrap_or(rate) };
                vec![self.justify(name, vec![corner]), spool_counts(spool, self.width).into()]
            }
            (3.., Some(spool)) => {
                let queue =
                    losses.unwrap_or_else(|| self.queue(self.width.saturating_sub(state.width())));
                let mut lines = vec![self.justify(name, vec![rate])];
                lines.extend((height > 3).then(|| self.share_line()));
                lines.push(self.justify(vec![state], vec![queue]));
                lines.push(spool_counts(spool, self.width).into());
                lines
            }
            (1, _) => {
                let tail = trouble.map_or_else(
                    || self.share_bar(self.width.saturating_sub(NAME_WIDTH), String::new()),
                    |trouble| vec![trouble],
                );
                vec![self.justify(name, tail)]
            }
            (2, _) => {
                let second = trouble.map_or_else(
                    || self.share_line(),
                    |trouble| self.justify(vec![trouble], vec![self.count().into()]),
                );
                vec![self.justify(name, vec![rate]), second]
            }
            _ => {
                let queue = if height == 3 { losses.clone() } else { None }
                    .unwrap_or_else(|| self.queue(self.width.saturating_sub(state.width())));
                let mut lines = vec![
                    self.justify(name, vec![rate]),
                    self.share_line(),
                    self.justify(vec![state], vec![queue]),
                ];
                lines.extend(losses.filter(|_| height > 3).map(Line::from));
                lines
            }
        };
        if !self.has_faded {
            return lines;
        }
        lines.into_iter().map(|line| Line::from(line.to_string()).dim()).collect()
    }

    fn figures(&self) -> &Figures {
        &self.tool.report.figures
    }

    /// Returns the label for the tool's state, and whether that state needs attention.
    fn state(&self) -> (Span<'static>, bool) {
        let trouble = match (self.tool.state, self.figures().waiting) {
            _ if self.tool.is_stand_in => return ("not reporting".into(), false),
            (State::Died, _) => "✗ died".red().bold(),
            (State::Silent, _) => "silent".red(),
            (State::Ended(0), _) => "ended".into(),
            (State::Ended(code), _) => format!("exit {code}").red(),
            (State::Running, Some(wait)) => self.describe(wait).yellow().bold(),
            (State::Running, None) if self.figures().busy => return ("● busy".green(), false),
            (State::Running, None) => return ("○ idle".into(), false),
        };
        (trouble, true)
    }

    fn describe(&self, wait: WaitKind) -> &'static str {
        let is_at_mark = self.figures().hwm.is_some_and(|mark| self.figures().queue >= mark);
        match wait {
            _ if is_at_mark => "full",
            WaitKind::NoPeer if self.tool.report.outputs.iter().any(|end| end.peers == 0) => {
                "no receiver"
            }
            WaitKind::NoPeer => "no sender",
            WaitKind::WrongPeer => "refused",
            WaitKind::TooFewPeers => "too few peers",
            WaitKind::OnePeerAbsent => "peer absent",
            WaitKind::NoWorker => "no consumer",
            WaitKind::NothingMatches => "no match",
            WaitKind::QueueFull => "full",
            WaitKind::SlowPeer => "slow peer",
            WaitKind::Other => "waiting",
        }
    }

    fn losses(&self) -> Option<Span<'static>> {
        // A spool's failed jobs are shown with its waiting ones.
        let failed = if self.tool.report.spool.is_some() { 0 } else { self.figures().failed };
        let losses = [(failed, "failed"), (self.figures().dropped, "dropped")];
        let losses = losses.iter().filter(|(count, _)| *count > 0);
        let words: Vec<_> =
            losses.map(|&(count, word)| format!("{} {word}", abbreviate(count))).collect();
        (!words.is_empty()).then(|| words.join(", ").red().bold())
    }

    fn rate(&self) -> Span<'static> {
        match self.figures().rate.max(0.0) {
            _ if self.tool.state != State::Running || self.tool.is_stand_in => "".into(),
            rate if rate < 9.95 => format!("{rate:.1}/s").into(),
            rate => format!("{}/s", abbreviate(rate.round() as u64)).into(),
        }
    }

    fn count(&self) -> String {
        let (report, figures) = (&self.tool.report, self.figures());
        if self.tool.is_stand_in {
            return format!("~{}", abbreviate(figures.sent));
        }
        let is_confirmed = report.outputs.iter().all(confirms_jobs);
        let (count, word) = match (figures.stored, figures.sent) {
            (1.., _) => (figures.stored, "stored"),
            (0, 0) if is_confirmed => (figures.done, "done"),
            _ => (figures.succeeded(), "sent"),
        };
        format!("{} {word}", abbreviate(count))
    }

    fn queue(&self, room: usize) -> Span<'static> {
        let Figures { queue, queue_bytes, hwm, hwm_bytes, .. } = *self.figures();
        let fill = |part: u64, mark: Option<u64>| {
            mark.map_or(0.0, |mark| part as f64 / mark.max(1) as f64)
        };
        let (by_count, by_size) = (fill(queue, hwm), fill(queue_bytes, hwm_bytes));
        let text = match (hwm, hwm_bytes) {
            _ if !self.tool.is_alive() => String::new(),
            (None, None) if queue == 0 => String::new(),
            (None, None) => format!("queue {}", abbreviate(queue)),
            (Some(1000), _) if by_count >= by_size => format!("queue {}/1k", abbreviate(queue)),
            (Some(mark), _) if by_count >= by_size => {
                format!("queue {}/{}", abbreviate(queue), abbreviate(mark))
            }
            _ => format!("queue {} ({:.0}%)", abbreviate(queue), by_size * 100.0),
        };
        let text = if text.len() < room { text } else { text.replace("queue ", "") };
        if by_count.max(by_size) >= 0.99 { text.yellow().bold() } else { text.into() }
    }

    fn share_line(&self) -> Line<'static> {
        self.share_bar(self.width, format!(" {:>9}", self.count())).into()
    }

    fn share_bar(&self, width: usize, tail: String) -> Vec<Span<'static>> {
        let decimals = usize::from(self.share > 0.0 && self.share < 0.01);
        let tail = format!("{:>4.*}%{tail}", decimals, self.share * 100.0);
        let length = width.saturating_sub(tail.len());
        let filled = ((self.share * length as f64).round() as usize).min(length);
        vec![
            "█".repeat(filled).fg(colour(self.tool)),
            "░".repeat(length - filled).dim(),
            tail.into(),
        ]
    }

    /// Puts `right` against the right edge, and shortens the end of `left` to make room.
    fn justify(&self, mut left: Vec<Span<'static>>, right: Vec<Span<'static>>) -> Line<'static> {
        let room = self.width.saturating_sub(width_of(&right));
        if let Some(mut last) = left.pop() {
            last.content = truncate(&last.content, room.saturating_sub(width_of(&left) + 1)).into();
            left.push(last);
        }
        let gap = " ".repeat(room.saturating_sub(width_of(&left)));
        left.into_iter().chain([gap.into()]).chain(right).collect()
    }
}

fn width_of(spans: &[Span<'_>]) -> usize {
    spans.iter().map(Span::width).sum()
}

/// Renders what a spool holds, in the longest wording that fits in `room`.
fn spool_counts(spool: SpoolCounts, room: usize) -> Span<'static> {
    let (waiting, failed) = (abbreviate(spool.waiting), abbreviate(spool.failed));
    let wordings =
        [format!("{waiting} waiting, {failed} failed"), format!("{waiting} wait {failed} fail")];
    let fitting = wordings.into_iter().find(|text| text.len() <= room);
    let text = fitting.unwrap_or_else(|| format!("{waiting} ✗{failed}"));
    if spool.failed > 0 { text.red().bold() } else { text.into() }
}

/// Renders a tool's tag in reverse video, so that it stands out without colour too.
pub fn tag(tool: &Tool) -> Span<'static> {
    Span::styled(format!(" {} ", tool.tag), Style::new().fg(colour(tool)).reversed().bold())
}

/// Cuts text down to `width` cells, and ends it with an ellipsis if anything was cut.
pub fn truncate(text: &str, width: usize) -> String {
    let mut text = text.to_owned();
    if Span::raw(&text).width() > width {
        while Span::raw(&text).width() >= width && text.pop().is_some() {}
        text.extend((width > 0).then_some('…'));
    }
    text
}

/// Limits the length of text from a report, and replaces its control characters so that it cannot
/// send escape sequences to the terminal.
pub fn sanitize(text: &str) -> String {
    text.chars().take(300).map(|c| if c.is_control() { '?' } else { c }).collect()
}

fn colour(tool: &Tool) -> Color {
    let number: usize =
        tool.tag.parse().unwrap_or_else(|_| tool.tag.bytes().map(usize::from).sum());
    let is_plain = tool.report.kind == Kind::Device || tool.is_stand_in;
    if is_plain { Color::Reset } else { COLOURS[number % COLOURS.len()] }
}

/// Formats a count in at most four characters, such as `12k`, for any count that a tool can reach.
fn abbreviate(count: u64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    match units.iter().find(|(unit, _)| count as f64 >= unit * 0.9995).filter(|_| count >= 10_000) {
        Some((unit, letter)) if count as f64 / unit < 9.95 => {
            format!("{:.1}{letter}", count as f64 / unit)
        }
        Some((unit, letter)) => format!("{:.0}{letter}", count as f64 / unit),
        None => count.to_string(),
    }
}
