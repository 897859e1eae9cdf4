//! The options that mongo-kafka's source and sink both have.

use lockgate_connector::{Kind, OptionSpec};

const TRUST: &str = "name a PEM file in connection.uri, as in tls=true&tlsCAFile=ca.pem";
const IDENTITY: &str = "name a PEM file in connection.uri, as in tls=true&tlsCertificateKeyFile=client.pem";
const LOGIN: &str = "give the login and its authMechanism in connection.uri";

const fn refused_secret(name: &'static str) -> OptionSpec {
    OptionSpec { kind: Kind::Secret, ..OptionSpec::refused(name) }
}

pub fn common() -> Vec<OptionSpec> {
    vec![
        OptionSpec::new("connection.uri", Kind::Secret, "The connection string, with any login and TLS settings.")
            .required(),
        OptionSpec::refused("connection.ssl.truststore").instead(TRUST),
        refused_secret("connection.ssl.truststorePassword").instead(TRUST),
        OptionSpec::refused("connection.ssl.keystore").instead(IDENTITY),
        refused_secret("connection.ssl.keystorePassword").instead(IDENTITY),
        OptionSpec::refused("mongo.custom.auth.mechanism.enable").default("false").instead(LOGIN),
        OptionSpec::refused("mongo.custom.auth.mechanism.providerClass").instead(LOGIN),
        OptionSpec::tuning("server.api.version"),
        OptionSpec::tuning("server.api.deprecation.errors"),
        OptionSpec::tuning("server.api.strict"),
        OptionSpec::tuning("mongo.errors.log.enable"),
        OptionSpec::tuning("provider"),
    ]
}
