//! Reaching a deployment, and what its errors mean for a task.

mod errors;
mod uri;

use std::time::Duration;

use lockgate_connector::{Options, Result};
use mongodb::Client;
use mongodb::bson::doc;
use mongodb::options::{ClientOptions, ConnectionString, Tls};

pub use errors::{UNAUTHORIZED, can_pass, classify, code, unquoted};

/// The driver's own 30 s would only delay the news: an outage is retried for as long as it lasts.
const SERVER_SELECTION_TIME: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Connection(ConnectionString);

impl Connection {
    /// Reads the connection string in `option`, without I/O.
    pub fn read(options: &Options, option: &str) -> Self {
        let parsed = options.get(option).map(uri::parse).transpose();
        Self(parsed.map_err(|fault| options.reject(option, fault)).ok().flatten().unwrap_or_default())
    }

    /// A login that is given beside the connection string takes the place of the one in it.
    pub fn with_login(mut self, user: Option<&str>, password: Option<&str>, auth_source: Option<&str>) -> Self {
        if let Some(user) = user {
            let credential = self.0.credential.get_or_insert_default();
            credential.username = Some(user.to_owned());
            credential.source = auth_source.map(str::to_owned).or(credential.source.take());
        }
        if let (Some(credential), Some(password)) = (&mut self.0.credential, password) {
            credential.password = Some(password.to_owned());
        }
        self
    }

    /// Turns TLS on if `required`; never off.
    pub fn with_tls(mut self, required: bool) -> Self {
        if required && !matches!(self.0.tls, Some(Tls::Enabled(_))) {
            self.0.tls = Some(Tls::Enabled(Default::default()));
        }
        self
    }

    /// A client that has reached a server and logged in.
    pub async fn connect(&self) -> Result<Client> {
        let mut options = ClientOptions::parse(self.0.clone()).await.map_err(classify)?;
        options.app_name.get_or_insert_with(|| "lockgate".to_owned());
        options.server_selection_timeout.get_or_insert(SERVER_SELECTION_TIME);
        let client = Client::with_options(options).map_err(errors::of_settings)?;
        let admin = client.database("admin");
        let mut ping = admin.run_command(doc! {"ping": 1});
        if let Some(criteria) = client.selection_criteria() {
            ping = ping.selection_criteria(criteria.clone());
        }
        ping.await.map_err(classify)?;
        Ok(client)
    }
}
