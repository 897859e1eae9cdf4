//! Dates, times and timestamps: counts of some unit, which change only their unit.

use std::cmp::Ordering;

use lockgate_schemas::{Bson, Value};

use super::unchanged_if;
use crate::document::unreadable;
use crate::expression::finite;
use crate::misfit::{Fault, Outcome};

#[derive(Debug, Clone)]
pub struct Ticks {
    /// For a string inside JSON.
    pub parse: Option<fn(&Value) -> Option<Value>>,
    pub from_per_day: i64,
    pub to_per_day: i64,
    pub range: std::ops::Range<i64>,
    pub purpose: Purpose,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Field,
    /// An infinite timestamp is still a value.
    Operand,
    /// A BSON date that is too far off to be counted is as good as infinite.
    Order,
}

impl Ticks {
    pub fn apply(&self, value: &Value) -> Outcome<Option<Value>> {
        let parsed = self.parse.map(|parse| parse(value).ok_or_else(|| Fault::bad("the value is not ISO 8601 text")));
        let Some(from) = finite(parsed.transpose()?.as_ref().unwrap_or(value)) else {
            return unchanged_if(self.purpose != Purpose::Field, "the value is infinite; test it with `isFinite`");
        };
        self.rescale(from).map(Some)
    }

    pub fn of_date(&self, date: &Bson) -> Outcome<Value> {
        let millis = date.as_millis().ok_or_else(|| unreadable(date))?;
        self.rescale(millis).or_else(|fault| match self.purpose {
            // As integers, the first and the last date would be taken for the infinities.
            Purpose::Field if self.to_per_day == self.from_per_day => Ok(Value::Bson(date.clone())),
            Purpose::Order if millis < 0 => Ok(Value::Int(Value::TIME_NEGATIVE_INFINITY)),
            Purpose::Order => Ok(Value::Int(Value::TIME_INFINITY)),
            _ => Err(fault),
        })
    }

    fn rescale(&self, from: i64) -> Outcome<Value> {
        let to = match self.to_per_day.cmp(&self.from_per_day) {
            Ordering::Equal => Some(from),
            Ordering::Greater => from.checked_mul(self.to_per_day / self.from_per_day),
            Ordering::Less => {
                let divisor = self.from_per_day / self.to_per_day;
                let finer = match self.to_per_day {
                    1 => "the time of day is not midnight UTC; drop it with `date(x)`",
                    _ => "the value is finer than the field's unit; see `timestampMillis`",
                };
                unchanged_if(from % divisor == 0, finer)?;
                Some(from / divisor)
            }
        };
        let beyond = || Fault::bad("the value is beyond the type's range; use a coarser unit, or `string(x)`");
        to.filter(|to| self.range.contains(to)).map(Value::Int).ok_or_else(beyond)
    }
}
