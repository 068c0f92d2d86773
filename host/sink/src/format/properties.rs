//! The direct writer, judged by `apache-avro` on generated rows.

use apache_avro::Decimal;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value as Avro;
use apache_avro::writer::datum::GenericDatumWriter;
use num_bigint::BigInt;
use orefine_model::{Cell, ColumnData, DataType, Moment, Value, number::to_plain};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::Encoder;
use crate::testing::{batch, config, context, number, table};

/// A column with one cell, and what that must read as in the `debezium` format.
type Case = (DataType, ColumnData, Avro);

fn case(data_type: DataType, value: Value<'_>, expected: Avro) -> Case {
    let mut column = ColumnData::new(&data_type);
    column.push_value(value);
    (data_type, column, Avro::Union(1, Box::new(expected)))
}

fn numeric(precision: u8, scale: i16, unscaled: i128, expected: Avro) -> Case {
    let text = to_plain(&format!("{unscaled}e{}", -scale)).unwrap();
    case(DataType::Number { precision: Some(precision), scale: Some(scale) }, Value::Number(&text), expected)
}

fn any_case() -> impl Strategy<Value = Case> {
    let widest = 10_i128.pow(38) - 1;
    let value = prop_oneof![
        (-999_999_999..=999_999_999).prop_map(|it: i32| numeric(9, 0, it.into(), Avro::Int(it))),
        (-10_i64.pow(15)..10_i64.pow(15)).prop_map(|it| numeric(16, -2, it.into(), Avro::Long(it * 100))),
        (-widest..=widest, 0..126_u32, 0..=38_i16).prop_map(|(wide, shift, scale)| {
            let bytes = BigInt::from(wide >> shift).to_signed_bytes_be();
            numeric(38, scale, wide >> shift, Avro::Decimal(Decimal::new(bytes).unwrap()))
        }),
        ".*".prop_map(|it| case(DataType::TEXT, Value::Text(&it), Avro::String(it.clone()))),
        any::<Vec<u8>>().prop_map(|it| case(
            DataType::Raw { length: None },
            Value::Bytes(&it),
            Avro::Bytes(it.clone())
        )),
        any::<f32>().prop_map(|it| case(DataType::BinaryFloat, Value::Float(it.into()), Avro::Float(it))),
        any::<f64>().prop_map(|it| case(DataType::BinaryDouble, Value::Float(it), Avro::Double(it))),
        any::<i64>().prop_map(|it| case(DataType::Int64, Value::Int(it), Avro::Long(it))),
        any::<bool>().prop_map(|it| case(DataType::Boolean, Value::Int(it.into()), Avro::Boolean(it))),
        (any::<i64>(), 0..3_u32).prop_map(|(count, step)| {
            let moment = Moment::from_nanos(i128::from(count) * 1000_i128.pow(step)).unwrap();
            case(DataType::Timestamp { precision: 9 - 3 * step as u8 }, Value::Time(moment), Avro::Long(count))
        }),
    ];
    (value, 0..5).prop_map(|((data_type, mut column, expected), chance_of_null)| {
        if chance_of_null > 0 {
            return (data_type, column, expected);
        }
        column.truncate(0);
        column.push(Cell::Null);
        (data_type, column, Avro::Union(0, Box::new(Avro::Null)))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn apache_avro_reads_the_row_and_writes_the_same_bytes(cases in prop::collection::vec(any_case(), 1..12)) {
        let names: Vec<_> = (0..cases.len()).map(|index| format!("C{index}")).collect();
        let columns: Vec<_> = names.iter().zip(&cases).map(|(name, case)| (name.as_str(), case.0.clone())).collect();
        let cells: Vec<_> = [number("1")].into_iter().chain(cases.iter().map(|case| case.1.cell(0))).collect();
        let mut encoder = Encoder::new(&config(""), &context()).unwrap();
        let mut bytes = Vec::new();
        encoder.encode(&batch(&table(&columns), 9, &[(&[], &cells)]), &mut |record| {
            bytes = record.value.unwrap()[5..].to_vec();
            Ok(())
        }).unwrap();

        let schema = apache_avro::Schema::parse_str(&encoder.streams[0].value_schema.text).unwrap();
        let read = GenericDatumReader::builder(&schema).build().unwrap().read_value(&mut &bytes[..]).unwrap();
        let row = [("ID".into(), Avro::Int(1))].into_iter().chain(names.into_iter().zip(cases.into_iter().map(|it| it.2)));
        let Avro::Record(envelope) = &read else { panic!("the value is no record") };
        prop_assert_eq!(&envelope[1].1, &Avro::Union(1, Box::new(Avro::Record(row.collect()))));
        prop_assert_eq!(GenericDatumWriter::builder(&schema).build().unwrap().write_value_to_vec(read).unwrap(), bytes);
    }
}
