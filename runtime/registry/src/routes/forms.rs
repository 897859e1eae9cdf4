//! The bodies of Confluent's API, for the OpenAPI description. The end-to-end tests hold every reply to them.

#![expect(dead_code, reason = "only their shapes are used")]

use utoipa::ToSchema;

use crate::built_in::Mode;
use crate::references::Reference;

#[derive(ToSchema)]
#[schema(as = RegistryRefusal)]
pub struct Refusal {
    error_code: u32,
    message: String,
}

#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct Submission {
    /// Its JSON, as a string.
    schema: String,
    /// Only `AVRO`.
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
    /// For the mode `IMPORT`, as is `version`.
    id: Option<i32>,
    version: Option<i32>,
}

#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct Schema {
    id: u32,
    guid: String,
    schema_type: String,
    references: Option<Vec<Reference>>,
    schema: String,
    max_id: Option<u32>,
}

#[derive(ToSchema)]
#[schema(as = SubjectVersion, rename_all = "camelCase")]
pub struct Version {
    subject: String,
    version: u32,
    id: u32,
    guid: String,
    schema_type: String,
    references: Option<Vec<Reference>>,
    schema: String,
    deleted: Option<bool>,
}

#[derive(ToSchema)]
pub struct Place {
    subject: String,
    version: u32,
}

#[derive(ToSchema)]
#[schema(as = SchemaId)]
pub struct Id {
    context: String,
    id: u32,
}

#[derive(ToSchema)]
pub struct Verdict {
    is_compatible: bool,
    messages: Option<Vec<String>>,
}

#[derive(ToSchema)]
#[schema(as = SubjectConfig, rename_all = "camelCase")]
pub struct Config {
    compatibility_level: String,
    normalize: Option<bool>,
    alias: Option<String>,
}

#[derive(ToSchema)]
#[schema(as = NewSubjectConfig)]
pub struct NewConfig {
    /// `NONE`, or `BACKWARD`, `FORWARD` or `FULL`, each also with `_TRANSITIVE`.
    compatibility: Option<String>,
    normalize: Option<bool>,
    /// The subject that this name stands for.
    alias: Option<String>,
}

#[derive(ToSchema)]
pub struct ModeSetting {
    mode: Mode,
}
