//! The fate of every job in a round. All that the pages count or tell about jobs is read from here.
//!
//! A ZeroMQ message holds only the id of its job. So a text is kept in one place, and can be erased.

use std::collections::{BTreeMap, VecDeque};

use fanpipe_protocol::Jobs;

use super::state::PersonId;

/// With this many unfinished jobs, nobody can send another.
const MAX_JOBS: usize = 100_000;

/// How many of a sender's latest jobs are remembered after they have ended.
const LATEST_KEPT: usize = 10;

const DEALS_KEPT: usize = 100;

pub type JobId = u64;

/// Someone who sends jobs. People also receive them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Party {
    Flow,
    Flood,
    Person(PersonId),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// It waits at its producer.
    Queued,
    /// Its producer has given it to ZeroMQ and kept no copy, as happens in plain mode.
    OnTheWay,
    /// It is in someone's hand or pile.
    Held,
    Done,
    /// It went with the consumer or the producer that had the only copy.
    Lost,
    /// It was on the way and has not arrived. It counts as lost unless it turns up after all.
    Missing,
    /// It was unfinished when an earlier round ended, and does not count in this one.
    Cleared,
}

pub struct Job {
    pub sender: Party,
    /// It is `None` once the sender has left.
    pub text: Option<String>,
    pub fate: Fate,
    pub last_deal: Option<Deal>,
}

/// One delivery of a job to a person. A job that is dealt again gets a new deal, with a higher id.
#[derive(Clone, Copy)]
pub struct Deal {
    pub id: u64,
    pub job: JobId,
    pub from: Party,
    pub to: Party,
}

/// What became of the jobs that a consumer held when it ended.
#[derive(Clone, Copy, Default)]
pub struct Crash {
    pub lost: u64,
    pub returned: u64,
}

/// What one party has sent and received in this round.
#[derive(Default)]
pub struct Account {
    pub sent: u64,
    /// The last jobs that it sent, with the newest first.
    latest: VecDeque<JobId>,
    /// Jobs that are not in its producer's queue yet.
    pub unsent: VecDeque<JobId>,
    /// How many wait in that queue.
    pub queue: u64,
    /// The jobs as they came from its consumer's socket. The first is in its hand, and the others
    /// are its pile.
    pub held: VecDeque<(Deal, Jobs)>,
    /// Jobs that its consumer has yet to report as done.
    pub unreported: Vec<Jobs>,
    pub dealt: u64,
    pub done: u64,
    pub lost: u64,
    pub last_crash: Option<Crash>,
}

/// Each job that was sent in this round is in one of the five counts after `sent`.
#[derive(Default)]
pub struct Totals {
    pub sent: u64,
    pub queued: u64,
    pub on_the_way: u64,
    pub held: u64,
    pub done: u64,
    pub lost: u64,
    /// How often a job has gone back to its producer.
    pub returned: u64,
}

pub struct Ledger {
    /// The jobs that may still change, and the latest of each sender.
    jobs: BTreeMap<JobId, Job>,
    /// The flow, the flood and each person in the room have one.
    accounts: BTreeMap<Party, Account>,
    totals: Totals,
    /// The latest deals, with the newest last.
    deals: VecDeque<Deal>,
    /// Ids of jobs and deals go on counting from round to round.
    last_id: u64,
}

impl Fate {
    /// What the pages call it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Queued | Self::OnTheWay => "waiting",
            Self::Held => "held",
            Self::Done => "done",
            Self::Lost | Self::Missing => "lost",
            Self::Cleared => "cleared",
        }
    }

    fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Lost | Self::Cleared)
    }
}

impl Account {
    pub fn pile_size(&self) -> usize {
        self.held.len().saturating_sub(1)
    }
}

impl Totals {
    fn of(&mut self, fate: Fate) -> Option<&mut u64> {
        match fate {
            Fate::Queued => Some(&mut self.queued),
            Fate::OnTheWay => Some(&mut self.on_the_way),
            Fate::Held => Some(&mut self.held),
            Fate::Done => Some(&mut self.done),
            Fate::Lost | Fate::Missing => Some(&mut self.lost),
            Fate::Cleared => None,
        }
    }
}

impl Ledger {
    pub fn new() -> Self {
        Self {
            jobs: BTreeMap::new(),
            accounts: [Party::Flow, Party::Flood].map(|it| (it, Account::default())).into(),
            totals: Totals::default(),
            deals: VecDeque::new(),
            last_id: 0,
        }
    }

    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    pub fn deals(&self) -> impl Iterator<Item = &Deal> {
        self.deals.iter()
    }

    pub fn account(&self, party: Party) -> &Account {
        &self.accounts[&party]
    }

    /// Opens the account if it is new.
    pub fn account_mut(&mut self, party: Party) -> &mut Account {
        self.accounts.entry(party).or_default()
    }

    /// The jobs in someone's hand and pile.
    pub fn held_by(&self, party: Party) -> impl Iterator<Item = (&Deal, &Job)> {
        self.account(party).held.iter().map(|(deal, _)| (deal, &self.jobs[&deal.job]))
    }

    /// The last jobs that someone sent, with the newest first.
    pub fn latest_from(&self, party: Party) -> impl Iterator<Item = &Job> {
        self.account(party).latest.iter().map(|id| &self.jobs[id])
    }

    pub fn on_the_way(&self) -> impl Iterator<Item = JobId> {
        self.jobs.iter().filter(|(_, job)| job.fate == Fate::OnTheWay).map(|(&id, _)| id)
    }

    /// Whether everyone has to wait for some jobs to end.
    pub fn is_full(&self) -> bool {
        self.jobs.len() >= MAX_JOBS
    }

    /// Whether this sender has to wait before it sends another job.
    pub fn is_blocked(&self, sender: Party) -> bool {
        !self.account(sender).unsent.is_empty() || self.is_full()
    }

    /// Makes a job, for the sender's producer to take.
    pub fn send(&mut self, sender: Party, text: String) {
        let id = self.new_id();
        self.jobs.insert(id, Job { sender, text: Some(text), fate: Fate::Queued, last_deal: None });
        self.totals.sent += 1;
        self.totals.queued += 1;
        let account = self.account_mut(sender);
        account.sent += 1;
        account.unsent.push_back(id);
        account.latest.push_front(id);
        if let Some(oldest) = account.latest.remove(LATEST_KEPT) {
            self.forget_if_unused(oldest);
        }
    }

    /// Notes that a producer has given a job to ZeroMQ for good.
    pub fn let_go(&mut self, job: JobId) {
        self.set_fate(job, Fate::OnTheWay);
    }

    /// Gives up on a job that is on the way.
    pub fn give_up(&mut self, job: JobId) {
        self.set_fate(job, Fate::Missing);
    }

    /// Notes that a job has arrived at someone's consumer.
    pub fn deal(&mut self, job: JobId, to: Party, original: Jobs) {
        let id = self.new_id();
        let Some(entry) = self.jobs.get_mut(&job).filter(|it| !it.fate.is_final()) else {
            // The job crossed the news of its end: a crash swallowed the report that it was done,
            // or its sender has just left. Nobody is asked to do it.
            return self.account_mut(to).unreported.push(original);
        };
        let deal = Deal { id, job, from: entry.sender, to };
        if let (Some(earlier), Fate::Held) = (entry.last_deal.replace(deal), entry.fate) {
            // The device has given up on the earlier holder, as it does after a long pause.
            self.account_mut(earlier.to).held.retain(|(it, _)| it.job != job);
            self.totals.returned += 1;
        }
        self.set_fate(job, Fate::Held);
        let account = self.account_mut(to);
        account.held.push_back((deal, original));
        account.dealt += 1;
        self.deals.push_back(deal);
        self.deals.drain(..self.deals.len().saturating_sub(DEALS_KEPT));
    }

    /// Finishes the job in someone's hand, if that is still the one of this deal.
    pub fn finish(&mut self, holder: Party, deal: u64) {
        let account = self.account_mut(holder);
        if account.held.front().is_some_and(|(hand, _)| hand.id == deal)
            && let Some((Deal { job, .. }, original)) = account.held.pop_front()
        {
            account.unreported.push(original);
            account.done += 1;
            self.set_fate(job, Fate::Done);
        }
    }

    /// Ends someone's consumer.
    pub fn crash(&mut self, holder: Party, producers_keep_jobs: bool) {
        let held = std::mem::take(&mut self.account_mut(holder).held);
        let crash = self.release(held, producers_keep_jobs);
        let account = self.account_mut(holder);
        account.unreported.clear();
        account.lost += crash.lost;
        account.last_crash = Some(crash);
    }

    /// Ends someone's consumer and their producer. The jobs that wait in the producer are lost. The
    /// others go on without their texts, so that nobody can leave a rude one behind.
    pub fn leave(&mut self, party: Party, producers_keep_jobs: bool) {
        let account = self.accounts.remove(&party).unwrap_or_default();
        self.release(account.held, producers_keep_jobs);
        self.jobs.values_mut().filter(|job| job.sender == party).for_each(|job| job.text = None);
        let sent = self.jobs.iter().filter(|(_, job)| job.sender == party);
        for (id, fate) in Vec::from_iter(sent.map(|(&id, job)| (id, job.fate))) {
            match fate {
                Fate::Queued => self.set_fate(id, Fate::Lost),
                _ => self.forget_if_unused(id),
            }
        }
    }

    /// Starts from zero. Senders can still see which of their latest jobs were cut short.
    pub fn start_round(&mut self) {
        let mut jobs = std::mem::take(&mut self.jobs);
        jobs.retain(|_, job| !matches!(job.fate, Fate::Done | Fate::Lost | Fate::Missing));
        for account in self.accounts.values_mut() {
            for id in std::mem::take(account).latest {
                if let Some(job) = jobs.remove(&id) {
                    self.jobs.insert(id, Job { fate: Fate::Cleared, last_deal: None, ..job });
                    account.latest.push_back(id);
                }
            }
        }
        self.totals = Totals::default();
        self.deals.clear();
    }

    /// A job whose consumer has ended goes back only if producers keep their jobs, and its own
    /// producer is still there.
    fn release(&mut self, held: VecDeque<(Deal, Jobs)>, producers_keep_jobs: bool) -> Crash {
        let mut crash = Crash::default();
        for (deal, _) in held {
            let is_kept = producers_keep_jobs && self.accounts.contains_key(&deal.from);
            *(if is_kept { &mut crash.returned } else { &mut crash.lost }) += 1;
            self.set_fate(deal.job, if is_kept { Fate::Queued } else { Fate::Lost });
        }
        self.totals.returned += crash.returned;
        crash
    }

    /// Every change of a job's fate within a round goes through here, so the totals always add up.
    fn set_fate(&mut self, id: JobId, fate: Fate) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let before = std::mem::replace(&mut job.fate, fate);
        self.totals.of(before).into_iter().for_each(|count| *count -= 1);
        self.totals.of(fate).into_iter().for_each(|count| *count += 1);
        self.forget_if_unused(id);
    }

    fn forget_if_unused(&mut self, id: JobId) {
        if let Some(job) = self.jobs.get(&id)
            && job.fate.is_final()
            && !self.accounts.get(&job.sender).is_some_and(|it| it.latest.contains(&id))
        {
            self.jobs.remove(&id);
        }
    }

    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

#[cfg(test)]
mod tests {
    use fanpipe_protocol::BatchBuilder;

    use super::*;

    const ADA: Party = Party::Person(1);
    const BO: Party = Party::Person(2);

    fn send(ledger: &mut Ledger) -> JobId {
        ledger.send(Party::Flow, "job".into());
        ledger.account_mut(Party::Flow).unsent.pop_front().unwrap()
    }

    fn deal(ledger: &mut Ledger, job: JobId, to: Party) -> u64 {
        let mut batch = BatchBuilder::default();
        batch.push([job.to_string()]);
        ledger.deal(job, to, Jobs::numbered(batch.finish(), &mut Default::default()));
        ledger.last_id
    }

    /// The numbers of jobs that are waiting, held, done and lost.
    fn totals(Ledger { totals, .. }: &Ledger) -> [u64; 4] {
        [totals.queued + totals.on_the_way, totals.held, totals.done, totals.lost]
    }

    #[test]
    fn a_missing_job_is_lost_until_it_turns_up() {
        let mut ledger = Ledger::new();
        let job = send(&mut ledger);
        ledger.let_go(job);
        ledger.give_up(job);
        assert_eq!(totals(&ledger), [0, 0, 0, 1]);
        deal(&mut ledger, job, ADA);
        assert_eq!(totals(&ledger), [0, 1, 0, 0]);
    }

    #[test]
    fn a_job_that_is_dealt_again_is_held_once_and_done_once() {
        let mut ledger = Ledger::new();
        let job = send(&mut ledger);
        let [first, second] = [ADA, BO].map(|to| deal(&mut ledger, job, to));
        ledger.finish(ADA, first);
        assert_eq!(totals(&ledger), [0, 1, 0, 0]);
        ledger.finish(BO, second);
        deal(&mut ledger, job, ADA);
        assert_eq!(totals(&ledger), [0, 0, 1, 0]);
        assert_eq!((ledger.account(ADA).held.len(), ledger.account(ADA).unreported.len()), (0, 1));
    }

    #[test]
    fn unfinished_jobs_are_limited_and_ended_ones_are_forgotten() {
        let mut ledger = Ledger::new();
        for _ in 0..MAX_JOBS {
            let job = send(&mut ledger);
            deal(&mut ledger, job, ADA);
        }
        assert!(ledger.is_blocked(Party::Flood));
        ledger.crash(ADA, false);
        assert_eq!(ledger.jobs.len(), LATEST_KEPT);
    }
}
