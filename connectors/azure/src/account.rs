//! Where requests go, and as whom.
//!
//! What must hold: an Entra token is good for every account that its identity may use, so it goes only to Azure. No
//! option gives an identity an address.

use std::sync::Arc;

use azure_core::cloud::CloudConfiguration;
use azure_core::credentials::{Secret, TokenCredential};
use azure_core::http::{ClientOptions, ExponentialRetryOptions, RetryOptions, Transport, Url, UrlExt, new_http_client};
use azure_identity::{
    ClientSecretCredential, ClientSecretCredentialOptions, ManagedIdentityCredential, ManagedIdentityCredentialOptions,
    UserAssignedId, WorkloadIdentityCredential, WorkloadIdentityCredentialOptions,
};
use azure_storage_queue::{QueueClient, QueueClientOptions};
use lockgate_connector::{Error, Kind, OptionSpec, Options, Result};

use crate::connection_string::{Endpoint, connection_string, sas_url};
use crate::queue::Queue;
use crate::signing::Signing;

/// The newest that Azurite knows. The calls that we use have not changed since 2017.
const API_VERSION: &str = "2025-11-05";
const WAYS: [&str; 3] = ["connection.string", "sas.url", "account.name"];
const OF_ENTRA: [&str; 5] = ["identity", "cloud", "tenant.id", "client.id", "client.secret"];

pub const OPTIONS: [OptionSpec; 9] = [
    OptionSpec::new("connection.string", Kind::Secret, "With an account key or a shared access signature."),
    OptionSpec::new("sas.url", Kind::Secret, "The URL of the queue service, or of one queue, with a signature."),
    OptionSpec::new("account.name", Kind::Text, "The storage account, to use with an Entra identity."),
    OptionSpec::new(
        "identity",
        Kind::Choice(&["managed", "workload", "client-secret"]),
        "The worker's managed identity, its Kubernetes workload identity, or an application's secret.",
    )
    .default("managed"),
    OptionSpec::new("cloud", Kind::Choice(&["public", "government", "china"]), "Where `account.name` is.")
        .default("public"),
    OptionSpec::new("tenant.id", Kind::Text, "Of the application."),
    OptionSpec::new("client.id", Kind::Text, "Of the application, or of a user-assigned identity."),
    OptionSpec::new("client.secret", Kind::Secret, "For `identity=client-secret`."),
    OptionSpec::new("declare", Kind::Bool, "Make missing queues.").default("false"),
];

enum Identity {
    Managed { client: Option<String> },
    Workload { tenant: Option<String>, client: Option<String> },
    ClientSecret { tenant: String, client: String, secret: Secret, cloud: CloudConfiguration },
}

pub struct Account {
    /// `None` only in a config that is refused.
    endpoint: Option<Endpoint>,
    identity: Option<Identity>,
    pub declare: bool,
}

fn read_entra(options: &Options, account: &str) -> (Result<Endpoint, &'static str>, Identity) {
    let owned = |name| options.get(name).map(str::to_owned);
    let (suffix, cloud) = match options.text("cloud") {
        "government" => ("core.usgovcloudapi.net", CloudConfiguration::AzureGovernment),
        "china" => ("core.chinacloudapi.cn", CloudConfiguration::AzureChina),
        _ => ("core.windows.net", CloudConfiguration::AzurePublic),
    };
    let is_name =
        (3..=24).contains(&account.len()) && account.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit());
    let url = Url::parse(&format!("https://{account}.queue.{suffix}")).ok().filter(|_| is_name);
    let endpoint = url.map(|url| Endpoint { url, is_of_queue: false, key: None });
    let needed = |name| {
        owned(name).unwrap_or_else(|| {
            options.reject(name, "is required with identity=client-secret");
            String::new()
        })
    };
    let identity = match options.text("identity") {
        "client-secret" => Identity::ClientSecret {
            tenant: needed("tenant.id"),
            client: needed("client.id"),
            secret: Secret::new(needed("client.secret")),
            cloud,
        },
        "workload" => Identity::Workload { tenant: owned("tenant.id"), client: owned("client.id") },
        _ => Identity::Managed { client: owned("client.id") },
    };
    if options.is_set("client.secret") && !matches!(identity, Identity::ClientSecret { .. }) {
        options.reject("client.secret", "needs identity=client-secret");
    }
    (endpoint.ok_or("must be 3 to 24 lower-case letters and digits"), identity)
}

impl Account {
    pub fn read(options: &Options) -> Self {
        let given: Vec<_> = WAYS.into_iter().filter_map(|way| Some((way, options.get(way)?))).collect();
        let (way, (endpoint, identity)) = match given[..] {
            [(way @ "connection.string", text)] => (way, (connection_string(text), None)),
            [(way @ "sas.url", text)] => (way, (sas_url(text), None)),
            [(way, account)] => {
                let (endpoint, identity) = read_entra(options, account);
                (way, (endpoint, Some(identity)))
            }
            _ => (WAYS[0], (Err("give exactly one of connection.string, sas.url and account.name"), None)),
        };
        for option in OF_ENTRA.into_iter().filter(|option| identity.is_none() && options.is_set(option)) {
            options.reject(option, "goes only with account.name");
        }
        let endpoint = endpoint.inspect_err(|fault| options.reject(way, *fault)).ok();
        Self { endpoint, identity, declare: options.flag("declare") }
    }

    pub fn connect(&self) -> Result<Service> {
        let endpoint = self.endpoint.clone().expect("the config was accepted");
        let credential = self.identity.as_ref().map(Identity::credential).transpose();
        let credential = credential.map_err(|error| Error::Fatal(format!("the identity cannot be used: {error}")))?;
        let client_options = ClientOptions {
            per_try_policies: vec![Arc::new(Signing(endpoint.key.clone()))],
            // Enough for a moment's throttling. Outages are the runtime's to wait out, and to show.
            retry: RetryOptions::exponential(ExponentialRetryOptions { max_retries: 2, ..Default::default() }),
            transport: Some(Transport::new(new_http_client(None))),
            ..ClientOptions::default()
        };
        Ok(Service {
            endpoint,
            credential,
            options: QueueClientOptions { client_options, version: API_VERSION.into() },
        })
    }
}

impl Identity {
    fn credential(&self) -> azure_core::Result<Arc<dyn TokenCredential>> {
        Ok(match self {
            Self::Managed { client } => {
                let user_assigned_id = client.clone().map(UserAssignedId::ClientId);
                ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
                    user_assigned_id,
                    ..Default::default()
                }))?
            }
            Self::Workload { tenant, client } => {
                let (tenant_id, client_id) = (tenant.clone(), client.clone());
                WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
                    tenant_id,
                    client_id,
                    ..Default::default()
                }))?
            }
            Self::ClientSecret { tenant, client, secret, cloud } => {
                let client_options = ClientOptions { cloud: Some(Arc::new(cloud.clone())), ..ClientOptions::default() };
                let options = ClientSecretCredentialOptions { client_options };
                ClientSecretCredential::new(tenant, client.clone(), secret.clone(), Some(options))?
            }
        })
    }
}

/// Its queues share their connections and their token.
pub struct Service {
    endpoint: Endpoint,
    credential: Option<Arc<dyn TokenCredential>>,
    options: QueueClientOptions,
}

impl Service {
    /// [`Error::Record`] if no queue of that name can be reached.
    pub fn queue(&self, name: &str) -> Result<Queue> {
        crate::queue::check_name(name).map_err(Error::Record)?;
        let mut url = self.endpoint.url.clone();
        if !self.endpoint.is_of_queue {
            url.append_path(name);
        } else if url.path().trim_end_matches('/').rsplit('/').next() != Some(name) {
            return Err(Error::Record(format!(
                "sas.url is of another queue than {name}; give one for it, or the account's"
            )));
        }
        let client = QueueClient::new(url, self.credential.clone(), Some(self.options.clone()));
        Ok(Queue::new(client.expect("the URL is a web address, and https for an identity"), name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pairs: &[(&str, &str)]) -> Result<String, Vec<String>> {
        let config = pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let options = Options::new(&OPTIONS, &config);
        let account = Account::read(&options);
        let rejected: Vec<_> = options.into_problems().into_iter().map(|problem| problem.option).collect();
        if rejected.is_empty() { Ok(account.endpoint.unwrap().url.into()) } else { Err(rejected) }
    }

    #[test]
    fn an_identity_goes_only_to_azure() {
        assert_eq!(read(&[("account.name", "shop")]).unwrap(), "https://shop.queue.core.windows.net/");
        assert_eq!(read(&[("account.name", "a.test/")]).unwrap_err(), ["account.name"]);
        let elsewhere = ("sas.url", "https://q.test/?sig=a");
        assert_eq!(read(&[elsewhere, ("identity", "managed")]).unwrap_err(), ["identity"]);
        assert_eq!(read(&[elsewhere, ("account.name", "shop")]).unwrap_err(), ["connection.string"]);
        assert_eq!(read(&[("connection.string", "QueueEndpoint=https://q.test")]).unwrap_err(), ["connection.string"]);
    }
}
