//! All the connections of a server, and the choice of which to drop.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::Semaphore;
use tokio::task::Id;

use crate::client::{Client, Phase, Turn};
use crate::limits::Limits;

pub struct Clients {
    pub limits: Limits,
    /// The turns of large messages.
    pub turns: Arc<Semaphore>,
    by_task: Mutex<HashMap<Id, Client>>,
}

impl Clients {
    pub fn new(limits: Limits) -> Self {
        let turns = Arc::new(Semaphore::new(limits.large_messages()));
        Self { limits, turns, by_task: Mutex::default() }
    }

    /// Adds a client. If that makes too many, it drops the one that has been idle for longest.
    /// There always is one, because subscribers may not take every connection.
    pub fn insert(&self, task: Id, client: Client) {
        let mut clients = self.lock();
        clients.insert(task, client);
        if clients.len() > self.limits.connections {
            let idle = clients.values().filter(|client| client.state().phase == Phase::Request);
            idle.min_by_key(|client| client.state().deadline).inspect(|client| client.disconnect());
        }
    }

    pub fn remove(&self, task: Id) {
        self.lock().remove(&task);
    }

    pub fn admits_subscriber(&self) -> bool {
        let (clients, most) = (self.lock(), self.limits.subscribers());
        let subscribers = clients.values().filter(|client| client.state().phase != Phase::Request);
        clients.len() < most || subscribers.count() < most
    }

    /// Drops the clients that have stalled, and those whose large message keeps another waiting.
    pub fn drop_stalled(&self, now: Instant) {
        let clients = self.lock();
        let (mut waiting, mut overdue) = (0, Vec::new());
        for client in clients.values() {
            if client.has_stalled(now) {
                client.disconnect();
            }
            let state = client.state();
            match state.turn {
                Turn::Awaited => waiting += 1,
                Turn::Held { since, .. } if now >= since + self.limits.turn() => {
                    overdue.push((state.deadline, client));
                }
                _ => {}
            }
        }
        overdue.sort_by_key(|&(deadline, _)| deadline);
        overdue.iter().take(waiting).for_each(|(_, client)| client.disconnect());
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Id, Client>> {
        self.by_task.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
