//! Lets a source ask whether its destinations have consumers, whichever of their sinks is open at the time.

use std::fmt;
use std::sync::Arc;

use lockgate_connector::{Demand, Error, Result, async_trait};
use lockgate_transforms::Contract;
use tokio::sync::watch;

use crate::config::DestinationSpec;

#[derive(Clone, Default)]
struct State {
    /// Known once the sink has been open.
    can_tell: Option<bool>,
    /// While it is open.
    demand: Option<Arc<dyn Demand>>,
    /// What asking it has run into. Nothing else would find that out while the source holds its messages back.
    outage: Option<String>,
}

/// A destination, as seen from outside its lane.
pub struct Port {
    pub spec: DestinationSpec,
    state: watch::Sender<State>,
}

impl Port {
    pub fn new(spec: DestinationSpec) -> Self {
        Self { spec, state: watch::Sender::default() }
    }

    pub fn set_open(&self, demand: Option<Arc<dyn Demand>>) {
        self.state.send_replace(State { can_tell: Some(demand.is_some()), demand, outage: None });
    }

    pub fn set_closed(&self) {
        self.state.send_modify(|state| (state.demand, state.outage) = (None, None));
    }

    async fn wait_for<T>(&self, part: impl Fn(&State) -> Option<T>) -> T {
        let mut changes = self.state.subscribe();
        let state = changes.wait_for(|state| part(state).is_some()).await.expect("the sender is here");
        part(&state).expect("it was waited for")
    }

    /// Waits until the sink has been opened.
    pub async fn can_tell(&self) -> bool {
        self.wait_for(|state| state.can_tell).await
    }

    pub async fn outage(&self) -> String {
        self.wait_for(|state| state.outage.clone()).await
    }

    /// A destination that is down has no consumers.
    async fn has_consumers(&self, topic: &str) -> Result<bool> {
        let Some(demand) = self.state.borrow().demand.clone() else { return Ok(false) };
        match demand.has_consumers(topic).await {
            Err(Error::Transient(cause)) => {
                self.state.send_modify(|state| {
                    if state.demand.as_ref().is_some_and(|current| Arc::ptr_eq(current, &demand)) {
                        state.outage = Some(cause);
                    }
                });
                Ok(false)
            }
            answer => answer.map_err(|error| error.context(format_args!("destination {}", self.spec.name))),
        }
    }
}

pub struct AnyDemand {
    pub ports: Vec<Arc<Port>>,
    pub contracts: Vec<Arc<Contract>>,
}

impl fmt::Debug for AnyDemand {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_list().entries(self.ports.iter().map(|port| &port.spec.name)).finish()
    }
}

#[async_trait]
impl Demand for AnyDemand {
    async fn has_consumers(&self, topic: &str) -> Result<bool> {
        for port in &self.ports {
            if port.spec.takes(topic, &self.contracts) && port.has_consumers(topic).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
