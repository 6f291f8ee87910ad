//! In auto mode an endpoint has two ports, its *twins*: one for the reliable protocol, and one for
//! standard PUSH or PULL.
//!
//! Twins that connect take turns. The standard one always dials first, so that no other program
//! ever sees a handshake of the wrong type. If the peer hangs up on it, the reliable one dials once,
//! and the turn goes back when that connection ends.

use std::cell::RefCell;
use std::rc::Rc;

use crate::listener::Listener;
use crate::target::Route;

/// What a port shares with its twin.
pub enum Twin {
    /// The address stays bound for as long as either port is open.
    Bound {
        _listener: Rc<Listener>,
    },
    Standard(SharedTurn),
    Reliable(SharedTurn),
}

/// Which of two connecting twins should dial.
#[derive(Clone, Default, PartialEq)]
pub enum Turn {
    #[default]
    Standard,
    /// The peer here has hung up on the standard port. So may a tunnel whose far end is down, so
    /// that port keeps its socket, and with it the messages that are queued for a standard peer.
    Trial(Route),
    /// The peer speaks the reliable protocol.
    Reliable,
}

pub type SharedTurn = Rc<RefCell<Turn>>;

impl Twin {
    /// Whether this port must leave the dialling to the other.
    pub fn is_resting(&self) -> bool {
        match self {
            Self::Bound { .. } => false,
            Self::Standard(turn) => *turn.borrow() != Turn::Standard,
            Self::Reliable(turn) => *turn.borrow() == Turn::Standard,
        }
    }
}
