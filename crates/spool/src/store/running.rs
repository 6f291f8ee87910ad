//! The table `running`, in which the device notes the jobs that its workers hold.

use std::collections::HashMap;
use std::ops::Range;

use fanpipe_protocol::Span;
use rusqlite::Connection;

use super::rows::{self, State, end_of, part_of};

pub fn replace(sql: &Connection, spans: &[Span]) -> rusqlite::Result<()> {
    sql.prepare_cached("DELETE FROM running")?.execute([])?;
    let mut insert = sql.prepare_cached("REPLACE INTO running VALUES (?, ?)")?;
    spans.iter().try_for_each(|span| insert.execute([span.first, span.count]).map(drop))
}

/// The numbers of the running jobs, in order. Each range lies within one batch.
#[derive(Default)]
pub struct Running(Vec<Range<u64>>);

impl Running {
    pub fn read(sql: &Connection) -> rusqlite::Result<Self> {
        let mut select = sql.prepare("SELECT first, first + count FROM running ORDER BY first")?;
        let ranges = select.query_map([], |row| Ok(row.get(0)?..row.get(1)?))?;
        Ok(Self(ranges.collect::<Result<_, _>>()?))
    }

    /// How many jobs of each run are running. Those that have ended meanwhile are left out.
    pub fn count_by_run(&self, sql: &Connection) -> anyhow::Result<HashMap<u64, u64>> {
        let mut counts = HashMap::new();
        for range in &self.0 {
            for span in rows::spans(sql, State::Waiting, range.clone(), usize::MAX)? {
                let run = rows::header_of(sql, span.first)?.id.run;
                *counts.entry(run).or_default() +=
                    end_of(&span).min(range.end) - span.first.max(range.start);
            }
        }
        Ok(counts)
    }

    /// The parts of these spans that are not running.
    pub fn exclude_from(&self, spans: &[Span]) -> Vec<Span> {
        let mut parts = Vec::new();
        for span in spans {
            let (mut first, end) = (span.first, end_of(span));
            let ahead = &self.0[self.0.partition_point(|range| range.end <= first)..];
            for range in ahead.iter().take_while(|range| range.start < end).chain([&(end..end)]) {
                if first < range.start {
                    parts.push(part_of(span, first..range.start));
                }
                first = range.end;
            }
        }
        parts
    }
}

#[cfg(test)]
mod tests {
    use fanpipe_protocol::History;

    use super::*;

    #[test]
    fn running_jobs_are_cut_out_wherever_they_lie() {
        let span = |first, count| Span { first, count, history: History::NEW };
        let running = Running(vec![1..2, 4..6, 8..9, 9..10, 14..22]);
        let parts = running.exclude_from(&[span(5, 10), span(20, 2), span(30, 1)]);
        assert_eq!(parts, [span(6, 2), span(10, 4), span(30, 1)]);
    }
}
