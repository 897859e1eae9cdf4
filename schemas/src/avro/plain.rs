//! Prints a decoded value by its plan, which unlike a Connect schema may be recursive.

use super::NodeId;
use super::plan::{Plan, Step};
use crate::Value;
use crate::error::{Fault, fault};
use crate::json::{plain, text};

/// Names and a decimal's zeros come from the schema, so a small message can print as a huge one.
const MAX_BYTES: usize = 256 << 20;

pub(super) fn write(plan: &Plan, value: &Value, out: &mut Vec<u8>) -> Result<(), Fault> {
    Printer { plan, limit: out.len() + MAX_BYTES }.write(plan.root, value, out)
}

struct Printer<'a> {
    plan: &'a Plan,
    limit: usize,
}

impl Printer<'_> {
    fn write(&self, node: NodeId, value: &Value, out: &mut Vec<u8>) -> Result<(), Fault> {
        if out.len() > self.limit {
            return Err(fault(format_args!("the value is over {MAX_BYTES} bytes long as JSON")));
        }
        match (&self.plan.slots[node].step, value) {
            (Step::Record(members), Value::Record(values)) => {
                text::list(b"{}", members.iter().zip(values), out, |_, (member, value), out| {
                    text::key(&member.name, out);
                    self.write(member.node, value, out)
                })
            }
            (Step::Union { others, .. }, Value::Record(values)) => {
                match others.iter().zip(values).find(|(_, value)| !matches!(value, Value::Null)) {
                    Some((branch, value)) => self.write(*branch, value, out),
                    None => plain::scalar(None, &Value::Null, out),
                }
            }
            (Step::Array(item), Value::Array(items)) => {
                text::list(b"[]", items, out, |_, value, out| self.write(*item, value, out))
            }
            (Step::Map(inner), Value::Map(entries)) => plain::map(
                entries,
                out,
                |key, out| plain::scalar(None, key, out),
                |value, out| self.write(*inner, value, out),
            ),
            (Step::Entries { key: keys, value: values }, Value::Map(entries)) => plain::map(
                entries,
                out,
                |key, out| self.write(*keys, key, out),
                |value, out| self.write(*values, value, out),
            ),
            (step, _) => plain::scalar(step.scalar_type().as_ref(), value, out),
        }
    }
}
