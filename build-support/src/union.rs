//! Joins the signatures of several architectures, or of several sources.

use super::architecture::Architecture;
use crate::{
    error::{Result, bail},
    image::{Param, Signatures, Struct},
};

/// Adds one architecture's signatures. One declaration serves them all, so they must agree.
pub(super) fn merge(
    union: &mut Signatures,
    more: Signatures,
    architecture: Architecture,
) -> Result<()> {
    let known_kernels = union.kernels.len();
    for kernel in more.kernels {
        match union.kernels[..known_kernels]
            .iter_mut()
            .find(|known| known.symbol == kernel.symbol)
        {
            None => union.kernels.push(kernel),
            Some(known) => {
                let layout = |it: &Param| (it.size, it.align, it.ty.clone());
                if !known
                    .params
                    .iter()
                    .map(layout)
                    .eq(kernel.params.iter().map(layout))
                {
                    bail!(
                        "`{known}` takes other parameters on sm_{architecture}: `{kernel}`; make them the same on every architecture"
                    );
                }
                // A bound that depends on the architecture is left for the driver to report.
                known
                    .max_threads
                    .take_if(|bound| Some(*bound) != kernel.max_threads);
                known
                    .required_threads
                    .take_if(|bound| Some(*bound) != kernel.required_threads);
                known
                    .required_cluster
                    .take_if(|bound| Some(*bound) != kernel.required_cluster);
                known.behaviours.extend(kernel.behaviours);
            }
        }
    }
    for variable in more.variables {
        match union
            .variables
            .iter_mut()
            .find(|known| known.symbol == variable.symbol)
        {
            None => union.variables.push(variable),
            Some(known)
                if variable.ty.is_none()
                    || (known.space, known.size, &known.ty)
                        == (variable.space, variable.size, &variable.ty) =>
            {
                known.escapes |= variable.escapes
            }
            Some(known) => bail!(
                "`{}` has another type on sm_{architecture}; make it the same on every architecture",
                known.name
            ),
        }
    }
    merge_structs(
        &mut union.structs,
        more.structs,
        &format!("on sm_{architecture}"),
    );
    Ok(())
}

/// `place` tells where the new ones are from.
pub(super) fn merge_structs(union: &mut Vec<Struct>, more: Vec<Struct>, place: &str) {
    for more in more {
        match union.iter_mut().find(|known| known.name == more.name) {
            None => union.push(more),
            Some(known) if *known == more => {}
            Some(known) => {
                known.members.clear();
                known.hidden = Some(format!("has other members {place}"));
            }
        }
    }
}
