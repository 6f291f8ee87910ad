//! `--json`: the state of all tools as one line of JSON, for scripts. `docs/top.md` lists the keys.

use fanpipe_core::Attachment;
use fanpipe_core::report::{Figures, Kind, SpoolCounts};
use serde::Serialize;
use serde_json::{Value, json};

use crate::board::{Board, State};
use crate::layout::Layout;

#[derive(Serialize)]
struct Entry<'a> {
    id: &'a str,
    kind: Kind,
    name: String,
    host: &'a str,
    pid: u32,
    state: &'static str,
    exit_code: Option<u8>,
    share: f64,
    #[serde(flatten)]
    figures: &'a Figures,
    spool: Option<SpoolCounts>,
    inputs: Vec<Value>,
    outputs: Vec<Value>,
    feeds: Vec<&'a str>,
}

pub fn snapshot(board: &Board) -> String {
    let tools = board.tools();
    let layout = Layout::of(tools);
    let ends = |ends: &[Attachment]| {
        let end = |end: &Attachment| json!({"address": end.address, "binds": end.binds, "mode": end.mode, "peers": end.peers});
        ends.iter().map(end).collect()
    };
    let shares = layout.shares(tools);
    let entry = |index: usize| {
        let report = &tools[index].report;
        Entry {
            id: &report.id,
            kind: report.kind,
            name: tools[index].name(),
            host: &report.host,
            pid: report.pid,
            state: match tools[index].state {
                State::Running => "running",
                State::Silent => "silent",
                State::Ended(_) => "ended",
                State::Died => "died",
            },
            exit_code: report.exit_code,
            share: shares[index],
            figures: &report.figures,
            spool: tools[index].spool,
            inputs: ends(&report.inputs),
            outputs: ends(&report.outputs),
            feeds: layout.feeds[index].iter().map(|&to| tools[to].report.id.as_str()).collect(),
        }
    };
    let entries: Vec<_> =
        layout.pipelines.iter().flat_map(|pipeline| pipeline.members()).map(entry).collect();
    json!({"version": 1, "tools": entries}).to_string()
}
