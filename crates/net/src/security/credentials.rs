//! The password or keys of this process, and how a socket is set up to use them.

use std::path::PathBuf;
use std::sync::{Once, OnceLock};

use anyhow::{Context, ensure};

use super::files;
use super::files::{Key, KeyPair};
use crate::address::Address;

/// The user name that a client sends. Servers ignore it, but libzmq needs one.
const USER: &str = "fanpipe";

/// There is one set for the whole process, because libzmq has only one ZAP handler.
pub(crate) static CREDENTIALS: OnceLock<Credentials> = OnceLock::new();

pub(crate) enum Credentials {
    Password(String),
    Curve { own: KeyPair, server: Option<Key>, authorized: Option<Vec<Key>> },
}

/// The files that hold a program's password or keys.
#[derive(Clone, Default)]
pub struct CredentialFiles {
    pub password_file: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub server_key: Option<PathBuf>,
    pub authorized_keys: Option<PathBuf>,
}

impl CredentialFiles {
    /// Returns `None` if no file is named.
    pub(super) fn read(&self) -> anyhow::Result<Option<Credentials>> {
        if self.key.is_none() && self.server_key.is_none() && self.authorized_keys.is_none() {
            let password = self
                .password_file
                .as_deref()
                .map(|path| files::read_secret("--password-file", path))
                .transpose()?;
            return Ok(password.map(Credentials::Password));
        }

        ensure!(
            self.password_file.is_none(),
            "use keys or a password, not both; leave out --password-file, and unset FANPIPE_PASSWORD_FILE"
        );
        let key = self
            .key
            .as_deref()
            .context("this tool needs a --key of its own too; `fanpipe keygen FILE` makes one")?;
        Ok(Some(Credentials::Curve {
            own: files::read_key_pair(key)?,
            server: self.server_key.as_deref().map(files::read_server_key).transpose()?,
            authorized: self.authorized_keys.as_deref().map(files::read_authorized).transpose()?,
        }))
    }
}

/// Makes the socket use the credentials. Call it before the socket binds or connects.
pub(crate) fn guard(socket: &zmq::Socket, binds: bool) -> anyhow::Result<()> {
    match (CREDENTIALS.get(), binds) {
        (None, _) => return Ok(()),
        (Some(Credentials::Password(_)), true) => socket.set_plain_server(true)?,
        (Some(Credentials::Password(password)), false) => {
            socket.set_plain_username(Some(USER))?;
            socket.set_plain_password(Some(password))?;
        }
        (Some(Credentials::Curve { own, authorized, .. }), true) => {
            ensure!(authorized.is_some(), "with --key, a bind needs --authorized-keys");
            socket.set_curve_server(true)?;
            socket.set_curve_secretkey(&own.secret)?;
        }
        (Some(Credentials::Curve { own, server, .. }), false) => {
            socket.set_curve_serverkey(
                &server.context("with --key, a connect needs --server-key")?,
            )?;
            socket.set_curve_publickey(&own.public)?;
            socket.set_curve_secretkey(&own.secret)?;
        }
    }
    // Without a domain, some versions of libzmq admit a peer that the ZAP handler has not seen.
    Ok(socket.set_zap_domain(USER)?)
}

pub(crate) fn warn_if_exposed(bound: &Address) {
    static WARNED: Once = Once::new();
    if CREDENTIALS.get().is_none() && bound.is_beyond_loopback() {
        WARNED.call_once(|| {
            log::warn!("anyone who can reach {bound} may connect; --password-file or --key keeps strangers out");
        });
    }
}
