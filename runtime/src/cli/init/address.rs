//! Turns a database's URL into a source's config.

use anyhow::{Context, bail};
use percent_encoding::percent_decode_str;
use url::Url;

const POSTGRES: &str = "postgres://user:password@host:5432/database";
const MONGODB: &str = "mongodb://user:password@host:27017/database";
/// Postgres cuts a longer name off, and `lockgate_` comes before it.
const MAX_NAME_BYTES: usize = 50;

pub struct Source {
    pub name: String,
    /// In the order in which they are written.
    pub options: Vec<(&'static str, String)>,
    pub has_password: bool,
}

/// No error repeats the URL, which may hold a password.
pub fn source_at(url: &str, name: Option<&str>) -> anyhow::Result<Source> {
    let url = url.trim();
    match url.split_once("://").map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest)) {
        Some((scheme, _)) if scheme == "postgres" || scheme == "postgresql" => postgres(url, name),
        Some((scheme, rest)) if scheme == "mongodb" || scheme == "mongodb+srv" => mongodb(&scheme, rest, name),
        _ => bail!("the address must be like {POSTGRES} or {MONGODB}"),
    }
}

fn decoded(text: &str) -> anyhow::Result<String> {
    Ok(percent_decode_str(text).decode_utf8().context("the address has an escape that is not UTF-8")?.into_owned())
}

/// What both a topic and a replication slot may be called.
fn plain_name(given: Option<&str>, database: &str) -> anyhow::Result<String> {
    let plain = |letter: char| if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { '_' };
    let name: String = given.unwrap_or(database).chars().map(plain).take(MAX_NAME_BYTES).collect();
    if name.is_empty() || given.is_some_and(|given| given != name) {
        bail!("--name takes 1 to {MAX_NAME_BYTES} small letters, digits and underscores");
    }
    Ok(name)
}

fn postgres(url: &str, name: Option<&str>) -> anyhow::Result<Source> {
    let advice =
        || format!("the address must be like {POSTGRES}, with one host, and any / ? # @ in the password escaped");
    let url = Url::parse(url).ok().filter(|url| url.fragment().is_none()).with_context(advice)?;
    let variable = |name| std::env::var(name).unwrap_or_default();
    let mut parts = vec![
        ("host", "database.hostname", decoded(url.host_str().unwrap_or("localhost").trim_matches(['[', ']']))?),
        ("port", "database.port", url.port().unwrap_or(5432).to_string()),
        ("user", "database.user", decoded(url.username())?),
        ("password", "database.password", url.password().map_or_else(|| Ok(variable("PGPASSWORD")), decoded)?),
        ("dbname", "database.dbname", decoded(url.path().trim_start_matches('/'))?),
        ("sslmode", "database.sslmode", variable("PGSSLMODE")),
        ("sslrootcert", "database.sslrootcert", variable("PGSSLROOTCERT")),
        ("sslcert", "database.sslcert", variable("PGSSLCERT")),
        ("sslkey", "database.sslkey", variable("PGSSLKEY")),
    ];
    // As in libpq, and unlike in a web form, a plus sign stays one.
    for pair in url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
        let known: Vec<_> = parts.iter().map(|(parameter, ..)| *parameter).collect();
        let unknown = || format!("after its ? the address may have only {}; take the others out", known.join(", "));
        let (parameter, value) = pair.split_once('=').with_context(unknown)?;
        parts.iter_mut().find(|(known, ..)| *known == parameter).with_context(unknown)?.2 = decoded(value)?;
    }
    parts.retain(|(.., value)| !value.is_empty());
    let part = |wanted: &str| parts.iter().find(|(parameter, ..)| *parameter == wanted).map(|(.., value)| value);
    let database =
        part("user").and(part("dbname")).with_context(|| format!("name a user and a database: {POSTGRES}"))?;
    let (name, has_password) = (plain_name(name, database)?, part("password").is_some());
    let mut options = vec![("connector.class", "io.debezium.connector.postgresql.PostgresConnector".to_owned())];
    options.extend(parts.into_iter().map(|(_, option, value)| (option, value)));
    options.extend([
        ("topic.prefix", name.clone()),
        ("slot.name", format!("lockgate_{name}")),
        ("publication.name", format!("lockgate_{name}")),
        ("publish.via.partition.root", "true".to_owned()),
    ]);
    Ok(Source { name, options, has_password })
}

/// Its hosts may be a list, which is no URL. The driver judges the rest.
fn mongodb(scheme: &str, rest: &str, name: Option<&str>) -> anyhow::Result<Source> {
    let (hosts, path) = rest.split('?').next().and_then(|address| address.rsplit_once('/')).unwrap_or_default();
    if path.is_empty() || path.contains('@') {
        bail!("name a database, and escape any / ? # @ in the password: {MONGODB}");
    }
    let database = decoded(path)?;
    let name = plain_name(name, &database)?;
    let options = vec![
        ("connector.class", "io.debezium.connector.mongodb.MongoDbConnector".to_owned()),
        ("mongodb.connection.string", format!("{scheme}://{rest}")),
        ("database.include.list", regex::escape(&database).replace(r"\-", "-").replace(',', r"\,")),
        ("topic.prefix", name.clone()),
    ];
    let has_password = hosts.contains('@') || rest.to_ascii_lowercase().contains("password");
    Ok(Source { name, options, has_password })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_parameters_are_read_as_libpq_does() {
        let source = source_at(" PostgreSQL://a%20b@[::1]:6000/My-Shop?password=p+%2F&sslmode=require", None).unwrap();
        let values: Vec<_> = source.options[1..7].iter().map(|(_, value)| value.as_str()).collect();
        assert_eq!(values, ["::1", "6000", "a b", "p+/", "My-Shop", "require"]);
        assert_eq!((&*source.name, source.has_password), ("my_shop", true));
    }

    #[test]
    fn no_error_shows_the_password() {
        let urls = ["postgres://a:hunter/2@db/shop", "postgres://a:1#hunter@db/shop", "postgres://a:hunter@db"];
        for url in urls.into_iter().chain(["postgres://a:1?hunter@db/x", "mongodb://a:hunter/2@db", "a:hunter@db"]) {
            let error = source_at(url, None).err().expect(url);
            assert!(!format!("{error:#}").contains("hunter"), "{error:#}");
        }
    }
}
