//! Recognises the parameters that Triton adds to a kernel, which its Python source does not show.

use cuda_driver_image::{Class, Kernel, Ptx};

/// What they are called here. Older releases add only the first.
const NAMES: [&str; 2] = ["global_scratch", "profile_scratch"];

pub(crate) const EXPLANATION: &str = "Triton adds pointers to scratch memory after a kernel's own parameters, and \
    leaves out those that are `constexpr`; pass `None`, unless the kernel's metadata has a `global_scratch_size` or \
    a `profile_scratch_size`";

/// Names them, if the PTX is Triton's.
pub(crate) fn name_scratch(ptx: &mut Ptx) {
    let is_python = |line: &str| line.trim_start().starts_with(".file") && line.contains(".py\"");
    let has_lines = ptx.text.lines().any(is_python);
    for kernel in &mut ptx.signatures.kernels {
        // Without line numbers, it shows in a fixed block and pointers that are known to be global.
        let is_tritons = ptx.text.contains(".ptr .global")
            && (has_lines || kernel.required_threads.is_some() && ptx.text.contains("LLVM"));
        if is_tritons {
            let added = added_to(kernel, &ptx.text);
            if added > 0 {
                kernel.param_names = vec!["_".into(); kernel.params.len() - added];
                kernel
                    .param_names
                    .extend(NAMES[..added].iter().map(|&it| it.into()));
            }
        }
    }
}

/// The positions of those that [`name_scratch`] has found.
pub(crate) fn scratch_of(kernel: &Kernel) -> impl Iterator<Item = usize> {
    let names = kernel.param_names.iter().zip(&kernel.params).enumerate();
    names
        .filter(|(_, (name, param))| param.ty.is_none() && NAMES.contains(&name.as_str()))
        .map(|(index, _)| index)
}

/// How many of the last parameters are pointers that the kernel never loads.
fn added_to(kernel: &Kernel, text: &str) -> usize {
    let is_unused = |&(index, param): &(usize, &cuda_driver_image::Param)| {
        param.class == Class::Pointer
            && !text.contains(&format!("[{}_param_{index}]", kernel.symbol))
    };
    kernel
        .params
        .iter()
        .enumerate()
        .rev()
        .take(NAMES.len())
        .take_while(is_unused)
        .count()
}
