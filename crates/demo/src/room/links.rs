//! The two links of a room, each with its own secret.

use std::net::{IpAddr, SocketAddr};

use fanpipe_net::Address;
use fanpipe_os::random_id;
use qrcodegen::{QrCode, QrCodeEcc};

pub struct Links {
    /// Such as `http://192.168.1.20:8080`.
    origin: String,
    /// The machine's other addresses, in case the first is on the wrong network.
    alternatives: Vec<IpAddr>,
    pub is_loopback: bool,
    pub join_secret: String,
    pub teacher_secret: String,
}

impl Links {
    /// `listen` is the address as the teacher typed it, and `bound` what it came to.
    pub fn new(listen: &Address, bound: SocketAddr) -> anyhow::Result<Self> {
        let mut addresses = match bound.ip().is_unspecified() {
            true => own_addresses()?,
            false => vec![bound.ip()],
        };
        let first = SocketAddr::new(addresses.remove(0), bound.port());
        let origin = match listen {
            Address::Tcp { host, .. }
                if host.contains(char::is_alphabetic) && !host.contains(':') =>
            {
                format!("http://{host}:{}", bound.port())
            }
            _ => format!("http://{first}"),
        };
        Ok(Self {
            origin,
            alternatives: addresses,
            is_loopback: first.ip().is_loopback(),
            // A short link makes a coarse QR code, which scans from further away.
            join_secret: format!("{:016x}", random_id()),
            teacher_secret: secret(),
        })
    }

    pub fn join(&self) -> String {
        format!("{}/join/{}", self.origin, self.join_secret)
    }

    /// The rows of the join link's QR code, with `1` for a dark square and `0` for a light one.
    pub fn qr_rows(&self) -> Vec<String> {
        let Ok(code) = QrCode::encode_text(&self.join(), QrCodeEcc::Low) else { return Vec::new() };
        let row =
            |y| (0..code.size()).map(|x| if code.get_module(x, y) { '1' } else { '0' }).collect();
        (0..code.size()).map(row).collect()
    }

    /// What the teacher is told in the terminal.
    pub fn announcement(&self) -> String {
        let others: Vec<_> = self.alternatives.iter().map(IpAddr::to_string).collect();
        let reach = match (self.is_loopback, &others[..]) {
            (true, _) => "Only this machine can open these links. For phones, use --listen '*:8080' on a network that they share.\n".into(),
            (false, []) => String::new(),
            (false, others) => format!("If phones cannot reach that address, try --listen with {}.\n", others.join(" or ")),
        };
        format!(
            "join     {}\nteacher  {}/teacher/{}\n\n\
             Open the teacher's link, and only then connect the projector. The page shows a QR code.\n\
             The teacher's link controls the room, so keep this terminal out of sight.\n\
             {reach}Ctrl-C ends the room.\n",
            self.join(),
            self.origin,
            self.teacher_secret
        )
    }
}

/// 128 random bits, in hex.
fn secret() -> String {
    format!("{:016x}{:016x}", random_id(), random_id())
}

/// This machine's addresses, with the one that phones are likeliest to reach first. Without a
/// network that is loopback.
fn own_addresses() -> std::io::Result<Vec<IpAddr>> {
    let mut interfaces = if_addrs::get_if_addrs()?;
    interfaces.retain(|it| it.is_oper_up() && !it.is_loopback() && it.ip().is_ipv4());
    // The names of Wi-Fi and Ethernet interfaces start with these letters, and those of bridges and
    // tunnels do not.
    interfaces.sort_by_key(|it| (!it.name.starts_with('w'), !it.name.starts_with('e')));
    let addresses: Vec<_> = interfaces.iter().map(|it| it.ip()).collect();
    Ok(if addresses.is_empty() { vec![[127, 0, 0, 1].into()] } else { addresses })
}
