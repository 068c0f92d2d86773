//! `orefine replay`: a capture's committed changes, to read or to undo.

mod grid;
mod json;
mod select;
pub(super) mod text;
mod undo;

use std::io::{self, BufWriter};
use std::path::PathBuf;

use orefine_model::{Batch, Block, Cell, Change, Column, Result, Sink, Stop, StoredState, Transaction};

pub use json::JsonLines;

use crate::config::Config;
use crate::output;
use crate::pipeline::{Controls, Pipeline};
use grid::Grid;
use select::{ChangeSelector, Selection};
use undo::UndoScript;

#[derive(clap::Args)]
pub struct Args {
    /// The capture's folder
    capture: PathBuf,
    /// Apply this config's table patterns and plugins; its source and sink are not used
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How to print the changes
    #[arg(long, value_enum, default_value_t = ReplayFormat::Json)]
    format: ReplayFormat,
    /// Print SQL that would reverse the selected changes, newest first
    #[arg(long, conflicts_with_all = ["config", "format"])]
    undo_sql: bool,
    /// Log what plugins print and panic with, although it can quote rows that they should hide
    #[arg(long, env = "OREFINE_SHOW_PLUGIN_MESSAGES")]
    show_plugin_messages: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ReplayFormat {
    /// A line of JSON for each change
    Json,
    /// Aligned columns, with changed cells marked
    Table,
}

pub fn run(args: Args) -> Result<()> {
    let config = match &args.config {
        Some(path) => Config::load(path)?.with_capture(&args.capture),
        None => Config::for_capture(&args.capture),
    };
    let controls = Controls { is_preview: true, show_guest_messages: args.show_plugin_messages, ..Controls::default() };
    let pipeline = Pipeline::open(&config, &controls)?;
    let out = BufWriter::with_capacity(64 << 10, io::stdout());
    let view: Box<dyn ChangeView> = match args.format {
        _ if args.undo_sql => Box::new(UndoScript::new(pipeline.spill.as_ref(), out)?),
        ReplayFormat::Json => Box::new(JsonLines::new(out)),
        ReplayFormat::Table => Box::new(Grid::new(out)),
    };
    let mut sink = Selected { selector: ChangeSelector::new(args.selection), view };
    let outcome = pipeline.run(&mut sink);
    let finished = sink.view.finish(outcome.is_ok()).map_err(output::failed);
    outcome.and(finished).and_then(|()| sink.selector.check_names())
}

/// A change as the line that `replay` prints, cut short after `longest` bytes.
pub fn json_line(batch: &Batch, change: &Change, longest: usize) -> String {
    let (block, transaction) = (&batch.blocks[change.block as usize], &batch.transactions[change.transaction as usize]);
    let mut line = io::Cursor::new(vec![0; longest].into_boxed_slice());
    let is_whole = JsonLines::new(&mut line).show(Shown { change, block, transaction }).is_ok();
    let text = String::from_utf8_lossy(&line.get_ref()[..line.position() as usize]);
    format!("{}{}", text.trim_end(), if is_whole { "" } else { "…" })
}

/// A change with what it refers to in its batch.
#[derive(Clone, Copy)]
struct Shown<'a> {
    change: &'a Change,
    block: &'a Block,
    transaction: &'a Transaction,
}

impl<'a> Shown<'a> {
    fn all(batch: &'a Batch) -> impl Iterator<Item = Self> {
        batch.changes.iter().map(|change| Self {
            change,
            block: &batch.blocks[change.block as usize],
            transaction: &batch.transactions[change.transaction as usize],
        })
    }

    fn cell(&self, column: usize, image: Option<u32>) -> Cell<'a> {
        image.map_or(Cell::NotInRedo, |image| self.block.columns[column].cell(image as usize))
    }

    /// Each column with its cell in one image.
    fn image(self, image: Option<u32>) -> impl Iterator<Item = (&'a Column, Cell<'a>)> {
        self.block.table.columns.iter().enumerate().map(move |(at, column)| (column, self.cell(at, image)))
    }
}

/// One way of printing changes.
trait ChangeView: Send {
    fn show(&mut self, shown: Shown<'_>) -> io::Result<()>;

    /// `is_complete` is false if a fault ended the capture early.
    fn finish(&mut self, is_complete: bool) -> io::Result<()>;
}

/// A sink that shows the selected changes and remembers nothing.
struct Selected {
    selector: ChangeSelector,
    view: Box<dyn ChangeView>,
}

impl Sink for Selected {
    fn recover(&mut self, _: &Stop) -> Result<StoredState> {
        Ok(StoredState::default())
    }

    fn deliver(&mut self, batches: &[Batch], _: &Stop) -> Result<()> {
        for batch in batches {
            let tables = batch.new_tables.iter().chain(batch.blocks.iter().map(|block| &block.table));
            tables.for_each(|table| self.selector.notice(table));
            let mut selected = Shown::all(batch).filter(|&shown| self.selector.selects(shown));
            selected.try_for_each(|shown| self.view.show(shown)).map_err(output::failed)?;
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}
