use std::fs;
use std::os::unix::fs::symlink;

use lockgate_tests::{PASSWORD, Postgres, PostgresOptions, Reply, scratch_folder};
use reqwest::Method;
use serde_json::{Value, json};

use super::{ENV, assert_has, assert_lacks, cli, refusal_to_start, start};
use crate::rest::{shop, with_items};

const FILE: &str = "org.apache.kafka.common.config.provider.FileConfigProvider";
const DIRECTORY: &str = "org.apache.kafka.common.config.provider.DirectoryConfigProvider";

#[tokio::test]
async fn placeholders_are_stored_and_a_restart_takes_the_rotated_secret() {
    let server = Postgres::start(PostgresOptions { auth: Some("scram-sha-256"), ..PostgresOptions::default() }).await;
    let (shop, secrets) = (with_items(server.database().await).await, scratch_folder());
    let folder = secrets.path().to_str().unwrap();
    // As Kubernetes mounts a secret, and swaps it.
    let mount = |version: &str, password: &str| {
        fs::create_dir(format!("{folder}/{version}")).unwrap();
        fs::write(format!("{folder}/{version}/password"), format!("{password}\n")).unwrap();
        symlink(version, format!("{folder}/next")).unwrap();
        fs::rename(format!("{folder}/next"), format!("{folder}/..data")).unwrap();
    };
    mount("..1", PASSWORD);
    symlink("..data/password", format!("{folder}/password")).unwrap();
    fs::write(format!("{folder}/db.properties"), format!("\u{feff}# The shop\r\nname = {}\r\n", shop.name())).unwrap();
    let properties = [
        ("config.providers", "env, file,dir"),
        ("config.providers.env.class", ENV),
        ("config.providers.env.param.allowlist.pattern", "DB_.*"),
        ("config.providers.file.class", FILE),
        ("config.providers.file.param.allowed.paths", folder),
        ("config.providers.dir.class", DIRECTORY),
        ("config.providers.dir.param.allowed.paths", folder),
    ];
    let worker = start(&properties, &[("DB_PORT", &server.port().to_string())]).await;
    let config = shop.source_config(json!({
        "name": "shop",
        "database.port": "${env:DB_PORT}",
        "database.dbname": format!("${{file:{folder}/db.properties:name}}"),
        "database.password": format!("${{dir:{folder}:password}}"),
    }));
    assert_eq!(worker.put_connector("shop", config.clone()).await.expect(201)["config"], config);
    worker.wait_for_records(&shop.topic("items"), 1).await;

    shop.execute("alter role postgres password 'rotated-1'; insert into items values (2, 'buoy')").await;
    worker.wait_for_records(&shop.topic("items"), 2).await;
    worker.post("/connectors/shop/tasks/0/restart", Value::Null).await.expect(204);
    assert_has(&worker.wait_for_failure("shop").await, "password authentication failed");
    mount("..2", "rotated-1");
    worker.post("/connectors/shop/tasks/0/restart", Value::Null).await.expect(204);
    worker.wait_for_task("shop", "RUNNING").await;
    shop.execute("insert into items values (3, 'cleat')").await;
    worker.wait_for_records(&shop.topic("items"), 3).await;

    worker.stop().await;
    for file in fs::read_dir(worker.folder().join("data")).unwrap() {
        let stored = String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap()).into_owned();
        assert!(!stored.contains(PASSWORD) && !stored.contains("rotated-1"));
    }
}

#[tokio::test]
async fn a_connector_reads_only_what_the_worker_allows() {
    let scratch = scratch_folder();
    let top = scratch.path().to_str().unwrap();
    for folder in ["open", "open-not"] {
        fs::create_dir(format!("{top}/{folder}")).unwrap();
        fs::write(format!("{top}/{folder}/a"), format!("key=inside-{folder}")).unwrap();
    }
    fs::write(format!("{top}/open/large"), vec![b'a'; (1 << 20) + 1]).unwrap();
    symlink("../open-not/a", format!("{top}/open/link")).unwrap();
    symlink("../open-not", format!("{top}/open/door")).unwrap();
    let open = format!("{top}/open");
    let properties = [
        ("config.providers", "env,file,dir,shut,shut-env"),
        ("config.providers.env.class", ENV),
        ("config.providers.env.param.allowlist.pattern", "DB_PASS|UNSET"),
        ("config.providers.file.class", FILE),
        ("config.providers.file.param.allowed.paths", &open),
        ("config.providers.dir.class", DIRECTORY),
        ("config.providers.dir.param.allowed.paths", &open),
        ("config.providers.shut.class", FILE),
        ("config.providers.shut-env.class", ENV),
        ("api.token", "${env:API_TOKEN}"),
    ];
    let worker = start(&properties, &[("API_TOKEN", "inside-env"), ("DB_PASS", "a"), ("DB_PASS2", "b")]).await;
    for (placeholder, wanted) in [
        ("${env:API_TOKEN}", "not allowed by the worker's config.providers.env.param.allowlist.pattern"),
        ("${env:DB_PASS2}", "not allowed"),
        ("${env:UNSET}", "is not set"),
        ("${shut-env:DB_PASS}", "not allowed"),
        ("${shut:TOP/open/a:key}", "not allowed by the worker's config.providers.shut.param.allowed.paths"),
        ("${vault:a:key}", "the worker has no provider vault"),
        ("${file:TOP/open-not/a:key}", "not allowed"),
        ("${file:TOP/open-not/missing:key}", "not allowed"),
        ("${file:TOP/open/../open-not/a:key}", "may not hold `..`"),
        ("${file:TOP/open/link:key}", "not allowed"),
        ("${file:TOP/open/door/missing:key}", "not allowed"),
        ("${dir:TOP/open:link}", "not allowed"),
        ("${dir:TOP/open/door:a}", "not allowed"),
        ("${dir:TOP/open:TOP/open-not/a}", "the name of a file in that folder"),
        ("${dir:TOP/open:missing}", "No such file"),
        ("${dir:TOP/open:large}", "at most 1048576 bytes"),
        ("${file:TOP/open/a:other}", "no such key"),
        ("${file:TOP/open/a:key}", "\"${file:TOP/open/a:key}\" is not a whole number"),
        ("${env:DB_PASS}", "\"${env:DB_PASS}\" is not a whole number"),
    ] {
        let config = json!({"connector.class": "Postgres", "database.port": placeholder.replace("TOP", top)});
        let request = worker.request(Method::PUT, "/connectors/shop/config").bearer_auth("inside-env").json(&config);
        let said = Reply::of(request).await.refusal(400);
        assert_has(&said, &wanted.replace("TOP", top));
        assert_lacks(&said, "inside-");
    }

    for (properties, wanted) in [
        ("api.token=${env:TOKEN}", "has no provider env"),
        ("config.providers=v\nconfig.providers.v.class=com.example.Vault", "must be EnvVarConfigProvider"),
        (
            "config.providers=f\nconfig.providers.f.class=FileConfigProvider\nconfig.providers.f.param.path=/",
            "did you mean",
        ),
    ] {
        assert_has(&refusal_to_start(properties).await, wanted);
    }
}

#[tokio::test]
async fn a_command_with_no_worker_reads_what_its_user_allows() {
    let (shop, worker) = (shop().await, start(&[], &[]).await);
    let schema = json!({"type": "record", "name": "Item", "fields": [{"name": "id", "type": "int"}]});
    let contract = json!({"name": "items", "version": 1, "from": shop.topic("items"), "key": ["id"], "schema": schema});
    worker.write_file("items.json", &contract.to_string());
    worker.write_file("shop.json", &shop.source_config(json!({"database.dbname": "${env:DB_NAME}"})).to_string());
    let check =
        async |env: &[(&str, &str)]| cli(&worker, env, &["check", "items.json", "--connector", "shop.json"]).await;

    let refused = check(&[("DB_NAME", shop.name())]).await;
    assert_has(&format!("{refused:?}"), "DB_NAME is not allowed by the variable LOCKGATE_ALLOW");
    assert_has(&check(&[("DB_NAME", shop.name()), ("LOCKGATE_ALLOW", "DB_NAME")]).await.success(), "1 fit");
    let wrong = format!("{:?}", check(&[("DB_NAME", "hidden-name"), ("LOCKGATE_ALLOW", "DB_NAME")]).await);
    assert_has(&wrong, "${env:DB_NAME}");
    assert_lacks(&wrong, "hidden-name");
}
