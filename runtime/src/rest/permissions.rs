//! What the roles other than admin may call. A route that is not listed here is for admins alone.

use axum::http::Method;

use super::access::Role;
use super::console::is_console;

/// None of these changes anything, shows a row, or asks a connector's system for more than its backlog.
/// `*` is one segment.
const BOTH: &[&str] = &[
    "GET /",
    "GET /session",
    "GET /contracts",
    "GET /contracts/*",
    "GET /contracts/*/comparison",
    "GET /contracts/*/versions/*",
    "GET /subjects",
    "POST /subjects/*",
    "GET /subjects/*/metadata",
    "GET /subjects/*/versions",
    "GET /subjects/*/versions/*",
    "GET /subjects/*/versions/*/schema",
    "GET /subjects/*/versions/*/referencedby",
    "POST /compatibility/subjects/*/versions",
    "POST /compatibility/subjects/*/versions/*",
    "GET /schemas",
    "GET /schemas/types",
    "GET /schemas/ids/*",
    "GET /schemas/ids/*/schema",
    "GET /schemas/ids/*/subjects",
    "GET /schemas/ids/*/versions",
    "GET /schemas/guids/*",
    "GET /schemas/guids/*/ids",
    "GET /config",
    "GET /config/*",
    "GET /mode",
    "GET /mode/*",
    "GET /contexts",
    "GET /v1/metadata/id",
    "GET /v1/metadata/version",
    "GET /associations/resources/*",
    "GET /associations/resources/*/*",
];

const READ_ONLY: &[&str] = &[
    "GET /cluster",
    "GET /metrics",
    "GET /overview",
    "GET /dead-letters",
    "GET /connectors",
    "GET /connectors/*",
    "GET /connectors/*/backlog",
    "GET /connectors/*/config",
    "GET /connectors/*/status",
    "GET /connectors/*/tasks",
    "GET /connectors/*/tasks/*/status",
    "GET /connectors/*/topics",
    "GET /connectors/*/offsets",
    "GET /connectors/*/rereads",
    "GET /connector-plugins",
    "GET /connector-plugins/*/config",
    "GET /contracts/*/versions/*/backfill",
    "GET /consumers",
    "GET /topics/*/consumers",
    "GET /admin/loggers",
    "GET /admin/loggers/*",
];

/// The last two take connectors only from an admin: see [`super::access::ProposalBody`].
const CI: &[&str] = &[
    "POST /subjects/*/versions",
    "PUT /contracts/*/versions/*",
    "POST /contracts/*/versions/*/check",
    "POST /check",
    "POST /apply",
];

/// All that its role may call, and only on the user's own topics.
const MESSAGES: &[&str] = &[
    "POST /topics/*/messages",
    "POST /topics/*/batch",
    "GET /topics/*/consumers",
    "PUT /topics/*/consumers/*",
    "DELETE /topics/*/consumers/*",
    "POST /topics/*/consumers/*/pull",
    "POST /topics/*/consumers/*/ack",
];

/// These hold no data, so anyone may get them.
pub fn is_public(path: &str) -> bool {
    matches!(path, "/health" | "/health/live" | "/openapi.json") || is_console(path)
}

/// `path` is as the router sees it, with its percent escapes.
pub fn permits(role: Role, method: &Method, path: &str) -> bool {
    let lists = match role {
        Role::Admin => return true,
        Role::ReadOnly => [BOTH, READ_ONLY],
        Role::Ci => [BOTH, CI],
        Role::Messages => [&[], MESSAGES],
    };
    let method = if method == Method::HEAD { "GET" } else { method.as_str() };
    let mut routes = lists.into_iter().flatten().filter_map(|route| route.split_once(' '));
    routes.any(|(allowed, pattern)| allowed == method && fits(pattern, path))
}

pub fn fits(pattern: &str, path: &str) -> bool {
    let mut segments = path.split('/');
    pattern.split('/').all(|wanted| segments.next().is_some_and(|segment| wanted == "*" || wanted == segment))
        && segments.next().is_none()
}
