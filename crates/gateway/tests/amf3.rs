//! `amf3-values.jsonl` was made for this project with Py3AMF 0.9.1.

use fanpipe_gateway::amf3::{Amf3Error, decode, encode};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn samples() -> impl Iterator<Item = (Vec<u8>, Value, String)> {
    include_str!("amf3-values.jsonl").lines().map(|line| {
        let mut sample: Value = serde_json::from_str(line).unwrap();
        let bytes = hex::decode(sample["hex"].as_str().unwrap()).unwrap();
        (bytes, sample["json"].take(), sample["note"].to_string())
    })
}

#[test]
fn every_sample_decodes_and_encodes() {
    assert_eq!(samples().count(), 34);
    for (bytes, value, note) in samples() {
        assert_eq!(decode(&bytes).unwrap(), value, "{note}");
        let encoded = encode(&value).unwrap();
        assert_eq!(decode(&encoded).unwrap(), value, "{note}");
        assert!(encoded == bytes || note.contains("refer"), "{note}");
        assert!(
            (0..bytes.len()).all(|cut| decode(&bytes[..cut]) == Err(Amf3Error::Truncated)),
            "{note}"
        );
    }
}

#[test]
fn depth_cycles_false_lengths_and_bombs_are_refused() {
    assert_eq!(decode(&[9, 3, 1].repeat(100_000)), Err(Amf3Error::TooDeep));
    assert_eq!(decode(&[9, 3, 1, 9, 0]), Err(Amf3Error::TooDeep));
    assert_eq!(decode(&[9, 0xff, 0xff, 0xff, 0xff, 1]), Err(Amf3Error::Truncated));

    // A string of 1000 bytes, and 2000 references to it.
    let echoes = [&[9, 0x9f, 0x23, 1, 6, 0x8f, 0x51][..], &[b'x'; 1000], &[6, 0].repeat(2000)];
    assert_eq!(decode(&echoes.concat()), Err(Amf3Error::TooLarge));

    // Forty arrays, each of which holds the one before it twice.
    let mut bomb = vec![9, 2 * 41 + 1, 1, 9, 1, 1];
    bomb.extend((1..=40).flat_map(|before| [9, 5, 1, 9, 2 * before, 9, 2 * before]));
    assert_eq!(decode(&bomb), Err(Amf3Error::TooLarge));
}

#[test]
fn what_amf3_cannot_hold_is_refused() {
    let deep = (0..70).fold(json!(0), |inner, _| json!([inner]));
    for value in [deep, json!({"": 1}), json!(9_007_199_254_740_993u64), json!({"$bytes": "x"})] {
        assert!(encode(&value).is_err(), "{value}");
    }
    assert_eq!(decode(&encode(&json!({"$double": "NaN"})).unwrap()), Ok(json!({"$double": "NaN"})));
}

fn values() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::from),
        (-(1 << 28)..1 << 28).prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        any::<String>().prop_map(Value::from),
    ];
    leaf.prop_recursive(5, 50, 5, |inner| {
        let object = btree_map("[a-z]{1,3}", inner.clone(), 0..5).prop_map(Value::from_iter);
        prop_oneof![vec(inner, 0..5).prop_map(Value::from), object]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_value_comes_back_as_it_was(value in values()) {
        prop_assert_eq!(decode(&encode(&value).unwrap()).unwrap(), value);
    }
}
