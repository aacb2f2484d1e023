//! What is still to be asked of the compiler, from one run of a probe to the next.

use std::collections::{BTreeSet, VecDeque};

use super::facts::{self, Fact};
use super::structs::{NAME_FILE, Structs};
use crate::{Error, Result, Type};

/// The start of the file name that each item's lines are given.
pub(super) const ITEM_FILE: &str = "cuda-driver-item-";

pub(super) struct Questions<'a> {
    pub(super) items: Vec<Item>,
    pub(super) structs: Structs<'a>,
    /// Whether another run would tell nothing new.
    pub(super) is_done: bool,
}

pub(super) struct Item {
    /// The ways to name it that are still to be tried.
    pub(super) guesses: VecDeque<String>,
    /// Whether the first of those has been found right.
    is_settled: bool,
}

impl<'a> Questions<'a> {
    pub(super) fn new(guesses: Vec<VecDeque<String>>, structs: Structs<'a>) -> Self {
        let is_done = guesses.iter().all(VecDeque::is_empty);
        let items = guesses.into_iter().map(|guesses| Item {
            guesses,
            is_settled: false,
        });
        Self {
            items: items.collect(),
            structs,
            is_done,
        }
    }

    /// Moves on from each guess that the compiler's messages blame, and fails if they blame none.
    pub(super) fn recover_from(&mut self, messages: &str) -> Result<()> {
        // An error also mentions the lines that led to it, which are only blamed if it is on none of ours.
        let has_moved = [&error_lines(messages), messages]
            .into_iter()
            .any(|messages| {
                blamed(messages, NAME_FILE)
                    .into_iter()
                    .filter(|&name| self.structs.drop_name(name))
                    .count()
                    > 0
                    || (blamed(messages, ITEM_FILE).into_iter())
                        .filter_map(|item| self.items.get_mut(item)?.guesses.pop_front())
                        .count()
                        > 0
            });
        if has_moved {
            return Ok(());
        }
        Err(Error::new(messages).context("it compiles, but reading its signatures failed"))
    }

    /// Offers `accept` each item's number, guess and types, in the order of the items. Those that it takes are settled,
    /// and the others move on.
    pub(super) fn learn<'s>(
        &mut self,
        symbols: impl Iterator<Item = &'s str>,
        mut accept: impl FnMut(usize, &str, Vec<Type>) -> Option<()>,
    ) {
        let (mut answers, mut about_structs) = (Vec::new(), Vec::new());
        for fact in symbols.filter_map(facts::read) {
            match fact {
                Fact::Item(item, types) => answers.push((item, types)),
                other => about_structs.push(other),
            }
        }
        answers.sort_by_key(|(item, _)| *item);
        for (number, types) in answers {
            if let Some(item) = self.items.get_mut(number)
                && let Some(guess) = item.guesses.front()
            {
                item.is_settled |= accept(number, guess, types).is_some();
            }
        }
        let mut is_done = true;
        for item in self.items.iter_mut().filter(|item| !item.is_settled) {
            item.guesses.pop_front();
            is_done &= item.guesses.is_empty();
        }
        self.structs.learn(about_structs);
        self.is_done = !self.structs.guess_more() && is_done;
    }
}

pub(super) fn error_lines(messages: &str) -> String {
    Vec::from_iter(messages.lines().filter(|line| line.contains("error"))).join("\n")
}

/// The numbers that follow `file` in a compiler's messages.
pub(super) fn blamed(messages: &str, file: &str) -> BTreeSet<usize> {
    let number = |rest: &str| {
        rest.split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    messages.split(file).skip(1).filter_map(number).collect()
}
