//! The lessons' scripts.

mod faults;
mod turns;

pub use faults::{crash, high_water, slow_worker};
pub use turns::{fair_queue, late_joiner, round_robin};

use crate::actor::Part;
use crate::class::{Class, Id};

/// A running device, and the flags that join tools to it.
struct Hub {
    device: Id,
    producers: String,
    workers: String,
}

impl Hub {
    /// `mode` is empty, or a flag with a space after it.
    fn start(class: &mut Class, name: &str, mode: &str, flags: &str) -> anyhow::Result<Self> {
        let (input, output) = (class.port()?, class.port()?);
        let wiring = format!("{mode}--in {input} --out {output}");
        Ok(Self {
            device: class.start(Part::device(name, &wiring, flags))?,
            producers: format!("{mode}-c {input}"),
            workers: format!("{mode}-c {output}"),
        })
    }

    fn add_workers(
        &self,
        class: &mut Class,
        numbers: impl IntoIterator<Item = usize>,
        flags: &str,
    ) -> anyhow::Result<Vec<Id>> {
        numbers.into_iter().map(|n| class.start(Part::worker(n, &self.workers, flags))).collect()
    }
}
