//! Where each record goes, and as what.

use bytes::Bytes;
use lapin::BasicProperties;
use lapin::protocol::basic::gen_properties;
use lapin::types::{FieldTable, ShortString};
use lockgate_connector::{Options, Result, SinkRecord};
use lockgate_messaging::{Metadata, Template};

use crate::connection::Session;
use crate::{message, queues};

/// What a content header's frame has beside the properties.
const HEADER_FRAME_OVERHEAD: usize = 20;

pub struct Target {
    /// `None` is the default exchange, where a routing key names a queue.
    exchange: Option<Template>,
    routing_key: Option<Template>,
    pub drops_unroutable: bool,
    /// The arguments for missing queues, if it makes them.
    pub declares: Option<FieldTable>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    pub exchange: ShortString,
    pub routing_key: ShortString,
}

pub struct Outgoing {
    pub address: Address,
    pub properties: BasicProperties,
    pub body: Bytes,
}

impl Target {
    pub fn read(options: &Options) -> Self {
        let template = |option| {
            queues::name_in(options, option, options.text(option));
            Template::read(options, option)
        };
        let given = |option| options.is_set(option).then(|| template(option));
        let (exchange, mut routing_key) = (given("exchange"), given("routing.key"));
        if options.is_set("queue") && (exchange.is_some() || routing_key.is_some()) {
            options.reject("queue", "stands in place of exchange and routing.key; set either it or those");
        } else if exchange.is_none() && routing_key.is_none() {
            routing_key = Some(template("queue"));
        }
        let declares = (options.flag("declare") && exchange.is_none()).then(|| queues::arguments(options));
        Self { exchange, routing_key, drops_unroutable: options.text("unroutable") == "drop", declares }
    }

    pub fn is_queue(&self) -> bool {
        self.exchange.is_none()
    }

    pub fn has_many_exchanges(&self) -> bool {
        self.exchange.as_ref().is_some_and(|exchange| exchange.fixed().is_none())
    }

    /// The missing prerequisite, as far as it is known without a record.
    pub async fn lacks(&self, session: &Session) -> Result<Option<String>> {
        let fixed = |template: &Option<Template>| template.as_ref()?.fixed().map(ShortString::from);
        let needs_queue = self.is_queue() && self.declares.is_none() && !self.drops_unroutable;
        match (fixed(&self.exchange), fixed(&self.routing_key)) {
            (Some(exchange), _) => session.lacks_exchange(&exchange).await,
            (_, Some(queue)) if needs_queue => session.lacks_queue(&queue).await,
            _ => Ok(None),
        }
    }

    pub fn address(&self, topic: &str, own_key: Option<&str>) -> Result<Address, String> {
        let fill = |template: &Option<Template>, default| match template {
            Some(template) => queues::name(&template.fill(topic)),
            None => queues::name(default),
        };
        Ok(Address {
            exchange: fill(&self.exchange, "")?,
            routing_key: fill(&self.routing_key, own_key.unwrap_or(topic))?,
        })
    }

    /// An error is the cause of a refusal. One that has expired goes with no time to live, since its queue may have a
    /// dead-letter exchange.
    pub fn outgoing(&self, record: &SinkRecord, frame_max: usize, now_ms: i64) -> Result<Outgoing, String> {
        let mut metadata = Metadata::from_headers(&record.headers);
        let own_key = metadata.routing_key.take_if(|_| self.routing_key.is_none());
        let address = self.address(&record.topic.name, own_key.as_deref())?;
        let key = record.key_bytes().map(|key| &key[..]);
        let properties = message::properties(metadata, key, own_key.is_some(), now_ms)?;
        // Encoding them twice is worth it only where they are anywhere near the limit.
        let plain = record.headers.iter().map(|(name, value)| 16 + name.len() + value.as_ref().map_or(0, Bytes::len));
        if plain.sum::<usize>() + key.map_or(0, <[u8]>::len) > frame_max / 4 {
            let encoded = gen_properties(&properties)(Vec::new().into()).map_err(|error| error.to_string())?;
            let size = encoded.write.len() + HEADER_FRAME_OVERHEAD;
            if size > frame_max {
                return Err(format!("its headers take {size} bytes, and the broker's frame_max is {frame_max}"));
            }
        }
        Ok(Outgoing { address, properties, body: record.payload().cloned().unwrap_or_default() })
    }
}

impl Address {
    /// Why a message to here came back.
    pub fn leads_nowhere(&self) -> String {
        let (Self { exchange, routing_key }, drop) = (self, "or set unroutable=drop");
        match exchange.is_empty() {
            true => format!("there is no queue {routing_key}; declare it, set declare=true, {drop}"),
            false => format!("exchange {exchange} routes the key \"{routing_key}\" to no queue; bind one, {drop}"),
        }
    }
}
