//! The ZAP handler (ZeroMQ RFC 27): a thread that libzmq asks whether to admit each new peer of a
//! bind.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use subtle::ConstantTimeEq;

use super::credentials::{CREDENTIALS, CredentialFiles, Credentials};
use crate::context::CONTEXT;

/// A refused peer keeps reconnecting, so the last this many warnings are not logged again.
const REMEMBERED: usize = 64;

static PASSWORD_FILE: OnceLock<Option<PathBuf>> = OnceLock::new();

/// Makes every socket that is opened from now on use the credentials in `files`.
pub fn install_credentials(files: &CredentialFiles) -> anyhow::Result<()> {
    PASSWORD_FILE.get_or_init(|| files.password_file.clone());
    match files.read()? {
        Some(credentials) => start_handler(CREDENTIALS.get_or_init(|| credentials)),
        None => Ok(()),
    }
}

/// The file that this process has its password from.
pub fn password_file() -> Option<&'static Path> {
    PASSWORD_FILE.get()?.as_deref()
}

fn start_handler(credentials: &'static Credentials) -> anyhow::Result<()> {
    let socket = CONTEXT.socket(zmq::REP)?;
    socket.bind("inproc://zeromq.zap.01")?;
    fanpipe_os::start_thread("zap-handler", move || {
        let mut warnings = VecDeque::new();
        loop {
            // Only a signal interrupts these. A peer that gets no answer is not admitted.
            let Ok(request) = socket.recv_multipart(0) else { continue };
            let field = |index: usize| request.get(index).map_or(&[][..], Vec::as_slice);
            let verdict =
                credentials.authenticate(field(5), request.last().map_or(&[], Vec::as_slice));
            if let Err(reason) = &verdict {
                let peer = String::from_utf8_lossy(field(3));
                let warning = format!("refused a peer at {peer}: {reason}");
                if !warnings.contains(&warning) {
                    log::warn!("{warning}");
                    warnings.push_front(warning);
                    warnings.truncate(REMEMBERED);
                }
            }
            let status = if verdict.is_ok() { b"200" } else { b"400" };
            let _ = socket.send_multipart([b"1.0", field(1), status, b"", b"", b""], 0);
        }
    })?;
    Ok(())
}

impl Credentials {
    /// `proof` is a password, or a public key whose secret libzmq has seen the peer use.
    fn authenticate(&self, mechanism: &[u8], proof: &[u8]) -> Result<(), String> {
        match (self, mechanism) {
            (Self::Password(password), b"PLAIN") if proof.ct_eq(password.as_bytes()).into() => {
                Ok(())
            }
            (Self::Password(_), _) => Err("its password is wrong".into()),
            (Self::Curve { authorized: Some(keys), .. }, b"CURVE")
                if keys.iter().any(|key| key == proof) =>
            {
                Ok(())
            }
            (Self::Curve { .. }, _) => Err(format!(
                "its public key {} is not in --authorized-keys",
                zmq::z85_encode(proof).unwrap_or_default()
            )),
        }
    }
}
