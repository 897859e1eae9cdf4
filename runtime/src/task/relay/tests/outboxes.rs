use super::{Rig, all_but, relay};

#[tokio::test]
async fn a_destination_that_is_down_delays_no_other_and_costs_no_attempt() {
    let rig = Rig::new(50).await;
    rig.world().broker("b").down_at = Some(0);
    rig.world().broker("c").down_at = Some(25);
    rig.put(relay(
        "Outbox",
        "a,b,c,d",
        &[("relay.b.since", "2026-01-01T01:00:00+01:00"), ("relay.d.enabled", "false")],
    ))
    .await;
    rig.until_acknowledged("a", 50).await;
    rig.until(|_, task| [1, 2].iter().all(|index| task["destinations"][index]["cause"] == "it is down")).await;
    assert_eq!(rig.world().reader("b").opened, 0);
    assert_eq!(rig.world().reader("c").acknowledged.len(), 25);
    let tenure = rig.world().reader("a").tenure.clone().unwrap();
    tenure.prove().await.unwrap();

    for name in ["b", "c"] {
        rig.world().broker(name).down_at = None;
        rig.until_acknowledged(name, 50).await;
        assert!(rig.world().reader(name).refused.is_empty());
    }
    let mut world = rig.world();
    assert_eq!((world.reader("a").opened, world.reader("c").opened), (1, 2));
    for name in ["a", "b", "c"] {
        assert_eq!(world.broker(name).numbers(), all_but(50, &[]), "{name}");
    }
    let destination = world.reader("b").destination.clone().unwrap();
    assert_eq!((destination.all.join(","), destination.since_ms), ("a,b,c".to_owned(), Some(1_767_225_600_000)));
}

#[tokio::test]
async fn refusals_go_back_to_the_outbox_for_each_destination() {
    let rig = Rig::new(30).await;
    rig.world().unreadable = Some(3);
    rig.world().broker("a").refuses = Some(14);
    let fails_all = [
        ("relay.c.transforms", "pick"),
        ("relay.c.transforms.pick.type", "ExtractField$Value"),
        ("relay.c.transforms.pick.field", "name"),
    ];
    rig.put(relay("Outbox", "a,b,c", &fails_all)).await;
    rig.until_acknowledged("a", 28).await;
    rig.until_acknowledged("b", 29).await;
    let task = rig.until(|world, _| world.reader("c").refused.len() == 30).await;
    assert_eq!(task["state"], "RUNNING");
    assert_eq!(rig.topics().await, [""; 0]);
    let mut world = rig.world();
    assert_eq!(Vec::from_iter(world.reader("a").refused.values()), ["it is garbled", "it is too large"]);
    assert_eq!(world.broker("a").numbers(), all_but(30, &[3, 14]));
    assert!(world.reader("c").refused[&0].contains("transform pick"));
}

#[tokio::test]
async fn without_relay_the_log_is_the_one_destination() {
    let rig = Rig::new(20).await;
    rig.put(relay("Outbox", "", &[])).await;
    rig.until(|world, _| world.reader("log").refused.len() == 20).await;
    assert!(rig.world().reader("log").refused[&0].contains("the topic name `the numbers` has ' ' in it"));

    let renames = [
        ("transforms", "to"),
        ("transforms.to.type", "RegexRouter"),
        ("transforms.to.regex", "the (.*)"),
        ("transforms.to.replacement", "$1"),
    ];
    rig.put(relay("Outbox", "", &renames)).await;
    rig.world().reader("log").refused.clear();
    rig.until_acknowledged("log", 20).await;
    let sink = [("connector.class", "Broker"), ("topics", "numbers")];
    rig.worker.put_connector(&format!("{}/reader", rig.name), sink).await.unwrap();
    rig.until(|world, _| world.broker("reader").numbers() == all_but(20, &[])).await;
}
