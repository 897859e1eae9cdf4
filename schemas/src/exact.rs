//! The checks that every codec makes, so that a value arrives exactly or not at all.

use crate::Decimal;
use crate::error::{Fault, fault};

/// Above any Postgres `numeric`. Printing a number takes time quadratic in its length.
const MAX_DECIMAL_BYTES: usize = 64 << 10;

#[inline(always)]
pub(crate) fn integer(number: i64, bits: u8) -> Result<i64, Fault> {
    let spare = 64 - u32::from(bits);
    if number << spare >> spare == number { Ok(number) } else { Err(out_of_range(number, bits)) }
}

#[cold]
fn out_of_range(number: i64, bits: u8) -> Fault {
    fault(format_args!("{number} does not fit in {bits} bits; use a wider type"))
}

pub(crate) fn decimal_from_bytes(bytes: &[u8], scale: i32) -> Result<Decimal, Fault> {
    if bytes.len() > MAX_DECIMAL_BYTES {
        return Err(fault(format_args!("a decimal has {} bytes; the limit is {MAX_DECIMAL_BYTES}", bytes.len())));
    }
    Ok(Decimal::from_be_bytes(bytes, scale))
}
