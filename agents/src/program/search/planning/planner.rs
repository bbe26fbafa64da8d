//! Hands out the next input, and takes in what its run has shown.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use vali_exec::Invocation;
use vali_runtime_shim::observations::Observation;

use super::agenda::Agenda;
use super::grid::ProcessGrid;
use super::knowledge::{Knowledge, Promising};
use super::mutator::{Mutator, NearMiss};
use super::plan::{Aim, Feedback, Parent, Plan, Planned, Purpose, RunResult};
use super::time_share::TimeShare;
use super::values::CostBounds;
use crate::program::search::inputs::{Edit, Field, InputSpace, Key, Number, Setting, Source};
use crate::program::search::vocabulary::{
    Lexicon, MARKERS, Mentions, SourceLiterals, example_commands, files_like, read_deck, sample_decks,
};

/// How often the planner tries to make an input that has not been run, before it says that it has none.
const MAX_ATTEMPTS: usize = 400;
/// A base that takes longer than this is worth making smaller.
const SHORT_RUN: Duration = Duration::from_millis(150);
/// An input is slow if it takes this many times as long as the base.
const SLOWDOWN: u32 = 8;
/// A file that no argument names is searched only up to this size. A larger one is a table of data.
const MAX_UNNAMED_DECK_BYTES: usize = 16 << 10;
/// How many input files are searched.
const MAX_DECKS: usize = 12;
const MAX_GRID_DIMENSIONS: usize = 4;
/// How many accepted lists of values a term remembers.
const MAX_ACCEPTED: usize = 8;

pub struct PlannerSetup {
    pub space: InputSpace,
    pub literals: SourceLiterals,
    /// The texts of the READMEs and scripts around the program.
    pub documents: Vec<String>,
    /// The other invocations of the program that the user has recorded.
    pub recorded: Vec<Invocation>,
    pub program_name: String,
    /// The working folder.
    pub folder: PathBuf,
    /// The folder for the cases, whose files are no samples.
    pub out: PathBuf,
    pub seed: u64,
    /// Whether plans may depend on measured times.
    pub uses_times: bool,
}

pub struct Planner {
    knowledge: Knowledge,
    agenda: Agenda,
    mutator: Mutator,
    /// Every invocation that has been run or handed out.
    known: HashSet<Invocation>,
    /// Those of them that were planned as forms of the user's invocation.
    known_forms: HashSet<Invocation>,
    /// The settings of the example commands in the documents.
    examples: Vec<Vec<Setting>>,
    recorded: Vec<Invocation>,
    folder: PathBuf,
    out: PathBuf,
    /// The user's invocation, in the first form that has passed.
    reference: Option<Rc<Parent>>,
    /// The rank counts at which the user's invocation has been refused.
    refused_ranks: BTreeSet<u32>,
    /// How much uncovered code each term seems to govern.
    stakes: HashMap<Key, f64>,
    /// The decks that have been looked at, whether or not they are searched.
    seen_files: HashSet<String>,
    /// The terms whose values are known to name files.
    file_terms: HashSet<Key>,
    /// The values that have been tried as parts of a process grid with fewer ranks, and are none.
    not_in_grid: Vec<Field>,
    /// The rank counts at which some form of the user's invocation has passed, each with the time of the fastest.
    passing_ranks: BTreeMap<u32, Duration>,
    /// Limits the inputs that are expected to take far longer than the base.
    slow_inputs: TimeShare,
}

/// A path without its leading `./`.
fn plain_path(path: &str) -> String {
    let parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
    parts.collect::<PathBuf>().to_string_lossy().into()
}

impl Planner {
    pub fn new(setup: PlannerSetup) -> Planner {
        let invocation = setup.space.start.clone();
        let examples = setup.documents.iter().flat_map(|text| example_commands(text, &setup.program_name));
        Planner {
            known: HashSet::from([invocation.clone()]),
            known_forms: HashSet::from([invocation.clone()]),
            knowledge: Knowledge {
                space: setup.space,
                lexicon: Lexicon::new(setup.literals),
                records: HashMap::new(),
                bounds: CostBounds::default(),
                grid: ProcessGrid::default(),
                base: Rc::new(Parent {
                    invocation,
                    files: Vec::new(),
                    has_passed: false,
                    elapsed: Duration::ZERO,
                    probes: 0,
                }),
                promising: BTreeMap::new(),
                uses_times: setup.uses_times,
            },
            agenda: Agenda::default(),
            mutator: Mutator::new(setup.seed),
            examples: examples.collect(),
            recorded: setup.recorded,
            folder: setup.folder,
            out: setup.out,
            reference: None,
            refused_ranks: BTreeSet::new(),
            stakes: HashMap::new(),
            seen_files: HashSet::new(),
            file_terms: HashSet::new(),
            not_in_grid: Vec::new(),
            passing_ranks: BTreeMap::new(),
            slow_inputs: TimeShare::new(0.4),
        }
    }

    pub fn space(&self) -> &InputSpace {
        &self.knowledge.space
    }

    /// The user's invocation, in the first form that has passed. Cases are described by how they differ from it.
    pub fn reference(&self) -> &Invocation {
        self.reference.as_ref().map_or(&self.knowledge.space.start, |reference| &reference.invocation)
    }

    /// How long the cheapest passing form of the user's invocation takes.
    pub fn base_time(&self) -> Duration {
        self.knowledge.base.elapsed
    }

    /// How many options, keys and commands are known.
    pub fn term_count(&self) -> usize {
        self.knowledge.lexicon.terms.len() + self.knowledge.lexicon.commands.len()
    }

    /// The values whose product must be the rank count, if there are any.
    pub fn grid(&self) -> &[Field] {
        &self.knowledge.grid.fields
    }

    /// The user's invocation at a rank or thread count that it has not had, if one is planned.
    pub fn next_form_of_given(&mut self) -> Option<Planned> {
        loop {
            let plan = self.agenda.next_form_of_given()?;
            if let Some(planned) = self.carry_out(plan) {
                return Some(planned);
            }
        }
    }

    pub fn set_aims(&mut self, aims: Vec<Aim>, needs_more_iterations: bool) {
        self.mutator.set_aims(aims, &self.knowledge);
        self.mutator.needs_more_iterations = needs_more_iterations;
        self.stakes = self.mutator.stakes();
    }

    /// Whether the input at this position of the corpus is a promising one with an integer that may change.
    pub fn has_integers(&self, input: usize) -> bool {
        let settings =
            self.knowledge.promising.get(&input).map(|promising| self.knowledge.settings(&promising.parent));
        settings
            .iter()
            .flatten()
            .flat_map(|setting| &setting.values)
            .any(|value| value.parse::<i64>().is_ok())
    }

    /// Plans an input for each number of the promising input `input` that the program has compared with another.
    pub fn add_compared_numbers(&mut self, input: usize, comparisons: &[(i64, i64)]) {
        /// Smaller numbers are tried anyway.
        const SMALLEST: u64 = 17;
        let Some(parent) = self.knowledge.promising.get(&input).map(|promising| Rc::clone(&promising.parent))
        else {
            return;
        };
        let mut wanted: Vec<(i64, i64)> =
            comparisons.iter().flat_map(|&(left, right)| [(left, right), (right, left)]).collect();
        wanted.retain(|(_, other)| other.unsigned_abs() >= SMALLEST);
        for setting in self.knowledge.settings(&parent) {
            for (position, value) in setting.values.iter().enumerate() {
                let others =
                    wanted.iter().filter(|(given, _)| Number::parse(value) == Some(Number::Integer(*given)));
                for other in others.take(8).flat_map(|(_, other)| [*other, other.saturating_add(1)]) {
                    let edit = setting.with_value(position, other.to_string());
                    self.agenda.add_choice(Plan::on(&parent, vec![edit], Purpose::Other));
                }
            }
        }
    }

    /// Describes an input that came from elsewhere as a plan, so that [`Planner::learn`] can take its run.
    pub fn adopt(&mut self, invocation: &Invocation, purpose: Purpose) -> Planned {
        self.known.insert(invocation.clone());
        let parent = Rc::clone(&self.knowledge.base);
        let edits = self.knowledge.space.differences(&parent.invocation, invocation);
        Planned { invocation: invocation.clone(), usual_time: parent.elapsed, parent, edits, purpose }
    }

    /// An input that has not been run, or `None` if none was found.
    pub fn next(&mut self) -> Option<Planned> {
        let mut failed_attempts = 0;
        while failed_attempts < MAX_ATTEMPTS {
            let from_agenda = self.agenda.is_urgent()
                || self.mutator.random.u8(..10) < 6
                || failed_attempts > MAX_ATTEMPTS / 2;
            let stakes = &self.stakes;
            // Of the terms with the same stake, the first goes first.
            let most_at_stake = |keys: &[&Key]| {
                let stake = |index: &usize| stakes.get(keys[*index]).copied().unwrap_or(0.0);
                (0..keys.len()).rev().max_by(|a, b| stake(a).total_cmp(&stake(b))).unwrap_or(0)
            };
            let listed = if from_agenda { self.agenda.next(&self.knowledge, most_at_stake) } else { None };
            failed_attempts += usize::from(listed.is_none());
            let plan = listed.or_else(|| self.mutator.next(&mut self.knowledge));
            if let Some(planned) = plan.and_then(|plan| self.carry_out(plan)) {
                return Some(planned);
            }
        }
        None
    }

    /// Applies a plan. It is `None` if the result has been run, or is ruled out.
    fn carry_out(&mut self, Plan { parent, mut edits, purpose }: Plan) -> Option<Planned> {
        let Knowledge { space, grid, base, .. } = &self.knowledge;
        let parent = parent.unwrap_or_else(|| Rc::clone(base));
        let mut invocation = space.apply(&parent.invocation, &edits);
        // What has been learnt since the plan was made may have made it pointless.
        let is_pointless = match &purpose {
            Purpose::Speedup => base.elapsed <= SHORT_RUN,
            Purpose::Grid(fields) => {
                let is_explained = fields.iter().all(|field| grid.fields.contains(field));
                (is_explained && self.passing_ranks.contains_key(&invocation.ranks))
                    || (fields.is_empty() && !grid.fields.is_empty())
                    || fields.iter().any(|field| self.not_in_grid.contains(field))
            }
            _ => false,
        };
        if is_pointless {
            return None;
        }
        let settings = space.settings(&invocation, &parent.files);
        let wanted_ranks = grid.ranks(&settings).filter(|ranks| *ranks != invocation.ranks);
        if let Some(ranks) = wanted_ranks.filter(|_| !matches!(purpose, Purpose::Given | Purpose::Grid(_))) {
            let agreeing = match space.ranks.contains(&ranks) {
                true => vec![Edit::Ranks(ranks)],
                false => grid.rescale(&mut self.mutator.random, &settings, [invocation.ranks; 2], false),
            };
            invocation = space.apply(&invocation, &agreeing);
            edits.extend(agreeing);
        }
        let usual_time = self.usual_time(&parent, invocation.ranks);
        let is_slow = self.knowledge.uses_times
            && usual_time > SHORT_RUN + SLOWDOWN * base.elapsed
            && purpose == Purpose::Other;
        if !space.allows(&invocation) || (is_slow && !self.slow_inputs.has_room()) {
            return None;
        }
        // An existing case may be a form of the user's invocation, which must still be seen as one.
        let is_form = purpose.is_form_of_given() && self.known_forms.insert(invocation.clone());
        if !self.known.insert(invocation.clone()) && !is_form {
            return None;
        }
        self.slow_inputs.add(usual_time, is_slow);
        Some(Planned { invocation, parent, edits, purpose, usual_time })
    }

    /// How long a child of `parent` should take on this many ranks. A slow parent does not excuse its children,
    /// or runs would grow longer with each generation.
    fn usual_time(&self, parent: &Parent, ranks: u32) -> Duration {
        let base_time = self.knowledge.base.elapsed;
        let of_given = self.passing_ranks.range(..=ranks).next_back().map_or(base_time, |(_, time)| *time);
        let inherited = parent.elapsed.min(2 * of_given.max(base_time));
        if ranks > parent.invocation.ranks { inherited.max(of_given) } else { inherited }
    }

    /// Takes in the run of a planned input.
    pub fn learn(&mut self, planned: &Planned, feedback: &Feedback) {
        let files = self.decks_of(planned, feedback.observations);
        let input = Rc::new(Parent {
            invocation: planned.invocation.clone(),
            files,
            has_passed: feedback.result == RunResult::Passed,
            elapsed: feedback.elapsed,
            probes: feedback.probes,
        });
        if planned.purpose == Purpose::Given && planned.invocation == self.knowledge.space.start {
            self.begin(&input);
        }
        self.learn_about_base(planned, &input, feedback);
        self.learn_vocabulary(planned, &input, feedback);
        if planned.purpose.is_probe() {
            return;
        }
        self.record_edits(planned, feedback);
        if feedback.is_promising {
            self.add_promising(feedback.input, input, feedback.new_branches);
        } else if feedback.new_branches > 0
            && matches!(feedback.result, RunResult::Failed | RunResult::TooLong)
        {
            let mut complaint = Mentions::of(&feedback.new_conditions.join("\n"));
            for output in feedback.output {
                // Quotes in a message must not hide its words.
                let last_lines: Vec<&str> =
                    output.lines().rev().filter(|line| !line.contains("MPI_Abort")).take(3).collect();
                complaint.add(&last_lines.join("\n").replace(['"', '\''], " "));
            }
            self.mutator.add_near_miss(NearMiss {
                input,
                origin: Rc::clone(&planned.parent),
                edits: planned.edits.clone(),
                result: feedback.result,
                complaint,
                new_branches: feedback.new_branches,
                tries: 0,
            });
        }
    }

    fn add_promising(&mut self, position: usize, parent: Rc<Parent>, gain: usize) {
        // The first run of all gains thousands of branches, which says nothing about its children.
        let promising = Promising { parent, gain: gain.min(40), children: 0, rescalings: 0 };
        self.knowledge.promising.entry(position).or_insert(promising);
    }

    /// Makes an input worth changing, which another schedule has brought to cover more.
    pub fn promote(&mut self, invocation: &Invocation, feedback: &Feedback) {
        let Parent { files, .. } = &*self.knowledge.base;
        let parent = Parent {
            invocation: invocation.clone(),
            files: files.clone(),
            has_passed: true,
            elapsed: feedback.elapsed,
            probes: feedback.probes,
        };
        self.add_promising(feedback.input, Rc::new(parent), feedback.new_branches);
    }

    /// Fills the agenda, once the user's invocation has run.
    fn begin(&mut self, given: &Rc<Parent>) {
        self.knowledge.base = Rc::clone(given);
        self.agenda.add_other_counts(given, &self.knowledge.space);
        for invocation in std::mem::take(&mut self.recorded) {
            let space = &self.knowledge.space;
            for setting in space.settings(&invocation, &[]) {
                self.knowledge.lexicon.add_example(&setting);
            }
            let ranks = invocation.ranks.clamp(*space.ranks.start(), *space.ranks.end());
            let parent = Parent {
                invocation: Invocation { ranks, threads: space.start.threads, ..invocation },
                files: Vec::new(),
                ..**given
            };
            self.agenda.add_choice(Plan::on(&Rc::new(parent), Vec::new(), Purpose::FirstUse));
        }
        let settings = self.knowledge.space.settings(&given.invocation, &[]);
        for setting in &settings {
            self.knowledge.lexicon.add_example(setting);
        }
        self.agenda.add_given_settings(&settings, None, &self.knowledge.lexicon);
        self.plan_relocations(given, &settings);
        for example in std::mem::take(&mut self.examples) {
            for setting in example.iter().filter(|setting| !setting.key.is_positional()) {
                self.knowledge.lexicon.add_example(setting);
            }
            self.agenda.add_example_command(&example, &self.knowledge);
        }
    }

    /// A deck that an argument names by an absolute path can't be changed in a mirror. So this plans the user's
    /// invocation with a copy of the deck in the working folder.
    fn plan_relocations(&mut self, given: &Rc<Parent>, settings: &[Setting]) {
        for setting in settings {
            for (position, value) in
                setting.values.iter().enumerate().filter(|(_, value)| value.starts_with('/'))
            {
                let path = Path::new(value);
                let Some((contents, name)) = read_deck(path).zip(path.file_name()) else { continue };
                let name = format!("copy-of-{}", name.to_string_lossy());
                let mut invocation = self
                    .knowledge
                    .space
                    .apply(&given.invocation, [&setting.with_value(position, name.clone())]);
                invocation.files.insert(name.clone(), contents.clone());
                let copy = Rc::new(Parent { invocation, files: vec![name.clone()], ..**given });
                self.agenda.add_preparation(Plan::on(&copy, Vec::new(), Purpose::Relocation));
                self.seen_files.insert(name.clone());
                self.add_deck(&copy, &name, path, &contents);
            }
        }
    }

    /// The decks that an input's arguments name, and those that its run has opened.
    fn decks_of(&mut self, planned: &Planned, observations: &[Observation]) -> Vec<String> {
        let settings = self.knowledge.space.settings_in(&planned.invocation, &Source::Arguments);
        let named = settings.iter().flat_map(|setting| &setting.values).map(|value| (value, true));
        let opened = observations.iter().filter_map(|observation| match observation {
            Observation::Opened { path, exists: true } => Some((path, false)),
            _ => None,
        });
        let mut decks = Vec::new();
        for (path, is_named) in named.chain(opened).filter(|(path, _)| !path.starts_with('/')) {
            let plain = plain_path(path);
            let space = &mut self.knowledge.space;
            if !space.has_file(&plain)
                && !self.seen_files.contains(&plain)
                && !space.keeps(path)
                && space.file_count() < MAX_DECKS
            {
                let contents = read_deck(&self.folder.join(&plain));
                if let Some(contents) =
                    contents.filter(|contents| is_named || contents.len() <= MAX_UNNAMED_DECK_BYTES)
                {
                    space.add_file(&plain, contents);
                }
            }
            if (space.has_file(&plain) || planned.invocation.files.contains_key(&plain))
                && !decks.contains(&plain)
            {
                decks.push(plain);
            }
        }
        decks
    }

    /// Takes in the settings of a deck that `parent` reads as `path`, and those of the samples around its `original`.
    fn add_deck(&mut self, parent: &Rc<Parent>, path: &str, original: &Path, contents: &[u8]) {
        let source = Source::File(path.into());
        let settings = InputSpace::settings_of_text(contents, &source);
        // Plans for the user's own decks follow the base as it gets cheaper.
        let is_given = Rc::ptr_eq(parent, &self.knowledge.base);
        self.agenda.add_given_settings(
            &settings,
            Some(parent).filter(|_| !is_given),
            &self.knowledge.lexicon,
        );
        for setting in &settings {
            self.knowledge.lexicon.add_example(setting);
        }
        for sample in sample_decks(original, contents, &source, &self.out) {
            for setting in InputSpace::settings_of_text(&sample, &source) {
                self.knowledge.lexicon.add_example(&setting);
            }
            self.agenda.add_sample(sample, &source, parent, &self.knowledge.space);
        }
        self.agenda.add_discoveries(&mut self.knowledge, Some(parent).filter(|_| !is_given));
    }

    /// Takes in a run of the user's invocation with other ranks, a grid or smaller numbers.
    fn learn_about_base(&mut self, planned: &Planned, input: &Rc<Parent>, feedback: &Feedback) {
        let has_passed = feedback.result == RunResult::Passed;
        let base = Rc::clone(&self.knowledge.base);
        let ranks = input.invocation.ranks;
        let mut is_new_base = false;
        if has_passed && matches!(planned.purpose, Purpose::Given | Purpose::Grid(_)) {
            let fastest = self.passing_ranks.entry(ranks).or_insert(input.elapsed);
            *fastest = input.elapsed.min(*fastest);
        }
        match &planned.purpose {
            Purpose::Given if has_passed && self.reference.is_none() => {
                self.reference = Some(Rc::clone(input));
                for refused in &self.refused_ranks {
                    self.agenda.add_grids(input, *refused, &self.knowledge);
                }
                is_new_base = true;
            }
            Purpose::Given if feedback.result == RunResult::Failed => {
                let is_new = self.refused_ranks.insert(ranks);
                if let Some(reference) =
                    self.reference.as_ref().filter(|reference| is_new && reference.invocation.ranks != ranks)
                {
                    self.agenda.add_grids(reference, ranks, &self.knowledge);
                }
            }
            Purpose::Grid(fields) if has_passed => {
                for field in fields {
                    self.knowledge.grid.add(field);
                }
                is_new_base = ranks < base.invocation.ranks;
            }
            Purpose::Grid(fields) if ranks < planned.parent.invocation.ranks => {
                self.not_in_grid.extend_from_slice(fields)
            }
            Purpose::Relocation if has_passed => {
                self.reference = Some(Rc::clone(input));
                is_new_base = true;
            }
            Purpose::Speedup if has_passed => {
                let is_faster =
                    input.elapsed < planned.parent.elapsed.mul_f64(0.75) && input.elapsed < base.elapsed;
                is_new_base = is_faster && 100 * input.probes >= 95 * base.probes;
            }
            // An option that the user's invocation lacks may be a part of the grid too.
            Purpose::FirstUse if feedback.result == RunResult::Failed && !self.refused_ranks.is_empty() => {
                if let [Edit::Set { key, values, .. }] = &planned.edits[..]
                    && values.len() <= MAX_GRID_DIMENSIONS
                {
                    let is_factor = |position: &usize| {
                        values[*position].parse().is_ok_and(|factor: u32| (2..=8).contains(&factor))
                    };
                    for position in (0..values.len()).filter(is_factor) {
                        let mut values = vec!["1".to_string(); values.len()];
                        values[position] = "2".into();
                        let edits = vec![Edit::set(key, values), Edit::Ranks(2 * ranks)];
                        self.agenda.add_preparation(Plan::on(
                            &planned.parent,
                            edits,
                            Purpose::Grid(vec![(key.clone(), position)]),
                        ));
                    }
                }
            }
            _ => {}
        }
        if is_new_base {
            self.knowledge.base = Rc::clone(input);
            self.add_promising(feedback.input, Rc::clone(input), 40);
            if self.knowledge.uses_times && input.elapsed > SHORT_RUN {
                self.agenda.add_speedups(&self.knowledge);
            }
        }
    }

    fn learn_vocabulary(&mut self, planned: &Planned, input: &Rc<Parent>, feedback: &Feedback) {
        let is_start = planned.invocation == self.knowledge.space.start;
        for path in &input.files {
            let is_usable = feedback.is_promising && !planned.purpose.is_probe();
            if (is_usable || is_start) && self.seen_files.insert(path.clone()) {
                let contents = self
                    .knowledge
                    .space
                    .text(&input.invocation, &Source::File(path.clone()))
                    .unwrap_or_default()
                    .to_vec();
                self.add_deck(input, path, &self.folder.join(path), &contents);
            }
        }
        let settings = self.knowledge.settings(input);
        let edited: Vec<&Key> = planned.edits.iter().filter_map(Edit::key).collect();
        let lexicon = &mut self.knowledge.lexicon;
        lexicon.observe(feedback.observations, &settings, &edited);
        if planned.purpose == Purpose::Help {
            feedback.output.iter().for_each(|output| lexicon.add_help(output));
        }
        // A value that the program opens may name another file. In the place of a deck, there are its samples.
        let opened = feedback.observations.iter().filter_map(|observation| match observation {
            Observation::Opened { path, .. }
                if !path.starts_with('/') && !input.files.contains(&plain_path(path)) =>
            {
                Some(path)
            }
            _ => None,
        });
        for path in opened {
            let holders = settings.iter().filter(|setting| edited.is_empty() || edited == [&setting.key]);
            for Setting { key, values, .. } in holders {
                let names_deck = |example: &Vec<String>| {
                    example.iter().any(|value| self.seen_files.contains(&plain_path(value)))
                };
                let is_for_deck =
                    lexicon.terms.get(key).is_some_and(|term| term.examples.iter().any(names_deck));
                if let Some(position) = values.iter().position(|value| value == path)
                    && !is_for_deck
                    && self.file_terms.insert(key.clone())
                {
                    for other in files_like(&self.folder, path, &self.out) {
                        lexicon.add_word(key, position, &other);
                    }
                }
            }
        }
        if is_start && lexicon.terms.keys().any(|key| key.name.starts_with('-')) {
            self.agenda.add_option_probes();
        }
        // A probe is no input to build on, and the plans for the base follow it as it gets cheaper.
        let shown_by = if planned.purpose.is_probe() { &planned.parent } else { input };
        let is_base = Rc::ptr_eq(shown_by, &self.knowledge.base)
            || matches!(planned.purpose, Purpose::Given | Purpose::Help);
        self.agenda.add_discoveries(&mut self.knowledge, Some(shown_by).filter(|_| !is_base));
    }

    /// Notes for each edited term how the run went, and which numbers make a run long.
    fn record_edits(&mut self, planned: &Planned, feedback: &Feedback) {
        let knowledge = &mut self.knowledge;
        let is_slow = knowledge.uses_times
            && planned.invocation.ranks == planned.parent.invocation.ranks
            && feedback.elapsed > SHORT_RUN + 4 * planned.parent.elapsed;
        let is_too_long = is_slow || feedback.result == RunResult::TooLong;
        let old_settings = if is_too_long { knowledge.settings(&planned.parent) } else { Vec::new() };
        for edit in &planned.edits {
            if let Edit::InsertLines { source, lines, .. } = edit {
                for word in lines.iter().filter(|line| knowledge.lexicon.commands.contains(line)) {
                    knowledge.records.entry(Key::new(source, word)).or_default().count(feedback);
                }
            }
            let Some(key) = edit.key() else { continue };
            let record = knowledge.records.entry(key.clone()).or_default();
            record.count(feedback);
            let Edit::Set { values, .. } = edit else { continue };
            // What the program accepts shows how many values a term takes, where nothing else did.
            let shows_count = feedback.result == RunResult::Passed
                && planned.edits.len() == 1
                && (feedback.new_branches > 0 || !values.is_empty());
            if let Some(term) = knowledge.lexicon.terms.get_mut(key).filter(|_| shows_count) {
                term.value_count.get_or_insert(values.len());
            }
            let is_marked = values.iter().any(|value| MARKERS.contains(&value.as_str()));
            let is_worth_keeping =
                (feedback.is_promising || record.accepted.is_empty()) && !is_too_long && !is_marked;
            if feedback.result == RunResult::Passed && is_worth_keeping && !record.accepted.contains(values) {
                record.accepted.insert(0, values.clone());
                record.accepted.truncate(MAX_ACCEPTED);
            }
            if !is_too_long {
                for (position, value) in
                    values.iter().enumerate().filter(|_| feedback.result == RunResult::Passed)
                {
                    knowledge.bounds.acquit(key, position, value);
                }
                continue;
            }
            let old_values =
                old_settings.iter().find(|setting| setting.key == *key).map(|setting| &setting.values[..]);
            let number = |values: &[String], position: usize| {
                Some(Number::all_in(values.get(position)?).first()?.1.value())
            };
            let mut is_explained = false;
            for position in 0..values.len() {
                let Some(new) = number(values, position) else { continue };
                // A value that the parent lacks has a default, which may be on either side.
                let old = old_values.and_then(|old| number(old, position)).unwrap_or(if new > 1.0 {
                    1.0
                } else {
                    2.0
                });
                let is_drastic = new >= 4.0 * old || new <= old / 4.0;
                if new != old
                    && (planned.edits.len() == 1 || is_drastic)
                    && (old_values.is_some() || new != 1.0)
                {
                    knowledge.bounds.blame((key.clone(), position), old, new);
                    is_explained = true;
                }
            }
            record.overruns += u32::from(!is_explained && planned.edits.len() <= 2);
        }
    }
}
