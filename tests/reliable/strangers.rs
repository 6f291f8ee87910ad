//! Peers that break the protocol, or are slow to follow it.

use super::*;

fn hello(version: u8) -> Vec<u8> {
    hello_with_timeout(version, 10_000_000)
}

fn hello_with_timeout(version: u8, microseconds: u64) -> Vec<u8> {
    let fields = [7u64, 1000, microseconds, 0].map(u64::to_be_bytes).concat();
    [&b"\x01FANPIPE"[..], &[version, 2], &fields, b"\0\0\0\x03odd"].concat()
}

#[test]
fn a_bad_message_costs_only_its_peer_and_one_log_line() {
    let report_on_no_job = [&[7][..], &[9; 24]].concat();
    let cases = [
        (vec![vec![b"hello".to_vec()]], "a peer: it does not speak fanpipe's reliable protocol"),
        (vec![vec![hello(2)]], "a peer: it speaks version 2 of the reliable protocol, not 1"),
        (vec![vec![hello(1)[..20].to_vec()]], "a peer: it sent a truncated message"),
        (vec![vec![hello(1)], vec![vec![3]; 1000]], "odd: it does not speak"),
        (vec![vec![hello(1)], vec![report_on_no_job]], "odd: it sent a wrong count"),
    ];
    let scene = scene();
    let (device, input, output) = scene.device("");
    let consumer = scene.start(format!("consumer -c {output} --until-done"));
    let mut producer = scene.start(format!("producer -c {input}"));
    for (number, (messages, complaint)) in cases.iter().enumerate() {
        let stranger = socket(zmq::DEALER);
        stranger.connect(&tcp(output)).unwrap();
        for message in messages.iter().chain(messages.last()) {
            stranger.send_multipart(message, 0).unwrap();
        }
        let mut packets = std::iter::repeat_with(|| stranger.recv_bytes(0).unwrap());
        let bye = packets.find(|packet| packet[0] == 2).unwrap();
        assert!(bye.len() > 5, "the farewell gives the reason");
        device.await_log(complaint);

        producer.write(&format!("{number}\n"));
        consumer.await_lines(number + 1);
    }
    producer.feed_and_close(std::io::empty());
    producer.finish().exits(0);
    assert_eq!(consumer.finish().exits(0).output, numbers(0..5));
    for (_, complaint) in cases {
        assert_eq!(device.log().matches(complaint).count(), 1, "{}", device.log());
    }
}

#[test]
fn an_empty_producer_tells_its_end_to_a_receiver_that_is_in_mid_greeting() {
    let [hello, ping, producer_state, extensions] = [1, 3, 6, 9];
    let (scene, port, receiver) = (scene(), free_port(), socket(zmq::ROUTER));
    receiver.bind(&tcp(port)).unwrap();
    let producer = scene.feed(format!("producer -c {port} --linger 1m"), "");
    let next = || receiver.recv_multipart(0).unwrap();
    let greeting = next();
    assert_eq!(greeting[1][0], hello);
    let send = |packet: Vec<u8>| receiver.send_multipart([greeting[0].clone(), packet], 0).unwrap();

    // This timeout promises a list of extensions, which is held back until the first heartbeat.
    send(hello_with_timeout(1, 10_000_123));
    assert_eq!([next()[1][0], next()[1][0]], [extensions, ping]);
    send([&[extensions][..], &[0; 8]].concat());
    let mut packets = std::iter::repeat_with(|| next()[1][0]);
    assert_eq!(packets.find(|&kind| kind != ping), Some(producer_state));
    producer.finish().exits(0);
}
