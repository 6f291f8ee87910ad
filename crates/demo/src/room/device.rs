//! The room's device, which is a real `fanpipe-device` process.

use std::net::UdpSocket;
use std::time::{Duration, Instant};

use anyhow::ensure;
use fanpipe_net::{Address, Endpoint};
use fanpipe_report::{Listener, ListenerEvent, ToolReport};

use super::commands::device_flags;
use super::state::Setup;
use crate::process::{ToolProcess, ToolSpec, free_port};

const START_TIMEOUT: Duration = Duration::from_secs(10);
const START_POLL: Duration = Duration::from_millis(5);

pub struct Device {
    process: ToolProcess,
    listener: Listener,
    /// Its latest report.
    pub report: ToolReport,
    pub for_producers: Endpoint,
    pub for_consumers: Endpoint,
    _reserved_ports: [UdpSocket; 2],
}

impl Device {
    /// Returns once it listens, so that no socket has to try twice.
    pub fn start(setup: Setup) -> anyhow::Result<Self> {
        let ((input, first), (output, second)) = (free_port()?, free_port()?);
        let wiring = format!("--in {input} --out {output}");
        let mut device = Self {
            process: ToolProcess::start(ToolSpec::device("room", &wiring, device_flags(setup)))?,
            listener: Listener::open(&[])?,
            report: ToolReport::default(),
            for_producers: Endpoint::Connect(Address::loopback(input)),
            for_consumers: Endpoint::Connect(Address::loopback(output)),
            _reserved_ports: [first, second],
        };
        let deadline = Instant::now() + START_TIMEOUT;
        while device.report.outputs.is_empty() {
            ensure!(Instant::now() < deadline, "the room's device did not start");
            std::thread::sleep(START_POLL);
            device.advance(Instant::now())?;
        }
        Ok(device)
    }

    /// Returns whether it has reported again.
    pub fn advance(&mut self, now: Instant) -> anyhow::Result<bool> {
        self.process.poll(now)?;
        ensure!(self.process.is_running, "the room's device has stopped");
        let mut has_reported = false;
        for event in self.listener.listen(now)? {
            match event {
                ListenerEvent::Local(report) if report.pid == self.process.pid() => {
                    (self.report, has_reported) = (report, true)
                }
                _ => {}
            }
        }
        Ok(has_reported)
    }

    /// How many consumers are connected to it.
    pub fn consumers(&self) -> usize {
        self.report.outputs.iter().map(|output| output.peers).sum()
    }
}
