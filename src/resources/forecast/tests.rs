use proptest::prelude::*;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::model::TextFile;

fn noise(length: usize) -> impl Iterator<Item = f64> {
    let mut random = rand_pcg::Pcg32::seed_from_u64(1);
    (0..length).map(move |_| random.random_range(-1.0..1.0))
}

fn mean_error(values: &[f64]) -> f64 {
    let (learnt, scored) = values.split_at(values.len() / 2);
    let mut forecaster: Forecaster = learnt.iter().copied().collect();
    forecaster.backtest(&Vec::from_iter(scored.iter().copied().map(Some))).1.unwrap()
}

#[test]
fn it_comes_near_the_least_possible_error_on_levels_walks_and_rhythms() {
    // The noise alone costs 0.5.
    let level: Vec<_> = noise(2_000).map(|noise| 50.0 + noise).collect();
    let mut sum = 0.0;
    let walk = noise(2_000).map(|noise| {
        sum += noise;
        sum
    });
    let rhythm = noise(2_000).zip([0.0, 0.0, 30.0].iter().cycle()).map(|(a, b)| a + b);
    for (values, most) in [(level, 0.53), (walk.collect(), 0.53), (rhythm.collect(), 0.62)] {
        assert!(mean_error(&values) < most, "{} is over {most}", mean_error(&values));
    }
}

#[test]
fn bands_hold_nine_values_in_ten_and_memory_does_not_grow() {
    let mut sum = 0.0;
    let walk = noise(1_500).map(|noise| {
        sum += noise;
        sum
    });
    let (values, mut forecaster, mut held) = (Vec::from_iter(walk), Forecaster::default(), [0; 2]);
    for (at, &value) in values[..1_300].iter().enumerate() {
        forecaster.observe(value);
        let ahead = forecaster.ahead(if at < 300 { 0 } else { 4 });
        for (held, (step, forecast)) in held.iter_mut().zip(ahead.iter().enumerate().step_by(3)) {
            let (low, high) = forecast.band.unwrap();
            *held += usize::from((low..=high).contains(&values[at + 1 + step]));
        }
    }
    assert!(held.iter().all(|held| (860..=940).contains(held)), "{held:?}");
    assert_eq!(forecaster.past.len(), KEPT);
}

#[test]
fn one_value_is_its_own_forecast_and_has_no_band() {
    assert_eq!(Forecaster::default().ahead(3), []);
    assert_eq!(Forecaster::from_iter([0.1]).ahead(2), [Forecast { value: 0.1, band: None }; 2]);
}

#[test]
fn a_horizon_is_steps_or_time() {
    let times = [0, 10, 20, 500].map(|second| Timestamp::from_second(second).unwrap());
    let steps = |text: &str| text.parse::<Horizon>().ok().map(|horizon| horizon.steps(&times));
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
        assert_eq!(read(text).unwrap(), [Some(1.5), None, Some(2.0)], "{text}");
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
        assert_eq!(read, [950.0, 1234.5, 2000.0].map(Some), "{text}");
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
        assert_eq!(read(&[a, b, b, c]).unwrap().len(), 4, "{a}");
        let refusal = read(&[b, a, c]).expect_err(a).to_string();
        assert!(refusal.contains("earlier than") && refusal.contains("t.csv:3:1"), "{refusal}");
    }
    let end_of_summer_time = ["2026-10-25 02:50", "2026-10-25 02:00", "2026-10-25 02:10"];
    assert_eq!(read(&end_of_summer_time).unwrap().len(), 3);
}

proptest! {
    #[test]
    fn any_table_is_refused_or_gives_finite_forecasts(rest in "[-0-9e.,;\"\n\r é]{0,60}") {
        let values = table::column(&TextFile::new("t", format!("value\n{rest}")), "value");
        let forecaster: Forecaster = values.into_iter().flatten().flatten().collect();
        prop_assert!(forecaster.ahead(3).iter().all(|forecast| forecast.value.is_finite()));
    }
}
