//! An admin client for one kind of request, made when it is first needed.
//!
//! A broker answers a connection's requests in turn, so slow kinds have a client of their own.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::types::RDKafkaErrorCode as Code;

use crate::Result;
use crate::admin::{Admin, REQUEST_WAIT};
use crate::client::SILENT_WAIT;
use crate::failure::Outcome;
use crate::settings::Properties;

pub const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub struct Lane {
    pub properties: Properties,
    group_id: String,
    admin: Mutex<Option<Arc<Admin>>>,
}

impl Lane {
    pub fn new(properties: Properties, group_id: &str) -> Arc<Self> {
        Arc::new(Self { properties, group_id: group_id.to_owned(), admin: Mutex::default() })
    }

    /// This lane, or a new one if it has other properties.
    pub fn with(self: &Arc<Self>, properties: Properties) -> Arc<Self> {
        if self.properties == properties { self.clone() } else { Self::new(properties, &self.group_id) }
    }

    pub fn admin(&self) -> Outcome<Arc<Admin>> {
        match &mut *self.admin.lock() {
            Some(admin) => Ok(admin.clone()),
            none => Ok(none.insert(Arc::new(Admin::new(self.properties.clone(), &self.group_id)?)).clone()),
        }
    }

    /// Repeats `request` while leaders and coordinators are being chosen, or news is on its way.
    pub fn patiently<T>(&self, request: impl Fn(&Admin) -> Outcome<T>) -> Outcome<T> {
        let started = Instant::now();
        loop {
            let admin = self.admin()?;
            let failure = match admin.client.reach(SILENT_WAIT).and_then(|_| self.send(&admin, &request)) {
                Ok(answer) => {
                    admin.client.serve_events()?;
                    admin.client.forget_trouble();
                    return Ok(answer);
                }
                Err(failure) => admin.client.explain(failure),
            };
            if failure.is_permanent() || started.elapsed() > REQUEST_WAIT {
                return Err(failure);
            }
            std::thread::sleep(RETRY_PAUSE);
        }
    }

    /// librdkafka keeps asking a group's old coordinator, dead or alive, so a client that may have
    /// done so is replaced.
    fn send<T>(&self, admin: &Arc<Admin>, request: impl Fn(&Admin) -> Outcome<T>) -> Outcome<T> {
        request(admin).inspect_err(|failure| {
            if matches!(failure.code, Code::NotCoordinator | Code::OperationTimedOut | Code::TimedOutQueue) {
                self.admin.lock().take_if(|current| Arc::ptr_eq(current, admin));
            }
        })
    }

    /// `attempt` completes "cannot …".
    pub fn ask<T>(&self, attempt: impl Display, request: impl Fn(&Admin) -> Outcome<T>) -> Result<T> {
        self.patiently(request).map_err(|failure| failure.into_error(attempt))
    }
}
