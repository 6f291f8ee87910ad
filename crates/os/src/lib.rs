//! What fanpipe asks of the operating system: logging, signals, limits, threads, processes and the
//! terminal. Most of it is set up once for the whole process, by [`run_main`].

mod child;
mod identity;
mod limits;
pub mod logging;
mod memory;
mod panics;
pub mod platform;
pub mod signals;
mod startup;
mod suspend;
pub mod terminal;
mod thread;
mod wake;

pub use child::{Child, Signaller, Watchdog};
pub use identity::{host, host_and_pid, process_id, random_id};
pub use limits::{EndpointFiles, allow_open_files, open_endpoints};
pub use memory::keep_freed_pages;
pub use startup::{BAD_USAGE, run_main};
pub use suspend::on_suspend;
pub use thread::start_thread;
pub use wake::{wake, wake_descriptor};
