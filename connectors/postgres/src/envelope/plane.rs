//! Debezium's structures for Postgres's own geometric types, and the way back from them.

use lockgate_debezium::envelope::{constant, semantic, structure};
use lockgate_schemas::{Schema, Type, Value};

use super::form::{documented, map};
use crate::types::Figure;

const LITTLE_ENDIAN: u8 = 1;
const POINT: u32 = 1;
const LINE_STRING: u32 = 2;
const POLYGON: u32 = 3;

type Point = [f64; 2];

fn float() -> Schema {
    Schema::new(Type::Float64)
}

fn srid() -> (&'static str, Schema) {
    ("srid", Schema::new(Type::Int32).optional())
}

pub(super) fn point_schema() -> Schema {
    let fields = structure([("x", float()), ("y", float()), ("wkb", Schema::new(Type::Bytes).optional()), srid()]);
    documented(semantic(fields, "data.geometry.Point"), "Geometry (POINT)")
}

pub(super) fn geometry_schema() -> Schema {
    let extensions = ("extensions", map(Type::String, Schema::new(Type::String)).optional());
    let fields = structure([("wkb", Schema::new(Type::Bytes)), srid(), extensions]);
    documented(semantic(fields, "data.geometry.Geometry").with_version(2).optional(), "Geometry")
}

pub(super) fn schema(figure: Figure) -> Schema {
    let own = |fields, name, doc| documented(semantic(fields, name).optional(), doc);
    match figure {
        Figure::Line => {
            own(structure([("a", float()), ("b", float()), ("c", float())]), "data.geometry.Line", "Geometry (LINE)")
        }
        Figure::Circle => own(
            structure([("center", point_schema()), ("radius", float())]),
            "data.geometry.Circle",
            "Geometry (CIRCLE)",
        ),
        _ => geometry_schema(),
    }
}

fn numbers(text: &str) -> Option<Vec<f64>> {
    let parts = text.split(['(', ')', '[', ']', '{', '}', '<', '>', ',']);
    parts.filter(|part| !part.is_empty()).map(|number| number.parse().ok()).collect()
}

/// Well-known binary. `counts` are those of the rings and of the points.
fn wkb(kind: u32, counts: &[usize], points: &[Point]) -> Value {
    let mut bytes = vec![LITTLE_ENDIAN];
    bytes.extend([kind].into_iter().chain(counts.iter().map(|count| *count as u32)).flat_map(u32::to_le_bytes));
    bytes.extend(points.as_flattened().iter().flat_map(|number| number.to_le_bytes()));
    Value::Bytes(bytes.into())
}

fn point_value(point: Point) -> Value {
    Value::Record(vec![Value::Double(point[0]), Value::Double(point[1]), wkb(POINT, &[], &[point]), Value::Null])
}

pub(super) fn point(text: &str) -> Option<Value> {
    Some(point_value(numbers(text)?.try_into().ok()?))
}

pub(super) fn parse(figure: Figure, text: &str) -> Option<Value> {
    let numbers = numbers(text)?;
    let points = numbers.as_chunks::<2>().0;
    let ring = |ring: &[Point]| wkb(POLYGON, &[1, ring.len()], ring);
    let (name, wkb) = match (figure, &numbers[..]) {
        (Figure::Line, [_, _, _]) => return Some(Value::Record(numbers.iter().copied().map(Value::Double).collect())),
        (Figure::Circle, &[x, y, radius]) => {
            return Some(Value::Record(vec![point_value([x, y]), Value::Double(radius)]));
        }
        (Figure::Box, &[x1, y1, x2, y2]) => ("box", ring(&[[x1, y1], [x1, y2], [x2, y2], [x2, y1], [x1, y1]])),
        (Figure::Segment, _) => ("lseg", wkb(LINE_STRING, &[points.len()], points)),
        (Figure::Path, _) => ("path", wkb(LINE_STRING, &[points.len()], points)),
        (Figure::Polygon, _) if points.first() == points.last() => ("polygon", ring(points)),
        (Figure::Polygon, _) => ("polygon", ring(&[points, &points[..1]].concat())),
        _ => return None,
    };
    let mut extensions = vec![(constant("type"), constant(name))];
    if figure == Figure::Path {
        extensions.push((constant("closed"), constant(if text.starts_with('[') { "false" } else { "true" })));
    }
    Some(Value::Record(vec![wkb, Value::Null, Value::Map(extensions)]))
}

/// Postgres's text for the fields of one of these structures; `None` for a geometry of another kind.
pub(crate) fn figure_text(parts: &[Value]) -> Option<String> {
    let (wkb, extensions) = match parts {
        [Value::Double(a), Value::Double(b), Value::Double(c)] => return Some(format!("{{{a},{b},{c}}}")),
        [Value::Record(centre), Value::Double(radius)] => {
            let [Value::Double(x), Value::Double(y), ..] = &centre[..] else { return None };
            return Some(format!("<({x},{y}),{radius}>"));
        }
        [Value::Bytes(wkb), _, Value::Map(extensions)] => (wkb.strip_prefix(&[LITTLE_ENDIAN])?, extensions),
        _ => return None,
    };
    let extension = |name| extensions.iter().find(|(key, _)| key.as_str() == Some(name))?.1.as_str();
    let kind = extension("type")?;
    let coordinates = wkb.get(if matches!(kind, "box" | "polygon") { 12 } else { 8 }..)?.as_chunks::<8>().0;
    let show = |[x, y]: &[[u8; 8]; 2]| format!("({},{})", f64::from_le_bytes(*x), f64::from_le_bytes(*y));
    let points: Vec<String> = coordinates.as_chunks::<2>().0.iter().map(show).collect();
    Some(match (kind, &points[..]) {
        ("box", [one, _, other, ..]) => format!("{one},{other}"),
        ("path", _) if extension("closed") == Some("true") => format!("({})", points.join(",")),
        ("path" | "lseg", _) => format!("[{}]", points.join(",")),
        ("polygon", [open @ .., _]) if !open.is_empty() => format!("({})", open.join(",")),
        ("polygon", [only]) => format!("({only})"),
        _ => return None,
    })
}
