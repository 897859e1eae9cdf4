//! Makes a table fit its records, or says which statement would. A table only ever gets wider.

use lockgate_connector::{Error, Result, SinkTopic};
use lockgate_schemas::{Schema, Type, Value};
use tokio_postgres::Client;

use super::classes::Vendor;
use super::column_kind::Kind;
use super::form::Form;
use super::layout::Input;
use super::naming::TableName;
use super::options::{InsertMode, SinkOptions};
use super::plan::find_column;
use super::render;
use super::table::{Catalog, Column, Locator, Place, Table};
use crate::connection::{classify, quote_identifier, quote_literal};
use crate::envelope::missing_value;

/// The advisory lock that sinks take for DDL, since `IF NOT EXISTS` fails in a race: "lockgate" in ASCII.
const DDL_LOCK: i64 = 0x6c6f_636b_6761_7465;

/// Runs `statements` in one transaction.
pub async fn run_ddl(client: &Client, statements: &str) -> Result<()> {
    run_ddl_after(client, "", statements).await
}

async fn run_ddl_after(client: &Client, assertion: &str, statements: &str) -> Result<()> {
    let locked = format!("SELECT pg_advisory_xact_lock({DDL_LOCK}); {assertion}; {statements}");
    client
        .batch_execute(&locked)
        .await
        .map_err(|error| classify(error).context(format!("cannot run `{statements}`")))?;
    tracing::info!("changed the target: {statements}");
    Ok(())
}

/// Fails if a table is missing that has to exist at the start.
pub async fn validate(client: &Client, options: &SinkOptions) -> Result<()> {
    let locator = Locator::new(client).await?;
    for topic in &options.validated_topics {
        if let Some(name) = options.naming.only_table(&SinkTopic::new(topic.as_str(), 1))
            && locator.locate(client, &name).await?.oid.is_none()
        {
            return Err(Error::Fatal(format!(
                "table {name}, for topic {topic}, does not exist; set {}, or create it",
                options.class.to_create
            )));
        }
    }
    Ok(())
}

pub struct Evolution<'a> {
    pub client: &'a Client,
    pub catalog: &'a Catalog,
    pub options: &'a SinkOptions,
    pub inputs: &'a [Input],
    /// Whether the inputs are a whole row, and not just a key to delete by.
    pub whole_rows: bool,
    pub on_contract: bool,
    /// The schema of `after`, if the records are envelopes.
    pub envelope_row: Option<&'a Schema>,
}

impl Evolution<'_> {
    /// The table, with a column for each input; `None` if it is yet to be created and has no rows to delete.
    pub async fn fit(&self, name: &TableName) -> Result<Option<Table>> {
        let SinkOptions { class, creates, evolves, .. } = *self.options;
        let mut place = self.catalog.locator.locate(self.client, name).await?;
        if place.oid.is_none() {
            if !self.whole_rows {
                let missing = format!("table {name} does not exist; set {}, or create it", class.to_create);
                return if creates { Ok(None) } else { Err(Error::Fatal(missing)) };
            }
            self.check_names(None)?;
            let need = format!("table {} does not exist", place.name);
            self.change(creates, class.to_create, &need, &self.creation(&place)).await?;
            place = self.catalog.locator.locate(self.client, name).await?;
        }
        let oid = place.oid.ok_or_else(|| Error::Transient(format!("table {name} was dropped just now")))?;
        let load = || self.catalog.load(self.client, place.name.clone(), oid);
        let mut table = load().await?;
        self.check_names(Some(&table))?;

        let missing: Vec<_> = self.inputs.iter().filter(|input| self.column(&table, input).is_none()).collect();
        if let Some(input) = missing.iter().find(|input| input.key_position.is_some()) {
            return Err(Error::Fatal(format!(
                "table {} has no column for the key field {}; add it, fill it, and make it part of the table's key",
                table.name, input.field.name
            )));
        }
        if !missing.is_empty() {
            let names = missing.iter().map(|input| self.name(input)).collect::<Vec<_>>().join(", ");
            let additions: Vec<_> = missing.iter().map(|input| self.addition(&table, input)).collect();
            let need = format!("table {} has no column {names}", table.name);
            self.change(evolves, class.to_evolve, &need, &additions.join("; ")).await?;
            missing.iter().for_each(|input| self.warn_if_unfilled(&table, input));
            table = load().await?;
        }
        let mut tried = Vec::new();
        while evolves
            && self.whole_rows
            && let Some(statement) = self.widenings(&table).into_iter().find(|statement| !tried.contains(statement))
        {
            // Had another task widened the column meanwhile, this type could be narrower, and round its values.
            match run_ddl_after(self.client, &table.assertion(), &statement).await {
                // The values may fit all the same, and one that does not is refused with this statement.
                Err(Error::Fatal(cause)) => tracing::warn!("{cause}"),
                other => other?,
            }
            tried.push(statement);
            table = load().await?;
        }
        Ok(Some(table))
    }

    async fn change(&self, is_allowed: bool, to_allow: &str, need: &str, statements: &str) -> Result<()> {
        if !is_allowed {
            return Err(Error::Fatal(format!("{need}; set {to_allow}, or run: {statements};")));
        }
        run_ddl(self.client, statements).await.map_err(|error| error.context(need))
    }

    fn column<'t>(&self, table: &'t Table, input: &Input) -> Option<&'t Column> {
        find_column(table, &self.options.naming, &input.field.name).map(|index| &table.columns[index])
    }

    fn name(&self, input: &Input) -> String {
        quote_identifier(&self.options.naming.identifier(&input.field.name))
    }

    fn check_names(&self, table: Option<&Table>) -> Result<()> {
        let mut taken = std::collections::HashMap::new();
        for input in self.inputs {
            let existing = table.and_then(|table| self.column(table, input));
            let column = existing.map_or_else(|| self.name(input), |column| column.quoted.clone());
            if let Some(other) = taken.insert(column.clone(), &input.field.name) {
                return Err(Error::Fatal(format!(
                    "fields {other} and {} would both go to column {column}, since {}; list one in field.exclude.list",
                    input.field.name,
                    self.options.naming.losses()
                )));
            }
        }
        Ok(())
    }

    /// Confluent's sink knows nothing of Debezium's names, and makes a column for the number or text itself.
    fn new_form(&self, input: &Input) -> Form {
        let schema = &input.field.schema;
        let is_plain = self.options.class.vendor == Vendor::Confluent && self.envelope_row.is_none();
        match schema.ty {
            Type::Int32 | Type::Int64 | Type::String if is_plain => Form::of(&Schema::new(schema.ty.clone())),
            _ => Form::of(schema),
        }
    }

    fn new_type(&self, input: &Input) -> String {
        match self.new_form(input) {
            Form::Array(_) if self.on_contract => "jsonb".to_owned(),
            // `json` keeps the text as it is, but cannot be compared.
            Form::Text("json") if input.key_position.is_some() => "jsonb".to_owned(),
            // Connect's own timestamp is what an envelope makes of one without a time zone.
            Form::Timestamp { .. } if !self.on_contract => "timestamp".to_owned(),
            form => form.column_type(),
        }
    }

    fn creation(&self, place: &Place) -> String {
        let definition = |input: &Input| {
            let required = if input.field.schema.optional { "" } else { " NOT NULL" };
            self.definition(input) + required
        };
        let mut parts: Vec<_> = self.inputs.iter().map(definition).collect();
        let mut key: Vec<_> = self.inputs.iter().filter(|input| input.key_position.is_some()).collect();
        key.sort_by_key(|input| input.key_position);
        if !key.is_empty() {
            parts.push(format!(
                "PRIMARY KEY ({})",
                key.iter().map(|input| self.name(input)).collect::<Vec<_>>().join(", ")
            ));
        }
        let schema = place.name.schema.as_deref().filter(|_| !place.schema_exists);
        let schema = schema.map(|schema| format!("CREATE SCHEMA IF NOT EXISTS {}; ", quote_identifier(schema)));
        format!("{}CREATE TABLE IF NOT EXISTS {} ({})", schema.unwrap_or_default(), place.name, parts.join(", "))
    }

    fn addition(&self, table: &Table, input: &Input) -> String {
        format!("ALTER TABLE {} ADD COLUMN IF NOT EXISTS {}", table.name, self.definition(input))
    }

    /// The default is for rows from before the field existed, whether stored or still to come: the
    /// source gave it to them without sending a change.
    fn definition(&self, input: &Input) -> String {
        let default = self.older_rows_text(input).filter(|_| input.key_position.is_none());
        let default = default.map(|text| format!(" DEFAULT {}", quote_literal(&text))).unwrap_or_default();
        format!("{} {}{default}", self.name(input), self.new_type(input))
    }

    /// An envelope's own default is that of new rows, and says nothing about older ones.
    fn older_rows_text(&self, input: &Input) -> Option<String> {
        let value = match self.envelope_row {
            Some(row) => missing_value(row, &input.field),
            None => input.field.schema.default.clone(),
        };
        let value = value.filter(|value| *value != Value::Null)?;
        let kind = if self.new_type(input) == "jsonb" { Kind::Json } else { self.new_form(input).column_kind() };
        let mut text = Vec::new();
        render::write(&Form::toward(&input.field.schema, &kind).ok()?, &kind, &value, &mut text).ok()?;
        let text = String::from_utf8(text).ok()?;
        // A flattened envelope gives the epoch or the nil UUID for a default such as now(), which no row holds.
        let is_zero = text.trim_start_matches("1970-01-01").bytes().all(|byte| b"0-:. TZ+".contains(&byte));
        let may_be_flattened = !self.on_contract && self.envelope_row.is_none();
        let meaning = Form::of(&input.field.schema).column_kind();
        let stands_for_function = may_be_flattened && is_zero && (meaning.is_temporal() || meaning == Kind::Uuid);
        (!stands_for_function).then_some(text)
    }

    fn warn_if_unfilled(&self, table: &Table, input: &Input) {
        let schema = &input.field.schema;
        if (!schema.optional || schema.default.is_some()) && self.older_rows_text(input).is_none() {
            tracing::warn!(
                "the new column {} of table {} is NULL in older rows, since the records do not say what the source \
                 gave them; if it gave them values, fill them yourself or update those rows in the source",
                self.name(input),
                table.name
            );
        }
    }

    fn widenings(&self, table: &Table) -> Vec<String> {
        let mut statements = Vec::new();
        let inputs: Vec<_> = self.inputs.iter().filter_map(|input| Some((self.column(table, input)?, input))).collect();
        for column in table.columns.iter().filter(|column| !column.generated) {
            let input = inputs.iter().find(|(other, _)| std::ptr::eq(*other, column)).map(|(_, input)| input);
            let gets_nulls = match input {
                Some(input) => input.field.schema.optional && input.key_position.is_none(),
                None => !column.has_default && self.options.insert_mode != InsertMode::Update,
            };
            if gets_nulls && column.not_null {
                statements.push(allowing_null(table, column));
            }
            statements.extend(input.and_then(|input| widening(table, column, &Form::of(&input.field.schema))));
        }
        statements
    }
}

pub fn allowing_null(table: &Table, column: &Column) -> String {
    format!("ALTER TABLE {} ALTER COLUMN {} DROP NOT NULL", table.name, column.quoted)
}

/// The statement that makes the column hold all values of the form too. A domain is someone's rule, and stays.
pub fn widening(table: &Table, column: &Column, form: &Form) -> Option<String> {
    let wider = wider_type(&column.kind, form).filter(|_| !column.has_domain)?;
    Some(format!("ALTER TABLE {} ALTER COLUMN {} TYPE {wider}", table.name, column.quoted))
}

fn wider_type(kind: &Kind, form: &Form) -> Option<String> {
    // The digits before and after the point that a type needs; `None` for any number of them.
    let digits = |kind: &Kind| match *kind {
        Kind::Int { bytes } => Some((i32::from(bytes) * 5 / 2 - i32::from(bytes == 8), 0)),
        Kind::Numeric(size) => size.map(|(precision, scale)| (precision - scale, scale)),
        _ => None,
    };
    match (kind, form) {
        (Kind::Array { element, .. }, Form::Array(inner)) => wider_type(element, inner).map(|wider| wider + "[]"),
        (Kind::Int { bytes }, Form::Int { bytes: needed }) => (needed > bytes).then(|| form.column_type()),
        (Kind::Float4, Form::Float8) | (Kind::Date, Form::Timestamp { .. }) => Some(form.column_type()),
        (Kind::Int { bytes: ..=4 }, Form::Float4 | Form::Float8) => Some(Form::Float8.column_type()),
        (Kind::Int { .. } | Kind::Numeric(Some(_)), Form::Int { .. } | Form::Decimal(_) | Form::VariableDecimal) => {
            let has = digits(kind)?;
            let wider = digits(&form.column_kind()).map(|needs| (needs.0.max(has.0), needs.1.max(has.1)));
            let enough = wider == Some(has) && matches!(kind, Kind::Numeric(_));
            (!enough).then(|| Form::Decimal(wider.map(|(whole, scale)| (whole + scale, scale))).column_type())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widens_to_hold_both_the_old_values_and_the_new() {
        let numeric = |precision, scale| Kind::Numeric(Some((precision, scale)));
        let decimal = |precision, scale| Form::Decimal(Some((precision, scale)));
        for (kind, form, wider) in [
            (Kind::Int { bytes: 4 }, Form::Int { bytes: 8 }, Some("bigint")),
            (Kind::Int { bytes: 8 }, Form::Int { bytes: 4 }, None),
            (Kind::Int { bytes: 8 }, decimal(5, 2), Some("numeric(21,2)")),
            (numeric(12, 2), decimal(8, 4), Some("numeric(14,4)")),
            (numeric(12, 2), decimal(5, 1), None),
            (numeric(12, 2), Form::VariableDecimal, Some("numeric")),
            (Kind::Numeric(None), decimal(50, 9), None),
            (Kind::Other, Form::Int { bytes: 8 }, None),
        ] {
            assert_eq!(wider_type(&kind, &form).as_deref(), wider, "{kind:?}");
        }
    }
}
