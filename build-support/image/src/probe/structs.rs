//! Asks the compiler for the members of structs, and decides whether it has told all of them.

use std::collections::{BTreeMap, BTreeSet};

use super::facts::{Fact, Sort};
use super::members::Definitions;
use super::names::STAND_IN;
use crate::{Kind, Member, Struct, Type};

/// The start of the file name that each name's lines are given.
pub(super) const NAME_FILE: &str = "cuda-driver-member-";

/// How many names are tried. A struct whose members are not among them is reported as hidden.
const MAX_NAMES: usize = 4096;

pub(super) struct Structs<'a> {
    definitions: Definitions<'a>,
    /// The names that members may have, by number. One that does not compile is taken out.
    names: Vec<Option<&'a str>>,
    guessed: BTreeSet<&'a str>,
    /// By the struct's name.
    answers: BTreeMap<String, Answers>,
}

struct Answers {
    ty: Type,
    sort: Sort,
    has_bit_field: bool,
    /// Whether another struct's name is written alike, as that of one in an anonymous namespace may be.
    is_ambiguous: bool,
    /// By offset and name.
    members: BTreeMap<(u64, usize), Member>,
}

impl<'a> Structs<'a> {
    pub(super) fn new(preprocessed: &'a str) -> Self {
        Self {
            definitions: Definitions::find(preprocessed),
            names: Vec::new(),
            guessed: BTreeSet::new(),
            answers: BTreeMap::new(),
        }
    }

    /// Adds the names that members may have in the structs that `spelling` mentions.
    pub(super) fn guess(&mut self, spelling: &str) {
        for name in self.definitions.members_in(spelling) {
            if self.names.len() < MAX_NAMES && self.guessed.insert(name) {
                self.names.push(Some(name));
            }
        }
    }

    /// Guesses for each struct that has been met, and tells whether that gave any new name.
    pub(super) fn guess_more(&mut self) -> bool {
        let before = self.names.len();
        for name in Vec::from_iter(self.answers.keys().cloned()) {
            self.guess(&name);
        }
        self.names.len() > before
    }

    /// False if there is no such name any more.
    pub(super) fn drop_name(&mut self, number: usize) -> bool {
        self.names.get_mut(number).and_then(Option::take).is_some()
    }

    /// The part of the probe that tries each name on a struct.
    pub(super) fn text(&self, is_for_host: bool) -> String {
        let (mut overloads, mut calls) = (String::new(), String::new());
        for (number, name) in self.names.iter().enumerate() {
            let Some(name) = name else { continue };
            let head = "template <class cuda_driver_t, bool cuda_driver_follow> __device__";
            let (function, value) = (
                format!("cuda_driver_name_{number}"),
                format!("((cuda_driver_t*)0)->{name}"),
            );
            let address = format!("decltype(&cuda_driver_t::{name})");
            // GCC fails outright on the second test if the name is a member's, and nvcc passes a bit-field in the first.
            let if_enumerator = if is_for_host {
                format!("if_temporary<decltype(({value}))>")
            } else {
                format!("if_constant<decltype({value}), cuda_driver_t::{name}>")
            };
            overloads += &format!(
                "#line 1 \"{NAME_FILE}{number}\"\n\
                 {head} typename if_member<{address}>::type {function}(addressable, decltype({value})* = 0) {{\
                   member<cuda_driver_t, cuda_driver_follow, {number}, __builtin_offsetof(cuda_driver_t, {name}), decltype({value})>(); }}\n\
                 {head} typename if_static<{address}>::type {function}(addressable) {{}}\n\
                 {head} typename {if_enumerator}::type {function}(constant) {{}}\n\
                 {head} typename if_value<decltype({value})>::type {function}(value) {{\
                   fact<BIT_FIELD, 0, 0, list<typename describe<cuda_driver_t>::type> >(); }}\n\
                 {head} typename if_value<decltype({value})>::type {function}_of(subject<cuda_driver_t, cuda_driver_follow>*) {{\
                   {function}<cuda_driver_t, cuda_driver_follow>(addressable()); }}\n\
                 inline __device__ void {function}_of(void*) {{}}\n"
            );
            calls += &format!("{function}_of((subject<T, Follow>*)0);\n");
        }
        format!(
            "namespace cuda_driver_probe {{\n{overloads}#line 1 \"cuda-driver-members\"\n\
             template <class T, bool Follow> __device__ void members() {{\n{calls}}}\n}}\n"
        )
    }

    /// Takes the answers of one run of the compiler.
    pub(super) fn learn(&mut self, facts: Vec<Fact>) {
        let (structs, members): (Vec<_>, _) = facts
            .into_iter()
            .partition(|it| matches!(it, Fact::Struct(..)));
        // A struct is reported once in a run, however often it is met.
        let mut met = BTreeSet::new();
        for fact in structs.into_iter().chain(members) {
            match fact {
                // `__half` is a struct too.
                Fact::Struct(ty, sort) if ty.kind == Kind::Struct => {
                    let is_ambiguous = !met.insert(ty.spelling.clone());
                    let answers = self.answers.entry(ty.spelling.clone()).or_insert(Answers {
                        ty,
                        sort,
                        has_bit_field: false,
                        is_ambiguous,
                        members: BTreeMap::new(),
                    });
                    answers.is_ambiguous |= is_ambiguous;
                }
                Fact::Member {
                    of,
                    name,
                    offset,
                    ty,
                } => {
                    let text = self.names.get(name).copied().flatten().unwrap_or_default();
                    if let Some(of) = self.answers.get_mut(&of.spelling) {
                        of.members.insert(
                            (offset, name),
                            Member {
                                name: text.into(),
                                offset,
                                ty,
                            },
                        );
                    }
                }
                Fact::BitField { of } => self
                    .answers
                    .get_mut(&of.spelling)
                    .into_iter()
                    .for_each(|it| it.has_bit_field = true),
                _ => {}
            }
        }
    }

    /// `local_types` are those that the probe could not name.
    pub(super) fn finish(self, local_types: BTreeSet<String>) -> Vec<Struct> {
        let hidden = |name, reason: &str| Struct {
            name,
            members: Vec::new(),
            hidden: Some(reason.to_owned()),
        };
        let local = (local_types.into_iter())
            .filter(|name| !self.answers.contains_key(name))
            .map(|name| hidden(name, "is local to a function"));
        let named = (self.answers.iter()).filter(|(name, _)| !name.starts_with(STAND_IN));
        let named = named.map(|(name, answers)| {
            match answers.why_hidden(self.definitions.is_all_public(name)) {
                Some(reason) => hidden(name.clone(), reason),
                None => Struct {
                    name: name.clone(),
                    members: answers.members.values().cloned().collect(),
                    hidden: None,
                },
            }
        });
        named.chain(local).collect()
    }
}

impl Answers {
    /// `is_all_public` is what the text of its definition shows.
    fn why_hidden(&self, is_all_public: bool) -> Option<&'static str> {
        const UNLISTED: &str = "has members that are private, or that C++ cannot list";
        match self.sort {
            _ if self.is_ambiguous => return Some("shares its name with another type"),
            Sort::Union => return Some("is a union"),
            _ if self.has_bit_field => return Some("has a bit-field or a reference"),
            Sort::Empty => return None,
            Sort::Standard | Sort::Aggregate | Sort::Opaque => {}
        }
        // The least gap before something of this alignment that is no padding.
        let least_hole = |align: u64| match self.sort {
            // `alignas` on a member can pad up to the struct's alignment. A base's private members look the same.
            Sort::Standard => self.ty.align,
            Sort::Opaque if !is_all_public => 1,
            _ => align.max(1),
        };
        let mut end = 0;
        for Member { offset, ty, .. } in self.members.values() {
            if offset.saturating_sub(end) >= least_hole(ty.align) {
                return Some(UNLISTED);
            }
            end = end.max(offset + ty.size);
        }
        let tail = self.ty.size.saturating_sub(end);
        (end == 0 || tail >= least_hole(self.ty.align)).then_some(UNLISTED)
    }
}
