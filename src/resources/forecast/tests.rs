use jiff::Timestamp;
use proptest::prelude::*;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::model::TextFile;

const MINUTE: SignedDuration = SignedDuration::from_mins(1);

fn noise(length: usize) -> impl Iterator<Item = f64> {
    let mut random = rand_pcg::Pcg32::seed_from_u64(1);
    (0..length).map(move |_| random.random_range(-1.0..1.0))
}

fn walk(length: usize) -> Vec<f64> {
    let add = |sum: &mut f64, step| {
        *sum += step;
        Some(*sum)
    };
    noise(length).scan(0.0, add).collect()
}

fn series(values: &[f64], step: Option<SignedDuration>) -> Series {
    Series::new(values.iter().copied().map(Some).collect(), step)
}

/// Hourly, from a Monday: busy from nine to five on working days.
fn office(hours: usize) -> Vec<f64> {
    let is_open = |hour: usize| (9..17).contains(&(hour % 24)) && hour / 24 % 7 < 5;
    let load = |(hour, noise)| 3.0 * noise + if is_open(hour) { 80.0 } else { 15.0 };
    noise(hours).enumerate().map(load).collect()
}

#[test]
fn it_comes_near_the_least_possible_error_on_levels_walks_and_rhythms() {
    // The noise alone costs 0.5.
    let level: Vec<_> = noise(2_000).map(|noise| 50.0 + noise).collect();
    let rhythm = noise(2_000).zip([0.0, 0.0, 30.0].iter().cycle()).map(|(a, b)| a + b);
    for (values, most) in [(level, 0.53), (walk(2_000), 0.53), (rhythm.collect(), 0.62)] {
        let made = series(&values, None).backtest();
        let errors = made[999..].iter().zip(&values[1_000..]).map(|(a, b)| (a.unwrap() - b).abs());
        let error = errors.sum::<f64>() / 1_000.0;
        assert!(error < most, "{error} is over {most}");
    }
}

#[test]
fn bands_hold_nine_values_in_ten() {
    let (values, mut held) = (walk(2_400), [0; 2]);
    for at in (200..2_200).step_by(10) {
        let ahead = series(&values[at - 200..at], None).ahead(&[1, 4]);
        for ((held, forecast), step) in held.iter_mut().zip(ahead).zip([1, 4]) {
            *held += usize::from(forecast.band.unwrap().contains(&values[at - 1 + step]));
        }
    }
    assert!(held.iter().all(|held| (168..=192).contains(held)), "{held:?} of 200");
}

#[test]
fn working_days_and_weekends_are_foreseen_with_or_without_times() {
    let (values, day) = (office(24 * 28), Vec::from_iter(1..=24));
    for step in [Some(60 * MINUTE), None] {
        // The days to come are a Saturday, a Monday and a Wednesday.
        for days in [19, 21, 23] {
            let ahead = series(&values[..24 * days], step).ahead(&day);
            let errors = ahead.iter().zip(&values[24 * days..]).map(|(a, b)| (a.value - b).abs());
            let worst = errors.fold(0.0, f64::max);
            assert!(worst < 8.0, "{worst} off after {days} days");
            let errors = ahead[23].errors.unwrap();
            assert!(errors.own < 0.6 * errors.last_value, "{errors:?}");
        }
    }
}

#[test]
fn a_trend_is_followed_but_not_for_ever() {
    let ramp: Vec<_> = noise(60).zip(0..).map(|(it, at)| 0.3 * it + 0.5 * f64::from(at)).collect();
    let ahead = series(&ramp, Some(MINUTE)).ahead(&[20, 5_000]);
    assert!((ahead[0].value - 39.5).abs() < 2.5, "{ahead:?}");
    assert!(ahead[1].value < 65.0 && ahead[1].errors.is_none(), "{ahead:?}");
}

#[test]
fn a_job_that_starts_is_believed_and_spikes_that_keep_passing_are_not() {
    let mut values: Vec<_> = noise(200).map(|noise| 50.0 + noise).collect();
    values[199] = 75.0;
    assert_eq!(
        series(&values, None).ahead(&[1, 12]).iter().filter(|it| it.value == 75.0).count(),
        2
    );
    assert!(series(&values, None).usual().unwrap() < 55.0);
    [17, 40, 71, 98, 123, 160].into_iter().for_each(|at| values[at] = 75.0);
    assert!(series(&values, None).ahead(&[1])[0].value < 55.0);
}

#[test]
fn an_outage_does_not_shift_the_day() {
    let rows = office(24 * 10).into_iter().enumerate().filter(|(at, _)| !(200..207).contains(at));
    let rows = rows.map(|(at, load)| format!("1/{}/2026 {}:00,{load}\n", 5 + at / 24, at % 24));
    let text = format!("time,value\n{}", String::from_iter(rows));
    let column = table::column(&TextFile::new("t.csv", text), "value").unwrap();
    let (series, places) = Series::timed(&column.seconds, &column.values);
    assert_eq!((series.step, places[200]), (Some(60 * MINUTE), 207));
    let ahead = series.ahead(&[9, 10, 17, 18]);
    assert_eq!(Vec::from_iter(ahead.iter().map(|it| it.value > 50.0)), [false, true, true, false]);
}

#[test]
fn a_step_is_read_from_any_kind_of_time_but_not_from_a_count() {
    for (times, seconds) in [
        (["1767582000", "1767582060", "1767582120"], Some(60)),
        (["1767582000000", "1767582060000", "1767582120000"], Some(60)),
        (["20260130", "20260131", "20260201"], Some(86_400)),
        (["23:50", "23:55", "00:00"], Some(300)),
        (["1", "2", "3"], None),
    ] {
        let text = format!("time,value\n{}", times.map(|time| format!("{time},1\n")).concat());
        let column = table::column(&TextFile::new("t.csv", text), "value").unwrap();
        let (series, places) = Series::timed(&column.seconds, &column.values);
        assert_eq!((series.step.map(|it| it.as_secs()), places), (seconds, vec![0, 1, 2]));
    }
}

#[test]
fn only_a_steady_rise_has_a_time_to_the_limit() {
    let rise = |every: usize, celsius: &dyn Fn(f64) -> f64| {
        let point = |(second, noise): (i32, f64)| {
            let time = Timestamp::from_second(second.into()).unwrap();
            (time, (celsius(f64::from(second - 3_600) / 60.0) + 0.6 * noise).round())
        };
        Rise::of(&Vec::from_iter((0..=3_600).step_by(every).zip(noise(4_000)).map(point)), 100.0)
    };
    for (every, rate) in [(10, 2.0), (60, 0.5), (300, 0.2)] {
        let found = rise(every, &|minute| (80.0 + rate * minute).max(50.0)).unwrap();
        let share = found.to_limit.as_secs_f64() / 60.0 / (20.0 / rate);
        assert!((0.75..1.3).contains(&share), "{found:?} at {rate}");
    }
    for every in [2, 10, 60, 300] {
        for ago in 0..60 {
            let job =
                |minute: f64| 85.0 - 35.0 * (-(minute + f64::from(ago)).max(0.0) / 0.75).exp();
            assert_eq!(rise(every, &job), None, "a job began {ago} minutes ago");
        }
        let ended = |minute: f64| if minute < 0.0 { 90.0 + minute } else { 70.0 };
        assert_eq!(rise(every, &ended), None);
    }
}

#[test]
fn one_value_is_its_own_forecast_and_has_no_band() {
    assert_eq!(series(&[], None).ahead(&[3]), []);
    let alone = Forecast { value: 0.1, band: None, errors: None };
    assert_eq!(series(&[0.1], None).ahead(&[1, 2]), [alone.clone(), alone]);
}

#[test]
fn a_horizon_is_steps_or_time() {
    let step = Some(SignedDuration::from_secs(10));
    let steps = |text: &str| text.parse::<Horizon>().ok()?.steps(step);
    assert_eq!(["7", "2m", "0", "-1h", "soon"].map(steps), [Some(7), Some(12), None, None, None]);
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let read = |text: &str| table::column(&TextFile::new("t.csv", text), "value");
    for text in [
        "time,value\n1,1.5\n2,\n3,2\n",
        "Load of cn1\r\n\r\nTime;Value\r\n1;1,5\r\n;\r\n3;2\r\n;\r\n",
        "value\r\n1.5\r\n\r\n2\r\n\r\n",
        "value\n1.5\n\n2\n",
        "day,value\ndate,-\n2026-01-05,1.5\n  \nNA,NA\n2026-01-07,2\n```\n",
        "day,value\n1/5/2026 12:00 AM,1.5\n1/5/2026 11:00 AM,\n1/5/2026 1:00 PM,2\n",
        "day,value\n01-31-2026,1.5\n02-01-2026,\n02-01-2026,2\n",
        "instance,runtime_ns,value\n1,3000000000,1.5\n2,2000000000,\n3,1000000000,2\n",
        "day,value\n1/31/2026,1.5\n2/1/2026,\n2/2/2026,2\n",
        "day,value\n30.01.2026,1.5\n31.01.2026,\n01.02.2026,2\n",
        "who,value,note\nada,1.5,\"a, b\nc, d, e\"\nbo,,\nmax,2,5\" disk\n",
        "\"time\"\t\"VALUE\"\n1\t 1.5 %\n2\tNaN\n3\t2",
    ] {
        assert_eq!(read(text).unwrap().values, [Some(1.5), None, Some(2.0)], "{text}");
    }
    for (text, said) in [
        ("time,value\n1,1\n2,1,5\n", "more cells"),
        ("time,value\r\n1,1\r\n2,inf\r\n", "t.csv:3:3"),
        ("time,valeu\n", "did you mean `valeu`"),
        ("time,value\n1,1\nTotal,1\n", "sums up"),
        ("time\tvalue\n1\t1,200\n", "thousands"),
        ("time;value\n1;1,5\n2;1.200\n", "thousands"),
        ("time,value\n2026-03-01,1\n2026-03-05,5\n2026-03-06,6\n2026-03-02,2\n", "t.csv:5:1"),
        ("time;value\n1;950\n2;1.050\n", "thousands"),
        ("time,value\n1,1\nMax,1\n", "sums up"),
        ("time,value,note\n1,45,\"a\n2,46,b\n", "not closed"),
        ("time,value\n2026-01-05 03:05:00,1\n2026-01-05 03:00:00,2\n", "newest row is first"),
        ("time,value\n02.02.2026,1\n31.01.2026,2\n", "newest row is first"),
        ("time,value\n2026/01/28,1\n2026/01/27,2\n", "newest row is first"),
        ("time,value\n1/28/2026 9:05,1\n1/27/2026 10:00,2\n", "newest row is first"),
        ("timestamp,value\n1767582060,1\n1767582000,2\n", "newest row is first"),
        ("time,value\n2026-01-05,1\n2026-01-06,2\n,3\n", "has no time"),
        ("ts,value\n1767582060,1\n1767582000,2\n", "newest row is first"),
        ("day,value\n20240105,1\n20240104,2\n", "newest row is first"),
        ("", "empty"),
        ("node,value\ncn1,1\ncn2,2\n", "another node"),
        ("time,value\n1,45%\n2,0.47\n", "a fraction or a percentage"),
        ("time,cpu\n", "has time, cpu"),
        ("value,value\n", "two columns"),
    ] {
        assert!(read(text).unwrap_err().to_string().contains(said), "{text}");
    }
}

#[test]
fn thousands_are_read_where_the_column_proves_them() {
    for text in [
        "value\n950\n\"1,234.5\"\n\"2,000\"",
        "t;value\n1;950\n2;1.234,5\n3;2.000",
        "t\tvalue\n1\t950\n2\t1\u{202f}234,5\n3\t2\u{202f}000",
    ] {
        let read = table::column(&TextFile::new("t.csv", text), "value").unwrap();
        assert_eq!(read.values, [950.0, 1234.5, 2000.0].map(Some), "{text}");
    }
}

#[test]
fn times_are_in_order_or_refused_however_they_are_written() {
    let read = |times: &[&str]| {
        let rows: String = times.iter().map(|time| format!("{time};1\n")).collect();
        let header = if times[0].contains(';') { "date;time;value" } else { "time;value" };
        table::column(&TextFile::new("t.csv", format!("{header}\n{rows}")), "value")
    };
    for [a, b, c] in [
        ["2026-01-05T03:00:00Z", "2026-01-05T03:00:00.5Z", "2026-01-05T02:30:00-01:00"],
        ["2026-01-05 03:00", "2026-01-05 03:05", "2026-01-05 03:10"],
        ["2026-01-05;03:00", "2026-01-05;03:10", "2026-01-05;03:20"],
        ["1/5/2026 12:30 AM", "1/5/2026 11:00 AM", "1/5/2026 1:00 PM"],
        ["30/01/2026", "31/01/2026", "01/02/2026"],
        ["12/30/25", "12/31/25", "1/1/26"],
        ["30.01.26", "31.01.26", "01.02.26"],
        ["Jan 31, 2026", "Feb 1, 2026", "Feb 2, 2026"],
        ["31-Dec-2025", "1-Jan-2026", "2-Jan-2026"],
        ["Dec 2025", "Jan 2026", "Feb 2026"],
        [
            "Wed Dec 31 10:00:00 UTC 2025",
            "Mon Jan  5 09:00:00 UTC 2026",
            "Tue Jan  6 08:00:00 UTC 2026",
        ],
        ["2025-11", "2025-12", "2026-01"],
        ["23:50", "23:55", "00:05"],
        ["1767582001", "1767582061", "1767582121"],
        ["9", "11", "12"],
    ] {
        assert_eq!(read(&[a, b, b, c]).unwrap().values.len(), 4, "{a}");
        let refusal = read(&[b, a, c]).expect_err(a).to_string();
        assert!(refusal.contains("earlier than") && refusal.contains("t.csv:3:1"), "{refusal}");
    }
    let end_of_summer_time = ["2026-10-25 02:50", "2026-10-25 02:00", "2026-10-25 02:10"];
    assert_eq!(read(&end_of_summer_time).unwrap().values.len(), 3);
}

proptest! {
    #[test]
    fn any_table_is_refused_or_gives_finite_forecasts(rest in "[-0-9e.,;\"\n\r é]{0,60}") {
        if let Ok(column) = table::column(&TextFile::new("t", format!("value\n{rest}")), "value") {
            let ahead = Series::timed(&column.seconds, &column.values).0.ahead(&[1, 3]);
            prop_assert!(ahead.iter().all(|forecast| forecast.value.is_finite()));
        }
    }

    #[test]
    fn no_forecast_knows_what_came_later(
        values in prop::collection::vec(prop::option::weighted(0.8, -9.0..9.0), 2..50),
        hours in 1..30_i64,
    ) {
        let step = Some(SignedDuration::from_hours(hours));
        let (early, half) = (Series::new(values[..values.len() / 2].to_vec(), step), values.len() / 2);
        let made = Series::new(values, step).backtest();
        prop_assert_eq!(&early.backtest(), &made[..half]);
        prop_assert_eq!(early.ahead(&[1]).first().map(|it| it.value), made[half - 1]);
        prop_assert!(early.ahead(&[2, 7, 999]).iter().all(|it| it.value.is_finite()));
    }
}
