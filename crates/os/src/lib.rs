//! What fanpipe asks of the operating system: logging, signals, limits, threads, processes and the
//! terminal. Most of it is set up once for the whole process, by [`run_main`].

mod child;
mod command;
mod files;
mod identity;
mod inherited;
mod limits;
pub mod logging;
pub mod platform;
pub mod signals;
mod spawn;
mod startup;
pub mod terminal;
mod threads;
mod watchdog;

pub use child::{Child, Signaller};
pub use command::{Command, Stdio};
pub use files::close;
pub use identity::{host, host_and_pid, process_id, random_id};
pub use limits::{EndpointFiles, allow_open_files, open_endpoints};
pub use signals::on_suspend;
pub use startup::{BAD_USAGE, keep_freed_pages, run_main};
pub use threads::{start_thread, wake, wake_descriptor};
pub use watchdog::{Watchdog, WatchdogRow};
