//! Booleans and numbers as Kafka's serializers write them: big-endian, in a fixed width.

use lockgate_schemas::{Type, Value, ValueError};

#[derive(Clone, Copy)]
pub(super) enum Primitive {
    Boolean,
    Short,
    Integer,
    Long,
    Float,
    Double,
}

impl Primitive {
    pub fn ty(self) -> Type {
        match self {
            Self::Boolean => Type::Bool,
            Self::Short => Type::Int16,
            Self::Integer => Type::Int32,
            Self::Long => Type::Int64,
            Self::Float => Type::Float32,
            Self::Double => Type::Float64,
        }
    }

    pub fn write(self, value: &Value, out: &mut Vec<u8>) -> Result<(), ValueError> {
        match (self, value) {
            (Self::Boolean, Value::Bool(flag)) => out.push(u8::from(*flag)),
            (Self::Short, Value::Int(wide)) if let Ok(number) = i16::try_from(*wide) => {
                out.extend(number.to_be_bytes())
            }
            (Self::Integer, Value::Int(wide)) if let Ok(number) = i32::try_from(*wide) => {
                out.extend(number.to_be_bytes())
            }
            (Self::Long, Value::Int(number)) => out.extend(number.to_be_bytes()),
            (Self::Float, Value::Float(number)) => out.extend(number.to_be_bytes()),
            (Self::Double, Value::Double(number)) => out.extend(number.to_be_bytes()),
            _ => return Err(ValueError::new(self.advice())),
        }
        Ok(())
    }

    pub fn advice(self) -> String {
        format!("the converter takes only {:?}; choose another, or use ExtractField and Cast", self.ty())
    }

    pub fn read(self, bytes: &[u8]) -> Result<Value, ValueError> {
        let value = match (self, bytes) {
            (Self::Boolean, [byte @ (0 | 1)]) => Some(Value::Bool(*byte == 1)),
            (Self::Boolean, _) => None,
            (Self::Short, _) => bytes.as_array().map(|bytes| Value::Int(i16::from_be_bytes(*bytes).into())),
            (Self::Integer, _) => bytes.as_array().map(|bytes| Value::Int(i32::from_be_bytes(*bytes).into())),
            (Self::Long, _) => bytes.as_array().map(|bytes| Value::Int(i64::from_be_bytes(*bytes))),
            (Self::Float, _) => bytes.as_array().map(|bytes| Value::Float(f32::from_be_bytes(*bytes))),
            (Self::Double, _) => bytes.as_array().map(|bytes| Value::Double(f64::from_be_bytes(*bytes))),
        };
        let unfit = || format!("these {} bytes are no {:?}; check which converter wrote them", bytes.len(), self.ty());
        value.ok_or_else(|| ValueError::new(unfit()))
    }
}
