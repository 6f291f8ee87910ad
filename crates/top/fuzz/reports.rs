//! No report, whether relayed by a run or sent to `--bind`, makes a view panic or puts a control
//! code on the terminal.

#![no_main]

#[allow(dead_code, reason = "these are private modules of the crate, which uses all of them")]
#[path = "../src"]
mod top {
    pub mod board;
    pub mod jobs;
    pub mod json;
    pub mod layout;
    pub mod metrics {
        pub mod series;
        pub mod totals;
    }
    pub mod tool;
    pub mod unreported;
    pub mod view;
}

use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use fanpipe_net::Attachment;
use fanpipe_report::{
    Arrival, Figures, Kind, ListenerEvent, Relay, RunningJob, Slots, SpoolCounts, ToolReport,
    VERSION,
};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use serde_json::Value;
use top::*;

/// Nothing takes its reports here, so there is only one, which keeps only its latest.
static RELAY: LazyLock<Mutex<Relay>> = LazyLock::new(Mutex::default);

/// Which value of a report to change, and the number or the text to put there.
type Change<'a> = (u8, i64, &'a str);

/// Which tool reports, how long after the last report, and what is odd about it.
type Report<'a> = (u8, u8, Vec<Change<'a>>);

libfuzzer_sys::fuzz_target!(|input: ([u8; 2], Vec<Report>)| {
    let ([width, height], reports) = input;
    let mut now = Instant::now();
    let (mut board, mut totals) = (board::Board::new(now), metrics::totals::Totals::default());
    for (tool, pause, changes) in reports {
        let mut report = serde_json::to_value(full_report(tool % 8)).unwrap();
        changes.into_iter().for_each(|it| change(&mut report, it));
        let json = report.to_string();
        if RELAY.lock().unwrap().pass(json.as_bytes()) {
            let report: ToolReport = serde_json::from_str(&json).unwrap();
            now += Duration::from_millis(u64::from(pause) * 20);
            totals.add(&report, now);
            board.handle_events([ListenerEvent::Remote(report)], now);
        }
    }

    let mut screen = Buffer::empty(Rect::new(0, 0, (width / 2).into(), (height / 8).into()));
    view::draw(&board, &view::Caption::default(), &mut Position::default(), &mut screen);
    view::draw_jobs(&board, &mut Position::default(), &mut screen);
    json::snapshot(&board);
    jobs::json_lines(&board);
    let texts = [view::as_text(&board), metrics::series::text(&board, &totals)];
    for text in texts.into_iter().chain(jobs::lines(&board)) {
        assert!(!text.contains(|it: char| it.is_control() && it != '\n'), "{text:?}");
    }
});

/// A report with every optional part. Tools with neighbouring numbers are connected.
fn full_report(tool: u8) -> ToolReport {
    let text = || Some("text".to_owned());
    let end = |place: u8| {
        let (places, mode) = ([place.to_string()].into(), "auto".into());
        vec![Attachment { places, mode, binds: tool % 3 == 1, peers: 1, ..Attachment::default() }]
    };
    let job = RunningJob { id: text(), text: text(), ..RunningJob::default() };
    ToolReport {
        version: VERSION,
        id: tool.to_string(),
        kind: [Kind::Producer, Kind::Device, Kind::Consumer][usize::from(tool % 3)],
        name: text(),
        inputs: end(tool % 3),
        outputs: end(tool % 3 + 1),
        figures: Figures { hwm: Some(9), hwm_bytes: Some(9), advice: text(), ..Figures::default() },
        arrivals: vec![Arrival { from: Some("0".into()), ..Arrival::default() }; 2],
        spool: Some(SpoolCounts::default()),
        slots: Some(Slots { total: 1, busy: 1, jobs: vec![job] }),
        ..ToolReport::default()
    }
}

fn change(report: &mut Value, (place, number, text): Change) {
    let (mut unvisited, mut leaves) = (vec![report], Vec::new());
    while let Some(value) = unvisited.pop() {
        match value {
            Value::Array(values) => unvisited.extend(values),
            Value::Object(values) => unvisited.extend(values.values_mut()),
            leaf => leaves.push(leaf),
        }
    }
    let leaf = leaves.swap_remove(usize::from(place) % leaves.len());
    *leaf = match leaf {
        Value::Bool(is_set) => (!*is_set).into(),
        Value::Number(old) if old.is_f64() => f64::from_bits(number as u64).into(),
        Value::Number(_) | Value::Null if text.is_empty() => (number as u64).into(),
        Value::Number(_) => (number as u8).into(),
        _ => text.into(),
    };
}
