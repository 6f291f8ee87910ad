//! Decodes blocks and transactions. Symbol calls both entities, and they start with the same
//! header.

use data_encoding::HEXUPPER;
use serde_json::json;

use crate::address::Address;
use crate::fields::{DecodeError, Fields};

const NORMAL_BLOCK: u64 = 0x8143;
const TRANSFER: u64 = 0x4154;

type Names = &'static [(u64, &'static str)];

const NETWORKS: Names = &[(0x68, "mainnet"), (0x98, "testnet")];

const BLOCKS: Names = &[(0x8043, "nemesis"), (NORMAL_BLOCK, "normal"), (0x8243, "importance")];

const TRANSACTIONS: Names = &[
    (0x4141, "aggregate_complete"),
    (0x4241, "aggregate_bonded"),
    (0x4143, "voting_key_link"),
    (0x4243, "vrf_key_link"),
    (0x4144, "account_metadata"),
    (0x4244, "mosaic_metadata"),
    (0x4344, "namespace_metadata"),
    (0x4148, "hash_lock"),
    (0x414c, "account_key_link"),
    (0x424c, "node_key_link"),
    (0x414d, "mosaic_definition"),
    (0x424d, "mosaic_supply_change"),
    (0x434d, "mosaic_supply_revocation"),
    (0x414e, "namespace_registration"),
    (0x424e, "address_alias"),
    (0x434e, "mosaic_alias"),
    (0x4150, "account_address_restriction"),
    (0x4250, "account_mosaic_restriction"),
    (0x4350, "account_operation_restriction"),
    (0x4151, "mosaic_global_restriction"),
    (0x4251, "mosaic_address_restriction"),
    (0x4152, "secret_lock"),
    (0x4252, "secret_proof"),
    (TRANSFER, "transfer"),
    (0x4155, "multisig_account_modification"),
];

/// Only the header is sent, although its size field counts the transactions too.
pub fn block_header(fields: &mut Fields<'_>) -> Result<(), DecodeError> {
    let (_, kind) = entity_header(fields, BLOCKS)?;
    name_of(kind, BLOCKS).ok_or(DecodeError::BlockType(kind))?;
    fields.number("height", 8)?;
    fields.number("timestamp", 8)?;
    fields.number("difficulty", 8)?;
    fields.hex("proof_gamma", 32)?;
    fields.hex("proof_verification_hash", 16)?;
    fields.hex("proof_scalar", 32)?;
    fields.hex("previous_block_hash", 32)?;
    fields.hex("transactions_hash", 32)?;
    fields.hex("receipts_hash", 32)?;
    fields.hex("state_hash", 32)?;
    fields.address("beneficiary_")?;
    fields.number("fee_multiplier", 4)?;
    if kind == NORMAL_BLOCK {
        fields.take("padding", 4)?;
    } else {
        fields.number("voting_eligible_accounts_count", 4)?;
        fields.number("harvesting_eligible_accounts_count", 8)?;
        fields.number("total_voting_balance", 8)?;
        fields.hex("previous_importance_block_hash", 32)?;
    }
    Ok(())
}

pub fn transaction(fields: &mut Fields<'_>) -> Result<(), DecodeError> {
    let length = fields.rest.len() as u64;
    let (size, kind) = entity_header(fields, TRANSACTIONS)?;
    fields.number("max_fee", 8)?;
    fields.number("deadline", 8)?;
    if size != length {
        return Err(DecodeError::WrongSize);
    }
    let body = fields.hex("body", fields.rest.len())?;
    if kind == TRANSFER { Fields::read(body, fields.event, transfer) } else { Ok(()) }
}

fn transfer(fields: &mut Fields<'_>) -> Result<(), DecodeError> {
    fields.address("recipient_")?;
    let message_size = fields.take_number("the message's size", 2)?;
    let mosaic_count = fields.take_number("the count of mosaics", 1)?;
    fields.take("padding", 5)?;
    let mosaics = (0..mosaic_count).map(|_| {
        let (id, amount) = (fields.take_number("mosaics", 8)?, fields.take_number("mosaics", 8)?);
        Ok(json!({"id": format!("{id:016X}"), "amount": amount}))
    });
    let mosaics = mosaics.collect::<Result<Vec<_>, _>>()?;
    fields.set("mosaics", mosaics);

    let message = fields.take("the message", message_size as usize)?;
    fields.set("message_hex", HEXUPPER.encode(message));
    // Wallets start plain text with a 0, and an encrypted message with a 1.
    let text = message.strip_prefix(&[0]).and_then(|text| str::from_utf8(text).ok());
    fields.set("message", text);
    Ok(())
}

/// Reads the fields that blocks and transactions share, and returns the size and the type.
fn entity_header(fields: &mut Fields<'_>, types: Names) -> Result<(u64, u64), DecodeError> {
    let size = fields.number("size", 4)?;
    fields.take("padding", 4)?;
    fields.hex("signature", 64)?;
    let signer = fields.hex("signer_public_key", 32)?;
    fields.take("padding", 4)?;
    fields.number("version", 1)?;
    let network = fields.take_number("network", 1)?;
    fields.set("signer_address", Address::from_public_key(network as u8, signer).to_string());
    fields
        .set("network", name_of(network, NETWORKS).map_or(format!("{network:#04x}"), String::from));
    let kind = fields.number("type", 2)?;
    fields.set("type_name", name_of(kind, types));
    Ok((size, kind))
}

fn name_of(number: u64, names: Names) -> Option<&'static str> {
    names.iter().find_map(|&(known, name)| (known == number).then_some(name))
}
