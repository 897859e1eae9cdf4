use lockgate_schemas::{Bson, Value, bson};

use super::held;
use crate::misfit::Outcome;

/// The fields that are wanted from a document, to be found in one pass over it.
#[derive(Debug, Clone)]
pub struct Names {
    /// Each name with its slot, by length first, since that settles most comparisons.
    sorted: Vec<(String, usize)>,
}

impl Names {
    pub fn new(slots: impl IntoIterator<Item = (String, usize)>) -> Self {
        let mut sorted: Vec<_> = slots.into_iter().collect();
        sorted.sort_by(|(left, _), (right, _)| (left.len(), left).cmp(&(right.len(), right)));
        Self { sorted }
    }

    /// Puts each wanted field in its slot, which must hold [`Value::Absent`]. Of a name that the
    /// document repeats, the first counts, as in MongoDB's queries.
    pub fn gather(&self, document: &Bson, slots: &mut [Value]) -> Outcome<()> {
        let (mut fields, mut missing) = (bson::fields(document.bytes()), self.sorted.len());
        while missing > 0
            && let Some((name, kind, bytes)) = fields.next().transpose()?
        {
            let wanted = self.sorted.binary_search_by(|(known, _)| (known.len(), &**known).cmp(&(name.len(), name)));
            if let Ok(at) = wanted
                && let slot @ Value::Absent = &mut slots[self.sorted[at].1]
            {
                *slot = held(document.part(kind, bytes));
                missing -= 1;
            }
        }
        Ok(())
    }
}
