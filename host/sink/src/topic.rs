//! Topic names.

use orefine_model::TableName;

use crate::SinkContext;
use crate::config::{TopicTemplate, is_topic_character};

const LONGEST_NAME: usize = 249;

/// The topics that a pipeline keeps for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnTopic {
    State,
    Journal,
    PluginState,
    Schemas,
    Ops,
    DeadLetters,
    Signals,
    /// Only a pipeline that reads topics has this one.
    Offsets,
}

impl OwnTopic {
    pub(crate) const ALL: [Self; 8] = [
        Self::State,
        Self::Journal,
        Self::PluginState,
        Self::Schemas,
        Self::Ops,
        Self::DeadLetters,
        Self::Signals,
        Self::Offsets,
    ];

    pub fn name(self, pipeline: &str) -> String {
        made_legal(pipeline) + self.suffix()
    }

    /// Whether the pipeline also reads it.
    pub(crate) fn is_read_back(self) -> bool {
        !matches!(self, Self::Ops | Self::DeadLetters)
    }

    fn suffix(self) -> &'static str {
        match self {
            Self::State => ".__state",
            Self::Journal => ".__journal",
            Self::PluginState => ".__plugin-state",
            Self::Schemas => ".__schemas",
            Self::Ops => ".__ops",
            Self::DeadLetters => ".__dead-letters",
            Self::Signals => ".__signals",
            Self::Offsets => ".__offsets",
        }
    }
}

pub(crate) fn made_legal(text: &str) -> String {
    text.chars().map(|character| if is_topic_character(character) { character } else { '_' }).collect()
}

/// Why rows cannot go to a topic of this name. The files sink uses topic names as folder names, so hidden names and
/// `..` are refused too.
pub(crate) fn objection(name: &str) -> Option<&'static str> {
    if name.is_empty() || name.len() > LONGEST_NAME {
        Some("is empty or longer than 249 characters")
    } else if !name.chars().all(is_topic_character) {
        Some("has a character other than letters, digits, `.`, `_` and `-`")
    } else if name.starts_with('.') || name.starts_with("__") {
        Some("starts with `.` or `__`")
    } else if OwnTopic::ALL.iter().any(|own| name.ends_with(own.suffix())) {
        Some("is one that a pipeline keeps for itself")
    } else {
        None
    }
}

pub(crate) fn of_table(template: &TopicTemplate, context: &SinkContext, name: &TableName) -> String {
    // The values are made legal first, which removes braces. So a table named `{schema}` is not taken for a
    // placeholder.
    let filled = template
        .as_str()
        .replace("{name}", &made_legal(&context.pipeline))
        .replace("{database}", &made_legal(context.database_of(name)))
        .replace("{schema}", &made_legal(&name.owner))
        .replace("{table}", &made_legal(&name.table));
    // A capture need not name an owner or a database.
    filled.split('.').filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_text_in_its_topic() {
        let context = SinkContext { pipeline: "erp".into(), ..Default::default() };
        let topic = |owner, table| of_table(&TopicTemplate::default(), &context, &TableName::new(owner, table));
        assert_eq!(topic("HR", "PAY$2"), "erp.HR.PAY_2");
        assert_eq!(topic("", "PAY"), "erp.PAY");
        assert_eq!(topic("{table}", "../x"), "erp._table_._x");
    }

    #[test]
    fn rows_never_reach_a_topic_or_folder_that_holds_state() {
        for name in ["", "..", ".orefine", "a/b", "erp.__state", "other.__signals", "__consumer_offsets"] {
            assert!(objection(name).is_some(), "{name}");
        }
        assert_eq!(objection("erp.big-orders_2"), None);
    }
}
