//! The terms of each item's goal: the item's own, the command line's, and what is left of the run's budget.

use lookout_check::script;
use lookout_core::{Capabilities, Money, Options, Spec, Tokens, text};
use lookout_protocol::{Error, Result, client, run::Item, view::GoalView};

const MAX_QUOTED_BYTES: usize = 80;

/// The options of a run. For a backlog, they have no text.
pub(super) struct RunTerms {
    pub options: Options,
    pub is_backlog: bool,
}

impl RunTerms {
    /// `earlier` are the run's other goals, and `background` tells of those that were met.
    pub(super) fn for_item(&self, item: &Item, earlier: &[GoalView], background: Option<String>) -> Options {
        let mut options = self.options.clone();
        let (tokens, cost) = spent(earlier);
        options.max_tokens = options.max_tokens.map(|most| most - tokens);
        options.max_cost = options.max_cost.map(|most| most - cost);
        if !self.is_backlog {
            return options;
        }
        // A check that every item shares cannot show that this one is done.
        let gates: Vec<String> =
            [options.checks.take(), options.gates.take()].into_iter().flatten().flatten().collect();
        let criteria: Vec<String> = [item.criteria.clone(), options.criteria.take()].into_iter().flatten().collect();
        Options {
            text: Some(format!("{}\n{}", item.title, item.details)),
            checks: Some(item.checks.clone()),
            gates: Some(gates),
            criteria: Some(criteria.join("\n")),
            background,
            ..options
        }
    }

    /// The flag of a budget for the whole run that leaves nothing for another item.
    pub(super) fn spent_budget(&self, goals: &[GoalView]) -> Option<&'static str> {
        let (tokens, cost) = spent(goals);
        let quota = goals.iter().max_by_key(|goal| goal.id).and_then(|goal| goal.quota_percent);
        let options = &self.options;
        if options.max_tokens.is_some_and(|most| tokens >= most) {
            Some("--max-tokens")
        } else if options.max_cost.is_some_and(|most| cost >= most) {
            Some("--max-cost")
        } else if options.until.is_some_and(|until| until <= lookout_hosts::now()) {
            Some("--until")
        } else if options.max_quota.zip(quota).is_some_and(|(most, used)| used >= most) {
            Some("--max-quota")
        } else {
            None
        }
    }

    pub(super) fn commands(&self) -> Vec<String> {
        Spec::default().with(&self.options).commands().cloned().collect()
    }

    /// Refuses a limit that could never be kept.
    pub(super) fn validate_limits(&self, host: &str, can: Capabilities) -> Result<()> {
        can.require_measurable(host, &Spec::default().with(&self.options).limits)?;
        self.options.require_time_left(lookout_hosts::now()).map_err(|refusal| Error::Usage(refusal.to_string()))
    }

    /// Refuses what the service would refuse, before anything has been changed.
    pub(super) fn validate<'a>(&self, items: impl Iterator<Item = &'a Item>) -> Result<()> {
        let (variables, mut seen) = (client::whole_environment(), std::collections::BTreeSet::new());
        for item in items {
            let of_item = |why: String| match self.is_backlog {
                true => Error::Usage(format!("the item `{}`: {why}", text::one_line(&item.title, MAX_QUOTED_BYTES))),
                false => Error::Usage(why),
            };
            let spec = Spec::default().with(&self.for_item(item, &[], None));
            spec.validate().map_err(|refusal| of_item(refusal.to_string()))?;
            for command in spec.commands().filter(|command| seen.insert((*command).clone())) {
                if let Some(error) = script::syntax_error(command, &variables, None) {
                    let command = text::one_line(command, MAX_QUOTED_BYTES);
                    return Err(of_item(format!("`{command}` has a syntax error ({error}); try it in a shell")));
                }
            }
        }
        Ok(())
    }
}

fn spent(goals: &[GoalView]) -> (Tokens, Money) {
    let tokens = goals.iter().fold(Tokens(0), |sum, goal| sum + goal.tokens);
    (tokens, Money::from_dollars(goals.iter().filter_map(|goal| goal.cost_usd).sum()))
}
