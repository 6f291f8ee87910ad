//! Reads the ZeroMQ destinations out of WebORB's `messaging-config.xml`.

use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use fanpipe_format::read_text;
use fanpipe_net::{Address, Endpoint, Mode};
use roxmltree::{Document, Node};

use crate::factory::{self, MessageFactory};
use crate::serializer::{Amf3, Json, Serializer};

const MAX_FILE_SIZE: u64 = 4 << 20;

/// The relay visits every destination in each turn, so each one slows the others a little.
const MAX_DESTINATIONS: usize = 200;

const SETTINGS: [&str; 5] =
    ["publish-uri", "subscribe-uri", "type", "serializer", "message-factory"];

/// The allowed values of a setting. The first is the default, and the last is WebORB's name for the
/// default.
type Choices<T, const N: usize> = [(&'static str, T); N];

const SERIALIZERS: Choices<&dyn Serializer, 3> =
    [("amf3", &Amf3), ("json", &Json), ("weborb.util.io.Serializer", &Amf3)];

const FACTORIES: Choices<&dyn MessageFactory, 4> = [
    ("default", &factory::Enveloped),
    ("raw", &factory::Raw),
    ("symbol", &factory::Symbol),
    ("weborb.messaging.v3.zmq.DefaultMessageFactory", &factory::Enveloped),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Topic,
    Queue,
}

impl Kind {
    pub fn name(self) -> &'static str {
        if self == Self::Topic { "topic" } else { "queue" }
    }

    pub fn mode(self) -> Mode {
        if self == Self::Topic { Mode::Pubsub } else { Mode::Plain }
    }
}

pub struct Config {
    pub id: String,
    pub kind: Kind,
    pub publish: Option<Address>,
    pub can_subscribe: bool,
    /// The endpoint on which other ZeroMQ programs publish to us. It is `None` if there is no
    /// `subscribe-uri`, or if that names our own publishing socket.
    pub outside: Option<Endpoint>,
    pub serializer: &'static dyn Serializer,
    pub factory: &'static dyn MessageFactory,
}

pub fn read(path: &Path) -> anyhow::Result<Vec<Config>> {
    let configs = read_text(path, MAX_FILE_SIZE).and_then(|text| parse(&text));
    configs.with_context(|| format!("cannot use {}", path.display()))
}

fn parse(text: &str) -> anyhow::Result<Vec<Config>> {
    // The parser rejects a DTD, so the file cannot define entities, external or otherwise.
    let document = Document::parse(text.trim_end()).map_err(|error| match error {
        roxmltree::Error::DtdDetected => anyhow!("a DOCTYPE is not supported; remove it"),
        error => anyhow!("it is not well-formed XML: {error}"),
    })?;
    let mut configs: Vec<Config> = Vec::new();
    for zmq in document.descendants().filter(|node| has_tag(*node, "zmq")) {
        let properties = zmq.parent().filter(|node| has_tag(*node, "properties"));
        let destination =
            properties.and_then(|node| node.parent()).filter(|node| has_tag(*node, "destination"));
        let Some((properties, destination)) = properties.zip(destination) else {
            return Err(error_at(zmq, "<zmq> belongs in the <properties> of a <destination>"));
        };
        let config = read_destination(destination, properties, zmq)?;
        if configs.iter().any(|earlier| earlier.id == config.id) {
            return Err(error_at(
                destination,
                format!("the id {} is used by an earlier destination", config.id),
            ));
        }
        configs.push(config);
        ensure!(configs.len() <= MAX_DESTINATIONS, "it has over {MAX_DESTINATIONS} destinations");
    }
    ensure!(!configs.is_empty(), "it has no <destination> with <properties><zmq>");
    Ok(configs)
}

fn read_destination(destination: Node, properties: Node, zmq: Node) -> anyhow::Result<Config> {
    let id = destination.attributes().find(|attribute| attribute.name().eq_ignore_ascii_case("id"));
    let id = id.map(|id| id.value().trim()).filter(|id| !["", ".", ".."].contains(id));
    let id = id.ok_or_else(|| error_at(destination, "a destination needs an id"))?;
    reject_unsupported(properties, zmq)?;

    let (publish, subscribe) = (address(zmq, "publish-uri")?, address(zmq, "subscribe-uri")?);
    if publish.is_none() && subscribe.is_none() {
        return Err(error_at(zmq, "give a <publish-uri>, a <subscribe-uri> or both"));
    }
    let kinds = [("topic", Kind::Topic), ("queue", Kind::Queue)];
    let kind = choose(zmq, "type", &kinds)?;
    let is_own = |address: &Address| publish.as_ref().is_some_and(|own| address.reaches(own));
    let endpoint = |address: Address| match address.is_wildcard() {
        true => Endpoint::Bind(address),
        false => Endpoint::Connect(address),
    };
    Ok(Config {
        id: id.into(),
        kind: kind.ok_or_else(|| error_at(zmq, "give a <type>: topic or queue"))?,
        can_subscribe: subscribe.is_some(),
        outside: subscribe.filter(|address| !is_own(address)).map(endpoint),
        publish,
        serializer: choose(zmq, "serializer", &SERIALIZERS)?.unwrap_or(SERIALIZERS[0].1),
        factory: choose(zmq, "message-factory", &FACTORIES)?.unwrap_or(FACTORIES[0].1),
    })
}

fn reject_unsupported(properties: Node, zmq: Node) -> anyhow::Result<()> {
    let is_known = |node: &Node| SETTINGS.iter().any(|name| has_tag(*node, name));
    if let Some(unknown) = zmq.children().find(|node| node.is_element() && !is_known(node)) {
        let (name, known) = (unknown.tag_name().name(), SETTINGS.join(", "));
        return Err(error_at(unknown, format!("<{name}> is no setting; choose from {known}")));
    }
    choose(
        properties,
        "message-service-handler",
        &[("weborb.messaging.v3.zmq.ZMQServiceHandler", ())],
    )?;
    if let Some(server) = child(properties, "server")?
        && let Some(durable) = child(server, "durable")?
        && choose(server, "durable", &[("false", false), ("true", true)])? == Some(true)
    {
        let advice = "set it to false, and to keep messages, feed a `fanpipe-device --spool`";
        return Err(error_at(durable, format!("durable destinations are not supported; {advice}")));
    }
    Ok(())
}

fn choose<T: Copy>(parent: Node, name: &str, choices: &[(&str, T)]) -> anyhow::Result<Option<T>> {
    let Some((node, text)) = setting(parent, name)? else { return Ok(None) };
    match choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(&text)) {
        Some(&(_, chosen)) => Ok(Some(chosen)),
        None => {
            let names = Vec::from_iter(choices.iter().map(|(choice, _)| *choice)).join(", ");
            Err(error_at(node, format!("<{name}> cannot be {text}; choose from {names}")))
        }
    }
}

fn address(zmq: Node, name: &str) -> anyhow::Result<Option<Address>> {
    let Some((node, text)) = setting(zmq, name)? else { return Ok(None) };
    match Address::parse(&text, 0) {
        Ok(Address::Tcp { port: 0, .. }) => Err(error_at(node, format!("<{name}> needs a port"))),
        Ok(address) => Ok(Some(address)),
        Err(cause) => Err(error_at(node, format!("{cause}; write tcp://HOST:PORT or ipc://PATH"))),
    }
}

/// An empty element counts as absent.
fn setting<'a>(parent: Node<'a, 'a>, name: &str) -> anyhow::Result<Option<(Node<'a, 'a>, String)>> {
    let Some(node) = child(parent, name)? else { return Ok(None) };
    let text: String =
        node.children().filter(Node::is_text).filter_map(|text| text.text()).collect();
    Ok(Some((node, text.trim().to_owned())).filter(|(_, text)| !text.is_empty()))
}

fn child<'a>(parent: Node<'a, 'a>, name: &str) -> anyhow::Result<Option<Node<'a, 'a>>> {
    let mut found = parent.children().filter(|node| has_tag(*node, name));
    match (found.next(), found.next()) {
        (_, Some(second)) => bail!(error_at(second, format!("<{name}> is given twice"))),
        (first, None) => Ok(first),
    }
}

fn has_tag(node: Node, name: &str) -> bool {
    node.tag_name().name().eq_ignore_ascii_case(name)
}

fn error_at(node: Node, cause: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("line {}: {cause}", node.document().text_pos_at(node.range().start).row)
}
