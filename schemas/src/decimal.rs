use std::fmt;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, ToPrimitive};

/// An exact number, `unscaled × 10^-scale`. Up to 18 digits need no allocation.
/// Equality is by digits and scale: 1.0 differs from 1.00.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decimal {
    unscaled: Unscaled,
    scale: i32,
}

/// `Big` only holds what `Small` cannot.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Unscaled {
    Small(i64),
    Big(Box<BigInt>),
}

impl Decimal {
    /// Postgres's `numeric` has at most this many digits before the point, and fewer after it.
    pub const MAX_SCALE: u32 = 131_072;

    /// The largest scale, either way, that a schema may declare, as in Postgres. Each value of such a
    /// type prints at least that many digits, however few bytes it has.
    pub const MAX_DECLARED_SCALE: u32 = 1000;

    pub const fn new(unscaled: i64, scale: i32) -> Self {
        Self { unscaled: Unscaled::Small(unscaled), scale }
    }

    fn from_big_int(unscaled: BigInt, scale: i32) -> Self {
        let unscaled = unscaled.to_i64().map_or_else(|| Unscaled::Big(Box::new(unscaled)), Unscaled::Small);
        Self { unscaled, scale }
    }

    /// `None` if the scale is beyond [`Self::MAX_SCALE`] either way.
    pub fn from_big(number: BigDecimal) -> Option<Self> {
        let (unscaled, scale) = number.into_bigint_and_scale();
        (scale.unsigned_abs() <= u64::from(Self::MAX_SCALE)).then(|| Self::from_big_int(unscaled, scale as i32))
    }

    pub fn to_big(&self) -> BigDecimal {
        let unscaled = match &self.unscaled {
            Unscaled::Small(small) => BigInt::from(*small),
            Unscaled::Big(big) => (**big).clone(),
        };
        BigDecimal::new(unscaled, self.scale.into())
    }

    /// Reads decimal digits, with an optional sign, point and exponent.
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_small(text.as_bytes()).or_else(|| Self::from_big(text.parse().ok()?))
    }

    fn parse_small(text: &[u8]) -> Option<Self> {
        let (sign, digits) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
        if digits.len() > 18 || !digits.first()?.is_ascii_digit() {
            return None;
        }
        let (mut unscaled, mut scale) = (0_i64, None);
        for (at, byte) in digits.iter().enumerate() {
            match byte {
                b'0'..=b'9' => unscaled = unscaled * 10 + i64::from(byte - b'0'),
                b'.' if scale.is_none() => scale = Some((digits.len() - at - 1) as i32),
                _ => return None,
            }
        }
        Some(Self::new(sign * unscaled, scale.unwrap_or(0)))
    }

    /// From the unscaled number in big-endian two's complement.
    pub fn from_be_bytes(bytes: &[u8], scale: i32) -> Self {
        if bytes.len() > 8 {
            return Self::from_big_int(BigInt::from_signed_bytes_be(bytes), scale);
        }
        let sign = bytes.first().map_or(0, |first| -i64::from(first >> 7));
        Self::new(bytes.iter().fold(sign, |sum, byte| sum << 8 | i64::from(*byte)), scale)
    }

    /// Lends out the unscaled number in the shortest big-endian two's complement.
    pub fn with_be_bytes<T>(&self, use_bytes: impl FnOnce(&[u8]) -> T) -> T {
        match &self.unscaled {
            Unscaled::Small(small) => {
                let sign_bits = (small ^ (small >> 63)).leading_zeros() as usize;
                use_bytes(&small.to_be_bytes()[(sign_bits - 1) / 8..])
            }
            Unscaled::Big(big) => use_bytes(&big.to_signed_bytes_be()),
        }
    }

    pub fn scale(&self) -> i32 {
        self.scale
    }

    /// How many digits the unscaled number has.
    pub fn precision(&self) -> u64 {
        match &self.unscaled {
            Unscaled::Small(small) => u64::from(small.unsigned_abs().checked_ilog10().unwrap_or(0)) + 1,
            Unscaled::Big(_) => self.to_big().digits(),
        }
    }

    /// The same number at another scale; `None` if that would round it.
    pub fn rescale(&self, scale: i32) -> Option<Self> {
        if scale == self.scale {
            return Some(self.clone());
        }
        if let (Unscaled::Small(small), Ok(places)) =
            (&self.unscaled, u32::try_from(i64::from(scale) - i64::from(self.scale)))
            && let Some(wider) = 10_i64.checked_pow(places).and_then(|factor| small.checked_mul(factor))
        {
            return Some(Self::new(wider, scale));
        }
        if scale.unsigned_abs().max(self.scale.unsigned_abs()) > Self::MAX_SCALE {
            return None;
        }
        let exact = self.to_big();
        let rescaled = exact.with_scale(scale.into());
        (rescaled == exact).then_some(rescaled).and_then(Self::from_big)
    }

    /// Without trailing zeros, as Java's `stripTrailingZeros`: 100 becomes 1 at scale -2.
    pub fn normalized(&self) -> Self {
        match self.unscaled {
            Unscaled::Small(0) => Self::new(0, 0),
            Unscaled::Small(mut small) => {
                let mut scale = self.scale;
                while small % 10 == 0 {
                    (small, scale) = (small / 10, scale - 1);
                }
                Self::new(small, scale)
            }
            Unscaled::Big(_) => Self::from_big(self.to_big().normalized()).unwrap_or_else(|| self.clone()),
        }
    }
}

/// Every digit, with no exponent.
impl fmt::Display for Decimal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.unscaled, self.scale) {
            (Unscaled::Small(small), 0) | (Unscaled::Small(small @ 0), ..0) => write!(out, "{small}"),
            (Unscaled::Small(small), scale @ 1..=18) => {
                let (digits, unit) = (small.unsigned_abs(), 10_u64.pow(scale as u32));
                let sign = if *small < 0 { "-" } else { "" };
                write!(out, "{sign}{}.{:0width$}", digits / unit, digits % unit, width = scale as usize)
            }
            _ => self.to_big().write_plain_string(out),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLES: [&str; 11] = [
        "0",
        "0.00",
        "-0.05",
        "127",
        "128",
        "-128",
        "-129",
        "12345.670",
        "-9223372036854775808",
        "9223372036854775808",
        "-123456789012345678901234567890.000000000000000000001",
    ];

    #[test]
    fn text_and_bytes_round_trip() {
        for text in SAMPLES {
            let number = Decimal::parse(text).unwrap();
            assert_eq!(number.to_string(), text);
            let bytes = number.with_be_bytes(<[u8]>::to_vec);
            assert_eq!(bytes, number.to_big().into_bigint_and_scale().0.to_signed_bytes_be());
            assert_eq!(Decimal::from_be_bytes(&bytes, number.scale()), number);
        }
    }

    #[test]
    fn rescaling_never_rounds() {
        let price = Decimal::parse("1.50").unwrap();
        assert_eq!(price.rescale(1), Some(Decimal::new(15, 1)));
        assert_eq!(price.rescale(30).unwrap().to_string(), format!("1.5{}", "0".repeat(29)));
        assert_eq!(price.rescale(0), None);
        assert_eq!(Decimal::new(100, 0).normalized(), Decimal::new(1, -2));
    }

    #[test]
    fn refuses_what_is_no_number_or_absurdly_scaled() {
        for text in ["", "-", "NaN", "1.2.3", "1e999999999"] {
            assert_eq!(Decimal::parse(text), None, "{text}");
        }
    }
}
