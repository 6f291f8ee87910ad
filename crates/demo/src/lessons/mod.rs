//! The lessons' scripts, and the parts that they share.

mod distribution;
mod faults;

use std::fmt;

use crate::process::ToolSpec;
use crate::runner::{ProcessId, Runner};

pub use distribution::{fair_queue, late_joiner, round_robin};
pub use faults::{crash, high_water, slow_worker};

/// The flag of the lessons that show how standard PUSH/PULL behaves.
const PLAIN: &str = "-m plain ";

/// The default mode needs no flag.
const AUTO: &str = "";

/// The device at the centre of a lesson, and the flags with which tools connect to it.
struct Hub {
    device: ProcessId,
    producers: String,
    workers: String,
}

impl Hub {
    /// `mode` is `PLAIN` or `AUTO`.
    fn start(runner: &mut Runner, name: &str, mode: &str, flags: &str) -> anyhow::Result<Self> {
        let (input, output) = (runner.port()?, runner.port()?);
        let wiring = format!("{mode}--in {input} --out {output}");
        Ok(Self {
            device: runner.start(ToolSpec::device(name, &wiring, flags))?,
            producers: format!("{mode}-c {input}"),
            workers: format!("{mode}-c {output}"),
        })
    }

    fn add_workers(
        &self,
        runner: &mut Runner,
        numbers: impl IntoIterator<Item = usize>,
        flags: &str,
    ) -> anyhow::Result<Vec<ProcessId>> {
        numbers
            .into_iter()
            .map(|n| runner.start(ToolSpec::worker(n, &self.workers, flags)))
            .collect()
    }
}

/// The measurements that a lesson prints at its end.
pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    fn new(headings: &[&str]) -> Self {
        Self { rows: vec![headings.iter().map(|&heading| heading.into()).collect()] }
    }

    fn row(&mut self, cells: &[&dyn fmt::Display]) {
        self.rows.push(cells.iter().map(ToString::to_string).collect());
    }
}

/// The first column is aligned to the left, and the figures to the right.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width =
            |column: usize| self.rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
        for row in &self.rows {
            write!(f, "\n{:<1$}", row[0], width(0))?;
            for (column, cell) in row.iter().enumerate().skip(1) {
                write!(f, "   {cell:>0$}", width(column))?;
            }
        }
        Ok(())
    }
}
