//! The flows that a plan declares, and the columns that reach an output table.

use orefine_model::Table;
use orefine_publication::{ColumnFlows, Treatment, Way, digest};

use super::{ColumnContent, Lineage, LineageStep, Trace, Traces, treated};
use crate::plan::{DeclaredForm, DeclaredTarget};

/// What each column of an output table is made from.
pub struct OutputSources {
    /// The place in the chain of the plugin that makes it.
    place: usize,
    traces: Vec<Traces>,
    recipes: Vec<String>,
}

impl<'a> Lineage<'a> {
    /// For an output table, whose own columns are traced from where it is made.
    pub fn of_output(table: &'a Table, sources: &OutputSources) -> Self {
        let mut lineage = Self::new(table);
        for (column, recipe) in table.columns.iter().zip(&sources.recipes) {
            lineage.contents.entry(column.id).or_default().recipe.clone_from(recipe);
            lineage.contents.entry(column.id).or_default().is_written = true;
        }
        for (column, traces) in lineage.traced.iter_mut().zip(&sources.traces) {
            column.is_derived = !has_clear_values(traces);
        }
        lineage
    }

    /// Adds the ways in which this table's columns leave through an output table. `flows` says how that table's own
    /// columns leave.
    pub fn absorb(&mut self, sources: &OutputSources, flows: &[ColumnFlows]) {
        for (traces, flow) in
            sources.traces.iter().zip(flows).flat_map(|(traces, it)| it.flows.iter().map(move |it| (traces, it)))
        {
            // If the copy is masked later on, it no longer counts as an early copy that undoes the hiding of the
            // original.
            let follow = |trace: &Trace| Trace {
                column: trace.column,
                form: [&trace.form[..], &flow.form[..]].concat(),
                copied_by: trace.copied_by.filter(|_| flow.form.is_empty()),
            };
            // `Way::Key` means this table's own key. A value in the output table's key counts as an ordinary field.
            let way = if flow.way == Way::Key { Way::Field } else { flow.way.clone() };
            self.exits.push((sources.place, way, traces.iter().map(follow).collect()));
        }
    }

    /// Notes what a step puts into other rows than the one that it is given.
    pub(super) fn follow_sharing(&mut self, step: &LineageStep<'_>) {
        let of_output = |(output, table): (usize, &Table)| {
            let targets = || (0..table.columns.len()).map(|column| DeclaredTarget::OutputColumn(output, column));
            OutputSources {
                place: step.place,
                traces: targets().map(|target| step.made_from(target)).collect(),
                recipes: targets().map(|target| step.recipe_of(target)).collect(),
            }
        };
        self.outputs = step.draft.declared.outputs.iter().enumerate().map(of_output).collect();
        let remembered = step.draft.feeds_state().then(|| step.made_from(DeclaredTarget::OtherRows));
        if remembered.iter().chain(self.outputs.iter().flat_map(|it| &it.traces)).any(|traces| !traces.is_empty()) {
            self.sharers.push(step.place);
        }
        self.exits.extend(remembered.map(|traces| (step.place, Way::Field, traces)));
        self.inputs.clone_from(&step.inputs);
    }

    /// What a column or field that the plan adds holds, if the plan says.
    pub(super) fn made_as_declared(&mut self, step: &LineageStep<'_>, number: usize) -> Option<ColumnContent> {
        let (target, own) = (
            DeclaredTarget::Column(number),
            step.flows(DeclaredTarget::Column(number)).map(|_| self.trace(step, number))?,
        );
        let traces = step.made_from(target);
        self.traced[own].ingredients =
            traces.iter().map(|it| (self.traced[it.column].id.clone(), it.form.clone())).collect();
        self.traced[own].is_derived = !has_clear_values(&traces);
        let mut content = ColumnContent { recipe: step.recipe_of(target), ..ColumnContent::of(own) };
        content.traces.push(traces);
        Some(content)
    }
}

/// Whether any of them is a column's values, or a part of those, with nothing masked.
fn has_clear_values(traces: &Traces) -> bool {
    traces
        .iter()
        .any(|trace| trace.form.iter().all(|step| matches!(step, Treatment::Part(_) | Treatment::Rewritten { .. })))
}

impl LineageStep<'_> {
    fn flows(&self, target: DeclaredTarget) -> Option<&[(Vec<usize>, DeclaredForm)]> {
        self.draft.declared.flows.get(&target).map(Vec::as_slice)
    }

    fn treatment(&self, form: &DeclaredForm) -> Vec<Treatment> {
        match form {
            DeclaredForm::Same => Vec::new(),
            DeclaredForm::Part(part) => vec![Treatment::Part(part.clone())],
            DeclaredForm::Pseudonym => vec![Treatment::Rewritten {
                plugin: self.plugin.own_name(),
                key: self.plugin.declares_key_recipe.then(|| digest(&[&self.plugin.key_recipe])),
            }],
            DeclaredForm::Other => vec![self.rewriting()],
        }
    }

    /// What `target` shows: what the plan declares, or else all that it reads.
    pub(super) fn made_from(&self, target: DeclaredTarget) -> Traces {
        self.flows(target).map_or_else(|| self.rewritten.clone(), |flows| self.copies_in(flows, None))
    }

    fn copies_in(&self, flows: &[(Vec<usize>, DeclaredForm)], except: Option<usize>) -> Traces {
        let copies = flows.iter().flat_map(|(sources, form)| {
            let others = sources.iter().copied().filter(|&source| Some(source) != except);
            treated(&[self.copies(others)], &self.treatment(form), None)
        });
        copies.flat_map(|traces| traces.to_vec()).collect()
    }

    /// A digest that changes whenever the same row would give `target` a different value.
    fn recipe_of(&self, target: DeclaredTarget) -> String {
        let Some(flows) = self.flows(target) else { return digest(&[&self.plugin.key_recipe, &self.inputs]) };
        let mut parts = Vec::new();
        for (sources, form) in flows {
            parts.push(match form {
                DeclaredForm::Same => "same",
                DeclaredForm::Part(part) => part.as_str(),
                DeclaredForm::Pseudonym | DeclaredForm::Other => self.plugin.key_recipe.as_str(),
            });
            parts.extend(sources.iter().map(|&source| self.before[source].recipe.as_str()));
        }
        digest(&parts)
    }

    /// What a column or field that came in holds once the plan has written it, if the plan says.
    pub(super) fn replaced_as_declared(&self, number: usize, same: &ColumnContent) -> Option<ColumnContent> {
        let flows = self.flows(DeclaredTarget::Column(number))?;
        if matches!(flows, [(sources, DeclaredForm::Same)] if *sources == [number]) {
            return Some(same.clone());
        }
        let of_itself = flows.iter().filter(|(sources, _)| sources.contains(&number));
        let mut traces: Vec<_> =
            of_itself.flat_map(|(_, form)| treated(&same.traces, &self.treatment(form), Some(self.place))).collect();
        traces.push(self.copies_in(flows, Some(number)));
        Some(ColumnContent { traces, recipe: self.recipe_of(DeclaredTarget::Column(number)), ..same.clone() })
    }

    /// Whether the plan says that `target` depends on any column. `None` if it does not say.
    pub(super) fn has_sources(&self, target: DeclaredTarget) -> Option<bool> {
        Some(self.flows(target)?.iter().any(|(sources, _)| !sources.is_empty()))
    }
}
