//! What all rows share: the device, the libraries, and random data.

use std::cell::{OnceCell, RefCell};

use anyhow::{Result, ensure};
use cuda_driver::Context;

use crate::libraries::{Bare, Cudarc, Ours};

/// The size of the largest transfer.
pub const fn largest(check: bool) -> usize {
    if check { 16 << 20 } else { 1 << 30 }
}

pub struct Rig {
    /// Whether results are only verified, at sizes that the simulator can manage.
    pub check: bool,
    pub context: Context,
    pub ours: Ours,
    pub bare: Bare,
    /// With tracking on and off. cudarc finds the driver by itself, and so cannot use the simulator.
    pub cudarc: Option<[Cudarc; 2]>,
    /// Host memory that downloads write to.
    pub landing: RefCell<Vec<u32>>,
    random: OnceCell<Vec<u32>>,
}

impl Rig {
    pub fn new(check: bool) -> Result<Self> {
        let context = Context::primary(0)?;
        let name = context.device().name()?;
        let is_simulated = name.starts_with("Simulated");
        ensure!(
            check || !is_simulated,
            "`{name}` is the simulator, whose times mean nothing; run on a GPU, or pass --check to verify results only"
        );
        ensure!(
            check || !cfg!(debug_assertions),
            "this is a debug build, whose times mean nothing; use `cargo xtask bench`"
        );
        Ok(Self {
            check,
            ours: Ours::new(&context)?,
            bare: Bare::new(&context)?,
            cudarc: match is_simulated {
                true => None,
                false => Some([Cudarc::new(true)?, Cudarc::new(false)?]),
            },
            context,
            landing: RefCell::default(),
            random: OnceCell::new(),
        })
    }

    /// `len` random words, the same at each call.
    pub fn random(&self, len: usize) -> &[u32] {
        let generate = || {
            let mut words = vec![0; largest(self.check) / size_of::<u32>()];
            fastrand::Rng::with_seed(1).fill(cuda_driver::bytemuck::cast_slice_mut(&mut words));
            words
        };
        &self.random.get_or_init(generate)[..len]
    }

    /// `full`, or `small` if results are only verified.
    pub fn scale(&self, full: usize, small: usize) -> usize {
        if self.check { small } else { full }
    }
}
