//! Each makes one change to an input, perhaps with a part of another sample.

use std::ops::Range;

use serde_json::{Value as Json, json};

use crate::Random;

/// Lengths and counts at their limits: big-endian, and as zigzag varints.
const BINARY: [&[u8]; 9] = [
    b"\0",
    b"\x01",
    b"\xff",
    b"\xff\xff\xff\xff",
    b"\x7f\xff\xff\xff",
    b"\x80\0\0\0",
    b"\xfe\xff\xff\xff\x0f",
    b"\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
];
const WORDS: &str = "0 9 99999 2147483648 9223372036854775807 99999999999999999999999999999999999999999 e999999999 \
                     e-999999999 - + . , : @ \\ \" ' ( ) [ ] { } é 😀 \0 \t \n";

fn span(length: usize, random: Random<'_>) -> Range<usize> {
    let (start, longest) = (random(length + 1), [1, 2, 5, 40][random(4)]);
    start..length.min(start + random(longest))
}

fn splice(input: &mut Vec<u8>, other: &[u8], extreme: &[u8], random: Random<'_>) {
    let place = span(input.len(), random);
    let (place, with) = match random(8) {
        0 => (place.start..input.len(), Vec::new()),
        1 => (place, Vec::new()),
        2 => (place.clone(), input[place].repeat([2, 3, 300][random(3)])),
        3 => (place, other[span(other.len(), random)].to_vec()),
        4 => (place.start..input.len().min(place.start + 1), vec![random(256) as u8]),
        5 => (place.start..input.len().min(place.start + extreme.len()), extreme.to_vec()),
        _ => (place, extreme.to_vec()),
    };
    input.splice(place, with);
}

pub fn bytes(input: &mut Vec<u8>, other: &[u8], random: Random<'_>) {
    splice(input, other, BINARY[random(BINARY.len())], random);
}

pub fn text(input: &mut String, other: &str, random: Random<'_>) {
    let (mut bytes, words) = (std::mem::take(input).into_bytes(), Vec::from_iter(WORDS.split(' ')));
    splice(&mut bytes, other.as_bytes(), words[random(words.len())].as_bytes(), random);
    *input = String::from_utf8_lossy(&bytes).into_owned();
}

/// The JSON pointer of one of its parts, each as likely.
fn some_part(whole: &Json, random: Random<'_>) -> String {
    let (mut parts, mut next) = (vec![(String::new(), whole)], 0);
    while let Some((pointer, part)) = parts.get(next).cloned() {
        let fields = part.as_object().into_iter().flatten();
        let fields = fields.map(|(name, it)| (name.replace('~', "~0").replace('/', "~1"), it));
        let items = part.as_array().into_iter().flatten().enumerate().map(|(index, it)| (index.to_string(), it));
        parts.extend(fields.chain(items).map(|(step, it)| (format!("{pointer}/{step}"), it)));
        next += 1;
    }
    parts.swap_remove(random(parts.len())).0
}

pub fn json(input: &mut Json, other: &Json, random: Random<'_>) {
    let donor = other.pointer(&some_part(other, random)).expect("it was just found");
    let part = input.pointer_mut(&some_part(input, random)).expect("it was just found");
    match (random(4), part) {
        (0, part) => part.clone_from(donor),
        (1 | 2, Json::String(own)) => text(own, donor.as_str().unwrap_or_default(), random),
        (1, Json::Array(items)) if !items.is_empty() => drop(items.remove(random(items.len()))),
        (2, Json::Array(items)) if !items.is_empty() => items.push(items[random(items.len())].clone()),
        (1, Json::Object(fields)) if !fields.is_empty() => {
            let name = fields.keys().nth(random(fields.len())).cloned().unwrap_or_default();
            fields.shift_remove(&name);
        }
        (2, Json::Object(fields)) => fields.extend(donor.as_object().cloned().unwrap_or_default()),
        (_, part) => {
            let extremes =
                json!([null, true, "", [], {}, 0, -1, 0.5, 1e308, 1000, i32::MAX, u32::MAX, i64::MIN, u64::MAX]);
            *part = extremes[random(extremes.as_array().map_or(1, Vec::len))].clone();
        }
    }
}
