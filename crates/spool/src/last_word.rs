//! Keeps workers with `--until-done` from leaving while jobs are waiting in the spool.
//!
//! They leave once every producer has ended, and a producer ends as soon as its jobs are stored.
//! So word of the last one's end is held back until the spool is empty.

use std::collections::HashSet;

use fanpipe_core::{Standing, random_id};

type Word = (u64, Standing);

pub struct LastWord {
    active: HashSet<u64>,
    held_back: Option<Word>,
    /// Whose end was being held back when the device last ran.
    inherited: Option<u64>,
}

impl LastWord {
    pub fn new(inherited: Option<u64>) -> Self {
        Self { active: HashSet::new(), held_back: None, inherited }
    }

    pub fn producer(&self) -> Option<u64> {
        self.held_back.map(|(id, _)| id).or(self.inherited)
    }

    /// What to tell the workers, given what has been `heard` of the producers.
    pub fn reword(&mut self, heard: Vec<Word>, has_backlog: bool) -> Vec<Word> {
        let mut told = Vec::new();
        let is_unclaimed = has_backlog && self.active.is_empty() && self.held_back.is_none();
        if let Some(id) = self.inherited.take().or_else(|| is_unclaimed.then(random_id)) {
            told.push((id, Standing::Active));
            self.held_back = Some((id, Standing::Ended));
        }
        for (id, standing) in heard {
            self.held_back.take_if(|(held, _)| *held == id);
            if standing == Standing::Active {
                self.active.insert(id);
                told.push((id, standing));
            } else {
                // The workers must know of it, if they are to wait for its end.
                told.extend((!self.active.remove(&id)).then_some((id, Standing::Active)));
                told.extend(self.held_back.replace((id, standing)));
            }
        }
        told.extend(self.held_back.take_if(|_| !has_backlog));
        told
    }
}

#[cfg(test)]
mod tests {
    use Standing::{Active, Ended, Lost};

    use super::*;

    #[test]
    fn only_the_latest_end_waits_for_the_backlog() {
        let mut word = LastWord::new(Some(1));
        assert_eq!(word.reword(vec![(2, Active)], true), [(1, Active), (2, Active)]);
        assert_eq!(word.reword(vec![(2, Lost)], true), [(1, Ended)]);
        assert_eq!(word.reword(vec![], true), []);
        assert_eq!(word.reword(vec![], false), [(2, Lost)]);
        assert_eq!(word.producer(), None);
    }
}
