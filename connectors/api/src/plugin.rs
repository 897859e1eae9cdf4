use std::sync::Arc;

use crate::transform::{PredicatePlugin, TransformPlugin};
use crate::{OptionSpec, Options, SinkConnector, SourceConnector};

/// One entry of the list that a worker is built with.
#[derive(Clone)]
pub enum AnyPlugin {
    Connector(Plugin),
    Transform(TransformPlugin),
    Predicate(PredicatePlugin),
}

impl From<Plugin> for AnyPlugin {
    fn from(plugin: Plugin) -> Self {
        Self::Connector(plugin)
    }
}

impl From<TransformPlugin> for AnyPlugin {
    fn from(plugin: TransformPlugin) -> Self {
        Self::Transform(plugin)
    }
}

impl From<PredicatePlugin> for AnyPlugin {
    fn from(plugin: PredicatePlugin) -> Self {
        Self::Predicate(plugin)
    }
}

/// A class that `connector.class` can name.
#[derive(Clone)]
pub struct Plugin {
    pub class: &'static str,
    pub role: Role,
    /// Its own options. The runtime adds those that every connector has.
    pub options: Vec<OptionSpec>,
    /// Reads the options, without I/O, and reports what is wrong through [`Options::reject`].
    /// It runs even when some are already known to be bad, so that all are reported at once;
    /// the result is then thrown away.
    pub configure: fn(&Options) -> Connector,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Source,
    Sink,
}

#[derive(Clone)]
pub enum Connector {
    Source(Arc<dyn SourceConnector>),
    Sink(Arc<dyn SinkConnector>),
}
