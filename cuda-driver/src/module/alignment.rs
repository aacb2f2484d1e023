//! The alignment that a kernel needs of the addresses among its arguments.

use std::sync::Arc;

use cuda_driver_image::Behaviour;

use crate::error::{Error, Result};

/// What every allocation is aligned to, and so the most that can be asked.
pub(super) const MOST: usize = 256;

#[derive(Clone, Default)]
pub(crate) struct Alignments {
    /// The low bits that any rule cares about.
    mask: u64,
    rules: Arc<[Rule]>,
}

#[derive(Clone, Copy)]
struct Rule {
    param: usize,
    /// Where the address is in the parameter.
    offset: usize,
    bytes: usize,
}

impl Alignments {
    /// What the kernel's widest accesses need.
    pub(super) fn of(behaviour: Option<&Behaviour>) -> Self {
        let pointers = behaviour.iter().flat_map(|it| &it.pointers);
        Self::new(pointers.filter_map(|it| {
            Some(Rule {
                param: it.param,
                offset: it.offset.filter(|offset| offset.is_multiple_of(8))? as usize,
                bytes: it.align as usize,
            })
        }))
    }

    fn new(rules: impl Iterator<Item = Rule>) -> Self {
        let rules: Arc<[_]> = rules.filter(|rule| rule.bytes > 1).collect();
        let mask = rules
            .iter()
            .fold(0, |mask, rule| mask | (rule.bytes as u64 - 1));
        Self { mask, rules }
    }

    /// The same, and each address at a parameter and offset is also aligned to at least that many bytes.
    pub(super) fn and(&self, more: impl Iterator<Item = (usize, usize, usize)>) -> Self {
        let more = more.map(|(param, offset, bytes)| Rule {
            param,
            offset,
            bytes,
        });
        Self::new(self.rules.iter().copied().chain(more))
    }

    /// The same, but for one address. `bytes` is a power of two.
    pub(super) fn with(&self, param: usize, offset: usize, bytes: usize) -> Self {
        let others = self
            .rules
            .iter()
            .filter(|rule| (rule.param, rule.offset) != (param, offset));
        Self::new(others.copied().chain([Rule {
            param,
            offset,
            bytes,
        }]))
    }

    /// The greatest alignment that any address needs.
    pub(crate) fn most(&self) -> u64 {
        self.mask + 1
    }

    /// Whether addresses that have at most these bits set are sure to pass.
    #[inline(always)]
    pub(crate) fn allows_all(&self, address_bits: u64) -> bool {
        address_bits & self.mask == 0
    }

    /// `address` gives what is at an offset in a parameter, and `name` how a message refers to that place.
    pub(crate) fn check(
        &self,
        address: impl Fn(usize, usize) -> Option<u64>,
        name: impl Fn(usize, usize) -> (String, &'static str),
    ) -> Result<()> {
        for &Rule {
            param,
            offset,
            bytes,
        } in &*self.rules
        {
            if let Some(past @ 1..) = address(param, offset).map(|address| address % bytes as u64) {
                let (name, way_out) = name(param, offset);
                return Err(Error::invalid(format!(
                    "{name} starts {past} bytes past a multiple of {bytes}, but the kernel needs it aligned to {bytes}; \
                     pass a view that starts at such an address, or if the kernel copes with less, say so with {way_out}"
                )));
            }
        }
        Ok(())
    }
}
