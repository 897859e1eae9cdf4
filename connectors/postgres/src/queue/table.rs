//! The queue table: where it is, its format, and how it is made.

use std::sync::LazyLock;

use lockgate_connector::{Error, Kind, OptionSpec, Options, Result};
use regex::{Captures, Regex};

use crate::connection::{Session, Settings, SilenceWatch, classify, quote_identifier};

const DDL: &str = include_str!("table.sql");
/// How the table's comment begins.
const MARK: &str = "Lockgate queue, format ";
const FORMAT: &str = "1";
/// Postgres would cut a longer name short.
const MAX_NAME_BYTES: usize = 63;

const OPTIONS: &[OptionSpec] = &[
    OptionSpec::new("table", Kind::Text, "The queue table, as `name` or `schema.name`, without quotes.")
        .default("lockgate_queue"),
    OptionSpec::new("declare", Kind::Bool, "Creates the table if it is missing.").default("false"),
];

pub struct Table {
    settings: Settings,
    /// The quoted schema and a dot, or nothing.
    prefix: String,
    name: String,
    declares: bool,
}

impl Table {
    /// `own`, and those that the source and the sink share.
    pub fn options(own: &[OptionSpec]) -> Vec<OptionSpec> {
        [Settings::SPECS, OPTIONS, own].concat()
    }

    pub fn read(options: &Options) -> Self {
        let given = options.text("table");
        let is_name = |part: &str| (1..=MAX_NAME_BYTES).contains(&part.len()) && !part.contains('\0');
        if given.split('.').count() > 2 || !given.split('.').all(is_name) {
            options.reject("table", format!("must be `name` or `schema.name`, each of 1 to {MAX_NAME_BYTES} bytes"));
        }
        let (prefix, name) = match given.split_once('.') {
            Some((schema, name)) => (quote_identifier(schema) + ".", name),
            None => (String::new(), given),
        };
        Self { settings: Settings::read(options), prefix, name: name.to_owned(), declares: options.flag("declare") }
    }

    /// For a statement.
    pub fn quoted(&self) -> String {
        format!("{}{}", self.prefix, self.channel())
    }

    /// What an insert notifies, quoted.
    pub fn channel(&self) -> String {
        quote_identifier(&self.name)
    }

    /// Changes nothing.
    pub async fn check(&self, privileges: &[&str]) -> Result<()> {
        let session = self.settings.session().await?;
        if !self.exists(&session).await? {
            return if self.declares { Ok(()) } else { Err(self.missing()) };
        }
        let (table, sql) =
            (self.quoted(), "SELECT FROM unnest($2::text[]) p WHERE NOT has_table_privilege($1::text, p)");
        if session.query(sql, &[&table, &privileges]).await.map_err(classify)?.is_empty() {
            return Ok(());
        }
        let (privileges, user) = (privileges.join(", "), quote_identifier(&self.settings.user));
        Err(Error::Fatal(format!("{user} may not use the queue table; run: GRANT {privileges} ON {table} TO {user}")))
    }

    /// To a database that may lack the table.
    pub async fn session(&self) -> Result<Session> {
        self.settings.session().await
    }

    /// To a database that has the table, in our format.
    pub async fn open(&self) -> Result<(Session, SilenceWatch)> {
        let session = self.session().await?;
        let prepare = async {
            if !self.exists(&session).await? {
                self.declare(&session).await?;
            }
            session.query_one("SELECT pg_backend_pid()", &[]).await.map_err(classify)
        };
        let backend = SilenceWatch::new(&self.settings, None).over(prepare).await?.get(0);
        Ok((session, SilenceWatch::new(&self.settings, Some(backend))))
    }

    async fn declare(&self, session: &Session) -> Result<()> {
        if !self.declares {
            return Err(self.missing());
        }
        // Tasks start together. The lock is held until the session ends or the table is there.
        let lock = "('pg_class'::regclass::oid::int, hashtext('lockgate queue'))";
        session.batch_execute(&format!("SELECT pg_advisory_lock{lock}")).await.map_err(classify)?;
        if !self.exists(session).await? {
            let context = |error| classify(error).context(format_args!("cannot create {}", self.quoted()));
            session.batch_execute(&self.ddl()).await.map_err(context)?;
        }
        session.batch_execute(&format!("SELECT pg_advisory_unlock{lock}")).await.map_err(classify)
    }

    fn ddl(&self) -> String {
        static NAMES: LazyLock<Regex> = LazyLock::new(|| Regex::new("lockgate_(notify_)?queue").expect("a regex"));
        let name = |found: &Captures| found.get(1).map_or(self.quoted(), |_| format!("{}{}", self.prefix, &found[0]));
        NAMES.replace_all(DDL, name).into_owned()
    }

    async fn exists(&self, session: &Session) -> Result<bool> {
        let table = self.quoted();
        let sql = "SELECT coalesce(obj_description(oid, 'pg_class'), '') FROM pg_class WHERE oid = to_regclass($1)";
        let Some(row) = session.query_opt(sql, &[&table]).await.map_err(classify)? else { return Ok(false) };
        match row.get::<_, &str>(0).strip_prefix(MARK) {
            Some(FORMAT) => Ok(true),
            Some(other) => {
                Err(Error::Fatal(format!("{table} has format {other}; this Lockgate reads format {FORMAT}")))
            }
            None => Err(Error::Fatal(format!(
                "{table} is no queue table, whose comment is '{MARK}{FORMAT}'; give `table` another name"
            ))),
        }
    }

    fn missing(&self) -> Error {
        Error::Fatal(format!("the queue table {} does not exist; create it, or set declare=true", self.quoted()))
    }
}
