use super::{Rig, relay};
use crate::config::{masked, scrub};

#[tokio::test]
async fn every_problem_is_named_under_its_whole_key() {
    let rig = Rig::new(0).await;
    let faults = [
        ("relay.a.confirm", "maybe", "neither true nor false"),
        ("relay.a.confrim", "true", "did you mean confirm?"),
        ("relay.a.enabeld", "false", "did you mean enabled?"),
        ("relay.a.since", "2026-01-01T00:00:00Z", "only an outbox"),
        ("relay.a.errors.tolerance", "all", "the source's holds"),
        ("relay.b.connector.class", "Queue", "is a source"),
        ("relay.c.connector.class", "Borker", "did you mean Broker?"),
        ("relay.d.enabled", "no", "neither true nor false"),
        ("errors.deadletterqueue.destination", "e", "no enabled destination"),
        ("relay", "a,b,c,d,a.b", "cannot take \"a.b\""),
    ];
    let config = relay("Queue", "a,b,c,d", &faults.map(|(option, value, _)| (option, value)));
    let refusal = rig.worker.put_connector("bad", config).await.unwrap_err().to_string();
    for (option, _, fault) in faults {
        let is_its = |line: &str| line.starts_with(&format!("  {option}: ")) && line.contains(fault);
        assert!(refusal.lines().any(is_its), "{option}: {refusal}");
    }
    let too_many = (0..33).map(|n| format!("d{n}")).collect::<Vec<_>>().join(",");
    for (config, fault) in [
        (relay("Queue", "a", &[("relay.a.enabled", "false")]), "no enabled destination would get"),
        (relay("Queue", "", &[("relay.a.pin", "1")]), "relay.a.pin: needs `relay`"),
        (relay("Outbox", "a", &[("relay.a.since", "yesterday")]), "is no time such as"),
        (relay("Queue", "a,missing", &[]), "destination missing: there is no such queue"),
        (relay("Queue", &too_many, &[]), "relay: lists more than 32 destinations"),
    ] {
        let refusal = rig.worker.put_connector("bad", config).await.unwrap_err().to_string();
        assert!(refusal.contains(fault), "{refusal}");
    }
}

#[tokio::test]
async fn a_destinations_secrets_are_masked_and_scrubbed() {
    let rig = Rig::new(0).await;
    let config = relay("Queue", "a", &[("relay.a.pin", "open-sesame"), ("relay.gone.pin", "shut-sesame")]);
    rig.put(config.clone()).await;
    let shown = masked(rig.worker.worker.configurer.plugins.options_of(&config), &config);
    assert_eq!([&shown["relay.a.pin"], &shown["relay.gone.pin"]], ["********"; 2]);
    assert_eq!(shown["relay.a.connector.class"], "Broker");
    assert_eq!(scrub("it took open-sesame"), "it took ********");
}
