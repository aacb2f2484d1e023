//! Keeping the promise of `assume_disjoint`: no two streams use one element unless something else orders them.

use std::collections::BTreeMap;

use super::machine::{Identity, Lane};
use super::model::{Effect, Mode, Span};

/// For each element whose last use was through a disjoint view, the stream of that use.
#[derive(Clone, Default)]
pub struct Claims(BTreeMap<(usize, usize), (usize, Identity, Option<u32>)>);

impl Claims {
    /// Gives `part` the claims on the elements of `whole` from `start` on, which it has become.
    pub fn pass_on(&mut self, whole: Span, start: usize, part: Span) {
        for index in part.range() {
            let claim = self.0.remove(&(whole.memory, start + index));
            self.0.extend(claim.map(|it| ((part.memory, index), it)));
        }
    }

    /// The claims after `effects` on `lane`, or `None` if those would break the promise.
    /// Any other use of an element frees it, if that use is `sure` to be made.
    pub fn after(&self, effects: &[Effect], lane: &Lane, sure: bool) -> Option<Self> {
        // Only each `Stream` for the per-thread handle keeps an order across threads.
        let number = (lane.identity == Identity::PerThread).then_some(lane.number);
        let (mut claims, stream) = (self.0.clone(), (lane.device, lane.identity, number));
        for effect in effects {
            for (span, _) in effect
                .accesses()
                .filter(|it| sure && it.1 != Mode::Disjoint)
            {
                claims.retain(|(memory, index), _| {
                    *memory != span.memory || !span.range().contains(index)
                });
            }
            if let Effect::Page { page, .. } = effect {
                for index in page.range() {
                    if *claims.entry((page.memory, index)).or_insert(stream) != stream {
                        return None;
                    }
                }
            }
        }
        Some(Self(claims))
    }
}
