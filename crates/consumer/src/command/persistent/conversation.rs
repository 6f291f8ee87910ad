//! What a program has been asked and what it has said, whether in lines or in records.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};

use bstr::ByteSlice;
use bytes::Bytes;
use fanpipe_protocol::Jobs;

use super::lines::Piece;
use super::protocol::{self, Greeting, Line};
use super::records::{Kind, Record};

/// What a program has made of some jobs.
pub enum Answer {
    Output(Bytes),
    Error(String),
    /// It has not started them.
    Returned,
}

#[derive(Default)]
pub struct Conversation {
    pub greeting: Option<Greeting>,
    /// Why the program cannot work on this machine, if it has said so.
    pub refusal: Option<String>,
    /// The jobs of each request, by its id.
    pub unanswered: BTreeMap<u64, Jobs>,
    pub answers: Vec<(Jobs, Answer)>,
    pub has_answered: bool,
    has_warned: bool,
}

impl Conversation {
    pub fn count_unanswered(&self) -> u64 {
        self.unanswered.values().map(Jobs::len).sum()
    }

    pub fn gives_back(&self) -> bool {
        self.greeting.is_some_and(|greeting| greeting.gives_back)
    }

    pub fn handle_record(&mut self, record: Record) -> io::Result<()> {
        let Record { kind, numbers: [position, count], body } = record;
        let misfit = || io::Error::new(ErrorKind::InvalidData, "an answer that fits no request");
        let answer = match kind {
            Kind::Done => Answer::Output(body),
            Kind::Failed => Answer::Error(body.to_str_lossy().into()),
            Kind::Returned => Answer::Returned,
            Kind::Refusal => {
                self.refusal = Some(body.to_str_lossy().into());
                return Ok(());
            }
            _ => return Err(misfit()),
        };
        // With records, the id of some jobs is the position of the first.
        let (&id, jobs) = self.unanswered.range(..=position).next_back().ok_or_else(misfit)?;
        if count == 0 || (position - id).saturating_add(count) > jobs.len() {
            return Err(misfit());
        }
        let mut rest = self.unanswered.remove(&id).ok_or_else(misfit)?;
        let before = rest.take_first(position - id);
        self.answers.extend(rest.take_first(count).map(|jobs| (jobs, answer)));
        self.has_answered = true;
        let left = before.into_iter().chain([rest]).filter(|jobs| !jobs.is_empty());
        self.unanswered.extend(left.map(|jobs| (jobs.id.position, jobs)));
        Ok(())
    }

    pub fn handle_line(&mut self, piece: Piece<'_>) {
        let line = match piece {
            Piece::Line(line) => line,
            Piece::Oversize(ends) => return self.handle_oversize(ends),
        };
        match protocol::parse(line) {
            Line::Ready(greeting) if self.greeting.is_none() => {
                return self.greeting = Some(greeting);
            }
            Line::Refusal(reason) if self.greeting.is_none() => return self.refusal = Some(reason),
            Line::Returned(id) if self.unanswered.contains_key(&id) => {
                // To any other program the key means nothing, so the line says that the job is done.
                let answer =
                    if self.gives_back() { Answer::Returned } else { Answer::Output(Bytes::new()) };
                return self.answer(id, answer);
            }
            Line::Answer { id, result, .. } if self.unanswered.contains_key(&id) => {
                let output = result.map(Bytes::from);
                return self.answer(id, output.map_or_else(Answer::Error, Answer::Output));
            }
            Line::Answer { id, is_explicit: true, .. } if !self.has_warned => {
                self.has_warned = true;
                log::warn!(
                    "the program answered id {id}, which no waiting request has; such lines go to stderr"
                );
            }
            Line::Other if !self.has_warned && self.seems_to_answer(line).is_some() => {
                self.has_warned = true;
                log::warn!("this line is not an answer, which is a JSON object with an integer id");
            }
            _ => {}
        }
        // A broken stderr does not make the job a failure.
        let _ = io::stderr().write_all(&[line, b"\n"].concat());
    }

    fn handle_oversize(&mut self, ends: &[u8]) {
        match self.seems_to_answer(ends) {
            Some(id) => self.answer(id, Answer::Error("its answer is over --max-size".into())),
            None => log::warn!("dropped a line from the program, as it is over --max-size"),
        }
    }

    /// The waiting request that a line which cannot be parsed is probably meant for.
    fn seems_to_answer(&self, text: &[u8]) -> Option<u64> {
        let has_result = text.contains_str("\"output\"") || text.contains_str("\"error\"");
        let mut ids = self.unanswered.keys().copied().take_while(|_| has_result);
        ids.find(|id| text.contains_str(id.to_string()))
    }

    fn answer(&mut self, id: u64, answer: Answer) {
        self.answers.extend(self.unanswered.remove(&id).map(|job| (job, answer)));
        self.has_answered = true;
    }
}
