//! The proleptic Gregorian calendar, in which year 0 is 1 BC. Date libraries stop at year 9999 or
//! 262143; Postgres goes on to 5874897.

/// The calendar repeats after 400 years.
const DAYS_PER_ERA: i64 = 146_097;
/// Counting years from March puts each leap day last.
const DAYS_FROM_MARCH_0000_TO_1970: i64 = 719_468;

/// Days since 1970-01-01. `month` is from 1 to 12, and `year` within ±10¹⁵.
pub fn days_from_civil(year: i64, month: u32, day: u32) -> i64 {
    let year = year - i64::from(month <= 2);
    let day_of_year = days_before_month((i64::from(month) + 9) % 12) + i64::from(day) - 1;
    year.div_euclid(400) * DAYS_PER_ERA + days_before_year(year.rem_euclid(400)) + day_of_year
        - DAYS_FROM_MARCH_0000_TO_1970
}

/// The year, month and day of any number of days since 1970-01-01.
pub fn civil_from_days(days: i64) -> (i64, u32, u32) {
    let shifted = days.rem_euclid(DAYS_PER_ERA) + DAYS_FROM_MARCH_0000_TO_1970;
    let (era, day_of_era) = (days.div_euclid(DAYS_PER_ERA) + shifted / DAYS_PER_ERA, shifted % DAYS_PER_ERA);
    let estimate = day_of_era / 365;
    let year = estimate - i64::from(days_before_year(estimate) > day_of_era);
    let day_of_year = day_of_era - days_before_year(year);
    let months_since_march = (5 * day_of_year + 2) / 153;
    let month = (months_since_march + 2) % 12 + 1;
    let day = day_of_year - days_before_month(months_since_march) + 1;
    (era * 400 + year + i64::from(month <= 2), month as u32, day as u32)
}

fn days_before_year(year_of_era: i64) -> i64 {
    year_of_era * 365 + year_of_era / 4 - year_of_era / 100 + year_of_era / 400
}

/// From March, every five months hold 153 days.
fn days_before_month(months_since_march: i64) -> i64 {
    (153 * months_since_march + 2) / 5
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_jiff_for_a_whole_era_around_year_zero() {
        let mut date = jiff::civil::date(-201, 1, 1);
        let first = i64::from((date - jiff::civil::date(1970, 1, 1)).get_days());
        for days in first..first + DAYS_PER_ERA + 800 {
            let civil = (i64::from(date.year()), date.month() as u32, date.day() as u32);
            assert_eq!(civil_from_days(days), civil);
            assert_eq!(days_from_civil(civil.0, civil.1, civil.2), days);
            date = date.tomorrow().unwrap();
        }
    }

    #[test]
    fn covers_the_range_of_postgres() {
        for (days, civil) in [(0, (1970, 1, 1)), (-2_440_588, (-4713, 11, 24)), (2_145_042_905, (5_874_897, 12, 31))] {
            assert_eq!(civil_from_days(days), civil);
            assert_eq!(days_from_civil(civil.0, civil.1, civil.2), days);
        }
        assert!(civil_from_days(i64::MIN).0 < 0 && civil_from_days(i64::MAX).0 > 0);
    }
}
