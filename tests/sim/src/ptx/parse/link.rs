//! Gives each kernel the shared variables that it, or any function it calls, uses, and notes what
//! else they need.

use crate::ptx::{ParseError, Program};

/// The most calls and shared variables that are followed, summed over a module's kernels.
const MAX_STEPS: usize = 1 << 22;
/// More than any device has.
const MAX_SHARED_BYTES: usize = 1 << 24;

#[derive(Clone, Copy, Debug)]
pub struct Shared {
    /// `None` for an `.extern` array, which lies in the launch's dynamic shared memory.
    pub size: Option<usize>,
    pub align: usize,
}

pub fn resolve(program: &mut Program, variables: &[Shared]) -> Result<(), ParseError> {
    let mut last_visitor = vec![usize::MAX; program.functions.len()];
    let mut steps = 0;
    for (index, kernel) in program.kernels.iter_mut().enumerate() {
        let line = program.functions[kernel.function].code[0].line;
        let (mut pending, mut used) = (vec![kernel.function], Vec::<u32>::new());
        while let Some(next) = pending.pop() {
            if std::mem::replace(&mut last_visitor[next], index) != index {
                let function = &program.functions[next];
                pending.extend(&function.callees);
                used.extend(&function.shared);
                let needs = &mut kernel.needs;
                needs.stack += function.frame_bytes;
                if function.code.is_empty() {
                    needs.printf |= function.name == "vprintf";
                    needs.heap |= matches!(&*function.name, "malloc" | "free");
                }
                steps += function.callees.len() + function.shared.len();
            }
        }
        if steps > MAX_STEPS {
            let why = format!("the kernels reach over {MAX_STEPS} calls and shared variables");
            return Err(ParseError::new(line, why));
        }
        used.sort_unstable();
        used.dedup();
        let (mut end, mut dynamic_align) = (0usize, 16);
        for id in used {
            let Shared { size, align } = variables[id as usize];
            let Some(size) = size else {
                dynamic_align = dynamic_align.max(align);
                continue;
            };
            let start = end.next_multiple_of(align);
            end = start.saturating_add(size);
            if end > MAX_SHARED_BYTES {
                let name = &kernel.name;
                let why = format!("`{name}` uses over {MAX_SHARED_BYTES} bytes of shared memory");
                return Err(ParseError::new(line, why));
            }
            kernel.shared.push((id, start as u32));
        }
        kernel.static_shared = end as u32;
        kernel.dynamic_shared_start = end.next_multiple_of(dynamic_align) as u32;
    }
    Ok(())
}
