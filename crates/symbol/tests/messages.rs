//! `symbol-messages.jsonl` was made for this project with symbol-sdk-python 3.3.3.

use fanpipe_symbol::{decode, subscription};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::Value;

type Frames = Vec<Vec<u8>>;

fn samples() -> Vec<(Frames, Value)> {
    let sample = |line| {
        let mut sample: Value = serde_json::from_str(line).unwrap();
        let frames = sample["frames"].as_array().unwrap().iter();
        let frames = frames.map(|frame| hex::decode(frame.as_str().unwrap()).unwrap()).collect();
        (frames, sample["expect"].take())
    };
    include_str!("symbol-messages.jsonl").lines().map(sample).collect()
}

fn decoded(frames: &Frames) -> Value {
    decode(&Vec::from_iter(frames.iter().map(Vec::as_slice)))
}

#[test]
fn every_sample_has_exactly_the_expected_keys_beside_its_body() {
    let body = [
        "body",
        "recipient_address",
        "recipient_namespace_id",
        "mosaics",
        "message",
        "message_hex",
    ];
    assert_eq!(samples().len(), 63);
    for (frames, expected) in samples() {
        let mut event = decoded(&frames);
        event.as_object_mut().unwrap().retain(|key, _| !body.contains(&key.as_str()));
        assert_eq!(event, expected);
    }
}

#[test]
fn a_frame_that_is_shorter_longer_or_missing_is_an_error_with_the_frames() {
    for (frames, _) in samples() {
        for index in 0..frames.len() {
            let [mut shorter, mut longer, mut missing] = [(); 3].map(|()| frames.clone());
            shorter[index].pop();
            longer[index].push(0);
            missing.remove(index);
            for broken in [shorter, longer, missing] {
                let event = decoded(&broken);
                assert!(event["error"].is_string(), "{event}");
                assert_eq!(event["frames"], Value::from_iter(broken.iter().map(hex::encode_upper)));
            }
        }
    }
}

#[test]
fn each_topic_and_address_can_be_subscribed_to_as_it_is_printed() {
    for (frames, event) in samples() {
        let name = event["topic"].as_str().unwrap();
        assert!(frames[0].starts_with(&subscription(&name.to_uppercase()).unwrap()));
        if let Some(address) = event["address"].as_str() {
            let typed = format!("{name}:{}-{}", &address[..6], address[6..].to_lowercase());
            assert_eq!(subscription(&typed).unwrap(), frames[0]);
        }
    }
}

#[test]
fn a_bad_topic_names_its_fault() {
    for (typed, fault) in [
        ("blocks", "choose from block, drop"),
        ("block:NCE5QOGVUM6ZHJIYXTA6NHZYJUHMBNRNVMG2L4I", "concerns no account"),
        ("status:NCE5QOGVUM6ZHJIYXTA6NHZYJUHMBNRNVMG2L4A", "bad checksum"),
        ("status:NCE5QOGVUM6ZHJIYXTA6NHZYJUHMBNRNVMG2L41", "bad checksum"),
        ("status:", "39 characters"),
    ] {
        assert!(subscription(typed).unwrap_err().contains(fault), "{typed}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 3000, ..Default::default() })]

    #[test]
    fn any_bytes_give_an_event_or_an_error(
        (mut frames, _) in select(samples()),
        changes in any::<Vec<(Index, Index, u8)>>(),
        noise in any::<[Vec<u8>; 2]>(),
        text in any::<String>(),
    ) {
        for (frame, place, byte) in changes {
            let frame: &mut Vec<u8> = frame.get_mut(&mut frames);
            *place.get_mut(frame) = byte;
        }
        for event in [decoded(&frames), decoded(&noise.into())] {
            prop_assert!(event["topic"].is_string() != event["error"].is_string());
        }
        let typed = format!("status:{text}");
        prop_assert!(subscription(&typed).is_err());
    }
}
