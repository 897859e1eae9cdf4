use super::{Rig, all_but, relay};

/// In the batch of the first, and in later ones.
const REPEATS: [(usize, usize); 4] = [(3, 2), (7, 5), (12, 5), (25, 2)];

#[tokio::test]
async fn the_repeat_of_a_message_that_stops_the_task_stays_in_its_queue() {
    let rig = Rig::new(30).await;
    rig.world().repeats = REPEATS.into();
    rig.world().broker("a").refuses = Some(5);
    rig.put(relay("Queue", "a", &[("deduplicate", "true")])).await;
    rig.trace().await;
    assert_eq!(Vec::from_iter(rig.world().reader("").acknowledged.clone()), all_but(5, &[]));

    // An operator takes the bad one out, and the next task knows only the ids that arrived.
    rig.world().reader("").acknowledged.insert(5);
    rig.put(relay("Queue", "a", &[("deduplicate", "true"), ("relay.a.confirm", "true")])).await;
    rig.until_acknowledged("", 30).await;
    assert_eq!(rig.world().broker("a").numbers(), all_but(30, &[3, 5, 12, 25]));
}

#[tokio::test]
async fn the_repeat_of_a_dead_letter_takes_its_place() {
    let rig = Rig::new(30).await;
    rig.world().repeats = REPEATS.into();
    rig.world().broker("a").refuses = Some(5);
    rig.put(relay("Queue", "a", &[("deduplicate", "true"), ("errors.tolerance", "all")])).await;
    let task = rig.until_acknowledged("", 29).await;
    assert_eq!([&task["duplicates"], &task["dead_letters"]], [3, 1]);
    assert_eq!(Vec::from_iter(rig.world().reader("").refused.keys().copied()), [5]);
    assert_eq!(rig.world().broker("a").numbers(), all_but(30, &[3, 5, 12, 25]));
}
