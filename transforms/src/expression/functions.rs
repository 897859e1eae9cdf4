//! Every function: its signature, and what runs it.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use cel::common::decls::FunctionDecl;
use lockgate_schemas::bson::{JsonMode, MAX_DEPTH};
use lockgate_schemas::{TimeUnit, Type, Value};

use super::conversions::{
    bytes, date, decimal, divide, double, float, int, iso_text, millis, string, timestamp, timestamp_micros,
    timestamp_millis,
};
use super::eval::weight;
use super::lists::{self, Loop};
use super::numbers::{finite, round, to_decimal};
use super::operators::{to_bson, widen};
use super::{Kind, Node, Op, Scope, blame, library};
use crate::document;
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
    Json(JsonMode),
    Library(&'static FunctionDecl),
}

static FUNCTIONS: LazyLock<Vec<Function>> = LazyLock::new(|| {
    use Body::{Binary, Distinct, Json, OnList, Range, Unary};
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
    unary("timestampMillis", &[Int], MILLIS, Unary(timestamp_millis));
    unary("timestampMillis", &[INSTANT], MILLIS, Unary(|micros| divide(micros, 1000)));
    unary("timestampMicros", &[Int, INSTANT], INSTANT, Unary(timestamp_micros));
    unary("epochMillis", &[Kind::Bson], Int, Unary(|date| millis(date).map(Value::Int)));
    unary("epochMillis", &[INSTANT], Int, Unary(|micros| divide(micros, 1000)));
    unary("epochMicros", &[INSTANT], Int, Unary(|micros| divide(micros, 1)));
    unary("date", &[Text], Date, Unary(date));
    unary("date", &[INSTANT], Date, Unary(|micros| divide(micros, MICROS_PER_DAY)));
    unary("isFinite", &[Double, Decimal], Bool, Unary(is_finite));
    unary("isFinite", &[INSTANT], Bool, Unary(|ticks| Some(Value::Bool(finite(ticks).is_some()))));
    unary("toJson", &[Kind::Unknown], Text, Json(JsonMode::Relaxed));
    unary("toCanonicalJson", &[Kind::Unknown], Text, Json(JsonMode::Canonical));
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
        return Err(format!(
            "there is no function `{name}`{}",
            did_you_mean(name, names.chain(["has", "json", "type", "bsonType"]))
        ));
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
        Kind::Unknown => to_bson(arg),
        _ => Ok(arg),
    });
    let (op, args) = (Op::Call(function), args.collect::<Result<_, _>>()?);
    // As a constant, JSON would pass for any other string.
    if function.writes_json() { Ok(Node { op, args, kind: result }) } else { Node::apply(op, args, result) }
}

fn accepts(parameter: &Kind, given: &Kind) -> bool {
    match (parameter, given) {
        (_, Kind::Null) => false,
        (Kind::Bson, _) => *given == Kind::Bson,
        (Kind::Timestamp(_), Kind::Date | Kind::Timestamp(_) | Kind::Bson) | (Kind::Time(_), Kind::Time(_)) => true,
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
    pub fn name(&self) -> &str {
        self.name
    }

    pub fn writes_json(&self) -> bool {
        matches!(self.body, Body::Json(_))
    }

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

    /// `None` if a plain function is given a field that the document lacks.
    pub fn call<'a>(&self, args: &'a [Node], scope: &Scope<'a>) -> Outcome<Option<Value>> {
        let mut values = [const { Cow::Owned(Value::Null) }; MAX_ARGUMENTS];
        for (value, arg) in values.iter_mut().zip(args) {
            let given = if self.is_method { Some(arg.present(scope)?) } else { arg.optional(scope)? };
            let Some(given) = given else { return Ok(None) };
            *value = match self.body {
                Body::Json(_) => given,
                Body::Library(_) if scope.is_document() => open_items(scope.open(given)?)?,
                _ => scope.open(given)?,
            };
            if matches!(**value, Value::Null) {
                return Ok(Some(Value::Null));
            }
        }
        let values = &values[..args.len()];
        let result = match (self.body, &*values[0]) {
            (Body::Unary(body), first) => body(first),
            (Body::Binary(body), first) => finite(&values[1]).and_then(|second| body(first, second)),
            (Body::OnList(body), Value::Array(items)) => body(items, &values[1..]),
            (Body::Distinct, Value::Array(items)) => Some(lists::distinct(items, scope)?),
            (Body::Json(mode), value) => {
                Some(document::to_json(value, mode).map_err(|fault| blame(fault, args, scope))?)
            }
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
        let refusal = || blame(Fault::bad(format!("{self:?} cannot take the value that it was given")), args, scope);
        scope.built(result.ok_or_else(refusal)?).map(Some)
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

/// The library takes only plain values.
fn open_items(value: Cow<'_, Value>) -> Outcome<Cow<'_, Value>> {
    let Value::Array(items) = &*value else { return Ok(value) };
    let items = items.iter().map(|item| document::opened(item).map(Cow::into_owned));
    Ok(Cow::Owned(Value::Array(items.collect::<Outcome<_>>()?)))
}

fn is_finite(value: &Value) -> Option<Value> {
    Some(Value::Bool(to_decimal(value).is_some() || millis(value).is_some()))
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
    let depth = depth.first().map_or(Some(1), |depth| finite(depth))?;
    lists::flatten(items, depth.min(MAX_DEPTH as i64), &mut flat).ok()?;
    Some(Value::Array(flat))
}
