//! An event's `notification`, as expressions that the server evaluates, so that each change is one atomic step.
//!
//! They take whatever is stored: a part that is missing or of another type reads as empty, and the next write mends it.
//!
//! No index can find the events that *lack* a name in `processedBrokers`. So a write also lists in `waitingFor` the
//! destinations that are still owed the event. That is only a hint for [`super::scan`], and [`is_unsettled`] finds
//! where it is wrong.

use lockgate_outbox::{Fence, KEPT_REASONS, Refusal};
use mongodb::bson::{Bson, DateTime, Document, bson, doc};

pub const STATUS: &str = "notification.status";
pub const PROCESSED: &str = "notification.processedBrokers";
pub const WAITING: &str = "notification.waitingFor";
/// The destinations that have given it up. They count only while it is `FAILED`.
pub const GIVEN_UP: &str = "notification.failedBrokers";
pub const REASONS: &str = "notification.failedReasons";
const ATTEMPTS: &str = "notification.attempts";
const COUNTS: &str = "notification.attemptsByBroker";
const SENT_AT: &str = "notification.sentAt";
/// Before the name in `waitingFor` of a destination that has given the event up, and is owed it once it is `PENDING`.
pub const GIVEN_UP_MARK: &str = "failed:";

fn at(path: &str) -> String {
    format!("${path}")
}

fn if_typed(path: &str, kind: &str, otherwise: Bson) -> Bson {
    bson!({"$cond": [{"$eq": [{"$type": at(path)}, kind]}, at(path), otherwise]})
}

/// A lone string is a list of one, as it is to a query.
pub fn list(path: &str) -> Bson {
    if_typed(path, "array", bson!({"$cond": [{"$eq": [{"$type": at(path)}, "string"]}, [at(path)], []]}))
}

fn is(status: &str) -> Bson {
    bson!({"$eq": [at(STATUS), status]})
}

fn given_up() -> Bson {
    bson!({"$cond": [is("FAILED"), list(GIVEN_UP), []]})
}

/// Each destination's refusals. Giving up always makes an event `FAILED`, so any other status means a fresh start.
pub fn counts() -> Bson {
    let is_current = bson!({"$or": [is("FAILED"), {"$eq": [list(GIVEN_UP), []]}]});
    bson!({"$cond": [is_current, if_typed(COUNTS, "object", bson!({})), {}]})
}

fn lacking(all: &[String]) -> Bson {
    bson!({"$setDifference": [{"$literal": all}, list(PROCESSED)]})
}

fn waiting(all: &[String]) -> Bson {
    let marked = bson!({"$cond": [{"$in": ["$$this", given_up()]}, {"$concat": [GIVEN_UP_MARK, "$$this"]}, "$$this"]});
    bson!({"$switch": {
        "branches": [
            {"case": is("SENT"), "then": {"$setDifference": [list(WAITING), list(PROCESSED)]}},
            // It was parked by someone else, for all.
            {"case": {"$and": [is("FAILED"), {"$eq": [list(GIVEN_UP), []]}]}, "then": []},
        ],
        "default": {"$map": {"input": lacking(all), "in": marked}},
    }})
}

/// Whether [`update`] has something to do by itself. A new event needs no hint.
pub fn is_unsettled(all: &[String]) -> Bson {
    let is_new = bson!({"$and": [{"$eq": [{"$type": at(WAITING)}, "missing"]}, {"$eq": [list(PROCESSED), []]}]});
    let is_hinted = bson!({"$or": [is_new, {"$setEquals": [list(WAITING), waiting(all)]}]});
    bson!({"$or": [{"$eq": [lacking(all), []]}, {"$not": [is_hinted]}]})
}

/// The code of a failed conversion, which is how [`in_time`] ends a statement. No other conversion here can fail.
pub const TOO_LATE: i32 = 241;

/// Holds until the lease expires, and then fails. Another relay takes the lease by the same clock.
pub fn in_time(fence: &Fence) -> Bson {
    bson!({"$toInt": {"$cond": [{"$lt": ["$$NOW", DateTime::from_millis(fence.until_ms)]}, "1", "too late"]}})
}

/// The pipeline that mends a notification, sets the fields of `change`, and concludes from the result.
pub fn update(all: &[String], change: Option<Document>) -> Vec<Document> {
    let mended = doc! {"notification": {"$mergeObjects": [if_typed("notification", "object", bson!({})), {
        "status": if_typed(STATUS, "string", bson!("PENDING")),
        "attempts": {"$cond": [{"$isNumber": at(ATTEMPTS)}, at(ATTEMPTS), 0]},
        "failedReasons": list(REASONS),
        "processedBrokers": list(PROCESSED),
        "failedBrokers": given_up(),
        "attemptsByBroker": counts(),
    }]}};
    let is_complete = bson!({"$setIsSubset": [{"$literal": all}, at(PROCESSED)]});
    let kept = |value: Bson| {
        let kept = bson!({"$cond": [{"$in": ["$$value", [[], {}]]}, "$$REMOVE", "$$value"]});
        bson!({"$cond": [is_complete.clone(), "$$REMOVE", {"$let": {"vars": {"value": value}, "in": kept}}]})
    };
    let concluded = doc! {
        STATUS: {"$cond": [is_complete.clone(), "SENT", at(STATUS)]},
        SENT_AT: {"$cond": [is_complete.clone(), "$$NOW", at(SENT_AT)]},
        WAITING: kept(waiting(all)),
        GIVEN_UP: kept(at(GIVEN_UP).into()),
        COUNTS: kept(at(COUNTS).into()),
    };
    [Some(mended), change, Some(concluded)].into_iter().flatten().map(|fields| doc! {"$set": fields}).collect()
}

fn appended(path: &str, text: &str) -> Bson {
    bson!({"$concatArrays": [at(path), {"$literal": [text]}]})
}

pub fn delivered(destination: &str) -> Document {
    doc! {PROCESSED: appended(PROCESSED, destination)}
}

pub fn refused(destination: &str, refusal: &Refusal<Bson>) -> Document {
    let mut change = doc! {
        ATTEMPTS: {"$add": [at(ATTEMPTS), 1]},
        REASONS: {"$slice": [appended(REASONS, &refusal.reason), -KEPT_REASONS]},
        COUNTS: {"$mergeObjects": [at(COUNTS), {"$literal": {destination: refusal.attempts}}]},
    };
    if refusal.is_last {
        change.extend(doc! {STATUS: "FAILED", GIVEN_UP: appended(GIVEN_UP, destination)});
    }
    change
}

/// The events that were made since then: by their date, else by their ObjectId, else by when they were sent.
pub fn made_since(time_field: &str, since_ms: i64) -> Document {
    let date = |input: Bson| bson!({"$convert": {"input": input, "to": "date", "onError": null}});
    // An ObjectId has whole seconds.
    let by_id = bson!({"$add": [date(if_typed("_id", "objectId", Bson::Null)), 999]});
    let made = bson!({"$ifNull": [date(at(time_field).into()), by_id, date(at(SENT_AT).into())]});
    let since = DateTime::from_millis(since_ms);
    // The first condition lets the index pass over the older ones.
    doc! {time_field: {"$not": {"$lt": since}}, "$expr": {"$gte": [made, since]}}
}

pub fn recalled(destination: &str) -> Vec<Document> {
    vec![doc! {"$set": {WAITING: {"$setUnion": [list(WAITING), {"$literal": [destination]}]}}}]
}
