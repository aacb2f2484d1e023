//! A flat memory to run kernels on, and the tests that use it.

mod compiled;
mod instructions;
mod parsing;
mod threads;

use super::{Launch, Memory, Program, Trap};

const HEADER: &str = ".version 8.0\n.target sm_90\n.address_size 64\n";
const ARITHMETIC: &str = include_str!("../../../kernels/arithmetic.ptx");
const SPACES: &str = include_str!("../../../kernels/spaces.ptx");
const BASE: u64 = 0x7000_0000_0000;

#[derive(Default)]
struct Flat {
    bytes: Vec<u8>,
    time: u64,
}

impl Flat {
    fn at(&mut self, address: u64, size: usize) -> Result<&mut [u8], Trap> {
        let rest = self.bytes.get_mut(address.wrapping_sub(BASE) as usize..);
        rest.and_then(|rest| rest.get_mut(..size))
            .ok_or(Trap::IllegalAddress(address))
    }
}

impl Memory for Flat {
    fn load(&mut self, address: u64, into: &mut [u8]) -> Result<(), Trap> {
        self.at(address, into.len())
            .map(|from| into.copy_from_slice(from))
    }

    fn store(&mut self, address: u64, from: &[u8]) -> Result<(), Trap> {
        self.at(address, from.len())
            .map(|into| into.copy_from_slice(from))
    }

    fn clock(&mut self) -> u64 {
        self.time += 1000;
        self.time
    }
}

/// A loaded module, and the geometry of its next launch.
struct Rig {
    program: Program,
    memory: Flat,
    variables: Vec<u64>,
    grid: [u32; 3],
    block: [u32; 3],
    cluster: [u32; 3],
    dynamic_shared: u32,
}

impl Rig {
    fn new(text: &str) -> Self {
        let mut rig = Self {
            program: Program::parse(text).unwrap_or_else(|error| panic!("{error}\n{text:.2000}")),
            memory: Flat::default(),
            variables: Vec::new(),
            grid: [1; 3],
            block: [1; 3],
            cluster: [1; 3],
            dynamic_shared: 0,
        };
        for mut variable in rig.program.variables().to_vec() {
            variable.init.resize(variable.size, 0);
            let address = rig.upload(variable.init);
            rig.variables.push(address);
        }
        rig
    }

    /// A kernel that runs `body`, and then stores the register `d` at the index `t`, which starts
    /// as `%tid.x`.
    fn around(body: &str) -> Self {
        Self::new(&format!(
            "{HEADER}.entry test(.param .u64 out) {{
                .reg .b64 d, at, x; .reg .b32 t, r<4>; .reg .b16 h<2>; .reg .pred p, q;
                mov.u32 t, %tid.x;
                {body};
                ld.param.u64 at, [out]; mad.wide.u32 at, t, 8, at; st.global.u64 [at], d;
            }}"
        ))
    }

    /// Runs a kernel made by [`Self::around`].
    fn results(&mut self, count: usize) -> Result<Vec<u64>, Trap> {
        let out = self.zeros(8 * count);
        self.run("test", &[&out.to_le_bytes()])?;
        Ok(self.download(out, count, u64::from_le_bytes))
    }

    fn threads(mut self, count: u32) -> Self {
        self.block[0] = count;
        self
    }

    fn upload(&mut self, bytes: impl IntoIterator<Item = u8>) -> u64 {
        let start = self.memory.bytes.len().next_multiple_of(256);
        self.memory.bytes.resize(start, 0);
        self.memory.bytes.extend(bytes);
        BASE + start as u64
    }

    fn zeros(&mut self, bytes: usize) -> u64 {
        self.upload(vec![0; bytes])
    }

    fn download<T, const N: usize>(
        &mut self,
        address: u64,
        count: usize,
        read: fn([u8; N]) -> T,
    ) -> Vec<T> {
        let bytes = self.memory.at(address, count * N).unwrap();
        bytes.as_chunks().0.iter().copied().map(read).collect()
    }

    fn run(&mut self, name: &str, arguments: &[&[u8]]) -> Result<(), Trap> {
        let index = self
            .program
            .kernels()
            .iter()
            .position(|kernel| kernel.name == name)
            .unwrap();
        let kernel = &self.program.kernels()[index];
        let mut params = vec![0; kernel.param_bytes];
        assert_eq!(kernel.params.len(), arguments.len());
        for (param, argument) in kernel.params.iter().zip(arguments) {
            params[param.offset..][..param.size].copy_from_slice(argument);
        }
        let Self {
            grid,
            block,
            cluster,
            dynamic_shared,
            ..
        } = *self;
        let (params, variables) = (&params[..], &self.variables[..]);
        let launch = Launch {
            grid,
            block,
            cluster,
            dynamic_shared,
            params,
            variables,
        };
        self.program.run(index, &launch, &mut self.memory)
    }
}

/// A seeded xorshift generator.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        self.0
    }

    fn below(&mut self, limit: usize) -> usize {
        (self.next() >> 8) as usize % limit
    }
}
