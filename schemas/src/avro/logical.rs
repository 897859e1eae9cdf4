//! Reads a type's `logicalType`. One that is unknown or does not suit the type is none.

use serde_json::{Map, Value as Json};

use super::{Logical, Shape};
use crate::{Decimal, TimeUnit};

type Object = Map<String, Json>;

pub(super) fn logical(shape: &Shape, object: &Object) -> Option<Logical> {
    use TimeUnit::{Micros, Millis, Nanos};
    Some(match (object.get("logicalType")?.as_str()?, shape) {
        ("decimal", Shape::Bytes) => decimal(object, u32::MAX)?,
        ("decimal", Shape::Fixed { size, .. }) => {
            decimal(object, ((*size as f64 * 8.0 - 1.0) * std::f64::consts::LOG10_2) as u32)?
        }
        ("uuid", Shape::String | Shape::Fixed { size: 16, .. }) => Logical::Uuid,
        ("date", Shape::Int) => Logical::Date,
        ("time-millis", Shape::Int) => Logical::Time(Millis),
        ("time-micros", Shape::Long) => Logical::Time(Micros),
        (name, Shape::Long) => {
            let instant = name.strip_prefix("local-").unwrap_or(name);
            let unit = match instant {
                "timestamp-millis" => Millis,
                "timestamp-micros" => Micros,
                "timestamp-nanos" => Nanos,
                _ => return None,
            };
            Logical::Timestamp { unit, utc: instant == name }
        }
        _ => return None,
    })
}

fn decimal(object: &Object, max_precision: u32) -> Option<Logical> {
    let number = |json: &Json| u32::try_from(json.as_u64()?).ok();
    let precision = number(object.get("precision")?)?;
    let scale = object.get("scale").map_or(Some(0), number)?;
    ((1..=max_precision).contains(&precision) && scale <= precision.min(Decimal::MAX_DECLARED_SCALE))
        .then_some(Logical::Decimal { precision, scale })
}
