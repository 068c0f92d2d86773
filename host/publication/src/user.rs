//! The name of the database user who made a change. It belongs to a transaction, so it is hidden for all tables or none.

use orefine_model::{Error, Event, Namespace, Result, StoredState};
use serde::{Deserialize, Serialize};

use crate::{Publication, codes};

pub(crate) const STATE: Namespace = Namespace::small("publication/user");

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct UserName {
    is_hidden: bool,
    /// How often it has been revealed, so that an old acknowledgement accepts nothing new.
    disclosures: u32,
}

impl UserName {
    pub fn read(state: &StoredState) -> Result<Self> {
        Ok(STATE.read(state)?.unwrap_or_default())
    }
}

impl Publication {
    /// Settles whether a config hides the user's name.
    pub fn settle_user(&mut self, is_hidden: bool) -> Result<()> {
        if is_hidden == self.user.is_hidden {
            return Ok(());
        }
        if !is_hidden {
            let cause = "the database user's name was hidden, and would leave in the clear";
            let text = format!("reveal:user:{}", self.user.disclosures + 1);
            if !self.consent.accepts(&text) {
                let line = self.consent.line_with(&[text]);
                return Err(Error::new(codes::WOULD_REVEAL, cause).with_remedy(format!(
                    "restore the policy; or, to publish it, put this at the top of the config:\n          {line}"
                )));
            }
            self.user.disclosures += 1;
            self.events.push(Event::new("publication", None, cause));
        }
        self.user.is_hidden = is_hidden;
        self.unsent.push(STATE.record(&self.user));
        Ok(())
    }
}
