//! Rewrites the columns of `lobs` in upper case, and makes records of those of `lob_records`.

use crate::orefine::plugin::content::{Lob, LobWriter};
use crate::orefine::plugin::lob_host::{LobPlan, LobValue};
use crate::orefine::plugin::schema::Table;
use crate::orefine::plugin::types::{DataType, Failure};
use crate::{Puppet, selected, setting, text_cells, texts};

impl crate::exports::orefine::plugin::lobs::Guest for Puppet {
    fn plan(_: u32, table: Table, plan: LobPlan) -> Result<(), Failure> {
        for column in selected(&table, "lobs") {
            plan.rewrite(column, &DataType::Clob);
        }
        for column in selected(&table, "lob_records") {
            plan.read(0);
            plan.add_field(column, "about", &DataType::Text, false);
            plan.add_field(column, "content", &DataType::Clob, true);
        }
        Ok(())
    }

    fn transform(_: u32, _: u32, value: LobValue) -> Result<(), Failure> {
        let content = value.content();
        match &content.read(0, 16)[..] {
            b"unsettled" => {}
            b"keep" => value.keep(),
            b"null" => value.set_null(),
            b"fail" => return Err(Failure::Failed("told to".into())),
            b"bad text" => value.set_lob(&rewrite(&content, |_| vec![0xc3])),
            b"no about" => value.set_field_lob(1, &content),
            b"endless" => {
                let writer = LobWriter::new();
                loop {
                    writer.write(&[0; 1 << 16]);
                }
            }
            _ if setting("lobs").is_string() => value.set_lob(&rewrite(&content, <[u8]>::to_ascii_uppercase)),
            _ => {
                let side = if value.is_before() { "before" } else { "after" };
                let (key, size, hash) = (&texts(&value.cell(0))[0], content.size(), content.sha256()[0]);
                value.set_field(0, &text_cells(vec![0], &[format!("{key} {side} {size} {hash:02x}")]));
                value.set_field_lob(1, &content);
            }
        }
        Ok(())
    }
}

fn rewrite(content: &Lob, change: impl Fn(&[u8]) -> Vec<u8>) -> Lob {
    let writer = LobWriter::new();
    let mut offset = 0;
    while let piece @ [_, ..] = &content.read(offset, u32::MAX)[..] {
        writer.write(&change(piece));
        offset += piece.len() as u64;
    }
    writer.finish()
}
