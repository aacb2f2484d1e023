//! Writes down what `check` would have used of a block's types, for code that is only compiled at run time.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::Type;

use crate::syntax::{
    Block, Callee, Form, Item, Passing, Variable, element_layout, is_void, last_name,
};

/// The block's `impl nvrtc::Declared`, which vanishes without that feature.
pub(super) fn expand(block: &Block) -> TokenStream {
    let name = &block.name;
    let kernels = block.callees.iter().enumerate().map(kernel);
    let variables = block.variables.iter().enumerate().map(variable);
    quote! {
        __cuda::with_nvrtc! {
            static __TYPES: __cuda::Types = __cuda::Types {
                declarations: &__DECLARED,
                kernels: &[#(#kernels),*],
                variables: &[#(#variables),*],
            };

            impl ::cuda_driver::nvrtc::Declared for #name {
                fn __types() -> &'static __cuda::Types {
                    &__TYPES
                }

                fn __new(bound: __cuda::Bound<Self>) -> Self {
                    Self(bound)
                }
            }
        }
    }
}

fn kernel((index, kernel): (usize, &Callee)) -> TokenStream {
    let Item { cfgs, safe, .. } = &kernel.item;
    let params = (0..kernel.params.len()).map(|at| param(kernel, at));
    quote!(#(#[cfg(#cfgs)])* (#index, __cuda::KernelTypes { is_safe: #safe, params: &[#(#params),*] }))
}

fn param(kernel: &Callee, index: usize) -> TokenStream {
    let param = &kernel.params[index];
    let (element, is_mutable) = match &param.passing {
        Passing::Value => (None, false),
        Passing::Pointer { element, mutable } if is_void(element) => (None, *mutable),
        Passing::Slice {
            element, mutable, ..
        }
        | Passing::Pointer { element, mutable } => (Some(element), *mutable),
    };
    let rows = (param.form == Form::Table).then(|| kernel.alignment_of(index));
    written(
        element.unwrap_or(&param.ty),
        element,
        rows,
        [is_mutable, param.is_unchecked],
    )
}

fn variable((index, variable): (usize, &Variable)) -> TokenStream {
    let Variable {
        item: Item { cfgs, .. },
        ty,
        element,
        mutable,
        is_unchecked,
        ..
    } = variable;
    let written = written(element, Some(ty), None, [*mutable, *is_unchecked]);
    quote!(#(#[cfg(#cfgs)])* (#index, #written))
}

fn written(
    named: &Type,
    stored: Option<&Type>,
    rows: Option<usize>,
    [is_mutable, is_unchecked]: [bool; 2],
) -> TokenStream {
    let type_name = last_name(named).unwrap_or_default();
    let (stored, rows) = (option(stored.map(element_layout)), option(rows));
    quote!(__cuda::Written {
        type_name: #type_name,
        stored: #stored,
        row_alignment: #rows,
        is_mutable: #is_mutable,
        is_unchecked: #is_unchecked,
    })
}

fn option(value: Option<impl ToTokens>) -> TokenStream {
    match value {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    }
}
