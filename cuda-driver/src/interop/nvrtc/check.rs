//! Pairs a block's declarations with what NVRTC saw, for the [`Comparison`] that also judges them at build time.

use std::fmt::Display;

use cuda_driver_image::{self as cpp, Answer, Kind, Signatures, Space, fp8_format, near_matches};

use super::declared::{KernelTypes, Types, Written};
use crate::error::{Error, ErrorKind, Result};
use crate::module::declarations::{DeclaredKernel, DeclaredVariable};
use crate::module::declared::Found;
use crate::module::expected::{Expected, compare};
use crate::module::layout::{Named, Sort};
use crate::module::members::{Comparison, compare_stores};

type Verdict<T = ()> = Result<T, String>;

/// Reports every declaration that is wrong, or else tells how to find each kernel.
pub(super) fn block<'a>(types: &Types, signatures: &'a Signatures) -> Result<Vec<Found<'a>>> {
    let (mut found, mut problems) = (Vec::new(), Vec::new());
    for (index, written) in types.kernels {
        let Some(declared) = &types.declarations.kernels[*index] else {
            continue;
        };
        match kernel(declared, written, signatures) {
            Ok(actual) => found.push((*index, &*actual.symbol, alignments(actual, signatures))),
            Err(problem) => problems.push(format!("in `{}`, {problem}", declared.name)),
        }
    }
    for (index, written) in types.variables {
        let Some(declared) = &types.declarations.variables[*index] else {
            continue;
        };
        problems.extend(variable(declared, written, signatures).err());
    }
    match problems.is_empty() {
        true => Ok(found),
        false => Err(Error::new(ErrorKind::InvalidImage, problems.join("\n"))),
    }
}

fn kernel<'a>(
    declared: &DeclaredKernel,
    written: &KernelTypes,
    signatures: &'a Signatures,
) -> Verdict<&'a cpp::Kernel> {
    let actual = find(declared.symbol, signatures)?;
    let lacks_block = actual.behaviours.iter().any(|it| it.shape.block.is_none());
    if declared.needs_required_block && lacks_block {
        return Err("`grid` counts blocks, so give their size too: `block = 256`".into());
    }
    params(declared.params, written, actual, signatures)
        .map_err(|problem| format!("{problem}\nC++ signature: {actual}"))?;
    Ok(actual)
}

fn find<'a>(name: &str, signatures: &'a Signatures) -> Verdict<&'a cpp::Kernel> {
    match signatures.kernels_named(name)[..] {
        [only] => Ok(only),
        [] => {
            let near = near_matches(name, signatures.kernels.iter().map(|it| &*it.name));
            let advice = match name.contains('<') {
                true => " (a template's instances are named with `Source::instantiate`)",
                false => "",
            };
            Err(format!("the source has no kernel `{name}`{advice}; {near}"))
        }
        ref several => Err(several.iter().fold(
            format!("`{name}` is overloaded; choose with one of"),
            |message, overload| format!("{message}\n#[link_name = \"{overload}\"]"),
        )),
    }
}

fn params(
    declared: &[Named],
    written: &KernelTypes,
    actual: &cpp::Kernel,
    signatures: &Signatures,
) -> Verdict {
    let behaviour = actual.behaviours.first();
    let types: Option<Vec<_>> = actual.params.iter().map(|it| it.ty.as_ref()).collect();
    let types = match types {
        Some(types) if types.len() == declared.len() => types,
        None if written.is_safe => {
            return Err("C++ cannot name the kernel by itself, so its parameters cannot be checked and it cannot be \
                        a `safe fn`; give it a name that nothing else has, or remove `safe`".into());
        }
        // The PTX is enough to count the parameters, and all there is for a kernel that has no name.
        _ => {
            return compare(declared, &Expected::recorded(actual, behaviour))
                .map_err(|it| it.to_string());
        }
    };
    for (index, ((&named, written), ty)) in
        declared.iter().zip(written.params).zip(types).enumerate()
    {
        param(named, written, ty, signatures)?;
        let pointers = behaviour.iter().flat_map(|it| &it.pointers);
        let stores = pointers.filter(|it| it.param == index && it.stores == Answer::Yes);
        let offsets = Vec::from_iter(stores.filter_map(|it| Some(it.offset? as usize)));
        if let Some(problem) = compare_stores(named, &offsets) {
            return Err(problem.text().into());
        }
    }
    Ok(())
}

fn param(named: Named, written: &Written, ty: &cpp::Type, signatures: &Signatures) -> Verdict {
    let (Named { name, layout, .. }, spelling) = (named, &ty.spelling);
    let misfit = |what: &dyn Display| {
        Err(format!(
            "`{name}` is {what}, but the kernel takes `{spelling}`"
        ))
    };
    let pointee = match (layout.sort, &ty.kind) {
        (Sort::Pointer { .. }, Kind::Pointer(pointee)) => pointee,
        (Sort::Pointer { .. }, _) | (_, Kind::Pointer(_)) => return misfit(&layout),
        _ => return same_type(named, written, ty, false, signatures),
    };
    let element = match (written.row_alignment, &pointee.kind) {
        (None, _) => pointee,
        (Some(_), Kind::Pointer(element)) => element,
        (Some(_), _) => return misfit(&"a table of pointers"),
    };
    // A table's own pointers are read-only even if its rows are not.
    let are_shared = !written.is_mutable && !named.read_only;
    if named.forbids_writing() && !pointee.is_const() || are_shared && !element.is_const() {
        return Err(format!(
            "`{name}` is read-only, but the kernel may write through `{spelling}`; if it only reads, add `const` in \
             C++ or vouch for it with `#[read_only]`"
        ));
    }
    // Any element will do for `void`.
    let is_open = element.size == 0 && signatures.struct_of(element).is_none();
    let Some(stored) = written.stored.filter(|_| !is_open) else {
        return Ok(());
    };
    same_type(named.pointee(stored), written, element, true, signatures)?;
    // Unlike a slice's, this alignment is compiled into the launcher.
    match (written.row_alignment, element.align) {
        (Some(checked), needed) if (checked.max(stored.align) as u64) < needed => Err(format!(
            "the rows of `{name}` may be less aligned than `{}`; give it `#[aligned({needed})]`",
            element.spelling
        )),
        _ => Ok(()),
    }
}

fn variable(declared: &DeclaredVariable, written: &Written, signatures: &Signatures) -> Verdict {
    let DeclaredVariable { name, symbol, .. } = declared;
    let Some(actual) = signatures.variable_named(symbol) else {
        let near = near_matches(symbol, signatures.variables.iter().map(|it| &*it.name));
        return Err(format!("the source has no variable `{symbol}`; {near}"));
    };
    let is_const =
        actual.space == Space::Constant || actual.ty.as_ref().is_some_and(cpp::Type::is_const);
    if written.is_mutable && is_const {
        return Err(format!(
            "kernels cannot write `{name}`: it is `__constant__` or `const`; remove `mut`"
        ));
    }
    match (written.stored, &actual.ty) {
        (Some(layout), Some(ty)) => same_type(layout.named(name), written, ty, true, signatures),
        // Loading compares the size.
        _ => Ok(()),
    }
}

/// What is `in_buffer` may be less aligned than in C++, since each launch checks its address.
fn same_type(
    rust: Named,
    written: &Written,
    ty: &cpp::Type,
    in_buffer: bool,
    signatures: &Signatures,
) -> Verdict {
    let parts = signatures.parts(ty, !in_buffer);
    let comparison = Comparison::new(rust, &parts, in_buffer);
    let align = if in_buffer { 1 } else { ty.align as usize };
    // `#[unchecked_fields]` vouches for what is inside a type, and a number has nothing inside.
    let are_numbers = matches!(rust.layout.sort, Sort::Scalar(_))
        && !matches!(ty.kind, Kind::Struct | Kind::Array(_) | Kind::Other);
    if ty.size > 0 && !rust.layout.is(ty.size as usize, align) && !are_numbers {
        let cpp::Type {
            spelling,
            size,
            align,
            ..
        } = ty;
        let (name, misfit) = (rust.name, comparison.misfit());
        return Err(format!(
            "`{name}` does not fit `{spelling}` (size {size}, alignment {align}){}",
            misfit.text()
        ));
    }
    if has_other_format(written.type_name, ty.innermost()) {
        let (name, ours) = (rust.name, written.type_name);
        return Err(format!(
            "`{name}` has `{ours}`, but C++ has `{}`",
            ty.spelling
        ));
    }
    match comparison.problem() {
        Some(problem) if are_numbers || !written.is_unchecked => Err(problem.text().into()),
        _ => Ok(()),
    }
}

/// Other crates' small floats show nothing but their size and their name.
fn has_other_format(rust: &str, cpp: &cpp::Type) -> bool {
    match (rust, &cpp.kind) {
        ("f16", Kind::BFloat16) | ("bf16", Kind::Half) => true,
        _ => fp8_format(rust)
            .zip(fp8_format(&cpp.spelling))
            .is_some_and(|(ours, theirs)| ours != theirs),
    }
}

fn alignments(kernel: &cpp::Kernel, signatures: &Signatures) -> Vec<(usize, usize, usize)> {
    let mut all = Vec::new();
    for (index, param) in kernel.params.iter().enumerate() {
        let found = param
            .ty
            .iter()
            .flat_map(|ty| signatures.pointee_alignments(ty));
        all.extend(found.map(|(offset, bytes)| (index, offset, bytes)));
    }
    all
}
