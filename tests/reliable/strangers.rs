//! Peers that break the protocol.

use super::*;

fn hello(version: u8) -> Vec<u8> {
    let fields = [7u64, 1000, 10_000_000, 0].map(u64::to_be_bytes).concat();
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
