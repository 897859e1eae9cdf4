//! TLS and logins. A copied document and a streamed one both show that the source got in.

use std::fs;

use lockgate_tests::{
    LogKind, MONGO_PASSWORD, Mongo, MongoDatabase, MongoOptions, Worker, make_certificates, scratch_folder, unique,
};
use mongodb::bson::doc;
use serde_json::{Value, json};

struct Setup {
    shop: MongoDatabase,
    worker: Worker,
}

impl Setup {
    /// By the name in the server's certificate.
    fn uri(&self, login: &str, options: &str) -> String {
        let host = self.shop.server().hosts()[0].replace("127.0.0.1", "localhost");
        format!("mongodb://{login}{host}/?directConnection=true&{options}")
    }

    fn config(&self, uri: String, mut changes: Value) -> Value {
        changes["mongodb.connection.string"] = uri.into();
        changes["capture.scope"] = "database".into();
        changes["capture.target"] = self.shop.name().into();
        self.shop.debezium_config(changes)
    }

    async fn gets_in(&self, uri: String, mut changes: Value) {
        let name = unique("source");
        changes["topic.prefix"] = name.clone().into();
        self.worker.create(&name, self.config(uri, changes)).await;
        let (topic, stored) = (format!("{name}.{}.items", self.shop.name()), self.shop.raw_documents("items").await);
        self.worker.wait_for_records(&topic, stored.len()).await;
        self.shop.documents("items").insert_one(doc! {}).await.unwrap();
        assert_eq!(self.worker.wait_for_records(&topic, stored.len() + 1).await[stored.len()]["value"]["op"], "c");
        assert_no_secret(&self.worker.get(&format!("/connectors/{name}")).await.expect(200).to_string());
        self.worker.stop_connector(&name).await;
    }

    async fn is_refused(&self, uri: String, cause: &str) {
        let config = self.config(format!("{uri}&serverSelectionTimeoutMS=3000"), json!({}));
        let message = self.worker.put_connector(&unique("refused"), config).await.refusal(400);
        assert!(message.contains(cause), "{message}");
        assert_no_secret(&message);
    }
}

fn assert_no_secret(text: &str) {
    assert!(!text.contains(MONGO_PASSWORD) && !text.contains("wrong-secret"), "{text}");
}

#[tokio::test]
async fn passwords_and_certificates_get_in_over_tls_with_the_read_role() {
    let folder = scratch_folder();
    make_certificates(folder.path(), "capture").await;
    let file = |name: &str| folder.path().join(name).display().to_string();
    for name in ["server", "client"] {
        let parts = ["crt", "key"].map(|part| fs::read_to_string(file(&format!("{name}.{part}"))).unwrap());
        fs::write(file(&format!("{name}.pem")), parts.concat()).unwrap();
    }
    let arguments = [
        "--tlsMode=requireTLS",
        &format!("--tlsCertificateKeyFile={}", file("server.pem")),
        &format!("--tlsCAFile={}", file("ca.crt")),
        "--tlsAllowConnectionsWithoutCertificates",
    ];
    let uri_options = Some("tlsInsecure=true");
    let options = MongoOptions { access_control: true, arguments: &arguments, uri_options, ..Default::default() };
    let shop = Mongo::start(options).await.database().await;
    shop.documents("items").insert_one(doc! {}).await.unwrap();
    let roles = [doc! {"role": "read", "db": shop.name()}];
    for (source, user) in [
        ("admin", doc! {"createUser": "app", "pwd": MONGO_PASSWORD, "roles": &roles[..]}),
        ("legacy", doc! {"createUser": "old", "pwd": "p@ss:/?", "roles": &roles[..], "mechanisms": ["SCRAM-SHA-1"]}),
        ("$external", doc! {"createUser": "CN=capture", "roles": &roles[..]}),
    ] {
        shop.client().database(source).run_command(user).await.unwrap();
    }
    let setup = Setup { shop, worker: Worker::start(LogKind::Embedded).await };
    let (app, trust) = (format!("app:{MONGO_PASSWORD}@"), format!("tlsCAFile={}", file("ca.crt")));
    let certificate = |name| format!("{trust}&authMechanism=MONGODB-X509&tlsCertificateKeyFile={}", file(name));

    setup.gets_in(setup.uri(&app, &trust), json!({})).await;
    setup.gets_in(setup.uri("", &certificate("client.pem")), json!({})).await;
    let beside = json!({"mongodb.user": "old", "mongodb.password": "p@ss:/?", "mongodb.authsource": "legacy"});
    setup.gets_in(setup.uri("", &trust), beside).await;

    tokio::join!(
        setup.is_refused(setup.uri("app:wrong-secret@", &trust), "refused the login"),
        setup.is_refused(setup.uri(&app, &format!("tlsCAFile={}", file("other-ca.crt"))), "UnknownIssuer"),
        setup.is_refused(setup.uri(&app, "tls=true"), "UnknownIssuer"),
        setup.is_refused(setup.uri(&app, &trust).replace("localhost", "127.0.0.1"), "not valid for name"),
        setup.is_refused(setup.uri(&app, "tls=false"), "the TLS options"),
        setup.is_refused(setup.uri("", &certificate("missing.pem")), "cannot read tlsCertificateKeyFile"),
    );
    assert_no_secret(&setup.worker.log());
}
