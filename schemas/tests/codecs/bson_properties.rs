//! Random BSON of every type, with the bson crate and serde_json as references.

use lockgate_schemas::bson::JsonMode::{Canonical, Relaxed, Simplified, Strict};
use lockgate_schemas::bson::{Bson, ElementType, JsonStyle, fields, read_json, write_value};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde::de::IgnoredAny;

use crate::bson_json::{document, raw, read, string, written};

fn texts() -> impl Strategy<Value = String> {
    let character = prop_oneof![4 => proptest::char::range(' ', '~'), 1 => any::<char>()];
    vec(character, 0..24).prop_map(String::from_iter)
}

fn names() -> impl Strategy<Value = String> {
    let awkward = " $ $oid $date $numberInt $numberLong $numberDouble $numberDecimal $binary $type $uuid $regex \
                   $options $regularExpression $timestamp $dbPointer $ref $id $symbol $code $scope $undefined $minKey \
                   $maxKey";
    prop_oneof![
        texts().prop_map(|text| text.replace('\0', "")),
        select(awkward.split(' ').map(String::from).collect::<Vec<_>>()),
        select(["$binary", "$type", "$regex", "$options"].map(String::from).to_vec()),
    ]
}

fn integers() -> impl Strategy<Value = i64> {
    prop_oneof![(any::<i64>(), 0..64).prop_map(|(number, shift)| number >> shift), select(&[i64::MIN, i64::MAX])]
}

fn decimals() -> impl Strategy<Value = Bson> {
    let most = 10_u128.pow(34) - 1;
    let coefficient = prop_oneof![(0..most, 0..114).prop_map(|(number, shift)| number >> shift), Just(most), Just(0)];
    let exponent = prop_oneof![0..12_288_u128, 6130..6180_u128, Just(0), Just(12_287)];
    (any::<bool>(), exponent, coefficient).prop_map(|(negative, exponent, coefficient)| {
        raw(ElementType::Decimal128, &(u128::from(negative) << 127 | exponent << 113 | coefficient).to_le_bytes())
    })
}

fn values() -> impl Strategy<Value = Bson> {
    use ElementType::*;
    use proptest::num::f64;
    let doubles = prop_oneof![
        f64::ANY.prop_map(|number| if number.is_nan() { <f64>::NAN } else { number }),
        (integers(), -12..12).prop_map(|(digits, exponent)| format!("{digits}e{exponent}").parse().unwrap()),
    ];
    let binary = |(subtype, data): (u8, Vec<u8>)| {
        let inner = if subtype == 2 { [&(data.len() as u32).to_le_bytes(), &*data].concat() } else { data };
        raw(Binary, &[&(inner.len() as u32).to_le_bytes()[..], &[subtype], &inner].concat())
    };
    let scalars = prop_oneof![
        select(&[Null, Undefined, MinKey, MaxKey]).prop_map(|kind| raw(kind, &[])),
        (0..2_u8).prop_map(|flag| raw(Boolean, &[flag])),
        integers().prop_map(|number| raw(Int32, &number.to_le_bytes()[..4])),
        (select(&[Int64, DateTime, Timestamp]), integers()).prop_map(|(kind, bits)| raw(kind, &bits.to_le_bytes())),
        doubles.prop_map(|number| raw(Double, &number.to_le_bytes())),
        decimals(),
        select(&["NaN", "Infinity", "-Infinity"]).prop_map(|name| read(&format!("NumberDecimal('{name}')"))),
        any::<[u8; 12]>().prop_map(|id| raw(ObjectId, &id)),
        texts().prop_map(string),
        (select(&[String, Symbol, JavaScriptCode]), texts()).prop_map(|(kind, text)| raw(kind, string(text).bytes())),
        (prop_oneof![0..5_u8, any::<u8>()], vec(any::<u8>(), 0..20)).prop_map(binary),
        (names(), select(&["", "i", "imsx"]))
            .prop_map(|(pattern, options)| raw(RegularExpression, format!("{pattern}\0{options}\0").as_bytes())),
        (texts(), any::<[u8; 12]>()).prop_map(|(name, id)| raw(DbPointer, &[string(name).bytes(), &id[..]].concat())),
    ];
    scalars.prop_recursive(4, 40, 6, |inner| {
        let documents = vec((names(), inner.clone()), 0..6)
            .prop_map(|fields| document(fields.iter().map(|(name, value)| (&**name, value.clone()))))
            .boxed();
        let arrays = vec(inner, 0..13).prop_map(|items| {
            let names: Vec<_> = (0..items.len()).map(|index| index.to_string()).collect();
            raw(Array, document(names.iter().map(|name| &**name).zip(items)).bytes())
        });
        let scoped = (texts(), documents.clone()).prop_map(|(code, scope)| {
            let parts = [&**string(code).bytes(), scope.bytes()].concat();
            raw(JavaScriptCodeWithScope, &[&(parts.len() as u32 + 4).to_le_bytes(), &*parts].concat())
        });
        prop_oneof![4 => documents, 2 => arrays, 1 => scoped]
    })
}

fn damaged(bytes: &[u8], edits: &[(Index, u8)]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for (place, byte) in edits {
        *place.get_mut(&mut bytes) = *byte;
    }
    bytes
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn json_is_valid_and_gives_back_the_same_bytes(value in values(), compact: bool) {
        for mode in [Strict, Canonical, Relaxed, Simplified] {
            let text = written(&value, mode, compact);
            serde_json::from_str::<IgnoredAny>(&text).unwrap();
            match mode {
                Strict | Canonical => prop_assert_eq!(&read(&text), &value, "{}", text),
                Relaxed | Simplified => prop_assert_eq!(written(&read(&text), mode, compact), text),
            }
        }
    }

    #[test]
    fn strings_mean_the_same_to_serde_json(text in texts()) {
        prop_assert_eq!(&serde_json::from_str::<String>(&written(&string(&text), Strict, true)).unwrap(), &text);
        prop_assert_eq!(read(&serde_json::to_string(&text).unwrap()), string(&text));
    }

    #[test]
    fn decimals_agree_with_the_bson_crate(number in decimals()) {
        let reference = bson::Decimal128::from_bytes(number.bytes()[..].try_into().unwrap());
        prop_assert_eq!(written(&number, Simplified, true), format!("\"{reference}\""));
        let (value, mut bytes) = (number.as_decimal().unwrap(), Vec::new());
        prop_assert_eq!(&value, &crate::decimal(&reference.to_string()));
        let again = Bson::new(write_value(None, &value, &mut bytes).unwrap(), bytes.into());
        prop_assert_eq!(again.as_decimal(), Some(value));
    }

    #[test]
    fn damage_gives_an_error_or_a_valid_result(value in values(), edits in vec((any::<Index>(), any::<u8>()), 1..3)) {
        let (value, style) = (document([("a", value)]), JsonStyle { mode: Strict, compact: true });
        let (bson, mut json) = (Bson::document(damaged(value.bytes(), &edits).into()), Vec::new());
        if bson.write_json(style, &mut json).is_ok() {
            serde_json::from_slice::<serde_json::Value>(&json).unwrap();
        }
        prop_assert!(fields(bson.bytes()).filter(Result::is_err).count() <= 1);

        let (json, mut bytes) = (damaged(written(&value, Strict, true).as_bytes(), &edits), Vec::new());
        if let Ok(kind) = read_json(&json, &mut bytes) {
            Bson::new(kind, bytes.into()).write_json(style, &mut Vec::new()).unwrap();
        }
    }
}
