//! Sequences and triggers, from their text. A trigger's body is a series of inserts, each under a condition.

use super::{after, items, split_at, table, unknown};
use crate::model::{Condition, Database, GuardedInsert, Op, Operand};
use crate::server::sql::Token::{self, Number, Symbol, Word};
use crate::server::{Outcome, fail};

pub(super) fn create_sequence(database: &mut Database, container: u32, tokens: &[Token]) -> Outcome<()> {
    let [Word(owner), Symbol("."), Word(name), options @ ..] = tokens else { return unknown() };
    let Some([Number(cache), ..]) = after(options, "CACHE") else { return unknown() };
    if sequence(database, container, &tokens[..3]).is_ok() {
        return fail(955, "name is already used by an existing object");
    }
    database.create_sequence(container, owner, name, cache.parse().or_else(|_| unknown())?);
    Ok(())
}

pub(super) fn sequence(database: &Database, container: u32, tokens: &[Token]) -> Outcome<u32> {
    let [Word(owner), Symbol("."), Word(name)] = tokens else { return unknown() };
    let found = database.sequences.iter().find(|it| (it.container, &it.owner, &it.name) == (container, owner, name));
    found.map_or_else(|| fail(2289, "sequence does not exist"), |sequence| Ok(sequence.object))
}

/// The index of the trigger that the tokens begin with, and the rest.
pub(super) fn trigger<'t>(database: &Database, tokens: &'t [Token]) -> Outcome<(usize, &'t [Token])> {
    let [Word(owner), Symbol("."), Word(name), rest @ ..] = tokens else { return unknown() };
    let is_it = |it: &crate::model::Trigger| it.name == *name && database.layout(it.table).owner == *owner;
    database.triggers.iter().position(is_it).map_or_else(|| fail(4080, "trigger does not exist"), |at| Ok((at, rest)))
}

pub(super) fn create_trigger(database: &mut Database, container: u32, tokens: &[Token], sql: &str) -> Outcome<()> {
    let [Word(_), Symbol("."), Word(name), rest @ ..] = tokens else { return unknown() };
    if trigger(database, tokens).is_ok() {
        return fail(4081, "trigger already exists");
    }
    let Some(rest) = after(rest, "AFTER INSERT OR UPDATE OR DELETE ON") else { return unknown() };
    let (watched, rest) = table(database, rest)?;
    let (Some(mut body), Some((_, text))) = (after(rest, "FOR EACH ROW BEGIN"), sql.split_once(" FOR EACH ROW "))
    else {
        return unknown();
    };
    let (parser, mut inserts) = (Parser { database, container }, vec![]);
    while let Some(rest) = after(body, "IF") {
        let (condition, rest) = split_at(rest, "THEN")?;
        let (statement, rest) = split_at(rest, "END")?;
        let (Some(statement), Some([Symbol(";"), rest @ ..])) = (after(statement, "INSERT INTO"), after(rest, "IF"))
        else {
            return unknown();
        };
        inserts.push(parser.insert(parser.condition(condition)?, statement)?);
        body = rest;
    }
    if after(body, "END") != Some(&[Symbol(";")]) {
        return unknown();
    }
    database.create_trigger(name, watched, text, inserts);
    Ok(())
}

struct Parser<'a> {
    database: &'a Database,
    container: u32,
}

impl Parser<'_> {
    fn insert(&self, condition: Condition, tokens: &[Token]) -> Outcome<GuardedInsert> {
        let (table, rest) = table(self.database, tokens)?;
        let ([Symbol("("), names @ .., Symbol(")")], [Symbol("("), values @ .., Symbol(")"), Symbol(";")]) =
            split_at(rest, "VALUES")?
        else {
            return unknown();
        };
        let layout = self.database.layout(table);
        if !items(names).eq(layout.columns.iter().map(|column| vec![Word(column.name.clone())])) {
            return fail(904, "invalid identifier");
        }
        Ok(GuardedInsert {
            condition,
            table,
            values: items(values).map(|it| self.operand(it)).collect::<Outcome<_>>()?,
        })
    }

    fn condition(&self, tokens: &[Token]) -> Outcome<Condition> {
        for (word, join) in [("OR", Condition::Any as fn(_) -> _), ("AND", Condition::All)] {
            let parts: Vec<_> = super::split_outside_brackets(tokens, Word(word.into())).collect();
            if parts.len() > 1 {
                return parts.into_iter().map(|part| self.condition(part)).collect::<Outcome<_>>().map(join);
            }
        }
        Ok(match tokens {
            [Symbol("("), inner @ .., Symbol(")")] => self.condition(inner)?,
            [not, rest @ ..] if not.is("NOT") => Condition::Not(self.condition(rest)?.into()),
            [word] if word.is("INSERTING") => Condition::Doing(Op::Insert),
            [word] if word.is("UPDATING") => Condition::Doing(Op::Update),
            [word] if word.is("DELETING") => Condition::Doing(Op::Delete),
            [operand @ .., is, null] if is.is("IS") && null.is("NULL") => Condition::IsNull(self.operand(operand)?),
            _ => match tokens.split(|token| *token == Symbol("<>")).collect::<Vec<_>>()[..] {
                [left, right] => Condition::Differ(self.operand(left)?, self.operand(right)?),
                _ => return unknown(),
            },
        })
    }

    fn operand(&self, tokens: &[Token]) -> Outcome<Operand> {
        match tokens {
            [function, Symbol("("), inner @ .., Symbol(")")] if function.is("ROWIDTOCHAR") => self.operand(inner),
            [row, Symbol("."), Word(name)] if row.is(":NEW") || row.is(":OLD") => {
                Ok(Operand::Field { is_new: row.is(":NEW"), name: name.clone() })
            }
            [name @ .., Symbol("."), next] if next.is("NEXTVAL") => {
                sequence(self.database, self.container, name).map(Operand::Next)
            }
            _ => unknown(),
        }
    }
}
