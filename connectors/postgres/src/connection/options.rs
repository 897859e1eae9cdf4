//! The options with which a connector names its database.

use std::path::{Path, PathBuf};

use lockgate_connector::{Kind, OptionSpec, Options};

use super::{APPLICATION_NAME, Settings, SslMode, TlsSettings};

impl Settings {
    /// For a connector of one table.
    pub const SPECS: &[OptionSpec] = &Self::specs(
        "The primary server, or the folder of its Unix socket.",
        "A role that may use the table.",
        "The database that has the table.",
    );

    /// With the help of the three options whose meaning depends on the connector.
    pub const fn specs(hostname: &'static str, user: &'static str, dbname: &'static str) -> [OptionSpec; 9] {
        [
            OptionSpec::new("database.hostname", Kind::Text, hostname).required(),
            OptionSpec::new("database.port", Kind::Int { min: 1, max: 65535 }, "The server's port.").default("5432"),
            OptionSpec::new("database.user", Kind::Text, user).required(),
            OptionSpec::new("database.password", Kind::Secret, "That role's password."),
            OptionSpec::new("database.dbname", Kind::Text, dbname).required(),
            OptionSpec::new("database.sslmode", Kind::Choice(SslMode::NAMES), "As libpq's sslmode.").default("prefer"),
            OptionSpec::new("database.sslrootcert", Kind::Text, "A file of the certificates to trust, or `system`."),
            OptionSpec::new("database.sslcert", Kind::Text, "A file with the client certificate."),
            OptionSpec::new("database.sslkey", Kind::Text, "A file with that certificate's key."),
        ]
    }

    pub fn read(options: &Options) -> Self {
        let file = |name| {
            let path = Path::new(options.get(name)?);
            if name != "database.sslrootcert" || path != Path::new("system") {
                options.files().readable.resolve(path).map_err(|why| options.reject(name, why.to_string())).ok()?;
            }
            Some(path.to_owned())
        };
        let host = options.text("database.hostname");
        if host.contains(',') {
            options.reject("database.hostname", "names several hosts; name one that always leads to the primary");
        }
        Self::at(host.to_owned(), options.int("database.port") as u16, options, file)
    }

    /// With `file` to read an option that names one.
    pub fn at(host: String, port: u16, options: &Options, file: impl Fn(&'static str) -> Option<PathBuf>) -> Self {
        Self {
            host,
            port,
            user: options.text("database.user").to_owned(),
            password: options.get("database.password").map(str::to_owned),
            dbname: options.text("database.dbname").to_owned(),
            tls: TlsSettings {
                mode: options.text("database.sslmode").parse().unwrap_or_default(),
                root_cert: file("database.sslrootcert"),
                cert: file("database.sslcert"),
                key: file("database.sslkey"),
            },
            application_name: APPLICATION_NAME.to_owned(),
        }
    }
}
