//! Chooses what a connecting socket dials. libzmq is only ever given numbers or a path.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{anyhow, ensure};

use crate::address::Address;
use crate::lookup::Name;

/// An address that libzmq can dial without a lookup.
#[derive(Clone, PartialEq, Eq)]
pub struct Route {
    pub address: String,
    pub is_ipv6: bool,
}

impl Route {
    fn to(mut address: SocketAddr, port: u16) -> Self {
        address.set_port(port);
        Self { address: format!("tcp://{address}"), is_ipv6: address.is_ipv6() }
    }
}

pub enum Target {
    Fixed(Route),
    Named { name: Arc<Name>, port: u16, prefers_ipv6: bool },
}

impl Target {
    pub fn new(address: &Address, now: Instant) -> anyhow::Result<Self> {
        let fixed = |is_ipv6| Self::Fixed(Route { address: address.to_string(), is_ipv6 });
        let Address::Tcp { host, port } = address else { return Ok(fixed(false)) };
        ensure!(
            host != "*" && *port != 0,
            "* and port 0 are for binding; name the host and port of the peer"
        );
        Ok(match host.parse::<IpAddr>() {
            Ok(ip) => fixed(ip.is_ipv6()),
            Err(_) => Self::Named { name: Name::get(host, now), port: *port, prefers_ipv6: false },
        })
    }

    /// What to dial now. It is `None` while the first lookup runs, and an error until one succeeds.
    pub fn route(&self) -> anyhow::Result<Option<Route>> {
        match self {
            Self::Fixed(route) => Ok(Some(route.clone())),
            Self::Named { name, port, prefers_ipv6 } => {
                let found = name.answer().transpose().map_err(|error| anyhow!(error))?;
                let found = found.unwrap_or_default();
                let preferred = found.iter().find(|address| address.is_ipv6() == *prefers_ipv6);
                Ok(preferred.or(found.first()).map(|&address| Route::to(address, *port)))
            }
        }
    }

    /// Whether the latest lookup still lists this route, in any place.
    pub fn lists(&self, route: &Route) -> bool {
        let Self::Named { name, port, .. } = self else { return true };
        let found = name.answer().and_then(Result::ok).unwrap_or_default();
        found.iter().any(|&address| Route::to(address, *port) == *route)
    }

    /// The name that has to be looked up, if there is one.
    pub fn name(&self) -> Option<&Arc<Name>> {
        match self {
            Self::Fixed(_) => None,
            Self::Named { name, .. } => Some(name),
        }
    }

    pub fn has_both_families(&self) -> bool {
        let found = self.name().and_then(|name| name.answer()?.ok()).unwrap_or_default();
        found.iter().any(SocketAddr::is_ipv4) && found.iter().any(SocketAddr::is_ipv6)
    }

    pub fn switch_family(&mut self) {
        if let Self::Named { prefers_ipv6, .. } = self {
            *prefers_ipv6 = !*prefers_ipv6;
        }
    }
}
