//! Counts what sampled documents hold at each path. It keeps no document, and its own size is bounded.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lockgate_schemas::bson::{ElementType, type_name};
use lockgate_schemas::{Bson, Value, ValueError};

use super::TypeCount;

/// Each level takes four of the 127 that a schema's JSON may have.
const MAX_DEPTH: usize = 20;
const MAX_PLACES: usize = 100_000;
const MAX_TOP_FIELDS: usize = 1000;
const MAX_RECORD_FIELDS: usize = 500;
const MAX_SCHEMA_FIELDS: usize = 4000;
const MAX_NAME_BYTES: usize = 128;
/// From this many names on, it shows whether an object's names recur.
const MANY_NAMES: usize = 24;

pub struct Census {
    top: Place,
    /// How many more places there may be.
    room: usize,
    /// Some field of the documents themselves was past a limit.
    left_out: bool,
}

/// The values at one path.
#[derive(Default)]
pub struct Place {
    /// By `$type`'s names, but with `uuid` apart from `binData`.
    pub types: Vec<TypeCount>,
    /// Some value has no Avro type that would hold all of it.
    pub has_exotic: bool,
    /// Some integer is more than a double can hold.
    pub has_large_integer: bool,
    /// Of integers and decimals: the most digits before the point, and after it.
    pub digits: (u32, u32),
    /// What is inside its objects and arrays is past a limit, and is not counted.
    pub too_large: bool,
    fields: BTreeMap<String, Member>,
    /// In place of `fields`, where the names are data.
    pub entries: Option<Box<Place>>,
    pub items: Option<Box<Place>>,
}

#[derive(Default)]
pub struct Member {
    pub place: Place,
    /// How many objects have it.
    pub present: u64,
    /// The number of the latest of them, since an object may have a name twice.
    latest: u64,
    order: usize,
}

impl Census {
    pub fn new() -> Self {
        Self { top: Place::default(), room: MAX_PLACES, left_out: false }
    }

    pub fn documents(&self) -> u64 {
        self.top.count("object")
    }

    pub fn add(&mut self, document: &Bson) -> Result<(), String> {
        let id = document.get("_id").ok().flatten().map_or_else(|| "null".to_owned(), |id| id.describe());
        let id = Arc::from(id);
        self.count(document, &id).map_err(|error| format!("the document with _id {id} cannot be read: {error}"))
    }

    fn count(&mut self, document: &Bson, id: &Arc<str>) -> Result<(), ValueError> {
        let number = self.top.tally("object", 1, id);
        for element in document.elements()? {
            let (name, value) = element?;
            let has_room = self.top.fields.len() < MAX_TOP_FIELDS && name.len() <= MAX_NAME_BYTES;
            if has_room || name == "_id" || self.top.fields.contains_key(name) {
                self.top.member(name, number).add(&value, id, 1, &mut self.room)?;
            } else {
                self.left_out = true;
            }
        }
        Ok(())
    }

    /// The documents' own place, within the limits of a schema, and whether fields were left out of it.
    pub fn finish(mut self) -> (Place, bool) {
        self.top.fields.values_mut().for_each(|member| member.place.find_maps());
        self.top.shrink_children(MAX_SCHEMA_FIELDS);
        (self.top, self.left_out)
    }
}

impl Place {
    pub fn count(&self, name: &str) -> u64 {
        self.types.iter().find(|seen| seen.name == name).map_or(0, |seen| seen.count)
    }

    /// In the order that they were met.
    pub fn members(&self) -> Vec<(&str, &Member)> {
        let mut members: Vec<_> = self.fields.iter().map(|(name, member)| (name.as_str(), member)).collect();
        members.sort_by_key(|(_, member)| member.order);
        members
    }

    /// Gives the new count.
    fn tally(&mut self, name: &str, count: u64, id: &Arc<str>) -> u64 {
        let at = self.types.iter().position(|seen| seen.name == name).unwrap_or_else(|| {
            self.types.push(TypeCount { name: name.to_owned(), count: 0, example_id: id.clone() });
            self.types.len() - 1
        });
        self.types[at].count += count;
        self.types[at].count
    }

    fn member(&mut self, name: &str, object: u64) -> &mut Self {
        if !self.fields.contains_key(name) {
            self.fields.insert(name.to_owned(), Member { order: self.fields.len(), ..Member::default() });
        }
        let member = self.fields.get_mut(name).expect("it was just put there");
        member.present += u64::from(std::mem::replace(&mut member.latest, object) != object);
        &mut member.place
    }

    fn add(&mut self, value: &Bson, id: &Arc<str>, depth: usize, room: &mut usize) -> Result<(), ValueError> {
        if self.types.is_empty() {
            *room = room.saturating_sub(1);
        }
        let is_uuid = value.binary().is_some_and(|(subtype, bytes)| subtype == 4 && bytes.len() == 16);
        let number = self.tally(if is_uuid { "uuid" } else { type_name(value.kind()) }, 1, id);
        if !matches!(value.kind(), ElementType::EmbeddedDocument | ElementType::Array) {
            self.has_exotic |= !is_uuid && !self.measure(value);
            return Ok(());
        }
        for element in value.elements()? {
            let (name, inner) = element?;
            let is_new = match value.kind() {
                ElementType::Array => self.items.is_none(),
                _ => self.entries.is_none() && !self.fields.contains_key(name),
            };
            if self.too_large || depth >= MAX_DEPTH || (is_new && *room == 0) {
                *room += self.give_up();
                break;
            }
            let place = match value.kind() {
                ElementType::Array => self.items.get_or_insert_default(),
                _ if self.entries.is_some() || (is_new && self.outgrows_a_record(name)) => {
                    *room += self.become_map();
                    self.entries.get_or_insert_default()
                }
                _ => self.member(name, number),
            };
            place.add(&inner, id, depth + 1, room)?;
        }
        Ok(())
    }

    /// Notes a number's size. False if no Avro type holds the value.
    fn measure(&mut self, value: &Bson) -> bool {
        use ElementType::{Binary, Boolean, DateTime, Decimal128, Double, Int32, Int64, Null, ObjectId, String};
        let (whole, places) = match (value.kind(), value.as_i64(), value.as_decimal()) {
            (Int32 | Int64, Some(number), _) => {
                self.has_large_integer |= number.unsigned_abs() > 1 << f64::MANTISSA_DIGITS;
                (number.unsigned_abs().checked_ilog10().unwrap_or(0) + 1, 0)
            }
            (Decimal128, _, Some(Value::Decimal(number))) => {
                ((number.precision() as u32).saturating_add_signed(-number.scale()), number.scale().max(0) as u32)
            }
            (Binary, ..) => return value.binary().is_some_and(|(subtype, _)| subtype == 0),
            (kind, ..) => return matches!(kind, Null | Boolean | DateTime | Double | String | ObjectId),
        };
        self.digits = (self.digits.0.max(whole), self.digits.1.max(places));
        true
    }

    /// Finding a map early keeps its entries from using up the room.
    fn outgrows_a_record(&self, new_name: &str) -> bool {
        new_name.len() > MAX_NAME_BYTES
            || self.fields.len() >= MAX_RECORD_FIELDS
            || (self.fields.len() == MANY_NAMES && self.names_look_like_data())
    }

    fn names_look_like_data(&self) -> bool {
        let is_data = |name: &&String| {
            let digits = name.bytes().filter(u8::is_ascii_digit).count();
            let is_number =
                name.starts_with(|first: char| first.is_ascii_digit()) && !name.contains(char::is_alphabetic);
            let is_address = name.split_once('@').is_some_and(|(user, host)| !user.is_empty() && host.contains('.'));
            digits >= 4 || is_number || is_address
        };
        self.fields.keys().filter(is_data).count() * 10 > self.fields.len() * 8
    }

    /// Many names with values of one shape, of which an object has but a few.
    fn names_seldom_recur(&self) -> bool {
        let present: u64 = self.fields.values().map(|member| member.present).sum();
        let types = self.fields.values().flat_map(|member| &member.place.types).filter(|seen| seen.name != "null");
        let mut families = types.map(|seen| match seen.name.as_str() {
            "int" | "long" | "double" | "decimal" => "number",
            other => other,
        });
        let first = families.next();
        self.fields.len() >= MANY_NAMES
            && present * 10 < self.fields.len() as u64 * self.count("object")
            && families.all(|family| Some(family) == first)
            && self.values_share_their_names()
    }

    /// Of the objects among its values, the average one has at least half of the names that any has.
    fn values_share_their_names(&self) -> bool {
        let inner = || self.fields.values().flat_map(|member| member.place.fields.keys());
        inner().count() * 2 >= inner().collect::<BTreeSet<_>>().len() * self.fields.len()
    }

    fn find_maps(&mut self) {
        if self.fields.len() > MAX_RECORD_FIELDS || self.names_look_like_data() || self.names_seldom_recur() {
            self.become_map();
        }
        self.children().for_each(Self::find_maps);
    }

    /// Gives the number of places that it has freed.
    fn become_map(&mut self) -> usize {
        let fields = std::mem::take(&mut self.fields);
        let entries = self.entries.get_or_insert_default();
        fields.into_values().map(|member| entries.absorb(member.place)).sum()
    }

    /// Gives the number of places that it has freed.
    fn absorb(&mut self, mut other: Self) -> usize {
        let mut freed = usize::from(!self.types.is_empty());
        other.types.iter().for_each(|seen| _ = self.tally(&seen.name, seen.count, &seen.example_id));
        self.has_exotic |= other.has_exotic;
        self.has_large_integer |= other.has_large_integer;
        self.digits = (self.digits.0.max(other.digits.0), self.digits.1.max(other.digits.1));
        if self.too_large || other.too_large {
            return freed + self.give_up() + other.give_up();
        }
        if self.entries.is_some() || other.entries.is_some() {
            freed += self.become_map() + other.become_map();
        }
        for (ours, theirs) in [(&mut self.entries, other.entries), (&mut self.items, other.items)] {
            freed += theirs.map_or(0, |theirs| ours.get_or_insert_default().absorb(*theirs));
        }
        for (name, theirs) in other.fields {
            let ours = self.fields.entry(name).or_insert_with(|| Member { order: theirs.order, ..Member::default() });
            ours.present += theirs.present;
            freed += ours.place.absorb(theirs.place);
        }
        freed
    }

    fn children(&mut self) -> impl Iterator<Item = &mut Self> {
        let members = self.fields.values_mut().map(|member| &mut member.place);
        members.chain(self.entries.as_deref_mut()).chain(self.items.as_deref_mut())
    }

    /// How many places are inside it.
    fn size(&mut self) -> usize {
        self.children().map(|child| 1 + child.size()).sum()
    }

    /// Gives the number of places that it has freed.
    fn give_up(&mut self) -> usize {
        let freed = self.size();
        (self.too_large, self.fields, self.entries, self.items) = (true, BTreeMap::new(), None, None);
        freed
    }

    /// Shares `allowance` out evenly, so that only the largest parts lose their detail.
    fn shrink_children(&mut self, allowance: usize) {
        let mut children: Vec<_> = self.children().map(|child| (child.size(), child)).collect();
        children.sort_by_key(|(size, _)| *size);
        let (mut left, count) = (allowance.saturating_sub(children.len()), children.len());
        for (at, (size, child)) in children.into_iter().enumerate() {
            let share = left / (count - at);
            if child.children().count() > share {
                child.give_up();
            } else if size > share {
                child.shrink_children(share);
            }
            left -= child.size();
        }
    }
}
