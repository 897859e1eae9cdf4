//! The connectors, contracts and tasks that a worker knows, as one value that is replaced as a whole.

use std::collections::BTreeMap;
use std::sync::Arc;

use lockgate_connector::{Config, Error, Result};
use lockgate_log::Log;
use lockgate_transforms::Contract;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::error::{Refusal, suggestion};
use super::life::{History, Life};
use super::placement::Placement;
use super::store;
use crate::config::{Configured, Configurer, problem_lines};
use crate::task::{LogResult, version_id};

const CONNECTORS: &str = "connectors/";
const CONTRACTS: &str = "contracts/";
const HISTORIES: &str = "histories/";
pub const PLACEMENT_KEY: &str = "placement";
const PREFIXES: [&str; 4] = [CONNECTORS, CONTRACTS, HISTORIES, PLACEMENT_KEY];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum TargetState {
    #[default]
    Running,
    Paused,
    Stopped,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredConnector {
    pub config: Config,
    pub state: TargetState,
    /// It is stored so that all workers agree on it, also one that lacks a secret and cannot read the config.
    pub tasks: usize,
    /// Each `name@version` that a sink was cut over from, with the version that it reads in its place.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cut_overs: BTreeMap<String, u32>,
}

#[derive(Clone)]
pub struct ConnectorEntry {
    pub stored: StoredConnector,
    /// A stored config may stop being valid when the worker's own settings change.
    pub configured: Result<Arc<Configured>, String>,
}

impl ConnectorEntry {
    pub fn task_count(&self) -> usize {
        match self.stored.state {
            TargetState::Stopped => 0,
            _ => self.stored.tasks,
        }
    }
}

/// With the secrets that its providers give now.
pub fn configure(configurer: &Configurer, config: &Config) -> Result<Arc<Configured>, String> {
    let configured = configurer.configure(config).map(Arc::new);
    configured.map_err(|problems| format!("the config is invalid:{}", problem_lines(&problems)))
}

#[derive(Clone, Default)]
pub struct Catalog {
    pub connectors: BTreeMap<String, ConnectorEntry>,
    /// By name and version.
    pub contracts: BTreeMap<(String, u32), Arc<Contract>>,
    /// By `name@version`.
    pub histories: BTreeMap<String, History>,
    /// It is stored only in a cluster.
    pub placement: Arc<Placement>,
}

pub fn connector_key(name: &str) -> String {
    format!("{CONNECTORS}{name}")
}

pub fn contract_key(contract: &Contract) -> String {
    format!("{CONTRACTS}{}/{}", contract.name(), contract.version())
}

pub fn history_key(version_id: &str) -> String {
    format!("{HISTORIES}{version_id}")
}

impl Catalog {
    pub async fn load(log: &dyn Log, configurer: &Configurer) -> Result<Self> {
        let (mut catalog, mut entries) = (Self::default(), BTreeMap::new());
        for prefix in PREFIXES {
            entries.extend(log.load_state(prefix).await.for_task()?.into_iter().map(|(key, text)| (key, Some(text))));
        }
        catalog.take_in(entries, configurer).map(|()| catalog)
    }

    pub fn stores(key: &str) -> bool {
        PREFIXES.iter().any(|prefix| key.starts_with(prefix))
    }

    /// Brings it in line with the present values of some keys. Only connectors are ever removed.
    pub fn take_in(&mut self, entries: BTreeMap<String, Option<String>>, configurer: &Configurer) -> Result<()> {
        let has_contracts = entries.keys().any(|key| key.starts_with(CONTRACTS));
        for (key, text) in entries {
            let (what, connector) = (format!("the stored entry {key}"), key.strip_prefix(CONNECTORS));
            let Some(text) = text else {
                connector.and_then(|name| self.connectors.remove(name));
                continue;
            };
            if let Some(name) = connector {
                let stored: StoredConnector = store::from_text(&what, &text)?;
                let configured = configure(configurer, &stored.config);
                self.connectors.insert(name.to_owned(), ConnectorEntry { stored, configured });
            } else if let Some(id) = key.strip_prefix(HISTORIES) {
                self.histories.insert(id.to_owned(), store::from_text(&what, &text)?);
            } else if key == PLACEMENT_KEY {
                self.placement = store::from_text(&what, &text)?;
            } else {
                let unreadable = |problems: Vec<String>| Error::Fatal(format!("{what}: {}", problems.join("; ")));
                let contract = Contract::parse(store::from_text::<Json>(&what, &text)?).map_err(unreadable)?;
                self.contracts.insert((contract.name().to_owned(), contract.version()), Arc::new(contract));
            }
        }
        if has_contracts {
            lockgate_transforms::link(&mut self.contracts);
        }
        Ok(())
    }

    /// What the log should hold under a key that one of the functions above made.
    pub fn stored_text(&self, key: &str) -> Option<String> {
        if let Some(id) = key.strip_prefix(HISTORIES) {
            return self.histories.get(id).map(store::to_text);
        }
        match key.strip_prefix(CONNECTORS) {
            Some(name) => self.connectors.get(name).map(|entry| store::to_text(&entry.stored)),
            None => self
                .contracts
                .values()
                .find(|known| contract_key(known) == key)
                .map(|known| store::to_text(known.definition())),
        }
    }

    pub fn put_contract(&mut self, contract: Arc<Contract>) {
        self.contracts.insert((contract.name().to_owned(), contract.version()), contract);
        lockgate_transforms::link(&mut self.contracts);
    }

    pub fn connector(&self, name: &str) -> Result<&ConnectorEntry, Refusal> {
        let hint = || suggestion(name, self.connectors.keys().map(String::as_str));
        self.connectors.get(name).ok_or_else(|| Refusal::NotFound(format!("Connector {name} not found{}", hint())))
    }

    pub fn configured(&self) -> impl Iterator<Item = &Arc<Configured>> {
        self.connectors.values().filter_map(|entry| entry.configured.as_ref().ok())
    }

    pub fn versions_of<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Arc<Contract>> + use<'a> {
        self.contracts.range((name.to_owned(), 0)..=(name.to_owned(), u32::MAX)).map(|(_, contract)| contract)
    }

    pub fn contract_names(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.contracts.keys().map(|(name, _)| name.as_str()).collect();
        names.dedup();
        names
    }

    /// The versions that a connector publishes or reads. A retired one is not published, but can be read to its end.
    pub fn contracts_of(&self, connector: &Configured) -> Vec<Arc<Contract>> {
        let is_ended = |contract: &Contract| connector.source().is_some() && self.life_of(contract) == Life::Retired;
        self.contracts.values().filter(|contract| connector.uses(contract) && !is_ended(contract)).cloned().collect()
    }

    /// The `name@version` whose key or value schemas a subject holds.
    pub fn owner_of_subject(&self, subject: &str) -> Option<String> {
        let topic = subject.strip_suffix("-key").or_else(|| subject.strip_suffix("-value"))?;
        self.contracts
            .values()
            .find(|contract| contract.materialize() && contract.topic() == topic)
            .map(|contract| version_id(contract))
    }

    pub fn publisher_of(&self, contract: &Contract) -> Option<&Arc<Configured>> {
        self.configured().find(|connector| connector.source().is_some() && connector.uses(contract))
    }
}
