//! Changes as aligned columns, under a heading for each run of changes to one table.

use std::io::{self, Write};
use std::sync::Arc;

use console::{Alignment, measure_text_width, pad_str, style};
use orefine_model::{Cell, Moment, Op, Table};

use super::text::{cell_text, is_same, one_line};
use super::{ChangeView, Shown};

const CELL_WIDTH: usize = 32;
/// The heading comes again after this many rows, which also bounds what is held back for aligning.
const PAGE: usize = 50;

pub struct Grid<W> {
    out: W,
    table: Option<Arc<Table>>,
    rows: Vec<Vec<String>>,
}

impl<W: Write> Grid<W> {
    pub fn new(out: W) -> Self {
        Self { out, table: None, rows: Vec::new() }
    }

    fn print_page(&mut self) -> io::Result<()> {
        let Some(table) = self.table.take() else { return Ok(()) };
        let names =
            ["scn", "time", "xid", "user", "op"].into_iter().chain(table.columns.iter().map(|column| &*column.name));
        self.rows.insert(0, names.map(|name| style(one_line(name)).dim().to_string()).collect());
        let width = |column: usize| self.rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
        let widths: Vec<usize> = (0..self.rows[0].len()).map(width).collect();
        writeln!(self.out, "{}", style(one_line(&table.name.to_string())).bold())?;
        for row in self.rows.drain(..) {
            let cells: Vec<_> =
                row.iter().zip(&widths).map(|(cell, &width)| pad_str(cell, width, Alignment::Left, None)).collect();
            writeln!(self.out, "  {}", cells.join("  ").trim_end())?;
        }
        writeln!(self.out)
    }
}

impl<W: Write + Send> ChangeView for Grid<W> {
    fn show(&mut self, shown: Shown<'_>) -> io::Result<()> {
        let Shown { change, block, transaction } = shown;
        if self.rows.len() == PAGE || self.table.as_ref().is_some_and(|table| *table != block.table) {
            self.print_page()?;
        }
        let time = Moment::from_millis(change.time).to_wall_clock_text().filter(|_| change.time != 0);
        let mut row = vec![
            change.scn.to_string(),
            time.unwrap_or_default(),
            transaction.id.map(|id| id.xid.to_string()).unwrap_or_default(),
            one_line(transaction.user.as_deref().unwrap_or_default()),
            format!("{:?}", change.op).to_lowercase(),
        ];
        row.extend((0..block.columns.len()).map(|column| cell(shown, column)));
        self.rows.push(row);
        self.table = Some(block.table.clone());
        Ok(())
    }

    fn finish(&mut self, _: bool) -> io::Result<()> {
        self.print_page()?;
        self.out.flush()
    }
}

fn cell(shown: Shown<'_>, column: usize) -> String {
    let (before, after) = (shown.cell(column, shown.change.before), shown.cell(column, shown.change.after));
    let text = |cell| cell_text(&shown.block.table.columns[column].data_type, cell, CELL_WIDTH);
    match shown.change.op {
        Op::Truncate => String::new(),
        Op::Delete => text(before),
        Op::Update if !matches!(after, Cell::NotInRedo) && !is_same(before, after) => {
            style(format!("[{} → {}]", text(before), text(after))).yellow().to_string()
        }
        Op::Insert | Op::Read | Op::Update => text(after),
    }
}
