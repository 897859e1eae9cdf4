//! Gives a value without a schema the schema that Debezium would infer for it.
//!
//! An integer is an int32 if it fits. What JSON has no form for stays a [`Value::Bson`] until its type is known.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use lockgate_debezium::names::Adjustment;
use lockgate_schemas::bson::ElementType;
use lockgate_schemas::{Datum, Field, Located, Schema, TimeUnit, Type, Value, ValueError};

const MOST_SHAPES: usize = 1024;
/// Each object in an array gets the fields of all, so a small document could make a vast value.
const MOST_MERGED_FIELDS: usize = 1000;
const MOST_FILLED_NULLS: usize = 1_000_000;

#[derive(Clone, Copy)]
pub struct Rules {
    /// The type of a field that is null. `None` leaves the field out.
    pub nulls: Option<Scalar>,
    pub keeps_empty_arrays: bool,
    /// Whether a struct without fields has a name.
    pub names_empty_structs: bool,
    pub field_names: Adjustment,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scalar {
    Bool,
    Int32,
    Int64,
    Double,
    Text,
    Bytes,
    Timestamp,
    Regex,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Shape {
    Null,
    /// The items of an empty array.
    Nothing,
    Scalar(Scalar),
    Array(Box<Shape>),
    Struct(Vec<(String, Shape)>),
}

/// Gives values of one shape the same `Arc`.
pub struct Inference {
    rules: Rules,
    /// The name and optionality of the outermost struct.
    root: Schema,
    known: HashMap<Shape, Arc<Schema>>,
}

impl Inference {
    pub fn new(rules: Rules, name: Option<String>, optional: bool) -> Self {
        Self { rules, root: Schema { name, optional, ..Schema::new(Type::Struct(Vec::new())) }, known: HashMap::new() }
    }

    pub fn apply(&mut self, mut value: Value) -> Result<Datum, ValueError> {
        let mut shape = Shape::of(&value)?;
        shape.prune(&self.rules);
        shape.conform(&mut value, &mut 0)?;
        if let Some(known) = self.known.get(&shape) {
            return Ok(Datum { schema: Some(known.clone()), value });
        }
        if self.known.len() >= MOST_SHAPES {
            self.known.clear();
        }
        let schema = shape.schema(self.root.name.as_deref(), &self.rules)?;
        let schema = Arc::new(Schema { optional: self.root.optional, ..schema });
        self.known.insert(shape, schema.clone());
        Ok(Datum { schema: Some(schema), value })
    }
}

/// Objects of one array mostly have their fields in one order, so `likely` is tried first.
fn position(fields: &[(String, Shape)], name: &str, likely: usize) -> Option<usize> {
    let is_likely = fields.get(likely).is_some_and(|(known, _)| known == name);
    if is_likely { Some(likely) } else { fields.iter().position(|(known, _)| known == name) }
}

impl Shape {
    fn of(value: &Value) -> Result<Self, ValueError> {
        Ok(Self::Scalar(match value {
            Value::Null => return Ok(Self::Null),
            Value::Array(items) => {
                let merge = |all: Self, item| all.merge(Self::of(item)?);
                return Ok(Self::Array(Box::new(items.iter().try_fold(Self::Nothing, merge)?)));
            }
            Value::Map(entries) => {
                let field = |(name, value): &(Value, Value)| {
                    let name = name.as_str().unwrap_or_default();
                    Ok((name.to_owned(), Self::of(value).map_err(|error| error.in_field(name))?))
                };
                return entries.iter().map(field).collect::<Result<_, _>>().map(Self::Struct);
            }
            Value::Bool(_) => Scalar::Bool,
            Value::Int(number) if i32::try_from(*number).is_ok() => Scalar::Int32,
            Value::Int(_) => Scalar::Int64,
            Value::Double(_) => Scalar::Double,
            Value::Text(_) => Scalar::Text,
            Value::Bytes(_) => Scalar::Bytes,
            Value::Record(_) => Scalar::Regex,
            Value::Bson(bson) if bson.kind() == ElementType::Int64 => Scalar::Int64,
            Value::Bson(_) => Scalar::Timestamp,
            _ => return Err(ValueError::new("the number has more digits than a double holds")),
        }))
    }

    fn merge(self, other: Self) -> Result<Self, ValueError> {
        use Scalar::{Double, Int32, Int64};
        Ok(match (self, other) {
            (Self::Nothing, shape) | (shape, Self::Nothing) => shape,
            (Self::Null, shape) | (shape, Self::Null) => shape,
            (Self::Scalar(one), Self::Scalar(other)) if one == other => Self::Scalar(one),
            (Self::Scalar(Int32 | Int64), Self::Scalar(Int32 | Int64)) => Self::Scalar(Int64),
            (Self::Scalar(Int32 | Int64 | Double), Self::Scalar(Int32 | Int64 | Double)) => Self::Scalar(Double),
            (Self::Array(one), Self::Array(other)) => Self::Array(Box::new(one.merge(*other)?)),
            (Self::Struct(mut fields), Self::Struct(more)) => {
                for (likely, (name, shape)) in more.into_iter().enumerate() {
                    match position(&fields, &name, likely) {
                        Some(index) => {
                            let known = std::mem::replace(&mut fields[index].1, Self::Null);
                            fields[index].1 = known.merge(shape).map_err(|error| error.in_field(&name))?;
                        }
                        None => fields.push((name, shape)),
                    }
                    if fields.len() > MOST_MERGED_FIELDS {
                        return Err(ValueError::new(format!("its objects have over {MOST_MERGED_FIELDS} field names")));
                    }
                }
                Self::Struct(fields)
            }
            _ => return Err(ValueError::new("an array holds values of different types")),
        })
    }

    /// Removes the fields that `rules` leave out.
    fn prune(&mut self, rules: &Rules) {
        match self {
            Self::Array(item) => item.prune(rules),
            Self::Struct(fields) => fields.retain_mut(|(_, shape)| {
                shape.prune(rules);
                match shape {
                    Self::Null => rules.nulls.is_some(),
                    Self::Array(item) if **item == Self::Nothing => rules.keeps_empty_arrays,
                    _ => true,
                }
            }),
            _ => {}
        }
    }

    fn conform(&self, value: &mut Value, filled: &mut usize) -> Result<(), ValueError> {
        if let Value::Bson(bson) = value {
            *value = bson.as_i64().or(bson.as_millis()).map_or(Value::Null, Value::Int);
        }
        match (self, &mut *value) {
            (Self::Scalar(Scalar::Double), Value::Int(number)) => {
                if *number as f64 as i128 != i128::from(*number) {
                    return Err(ValueError::new("an array holds fractions, and an integer that a double would round"));
                }
                *value = Value::Double(*number as f64);
            }
            (Self::Array(shape), Value::Array(items)) => {
                items.iter_mut().try_for_each(|item| shape.conform(item, filled))?
            }
            (Self::Struct(fields), Value::Map(entries)) => {
                *filled += fields.len().saturating_sub(entries.len());
                if *filled > MOST_FILLED_NULLS {
                    return Err(ValueError::new(format!(
                        "its objects lack over {MOST_FILLED_NULLS} of each other's fields"
                    )));
                }
                let (mut values, mut next) = (vec![Value::Null; fields.len()], 0);

                for (name, mut inner) in entries.drain(..) {
                    let name = name.as_str().unwrap_or_default();
                    let is_next = fields.get(next).is_some_and(|(known, _)| known == name);
                    let may_be_pruned = matches!(&inner, Value::Null) || inner == Value::Array(Vec::new());
                    // So wide a struct was not merged, and has its fields in order: a search would be in vain.
                    if !is_next && may_be_pruned && fields.len() > MOST_MERGED_FIELDS {
                        continue;
                    }
                    let Some(index) = position(fields, name, next) else { continue };
                    fields[index].1.conform(&mut inner, filled).map_err(|error| error.in_field(name))?;
                    (values[index], next) = (inner, index + 1);
                }
                *value = Value::Record(values);
            }
            _ => {}
        }
        Ok(())
    }

    /// `name` is what a struct in this place is called.
    fn schema(&self, name: Option<&str>, rules: &Rules) -> Result<Schema, ValueError> {
        let schema = match self {
            Self::Null => rules.nulls.unwrap_or(Scalar::Text).schema(),
            Self::Nothing => Scalar::Text.schema(),
            Self::Scalar(scalar) => scalar.schema(),
            Self::Array(item) => Schema::new(Type::Array(Box::new(item.schema(name, rules)?))),
            Self::Struct(members) => {
                let (mut fields, mut taken) = (Vec::new(), HashSet::new());
                for (member, shape) in members {
                    let own = rules.field_names.field_name(member);
                    if !taken.insert(own.clone()) {
                        return Err(ValueError::new("another field has, or gets, the same name").in_field(member));
                    }
                    // Java spells a missing name this way, and the name is part of the schema.
                    let inner = format!("{}.{own}", name.unwrap_or("null"));
                    fields.push(Field::new(own, shape.schema(Some(&inner), rules).map_err(|it| it.in_field(member))?));
                }
                let name = name.filter(|_| rules.names_empty_structs || !fields.is_empty()).map(str::to_owned);
                Schema { name, ..Schema::new(Type::Struct(fields)) }
            }
        };
        Ok(schema.optional())
    }
}

impl Scalar {
    fn schema(self) -> Schema {
        Schema::new(match self {
            Self::Bool => Type::Bool,
            Self::Int32 => Type::Int32,
            Self::Int64 => Type::Int64,
            Self::Double => Type::Float64,
            Self::Text => Type::String,
            Self::Bytes => Type::Bytes,
            Self::Timestamp => Type::Timestamp { unit: TimeUnit::Millis, utc: true },
            Self::Regex => {
                let parts = ["regex", "options"].map(|name| Field::new(name, Self::Text.schema().optional()));
                return Schema::new(Type::Struct(parts.into())).named("io.debezium.mongodb.regex");
            }
        })
    }
}
