//! `/config` and `/mode`, for a subject or for all.

use axum::extract::{Path, State};
use serde_json::{Value as Json, json};
use utoipa::openapi::PathItem;
use utoipa_axum::routes;

use super::exchange::{Answer, Members, Params, plain_subject, reply};
use super::forms;
use super::{Api, Routes};
use crate::built_in::{Catalog, Code, Mode, Refusal, Scope, Settings, SubjectConfig};

pub(super) fn routes() -> Routes {
    let of_a_subject = [routes!(get_config, put_config, delete_config), routes!(get_mode, put_mode, delete_mode)];
    of_a_subject.into_iter().fold(Routes::new(), |all, (schemas, mut paths, handlers)| {
        let global = |(path, item): (&String, &PathItem)| (path.replace("/{subject}", ""), item.clone());
        let global: Vec<_> = paths.paths.iter().map(global).collect();
        paths.paths.extend(global);
        all.routes((schemas, paths, handlers))
    })
}

/// `None` for the global settings, which are also the default context's.
fn named(path: Option<Path<String>>) -> Option<String> {
    path.map(|Path(name)| plain_subject(&name).to_owned()).filter(|name| !name.is_empty())
}

fn has_none(code: Code, subject: &str, what: &str) -> Refusal {
    code.because(format!("subject {subject} has no {what} of its own"))
}

fn describe_config(catalog: &Catalog, subject: &str, own: SubjectConfig) -> Answer {
    let SubjectConfig { compatibility, normalize, alias } = own.or(&catalog.config(subject));
    let mut body = json!(SubjectConfig { compatibility: None, normalize, alias });
    body["compatibilityLevel"] = json!(compatibility.unwrap_or(catalog.level(subject)));
    Ok(reply(&body))
}

/// Show the global config, or a subject's
#[utoipa::path(
    get, path = "/config/{subject}", params(("defaultToGlobal" = Option<bool>, Query)),
    responses((status = 200, body = forms::Config))
)]
async fn get_config(State(api): State<Api>, subject: Option<Path<String>>, params: Params) -> Answer {
    let (catalog, subject) = (api.registry.catalog(), named(subject).unwrap_or_default());
    let own = catalog.own_settings(&subject).config;
    if !subject.is_empty() && own == SubjectConfig::default() && !params.flag("defaultToGlobal") {
        return Err(has_none(Code::NoSubjectConfig, &subject, "config"));
    }
    describe_config(&catalog, &subject, own)
}

/// Set the global config, or a subject's
#[utoipa::path(
    put, path = "/config/{subject}", request_body = forms::NewConfig,
    responses((status = 200, body = forms::NewConfig))
)]
async fn put_config(State(api): State<Api>, subject: Option<Path<String>>, Members(members): Members) -> Answer {
    let (subject, mut given) = (named(subject), SubjectConfig::default());
    for (name, value) in &members {
        match (name.as_str(), value, &subject) {
            ("compatibility", level, _) => {
                let level = level.as_str().unwrap_or_default().parse();
                given.compatibility = Some(level.map_err(|message: String| Code::InvalidLevel.because(message))?);
            }
            ("normalize", Json::Bool(normalize), _) => given.normalize = Some(*normalize),
            ("alias", Json::String(alias), Some(subject)) => {
                api.require_unowned(subject)?;
                given.alias = Some(plain_subject(alias).to_owned());
            }
            (_, Json::Bool(false), _) => {}
            _ => {
                return Err(Code::Unsupported.because(format!(
                    "{name} is not supported here; set compatibility (a level), normalize (true or false) or, for a \
                     subject, alias (a name)"
                )));
            }
        }
    }
    let echo = json!(given);
    let merge = move |_: &Catalog, settings: &mut Settings| {
        settings.config = given.or(&settings.config);
        Ok(())
    };
    api.in_charge()?.change_settings(subject, merge).await?;
    Ok(reply(&echo))
}

/// Reset the global config, or a subject's
#[utoipa::path(delete, path = "/config/{subject}", responses((status = 200, body = forms::Config)))]
async fn delete_config(State(api): State<Api>, subject: Option<Path<String>>) -> Answer {
    let subject = named(subject);
    let clear = |_: &Catalog, settings: &mut Settings| {
        settings.config = SubjectConfig::default();
        Ok(())
    };
    let removed = api.in_charge()?.change_settings(subject.clone(), clear).await?.config;
    match subject {
        Some(subject) if removed == SubjectConfig::default() => {
            Err(has_none(Code::SubjectNotFound, &subject, "config"))
        }
        _ => describe_config(&api.registry.catalog(), "", removed),
    }
}

/// Show the global mode, or a subject's
#[utoipa::path(
    get, path = "/mode/{subject}", params(("defaultToGlobal" = Option<bool>, Query)),
    responses((status = 200, body = forms::ModeSetting))
)]
async fn get_mode(State(api): State<Api>, subject: Option<Path<String>>, params: Params) -> Answer {
    let (catalog, subject) = (api.registry.catalog(), named(subject).unwrap_or_default());
    if !subject.is_empty() && catalog.own_settings(&subject).mode.is_none() && !params.flag("defaultToGlobal") {
        return Err(has_none(Code::NoSubjectMode, &subject, "mode"));
    }
    Ok(reply(&json!({"mode": catalog.mode(&subject)})))
}

/// Set the global mode, or a subject's
#[utoipa::path(
    put, path = "/mode/{subject}", params(("force" = Option<bool>, Query)), request_body = forms::ModeSetting,
    responses((status = 200, body = forms::ModeSetting))
)]
async fn put_mode(
    State(api): State<Api>,
    subject: Option<Path<String>>,
    params: Params,
    Members(members): Members,
) -> Answer {
    let name = members.get("mode").and_then(Json::as_str).unwrap_or_default().to_ascii_uppercase();
    let mode: Mode = serde_json::from_value(name.into())
        .map_err(|_| Code::InvalidMode.because("mode is one of READWRITE, READONLY, READONLY_OVERRIDE and IMPORT"))?;
    let (subject, force) = (named(subject), params.flag("force"));
    let only = subject.clone();
    let set = move |catalog: &Catalog, settings: &mut Settings| {
        let is_covered = |subject: &&str| only.as_deref().is_none_or(|only| only == *subject);
        let starts_import = mode == Mode::Import && catalog.mode(only.as_deref().unwrap_or_default()) != mode;
        if let Some(subject) = catalog.subjects(Scope::Live).find(is_covered).filter(|_| starts_import && !force) {
            let cause = format!("subject {subject} has versions already; add force=true to import beside them");
            return Err(Code::NotPermitted.because(cause));
        }
        settings.mode = Some(mode);
        Ok(())
    };
    api.in_charge()?.change_settings(subject, set).await?;
    Ok(reply(&json!({"mode": mode})))
}

/// Reset the global mode, or a subject's
#[utoipa::path(delete, path = "/mode/{subject}", responses((status = 200, body = forms::ModeSetting)))]
async fn delete_mode(State(api): State<Api>, subject: Option<Path<String>>) -> Answer {
    let subject = named(subject);
    let clear = |_: &Catalog, settings: &mut Settings| {
        settings.mode = None;
        Ok(())
    };
    match (api.in_charge()?.change_settings(subject.clone(), clear).await?.mode, subject) {
        (None, Some(subject)) => Err(has_none(Code::SubjectNotFound, &subject, "mode")),
        (removed, _) => Ok(reply(&json!({"mode": removed.unwrap_or(Mode::ReadWrite)}))),
    }
}
