use orefine_model::LobKind;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn a_number_fits_only_if_nothing_is_rounded() {
    for (number, precision, scale, expected) in [
        ("0", 1, -3, true),
        ("-999", 3, 0, true),
        ("1000", 3, 0, false),
        ("9.99", 3, 2, true),
        ("10", 3, 2, false),
        ("0.001", 3, 2, false),
        ("0.00099", 2, 5, true),
        ("0.001", 2, 5, false),
        ("1200", 2, -2, true),
        ("1230", 2, -2, false),
        ("12000", 2, -2, false),
    ] {
        assert_eq!(fits(number, precision, scale), expected, "{number} in NUMBER({precision},{scale})");
    }
}

fn any_type() -> impl Strategy<Value = DataType> {
    prop::sample::select(vec![
        DataType::NUMBER,
        DataType::Number { precision: Some(2), scale: Some(1) },
        DataType::TEXT,
        DataType::Raw { length: None },
        DataType::Lob(LobKind::Clob),
        DataType::Boolean,
        DataType::Int32,
        DataType::IntervalYearMonth,
        DataType::BinaryFloat,
        DataType::Date,
        DataType::TimestampTz { precision: 3 },
        DataType::IntervalDaySecond { precision: 9 },
        DataType::Record(Vec::new()),
    ])
}

/// Mostly well formed, so that each check is reached and not only the first.
fn any_cells() -> impl Strategy<Value = Cells> {
    let length = |count: usize| prop_oneof![9 => Just(count), 1 => 0..5_usize];
    (0..4_usize).prop_flat_map(move |count| (Just(count), length(count))).prop_flat_map(|(count, length)| {
        let int = || prop_oneof![0..2_i64, any::<i64>(), Just(i64::MIN), Just(i64::MAX)];
        let heap = (vec(vec(prop::sample::select(&b"019.-\xc3\xa9"[..]), 0..3), length), any::<[u8; 2]>());
        let heap = heap.prop_map(|(cells, [at, by])| {
            let mut offsets = vec![0];
            cells.iter().for_each(|cell| offsets.push(offsets[offsets.len() - 1] + cell.len() as u32));
            offsets.get_mut(usize::from(at % 16)).into_iter().for_each(|offset| *offset ^= u32::from(by));
            Values::Heap(Heap { offsets, bytes: cells.concat() })
        });
        let nanos = vec(prop_oneof![3 => Just(0), 1 => any::<u32>()], length);
        let offsets = vec(prop_oneof![3 => Just(0), 1 => Just(i32::MIN), 1 => -9000..9000], count);
        let times = (vec(int(), length), nanos, offsets);
        let values = prop_oneof![
            heap,
            times.prop_map(|(seconds, nanos, offsets)| Values::Times(Times { seconds, nanos, offsets })),
            vec(int(), length).prop_map(Values::Ints),
            vec(any::<f64>(), length).prop_map(Values::Floats),
            vec(any::<u64>(), length).prop_map(Values::Lobs),
            Just(Values::Nested),
        ];
        let states = vec(prop_oneof![6 => Just(0), 2 => 1..3_u8, 1 => any::<u8>()], count);
        (states, values).prop_map(|(states, values)| Cells { states, values })
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(20_000, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn whatever_a_guest_writes_is_refused_or_safe_to_encode(data_type in any_type(), cells in any_cells()) {
        let states = cells.states.clone();
        let Ok(column) = from_wit(&data_type, cells) else { return Ok(()) };
        prop_assert_eq!(column.states(), states);
        for image in 0..column.len() {
            let Cell::Value(value) = column.cell(image) else { continue };
            prop_assert!(match (&data_type, value) {
                (DataType::Number { scale: None, .. }, Value::Number(text)) => text.parse::<f64>().is_ok(),
                (DataType::Number { .. }, Value::Number(text)) => text.parse::<f64>().unwrap().abs() < 10.0,
                (DataType::Lob(_), Value::Lob(lob)) => str::from_utf8(lob.as_inline().unwrap()).is_ok(),
                (DataType::Boolean, Value::Int(int)) => (0..2).contains(&int),
                (DataType::Int32, Value::Int(int)) => i64::from(int as i32) == int,
                (DataType::IntervalYearMonth, Value::Int(months)) => months.checked_mul(31).is_some(),
                (DataType::BinaryFloat, Value::Float(float)) => f64::from(float as f32) == float,
                (DataType::Date, Value::Time(time)) => time.nanos == 0 && time.to_wall_clock_text().is_some(),
                (DataType::TimestampTz { .. }, Value::Time(time)) => time.to_zoned_text().is_some(),
                (DataType::IntervalDaySecond { .. }, Value::Time(time)) => time.to_interval_text().contains('P'),
                (DataType::Text { .. }, Value::Text(_)) => true,
                (DataType::Raw { .. }, Value::Bytes(_)) | (DataType::Record(_), Value::Record(..)) => true,
                _ => false,
            }, "{data_type}: {value:?}");
        }
        if !matches!(data_type, DataType::Lob(_)) {
            prop_assert!(from_wit(&data_type, to_wit(&column, 0..column.len())) == Ok(column));
        }
    }
}
