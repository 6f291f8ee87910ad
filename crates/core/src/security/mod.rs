//! Who may connect, by libzmq's PLAIN and CURVE mechanisms. A bind is the server.

mod files;
mod gatekeeper;

use std::path::PathBuf;
use std::sync::{Once, OnceLock};

use anyhow::{Context, ensure};
use clap::Args;

use crate::Address;
use files::{Key, KeyPair};
pub use files::{generate_keys, read_secret};

/// The user name that a client sends. Servers ignore it, but libzmq needs one.
const USER: &str = "fanpipe";

/// One for the process, as is libzmq's hook for judging peers.
static CREDENTIALS: OnceLock<Credentials> = OnceLock::new();

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Security")]
pub struct SecurityFlags {
    /// Every peer must have the password in FILE; this does not encrypt
    #[arg(long, value_name = "FILE", env = "FANPIPE_PASSWORD_FILE", hide_env_values = true)]
    password_file: Option<PathBuf>,

    /// Encrypt with this secret key, from `fanpipe keygen`; needs a build with CURVE
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,

    /// Connect only to the holder of the public key in FILE
    #[arg(long, value_name = "FILE")]
    server_key: Option<PathBuf>,

    /// On a bind, admit only the holders of the public keys in FILE
    #[arg(long, value_name = "FILE")]
    authorized_keys: Option<PathBuf>,
}

enum Credentials {
    Password(String),
    Curve { own: KeyPair, server: Option<Key>, authorized: Option<Vec<Key>> },
}

impl SecurityFlags {
    /// Call it once, before any socket is opened.
    pub fn install(&self) -> anyhow::Result<()> {
        if let Some(credentials) = self.read()? {
            gatekeeper::start(CREDENTIALS.get_or_init(|| credentials))?;
        }
        Ok(())
    }

    fn read(&self) -> anyhow::Result<Option<Credentials>> {
        if self.key.is_none() && self.server_key.is_none() && self.authorized_keys.is_none() {
            let password = self
                .password_file
                .as_deref()
                .map(|path| read_secret("--password-file", path))
                .transpose()?;
            return Ok(password.map(Credentials::Password));
        }
        require_curve()?;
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

fn require_curve() -> anyhow::Result<()> {
    ensure!(
        zmq::has("curve") == Some(true),
        "this build has no CURVE; install libzmq3-dev, and in a clone of fanpipe run \
         `cargo install --locked --path . --config .cargo/curve.toml`"
    );
    Ok(())
}

/// Call it before the socket binds or connects.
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
    // Without a domain, some versions of libzmq admit a peer that the gatekeeper has not seen.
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

/// Why a handshake failed, as far as one end can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// The server's gatekeeper said no.
    Denied,
    OtherMechanism,
    /// The client encrypted its greeting for another server.
    Undecipherable,
}

impl Refusal {
    /// `None` if the gatekeeper has said it already.
    pub fn describe(self, is_server: bool) -> Option<&'static str> {
        Some(match (self, CREDENTIALS.get()) {
            (Self::Denied, _) if is_server => return None,
            (Self::Denied, Some(Credentials::Curve { .. })) => {
                "it does not know our key; add our .pub file to its --authorized-keys"
            }
            (Self::Denied, _) => "it does not accept our password; check --password-file",
            (Self::OtherMechanism, None) => {
                "it uses a password or a key; give this tool --password-file or --key too"
            }
            (Self::OtherMechanism, Some(Credentials::Password(_))) => {
                "it uses no password, but a key or nothing; both ends must use the same"
            }
            (Self::OtherMechanism, Some(Credentials::Curve { .. })) => {
                "it uses no key, but a password or nothing; both ends must use the same"
            }
            (Self::Undecipherable, _) => "it expects another server; check its --server-key",
        })
    }
}

/// What else to check when a server hangs up without a word.
pub(crate) fn other_suspect() -> &'static str {
    match CREDENTIALS.get() {
        Some(Credentials::Curve { .. }) => "that --server-key is its public key, ",
        Some(Credentials::Password(_)) => "that it uses a password too, ",
        None => "that it needs no password or key, ",
    }
}
