//! Keeps clients supplied with OAuth tokens.
//!
//! Each login has one thread, which renews the token well before it expires and hands it to every
//! client. So a client that nobody polls, such as an idle producer, still has a live one.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rdkafka::bindings as sys;
use rdkafka::types::RDKafkaErrorCode as Code;

use crate::client::c_string;
use crate::failure::{Failure, Outcome, check};
use crate::now_ms;
use crate::oauth::{Login, Token, outage};

/// librdkafka logs in again after 90% of a session, which ends with its token.
const RENEW_AT: f64 = 0.7;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const REFUSED_PAUSE: Duration = Duration::from_secs(10);

static SUPPLIES: Mutex<BTreeMap<Login, Weak<Supply>>> = Mutex::new(BTreeMap::new());

/// Its thread ends when this is dropped.
struct Supply {
    stock: Arc<Stock>,
    _alive: mpsc::Sender<()>,
}

struct Stock {
    login: Login,
    state: Mutex<State>,
    attempted: Condvar,
}

#[derive(Default)]
struct State {
    token: Option<Token>,
    /// Why the last attempt gave none.
    failure: Option<Failure>,
    clients: Vec<Handle>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Handle(*mut sys::rd_kafka_t);

// SAFETY: a librdkafka client may be used from any thread.
unsafe impl Send for Handle {}
unsafe impl Sync for Handle {}

/// A client gets each new token for as long as this lives.
pub(crate) struct Subscription {
    supply: Arc<Supply>,
    client: Handle,
}

impl Subscription {
    /// Waits for the login's first token.
    ///
    /// # Safety
    /// `client` outlives the subscription.
    pub unsafe fn start(login: Login, client: *mut sys::rd_kafka_t) -> Outcome<Self> {
        let subscription = Self { supply: Supply::of(login)?, client: Handle(client) };
        let stock = &subscription.supply.stock;
        let mut state = stock.state.lock();
        stock.attempted.wait_while(&mut state, |state| state.token.is_none() && state.failure.is_none());
        let token = state.live_token()?;
        stock.hand_over(token, subscription.client)?;
        state.clients.push(subscription.client);
        drop(state);
        Ok(subscription)
    }

    /// Why there is no live token, if there is none.
    pub fn trouble(&self) -> Option<Failure> {
        self.supply.stock.state.lock().live_token().err()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.supply.stock.state.lock().clients.retain(|client| *client != self.client);
    }
}

impl State {
    fn live_token(&self) -> Outcome<&Token> {
        let token = self.token.as_ref().filter(|token| token.expires_ms > now_ms());
        token.ok_or_else(|| self.failure.clone().unwrap_or_else(|| outage("its token has expired")))
    }
}

impl Supply {
    fn of(login: Login) -> Outcome<Arc<Self>> {
        let mut supplies = SUPPLIES.lock();
        if let Some(supply) = supplies.get(&login).and_then(Weak::upgrade) {
            return Ok(supply);
        }
        supplies.retain(|_, supply| supply.strong_count() > 0);
        let stock = Arc::new(Stock { login: login.clone(), state: Mutex::default(), attempted: Condvar::new() });
        let (alive, ended) = mpsc::channel();
        let supply = Arc::new(Self { stock: stock.clone(), _alive: alive });
        let renew = move || while ended.recv_timeout(stock.renew()) == Err(RecvTimeoutError::Timeout) {};
        std::thread::Builder::new().name("oauth".into()).spawn(renew).map_err(|error| outage(&error.to_string()))?;
        supplies.insert(login, Arc::downgrade(&supply));
        Ok(supply)
    }
}

impl Stock {
    /// Says when to do so again.
    fn renew(&self) -> Duration {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let fetched = runtime
            .map_err(|error| outage(&error.to_string()))
            .and_then(|runtime| runtime.block_on(self.login.fetch()));
        let mut state = self.state.lock();
        self.attempted.notify_all();
        match fetched {
            Ok(token) => {
                let left = Duration::from_millis((token.expires_ms - now_ms()).max(0) as u64);
                state.failure = state.clients.iter().find_map(|client| self.hand_over(&token, *client).err());
                state.token = Some(token);
                SHORTEST_PAUSE.max(left.mul_f64(RENEW_AT))
            }
            Err(failure) => {
                if state.failure.is_none() && state.token.is_some() {
                    tracing::warn!("{}; trying again", failure.text);
                }
                if state.failure.insert(failure).is_permanent() { REFUSED_PAUSE } else { SHORTEST_PAUSE }
            }
        }
    }

    /// Call it with the state locked, which keeps a subscriber's client alive.
    fn hand_over(&self, token: &Token, client: Handle) -> Outcome {
        let extensions = self.login.extensions().iter().map(|text| c_string(text)).collect::<Outcome<Vec<_>>>()?;
        let mut pointers: Vec<_> = extensions.iter().map(|text| text.as_ptr()).collect();
        let (value, mut detail) = (c_string(&token.value)?, [0 as c_char; 256]);
        // SAFETY: the client is live and copies the strings, and `detail` has the given size.
        let code = unsafe {
            sys::rd_kafka_oauthbearer_set_token(
                client.0,
                value.as_ptr(),
                token.expires_ms,
                c"lockgate".as_ptr(),
                pointers.as_mut_ptr(),
                pointers.len(),
                detail.as_mut_ptr(),
                detail.len(),
            )
        };
        // The detail may quote the token.
        check(code).map_err(|_| match token.expires_ms > now_ms() + 1 {
            true => Failure::new(Code::InvalidArgument, "an `extension_…` of `sasl.jaas.config` is not valid in SASL"),
            false => outage("its token has expired"),
        })
    }
}
