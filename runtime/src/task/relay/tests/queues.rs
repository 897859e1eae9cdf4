use std::sync::{Arc, Mutex};

use serde_json::json;

use super::{Rig, all_but, relay};
use crate::worker::{OffsetEntry, TargetState};
use crate::{Declined, Received};

#[tokio::test]
async fn an_outage_reopens_one_sink_and_repeats_nothing() {
    let rig = Rig::new(100).await;
    rig.world().broker("b").down_at = Some(35);
    let renames = [
        ("relay.a.transforms", "to"),
        ("relay.a.transforms.to.type", "RegexRouter"),
        ("relay.a.transforms.to.regex", "the (.*)"),
        ("relay.a.transforms.to.replacement", "$1"),
        ("relay.off.enabled", "false"),
    ];
    rig.put(relay("Queue", "a,b,off", &renames)).await;
    let task = rig
        .until(|_, task| {
            task["destinations"][0]["delivered"] == 100 && task["destinations"][1]["retries"].as_u64() > Some(1)
        })
        .await;
    assert_eq!(task["waiting"], "destination b: it is down");
    let states = task["destinations"].as_array().unwrap().iter().map(|it| &it["state"]).collect::<Vec<_>>();
    assert_eq!(states, ["running", "waiting", "disabled"]);
    assert!(rig.world().reader("").acknowledged.iter().all(|number| *number < 35));

    rig.world().broker("b").down_at = None;
    let task = rig.until_acknowledged("", 100).await;
    assert_eq!((&task["records"], task.get("waiting")), (&json!(100), None));
    assert_eq!(rig.topics().await, [""; 0]);
    let mut world = rig.world();
    for (name, topic, opened) in [("a", "numbers", 1), ("b", "the numbers", 2)] {
        let broker = world.broker(name);
        assert_eq!((broker.numbers(), broker.opened), (all_but(100, &[]), opened));
        let record = &broker.records[7];
        assert_eq!((&*record.topic.name, &record.key_bytes().unwrap()[..]), (topic, &b"k"[..]));
        assert_eq!(record.header("colour"), Some(&b"red"[..]));
    }
    assert_eq!((world.reader("").opened, world.broker("off").opened), (1, 0));
}

#[tokio::test]
async fn a_stalled_destination_holds_the_source_back() {
    let rig = Rig::new(2000).await;
    rig.world().padding = 10_000;
    rig.world().broker("b").down_at = Some(1);
    rig.put(relay("Queue", "a,b", &[])).await;
    rig.until(|_, task| task["destinations"][1]["retries"].as_u64() > Some(5)).await;
    // Half of the mebibyte, and the batch that waits for room.
    assert!(rig.world().reader("").polled <= 70);
    rig.world().broker("b").down_at = None;
    rig.until_acknowledged("", 2000).await;
}

#[tokio::test]
async fn a_bad_message_stops_the_task_with_all_before_it_acknowledged() {
    for is_unreadable in [false, true] {
        let rig = Rig::new(100).await;
        match is_unreadable {
            true => rig.world().unreadable = Some(45),
            false => rig.world().broker("b").refuses = Some(45),
        }
        rig.put(relay("Queue", "a,b", &[])).await;
        let trace = rig.trace().await;
        let cause = if is_unreadable { "it is garbled" } else { "destination b: topic the numbers: it is too large" };
        assert!(trace.starts_with(cause) && trace.ends_with("errors.tolerance=all."), "{trace}");
        let mut world = rig.world();
        assert_eq!(Vec::from_iter(world.reader("").acknowledged.clone()), all_but(45, &[]));
        assert_eq!((world.broker("b").numbers(), world.reader("").refused.len()), (all_but(45, &[]), 0));
    }
}

#[tokio::test]
async fn a_destination_that_fails_lets_go_of_what_it_has_but_of_no_message_without_its_letter() {
    let rig = Rig::new(30).await;
    rig.world().unreadable = Some(11);
    rig.world().broker("a").refuses = Some(13);
    rig.world().broker("a").down_at = Some(15);
    rig.world().broker("a").is_misconfigured = true;
    rig.put(relay("Queue", "a", &[("errors.tolerance", "all")])).await;
    assert_eq!(rig.trace().await, "destination a: it is down");
    let mut world = rig.world();
    assert_eq!(Vec::from_iter(world.reader("").acknowledged.clone()), all_but(17, &[11, 13]));
    assert!(world.reader("").refused.is_empty());
}

#[tokio::test]
async fn a_sink_of_a_topic_goes_on_where_an_outage_broke_off_its_batch() {
    let rig = Rig::new(30).await;
    let to_log = [("relay.log.connector.class", "KafkaSink"), ("relay.log.topic", "numbers")];
    rig.put(relay("Queue", "log", &to_log)).await;
    rig.until_acknowledged("", 30).await;
    rig.world().broker("reader").down_at = Some(5);
    let name = format!("{}/reader", rig.name);
    rig.worker.put_connector(&name, [("connector.class", "Broker"), ("topics", "numbers")]).await.unwrap();
    rig.until_of(&name, |_, task| task["waiting"] == "it is down" && task["retries"].as_u64() > Some(1)).await;
    rig.world().broker("reader").down_at = None;
    rig.until(|world, _| world.broker("reader").numbers().contains(&29)).await;
    assert_eq!(rig.world().broker("reader").numbers(), all_but(30, &[]));
}

#[tokio::test]
async fn a_message_that_no_destination_takes_is_not_let_go() {
    let rig = Rig::new(5).await;
    rig.put(relay("Queue", "a", &[("relay.a.topics", "letters")])).await;
    assert!(rig.trace().await.contains("no destination takes topic the numbers"));
    assert!(rig.world().reader("").acknowledged.is_empty());
}

#[tokio::test]
async fn dead_letters_reach_their_destination_before_the_queue_lets_go() {
    let rig = Rig::new(100).await;
    rig.world().unreadable = Some(13);
    rig.world().broker("b").refuses = Some(45);
    rig.world().broker("dead").down_at = Some(1);
    let options = [("errors.tolerance", "all"), ("errors.deadletterqueue.destination", "dead")];
    rig.put(relay("Queue", "a,b,dead", &options)).await;
    rig.until(|world, task| task["destinations"][2]["state"] == "waiting" && world.reader("").acknowledged.len() == 39)
        .await;
    assert_eq!(Vec::from_iter(rig.world().reader("").refused.keys().copied()), [13]);

    rig.world().broker("dead").down_at = None;
    let task = rig.until_acknowledged("", 98).await;
    assert_eq!([&task["dead_letters"], &task["destinations"][1]["refused"]], [2, 1]);
    assert_eq!(rig.topics().await, [""; 0]);
    let mut world = rig.world();
    assert_eq!(world.reader("").refused[&45], "it is too large");
    assert_eq!(world.broker("a").numbers(), all_but(100, &[13]));
    assert_eq!(world.broker("b").numbers(), all_but(100, &[13, 45]));
    assert_eq!(world.broker("dead").numbers(), [13, 45]);
    let headers = ["colour", "lockgate.destination", "__connect.errors.exception.message"];
    let letter = &world.broker("dead").records[1];
    assert_eq!(headers.map(|name| letter.header(name).unwrap()), ["red", "b", "it is too large"].map(str::as_bytes));
    for letter in &world.broker("dead").records {
        let headers = ["colour", "lockgate.expires.ms", "lockgate.original.expires.ms"];
        assert_eq!(headers.map(|name| letter.header(name)), [Some(&b"red"[..]), None, Some(b"7")]);
    }
}

#[tokio::test]
async fn a_refused_dead_letter_stops_the_task_and_its_message_stays() {
    let rig = Rig::new(30).await;
    for name in ["a", "dead"] {
        rig.world().broker(name).refuses = Some(15);
    }
    let options = [("errors.tolerance", "all"), ("errors.deadletterqueue.destination", "dead")];
    rig.put(relay("Queue", "a,dead", &options)).await;
    let trace = rig.trace().await;
    assert!(trace.starts_with("destination dead: ") && trace.ends_with("nowhere else to go."), "{trace}");
    let mut world = rig.world();
    assert!(world.reader("").refused.is_empty() && !world.reader("").acknowledged.contains(&15));
}

#[tokio::test]
async fn a_handler_that_panics_fails_the_task_and_its_message_stays() {
    let rig = Rig::new(1).await;
    rig.worker.subscribe("broken", async |_| panic!("on purpose"));
    let options = [("relay.app.connector.class", "HandlerSink"), ("relay.app.handler", "broken")];
    rig.put(relay("Queue", "app", &options)).await;
    assert!(rig.trace().await.contains("handler broken has not returned"));
    assert!(rig.world().reader("").acknowledged.is_empty());
}

#[tokio::test]
async fn dead_letters_go_to_the_log_by_default_and_a_broker_gets_a_topics_bytes() {
    let rig = Rig::new(30).await;
    rig.world().broker("a").refuses = Some(17);
    rig.put(relay("Queue", "a", &[("errors.tolerance", "all")])).await;
    rig.until_acknowledged("", 29).await;
    let sink = [("connector.class", "Broker".to_owned()), ("topics", format!("{}.dead-letters", rig.name))];
    rig.worker.put_connector(&format!("{}/reader", rig.name), sink).await.unwrap();
    rig.until(|world, _| world.broker("reader").numbers() == [17]).await;
}

#[tokio::test]
async fn demand_outlasts_a_sink_that_is_opened_again() {
    let rig = Rig::new(0).await;
    rig.put(relay("Queue", "a,b", &[])).await;
    rig.until(|world, _| world.reader("").opened == 1).await;
    let demand = rig.world().reader("").demand.clone().unwrap();
    assert_eq!(demand.has_consumers("t").await, Ok(false));
    rig.world().broker("b").has_consumers = true;
    assert_eq!(demand.has_consumers("t").await, Ok(true));
    rig.world().broker("b").down_at = Some(0);
    assert_eq!(demand.has_consumers("t").await, Ok(false));
    rig.until(|_, task| task["destinations"][1]["state"] == "waiting").await;
    rig.world().broker("b").down_at = None;
    rig.until(|_, task| task["destinations"][1]["state"] == "running").await;
    assert_eq!(demand.has_consumers("t").await, Ok(true));
}

#[tokio::test]
async fn each_task_has_an_offset_of_its_own() {
    let rig = Rig::new(90).await;
    rig.put(relay("Queue", "a", &[("tasks.max", "3")])).await;
    rig.until_acknowledged("", 90).await;
    assert_eq!(rig.worker.tasks(&rig.name).await.len(), 3);
    let (worker, name) = (&rig.worker.worker, &rig.name);
    let offsets = async || json!(worker.offsets(name).await.unwrap());
    let entry = |partition, last: i32| json!({"partition": partition, "offset": {"last": last}});
    let [first, second] = [entry(json!({}), 87), entry(json!({"task": 1}), 88)];
    assert_eq!(offsets().await, json!([first, second, entry(json!({"task": 2}), 89)]));

    // Those of tasks that are gone can still be seen, changed and reset.
    rig.put(relay("Queue", "a", &[])).await;
    worker.control().await.set_state(name, TargetState::Stopped).await.unwrap();
    let change = |task: i32| vec![OffsetEntry { partition: json!({"task": task}), offset: json!({"last": 2}) }];
    worker.control().await.alter_offsets(name, change(2)).await.unwrap();
    assert!(worker.control().await.alter_offsets(name, change(3)).await.is_err());
    assert_eq!(offsets().await, json!([first, second, entry(json!({"task": 2}), 2)]));
    worker.control().await.reset_offsets(name).await.unwrap();
    assert_eq!(offsets().await, json!([]));
}

#[tokio::test]
async fn an_application_subscribes_as_one_more_destination() {
    let rig = Rig::new(30).await;
    let options =
        [("relay.app.connector.class", "HandlerSink"), ("relay.app.handler", "count"), ("errors.tolerance", "all")];
    rig.put(relay("Queue", "a,app", &options)).await;
    rig.until(|_, task| task["waiting"].as_str().is_some_and(|cause| cause.ends_with("no handler count"))).await;
    let (calls, thread) = (Arc::new(Mutex::new(Vec::new())), std::thread::current().id());
    let own = calls.clone();
    rig.worker.subscribe("count", move |message: Received| {
        let own = own.clone();
        async move {
            assert_eq!((std::thread::current().id(), &*message.metadata.headers[0].0), (thread, "colour"));
            let number: usize = str::from_utf8(&message.payload.unwrap()).unwrap().parse().unwrap();
            let mut calls = own.lock().unwrap();
            calls.push(number);
            match number {
                5 if calls.len() < 8 => Err(Declined::Later("it is busy".to_owned())),
                20 => Err(Declined::Refused("not this one".to_owned())),
                _ => Ok(()),
            }
        }
    });
    rig.until_acknowledged("", 29).await;
    assert_eq!(*calls.lock().unwrap(), (0..5).chain([5, 5]).chain(5..30).collect::<Vec<_>>());
    assert_eq!(rig.world().reader("").refused[&20], "not this one");
    rig.worker.stop().await.unwrap();
}
