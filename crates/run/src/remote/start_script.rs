//! The script that a remote `sh` reads on its stdin. The login shell, which may be any shell, thus
//! never sees a path, a command or a job.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Context;
use fanpipe_os::random_id;

use crate::process::MARKER;
use crate::quote;
use crate::worker::INTERFACE;

/// The script says this first.
pub const STARTED: &str = "started";

/// The script says this when it wants the binary on its stdin.
pub const COPY: &str = "copy";

/// The script says this as it starts the worker, which then reads its config on stdin.
pub const CONFIG: &str = "config";

/// This program's own file.
pub struct Binary {
    pub bytes: Vec<u8>,
    /// Tells it from other builds in a host's cache.
    build: String,
}

impl Binary {
    pub fn read() -> anyhow::Result<Self> {
        let bytes = std::env::current_exe()
            .and_then(std::fs::read)
            .context("cannot read this program's file")?;
        let build = format!("{}-{:08x}", env!("CARGO_PKG_VERSION"), crc32fast::hash(&bytes));
        Ok(Self { bytes, build })
    }
}

pub fn compose(binary: &Binary, workdir: &Path) -> Vec<u8> {
    let uname = rustix::system::uname();
    let system = [uname.sysname(), uname.machine()].map(|part| part.to_string_lossy()).join(" ");
    let variables: [(&str, OsString); 7] = [
        ("marker", MARKER.into()),
        ("interface", INTERFACE.into()),
        ("system", system.into()),
        ("build", binary.build.clone().into()),
        ("size", binary.bytes.len().to_string().into()),
        ("unique", format!("{:016x}", random_id()).into()),
        ("workdir", workdir.into()),
    ];
    // The braces make the shell read all of it first, so that what follows on stdin is not script.
    let mut script = b"{\n".to_vec();
    for (name, value) in variables {
        script.extend([b"fp_", name.as_bytes(), b"=", &quote::join([value]), b"\n"].concat());
    }

    script.extend(include_bytes!("start.sh"));
    script.extend(b"}\n");
    script
}
