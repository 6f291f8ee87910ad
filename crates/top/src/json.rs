//! `--json`: the state of all tools as one line of JSON, for scripts. `docs/operating/top.md` lists the keys.

use fanpipe_net::Attachment;
use fanpipe_report::{Figures, Kind, SpoolCounts};
use serde::Serialize;
use serde_json::{Value, json};

use crate::board::Board;
use crate::layout::Layout;
use crate::tool::State;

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
    let ids = |is_wanted: &dyn Fn(usize) -> bool| -> Vec<_> {
        let wanted = (0..tools.len()).filter(|&tool| !tools[tool].is_stand_in && is_wanted(tool));
        wanted.map(|tool| tools[tool].report.id.as_str()).collect()
    };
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
            spool: tools[index].report.spool,
            inputs: ends(&report.inputs),
            outputs: ends(&report.outputs),
            feeds: ids(&|to| layout.feeds[index].contains(&to)),
        }
    };
    let group = |index: usize| {
        let report = &tools[index].report;
        json!({
            "kind": report.kind,
            "peers": tools[index].program_count(),
            "messages": report.figures.sent,
            "share": shares[index],
            "fed_by": ids(&|from| layout.feeds[from].contains(&index)),
            "feeds": ids(&|to| layout.feeds[index].contains(&to)),
        })
    };
    let members = layout.pipelines.iter().flat_map(|pipeline| pipeline.members());
    let (stand_ins, real): (Vec<_>, Vec<_>) = members.partition(|&tool| tools[tool].is_stand_in);
    let entries = Vec::from_iter(real.into_iter().map(entry));
    let groups = Vec::from_iter(stand_ins.into_iter().map(group));
    json!({"version": 1, "tools": entries, "unreported": groups}).to_string()
}
