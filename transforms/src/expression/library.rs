//! Calls the `cel` crate's own functions on our values.

use std::sync::LazyLock;

use cel::common::decls::FunctionDecl;
use cel::common::types::{
    CelBool, CelBytes, CelDouble, CelDuration, CelInt, CelList, CelNull, CelString, CelTimestamp,
};
use cel::common::value::{CowVal, Val};
use cel::{Env, extensions};
use chrono::{DateTime, TimeDelta};
use lockgate_schemas::Value;

use super::Kind;

/// Some 250,000 years. The library panics near the ends of its calendar.
const MAX_MICROS: u64 = 8_000_000_000_000_000_000;

static LIBRARY: LazyLock<Env> = LazyLock::new(|| {
    let mut library = Env::stdlib();
    library.add_extension(extensions::strings).expect("the extension fits the standard library");
    library
});

pub fn find(name: &str) -> &'static FunctionDecl {
    LIBRARY.function(name).expect("only functions of the library are listed as such")
}

/// `None` if it fails. The library's reason is dropped, since it may quote a private value.
pub fn call<'a>(
    function: &FunctionDecl,
    is_method: bool,
    args: impl Iterator<Item = (&'a Value, &'a Kind)>,
) -> Option<Value> {
    let args = args.map(|(value, kind)| lend(value, kind).map(CowVal::Owned)).collect::<Option<Vec<_>>>()?;
    take(function.find_overload(is_method, &args)?(args).ok()?.as_ref())
}

fn lend<'a>(value: &'a Value, kind: &Kind) -> Option<Box<dyn Val + 'a>> {
    Some(match (value, kind) {
        (Value::Int(micros), Kind::Timestamp(_)) if micros.unsigned_abs() > MAX_MICROS => return None,
        (Value::Int(micros), Kind::Timestamp(_)) => {
            Box::new(CelTimestamp::from(DateTime::from_timestamp_micros(*micros)?.fixed_offset()))
        }
        (Value::Int(micros), Kind::Duration) => Box::new(CelDuration::from(TimeDelta::microseconds(*micros))),
        (Value::Int(number), _) => Box::new(CelInt::from(*number)),
        (Value::Null, _) => Box::new(CelNull),
        (Value::Bool(truth), _) => Box::new(CelBool::from(*truth)),
        (Value::Float(number), _) => Box::new(CelDouble::from(f64::from(*number))),
        (Value::Double(number), _) => Box::new(CelDouble::from(*number)),
        (Value::Decimal(number), _) => Box::new(CelString::from(number.to_string())),
        (Value::Text(text), _) => Box::new(CelString::from(&**text)),
        (Value::Bytes(bytes), _) => Box::new(CelBytes::from(&**bytes)),
        (Value::Array(items), _) => {
            Box::new(CelList::from(items.iter().map(|item| lend(item, &Kind::Dyn)).collect::<Option<Vec<_>>>()?))
        }
        _ => return None,
    })
}

fn take(value: &dyn Val) -> Option<Value> {
    if let Some(text) = value.downcast_ref::<CelString>() {
        Some(Value::text(text.inner()))
    } else if let Some(truth) = value.downcast_ref::<CelBool>() {
        Some(Value::Bool(*truth.inner()))
    } else if let Some(number) = value.downcast_ref::<CelInt>() {
        Some(Value::Int(*number.inner()))
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| take(item.as_ref())).collect::<Option<_>>().map(Value::Array)
    } else {
        let duration = value.downcast_ref::<CelDuration>()?.inner();
        duration.num_microseconds().filter(|_| duration.subsec_nanos() % 1000 == 0).map(Value::Int)
    }
}
