//! Arranges tools in columns, according to how they are connected. A tool is identified by its
//! index in `Board::tools`.

use std::collections::{BTreeSet, HashMap};

use fanpipe_report::Kind;

use crate::tool::{Tool, find_wires};

/// A strip (the row of tags for the latest messages) shows at most this many messages of one batch.
const MAX_TAGS_PER_BATCH: u64 = 3;

pub struct Layout {
    /// For each tool, those that it sends to.
    pub feeds: Vec<BTreeSet<usize>>,
    pub pipelines: Vec<Pipeline>,
}

/// A set of tools that are connected to each other, and to no others.
pub struct Pipeline {
    /// The tools in each column, from the first senders to the last receivers.
    pub columns: Vec<Vec<usize>>,
}

impl Layout {
    pub fn of(tools: &[Tool]) -> Self {
        let feeds = find_wires(tools);
        let depths = depths(&feeds);
        let mut pipelines: Vec<_> = components(tools, &feeds)
            .into_iter()
            .map(|mut members| {
                members.sort_by_key(|&tool| {
                    (tools[tool].is_stand_in, tools[tool].tag.len(), &tools[tool].tag)
                });
                // If a pipeline's producers are missing, its first column is left empty for them.
                let firsts = members.iter().filter(|&&tool| depths[tool] == 0);
                let indent = firsts.map(|&tool| usual_column(&tools[tool])).min().unwrap_or(0);
                let is_wired = members.iter().any(|&tool| !feeds[tool].is_empty());
                let mut columns = Vec::new();
                for tool in members {
                    let usual = usual_column(&tools[tool]);
                    let column = if is_wired { indent.min(1) + depths[tool] } else { usual };
                    columns.resize(columns.len().max(column + 1), Vec::new());
                    columns[column].push(tool);
                }
                Pipeline { columns }
            })
            .collect();
        pipelines.sort_by_key(|pipeline| pipeline.modes(tools));
        Self { feeds, pipelines }
    }

    /// For each tool, its fraction (0 to 1) of the messages that the tools in its column have
    /// handled.
    pub fn shares(&self, tools: &[Tool]) -> Vec<f64> {
        let mut shares = vec![0.0; tools.len()];
        for column in self.pipelines.iter().flat_map(|pipeline| &pipeline.columns) {
            let work = |tool: usize| {
                let figures = &tools[tool].report.figures;
                figures.succeeded() as f64 + figures.failed as f64
            };
            let total: f64 = column.iter().map(|&tool| work(tool)).sum();
            column.iter().for_each(|&tool| shares[tool] = work(tool) / total.max(1.0));
        }
        shares
    }
}

impl Pipeline {
    pub fn members(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().flatten().copied()
    }

    pub fn modes(&self, tools: &[Tool]) -> String {
        let reports = self.members().map(|tool| &tools[tool].report);
        let ends = reports.flat_map(|report| report.inputs.iter().chain(&report.outputs));
        Vec::from_iter(ends.map(|end| end.mode.as_str()).collect::<BTreeSet<_>>()).join("+")
    }

    /// The receiver of each recent message, oldest first, in the column with the most consumers.
    pub fn latest_receivers(&self, tools: &[Tool]) -> Vec<usize> {
        let consumers = self.columns.iter().map(|column| -> Vec<_> {
            column
                .iter()
                .copied()
                .filter(|&tool| tools[tool].report.kind == Kind::Consumer)
                .collect()
        });
        let consumers = consumers.max_by_key(Vec::len).unwrap_or_default();
        latest(tools, &consumers).map(|(to, _)| to).collect()
    }

    /// The sender of each recent message, oldest first, in the first column that has several
    /// senders.
    pub fn latest_senders(&self, tools: &[Tool]) -> Vec<usize> {
        let Some(pair) = self.columns.windows(2).find(|pair| pair[0].len() > 1) else {
            return Vec::new();
        };
        let mut by_alias = HashMap::new();
        for &tool in &pair[0] {
            let report = &tools[tool].report;
            let aliases = report.outputs.iter().flat_map(|output| &output.aliases);
            by_alias.extend(aliases.chain([&report.id]).map(|alias| (alias.as_str(), tool)));
        }
        let stand_in = pair[0].iter().copied().find(|&tool| tools[tool].is_stand_in);
        let sender = |(_, from): (_, Option<&str>)| by_alias.get(from?).copied().or(stand_in);
        latest(tools, &pair[1]).filter_map(sender).collect()
    }
}

fn usual_column(tool: &Tool) -> usize {
    match tool.report.kind {
        Kind::Producer => 0,
        Kind::Device => 1,
        Kind::Consumer => 2,
    }
}

/// The receiver and the sender's alias for each recent message to `receivers`, oldest first.
fn latest<'a>(
    tools: &'a [Tool],
    receivers: &[usize],
) -> impl Iterator<Item = (usize, Option<&'a str>)> + use<'a> {
    let mut arrivals: Vec<_> = (receivers.iter())
        .flat_map(|&tool| tools[tool].arrivals.iter().map(move |arrival| (tool, arrival)))
        .collect();
    arrivals.sort_by_key(|&(tool, arrival)| tools[tool].started_at + i128::from(arrival.at));
    arrivals.into_iter().flat_map(|(tool, arrival)| {
        std::iter::repeat_n(
            (tool, arrival.from.as_deref()),
            arrival.count.min(MAX_TAGS_PER_BATCH) as usize,
        )
    })
}

/// For each tool, the length of the longest path that leads to it. An edge that closes a cycle is
/// not counted.
fn depths(feeds: &[BTreeSet<usize>]) -> Vec<usize> {
    let fed: BTreeSet<_> = feeds.iter().flatten().collect();
    let mut starts: Vec<_> = (0..feeds.len()).collect();
    starts.sort_by_key(|tool| fed.contains(tool));
    let (mut seen, mut postorder) = (vec![false; feeds.len()], Vec::new());
    starts.into_iter().for_each(|tool| visit(tool, feeds, &mut seen, &mut postorder));

    let (mut depths, mut placed) = (vec![0; feeds.len()], vec![false; feeds.len()]);
    for from in postorder.into_iter().rev() {
        placed[from] = true;
        for &to in feeds[from].iter().filter(|&&to| !placed[to]) {
            depths[to] = depths[to].max(depths[from] + 1);
        }
    }
    depths
}

/// A depth-first search, which appends every tool reachable from `tool` to `found` in postorder.
fn visit(tool: usize, edges: &[BTreeSet<usize>], seen: &mut [bool], found: &mut Vec<usize>) {
    if !std::mem::replace(&mut seen[tool], true) {
        edges[tool].iter().for_each(|&next| visit(next, edges, seen, found));
        found.push(tool);
    }
}

/// The connected components of the graph. All tools that have no connection share one extra group.
fn components(tools: &[Tool], feeds: &[BTreeSet<usize>]) -> Vec<Vec<usize>> {
    let mut neighbours = feeds.to_vec();
    for (from, targets) in feeds.iter().enumerate() {
        targets.iter().for_each(|&to| neighbours[to].extend([from]));
    }
    let (isolated, wired): (Vec<_>, Vec<_>) =
        (0..tools.len()).partition(|&tool| neighbours[tool].is_empty());
    let (mut components, mut seen) = (Vec::new(), vec![false; tools.len()]);
    for first in wired {
        let mut members = Vec::new();
        visit(first, &neighbours, &mut seen, &mut members);
        components.push(members);
    }
    components.push(isolated);
    components.retain(|members| !members.is_empty());
    components
}
