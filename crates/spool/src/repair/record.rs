//! Decodes a row from SQLite's record format.

use rusqlite::types::Value;

/// What a column may hold. No two tables have the same columns, so they also tell to which table a
/// stray row belongs.
#[derive(Clone, Copy)]
pub enum Column {
    /// An `INTEGER PRIMARY KEY`, which is stored as the row's id and not in the record.
    Key,
    Integer,
    /// An integer that is not negative, and is small enough to be added up safely.
    Count,
    Text,
    Blob,
    Optional(&'static Column),
    /// A later format has added it, so older rows end before it. It is then null, and may be so anyway.
    Added(&'static Column),
}

const MAX_COUNT: i64 = 1 << 48;

/// Returns the record's values, if it is well formed and has exactly these columns.
pub fn decode(record: &[u8], id: Option<i64>, columns: &[Column]) -> Option<Vec<Value>> {
    let mut rest = record;
    let header_size = usize::try_from(take_varint(&mut rest)?).ok()?;
    let mut types = record.get(record.len() - rest.len()..header_size)?;
    let mut body = &record[header_size..];
    let values = columns
        .iter()
        .map(|&column| match column {
            Column::Added(_) if types.is_empty() => Some(Value::Null),
            _ => fit(take_value(take_varint(&mut types)?, &mut body)?, column, id),
        })
        .collect();
    if types.is_empty() && body.is_empty() { values } else { None }
}

/// A varint has up to eight bytes of seven bits each, and then perhaps a ninth of eight bits.
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for _ in 0..8 {
        let byte = *bytes.split_off_first()?;
        value = value << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
    }
    Some(value << 8 | u64::from(*bytes.split_off_first()?))
}

fn take_value(serial_type: u64, body: &mut &[u8]) -> Option<Value> {
    let mut take = |size: u64| body.split_off(..usize::try_from(size).ok()?);
    Some(match serial_type {
        0 => Value::Null,
        1..=6 => {
            let (first, rest) =
                take([1, 2, 3, 4, 6, 8][serial_type as usize - 1])?.split_first()?;
            let start = i64::from(first.cast_signed());
            Value::Integer(rest.iter().fold(start, |value, &byte| value << 8 | i64::from(byte)))
        }
        8 => Value::Integer(0),
        9 => Value::Integer(1),
        12.. if serial_type.is_multiple_of(2) => {
            Value::Blob(take((serial_type - 12) / 2)?.to_vec())
        }
        13.. => Value::Text(String::from_utf8_lossy(take((serial_type - 13) / 2)?).into_owned()),
        _ => return None,
    })
}

fn fit(value: Value, column: Column, id: Option<i64>) -> Option<Value> {
    match (column, &value) {
        (Column::Key, Value::Null) => id.map(Value::Integer),
        (Column::Integer, Value::Integer(_))
        | (Column::Count, Value::Integer(0..MAX_COUNT))
        | (Column::Text, Value::Text(_))
        | (Column::Blob, Value::Blob(_))
        | (Column::Optional(_) | Column::Added(_), Value::Null) => Some(value),
        (Column::Optional(&column) | Column::Added(&column), _) => fit(value, column, id),
        _ => None,
    }
}
