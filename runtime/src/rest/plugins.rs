//! `/connector-plugins`.

use axum::Json;
use axum::extract::{Path, State};
use lockgate_connector::{Kind, OptionSpec, Problem, Support};
use serde_json::{Value, json};
use utoipa_axum::routes;

use super::connectors::role_name;
use super::forms;
use super::reply::{Body, Query, Reply, flag};
use super::{Api, Routes, VERSION};
use crate::config::{config_from_json, masked, unmask};
use crate::worker::Refusal;

const GROUP: &str = "Common";

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list)).routes(routes!(definitions)).routes(routes!(validate))
}

/// List the plugins
#[utoipa::path(
    get, path = "/connector-plugins", params(("connectorsOnly" = Option<bool>, Query)),
    responses((status = 200, body = [forms::Plugin]))
)]
async fn list(State(api): State<Api>, query: Query) -> Json<Value> {
    let mut plugins: Vec<_> =
        api.worker.configurer.plugins.iter().map(|plugin| (plugin.class, role_name(plugin.role))).collect();
    if flag(&query, "connectorsOnly") == Some(false) {
        plugins.extend(api.worker.configurer.plugins.classes().into_iter().map(|(class, kind, _)| (class, kind)));
    }
    Json(plugins.iter().map(|(class, kind)| json!({"class": class, "type": kind, "version": VERSION})).collect())
}

fn is_listed(spec: &OptionSpec) -> bool {
    spec.support == Support::Honoured && !spec.name.contains('*')
}

fn listed(specs: &[OptionSpec]) -> impl Iterator<Item = &OptionSpec> {
    specs.iter().filter(|spec| is_listed(spec))
}

fn definition(name: &str, spec: &OptionSpec, order: usize) -> Value {
    let kind = match spec.kind {
        Kind::Text | Kind::Choice(_) => "STRING",
        Kind::Secret => "PASSWORD",
        Kind::Bool => "BOOLEAN",
        Kind::Int { max, .. } if max > i32::MAX.into() => "LONG",
        Kind::Int { .. } => "INT",
        Kind::List => "LIST",
    };
    json!({
        "name": name,
        "type": kind,
        "required": spec.required,
        "default_value": spec.default,
        "importance": if spec.required { "HIGH" } else { "MEDIUM" },
        "documentation": spec.help,
        "group": GROUP,
        "width": "NONE",
        "display_name": name,
        "dependents": [],
        "order": order,
        "order_in_group": order,
    })
}

/// List a plugin's options
#[utoipa::path(
    get, path = "/connector-plugins/{plugin}/config", responses((status = 200, body = [forms::OptionDefinition]))
)]
async fn definitions(State(api): State<Api>, Path(plugin): Path<String>) -> Reply {
    let plugins = &api.worker.configurer.plugins;
    let classes = plugins.classes();
    let specs = match classes.iter().find(|(class, ..)| *class == plugin || class.rsplit('.').next() == Some(&plugin)) {
        Some((_, _, specs)) => specs,
        None => plugins.plugin(&plugin).map_err(Refusal::NotFound)?.1,
    };
    Ok(Json(listed(specs).enumerate().map(|(order, spec)| definition(spec.name, spec, order)).collect()))
}

/// Check a config without storing it
///
/// `connect=false` is for a config that is still being typed, whose password must not go to half a host's name.
#[utoipa::path(
    put, path = "/connector-plugins/{plugin}/config/validate", params(("connect" = Option<bool>, Query)),
    request_body = forms::Config, responses((status = 200, body = forms::Validation))
)]
async fn validate(State(api): State<Api>, Path(plugin): Path<String>, query: Query, Body(body): Body) -> Reply {
    // kafka-connect-py encodes the config twice.
    let body = body.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(body);
    let configurer = &api.worker.configurer;
    let (plugin, specs) = configurer.plugins.plugin(&plugin).map_err(Refusal::Invalid)?;
    let mut config = config_from_json(&body).map_err(Refusal::Invalid)?;
    if let Some(known) = config.get("name").and_then(|name| api.worker.catalog().connectors.get(name).cloned()) {
        unmask(configurer.plugins.options_of(&known.stored.config), &mut config, &known.stored.config);
    }
    let named =
        configurer.plugins.plugin_of(&config).map_err(|fault| Refusal::Invalid(format!("connector.class: {fault}")))?.0;
    if named.class != plugin.class {
        return Err(Refusal::Invalid(format!(
            "connector.class is {}, but the path names {}",
            named.class, plugin.class
        )));
    }
    let problems = match configurer.configure(&config) {
        Err(problems) => problems,
        Ok(_) if flag(&query, "connect") == Some(false) => Vec::new(),
        Ok(configured) => match api.worker.try_out(&configured).await {
            Ok(()) => Vec::new(),
            Err(refusal) => {
                vec![Problem { option: "connector.class".to_owned(), message: refusal.to_string() }]
            }
        },
    };
    // Clients need a definition beside every error, so a mistyped option gets a bare one.
    let unknown = OptionSpec::new("", Kind::Text, "");
    let mut options: Vec<(&str, &OptionSpec)> = listed(specs).map(|spec| (spec.name, spec)).collect();
    let nested = configurer.plugins.nested_options(&config);
    options.extend(nested.iter().filter(|(_, spec)| is_listed(spec)).map(|(name, spec)| (&**name, spec)));
    for problem in &problems {
        if options.iter().all(|(name, _)| *name != problem.option) {
            options.push((&problem.option, &unknown));
        }
    }
    let shown = masked(specs, &config);
    let entry = |(order, (name, spec)): (usize, &(&str, &OptionSpec))| {
        let given = shown.get(*name).map(|value| if spec.kind == Kind::Secret { "[hidden]" } else { value });
        let errors: Vec<_> =
            problems.iter().filter(|problem| problem.option == *name).map(|problem| &problem.message).collect();
        let choices = if let Kind::Choice(choices) = spec.kind { choices } else { &[] };
        let value = json!({
            "name": name, "value": given.or(spec.default), "recommended_values": choices, "errors": errors, "visible": true,
        });
        json!({"definition": definition(name, spec, order), "value": value})
    };
    let configs: Vec<Value> = options.iter().enumerate().map(entry).collect();
    Ok(Json(json!({"name": plugin.class, "error_count": problems.len(), "groups": [GROUP], "configs": configs})))
}
