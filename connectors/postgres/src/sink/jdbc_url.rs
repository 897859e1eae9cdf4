//! Reads a JDBC URL. Any part of it may be a secret, so no error quotes it.

use lockgate_connector::nearest;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::connection::{Settings, SslMode, TlsSettings};

const FORM: &str = "is not of the form jdbc:postgresql://host:port/database?name=value, with special characters \
                    percent-encoded";
const HONOURED: &[&str] =
    &["user", "password", "ssl", "sslmode", "sslrootcert", "sslcert", "sslkey", "currentSchema", "options"];
/// Ignoring one of these would connect elsewhere, or with less protection than was asked for.
const REFUSED: &[&str] = &[
    "authenticationPluginClassName",
    "service",
    "socketFactory",
    "sslfactory",
    "sslhostnameverifier",
    "sslpassword",
    "sslpasswordcallback",
];
/// Refused only with the value `require`.
const NEVER_REQUIRED: &[&str] = &["channelBinding", "gssEncMode"];
/// Those that cannot change how a value's text is read.
const SESSION_SETTINGS: &[&str] =
    &["search_path", "role", "session_replication_role", "statement_timeout", "lock_timeout", "synchronous_commit"];

pub struct Target {
    pub settings: Settings,
    pub session_settings: Vec<(&'static str, String)>,
}

impl Target {
    pub fn new(user: &str, password: Option<&str>) -> Self {
        let settings = Settings {
            host: "localhost".to_owned(),
            port: 5432,
            user: user.to_owned(),
            password: password.map(str::to_owned),
            dbname: String::new(),
            tls: TlsSettings::default(),
            application_name: crate::connection::APPLICATION_NAME.to_owned(),
        };
        Self { settings, session_settings: Vec::new() }
    }

    /// What the URL says wins over the user and password given beside it, as in the JDBC driver.
    pub fn read_url(&mut self, text: &str) -> Result<(), String> {
        let rest = text.trim().strip_prefix("jdbc:postgresql:").ok_or(FORM)?;
        if rest.strip_prefix("//").and_then(|rest| rest.split(['/', '?']).next()).is_some_and(|at| at.contains(',')) {
            return Err("names several hosts; name one that always leads to the primary".to_owned());
        }
        // JDBC URLs have no fragment, so `#` is an ordinary character.
        let url = Url::parse(&format!("postgresql:{}", rest.replace('#', "%23"))).map_err(|_| FORM)?;
        let decoded = |text| percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| FORM);
        let settings = &mut self.settings;
        if let Some(host) = url.host_str().filter(|host| !host.is_empty()) {
            settings.host = decoded(host)?;
        }
        settings.port = url.port().unwrap_or(settings.port);
        // A misplaced password would otherwise be shown as part of a name.
        if [url.host_str().unwrap_or_default(), url.path()].iter().any(|part| part.contains(['=', '@'])) {
            return Err(FORM.to_owned());
        }
        settings.dbname = decoded(url.path().trim_start_matches('/'))?;
        if !url.username().is_empty() {
            settings.user = decoded(url.username())?;
        }
        if let Some(password) = url.password() {
            settings.password = Some(decoded(password)?);
        }
        let mut parameters: Vec<_> = url.query_pairs().collect();
        parameters.sort_by_key(|(name, _)| name == "sslmode");
        parameters.iter().try_for_each(|(name, value)| self.read_parameter(name, value))?;
        if self.settings.dbname.is_empty() {
            self.settings.dbname.clone_from(&self.settings.user);
        }
        Ok(())
    }

    pub fn read_parameter(&mut self, name: &str, value: &str) -> Result<(), String> {
        let tls = &mut self.settings.tls;
        match name {
            "user" if value.contains('=') => return Err(FORM.to_owned()),
            "user" => self.settings.user = value.to_owned(),
            "password" => self.settings.password = Some(value.to_owned()),
            "ssl" if value.eq_ignore_ascii_case("false") => {}
            "ssl" => tls.mode = SslMode::VerifyFull,
            "sslmode" => {
                let unknown = |_| format!("has an sslmode that is not one of {}", SslMode::NAMES.join(", "));
                tls.mode = value.parse().map_err(unknown)?;
            }
            "sslrootcert" => tls.root_cert = Some(value.into()),
            "sslcert" => tls.cert = Some(value.into()),
            "sslkey" => tls.key = Some(value.into()),
            "currentSchema" => self.session_settings.push(("search_path", value.to_owned())),
            "options" => self.read_server_options(value)?,
            _ if REFUSED.contains(&name) || (NEVER_REQUIRED.contains(&name) && value == "require") => {
                return Err(format!("has the parameter {name}, which is not supported; remove it"));
            }
            _ => {
                if let Some(near) = nearest(name, HONOURED.iter().copied()) {
                    return Err(format!("has an unknown parameter; did you mean {near}?"));
                }
            }
        }
        Ok(())
    }

    fn read_server_options(&mut self, options: &str) -> Result<(), String> {
        for word in options.split_whitespace().filter(|word| *word != "-c") {
            let assignment = word.strip_prefix("--").or(word.strip_prefix("-c")).unwrap_or(word);
            let setting = assignment.split_once('=').and_then(|(name, value)| {
                Some((*SESSION_SETTINGS.iter().find(|known| known.eq_ignore_ascii_case(name))?, value.to_owned()))
            });
            let allowed = || format!("takes only `-c name=value` in `options`, for {}", SESSION_SETTINGS.join(", "));
            self.session_settings.push(setting.ok_or_else(allowed)?);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(url: &str) -> Result<Target, String> {
        let mut target = Target::new("app", Some("beside"));
        target.read_url(url).map(|()| target)
    }

    #[test]
    fn reads_what_the_driver_reads() {
        let url = "jdbc:postgresql://db:6432/my%20shop?sslmode=require&ssl=true&user=u&password=p%26#q\
                   &currentSchema=a,b&reWriteBatchedInserts=true&options=-c%20session_replication_role=replica";
        let Target { settings, session_settings } = read(url).unwrap();
        assert_eq!(format!("{settings:?}"), "database \"my shop\" at db:6432 as \"u\"");
        assert_eq!((settings.password.as_deref(), settings.tls.mode), (Some("p&#q"), SslMode::Require));
        assert_eq!(session_settings, [("search_path", "a,b".into()), ("session_replication_role", "replica".into())]);

        let settings = read("jdbc:postgresql:shop?ssl").unwrap().settings;
        assert_eq!(format!("{settings:?}"), "database \"shop\" at localhost:5432 as \"app\"");
        assert_eq!(settings.tls.mode, SslMode::VerifyFull);
        assert_eq!(read("jdbc:postgresql://[::1]/").unwrap().settings.dbname, "app");
    }

    #[test]
    fn errors_never_quote_the_url() {
        for url in [
            "jdbc:mysql://db/shop?password=hunter2",
            "jdbc:postgresql://db:hunter2/shop",
            "jdbc:postgresql://db/shop;password=hunter2",
            "jdbc:postgresql://db/shop?user=u;password=hunter2",
            "jdbc:postgresql://a,b/shop?password=hunter2",
            "jdbc:postgresql://db/shop?sslmode=hunter2",
            "jdbc:postgresql://db/shop?pasword=hunter2",
            "jdbc:postgresql://db/shop?sslpassword=hunter2",
            "jdbc:postgresql://db/shop?options=-c%20TimeZone=hunter2",
        ] {
            assert!(!read(url).err().expect(url).contains("hunter2"), "{url}");
        }
    }

    #[test]
    fn no_url_panics() {
        let samples = [
            "jdbc:postgresql://u:p%26@db:6432/my%20shop?sslmode=require&sslrootcert=/ca.pem&currentSchema=a,b",
            "jdbc:postgresql://[::1]/?user=u&password=p#q&options=-c%20role=app%20--lock_timeout=5s",
            "jdbc:postgresql:shop?ssl&reWriteBatchedInserts=true",
        ];
        lockgate_fuzz::text(&samples, 5000, |url| read(url).is_ok());
    }
}
