//! The console's files, which hold no data and so need no credentials, and who is signed in.

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json};
use serde::Serialize;
use utoipa_axum::routes;

use super::Routes;
use super::access::{Role, UserName};
use super::reply::error_reply;

/// Trusted Types without a policy make every way from a string to markup or code throw.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! embedded {
    ($($path:literal)*) => { &[$(($path, include_str!(concat!("../../console/", $path)))),*] };
}

const FILES: &[(&str, &str)] = embedded! {
    "app.js" "icon.svg" "index.html"
    "lib/api.js" "lib/dom.js" "lib/format.js" "lib/links.js" "lib/remote.js" "lib/screen.js"
    "model/draft.js" "model/lanes.js" "model/live.js" "model/problems.js" "model/settling.js"
    "pages/connector.js" "pages/connectors.js" "pages/contract.js" "pages/contracts.js" "pages/letter-counts.js"
    "pages/letters.js" "pages/options.js" "pages/overview.js" "pages/sign-in.js" "pages/topic.js" "pages/topics.js"
    "pages/workers.js"
    "parts/comparison.js" "parts/contents.js" "parts/dialog.js" "parts/flow.js" "parts/life.js" "parts/option.js"
    "parts/plot.js" "parts/preview.js" "parts/problem.js" "parts/shell.js" "parts/table.js" "parts/widgets.js"
    "styles/base.css" "styles/controls.css" "styles/flow.css" "styles/parts.css" "styles/shell.css"
};

#[derive(Serialize, utoipa::ToSchema)]
struct Session {
    user: Option<String>,
    #[schema(value_type = String)]
    role: Role,
}

pub fn routes() -> Routes {
    Routes::new().routes(routes!(session)).route("/ui", get(page)).route("/ui/{*path}", get(file))
}

pub fn is_console(path: &str) -> bool {
    path == "/ui" || path.starts_with("/ui/")
}

/// Show the caller's user and role
#[utoipa::path(get, path = "/session", responses((status = 200, body = Session)))]
async fn session(Extension(role): Extension<Role>, Extension(UserName(user)): Extension<UserName>) -> Json<Session> {
    Json(Session { user, role })
}

async fn page() -> Response {
    file(Path("index.html".to_owned())).await
}

async fn file(Path(path): Path<String>) -> Response {
    let Some((_, text)) = FILES.iter().find(|(name, _)| *name == path) else {
        return error_reply(StatusCode::NOT_FOUND, "The console has no such file; it starts at /ui".to_owned());
    };
    let content_type = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, *text).into_response()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn every_file_is_embedded() {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("console");
        let entries = walkdir::WalkDir::new(&folder).into_iter().map(Result::unwrap);
        let is_served = |path: &String| [".html", ".css", ".svg", ".js"].iter().any(|end| path.ends_with(end));
        let paths = entries.map(|entry| entry.path().strip_prefix(&folder).unwrap().display().to_string());
        let embedded: BTreeSet<String> = super::FILES.iter().map(|(path, _)| path.to_string()).collect();
        assert_eq!(embedded, paths.filter(is_served).collect());
    }
}
