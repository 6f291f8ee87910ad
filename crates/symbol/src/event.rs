//! Decodes a whole multipart message into a JSON object.

use data_encoding::HEXUPPER;
use serde_json::{Value, json};

use crate::address::Address;
use crate::entity::{block_header, transaction};
use crate::fields::{DecodeError, Event, Fields, set_address};
use crate::topic::{Payload, Topic};

/// Returns an object with the event's fields. If the message cannot be decoded, the object has an
/// `error` and the frames in hex instead.
pub fn decode(frames: &[&[u8]]) -> Value {
    read_event(frames).map_or_else(
        |error| {
            let frames = Vec::from_iter(frames.iter().map(|frame| HEXUPPER.encode(frame)));
            json!({"error": error.to_string(), "frames": frames})
        },
        Value::Object,
    )
}

fn read_event(frames: &[&[u8]]) -> Result<Event, DecodeError> {
    let (first, payload) = frames.split_first().ok_or(DecodeError::UnknownTopic)?;
    let (topic, address) = Topic::parse(first).ok_or(DecodeError::UnknownTopic)?;
    let mut event = Event::from_iter([("topic".into(), topic.name.into())]);
    address.into_iter().for_each(|address| set_address(&mut event, "", address));

    let hash =
        |frame, key, event: &mut _| Fields::read(frame, event, |it| it.hex(key, 32).map(drop));
    let height =
        |frame, event: &mut _| Fields::read(frame, event, |it| it.number("height", 8).map(drop));
    match (topic.payload, payload, address) {
        (Payload::Block, &[header, entity, generation], _) => {
            Fields::read(header, &mut event, block_header)?;
            hash(entity, "entity_hash", &mut event)?;
            hash(generation, "generation_hash", &mut event)?;
        }
        (Payload::Transaction, &[whole, entity, merkle, block], _) => {
            Fields::read(whole, &mut event, transaction)?;
            hash(entity, "entity_hash", &mut event)?;
            hash(merkle, "merkle_component_hash", &mut event)?;
            height(block, &mut event)?;
        }
        (Payload::Height, &[frame], _) => height(frame, &mut event)?,
        (Payload::Hash, &[frame], _) => hash(frame, "entity_hash", &mut event)?,
        (Payload::Finalization, &[frame], _) => Fields::read(frame, &mut event, finalization)?,
        (Payload::Status, &[frame], _) => Fields::read(frame, &mut event, status)?,
        (Payload::Cosignature, &[frame], Some(address)) => {
            Fields::read(frame, &mut event, |fields| cosignature(fields, address.network()))?;
        }
        _ => return Err(DecodeError::FrameCount),
    }
    Ok(event)
}

fn finalization(fields: &mut Fields<'_>) -> Result<(), DecodeError> {
    fields.number("epoch", 4)?;
    fields.number("point", 4)?;
    fields.number("height", 8)?;
    fields.hex("entity_hash", 32).map(drop)
}

fn status(fields: &mut Fields<'_>) -> Result<(), DecodeError> {
    fields.hex("entity_hash", 32)?;
    fields.number("deadline", 8)?;
    fields.number("code", 4).map(drop)
}

/// A cosignature does not name its network, so the caller takes that from the topic's address.
fn cosignature(fields: &mut Fields<'_>, network: u8) -> Result<(), DecodeError> {
    fields.number("version", 8)?;
    let signer = fields.hex("signer_public_key", 32)?;
    fields.set("signer_address", Address::from_public_key(network, signer).to_string());
    fields.hex("signature", 64)?;
    fields.hex("parent_hash", 32).map(drop)
}
