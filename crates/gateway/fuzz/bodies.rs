//! Whatever a web client publishes or a ZeroMQ peer sends, a subscriber gets one line of valid JSON.

#![no_main]

#[allow(dead_code, reason = "these are private modules of the crate, which uses all of them")]
#[path = "../src"]
mod gateway {
    pub mod factory;
    pub mod json;
    pub mod serializer;
}

use factory::{Body, Enveloped, MessageFactory, Properties, Raw, Symbol};
use fanpipe_gateway::amf3;
use fanpipe_protocol::BatchBuilder;
use gateway::{factory, json, serializer};
use serde_json::value::RawValue;
use serde_json::{Value, from_slice, from_str};
use serializer::{Amf3, Json, Serializer};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let (Ok(text), Ok(value)) = (json::JsonText::parse(bytes), from_slice::<Value>(bytes)) {
        assert_eq!(from_str::<Value>(text.as_str()).unwrap(), value);
        assert!(text.numbers().all(|number| from_str::<&RawValue>(number).is_ok()));
    }
    for serializer in [&Json as &dyn Serializer, &Amf3] {
        let kind = serializer.content_type().as_bytes();
        for factory in [&Enveloped as &dyn MessageFactory, &Raw, &Symbol] {
            let mut messages = BatchBuilder::default();
            messages.push(bytes.split(|&byte| byte == 0xff));
            messages.push([b"topic", &b"{}"[..], kind, bytes]);
            messages.push([b"topic", bytes, kind, b"1"]);
            if let Ok(body) = Body::from_json(bytes)
                && let Ok(frames) = factory.create(&Properties::default(), body, serializer)
            {
                messages.push(frames);
            }
            for message in messages.finish().iter() {
                let event = factory.parse(message, serializer);
                assert!(from_str::<&RawValue>(&event).is_ok(), "{event}");
                assert!(!event.contains(['\n', '\r']), "{event}");
            }
        }
    }
});
