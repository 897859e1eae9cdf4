//! Every function: its signature, and what runs it.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use bigdecimal::ToPrimitive;
use cel::common::decls::FunctionDecl;
use chrono::{DateTime, NaiveDate};
use lockgate_schemas::{ByteString, Decimal, Schema, TimeUnit, Type, Value, json};

use super::eval::weight;
use super::lists::{self, Loop};
use super::numbers::{finite, round, to_decimal, to_double};
use super::operators::widen;
use super::{Kind, Node, Op, Scope, library};
use crate::misfit::{Fault, Outcome};
use crate::suggest::did_you_mean;

const MICROS_PER_DAY: i64 = 86_400_000_000;
const MAX_ARGUMENTS: usize = 4;

pub struct Function {
    name: &'static str,
    /// A method's first parameter is its receiver. A method fails on null; a plain function gives null.
    is_method: bool,
    /// A list of [`Kind::Unknown`] stands for any list; as a result, for the receiver's kind.
    parameters: Vec<Kind>,
    result: Kind,
    body: Body,
}

/// `None` is a failure.
#[derive(Clone, Copy)]
enum Body {
    Unary(fn(&Value) -> Option<Value>),
    Binary(fn(&Value, i64) -> Option<Value>),
    OnList(fn(&[Value], &[Cow<'_, Value>]) -> Option<Value>),
    Distinct,
    Range,
    Library(&'static FunctionDecl),
}

static FUNCTIONS: LazyLock<Vec<Function>> = LazyLock::new(|| {
    use Body::{Binary, Distinct, OnList, Range, Unary};
    use Kind::{Bool, Bytes, Date, Decimal, Double, Duration, Dyn, Int, Text};
    const INSTANT: Kind = Kind::INSTANT;
    const MILLIS: Kind = Kind::Timestamp(TimeUnit::Millis);
    const TIME: Kind = Kind::Time(TimeUnit::Micros);
    let list = || Kind::Unknown.list();
    let library = |name| Body::Library(library::find(name));
    let mut all = Vec::new();

    // Where `dyn` fits several overloads it takes the first, so those share a body.
    let mut unary = |name, from: &[Kind], result: Kind, body| {
        for from in from {
            all.push(Function { name, is_method: false, parameters: vec![from.clone()], result: result.clone(), body });
        }
    };
    let convertible = [Int, Double, Decimal, Text];
    unary("int", &convertible, Int, Unary(int));
    unary("int", &[INSTANT], Int, Unary(|micros| divide(micros, 1_000_000)));
    unary("double", &convertible, Double, Unary(|value| double(value).map(Value::Double)));
    unary("float", &convertible, Double, Unary(float));
    unary("decimal", &convertible, Decimal, Unary(decimal));
    unary("round", &[Decimal, Int], Decimal, Unary(|number| round(number, 0)));
    unary("string", &[Text, Int, Double, Decimal, Bool, Bytes], Text, Unary(string));
    unary("string", &[Date], Text, Unary(|days| iso_text(Type::Date, days)));
    unary("string", &[TIME], Text, Unary(|micros| iso_text(Type::Time(TimeUnit::Micros), micros)));
    unary("string", &[INSTANT, Duration], Text, library("string"));
    unary("strings.quote", &[Text], Text, library("strings.quote"));
    unary("bytes", &[Text, Bytes], Bytes, Unary(bytes));
    unary("bool", &[Text, Bool], Bool, library("bool"));
    unary("duration", &[Text], Duration, library("duration"));
    unary("timestamp", &[Text, Int], INSTANT, Unary(timestamp));
    unary("timestamp", &[INSTANT], INSTANT, Unary(|micros| Some(micros.clone())));
    unary("timestampMillis", &[Int], MILLIS, Unary(|millis| divide(millis, 1)));
    unary("timestampMillis", &[INSTANT], MILLIS, Unary(|micros| divide(micros, 1000)));
    unary("timestampMicros", &[Int, INSTANT], INSTANT, Unary(|micros| divide(micros, 1)));
    unary("epochMillis", &[INSTANT], Int, Unary(|micros| divide(micros, 1000)));
    unary("epochMicros", &[INSTANT], Int, Unary(|micros| divide(micros, 1)));
    unary("date", &[Text], Date, Unary(parse_date));
    unary("date", &[INSTANT], Date, Unary(|micros| divide(micros, MICROS_PER_DAY)));
    unary("isFinite", &[Double, Decimal], Bool, Unary(|number| Some(Value::Bool(to_decimal(number).is_some()))));
    unary("isFinite", &[INSTANT], Bool, Unary(|ticks| Some(Value::Bool(finite(ticks).is_some()))));
    unary("lists.range", &[Int], Int.list(), Range);
    let sized = [Text, Bytes, list(), Kind::Map(Box::new(Kind::Unknown), Box::new(Kind::Unknown))];
    unary("size", &sized, Int, Unary(size));
    for number in [Decimal, Int] {
        let parameters = vec![number, Int];
        all.push(Function { name: "round", is_method: false, parameters, result: Decimal, body: Binary(round) });
    }

    let mut method = |name, parameters: &[Kind], result, body| {
        all.push(Function { name, is_method: true, parameters: parameters.to_vec(), result, body });
    };
    for receiver in sized {
        method("size", &[receiver], Int, Unary(size));
    }
    for name in ["contains", "startsWith", "endsWith"] {
        method(name, &[Text, Text], Bool, library(name));
    }
    for name in ["lowerAscii", "upperAscii", "trim", "reverse"] {
        method(name, &[Text], Text, library(name));
    }
    // Each of these also takes one more integer.
    for (name, parameters, result) in [
        ("indexOf", vec![Text, Text], Int),
        ("lastIndexOf", vec![Text, Text], Int),
        ("replace", vec![Text, Text, Text], Text),
        ("split", vec![Text, Text], Text.list()),
        ("substring", vec![Text, Int], Text),
    ] {
        method(name, &parameters, result.clone(), library(name));
        method(name, &[parameters, vec![Int]].concat(), result, library(name));
    }
    method("charAt", &[Text, Int], Text, library("charAt"));
    method("format", &[Text, Dyn.list()], Text, library("format"));
    method("join", &[Text.list()], Text, library("join"));
    method("join", &[Text.list(), Text], Text, library("join"));
    let clock = ["getHours", "getMinutes", "getSeconds", "getMilliseconds"];
    let calendar = ["getFullYear", "getMonth", "getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear"];
    for name in calendar.into_iter().chain(clock) {
        method(name, &[INSTANT], Int, library(name));
        method(name, &[INSTANT, Text], Int, library(name));
    }
    for name in clock {
        method(name, &[Duration], Int, library(name));
    }
    method("distinct", &[list()], list(), Distinct);
    method("sort", &[list()], list(), OnList(|items, _| lists::sort(items)));
    method("reverse", &[list()], list(), OnList(|items, _| Some(Value::Array(items.iter().rev().cloned().collect()))));
    method("slice", &[list(), Int, Int], list(), OnList(slice));
    method("flatten", &[list()], list(), OnList(flatten));
    method("flatten", &[list(), Int], list(), OnList(flatten));
    all
});

/// Checks a call and picks its overload.
pub fn call(name: &str, is_method: bool, args: Vec<Node>) -> Result<Node, String> {
    let overloads = || FUNCTIONS.iter().filter(|function| function.name == name);
    if overloads().next().is_none() {
        let names = FUNCTIONS.iter().map(|function| function.name).chain(Loop::NAMES.map(|(name, _)| name));
        return Err(format!("there is no function `{name}`{}", did_you_mean(name, names.chain(["has", "json"]))));
    }
    let fits = |function: &&Function| {
        function.is_method == is_method
            && function.parameters.len() == args.len()
            && function.parameters.iter().zip(&args).all(|(parameter, arg)| accepts(parameter, &arg.kind))
    };
    let Some(function) = overloads().find(fits) else {
        let given = signature(name, is_method, args.iter().map(|arg| &arg.kind));
        let known: Vec<_> = overloads().map(|function| format!("{function:?}")).collect();
        return Err(format!("there is no {given}, only {}", known.join(", ")));
    };
    if args.iter().any(Node::is_unknown) {
        return Ok(Node::unknown());
    }
    let result = match name {
        "flatten" => flattened(&args)?,
        _ if name == "reverse" || function.result == Kind::Unknown.list() => args[0].kind.clone(),
        _ => function.result.clone(),
    };
    let args = args.into_iter().zip(&function.parameters).map(|(arg, parameter)| match parameter {
        Kind::Timestamp(_) | Kind::Time(_) => widen(arg, parameter),
        _ => Ok(arg),
    });
    Node::apply(Op::Call(function), args.collect::<Result<_, _>>()?, result)
}

fn accepts(parameter: &Kind, given: &Kind) -> bool {
    match (parameter, given) {
        (_, Kind::Null) => false,
        (Kind::Timestamp(_), Kind::Date | Kind::Timestamp(_)) | (Kind::Time(_), Kind::Time(_)) => true,
        _ => parameter.join_as_is(given).is_some(),
    }
}

fn flattened(args: &[Node]) -> Result<Kind, String> {
    let depth = match args.get(1).map(Node::as_constant) {
        None => 1,
        Some(Some(Value::Int(depth @ 0..))) => *depth,
        Some(_) => return Err("the depth of `flatten` must be a constant, and not negative".to_owned()),
    };
    let mut kind = &args[0].kind;
    for _ in 0..depth {
        match kind {
            Kind::List(inner) if matches!(**inner, Kind::List(_)) => kind = inner,
            _ => break,
        }
    }
    Ok(kind.clone())
}

fn signature<'a>(name: &str, is_method: bool, kinds: impl Iterator<Item = &'a Kind>) -> String {
    let kinds: Vec<_> = kinds.map(Kind::to_string).collect();
    match kinds.split_first() {
        Some((receiver, rest)) if is_method => format!("{receiver}.{name}({})", rest.join(", ")),
        _ => format!("{name}({})", kinds.join(", ")),
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&signature(self.name, self.is_method, self.parameters.iter()))
    }
}

impl Function {
    pub fn is_one_to_one(&self, given: &Kind) -> bool {
        matches!(
            (self.name, given),
            ("string", Kind::Text | Kind::Int | Kind::Bool | Kind::Date | Kind::Time(_) | Kind::Timestamp(_))
                | ("bytes", Kind::Text | Kind::Bytes)
                | ("decimal", Kind::Int | Kind::Decimal)
                | ("int" | "timestampMillis", Kind::Int)
                | ("timestamp" | "timestampMicros" | "epochMicros", Kind::Int | Kind::Timestamp(_))
        )
    }

    pub fn call<'a>(&self, args: &'a [Node], scope: &Scope<'a>) -> Outcome<Value> {
        let mut values = [const { Cow::Owned(Value::Null) }; MAX_ARGUMENTS];
        for (value, arg) in values.iter_mut().zip(args) {
            *value = if self.is_method { arg.present(scope)? } else { arg.eval(scope)? };
            if matches!(**value, Value::Null) {
                return Ok(Value::Null);
            }
        }
        let values = &values[..args.len()];
        let result = match (self.body, &*values[0]) {
            (Body::Unary(body), first) => body(first),
            (Body::Binary(body), first) => finite(&values[1]).and_then(|second| body(first, second)),
            (Body::OnList(body), Value::Array(items)) => body(items, &values[1..]),
            (Body::Distinct, Value::Array(items)) => Some(lists::distinct(items, scope)?),
            (Body::Range, Value::Int(end @ 0..)) => {
                scope.spend((*end as usize).saturating_mul(size_of::<Value>()))?;
                Some(Value::Array((0..*end).map(Value::Int).collect()))
            }
            (Body::Library(_), Value::Array(items)) if self.name == "reverse" => {
                Some(Value::Array(items.iter().rev().cloned().collect()))
            }
            (Body::Library(function), _) => {
                scope.spend(self.growth(values))?;
                let args = values.iter().zip(args).map(|(value, arg)| (&**value, &arg.kind));
                library::call(function, self.is_method, args)
            }
            _ => None,
        };
        scope.built(result.ok_or_else(|| Fault::Bad(format!("{self:?} cannot take the value that it was given")))?)
    }

    /// What the functions that multiply their input would add, known before they build it.
    fn growth(&self, values: &[Cow<'_, Value>]) -> usize {
        match (self.name, &*values[0], values.get(1).and_then(|second| second.as_str())) {
            ("replace", Value::Text(text), Some(old)) => text.matches(old).count().saturating_mul(weight(&values[2])),
            ("split", Value::Text(text), Some(separator)) => text.matches(separator).count() * size_of::<Value>(),
            ("join", Value::Array(items), Some(separator)) => items.len().saturating_mul(separator.len()),
            _ => 0,
        }
    }
}

fn divide(ticks: &Value, divisor: i64) -> Option<Value> {
    Some(Value::Int(finite(ticks)?.div_euclid(divisor)))
}

/// Drops the fraction.
fn int(value: &Value) -> Option<Value> {
    let number = match value {
        Value::Int(number) => Some(*number),
        Value::Text(text) => text.parse().ok(),
        Value::Decimal(number) => number.to_big().with_scale(0).to_i64(),
        _ => to_double(value)?.to_i64(),
    };
    number.map(Value::Int)
}

fn double(value: &Value) -> Option<f64> {
    value.as_str().map_or_else(|| to_double(value), |text| text.parse().ok())
}

fn float(value: &Value) -> Option<Value> {
    let wide = double(value)?;
    ((wide as f32).is_finite() == wide.is_finite()).then_some(Value::Float(wide as f32))
}

fn decimal(value: &Value) -> Option<Value> {
    value.as_str().map_or_else(|| to_decimal(value), Decimal::parse).map(Value::Decimal)
}

fn string(value: &Value) -> Option<Value> {
    Some(match value {
        Value::Text(_) => value.clone(),
        Value::Bytes(bytes) => Value::Text(ByteString::try_from(bytes.clone()).ok()?),
        Value::Bool(truth) => Value::text(truth.to_string()),
        Value::Int(number) => Value::text(number.to_string()),
        Value::Float(number) => Value::text(number.to_string()),
        Value::Double(number) => Value::text(number.to_string()),
        Value::Decimal(number) => Value::text(number.to_string()),
        _ => return None,
    })
}

fn iso_text(ty: Type, ticks: &Value) -> Option<Value> {
    let mut quoted = Vec::new();
    json::write_plain(Some(&Schema::new(ty)), ticks, &mut quoted).ok()?;
    Some(Value::text(str::from_utf8(&quoted).ok()?.trim_matches('"')))
}

fn bytes(value: &Value) -> Option<Value> {
    match value {
        Value::Text(text) => Some(Value::Bytes(text.as_bytes().clone())),
        Value::Bytes(_) => Some(value.clone()),
        _ => None,
    }
}

fn timestamp(value: &Value) -> Option<Value> {
    match value {
        Value::Int(seconds) => seconds.checked_mul(1_000_000).map(Value::Int),
        _ => parse_timestamp(value),
    }
}

/// Microseconds from RFC 3339 text.
pub fn parse_timestamp(text: &Value) -> Option<Value> {
    let instant = DateTime::parse_from_rfc3339(text.as_str()?).ok()?;
    instant.timestamp_subsec_nanos().is_multiple_of(1000).then(|| Value::Int(instant.timestamp_micros()))
}

/// Days from `2024-02-29`.
pub fn parse_date(text: &Value) -> Option<Value> {
    let date: NaiveDate = text.as_str()?.parse().ok()?;
    Some(Value::Int(date.to_epoch_days().into()))
}

fn size(value: &Value) -> Option<Value> {
    let size = match value {
        Value::Text(text) => text.chars().count(),
        Value::Bytes(bytes) => bytes.len(),
        Value::Array(items) => items.len(),
        Value::Map(entries) => entries.len(),
        _ => return None,
    };
    Some(Value::Int(size as i64))
}

fn slice(items: &[Value], bounds: &[Cow<'_, Value>]) -> Option<Value> {
    let bound = |at: usize| usize::try_from(finite(&bounds[at])?).ok();
    Some(Value::Array(items.get(bound(0)?..bound(1)?)?.to_vec()))
}

fn flatten(items: &[Value], depth: &[Cow<'_, Value>]) -> Option<Value> {
    let mut flat = Vec::new();
    lists::flatten(items, depth.first().map_or(Some(1), |depth| finite(depth))?, &mut flat);
    Some(Value::Array(flat))
}
