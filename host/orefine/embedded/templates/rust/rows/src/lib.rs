use orefine_sdk::{Column, Plan, Result, Row, RowTransform, Text, Verdict};

#[derive(serde::Deserialize)]
struct Config {
    column: String,
}
struct Lowercase(Column<Text>);

impl RowTransform for Lowercase {
    type Config = Config;

    fn plan(config: &Config, table: &mut Plan) -> Result<Self> {
        Ok(Self(table.rewrite(&config.column)?))
    }
    fn row(&mut self, row: &mut Row) -> Result<Verdict> {
        row.map(self.0, str::to_lowercase); // The before image, the after image and the key alike.
        Ok(Verdict::Keep)
    }
}
orefine_sdk::export!(rows = Lowercase);
