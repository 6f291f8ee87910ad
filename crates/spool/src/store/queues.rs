//! What the spool knows of each queue.

use fanpipe_protocol::{ProducerState, QueueName};
use rusqlite::{Connection, OptionalExtension};

use super::rows;

/// The queues that have waiting jobs. It takes one lookup for each, however many jobs they have.
pub fn waiting(sql: &Connection) -> rusqlite::Result<Vec<QueueName>> {
    let mut next = sql.prepare_cached(
        "SELECT queue FROM submissions WHERE waiting > 0 AND queue > ? ORDER BY queue LIMIT 1",
    )?;
    let (mut queues, mut last) = (Vec::new(), String::new());
    while let Some(name) = next.query_row([&last], |row| row.get::<_, String>(0)).optional()? {
        queues.extend(name.parse());
        last = name;
    }
    Ok(queues)
}

pub fn has_waiting(sql: &Connection, queue: &QueueName) -> rusqlite::Result<bool> {
    sql.prepare_cached("SELECT 1 FROM submissions WHERE waiting > 0 AND queue = ?")?
        .exists([queue.as_str()])
}

/// The number of the first batch from `from` on that may have waiting jobs of this queue. If there
/// is none, it is the number that the next new job will get.
pub fn next_batch(sql: &Connection, queue: &QueueName, from: u64) -> rusqlite::Result<u64> {
    let mut submissions = sql.prepare_cached(
        "SELECT first, (SELECT min(first) FROM batches WHERE run = submissions.run AND first >= ?2)
         FROM submissions WHERE waiting > 0 AND queue = ?1 AND next > ?2 ORDER BY first",
    )?;
    let mut lowest = rows::totals(sql)?.next.max(from);
    for row in submissions.query_map((queue.as_str(), from), |row| row.try_into())? {
        let (first, batch): (u64, Option<u64>) = row?;
        if first >= lowest {
            break;
        }
        lowest = lowest.min(batch.unwrap_or(lowest));
    }
    Ok(lowest)
}

/// The named queues with a producer whose end has yet to be announced.
pub fn producers(sql: &Connection) -> rusqlite::Result<Vec<(QueueName, (u64, ProducerState))>> {
    let mut all = sql.prepare("SELECT * FROM queue_producers")?;
    let decoded = all.query_map([], |row| {
        let (name, id, state): (String, _, _) = row.try_into()?;
        Ok(name.parse().ok().zip(rows::producer(id, state)))
    })?;
    decoded.filter_map(Result::transpose).collect()
}

pub fn set_producer(
    sql: &Connection,
    queue: &QueueName,
    producer: Option<(u64, ProducerState)>,
) -> rusqlite::Result<()> {
    match producer {
        Some((id, state)) => sql
            .prepare_cached("REPLACE INTO queue_producers VALUES (?, ?, ?)")?
            .execute((queue.as_str(), id.cast_signed(), state as u8)),
        None => sql
            .prepare_cached("DELETE FROM queue_producers WHERE queue = ?")?
            .execute([queue.as_str()]),
    }
    .map(drop)
}
